"""`fit`: the training loop for a user's own parameters and loss."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any, ClassVar, Self

import jax
import numpy as np

from jaxnets import serialization
from jaxnets.errors import InputError
from jaxnets.options import accept_options
from jaxnets.outputs import DEFAULT_MODE, StrPath
from jaxnets.serialization import Contents, StoredModel
from jaxnets.training.batches import Dataset, Examples
from jaxnets.training.checkpoint import History
from jaxnets.training.job import ValidationMetric
from jaxnets.training.model import ModelNode
from jaxnets.training.options import FitOptions
from jaxnets.training.run import Run
from jaxnets.training.steps import Loss
from jaxnets.training.trees import PyTree, flatten_params, nest_arrays, unflatten_params


def _restore_sequences(tree: PyTree) -> PyTree:
    """Turn each dictionary whose keys are "0", "1", … back into a list."""
    if not isinstance(tree, dict):
        return tree
    indices = list(map(str, range(len(tree))))
    if tree and tree.keys() == set(indices):
        return [_restore_sequences(tree[index]) for index in indices]
    return {key: _restore_sequences(child) for key, child in tree.items()}


class Fitted(ModelNode, StoredModel):
    """The result of `fit`: a pytree whose leaves are `params`.

    Attributes:
        params: The trained parameters. With validation, those of the best epoch.
        history: Lists of `epoch`, `loss` and each auxiliary output, and the same with the prefix `valid_`.
        settings: The options that training used.
        file_mode: The widest permissions that `save` gives the file.
    """

    KIND: ClassVar[str] = "fitted parameters"

    params: PyTree
    history: History = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    file_mode: int = DEFAULT_MODE

    def __repr__(self) -> str:
        return f"Fitted(params={self.params!r})"

    @classmethod
    def load(cls, path: StrPath, like: PyTree = None) -> Self:
        """Open a result that `save` or `fit(output=...)` wrote.

        Args:
            path: The file.
            like: Parameters of the same structure, shapes and types, such as the initial ones. A file holds no
                classes, so without it, records become dictionaries and tuples become lists.
        """
        fitted = serialization.load(path, cls)
        if like is None:
            return fitted
        try:
            return fitted.replace(params=unflatten_params(flatten_params(fitted.params), jax.eval_shape(lambda: like)))
        except (KeyError, ValueError) as error:
            raise InputError(f"`like` does not match the parameters in {path}: {error}") from error

    def get_stored_fields(self) -> dict[str, Any]:
        """Return the fields to store, with the parameters as nested dictionaries."""
        return super().get_stored_fields() | {"params": nest_arrays(flatten_params(self.params))}

    @classmethod
    def restore_fields(cls, values: dict[str, Any], contents: Contents) -> dict[str, Any]:
        """Put the parameters on the default device."""
        params = _restore_sequences(nest_arrays(contents.select_arrays("params")))
        return values | {"params": jax.device_put(params, may_alias=False)}


def _make_dataset(data: Dataset | PyTree, batch_size: int) -> Dataset:
    if isinstance(data, Dataset):
        return data
    if isinstance(data, Mapping):
        data = {name: np.asarray(column) if isinstance(column, list) else column for name, column in data.items()}
    return Examples(data, batch_size=batch_size)


@accept_options(FitOptions)
def fit(
    loss: Loss,
    params: PyTree,
    data: Dataset | PyTree,
    valid: Dataset | ValidationMetric | PyTree | None = None,
    *,
    options: FitOptions,
) -> Fitted:
    """Minimise the mean of a per-example loss by minibatch gradient descent.

    The defaults are 10 epochs of AdamW in float32, with batches of 32, a peak learning rate of 0.001, no weight decay
    and a patience of 3.

    Args:
        loss: `loss(params, batch, key)` returns each example's loss, of shape `[batch_size]`. `key` is for dropout,
            and is `None` in validation.
        params: The initial parameters, as any pytree. They are not modified.
        data: A dictionary or another pytree of arrays of shape `[example_count, ...]`, or a `Dataset`.
        valid: Validation data of the same kind, or a `ValidationMetric`, for early stopping.

    Returns:
        The parameters and the history.

    >>> x = np.linspace(-1, 1, 50)
    >>> def loss(slope, batch, key):
    ...     return (slope * batch["x"] - batch["y"]) ** 2
    >>> fitted = fit(loss, 0.0, {"x": x, "y": 3 * x}, epochs=100, learning_rate=0.1)
    >>> round(float(fitted.params), 2)
    3.0
    """
    if options.batch_size is not None and isinstance(data, Dataset):
        raise InputError(f"`batch_size` is for arrays; pass it to {type(data).__name__} instead")
    run = Run(options)
    batch_size = run.hyperparameters.batch_size
    if not isinstance(valid, ValidationMetric | None):
        valid = _make_dataset(valid, batch_size)
    return run.fit(
        loss,
        params,
        _make_dataset(data, batch_size),
        valid,
        build_model=Fitted,
        has_aux=options.has_aux,
        carry=options.carry,
        constants=options.constants,
        decay_mask=options.decay_mask,
    )
