"""The analyzer's tokenization rules, from a whitespace-free chunk of text to tokens.

An index stores the version of its rules, so the rules of a released version must never change.
"""

import re
import unicodedata
from collections.abc import Container, Iterator
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

lazy from jaxnets.data.tokenizer import Tokenizer, compile_pattern, normalize_text


class TokenKind(Enum):
    """The relation of a token to the text that it was read from."""

    WORD = auto()
    """A word, or one part of an identifier."""
    IDENTIFIER = auto()
    """The parts of an identifier, concatenated: `max_size` gives `maxsize`."""
    HYPHENATED = auto()
    """The parts of a hyphenated word, concatenated: `Wi-Fi` gives `wifi`."""
    NGRAM = auto()
    """One or two characters of a script that is written without spaces."""

    __hash__ = object.__hash__  # Enum hashes its name in Python, which is slow for dictionary keys


class Token(NamedTuple):
    """A case-folded token, before stemming."""

    text: str
    kind: TokenKind = TokenKind.WORD


_PUNCTUATION = "!\"$%&'()*,-./:;<=>?@[\\]^`{|}~"  # ASCII, without the _ + # that identifiers hold
_UNSPACED = (
    r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]"
    r"&&[\p{L}\p{Nl}]]"
)
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_PART = rf"{_LETTER}[{_LETTER}\p{{M}}_]*+"
_COMPOUND = (
    rf"(?P<compound>(?:(?<!_)_++)?{_PART}(?:['.-]{_PART})*+)(?P<suffix>(?:\+\+|#)(?![\p{{L}}+#]))?"
    rf"|(?P<unspaced>(?:{_UNSPACED}\p{{M}}*+)++)|[\p{{Extended_Pictographic}}--[©®]]"
)
_IGNORED = r"\x1b\[[0-9;]*m|[\p{Default_Ignorable_Code_Point}--\u200b]+"  # terminal colours, invisible characters
# Before a capital that follows a small letter or starts a word, but not within plurals such as URLs.
_PART_BOUNDARY = r"[_-]+|(?<=\p{Ll}\d*)(?=\p{Lu})|(?<=[\p{Lu}\d])(?=\p{Lu}\p{Ll}{2})"
_SEGMENT_BOUNDARY = re.compile(r"(?<!\d)\.|\.(?!\d)")  # not a decimal point
# Common cases that need none of the general rules.
_SIMPLE_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+(?:\.[0-9]{2,})?")
_HYPHENATED_WORDS = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+|[0-9]+)(?:-(?:[A-Z]?[a-z]+|[A-Z]+))+")
_CHARACTER_VARIANTS = str.maketrans({"’": "'", "\u2010": "-", "\u2011": "-", "™": " "})

# Marks that writers commonly omit: Latin and Greek accents, Cyrillic stress and the dots of ё, Hebrew points,
# Arabic vowel signs, hamza and tatweel. Other marks, as in й or in Indic scripts, make different letters.
_OPTIONAL_MARKS = re.compile(
    "(?<=[a-zα-ωæø])[\u0300-\u036f]+|(?<=е)\u0308|\u0301|[\u0591-\u05c7\u0640\u064b-\u065f\u0670]"
)
_UNDECOMPOSED_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe"})

_VERSION_1_JOINERS = re.compile(r"[-'_]+")
_VERSION_1_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")


def fold_accents(word: str) -> str:
    """Remove the optional diacritics from a case-folded word.

    >>> fold_accents("élève łódź ёлка йод")
    'eleve lodz елка йод'
    """
    if word.isascii():
        return word
    unmarked = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", word))
    return unicodedata.normalize("NFC", unmarked).translate(_UNDECOMPOSED_LETTERS)


def _fold_case(text: str) -> str:
    return text.lower() if text.isascii() else normalize_text(text)


def _join_parts(parts: list[str]) -> str:
    """Concatenate `parts`, with a hyphen between digits so that `10-20` differs from `1020`."""
    separators = ("-" if left[-1].isdigit() and right[0].isdigit() else "" for left, right in pairwise(parts))
    return parts[0] + "".join(separator + part for separator, part in zip(separators, parts[1:], strict=True))


