"""Tokenizing texts and pairs of texts with a checkpoint's tokenizer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer, Truncation

from jaxnets.data.ragged import RaggedArray
from jaxnets.encoders.options import PROMPTS
from jaxnets.errors import InputError, check_choice

type TextOrPair = str | tuple[str, str]

_TEXTS_PER_CALL = 4096  # bounds the memory of the tokenizer's own records


class TokenizedTexts(NamedTuple):
    """Token sequences.

    Attributes:
        ids: The token ids of each sequence.
        first_type_lengths: The number of leading tokens of type 0 in each sequence. The remaining ones have type 1.
        is_truncated: Whether each sequence was truncated.
    """

    ids: RaggedArray
    first_type_lengths: np.ndarray
    is_truncated: np.ndarray


def check_texts(texts: Iterable[str]) -> list[str]:
    """Return `texts` as a list that the tokenizer accepts, or raise `InputError`."""
    if isinstance(texts, str):
        raise InputError("`texts` must be a list of strings, not one string")
    texts = list(texts)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"item {index} of `texts` must be a string, not {type(text).__name__}")
    # The tokenizer rejects lone surrogates, which undecodable file names and arguments have.
    return [text if text.isascii() else text.encode(errors="replace").decode() for text in texts]


@dataclass(frozen=True, kw_only=True, eq=False)
class Preprocessor:
    """How a model turns texts into token ids.

    Attributes:
        tokenizer_json: The tokenizer's definition, as in tokenizer.json.
        vocabulary_size: The number of tokens that the model has embeddings for.
        max_length: The maximum number of tokens in a sequence, or None if there is no limit.
        prompts: The prefixes of "query", "document" and "default" texts, where the model has them.
        add_special_tokens: Whether sequences get tokens such as [CLS] and [SEP].
    """

    tokenizer_json: str = field(repr=False)
    vocabulary_size: int
    max_length: int | None
    prompts: dict[str, str]
    add_special_tokens: bool

    @cached_property
    def tokenizer(self) -> CompiledTokenizer:
        """The tokenizer, without its own padding and truncation."""
        try:
            tokenizer = Tokenizer.from_str(self.tokenizer_json)
            tokenizer.padding = None
            tokenizer.truncation = None
            return tokenizer.compile()
        except ValueError as error:
            raise InputError(f"the model has a tokenizer.json that can't be read: {error}") from error

    def add_prompt(self, texts: Iterable[str], prompt: str | None) -> list[str]:
        """Prepend the "query" or "document" prompt to each text. With None, prepend the default prompt."""
        if prompt is not None:
            check_choice("prompt", prompt, PROMPTS)
        prefix = self.prompts.get(prompt or "default", self.prompts.get("default", ""))
        return [prefix + text for text in check_texts(texts)]

    def tokenize(self, texts: Sequence[TextOrPair], *, truncate: bool = True) -> TokenizedTexts:
        """Tokenize texts or pairs that have their prompts. Truncating a pair removes tokens from its longer text."""
        max_length = self.max_length if truncate else None
        id_batches = [RaggedArray.from_rows([])]
        first_type_lengths = []
        is_truncated = np.zeros(len(texts), bool)
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            batch = texts[start : start + _TEXTS_PER_CALL]
            encodings = self.tokenizer.encode_batch(batch, add_special_tokens=self.add_special_tokens)
            for index, text in enumerate(batch):
                if max_length is not None and len(encodings[index]) > max_length:
                    is_truncated[start + index] = True
                    encodings[index] = self.tokenizer.encode(
                        text, add_special_tokens=self.add_special_tokens, truncation=Truncation(max_length)
                    )
            first_type_lengths += [encoding.type_ids.count(0) for encoding in encodings]
            id_batches.append(RaggedArray.from_rows(encoding.ids for encoding in encodings))
        ids = RaggedArray.concatenate(id_batches)
        if ids.values.max(initial=0) >= self.vocabulary_size:
            raise InputError("the model's tokenizer has more tokens than the model has embeddings")
        return TokenizedTexts(ids, np.array(first_type_lengths, np.int32), is_truncated)
