"""The base class of trained networks."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import wraps
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar, Self, dataclass_transform

import jax
from flax import serialization as flax_serialization
from flax import struct

from jaxnets import serialization
from jaxnets.errors import InputError
from jaxnets.outputs import DEFAULT_MODE, StrPath
from jaxnets.serialization import Contents, StoredModel
from jaxnets.training.architectures import (
    Architecture,
    Registry,
    decode_config,
    encode_config,
    get_architecture_name,
    resolve_architecture,
)
from jaxnets.training.checkpoint import History
from jaxnets.training.device import float32_precision
from jaxnets.training.trees import PyTree, count_params, flatten_params, get_param_shapes, nest_arrays, unflatten_params


def array_field(**keywords: Any) -> Any:
    """Declare a field of a `TrainedModel` that holds pytree leaves. The `keywords` are for `dataclasses.field`."""
    return struct.field(pytree_node=True, **keywords)


def _is_same_value(first: object, second: object) -> bool:
    """Compare hashable values by equality, and others, which may hold arrays, by identity."""
    if first is second:
        return True
    try:
        return hash(first) == hash(second) and first == second
    except TypeError:
        return False


class _StaticFields:
    """The fields that JAX transformations do not trace. `jax.jit` compares them to find a compiled program."""

    def __init__(self, values: dict[str, object]) -> None:
        self.values = values

    def __hash__(self) -> int:
        return hash(tuple(self.values))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _StaticFields) or self.values.keys() != other.values.keys():
            return False
        return all(_is_same_value(value, other.values[name]) for name, value in self.values.items())


def _register_pytree(model_class: type[ModelNode]) -> None:
    """Register the class as `flax.struct.dataclass` does, except that static fields may hold arrays."""
    members = dataclasses.fields(model_class)
    leaf_names = [member.name for member in members if member.name == "params" or member.metadata.get("pytree_node")]
    static_names = [member.name for member in members if member.name not in leaf_names]

    def flatten_with_keys(model: ModelNode) -> tuple[list[tuple[Hashable, PyTree]], _StaticFields]:
        children = [(jax.tree_util.GetAttrKey(name), getattr(model, name)) for name in leaf_names]
        return children, _StaticFields({name: getattr(model, name) for name in static_names})

    def unflatten(static_fields: _StaticFields, children: Iterable[PyTree]) -> ModelNode:
        model = object.__new__(model_class)  # JAX may pass placeholders as leaves, so skip validation
        vars(model).update(static_fields.values)
        vars(model).update(zip(leaf_names, children, strict=True))
        return model

    def to_state_dict(model: ModelNode) -> dict[str, PyTree]:
        return flax_serialization.to_state_dict({name: getattr(model, name) for name in leaf_names})

    def from_state_dict(model: ModelNode, state: dict[str, PyTree]) -> ModelNode:
        children = {name: getattr(model, name) for name in leaf_names}
        return model.replace(**flax_serialization.from_state_dict(children, state))

    jax.tree_util.register_pytree_with_keys(model_class, flatten_with_keys, unflatten)
    flax_serialization.register_serialization_state(model_class, to_state_dict, from_state_dict)


def _run_in_float32[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    @wraps(function)
    def call_in_float32(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        with float32_precision():
            return function(*arguments, **keywords)

    return call_in_float32


@dataclass_transform(
    kw_only_default=True, frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field, array_field)
)
class ModelNode(struct.PyTreeNode):
    """Makes each subclass a frozen dataclass and a pytree, whose fields are keyword-only and static by default."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, kw_only=True, eq=False, repr=False)
        _register_pytree(cls)
        if "apply" in vars(cls):
            cls.apply = _run_in_float32(vars(cls)["apply"])

    def replace(self, **overrides: object) -> Self:
        """Return a copy with other values for some fields, as in `model.replace(params=new_params)`."""
        return dataclasses.replace(self, **overrides)


