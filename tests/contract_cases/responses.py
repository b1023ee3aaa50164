import numpy as np
from contract import Case

from jaxnets.responses import network


def make_cases():
    inputs = np.array([[2, 0, 3, 0, 4, 0], [5, 0, 6, 0, 7, 0], [3, 4, 0, 2, 0, 5], [7, 0, 6, 0, 2, 2]], np.int32)
    mask = np.arange(6) < np.array([6, 6, 5, 4])[:, None]
    case = Case(
        network=network,
        config=network.Config(8, turns=2, dim=4, hidden=8),
        inputs=inputs,
        targets=np.arange(4, dtype=np.int32),
        mask=mask,
        altered_inputs=np.where(mask, inputs, 0),
        independent_rows=False,
    )
    return {"dual encoder": case}
