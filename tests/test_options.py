import argparse
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pytest

from jaxnets import InputError
from jaxnets.cli.commands import Argument, Command, configure_parser, rewrite_parameter_names
from jaxnets.options import Options, accept_options, option

type Loss = Callable[..., float]


@dataclass(frozen=True, kw_only=True)
class ToyOptions(Options):
    k: int = option(10, "results", maximum=100)
    dropout: float = option(0.1, "fraction of units, in %", minimum=0, maximum=0.99)
    hidden: Sequence[int] | None = option(None, "layer sizes", default_help="by the data")
    field: Sequence[str] = option((), "columns")
    loss: str | Loss = option("listnet", "the loss", choices=("listnet", "ranknet"))
    tied: bool | None = option(None, "tie the tables")
    resume: bool = option(False, "go on")
    from_: str | None = option(None, "a base")
    phrases: int = option(0, "passes", minimum=0, nargs="?", const=1)
    callback: Loss | None = option(None, "a function", cli=False)


@accept_options(ToyOptions, positional=("k",))
def query(text, suffix="", *, options):
    """Return the arguments."""
    return text + suffix, options


COMMAND = Command("query", query, [Argument("text", "the query")], [ToyOptions])


def test_keywords_become_validated_options():
    text, options = query("a", "b", np.int64(3), hidden=5, field="title", loss=abs, dropout=None, phrases=True)
    assert text == "ab"
    assert options == ToyOptions(k=3, hidden=(5,), field=("title",), loss=abs, phrases=1)
    assert type(options.k) is int
    assert str(inspect.signature(query)).startswith("(text, suffix='', k=10, *, dropout=0.1, hidden=None")
    assert "- `loss`: the loss (default: listnet); one of listnet, ranknet" in query.__doc__


@pytest.mark.parametrize(
    "keywords",
    [{"k": 0}, {"k": 101}, {"k": 1.5}, {"k": True}, {"dropout": -1}, {"hidden": [4, 0]}, {"loss": "x"}, {"tied": "no"}],
)
def test_an_invalid_value_names_its_parameter(keywords):
    with pytest.raises(InputError, match=f"`{next(iter(keywords))}`"):
        query("a", **keywords)


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match=r"query\(\) got an unexpected keyword argument 'kk'"):
        query("a", kk=1)


def test_the_parser_follows_from_the_options():
    parser = argparse.ArgumentParser()
    configure_parser(parser, COMMAND)
    arguments = "a --k 3 --hidden 4 2 --field x --field y --no-tied --resume --from m --phrases"
    expected = {"text": "a", "k": 3, "hidden": [4, 2], "field": ["x", "y"], "tied": False, "resume": True}
    assert vars(parser.parse_args(arguments.split())) == expected | {"from_": "m", "phrases": 1, "command": COMMAND}
    assert vars(parser.parse_args(["a", "-k", "2"])) == {"text": "a", "k": 2, "command": COMMAND}
    help_text = parser.format_help()
    assert "(default: 0.1)" in help_text
    assert "(default: by the data)" in help_text
    assert "callback" not in help_text


def test_messages_name_options_at_the_command_line():
    message = "`k`, `from_`, `loss='ranknet'`, `resume=True`, `tied=False`, `text` and `callback`"
    expected = "-k, --from, --loss ranknet, --resume, --no-tied, `text` and `callback`"
    assert rewrite_parameter_names(message, [COMMAND]) == expected
