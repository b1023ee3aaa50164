"""The table of example replies in `docs/benchmarks/responses.md`."""

from collections import defaultdict
from collections.abc import Sequence

from report import Row, Table, escape_markdown


def make_replies_table(rows: Sequence[Row]) -> Table:
    replies_by_context = defaultdict(list)
    for row in rows:
        replies_by_context[" / ".join(row["turns"])].append(row["reply"])
    lines = [list(map(escape_markdown, [context, *replies])) for context, replies in replies_by_context.items()]
    return Table(["context", "retrieved", "generated"], lines)
