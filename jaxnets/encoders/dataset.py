"""The texts that the `encode` command reads, and the embeddings that it writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxnets.data.schema import Column, Schema
from jaxnets.data.sources import TABLE_SUFFIXES, get_suffix
from jaxnets.data.table import read_table
from jaxnets.data.writing import write_table
from jaxnets.encoders.options import TextTableOptions
from jaxnets.errors import InputError
from jaxnets.outputs import StrPath, compute_output_mode, write_atomically
from jaxnets.serialization import check_result_output


class Texts(NamedTuple):
    """Texts and their ids, in the order of the input's rows."""

    ids: list[str]
    texts: list[str]


def read_texts(paths: Sequence[StrPath], options: TextTableOptions, outputs: Sequence[StrPath] = ()) -> Texts:
    """Read one text from each row or line. A blank one is kept, so that input and output rows correspond."""
    columns = [
        Column("id", "id", aliases=("_id", "doc_id", "query_id"), override=options.id, option="id", optional=True),
        Column("text", aliases=("contents", "sentence", "query"), override=options.field, option="field"),
    ]
    if options.field is None:
        columns.append(Column("title", optional=True))
    schema = Schema(columns, positional=("id", "text"), scalar="text", plain_text=True, keep_blank_rows=True)
    table = read_table(paths, schema, encoding=options.encoding, format=options.format, outputs=outputs)
    if len(table) == 0:
        raise InputError(f"{', '.join(map(str, paths))}: there are no texts")
    texts = [text or "" for text in table.to_list("text")]
    if "title" in table:
        texts = [
            f"{title}\n{text}" if title else text for title, text in zip(table.to_list("title"), texts, strict=True)
        ]
    ids = table.to_list("id") if "id" in table else [None] * len(texts)
    return Texts([str(row_number) if id is None else id for row_number, id in enumerate(ids, 1)], texts)


def check_embeddings_output(path: StrPath, input_paths: Sequence[StrPath]) -> None:
    """Refuse, before any encoding, a path that `write_embeddings` can't write."""
    check_result_output(path, input_paths)
    if TABLE_SUFFIXES.get(get_suffix(path)) in ("parquet", "xlsx"):
        raise InputError(f"can't write {path}: the output formats are .npy, .npz, .jsonl, .csv and .tsv")


def write_embeddings(path: StrPath, ids: Sequence[str], embeddings: np.ndarray, input_paths: Sequence[StrPath]) -> None:
    """Write a table with ids, an `.npz` file with the arrays `ids` and `embeddings`, or for any other suffix `.npy`."""
    table_format = TABLE_SUFFIXES.get(get_suffix(path))
    rows = zip(ids, map(np.ndarray.tolist, embeddings), strict=True)
    if table_format == "jsonl":
        write_table(path, ["id", "embedding"], rows, input_paths)
    elif table_format in ("csv", "tsv"):
        header = ["id", *map(str, range(embeddings.shape[1]))]
        write_table(path, header, ([id, *embedding] for id, embedding in rows), input_paths)
    else:
        with write_atomically(path, compute_output_mode(input_paths)) as temp_path, temp_path.open("wb") as file:
            if Path(path).suffix.lower() == ".npz":
                np.savez(file, ids=np.array(ids), embeddings=embeddings)
            else:
                np.save(file, embeddings)
