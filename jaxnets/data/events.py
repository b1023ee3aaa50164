"""Group a table of events into sessions of items, which train like documents of words."""

from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np

from jaxnets.data.schema import Column, Schema
from jaxnets.data.table import read_table
from jaxnets.outputs import StrPath

_ITEM_ALIASES = ("item_id", "product", "product_id", "sku")
_ITEM_GUESSES = ("document", "doc_id", "url", "text")


def read_sessions(
    source: object,
    group_by: str,
    order_by: str | None = None,
    field: str | None = None,
    *,
    encoding: str = "utf-8",
    format: str | None = None,
    outputs: Collection[StrPath] = (),
) -> Iterator[list[str]]:
    """Return each session's items in order. A session's rows may be far apart, or in several files.

    Args:
        source: Anything that `read_table` reads.
        group_by: The column of session ids.
        order_by: The column of times. Without it, and among equal times, rows keep their order.
        field: The column of items, if it has no standard name.
        encoding: As in `read_table`.
        format: As in `read_table`.
        outputs: As in `read_table`.
    """
    columns = [
        Column("session", "id", override=group_by, option="group_by"),
        Column("item", "id", aliases=_ITEM_ALIASES, guesses=_ITEM_GUESSES, override=field, option="field"),
    ]
    if order_by:
        columns.append(Column("time", "time", override=order_by, option="order_by"))
    table = read_table(source, Schema(columns), encoding=encoding, format=format, outputs=outputs)

    session_ids = table.factorize("session").codes
    order = np.lexsort([table.to_numpy("time"), session_ids] if order_by else [session_ids])
    items = table.factorize("item")
    ordered_items = np.array(items.values.to_pylist(), object)[items.codes[order]].tolist()
    offsets = np.cumulative_sum(np.bincount(session_ids), include_initial=True).tolist()
    return (ordered_items[start:end] for start, end in pairwise(offsets))
