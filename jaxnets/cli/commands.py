"""Commands declared as data, and the `argparse` parsers that follow from their options."""

import argparse
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxnets.options import OptionField, Options, list_options

_METAVARS = {int: "N", float: "X"}
_PARAMETER_REFERENCE = re.compile(r"`(\w+)(?:=([^`]*))?`")


@dataclass(frozen=True)
class Argument:
    """A positional argument, or with `flags` an option that only the command has.

    Attributes:
        name: The handler's parameter. It replaces an option of the same name.
        help: One line for `--help`.
        metavar: The placeholder; by default `name` in upper case.
        nargs: As in `argparse`. An argument that is left out is not passed to the handler.
        flags: Such as `("-o", "--output")`.
        required: Whether an argument with `flags` must be given.
        is_path: False for free text, which must not be taken for an input file.
    """

    name: str
    help: str
    metavar: str | None = None
    nargs: str | None = None
    flags: Sequence[str] = ()
    required: bool = False
    is_path: bool = True


@dataclass(frozen=True)
class Command:
    """A command. Its handler gets the arguments and the options that were given, as keywords.

    Attributes:
        name: What the user types.
        handler: The function to call. The first line of its docstring describes the command.
        arguments: Its positional arguments, and any flags that are not options.
        options: The classes that declare its options.
        json: Whether it has `--json`. The handler then always gets the keyword `json`.
        exclude: The names of options in `options` that it does not offer.
    """

    name: str
    handler: Callable[..., None]
    arguments: Sequence[Argument] = ()
    options: Sequence[type[Options]] = ()
    json: bool = False
    exclude: Collection[str] = ()

    @property
    def description(self) -> str:
        return str(self.handler.__doc__).splitlines()[0]

    def list_options(self) -> list[OptionField]:
        """Return the options that the command line offers."""
        hidden_names = {*self.exclude, *(argument.name for argument in self.arguments)}
        by_name = {option.name: option for options_class in self.options for option in list_options(options_class)}
        return [option for option in by_name.values() if option.spec.cli and option.name not in hidden_names]


MODEL = Argument("model", "a stored model")


def make_output_argument(metavar: str, help: str, *, required: bool = True) -> Argument:
    """Return the argument `-o`, `--output`."""
    return Argument("output", help, metavar, flags=("-o", "--output"), required=required)


def to_paths(names: Iterable[str]) -> list[str | Path]:
    """Mark names from the command line as paths, even where no such file exists. `-` stays standard input."""
    return [name if name == "-" else Path(name) for name in names]


def list_flags(option: OptionField) -> Sequence[str]:
    """Return an option's spellings. The last is the one that messages use."""
    if option.spec.flags:
        return option.spec.flags
    name = option.name.strip("_").replace("_", "-")
    return (f"--{name}", f"-{name}") if len(name) == 1 else (f"--{name}",)


def rewrite_parameter_names(message: str, commands: Iterable[Command]) -> str:
    """Show each `name` or `name=value` in a message as the option that one of `commands` has for it."""
    flag_by_name = {}
    for command in commands:
        flag_by_name |= {option.name: list_flags(option)[-1] for option in command.list_options()}
        flag_by_name |= {argument.name: argument.flags[-1] for argument in command.arguments if argument.flags}

    def rewrite(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in flag_by_name:
            return match[0]
        flag = flag_by_name[name]
        if value in (None, "True"):
            return flag
        if value == "False":
            return flag.replace("--", "--no-", 1)
        return f"{flag} {value.strip('\'"')}"

    return _PARAMETER_REFERENCE.sub(rewrite, message)


def _build_argparse_keywords(option: OptionField) -> dict[str, Any]:
    spec = option.spec
    if option.value_type is bool:
        return {"action": "store_true" if option.default is False else argparse.BooleanOptionalAction}
    keywords: dict[str, Any] = {"type": option.value_type}
    if spec.choices is None:
        keywords["metavar"] = spec.metavar or _METAVARS.get(option.value_type, option.name.strip("_").upper())
    else:
        keywords["choices"] = tuple(spec.choices)
    if spec.nargs is not None:
        return keywords | {"nargs": spec.nargs, "const": spec.const}
    if option.is_sequence:
        return keywords | ({"action": "append"} if option.value_type is str else {"nargs": "+"})
    return keywords


def configure_parser(parser: argparse.ArgumentParser, command: Command) -> None:
    """Add a command's arguments and options to its parser."""

    def format_help(text: str) -> str:
        return rewrite_parameter_names(text, [command]).replace("%", "%%")

    parser.description = command.description
    parser.set_defaults(command=command)
    for argument in command.arguments:
        keywords: dict[str, Any] = {
            "metavar": argument.metavar or argument.name.upper(),
            "nargs": argument.nargs,
            "help": format_help(argument.help),
            "default": argparse.SUPPRESS,
        }
        if argument.flags:
            parser.add_argument(*argument.flags, dest=argument.name, required=argument.required, **keywords)
        else:
            parser.add_argument(argument.name, **keywords)
    if command.json:
        parser.add_argument("--json", action="store_true", help="print JSON")
    for option in command.list_options():
        parser.add_argument(
            *list_flags(option),
            dest=option.name,
            default=argparse.SUPPRESS,
            help=format_help(option.describe()),
            **_build_argparse_keywords(option),
        )
