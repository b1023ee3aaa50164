"""The token units of a network that generates text: words, characters or subwords. All keep case and punctuation."""

import unicodedata
from collections.abc import Sequence

from jaxnets.data.ragged import RaggedArray
from jaxnets.data.subwords import SubwordVocabulary
from jaxnets.data.tokenizer import Tokenizer
from jaxnets.data.vocabulary import CHARACTERS, Vocabulary

type Units = Vocabulary | SubwordVocabulary

_SAMPLE_SIZE = 10_000
# A closed set of tags or phonemes is small, and each member is frequent.
_MAX_CLOSED_SET_SIZE = 500
_MIN_CLOSED_SET_MEAN_COUNT = 20
# Longer texts make character sequences slow to train on and to decode.
_MAX_CHARACTER_LEVEL_MEAN_LENGTH = 32

_DEFAULT_MAX_VOCAB = 50_000
# The default subword vocabulary grows with the corpus, so that each subword has some dozens of examples.
_CHARACTERS_PER_SUBWORD_TYPE = 400
_MIN_SUBWORD_COUNT = 300
_MAX_SUBWORD_COUNT = 8000


def normalize_spacing(text: str) -> str:
    """Apply NFC normalization, and replace each run of whitespace with one space."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def choose_level(texts: Sequence[str]) -> str:
    """Return "word" for a small closed set of tokens such as tags, "char" for short texts, and else "subword"."""
    sample = texts[:: len(texts) // _SAMPLE_SIZE + 1]
    words = " ".join(sample).split()
    if len(set(words)) <= min(_MAX_CLOSED_SET_SIZE, len(words) / _MIN_CLOSED_SET_MEAN_COUNT):
        return "word"
    if sum(map(len, sample)) <= _MAX_CHARACTER_LEVEL_MEAN_LENGTH * len(sample):
        return "char"
    return "subword"


def fit_units(texts: Sequence[str], level: str, max_vocab: int | None) -> tuple[Units, RaggedArray]:
    """Build a vocabulary and encode the texts with it.

    Args:
        texts: Texts that have passed through `normalize_spacing`.
        level: "word", "char" or "subword".
        max_vocab: The maximum number of tokens, or None for a default that suits `level` and `texts`.

    Returns:
        The vocabulary, and a row of token ids for each text.
    """
    if level != "subword":
        tokenizer = CHARACTERS if level == "char" else Tokenizer.WHITESPACE
        return Vocabulary.fit(texts, tokenizer, min_count=1, max_vocab=max_vocab or _DEFAULT_MAX_VOCAB)
    supported_size = sum(map(len, texts)) // _CHARACTERS_PER_SUBWORD_TYPE
    default_size = min(max(supported_size, _MIN_SUBWORD_COUNT), _MAX_SUBWORD_COUNT)
    vocabulary = SubwordVocabulary.fit(texts, max_vocab or default_size)
    return vocabulary, vocabulary.encode(texts)
