"""Quoted phrases and exclusions in a query."""

import re
from typing import NamedTuple

from jaxnets.data.tokenizer import normalize_text
from jaxnets.search.tokens import fold_accents

# A quote that is not closed, or that follows a word as in 27", is punctuation.
_PHRASE = r'["“„«](?P<phrase>[^"“”„«»]+)["”“»]'
_OPERAND = re.compile(rf"(?<![^\s(])(?P<minus>-)?{_PHRASE}|(?<!\S)-(?P<word>[^\W\d]\S*)")
_SENTENCE_PUNCTUATION = ".,;:!?"
# A letter of a script that separates its words: not Thai, Lao, Myanmar, Khmer, kana or Han.
_SPACED_LETTER = r"[^\W_\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]"


class ParsedQuery(NamedTuple):
    """A query's parts.

    Attributes:
        text: The words that are scored, those of the phrases among them.
        phrases: Documents that hold these rank first.
        exclusions: Documents that hold one of these words or phrases are left out.
    """

    text: str
    phrases: tuple[str, ...] = ()
    exclusions: tuple[str, ...] = ()


def parse_query(text: str, *, operators: bool) -> ParsedQuery:
    """Find the quoted phrases, and with `operators` the exclusions.

    >>> parse_query('"cold brew" -milk', operators=True)
    ParsedQuery(text='cold brew', phrases=('cold brew',), exclusions=('milk',))
    >>> parse_query('tar -xzf "file', operators=False)
    ParsedQuery(text='tar -xzf "file', phrases=(), exclusions=())
    """
    phrases = []
    exclusions = []

    def extract_operand(match: re.Match[str]) -> str:
        operand = match["phrase"] or match["word"]
        is_negated = match["minus"] or match["word"]
        if not any(map(str.isalnum, operand)) or (match["word"] and not operators):
            return match[0]
        if is_negated and operators:
            exclusions.append(operand)
            return ""
        phrases.append(operand)
        return f"{operand} "

    scored_text = _OPERAND.sub(extract_operand, text).strip()
    return ParsedQuery(scored_text, tuple(phrases), tuple(exclusions))


def fold_text(text: str) -> str:
    """Fold case, Unicode variants and accents."""
    return fold_accents(normalize_text(text))


def compile_phrase(phrase: str) -> re.Pattern[str]:
    """Return a pattern that finds the words of `phrase` in a folded text, in order and with no word between them.

    >>> bool(compile_phrase("Café au lait").search(fold_text("CAFE-AU-LAIT!")))
    True
    """
    words = list(filter(None, (word.strip(_SENTENCE_PUNCTUATION) for word in fold_text(phrase).split())))
    pattern = r"[\W_]+".join(map(re.escape, words))
    if re.match(_SPACED_LETTER, words[0]):
        pattern = f"(?<!{_SPACED_LETTER}){pattern}"
    if re.match(_SPACED_LETTER, words[-1][-1]):
        pattern = f"{pattern}(?!{_SPACED_LETTER})"
    return re.compile(pattern)
