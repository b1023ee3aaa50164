"""Architectures and their configs: resolving one by name, and adapting its loss to the loop."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

lazy import jax

from jaxnets.errors import InputError, check_choice
lazy from jaxnets.nn.network import Network, check_network
lazy from jaxnets.training.steps import Loss
lazy from jaxnets.training.trees import PyTree

type Architecture = Network
"""A module or another object with `Config`, `init`, `apply` and `loss`."""
type Registry = Mapping[str, Architecture | str]
"""A task's built-in architectures by name. A string is the path of a module, which is imported on use."""

_JSON_SCALARS = (bool, int, float, str, type(None))


def resolve_architecture(
    architecture: str | Architecture, registry: Registry, option_name: str = "model"
) -> Architecture:
    """Return the built-in architecture of that name, or a user's own once its attributes are checked.

    Args:
        architecture: A name in `registry`, or an object that follows the network contract.
        registry: The task's built-in architectures.
        option_name: The parameter that an error message names.
    """
    if not isinstance(architecture, str):
        check_network(option_name, architecture)
        return architecture
    check_choice(option_name, architecture, registry)
    entry = registry[architecture]
    return import_module(entry) if isinstance(entry, str) else entry


def get_architecture_name(architecture: Architecture, registry: Registry) -> str:
    """Return a built-in architecture's name. A user's own gets a name that no registry has, such as `custom:Net`."""
    own_name = getattr(architecture, "__name__", type(architecture).__name__)
    for name, entry in registry.items():
        if entry is architecture or entry == own_name:
            return name
    return f"custom:{own_name}"


def accepts_keyword(function: Callable[..., object], name: str) -> bool:
    """Return whether `function` has a parameter called `name`."""
    return name in inspect.signature(function).parameters


def build_dtype_keywords(function: Callable[..., object], compute_dtype: jax.typing.DTypeLike | None) -> dict:
    """Return the keywords that pass `compute_dtype` to `function`: none if it is None or `function` lacks it."""
    if compute_dtype is None or not accepts_keyword(function, "compute_dtype"):
        return {}
    return {"compute_dtype": compute_dtype}


def bind_loss(loss: Callable[..., jax.Array], config: Hashable, **keywords: object) -> Loss:
    """Adapt an architecture's `loss` to the loop, whose batches are `(inputs, targets)` or `(inputs, targets, mask)`.

    Args:
        loss: `loss(params, inputs, targets, *, config, mask, key)`, optionally with `compute_dtype`.
        config: The architecture's config.
        **keywords: Further arguments of `loss`.

    Returns:
        A function `(params, batch, key)` that returns each example's loss.
    """

    def compute_losses(
        params: PyTree, batch: tuple, key: jax.Array | None, compute_dtype: jax.typing.DTypeLike | None = None
    ) -> jax.Array:
        inputs, targets = batch[:2]
        mask = batch[2] if len(batch) > 2 else None
        dtype_keywords = build_dtype_keywords(loss, compute_dtype)
        return loss(params, inputs, targets, config=config, mask=mask, key=key, **keywords, **dtype_keywords)

    return compute_losses


def _get_field_types(config_class: Any) -> dict[str, Any]:
    """Return the annotations of a dataclass or a named tuple."""
    if is_dataclass(config_class):
        return {member.name: member.type for member in fields(config_class) if member.init}
    return dict(config_class.__annotations__)


def _is_record(value: object) -> bool:
    return is_dataclass(value) or hasattr(value, "_fields")


def select_config_fields(source: object, config_class: Callable[..., object]) -> dict[str, Any]:
    """Return the attributes or items of `source` that are fields of `config_class` and are not `None`."""
    values = source if isinstance(source, Mapping) else vars(source)
    return {name: values[name] for name in _get_field_types(config_class) if values.get(name) is not None}


def _encode_value(name: str, value: Any) -> object:
    if _is_record(value) and not isinstance(value, type):
        return encode_config(value)
    if isinstance(value, tuple | list):
        return [_encode_value(name, item) for item in value]
    if isinstance(value, _JSON_SCALARS):
        return value
    if getattr(value, "shape", None) == ():
        return value.item()
    raise InputError(f"the config's field {name} can't be stored: {value!r} is not a number, a string or a tuple")


def encode_config(config: object) -> dict[str, object]:
    """Return a config's fields as JSON values. A function that is its field's default is left out.

    Raises:
        InputError: If JSON can't hold a field.
    """
    defaults = getattr(config, "_field_defaults", vars(type(config)))
    values = {name: getattr(config, name) for name in _get_field_types(type(config))}
    return {
        name: _encode_value(name, value)
        for name, value in values.items()
        if not (callable(value) and value is defaults.get(name))
    }


def _decode_value(value: object, annotation: Any = None) -> object:
    if isinstance(value, Mapping) and _is_record(annotation):
        return decode_config(annotation, value)
    if isinstance(value, list):
        return tuple(map(_decode_value, value))
    return value


def decode_config[Config](config_class: Callable[..., Config], values: Mapping[str, Any]) -> Config:
    """Invert `encode_config`. Lists become tuples, so that the config is hashable."""
    field_types = _get_field_types(config_class)
    return config_class(**{name: _decode_value(value, field_types.get(name)) for name, value in values.items()})
