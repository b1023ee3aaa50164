"""`jaxnets respond`: replies to a conversation."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from jaxnets import responses
from jaxnets.cli.commands import MODEL, Argument, Command, to_paths
from jaxnets.cli.console import print_json, print_metrics, print_rows
from jaxnets.cli.training import make_train_command, run_training_with_perplexity
from jaxnets.errors import InputError
from jaxnets.notes import print_note, write_stderr
from jaxnets.options import list_options
from jaxnets.responses.options import GenerateOptions, GeneratorEvaluationOptions, TrainOptions

_MAX_REMEMBERED_TURNS = 100


def train_model(dialogues: list[str], json: bool, **keywords: Any) -> None:
    """Train a model to reply, on dialogues."""
    run_training_with_perplexity(responses.train, to_paths(dialogues), keywords, json)


def _load_responder(path: str, keywords: Mapping[str, object]) -> responses.Retriever | responses.Generator:
    responder = responses.load(path)
    if isinstance(responder, responses.Retriever):
        for option in list_options(GenerateOptions):
            if option.name in keywords:
                raise InputError(f"`{option.name}` is for a model trained with --model generate")
    return responder


def _read_user_turns() -> Iterator[str]:
    sys.stdin.reconfigure(errors="replace")  # ty: ignore[missing-union-attribute]
    while True:
        if sys.stdin.isatty():
            write_stderr("> ")
        line = sys.stdin.readline()
        if not line:
            return
        yield line


def _print_reply(reply: str, as_json: bool) -> None:
    if as_json:
        print_json({"reply": reply})
    else:
        print_rows([[reply]])
    sys.stdout.flush()


def _run_conversation(get_reply: Callable[[list[str]], str], as_json: bool) -> None:
    history = deque[str](maxlen=_MAX_REMEMBERED_TURNS)
    for turn in _read_user_turns():
        try:
            reply = get_reply([*history, turn])
        except InputError as error:
            if not sys.stdin.isatty():
                raise
            print_note(str(error))
            continue
        _print_reply(reply, as_json)
        history.extend([turn, reply])


def reply_to_turns(model: str, json: bool, text: Sequence[str] = (), **keywords: Any) -> None:
    """Reply to the turns given, or hold a conversation on standard input."""
    get_reply = partial(_load_responder(model, keywords).reply, **keywords)
    if text:
        _print_reply(get_reply(text), json)
    else:
        _run_conversation(get_reply, json)


def evaluate_model(model: str, dialogues: list[str], json: bool, **keywords: Any) -> None:
    """Print a retriever's recall among ten replies, or a generator's perplexity and diversity."""
    print_metrics(_load_responder(model, keywords).evaluate(to_paths(dialogues), **keywords).to_dict(), json)


_DIALOGUES = Argument("dialogues", "JSON Lines with turns, or a table with the columns dialogue and text", nargs="+")
_TURNS = Argument("text", "the turns so far, oldest first", nargs="*", is_path=False)

COMMANDS = [
    make_train_command(train_model, [_DIALOGUES], TrainOptions),
    Command("reply", reply_to_turns, [MODEL, _TURNS], [GenerateOptions], json=True),
    Command("evaluate", evaluate_model, [MODEL, _DIALOGUES], [GeneratorEvaluationOptions], json=True),
]
