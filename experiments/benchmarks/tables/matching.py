"""The table of reranking results."""

from collections.abc import Sequence

from report import Row, Table

_MIN_PRINTED_P_VALUE = 0.001


def make_reranking_table(rows: Sequence[Row]) -> Table:
    """Tabulate nDCG@10 for each group of queries. A first stage's row also has the groups' sizes."""
    lines = []
    for row in rows:
        means = [f"{mean:.3f}" for mean in row["means"].values()]
        if row["keep"]:
            p_value = f"< {_MIN_PRINTED_P_VALUE}" if row["p"] < _MIN_PRINTED_P_VALUE else f"{row['p']:.3f}"
            lines.append(["", row["tool"], row["keep"], *means, p_value])
        else:
            cells = [f"{mean} ({count})" for mean, count in zip(means, row["query_counts"].values(), strict=True)]
            lines.append([row["task"], row["tool"], "", *cells, ""])
    return Table(["collection", "matcher", "`--keep`", "all", "seen", "unseen", "p"], lines)
