"""Out-of-vocabulary tokens as ids that the copy mechanism can output.

Each source extends the vocabulary with its own unknown tokens: the k-th distinct one has the id `len(units) + k`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from rapidfuzz.distance import Levenshtein

from jaxnets.data.ragged import EOS_ID, RaggedArray
from jaxnets.data.units import Units
from jaxnets.data.vocabulary import UNKNOWN_ID, Vocabulary
from jaxnets.seq2seq.dataset import PairIds

_MASKED_ROW_FRACTION = 0.2  # trains the embedding of unknown tokens, and leaves most pairs intact


def _list_unknown_tokens(units: Units, text: str) -> list[str]:
    """Return the token behind each `UNKNOWN_ID` in the encoding of `text`."""
    if isinstance(units, Vocabulary):
        return [token for token in units.tokenize(text) if units.token_ids.get(token, UNKNOWN_ID) == UNKNOWN_ID]
    unknown_characters = set(text).difference(units.tokens)
    return [character for character in text if character in unknown_characters]


def _list_extension(units: Units, source: str) -> list[str]:
    return list(dict.fromkeys(_list_unknown_tokens(units, source)))


def extend_ids(units: Units, ids: RaggedArray, texts: Sequence[str], sources: Sequence[str]) -> RaggedArray:
    """Replace each `UNKNOWN_ID` with its extended id, if the row's source has that token.

    Args:
        units: The vocabulary of both sides.
        ids: The encoding of `texts`.
        texts: Sources or targets.
        sources: The source of each text.

    Returns:
        A copy of `ids`.
    """
    extended = RaggedArray(ids.values.copy(), ids.lengths)
    for row in np.unique(ids.row_indices[ids.values == UNKNOWN_ID]).tolist():
        extension = _list_extension(units, sources[row])
        id_by_token = {token: token_id for token_id, token in enumerate(extension, len(units))}
        tokens = _list_unknown_tokens(units, texts[row])
        extended[row][ids[row] == UNKNOWN_ID] = [id_by_token.get(token, UNKNOWN_ID) for token in tokens]
    return extended


def extend_units(units: Units, source: str) -> Units:
    """Return a vocabulary that decodes the extended ids of `source`."""
    extension = _list_extension(units, source)
    return replace(units, tokens=[*units.tokens, *extension]) if extension else units


def simulate_unknown_tokens(ids: PairIds, vocabulary_size: int, seed: int) -> PairIds:
    """In a fraction of the pairs, give one random source token the first extended id, on both sides.

    A vocabulary covers its own training texts, so the network would otherwise never learn to copy an unknown token.
    """
    rng = np.random.default_rng(seed)
    sources = ids.sources
    sampled_tokens = sources.values[sources.starts + rng.integers(sources.lengths)]
    has_unknown_token = np.maximum.reduceat(sources.values, sources.starts) >= vocabulary_size
    is_masked = (rng.random(len(sources)) < _MASKED_ROW_FRACTION) & (sampled_tokens != EOS_ID) & ~has_unknown_token

    def mask_tokens(side: RaggedArray) -> RaggedArray:
        rows = side.row_indices
        is_replaced = is_masked[rows] & (side.values == sampled_tokens[rows])
        return RaggedArray(np.where(is_replaced, np.int32(vocabulary_size), side.values), side.lengths)

    return PairIds(mask_tokens(sources), mask_tokens(ids.targets))


def restore_unknown_tokens(source: list[int], output: list[int], vocabulary_size: int) -> list[int]:
    """Revert the edits from `source` to `output` that involve an extended id, so that both have the same ones.

    >>> restore_unknown_tokens([2, 9, 3, 4], [2, 3, 5], vocabulary_size=9)
    [2, 9, 3, 5]
    """
    if max(source, default=0) < vocabulary_size:
        return output
    restored = []
    for edit in Levenshtein.opcodes(source, output):
        original = source[edit.src_start : edit.src_end]
        replacement = output[edit.dest_start : edit.dest_end]
        restored += original if max(original + replacement) >= vocabulary_size else replacement
    return restored
