"""Metrics of generated text: agreement with references, and diversity."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

lazy from rapidfuzz.distance import Levenshtein
lazy from sacrebleu.metrics import BLEU

from jaxnets.errors import InputError, check_integer
from jaxnets.metrics.result import Result

_MAX_LOG_PERPLEXITY = 700  # math.exp overflows above 709


@dataclass(frozen=True)
class GenerationReport(Result):
    """The agreement of outputs with their references.

    Attributes:
        exact_match: The fraction of outputs that equal one of their references.
        word_error_rate: The word edit distance to the nearest references, over those references' length.
        character_error_rate: The same, in characters.
        bleu: Corpus BLEU from 0 to 100, with sacreBLEU's defaults.
        sources: The number of outputs.
    """

    exact_match: float
    word_error_rate: float
    character_error_rate: float
    bleu: float
    sources: int


def _compute_error_rate(
    outputs: Sequence[str], references: Sequence[Sequence[str]], tokenize: Callable[[str], Sequence[str]]
) -> float:
    edit_count = 0
    token_count = 0
    for output, alternatives in zip(outputs, references, strict=True):
        output_tokens = tokenize(output)
        distance, length = min(
            (Levenshtein.distance(output_tokens, tokens), len(tokens)) for tokens in map(tokenize, alternatives)
        )
        edit_count += distance
        token_count += length
    return edit_count / max(token_count, 1)


def evaluate_generation(outputs: Sequence[str], references: Sequence[Sequence[str]]) -> GenerationReport:
    """Compare generated texts with their references.

    Args:
        outputs: The generated texts.
        references: For each output, one or more texts, any of which is correct.

    Returns:
        Exact match, error rates and BLEU (Papineni et al. 2002).
    """
    if len(outputs) != len(references) or len(outputs) == 0:
        raise InputError(
            f"`outputs` and `references` must have the same positive length, not {len(outputs)} and {len(references)}"
        )
    if any(isinstance(alternatives, str) or len(alternatives) == 0 for alternatives in references):
        raise InputError("`references` must hold a non-empty list of texts for each output")
    match_count = sum(output in alternatives for output, alternatives in zip(outputs, references, strict=True))
    return GenerationReport(
        exact_match=match_count / len(outputs),
        word_error_rate=_compute_error_rate(outputs, references, str.split),
        character_error_rate=_compute_error_rate(outputs, references, str),
        bleu=BLEU(force=True).corpus_score(outputs, list(zip_longest(*references))).score,
        sources=len(outputs),
    )


def compute_distinct_n(texts: Sequence[str], n: int) -> float:
    """Compute distinct-n (Li et al. 2016): the number of distinct word n-grams over the number of all of them.

    >>> compute_distinct_n(["I see", "i see you"], 1)
    0.6

    Args:
        texts: Texts, which are case-folded and split at whitespace.
        n: The number of words in an n-gram.

    Returns:
        The ratio, or 0 if no text has `n` words.
    """
    check_integer("n", n)
    ngrams = []
    for text in texts:
        words = text.casefold().split()
        ngrams.extend(tuple(words[start : start + n]) for start in range(len(words) - n + 1))
    return len(set(ngrams)) / max(len(ngrams), 1)


def compute_perplexity(loss: float) -> float:
    """Return exp(`loss`) for a mean negative log-likelihood in nats, or infinity where that overflows."""
    return math.exp(loss) if loss < _MAX_LOG_PERPLEXITY else math.inf
