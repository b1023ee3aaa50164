"""The contract that every architecture implements."""

from collections.abc import Callable, Hashable
from typing import Protocol

lazy from jax import Array
lazy from jaxtyping import PyTree

from jaxnets.errors import InputError


class Network(Protocol):
    """An architecture: a module, or any other object, with these attributes.

    Every leaf of `inputs` and `targets` has a leading batch axis. `mask` is true at the valid positions of the sequence
    or list axis; without it, negative ids are padding. `key` enables dropout. `compute_dtype` is passed only for
    bfloat16 training, so an architecture may omit that parameter.
    """

    @property
    def Config(self) -> Callable[..., Hashable]:
        """The class of the frozen, hashable hyperparameters."""

    @property
    def init(self) -> Callable[..., PyTree]:
        """`init(key, config)` returns the trainable parameters, and nothing else."""

    @property
    def apply(self) -> Callable[..., PyTree]:
        """`apply(params, inputs, *, config, mask=None, key=None, compute_dtype=None)` returns the outputs."""

    @property
    def loss(self) -> Callable[..., Array]:
        """`loss(params, inputs, targets, *, config, mask=None, key=None, compute_dtype=None)` is per example."""


def check_network(
    name: str, network: object, attributes: tuple[str, ...] = ("Config", "init", "apply", "loss")
) -> None:
    """Raise `InputError` unless `network`, the value of the parameter `name`, has each of the callable `attributes`."""
    missing = [attribute for attribute in attributes if not callable(getattr(network, attribute, None))]
    if missing:
        raise InputError(
            f"`{name}` must be a name or an architecture with {', '.join(attributes)}; "
            f"{network!r} has no {', '.join(missing)}"
        )