def _split_identifier(identifier: str) -> Iterator[Token]:
    """Yield the parts of a dotted, hyphenated, snake case or camel case name, and their concatenations."""
    segments = _SEGMENT_BOUNDARY.split(identifier)
    if len(segments) > 1 and all(len(segment) == 1 for segment in segments):  # an abbreviation, such as U.S.A
        yield Token(_fold_case("".join(segments)))
        return
    previous_joined = ""
    for segment in segments:
        parts = [_fold_case(part) for part in compile_pattern(_PART_BOUNDARY).split(segment) if part]
        if not parts:
            continue
        yield from map(Token, parts)
        joined = _join_parts(parts)
        if len(parts) > 1:
            yield Token(joined, TokenKind.HYPHENATED if "-" in segment else TokenKind.IDENTIFIER)
        elif "_" in segment:
            yield Token(_fold_case(segment), TokenKind.IDENTIFIER)
        if previous_joined:
            yield Token(_join_parts([previous_joined, joined]), TokenKind.IDENTIFIER)
        previous_joined = joined


def _split_compound(compound: str, stop_words: Container[str]) -> Iterator[Token]:
    """Yield the tokens of words joined by punctuation, without clitics such as `l'` and `'s`."""
    if _SIMPLE_WORD.fullmatch(compound):
        yield Token(compound.lower())
    elif "'" not in compound:
        yield from _split_identifier(compound)
    elif (contraction := _fold_case(compound)) in stop_words:
        yield Token(contraction)
    else:
        pieces = compound.split("'")
        for piece in [piece for piece in pieces if len(piece) > 1] or pieces[:1]:
            yield from _split_identifier(piece)


def _split_unspaced(text: str) -> Iterator[Token]:
    """Yield character bigrams, and each Han character, which can be a word by itself."""
    characters = compile_pattern(r"\P{M}\p{M}*").findall(text)
    ngrams = [first + second for first, second in pairwise(characters)]
    ngrams += compile_pattern(r"\p{sc=Han}").findall(text)
    return (Token(ngram, TokenKind.NGRAM) for ngram in ngrams or [text])


def tokenize_chunk(chunk: str, stop_words: Container[str]) -> list[Token]:
    """Tokenize by the rules of version 2. Stop words are kept; `stop_words` only identifies contractions.

    >>> [token.text for token in tokenize_chunk("os.getPid(),C++", ())]
    ['os', 'get', 'pid', 'getpid', 'osgetpid', 'c', 'c++']
    """
    if chunk.isascii():
        word = chunk.strip(_PUNCTUATION)
        if word.isalnum() and (word.isdigit() or word.isupper() or word[1:] == word[1:].lower()):
            return [Token(word.lower())]
        if _HYPHENATED_WORDS.fullmatch(word):
            parts = word.lower().split("-")
            return [*map(Token, parts), Token("".join(parts), TokenKind.HYPHENATED)]
    if not (chunk.isascii() and chunk.isprintable()):
        chunk = compile_pattern(_IGNORED).sub("", chunk).translate(_CHARACTER_VARIANTS)
        chunk = unicodedata.normalize("NFKC", chunk)
    tokens = []
    for match in compile_pattern(_COMPOUND).finditer(chunk):
        if match["compound"]:
            tokens += _split_compound(match["compound"], stop_words)
            if match["suffix"]:
                last_word = next(token.text for token in reversed(tokens) if token.kind is TokenKind.WORD)
                tokens.append(Token(last_word + match["suffix"], TokenKind.IDENTIFIER))
        elif match["unspaced"]:
            tokens += _split_unspaced(match["unspaced"])
        else:
            tokens.append(Token(match[0], TokenKind.NGRAM))
    return tokens


def tokenize_chunk_version_1(chunk: str, stop_words: Container[str], language: str) -> list[Token]:
    """Tokenize by the rules of version 1, which drop stop words and fold accents only in English."""
    words = []
    for word in [chunk.lower()] if chunk.isascii() and chunk.isalnum() else Tokenizer.WORDS(chunk):
        if language == "english" and not word.isascii():
            word = unicodedata.normalize("NFC", _VERSION_1_ACCENTS.sub("", unicodedata.normalize("NFD", word)))
        if word not in stop_words:
            words += _VERSION_1_JOINERS.split(word)
    return [Token(word) for word in words if word and word not in stop_words]
