"""Query completion: the counts of logged queries, smoothed with the language model.

    p(query | prefix) = (count(query) + α·p_LM(query | prefix)) / (count(prefix) + α)

The counts are those of the stored queries. α is 1 plus the number of unstored lines that the language model expects
to start with the prefix. With no stored match, this is the language model alone.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from jaxnets.data.ragged import EOS_ID
from jaxnets.data.vocabulary import CHARACTERS, RESERVED_TOKENS, Text, Vocabulary
from jaxnets.language import network
from jaxnets.language.generation import append_text, read_prompt, search_line_endings, split_prompt
from jaxnets.language.options import CompleteOptions
from jaxnets.language.query_log import QueryLog, join_tokens

_MIN_BEAM_WIDTH = 32


class Completion(NamedTuple):
    """A finished line, and the probability that a line with the prefix ends like this."""

    text: str
    probability: float


class _Prefix(NamedTuple):
    """A prefix: earlier lines, the last line's finished tokens, and any unfinished word after those."""

    earlier_lines: list[str]
    tokens: Sequence[str]
    partial_word: str


class _Endings(NamedTuple):
    """The language model's probabilities of a prefix, and of the likeliest endings given the prefix."""

    prefix_probability: float
    probabilities: dict[str, float]


def _parse_prefix(prefix: str, vocabulary: Vocabulary, log: QueryLog) -> _Prefix:
    """The last word is unfinished unless a space follows it, or no known word starts with it."""
    *earlier_lines, line = split_prompt(prefix)
    tokens = list(vocabulary.tokenize(line))
    if vocabulary.tokenizer == CHARACTERS or not tokens or line[-1].isspace():
        return _Prefix(earlier_lines, tokens, "")
    is_logged = log.find_matches(" ".join(tokens), 1).total_count > 0
    if is_logged or _match_partial_word(tokens[-1], vocabulary).any():
        return _Prefix(earlier_lines, tokens[:-1], tokens[-1])
    return _Prefix(earlier_lines, tokens, "")


def _match_partial_word(partial_word: str, vocabulary: Vocabulary) -> np.ndarray:
    """Return a mask of the vocabulary's words that start with `partial_word`."""
    mask = np.array([token.startswith(partial_word) for token in vocabulary.tokens])
    mask[: len(RESERVED_TOKENS)] = False
    return mask


def _search_endings(
    params: network.Params, config: network.Config, vocabulary: Vocabulary, prefix: _Prefix, width: int, length: int
) -> _Endings:
    lines: list[Text] = [*prefix.earlier_lines, prefix.tokens]
    prompt = read_prompt(params, config, vocabulary.encode(lines).to_stream()[:-1])
    log_probabilities = np.asarray(prompt.log_probabilities)
    prefix_log_probability = float(prompt.line_log_probability)
    if prefix.partial_word:
        is_allowed = _match_partial_word(prefix.partial_word, vocabulary)
        if not is_allowed.any():
            return _Endings(0.0, {})
        word_log_probability = np.logaddexp.reduce(log_probabilities[is_allowed])
        log_probabilities = np.where(is_allowed, log_probabilities - word_log_probability, -np.inf)
        prefix_log_probability += word_log_probability

    hypotheses = search_line_endings(params, config, log_probabilities, prompt.states, width, length)
    probabilities = {}
    for token_ids, score in zip(hypotheses.tokens.tolist(), hypotheses.scores.tolist(), strict=True):
        if score > -math.inf:
            ending = vocabulary.decode(takewhile(lambda token_id: token_id != EOS_ID, token_ids))
            probabilities[ending] = math.exp(score)
    return _Endings(math.exp(prefix_log_probability), probabilities)


def complete_prefix(
    params: network.Params,
    config: network.Config,
    vocabulary: Vocabulary,
    log: QueryLog,
    text: str,
    options: CompleteOptions,
) -> list[Completion]:
    """Return the `options.k` likeliest completions of the last line of `text`, best first."""
    prefix = _parse_prefix(text, vocabulary, log)
    width = max(_MIN_BEAM_WIDTH, 2 * options.k)
    endings = _search_endings(params, config, vocabulary, prefix, width, options.length)
    stem = join_tokens(prefix.tokens, vocabulary.tokenizer)
    matches = log.find_matches(stem + prefix.partial_word, width)

    prior_weight = 1 + log.unstored_count * endings.prefix_probability
    pseudocounts = defaultdict[str, float](float)
    for query, count in matches.counts.items():
        ending = query.removeprefix(stem)
        pseudocounts[ending if vocabulary.tokenizer == CHARACTERS else ending.rstrip()] += count
    for ending, probability in endings.probabilities.items():
        pseudocounts[ending] += prior_weight * probability

    if prefix.partial_word:
        text = "\n".join([*prefix.earlier_lines, " ".join(prefix.tokens)])
    total = matches.total_count + prior_weight
    best_endings = sorted(pseudocounts, key=pseudocounts.__getitem__, reverse=True)[: options.k]
    return [
        Completion(append_text(text, ending, vocabulary.tokenizer), pseudocounts[ending] / total)
        for ending in best_endings
    ]
