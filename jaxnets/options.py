"""Options declared once, as dataclass fields.

A function's keywords, a command's flags, their validation and the reference all derive from the same field:

>>> from dataclasses import dataclass
>>> @dataclass(frozen=True, kw_only=True)
... class GreetOptions(Options):
...     repeat_count: int = option(1, "how many times to greet", minimum=1, maximum=3)
>>> @accept_options(GreetOptions)
... def greet(name, options):
...     return [name] * options.repeat_count
>>> greet("Ada", repeat_count=2)
['Ada', 'Ada']
>>> greet("Ada", repeat_count=9)
Traceback (most recent call last):
jaxnets.errors.InputError: `repeat_count` can be at most 3, not 9
"""

import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache, wraps
from typing import Any, Self, Union, get_args, get_origin

from jaxnets.errors import MAX_INTEGER, InputError, check_choice, check_integer, check_number

_SCALAR_TYPES = (bool, int, float, str)


@dataclass(frozen=True, kw_only=True)
class OptionSpec:
    """What `option` declares about a field, apart from its type and default."""

    help: str
    default_help: str | None = None
    minimum: int | None = None
    maximum: float | None = None
    choices: Collection[str] | None = None
    metavar: str | None = None
    flags: Sequence[str] = ()
    nargs: str | None = None
    const: object = None
    cli: bool = True


@dataclass(frozen=True)
class OptionField:
    """One option of an `Options` class."""

    name: str
    annotation: object
    default: object
    spec: OptionSpec
    value_type: type
    """The type that a command-line value is parsed as: bool, int, float or str."""
    is_sequence: bool
    accepts_objects: bool
    """Whether the annotation also allows objects other than `value_type`, such as a callable or a loaded model."""

    def describe(self) -> str:
        """Return the help text with the default value."""
        default = self.spec.default_help
        if default is None and self.value_type is not bool and self.default not in (None, ()):
            default = " ".join(map(str, self.default)) if isinstance(self.default, tuple) else str(self.default)
        if default is None:
            return self.spec.help
        return f"{self.spec.help} (default: {default})"


def option(
    default: object,
    help: str,
    *,
    default_help: str | None = None,
    minimum: int | None = None,
    maximum: float | None = None,
    choices: Collection[str] | None = None,
    metavar: str | None = None,
    flags: Sequence[str] = (),
    nargs: str | None = None,
    const: object = None,
    cli: bool = True,
) -> Any:
    """Declare a field of an `Options` dataclass. Its annotation gives its type.

    Args:
        default: The default value, or `None` if it depends on the data.
        help: One line for `--help` and the reference.
        default_help: How to describe a default that depends on the data.
        minimum: An integer's lower bound, 1 by default. A float must be positive, unless this is 0.
        maximum: A number's upper bound.
        choices: The strings that are allowed.
        metavar: The value's placeholder in `--help`.
        flags: The command-line spellings, if they do not follow from the field's name.
        nargs: As in `argparse`. By default, numbers follow one flag and strings repeat it.
        const: The value of a flag with `nargs="?"` that stands alone.
        cli: False for an option that only Python callers have.

    Returns:
        A dataclass field.
    """
    spec = OptionSpec(
        help=help,
        default_help=default_help,
        minimum=minimum,
        maximum=maximum,
        choices=choices,
        metavar=metavar,
        flags=flags,
        nargs=nargs,
        const=const,
        cli=cli,
    )
    return field(default=default, metadata={"option": spec})


def _inspect_field(name: str, annotation: Any, default: object, spec: OptionSpec) -> OptionField:
    """Derive an option's value type. A `type` alias stays unevaluated, so it may name JAX's types at no cost."""
    members = get_args(annotation) if get_origin(annotation) is Union else (annotation,)
    members = [member for member in members if member is not type(None)]
    item_types = [get_args(member)[0] for member in members if get_origin(member) in (Sequence, tuple)]
    candidates = [*item_types, *(member for member in members if get_origin(member) not in (Sequence, tuple))]
    scalar_types = [candidate for candidate in candidates if candidate in _SCALAR_TYPES]
    return OptionField(
        name=name,
        annotation=annotation,
        default=default,
        spec=spec,
        value_type=scalar_types[0] if scalar_types else str,
        is_sequence=bool(item_types),
        accepts_objects=len(scalar_types) < len(candidates),
    )


@cache
def list_options(options_class: type[Options]) -> tuple[OptionField, ...]:
    """Return the options that a class declares or inherits, in declaration order."""
    return tuple(
        _inspect_field(member.name, member.type, member.default, member.metadata["option"])
        for member in fields(options_class)
    )


