"""The `jaxnets` command."""

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
lazy from importlib.metadata import version

from jaxnets.cli import process
from jaxnets.cli.commands import Command, configure_parser, rewrite_parameter_names
from jaxnets.cli.imports import UnusedImportFilter
from jaxnets.cli.training import WorkerFinished
from jaxnets.errors import InputError, InputWarning
from jaxnets.notes import print_note, set_note_formatter

GROUPS = {
    "embed": "train, query and export word vectors",
    "encode": "write a pretrained encoder's embeddings of texts",
    "search": "index and search documents, and evaluate runs",
    "match": "score documents for queries with a neural matcher",
    "rank": "learn to rank from features",
    "clicks": "model how people click on results",
    "lm": "train language models, and score, sample and complete text",
    "classify": "classify the rows of a table",
    "seq2seq": "turn one text into another",
    "respond": "reply to a conversation",
    "bench": "time each kernel on this device",
}
"""Each is a module of this package, with a list `COMMANDS` or, if it has no subcommands, one `COMMAND`."""

_BAD_INPUT_STATUS = 1
_INTERRUPTED_STATUS = 130
_BROKEN_PIPE_STATUS = 141
_GC_THRESHOLD = 1_000_000  # imports make many objects and little garbage


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print("jaxnets", version("jaxnets"))
        parser.exit()


def list_commands(group: str) -> Sequence[Command]:
    module = import_module(f"{__name__}.{group}")
    return module.COMMANDS if hasattr(module, "COMMANDS") else [module.COMMAND]


def _configure_group(parser: argparse.ArgumentParser, group: str) -> None:
    commands = list_commands(group)
    parser.set_defaults(command_group=group)
    if commands[0].name == group:
        configure_parser(parser, commands[0])
        return
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in commands:
        summary = command.description[0].lower() + command.description[1:].rstrip(".")
        configure_parser(subparsers.add_parser(command.name, help=summary), command)


def build_parser(groups: Sequence[str] = tuple(GROUPS)) -> argparse.ArgumentParser:
    """Return the parser. Only the commands of `groups` are imported and added."""
    parser = argparse.ArgumentParser(prog="jaxnets", description="Neural networks for information retrieval.")
    parser.add_argument("--version", action=_VersionAction, nargs=0, default=argparse.SUPPRESS, help="show the version")
    subparsers = parser.add_subparsers(required=True, metavar="GROUP")
    for group, summary in GROUPS.items():
        group_parser = subparsers.add_parser(group, help=summary)
        if group in groups:
            _configure_group(group_parser, group)
    return parser


def _list_input_paths(command: Command, keywords: Mapping[str, object]) -> list[str]:
    """Return the files and directories that a command reads."""
    is_path_by_name = {argument.name: argument.is_path for argument in command.arguments}
    paths = []
    for name, value in keywords.items():
        texts = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
        if name == "output" or is_path_by_name.get(name) is False:
            continue
        paths += texts if name in is_path_by_name else [text for text in texts if Path(text).is_file()]
    return paths


def _show_warning(message: Warning | str, *_: object) -> None:
    if not process.evict_corrupt_cache_entries(str(message)):
        print_note(f"note: {message}")


def _call_handler(command: Command, keywords: Mapping[str, object]) -> None:
    has_output = any(argument.flags for argument in command.arguments)
    input_paths = _list_input_paths(command, keywords) if has_output else []
    with warnings.catch_warnings(action="always", category=InputWarning), process.restrict_umask(input_paths):
        warnings.showwarning = _show_warning  # ty: ignore[invalid-assignment]
        command.handler(**keywords)
    sys.stdout.flush()


def _run_command(command: Command, keywords: Mapping[str, object]) -> int:
    try:
        _call_handler(command, keywords)
    except WorkerFinished:
        return 0
    except InputError as error:
        print_note(f"jaxnets: {error}")
        return _BAD_INPUT_STATUS
    except MemoryError:
        print_note("jaxnets: out of memory")
        return _BAD_INPUT_STATUS
    except KeyboardInterrupt as interrupt:
        print_note("; ".join(["interrupted", *getattr(interrupt, "__notes__", [])]))
        return _INTERRUPTED_STATUS
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        return _BROKEN_PIPE_STATUS
    except OSError as error:  # such as a full standard output
        print_note(f"jaxnets: {error}")
        return _BAD_INPUT_STATUS
    return 0


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Bad usage exits with 2."""
    arguments = sys.argv[1:] if arguments is None else arguments
    keywords = vars(build_parser(arguments[:1]).parse_args(arguments))
    command = keywords.pop("command")
    related_commands = [*list_commands(keywords.pop("command_group")), command]
    with set_note_formatter(partial(rewrite_parameter_names, commands=related_commands)):
        return _run_command(command, keywords)


def prepare_process() -> None:
    """Change the settings of the whole process, which a library call must leave alone."""
    gc.set_threshold(_GC_THRESHOLD)
    process.open_missing_streams()
    sys.stdout.reconfigure(errors="backslashreplace")  # ty: ignore[missing-union-attribute]
    os.environ.setdefault("DISABLE_TQDM", "1")  # or the hidden bars of bm25s leak a semaphore, and warn of it
    sys.meta_path.insert(0, UnusedImportFilter())
    process.enable_compilation_cache()


def main() -> None:
    """Run the command as a process of its own."""
    prepare_process()
    status = run()
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status)  # everything is written, and tearing down JAX takes as long as a small job does
