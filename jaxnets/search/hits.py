"""A query's results."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from jaxnets.search.documents import FieldValue


class _HitTuple(NamedTuple):
    id: str
    score: float
    snippet: str


class Hit(_HitTuple):
    """A result of `Index.query`. It unpacks as `id, score, snippet`.

    Attributes:
        id: The document's id.
        score: Higher is better. Scores of different queries are not comparable.
        snippet: One line of the passage. It is empty with `snippets=False`.
        passage: The text of the passage that matched.
        span: The passage's character offsets: it is `index[id][slice(*span)]`.
        heading: The heading of the passage's section, or an empty string.
        fields: The document's stored fields.
        corrections: For each query word that no document has, the spelling that was used instead.
    """

    passage: str
    span: tuple[int, int]
    heading: str
    fields: dict[str, FieldValue]
    corrections: dict[str, str]

    def __new__(
        cls,
        id: str,
        score: float,
        snippet: str,
        *,
        passage: str = "",
        span: tuple[int, int] = (0, 0),
        heading: str = "",
        fields: Mapping[str, FieldValue] | None = None,
        corrections: Mapping[str, str] | None = None,
    ) -> Self:
        hit = super().__new__(cls, id, score, snippet)
        hit.passage = passage
        hit.span = span
        hit.heading = heading
        hit.fields = dict(fields or {})
        hit.corrections = dict(corrections or {})
        return hit

    def to_dict(self) -> dict[str, object]:
        """Return all attributes, as `--json` prints them."""
        return self._asdict() | vars(self) | {"span": list(self.span)}