class TrainedModel(ModelNode, StoredModel):
    """A trained network: a `flax.struct` pytree whose leaves are `params` and any `array_field`.

    A subclass sets `KIND` and `architectures`, declares its other fields, and implements `encode` and `apply`.

    Attributes:
        params: The trained parameters.
        config: The architecture's `Config`.
        architecture: The module or object with the network's `init`, `apply` and `loss`.
        settings: The options that training used, with their defaults resolved.
        history: The metrics of training, such as the lists `epoch` and `loss`.
        file_mode: The widest permissions that `save` gives the file.
    """

    architectures: ClassVar[Registry] = {}

    params: PyTree
    config: Any
    architecture: Any = None
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    history: History = dataclasses.field(default_factory=dict)
    file_mode: int = DEFAULT_MODE

    def __post_init__(self) -> None:
        if self.architecture is None or isinstance(self.architecture, str):
            vars(self)["architecture"] = self._resolve_architecture(self.architecture)

    def __repr__(self) -> str:
        name = get_architecture_name(self.architecture, self.architectures)
        return f"{type(self).__name__}({name}, {count_params(self.params):,} parameters)"

    def __getstate__(self) -> dict[str, object]:
        """Return the fields for `pickle`, which can't hold a module, and no cached properties."""
        state = {member.name: getattr(self, member.name) for member in dataclasses.fields(self)}
        if isinstance(self.architecture, ModuleType):
            state["architecture"] = self.architecture.__name__
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(self.architecture, str):
            vars(self)["architecture"] = import_module(self.architecture)

    def encode(self, data: Any) -> PyTree:
        """Convert the task's input to the arrays that `apply` takes. This runs on the host."""
        raise NotImplementedError

    def apply(self, params: PyTree, inputs: PyTree) -> PyTree:
        """Return the network's outputs for encoded `inputs`. This is pure, and computes in full float32."""
        return self.architecture.apply(params, inputs, config=self.config)

    @classmethod
    def load(cls, path: StrPath, architecture: Architecture | None = None) -> Self:
        """Open a stored model.

        Args:
            path: The file.
            architecture: The user's architecture that the model was trained with. A file holds no code.
        """
        overrides: dict[str, Any] = {} if architecture is None else {"architecture": architecture}
        return serialization.load(path, cls, **overrides)

    @classmethod
    def get_params_template(cls, architecture: Architecture, config: Any) -> PyTree:
        """Return the structure, shapes and types that stored parameters must have."""
        return get_param_shapes(architecture.init, config)

    def get_stored_fields(self) -> dict[str, Any]:
        """Return the fields to store, with the architecture's name in its place."""
        return super().get_stored_fields() | {
            "params": nest_arrays(flatten_params(self.params)),
            "config": encode_config(self.config),
            "architecture": get_architecture_name(self.architecture, self.architectures),
        }

    @classmethod
    def restore_fields(cls, values: dict[str, Any], contents: Contents) -> dict[str, Any]:
        """Resolve the architecture, and rebuild its config and parameters."""
        architecture = cls._resolve_architecture(values.get("architecture"))
        try:
            config = decode_config(architecture.Config, contents.info["config"])
            template = cls.get_params_template(architecture, config)
            params = unflatten_params(contents.select_arrays("params"), template)
        except (KeyError, TypeError, ValueError) as error:
            if isinstance(values.get("architecture"), str | None):
                raise
            raise InputError(f"`architecture` does not match the stored model: {error}") from error
        return values | {"architecture": architecture, "config": config, "params": params}

    @classmethod
    def _resolve_architecture(cls, architecture: str | Architecture | None) -> Architecture:
        if architecture is None:
            if len(cls.architectures) != 1:
                raise TypeError(f"{cls.__name__} needs an architecture")
            (architecture,) = cls.architectures
        if isinstance(architecture, str) and architecture not in cls.architectures:
            raise InputError(
                f"the model's architecture {architecture!r} is not built in; "
                "load it in Python, with load(path, architecture=...)"
            )
        return resolve_architecture(architecture, cls.architectures, "architecture")
