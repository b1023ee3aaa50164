"""The vocabulary of a network that reads words or characters."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, repeat

import numpy as np

from jaxnets.data.ragged import EOS_ID, RaggedArray
from jaxnets.data.tokenizer import Tokenizer

UNKNOWN_ID = 1
"""Every out-of-vocabulary token, and a literal `<unk>`."""

RESERVED_TOKENS = ("\n", "<unk>")
"""The tokens with the ids `EOS_ID` and `UNKNOWN_ID`."""

CHARACTERS = "characters"
"""The `tokenizer` of a character-level vocabulary."""

type Text = str | Sequence[str]
"""A string, or its tokens."""


def _tokenize(text: Text, tokenizer: str) -> Sequence[str]:
    """Split a string into tokens. A list of tokens is returned unchanged."""
    if not isinstance(text, str):
        return text
    if tokenizer == CHARACTERS:
        return unicodedata.normalize("NFC", text)
    return Tokenizer(tokenizer)(text)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A mapping between tokens and ids. It hashes by identity, so it can be a static field of a pytree.

    >>> vocabulary, _ = Vocabulary.fit(["Tea, more tea"], Tokenizer.WORDS, min_count=1, max_vocab=10)
    >>> vocabulary.decode(vocabulary.encode(["more green TEA"])[0])
    'more <unk> tea'

    Attributes:
        tokens: The token of each id: `RESERVED_TOKENS`, then the others by descending frequency.
        tokenizer: The name of a `Tokenizer`, or `CHARACTERS`.
    """

    tokens: Sequence[str]
    tokenizer: str

    @classmethod
    def fit(
        cls, texts: Iterable[Text], tokenizer: str, min_count: int, max_vocab: int
    ) -> tuple[Vocabulary, RaggedArray]:
        """Build a vocabulary and encode the texts with it, in one pass.

        Args:
            texts: Strings or token lists.
            tokenizer: The name of a `Tokenizer`, or `CHARACTERS`.
            min_count: The minimum frequency of a token in the vocabulary.
            max_vocab: The maximum number of tokens, not counting `RESERVED_TOKENS`.

        Returns:
            The vocabulary, and a row of token ids for each text.
        """
        # Provisional ids are assigned in order of first occurrence.
        provisional_ids: dict[str, int] = defaultdict(count(len(RESERVED_TOKENS)).__next__)
        provisional_ids.update({token: token_id for token_id, token in enumerate(RESERVED_TOKENS)})
        text_types: set[type] = set()

        def encode_text(text: Text) -> Iterable[int]:
            text_types.add(type(text))
            return map(provisional_ids.__getitem__, _tokenize(text, tokenizer))

        rows = RaggedArray.from_rows(map(encode_text, texts))
        if tokenizer == Tokenizer.WORDS and text_types == {list}:
            # Pre-tokenized input was not case-folded, so later strings must not be either.
            tokenizer = Tokenizer.WHITESPACE

        counts = np.bincount(rows.values, minlength=len(provisional_ids))
        ids_by_frequency = len(RESERVED_TOKENS) + np.argsort(-counts[len(RESERVED_TOKENS) :], stable=True)
        frequent_ids = ids_by_frequency[counts[ids_by_frequency] >= min_count]
        kept_ids = np.concatenate([[EOS_ID, UNKNOWN_ID], frequent_ids[:max_vocab]])
        final_ids = np.full(len(provisional_ids), UNKNOWN_ID, np.int32)
        final_ids[kept_ids] = np.arange(len(kept_ids))

        all_tokens = list(provisional_ids)
        tokens = [all_tokens[token_id] for token_id in kept_ids.tolist()]
        return cls(tokens, str(tokenizer)), RaggedArray(final_ids[rows.values], rows.lengths)

    def __len__(self) -> int:
        return len(self.tokens)

    @cached_property
    def token_ids(self) -> dict[str, int]:
        """The id of each token."""
        return {token: token_id for token_id, token in enumerate(self.tokens)}

    def tokenize(self, text: Text) -> Sequence[str]:
        """Split a string into tokens, as the training texts were. A list of tokens is returned unchanged."""
        return _tokenize(text, self.tokenizer)

    def encode(self, texts: Iterable[Text]) -> RaggedArray:
        """Return a row of ids for each text, with `UNKNOWN_ID` for out-of-vocabulary tokens."""
        get_id = self.token_ids.get
        return RaggedArray.from_rows(map(get_id, self.tokenize(text), repeat(UNKNOWN_ID)) for text in texts)

    def decode(self, token_ids: Iterable[int]) -> str:
        """Join the tokens of `token_ids` into a string, in which `EOS_ID` is a newline."""
        tokens = [self.tokens[token_id] for token_id in token_ids]
        if self.tokenizer == CHARACTERS:
            return "".join(tokens)
        return " ".join(tokens).replace(" \n", "\n").replace("\n ", "\n")
