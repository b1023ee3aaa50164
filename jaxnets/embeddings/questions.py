"""Read evaluation files: analogies, or word pairs with similarity ratings."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from jaxnets.data.delimited import DELIMITERS, detect_delimiter, split_line
from jaxnets.data.numbers import MISSING_VALUES, is_number, parse_number
from jaxnets.data.schema import Column, Schema
from jaxnets.data.sources import TABLE_SUFFIXES, Source, read_sources
from jaxnets.data.tokenizer import normalize_text
from jaxnets.errors import InputError, quote_excerpt
from jaxnets.outputs import StrPath
lazy from jaxnets.data.table import read_table

_MAX_LINE_LENGTH = 10_000
_SAMPLE_ROWS = 200
_ANALOGY_PATTERN = "wwww"
_WORD_HEADING = re.compile(r"(word|term|w)[ _]?[12ab]$")
_SCORE_HEADING = re.compile(r"score|sim|rating|human|mean|relatedness")
_INVALID_SCORE = re.compile(r"$|[\W\d]|inf(inity)?$|.*\d[.,]\d")
"""What a damaged score looks like, as opposed to a heading."""
_PAIR_SCHEMA = Schema(
    [Column("word1", "id"), Column("word2", "id"), Column("score", "number", aliases=("similarity", "rating"))]
)


class Analogy(NamedTuple):
    """Four words: the first is to the second as the third is to the fourth."""

    section: str
    words: list[str]


class Pair(NamedTuple):
    """Two words and their rated similarity."""

    first: str
    second: str
    rating: float


class _Row(NamedTuple):
    line_number: int
    cells: list[str]


class _PairColumns(NamedTuple):
    first: int
    second: int
    rating: int


def _normalize_cells(cells: Sequence[str]) -> list[str]:
    normalized = [normalize_text(cell.strip()) for cell in cells]
    while normalized and not normalized[-1]:
        normalized.pop()
    return normalized


def _classify_cells(cells: Sequence[str]) -> str:
    """Return a letter for each cell: w for a word, n for a number and - for an empty one."""
    return "".join("-" if not cell else "n" if is_number(cell) else "w" for cell in _normalize_cells(cells))


def _is_question(cells: Sequence[str]) -> bool:
    pattern = _classify_cells(cells)
    return pattern == _ANALOGY_PATTERN or (pattern.count("w") >= 2 and "n" in pattern)


def _find_pair_columns(rows: list[_Row], pattern: str, name: str) -> _PairColumns:
    """Find the words and the rating in rows of the cell `pattern`. A header decides among further columns."""
    first_index = next(index for index, row in enumerate(rows) if _classify_cells(row.cells) == pattern)
    header = (rows[first_index - 1].cells if first_index else []) + [""] * len(pattern)
    sample = [row.cells for row in rows[:_SAMPLE_ROWS] if _classify_cells(row.cells) == pattern]

    def is_row_index(column: int) -> bool:
        return {parse_number(second[column]) - parse_number(first[column]) for first, second in pairwise(sample)} == {1}

    word_columns = [column for column, kind in enumerate(pattern) if kind == "w"]
    number_columns = [column for column, kind in enumerate(pattern) if kind == "n"]
    if len(number_columns) > 1:
        number_columns = [column for column in number_columns if not is_row_index(column)]
    if len(number_columns) > 1:
        number_columns = [column for column in number_columns if _SCORE_HEADING.match(header[column])]
    if len(word_columns) > 2:
        leading_columns = word_columns[:2] if pattern.startswith("wwn") else []
        word_columns = [column for column in word_columns if _WORD_HEADING.match(header[column])] or leading_columns
    if len(word_columns) != 2 or len(number_columns) != 1:
        raise InputError(f"{name}: can't tell which columns to use; name them word1, word2 and score in a header")
    return _PairColumns(word_columns[0], word_columns[1], number_columns[0])


def _parse_pairs(rows: list[_Row], pattern: str, delimiter: str, name: str) -> list[Pair]:
    columns = _find_pair_columns(rows, pattern, name)
    pairs = []
    for line_number, cells in rows:
        padded_cells = cells + [""] * len(pattern)
        first, second, score = (padded_cells[column] for column in columns)
        has_words = first and second and len(cells) <= len(pattern)
        if has_words and is_number(score):
            pairs.append(Pair(first, second, parse_number(score)))
            continue
        is_invalid_score = score in MISSING_VALUES or _INVALID_SCORE.match(score)
        is_preamble = not pairs and not (has_words and is_invalid_score and delimiter != " ")
        if not is_preamble:
            line = quote_excerpt(delimiter.join(cells))
            raise InputError(f"{name}, line {line_number}: expected two words and a score, not {line}")
    return pairs


def _parse_analogies(rows: list[_Row], name: str) -> list[Analogy]:
    analogies = []
    section = ""
    for line_number, cells in rows:
        if cells[0].startswith(":"):
            if not section and len(analogies) == 1:
                analogies.clear()  # that was a title of four words
            section = " ".join(cells).lstrip(": ")
        elif len(cells) == len(_ANALOGY_PATTERN) and all(cells):
            analogies.append(Analogy(section, cells))
        elif analogies or section:
            raise InputError(f"{name}, line {line_number}: expected four words, not {quote_excerpt(' '.join(cells))}")
    return analogies


def _read_text(source: Source, encoding: str) -> list[Analogy] | list[Pair]:
    """Read lines that may have comments, sections, a title and no header, which `read_table` does not allow."""
    lines = {}
    for line_number, line in enumerate(source.read_lines(encoding), 1):
        if len(line) > _MAX_LINE_LENGTH:
            raise InputError(f"{source.name}, line {line_number}: too long for an analogy or a pair of words")
        if line.strip(f' \n"{DELIMITERS}') and not line.lstrip(' "').startswith("#"):
            lines[line_number] = line.rstrip()

    sample = [line for line in lines.values() if not line.startswith(":")][:_SAMPLE_ROWS]
    delimiter = detect_delimiter(sample, DELIMITERS + " ", accept=_is_question)
    if delimiter is None:
        raise InputError(
            f"{source.name}: found neither analogies (four words a line) nor pairs (two words and a score)"
        )
    sample_rows = filter(_is_question, (split_line(line, delimiter) for line in sample))
    pattern_counts = Counter(map(_classify_cells, sample_rows))
    # Pairs win a tie, since their header may be four words.
    pattern = max(pattern_counts, key=lambda pattern: (pattern_counts[pattern], pattern != _ANALOGY_PATTERN))

    rows = [_Row(line_number, _normalize_cells(split_line(line, delimiter))) for line_number, line in lines.items()]
    rows = [row for row in rows if row.cells]
    if pattern == _ANALOGY_PATTERN:
        return _parse_analogies(rows, source.name)
    return _parse_pairs(rows, pattern, delimiter, source.name)


def _read_source(source: Source, encoding: str) -> list[Analogy] | list[Pair]:
    if TABLE_SUFFIXES.get(source.suffix) in (None, "csv", "tsv"):
        return _read_text(source, encoding)
    table = read_table(source, _PAIR_SCHEMA, encoding=encoding)
    rows = zip(*(table.to_list(column.name) for column in _PAIR_SCHEMA.columns), strict=True)
    return [Pair(normalize_text(first), normalize_text(second), rating) for first, second, rating in rows]


def read_questions(path: StrPath, encoding: str = "utf-8") -> list[Analogy] | list[Pair]:
    """Return a file's questions, with normalised words."""
    questions = list(read_sources([path], lambda source: _read_source(source, encoding)))
    if len(set(map(type, questions))) > 1:
        raise InputError(f"{path} holds both analogies and word pairs; evaluate each file by itself")
    return questions  # ty: ignore[invalid-explicit-return]