def _validate_scalar(option_field: OptionField, value: Any) -> object:
    """Return `value` as the option's built-in type, so that a NumPy scalar can be stored as JSON."""
    name = option_field.name
    spec = option_field.spec
    if option_field.accepts_objects and not isinstance(value, _SCALAR_TYPES):
        return value
    if option_field.value_type is int:
        if value is True and spec.const is not None:
            return spec.const
        minimum = 1 if spec.minimum is None else spec.minimum
        check_integer(name, value, minimum, int(spec.maximum or MAX_INTEGER))
        return int(value)
    if option_field.value_type is float:
        check_number(name, value, allow_zero=spec.minimum == 0, maximum=spec.maximum or math.inf)
        return float(value)
    if option_field.value_type is bool:
        if value not in (True, False):
            raise InputError(f"`{name}` must be True or False, not {value!r}")
        return bool(value)
    if spec.choices is not None:
        check_choice(name, value, spec.choices)
    elif not (option_field.accepts_objects or isinstance(value, str)):
        raise InputError(f"`{name}` must be a string, not {value!r}")
    return value


def _validate_value(option_field: OptionField, value: object) -> object:
    if not option_field.is_sequence:
        return _validate_scalar(option_field, value)
    is_single = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
    items = [value] if is_single else value
    return tuple(_validate_scalar(option_field, item) for item in items)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The base of every options class. It validates each field, and makes a sequence option a tuple.

    A subclass checks combinations of options in its own `__post_init__`, after calling this one.
    """

    def __post_init__(self) -> None:
        for option_field in list_options(type(self)):
            value = getattr(self, option_field.name)
            if value is not None and value is not option_field.default:
                object.__setattr__(self, option_field.name, _validate_value(option_field, value))

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Build the options from a function's keywords, among which `None` means the default."""
        return cls(**{name: value for name, value in keywords.items() if value is not None})

    def select(self, target_class: type[Any]) -> dict[str, Any]:
        """Return the options that are fields of the dataclass `target_class` and are not `None`."""
        values = {member.name: getattr(self, member.name, None) for member in fields(target_class)}
        return {name: value for name, value in values.items() if value is not None}


def _build_signature(
    function: Callable[..., object], option_fields: Sequence[OptionField], positional: Sequence[str]
) -> inspect.Signature:
    """Return the signature of `function` with a parameter for each option in place of `options`."""
    code = function.__code__  # ty: ignore[missing-attribute]
    names = code.co_varnames[: code.co_argcount]
    defaults = function.__defaults__ or ()  # ty: ignore[missing-attribute]
    default_by_name = dict(zip(reversed(names), reversed(defaults), strict=False))
    default_by_name |= {option_field.name: option_field.default for option_field in option_fields}
    positional_names = [name for name in names if name != "options"] + list(positional)
    keyword_names = [option_field.name for option_field in option_fields if option_field.name not in positional]
    parameters = [
        inspect.Parameter(name, kind, default=default_by_name.get(name, inspect.Parameter.empty))
        for kind, group in (
            (inspect.Parameter.POSITIONAL_OR_KEYWORD, positional_names),
            (inspect.Parameter.KEYWORD_ONLY, keyword_names),
        )
        for name in group
    ]
    return inspect.Signature(parameters)


def _build_docstring(function: Callable[..., object], option_fields: Sequence[OptionField]) -> str:
    """Return the docstring of `function`, followed by a description of each option."""
    lines = [inspect.cleandoc(function.__doc__ or ""), "", "Options:"]
    for option_field in option_fields:
        choices = option_field.spec.choices
        suffix = "" if choices is None else f"; one of {', '.join(choices)}"
        lines.append(f"    - `{option_field.name}`: {option_field.describe()}{suffix}")
    return "\n".join(lines)


def accept_options[Result](
    options_class: type[Options], *, positional: Sequence[str] = ()
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Turn `function(data, options)` into `function(data, **keywords)`, with a keyword for each option.

    Args:
        options_class: The class of the function's parameter `options`. That is its last one, and keyword-only if
            another has a default.
        positional: The options that may also be passed by position, after the function's own parameters.

    Returns:
        A decorator for a function or a method.
    """
    option_fields = list_options(options_class)
    option_names = {option_field.name for option_field in option_fields}

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        signature = _build_signature(function, option_fields, positional)

        @wraps(function)
        def call_with_options(*arguments: object, **keywords: object) -> Result:
            try:
                bound = signature.bind(*arguments, **keywords).arguments
            except TypeError as error:
                raise TypeError(f"{call_with_options.__name__}() {error}") from None
            option_values = {name: bound.pop(name) for name in option_names & bound.keys()}
            return function(**bound, options=options_class.from_keywords(option_values))

        call_with_options.__doc__ = _build_docstring(function, option_fields)
        call_with_options.__dict__ |= {"__signature__": signature, "options_class": options_class}
        del call_with_options.__wrapped__  # or documentation tools would show the signature with `options`
        return call_with_options

    return decorate
