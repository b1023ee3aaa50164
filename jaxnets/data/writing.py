"""Text output: atomic, compressed by suffix, and safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import batched, chain

from jaxnets.data.sources import TABLE_SUFFIXES, get_suffix, open_compressed
from jaxnets.errors import InputError
from jaxnets.outputs import DEFAULT_MODE, StrPath, compute_output_mode, write_atomically
lazy from jaxnets.serialization.files import check_result_output

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?(e[-+]?\d+)?")
_ROWS_PER_WRITE = 4096


def write_text(
    path: StrPath, parts: Iterable[str | bytes], inputs: Collection[StrPath] = (), *, mode: int = DEFAULT_MODE
) -> None:
    """Write a file atomically, compressed if its suffix says so. A stored model is never replaced.

    Args:
        path: The file to create or replace.
        parts: Its contents. Strings are encoded as UTF-8.
        inputs: The files that the contents came from. None is replaced, and `path` is no more readable than they are.
        mode: The widest permissions allowed.
    """
    check_result_output(path, inputs)
    with (
        write_atomically(path, mode & compute_output_mode(inputs)) as temp_path,
        temp_path.open("wb") as raw,
        open_compressed(raw, path, "wb") as file,
    ):
        for part in parts:
            file.write(part.encode() if isinstance(part, str) else part)


def escape_formula(text: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would evaluate.

    >>> print(escape_formula("=1+1"), escape_formula("-1.5"))
    '=1+1 -1.5
    """
    if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        return "'" + text
    return text


def format_rows(rows: Iterable[Sequence[object]], delimiter: str = "\t") -> Iterator[str]:
    """Yield `rows` as blocks of delimited lines, with CSV quoting and with formulas escaped."""
    for batch in batched(rows, _ROWS_PER_WRITE, strict=False):
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter=delimiter, lineterminator="\n")
        writer.writerows([escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in batch)
        yield buffer.getvalue()


def write_table(
    path: StrPath,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    inputs: Collection[StrPath] = (),
    *,
    mode: int = DEFAULT_MODE,
) -> None:
    """Write a table as TSV (`.tsv`), JSON Lines (`.jsonl`, `.ndjson`, `.json`) or else CSV.

    Args:
        path: The file to create or replace.
        header: The column names.
        rows: Strings and Python numbers, one for each column.
        inputs: As in `write_text`.
        mode: As in `write_text`.
    """
    format = TABLE_SUFFIXES.get(get_suffix(path), "csv")
    if format == "jsonl":
        parts = (json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows)
    elif format in ("csv", "tsv"):
        parts = format_rows(chain([header], rows), "\t" if format == "tsv" else ",")
    else:
        raise InputError(f"can't write {path}: {format} is not an output format; use .csv, .tsv or .jsonl")
    write_text(path, parts, inputs, mode=mode)
