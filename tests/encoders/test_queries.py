import subprocess
import sys

import numpy as np
import pytest

from jaxnets import encoders
from jaxnets.errors import InputError


@pytest.mark.parametrize("name", ["bi_encoder", "roberta", "distilbert", "static"])
@pytest.mark.parametrize("repeat_count", [1, 200], ids=["numpy", "jax"])
def test_queries_equal_the_recorded_embeddings(name, repeat_count, checkpoints, expected):
    fingerprint = encoders.load(checkpoints / name).fingerprint
    actual = encoders.load_query_encoder(checkpoints / name, fingerprint=fingerprint).embed(
        expected["texts"] * repeat_count
    )
    embeddings = np.array(expected["query_embeddings"] if name == "bi_encoder" else expected["embeddings"][name])
    unit_embeddings = embeddings / np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-9)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, np.tile(unit_embeddings, (repeat_count, 1)), atol=1e-5)


def test_a_short_query_imports_no_jax(bi_encoder):
    program = (
        "import sys; from jaxnets import encoders; "
        f"encoders.load_query_encoder({bi_encoder.name!r}, fingerprint={bi_encoder.fingerprint!r}).embed(['red']); "
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_stored_model_loads_and_other_weights_are_refused(bi_encoder, checkpoints):
    bi_encoder.save("model")
    actual = encoders.load_query_encoder("model", fingerprint=bi_encoder.fingerprint).embed(["red"])
    np.testing.assert_allclose(actual, bi_encoder.embed(["red"], prompt="query"), atol=1e-6)
    with pytest.raises(InputError, match="has changed"):
        encoders.load_query_encoder(checkpoints / "roberta", fingerprint=bi_encoder.fingerprint)
