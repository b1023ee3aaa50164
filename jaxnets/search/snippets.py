"""The excerpt of a passage that shows why it matches a query."""

import re
from collections import Counter
from collections.abc import Mapping

from jaxnets.search.analysis import Analyzer

_SNIPPET_LENGTH = 200  # characters
_LEADING_CONTEXT_LENGTH = 40
_CHUNK = re.compile(r"\S{1,30}")  # bounded, so that a script without spaces has chunks too
_TOLERANCE = 1e-6
_ELLIPSIS = "…"


def _find_best_offset(chunks: list[re.Match[str]], term_weights: Mapping[str, float], analyzer: Analyzer) -> int:
    """Return the start of the first window with the largest total weight of distinct query terms."""
    matches = [(chunk, term) for chunk in chunks for term in analyzer.analyze(chunk[0]) if term in term_weights]
    window_terms = Counter[str]()
    next_index = 0
    best_weight = 0.0
    best_offset = 0
    for chunk, term in matches:
        window_end = chunk.start() + _SNIPPET_LENGTH - _LEADING_CONTEXT_LENGTH
        while next_index < len(matches) and matches[next_index][0].end() <= window_end:
            window_terms[matches[next_index][1]] += 1
            next_index += 1
        weight = sum(term_weights[window_term] for window_term, count in window_terms.items() if count)
        if weight > best_weight + _TOLERANCE:
            best_weight = weight
            best_offset = chunk.start()
        window_terms[term] -= 1
    return best_offset


def extract_snippet(passage: str, term_weights: Mapping[str, float], analyzer: Analyzer) -> str:
    """Return one line of at most 200 characters from `passage`, with an ellipsis where it is truncated."""
    text = " ".join(passage.split())
    if len(text) <= _SNIPPET_LENGTH:
        return text
    chunks = list(_CHUNK.finditer(text))
    best_offset = _find_best_offset(chunks, term_weights, analyzer)
    min_start = min(best_offset - _LEADING_CONTEXT_LENGTH, len(text) - _SNIPPET_LENGTH)
    start = next(chunk.start() for chunk in chunks if chunk.start() >= min_start)
    end = max(chunk.end() for chunk in chunks if chunk.end() <= start + _SNIPPET_LENGTH)
    prefix = _ELLIPSIS if start else ""
    suffix = _ELLIPSIS if end < len(text) else ""
    return prefix + text[start:end] + suffix
