"""`jaxnets lm`: language models."""

from dataclasses import dataclass
from typing import Any

from jaxnets import language
from jaxnets.cli.commands import MODEL, Argument, Command, to_paths
from jaxnets.cli.console import print_json, print_metrics, print_rows
from jaxnets.cli.training import make_train_command, run_training_with_perplexity
from jaxnets.errors import escape_control_characters
from jaxnets.language.options import CompleteOptions, SampleOptions, TextOptions, TrainOptions
from jaxnets.options import Options, option


@dataclass(frozen=True, kw_only=True)
class _ScoreCommandOptions(Options):
    lines: bool = option(False, "print each line's perplexity, token count and unknown count")


def train_model(text: list[str], json: bool, **keywords: Any) -> None:
    """Train a language model on text."""
    run_training_with_perplexity(language.train, to_paths(text), keywords, json)


def _to_record(score: language.Score) -> dict[str, float]:
    return {"perplexity": score.perplexity} | score.to_dict()


def score_text(model: str, text: list[str], json: bool, lines: bool = False, **keywords: Any) -> None:
    """Print the perplexity of a text, or of each of its lines."""
    language_model = language.load(model)
    if not lines:
        print_metrics(_to_record(language_model.score(to_paths(text), **keywords)), json)
        return
    scores = language_model.score_lines(to_paths(text), **keywords)
    if json:
        print_json([_to_record(score) for score in scores])
    else:
        print_rows((score.perplexity, score.tokens, score.unknown) for score in scores)


def sample_text(model: str, json: bool, prompt: str = "", **keywords: Any) -> None:
    """Generate text that continues a prompt."""
    text = language.load(model).sample(prompt, **keywords)
    if json:
        print_json({"text": text})
        return
    for line in text.split("\n"):
        print("\t".join(map(escape_control_characters, line.split("\t"))))


def complete_line(model: str, prefix: str, json: bool, **keywords: Any) -> None:
    """Print the likeliest ways to finish a line, with their probabilities."""
    completions = language.load(model).complete(prefix, **keywords)
    if json:
        print_json([completion._asdict() for completion in completions])
    else:
        print_rows((text, f"{probability:.3g}") for text, probability in completions)


_TEXT = Argument("text", "a file, a directory, or - for standard input", nargs="+")
_PROMPT = Argument("prompt", "the text to continue", nargs="?", is_path=False)
_PREFIX = Argument("prefix", "the start of a line", is_path=False)

COMMANDS = [
    make_train_command(train_model, [_TEXT], TrainOptions),
    Command("score", score_text, [MODEL, _TEXT], [_ScoreCommandOptions, TextOptions], json=True),
    Command("sample", sample_text, [MODEL, _PROMPT], [SampleOptions], json=True),
    Command("complete", complete_line, [MODEL, _PREFIX], [CompleteOptions], json=True),
]
