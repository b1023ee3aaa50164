"""Subword vocabularies by byte-pair encoding (BPE).

The merges are learnt here and applied by the `tokenizers` library, which has no trainer.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, pairwise

lazy import tokenizers

from jaxnets.data.ragged import RaggedArray
from jaxnets.data.tokenizer import compile_pattern
from jaxnets.data.vocabulary import RESERVED_TOKENS, UNKNOWN_ID

# Merges never cross a pre-token's boundary. Stored models depend on this pattern.
_PRETOKEN = r" ?(?:[\p{L}\p{M}]{1,32}|\S)"
# Bounds the training time. Rarer pre-tokens hardly affect the pair counts.
_MAX_PRETOKEN_COUNT = 100_000
# A pair that occurs once does not generalize.
_MIN_PAIR_COUNT = 2

type Pair = tuple[str, str]


def _pretokenize(word: str) -> list[str]:
    """Split a word into runs of letters and single other characters. The first gets a leading space."""
    return compile_pattern(_PRETOKEN).findall(" " + word)


def _count_pretokens(texts: Iterable[str]) -> Counter[str]:
    word_counts = Counter(chain.from_iterable(text.split(" ") for text in texts))
    pretoken_counts: Counter[str] = Counter()
    for word, count in word_counts.items():
        for pretoken in _pretokenize(word):
            pretoken_counts[pretoken] += count
    return pretoken_counts


def _apply_merge(word: list[str], pair: Pair) -> list[str]:
    """Replace each occurrence of `pair` in a word's subwords with its concatenation, from left to right."""
    left, right = pair
    merged: list[str] = []
    for subword in word:
        if subword == right and merged and merged[-1] == left:
            merged[-1] += subword
        else:
            merged.append(subword)
    return merged


def generate_merges(word_counts: Sequence[tuple[str, int]]) -> Iterator[Pair]:
    """Repeatedly merge the most frequent pair of adjacent subwords, until no pair occurs twice.

    Args:
        word_counts: Each word with its frequency.

    Yields:
        The merged pairs. Among equally frequent pairs, the lexicographically first is merged first.
    """
    words = [list(word) for word, _ in word_counts]
    frequencies = [frequency for _, frequency in word_counts]
    pair_counts: dict[Pair, int] = defaultdict(int)
    word_indices_by_pair: dict[Pair, set[int]] = defaultdict(set)
    pairs_to_push: set[Pair] = set()

    def add_pairs(word_index: int, new_subword: str | None = None) -> None:
        for pair in pairwise(words[word_index]):
            pair_counts[pair] += frequencies[word_index]
            if new_subword is None or new_subword in pair:  # a merge raises the count of no other pair
                word_indices_by_pair[pair].add(word_index)
                pairs_to_push.add(pair)

    def remove_pairs(word_index: int) -> None:
        for pair in pairwise(words[word_index]):
            pair_counts[pair] -= frequencies[word_index]

    for word_index in range(len(words)):
        add_pairs(word_index)

    # A max-heap with lazy updates: an entry whose count is stale is pushed again when it is popped.
    heap: list[tuple[int, Pair]] = []
    while pairs_to_push or heap:
        for pair in pairs_to_push:
            heapq.heappush(heap, (-pair_counts[pair], pair))
        pairs_to_push.clear()

        negated_count, best_pair = heapq.heappop(heap)
        if pair_counts[best_pair] < _MIN_PAIR_COUNT:
            continue
        if -negated_count != pair_counts[best_pair]:
            pairs_to_push.add(best_pair)
            continue
        yield best_pair
        for word_index in word_indices_by_pair.pop(best_pair):
            merged_word = _apply_merge(words[word_index], best_pair)
            if merged_word != words[word_index]:
                remove_pairs(word_index)
                words[word_index] = merged_word
                add_pairs(word_index, "".join(best_pair))


@dataclass(frozen=True, eq=False)
class SubwordVocabulary:
    """A BPE vocabulary over characters. It hashes by identity, so it can be a static field of a pytree.

    Sennrich et al. 2016, "Neural Machine Translation of Rare Words with Subword Units".

    Attributes:
        tokens: The subword of each id, starting with `RESERVED_TOKENS`. A word-initial subword starts with a space.
        merges: The pairs to merge, in order of priority.
    """

    tokens: Sequence[str]
    merges: Sequence[Sequence[str]]

    @classmethod
    def fit(cls, texts: Iterable[str], size: int) -> SubwordVocabulary:
        """Learn a vocabulary with every character of `texts`, and merged subwords up to `size` tokens in all."""
        pretoken_counts = _count_pretokens(texts)
        characters = sorted(set("".join(pretoken_counts)))
        # Dictionaries serve as ordered sets: different merges can give the same subword.
        tokens = dict.fromkeys([*RESERVED_TOKENS, *characters])
        merges: dict[Pair, None] = {}
        for pair in generate_merges(pretoken_counts.most_common(_MAX_PRETOKEN_COUNT)):
            if len(tokens) >= size:
                break
            tokens["".join(pair)] = None
            merges[pair] = None
        return cls(list(tokens), list(merges))

    def __len__(self) -> int:
        return len(self.tokens)

    def __reduce__(self) -> tuple[type[SubwordVocabulary], tuple[Sequence[str], Sequence[Sequence[str]]]]:
        """Pickle the fields without the compiled tokenizer."""
        return type(self), (self.tokens, self.merges)

    @cached_property
    def _compiled_tokenizer(self) -> tokenizers.CompiledTokenizer:
        token_ids = {token: token_id for token_id, token in enumerate(self.tokens)}
        merges = [(left, right) for left, right in self.merges]
        model = tokenizers.models.BPE(token_ids, merges, unk_token=RESERVED_TOKENS[UNKNOWN_ID])
        return tokenizers.Tokenizer(model).compile()

    def encode(self, texts: Iterable[str]) -> RaggedArray:
        """Return a row of ids for each text, with `UNKNOWN_ID` for characters outside the vocabulary."""

        @cache
        def encode_word(word: str) -> list[int]:
            encodings = map(self._compiled_tokenizer.encode, _pretokenize(word))
            return [token_id for encoding in encodings for token_id in encoding.ids]

        return RaggedArray.from_rows(chain.from_iterable(map(encode_word, text.split(" "))) for text in texts)

    def decode(self, token_ids: Iterable[int]) -> str:
        """Join the subwords of `token_ids` into a string."""
        return "".join(self.tokens[token_id] for token_id in token_ids).strip()
