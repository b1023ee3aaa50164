"""Language names, stop words, and detection of a collection's language."""

import re
import runpy
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
lazy from importlib.metadata import distribution

import Stemmer  # ty: ignore[import-not-found]

from jaxnets.data.tokenizer import Tokenizer, normalize_text
from jaxnets.errors import InputError

NO_LANGUAGE = "none"

# The languages that have a stop word list, by ISO 639-1 code.
_LANGUAGES_BY_CODE = {
    "en": "english",
    "de": "german",
    "nl": "dutch",
    "fr": "french",
    "es": "spanish",
    "pt": "portuguese",
    "it": "italian",
    "ru": "russian",
    "sv": "swedish",
    "no": "norwegian",
    "tr": "turkish",
    "da": "danish",
}
# Scripts, as the first word of a Unicode character name, that identify a Snowball stemmer.
_LANGUAGES_BY_SCRIPT = {
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "DEVANAGARI": "hindi",
    "GREEK": "greek",
    "TAMIL": "tamil",
}
_PERSIAN_LETTERS = re.compile("[پچژگکی]")

_SAMPLE_TEXT_COUNT = 200
_SAMPLE_TEXT_LENGTH = 1000
_MIN_STOP_WORD_LENGTH = 3  # shorter stop words are common to many languages
_MIN_STOP_WORD_FRACTION = 0.03
_MAX_FRACTION_PER_WORD = 0.01  # so that one repeated token, such as the placeholder "num", cannot decide
_MIN_DISTINCT_STOP_WORDS = 2
_ENGLISH_SUFFIXES = ("s", "ing", "ed")
_MIN_ENGLISH_SUFFIX_FRACTION = 0.1
_MIN_ASCII_FRACTION = 0.99


@cache
def _load_stop_word_lists() -> dict[str, Sequence[str]]:
    """Run the module `bm25s.stopwords` alone, since importing its package imports JAX and SciPy."""
    return runpy.run_path(str(distribution("bm25s").locate_file("bm25s/stopwords.py")))


def get_stop_words(language: str) -> list[str]:
    """Return the sorted, normalized stop words of `language`, or an empty list if it has none."""
    list_name = "EN_PLUS" if language == "english" else language.upper()
    return sorted({normalize_text(word) for word in _load_stop_word_lists().get(f"STOPWORDS_{list_name}", ())})


def check_language(language: str) -> str:
    """Return the Snowball name for a language name or code, or raise `InputError`."""
    name = str(language).lower()
    name = _LANGUAGES_BY_CODE.get(name, name)
    choices = [*Stemmer.algorithms(), NO_LANGUAGE]
    if name not in choices:
        raise InputError(f"`language` must be one of {', '.join(choices)}, not {language!r}")
    return name


def _count_stop_words(word_counts: Counter[str], language: str, version: int) -> float:
    """Count the occurrences of a language's stop words, with a cap on each word's contribution."""
    max_count = word_counts.total() if version == 1 else max(1, _MAX_FRACTION_PER_WORD * word_counts.total())
    counts = [
        min(word_counts[word], max_count)
        for word in get_stop_words(language)
        if word in word_counts and len(word) >= _MIN_STOP_WORD_LENGTH
    ]
    return sum(counts) if version == 1 or len(counts) >= _MIN_DISTINCT_STOP_WORDS else 0


def _guess_from_script(words: list[str]) -> str:
    """Return the language that the script of more than half of `words` identifies."""
    for script, count in Counter(unicodedata.name(word[0], "").partition(" ")[0] for word in words).items():
        if 2 * count > len(words):
            if script == "ARABIC" and 10 * sum(1 for word in words if _PERSIAN_LETTERS.search(word)) > count:
                return "persian"
            return _LANGUAGES_BY_SCRIPT.get(script, NO_LANGUAGE)
    return NO_LANGUAGE


def _has_english_suffixes(words: list[str]) -> bool:
    """Recognize English titles and product names, which have few stop words."""
    suffix_count = sum(len(word) >= _MIN_STOP_WORD_LENGTH and word.endswith(_ENGLISH_SUFFIXES) for word in words)
    ascii_count = sum(map(str.isascii, words))
    return suffix_count > _MIN_ENGLISH_SUFFIX_FRACTION * len(words) and ascii_count > _MIN_ASCII_FRACTION * len(words)


def guess_language(texts: Sequence[str], *, version: int = 2) -> str:
    """Detect the language of a sample of `texts` from stop words, then suffixes, then the script.

    Args:
        texts: The texts.
        version: The analyzer's version. Version 1 counts every stop word in full, and ignores the script.

    Returns:
        A Snowball language name, or `NO_LANGUAGE`.
    """
    sample_indices = range(0, len(texts), len(texts) // _SAMPLE_TEXT_COUNT + 1)
    words = Tokenizer.WORDS(" ".join(texts[index][:_SAMPLE_TEXT_LENGTH] for index in sample_indices))
    word_counts = Counter(words)
    stop_word_counts = {name: _count_stop_words(word_counts, name, version) for name in _LANGUAGES_BY_CODE.values()}
    best_language = max(stop_word_counts, key=stop_word_counts.__getitem__)
    if stop_word_counts[best_language] > _MIN_STOP_WORD_FRACTION * len(words):
        return best_language
    if _has_english_suffixes(words):
        return "english"
    return NO_LANGUAGE if version == 1 else _guess_from_script(words)
