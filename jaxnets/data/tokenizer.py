"""Text normalization and tokenization.

A stored model records only its tokenizer's name, so the rules behind a name must never change.
"""

import re
import unicodedata
from enum import StrEnum
from functools import cache
from itertools import pairwise

lazy import regex

SEPARATOR = "\0"
"""`tokenize_with_separators` emits this as a token, so that many texts can be tokenized in one call."""

# A letter of a script that is written without spaces between words.
_UNSPACED_LETTER = (
    r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]"
    r"&&[\p{L}\p{Nl}]]"
)
_ALPHANUMERIC = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED_LETTER}]"
# A word's parts are joined by an apostrophe, a hyphen, or a full stop between digits.
_WORD_TEMPLATE = r"(?:(?<!_)_++)?{part}(?:(?:['-]|(?<=\d)\.(?=\d)){part})*+"
_WORD = _WORD_TEMPLATE.format(part=rf"{_ALPHANUMERIC}[{_ALPHANUMERIC}\p{{M}}_]*+")
_UNSPACED_RUN = rf"(?:{_UNSPACED_LETTER}\p{{M}}*+)++"
_EMOJI = r"[\p{Extended_Pictographic}--[©®]]"
_TOKEN = rf"{_WORD}|\x00|{_UNSPACED_RUN}|{_EMOJI}"
# `_TOKEN` for lowercase ASCII text, which `re` matches several times as fast.
_ASCII_TOKEN = re.compile(_WORD_TEMPLATE.format(part="[a-z0-9][a-z0-9_]*+") + r"|\x00")

_ANSI_COLOR_CODE = re.compile(r"\x1b\[[0-9;]*m")
# The zero-width space is kept, because it separates words.
_INVISIBLE_CHARACTERS = r"[\p{Default_Ignorable_Code_Point}--\u200b]+"
_LETTER_WITH_MARKS = r"\P{M}\p{M}*"

# `(?r)` searches backwards from the end of the text.
_LAST_WHITESPACE = r"(?r)\s"
_LAST_PUNCTUATION = r"(?r)[,;:!?()/。、，]"
_LAST_UNSPACED_TRIGRAM = rf"(?r){_UNSPACED_LETTER}\p{{M}}*({_UNSPACED_LETTER}\p{{M}}*){_UNSPACED_LETTER}"


@cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile on first use, which keeps imports fast. `regex` has no type stubs, but the interface of `re`."""
    return regex.compile(pattern, regex.VERSION1)


def normalize_text(text: str) -> str:
    """Apply NFKC normalization and case folding, and drop invisible characters.

    >>> normalize_text("Straße ＳＫＵ‑1 don’t")
    "strasse sku-1 don't"
    """
    if text.isascii():
        return text.lower()
    # NFKC would append "TM" to the preceding word.
    text = text.replace("™", " ")
    text = compile_pattern(_INVISIBLE_CHARACTERS).sub("", text)
    text = unicodedata.normalize("NFKC", text).casefold()
    # "İ" folds to an "i" with a combining dot.
    text = text.replace("i\u0307", "i")
    text = unicodedata.normalize("NFKC", text)
    return text.replace("’", "'").replace("\u2010", "-")


def normalize_query(text: str) -> str:
    """Return a key that is equal for queries that differ only in case, Unicode form or whitespace."""
    return " ".join(normalize_text(text).split())


def _split_into_bigrams(run: str) -> list[str]:
    """Return the overlapping character bigrams of a run of unspaced letters. A single character is kept."""
    characters = run if run.isalpha() else compile_pattern(_LETTER_WITH_MARKS).findall(run)
    return [first + second for first, second in pairwise(characters)] or [run]


class Tokenizer(StrEnum):
    """The tokenizers. Call one with a string.

    `WORDS` normalizes the text, drops punctuation, and splits scripts without spaces into character bigrams.
    `WHITESPACE` only splits at whitespace.

    >>> Tokenizer.WORDS("Order SKU-123 (v1.2) from 東京都!")
    ['order', 'sku-123', 'v1.2', 'from', '東京', '京都']
    >>> Tokenizer.WHITESPACE("Order SKU-123 (v1.2)")
    ['Order', 'SKU-123', '(v1.2)']
    """

    WORDS = "words"
    WHITESPACE = "whitespace"

    def __call__(self, text: str) -> list[str]:
        """Return the tokens of `text`."""
        return self.tokenize_with_separators(text.replace(SEPARATOR, " "))

    def tokenize_with_separators(self, text: str) -> list[str]:
        """Return the tokens of `text`, including each `SEPARATOR` that is surrounded by spaces."""
        if self is Tokenizer.WHITESPACE:
            return text.split()
        text = normalize_text(_ANSI_COLOR_CODE.sub("", text))
        if text.isascii():
            return _ASCII_TOKEN.findall(text)
        matches = compile_pattern(_TOKEN).findall(text)
        unspaced_letter = compile_pattern(_UNSPACED_LETTER)
        if not unspaced_letter.search(text):
            return matches
        tokens = []
        for match in matches:
            if unspaced_letter.match(match):
                tokens.extend(_split_into_bigrams(match))
            else:
                tokens.append(match)
        return tokens

    def split_incomplete_tail(self, text: str) -> tuple[str, str]:
        """Split a block of a longer text at its last token boundary.

        Returns:
            The head, which can be tokenized now, and the tail, which must be prepended to the next block.
        """
        if space := compile_pattern(_LAST_WHITESPACE).search(text):
            return text[: space.end()], text[space.end() :]
        if self is Tokenizer.WORDS:
            if punctuation := compile_pattern(_LAST_PUNCTUATION).search(text):
                return text[: punctuation.end()], text[punctuation.end() :]
            if trigram := compile_pattern(_LAST_UNSPACED_TRIGRAM).search(text):
                # The middle character ends the head's last bigram and starts the tail's first.
                return text[: trigram.end(1)], text[trigram.start(1) :]
        return "", text
