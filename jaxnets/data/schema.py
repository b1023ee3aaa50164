"""Declarations of the columns that a task reads from a table."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

type Kind = Literal["text", "texts", "id", "category", "label", "number", "integer", "boolean", "time", "raw", "infer"]
"""How cells are converted.

| kind | Arrow type |
| --- | --- |
| `text` | string, as it is |
| `texts` | list of strings; a single text is a list of one |
| `id`, `category` | stripped string, the same for 7, 7.0 and "7" |
| `label` | the source's own type if that is uniform, else stripped string |
| `number`, `integer`, `boolean` | float64, int64, bool |
| `time` | int64 ranks, which sort as the times do |
| `raw` | any value, as JSON; `Table.to_list` decodes it |
| `infer` | `number`, `category` or `text`, by the column's contents |
"""

type MissingPolicy = Literal["error", "keep", "skip"]
"""What an empty cell does: raise, become null (`""` for a text), or drop its row, which is counted."""

_NULLABLE_KINDS = ("text", "texts", "category", "raw", "infer")
_PUNCTUATION = re.compile(r"(?<!\d)[\W_]|[\W_](?!\d)")  # except between digits, where 1.0 differs from 10


def normalize_column_name(name: str) -> str:
    """Return a key that ignores case and punctuation.

    >>> normalize_column_name("Doc ID") == normalize_column_name("doc_id")
    True
    """
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", name).casefold()) or name


@dataclass(frozen=True)
class Column:
    """A column with a fixed role, such as the label.

    Attributes:
        name: Its key in the result, and its canonical header.
        kind: How its cells are converted.
        aliases: Other standard headers, in order of preference.
        guesses: Headers that are used, with a warning, if there is no standard one. Two at once are an error.
        override: The header that the user chose.
        option: The option that sets `override`, for messages.
        optional: Whether the table may lack the column. All its cells are then missing.
        missing: What an empty cell does. By default it is kept for texts, categories and raw values, else an error.
    """

    name: str
    kind: Kind = "text"
    _: KW_ONLY
    aliases: Sequence[str] = ()
    guesses: Sequence[str] = ()
    override: str | None = None
    option: str | None = None
    optional: bool = False
    missing: MissingPolicy | None = None

    @property
    def missing_policy(self) -> MissingPolicy:
        return self.missing or ("keep" if self.kind in _NULLABLE_KINDS else "error")

    @property
    def is_label(self) -> bool:
        """Whether the column is a prediction target, which must not also be a field."""
        return "label" in (self.name, self.kind)

    @property
    def headers(self) -> tuple[str, ...]:
        """Every header that can supply the column, the preferred one first."""
        return (self.override,) if self.override else (self.name, *self.aliases, *self.guesses)


@dataclass(frozen=True)
class Fields:
    """Any number of input columns, such as features.

    Attributes:
        kind: How their cells are converted.
        names: Their headers. By default, all columns with no other role, except those named like ids.
        kinds: Exceptions to `kind`, by name.
        option: The option that sets `names`, for messages.
        optional: Whether the table may lack some of `names`. They are then missing, with a warning.
        missing: As in `Column`, but `"skip"` drops only a row in which every field is empty.
    """

    kind: Kind = "number"
    names: Sequence[str] | None = ()
    _: KW_ONLY
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    option: str = "field"
    optional: bool = False
    missing: MissingPolicy | None = None

    def get_column(self, name: str) -> Column:
        """Return the declaration of one field."""
        return Column(name, self.kinds.get(name, self.kind), option=self.option, missing=self.missing)


@dataclass(frozen=True)
class Schema:
    """What to read from a table.

    Attributes:
        columns: The columns with fixed roles.
        fields: Further input columns.
        positional: The names of a tuple's items, and of the columns of a TSV file that has no header.
        scalar: The column that receives plain lines, a list of texts or the values of a Series.
        index: The column that receives the index of a Series or the keys of a mapping.
        ignore: Headers that are left out without a warning.
        keep_blank_rows: Whether a blank line of plain text or of a one-column file is a row.
        plain_text: Whether a file with an unknown suffix is plain lines, as opposed to CSV.
        hint: Appended to the error for a missing column.
    """

    columns: Sequence[Column]
    fields: Fields | None = None
    _: KW_ONLY
    positional: Sequence[str] = ()
    scalar: str | None = None
    index: str | None = None
    ignore: Sequence[str] = ()
    keep_blank_rows: bool = False
    plain_text: bool = False
    hint: str = ""

    @property
    def field_names(self) -> Sequence[str]:
        """The fields that are named explicitly."""
        return () if self.fields is None else self.fields.names or ()

    def get_column(self, name: str) -> Column:
        """Return the column called `name`, or an optional text column if there is none."""
        return next((column for column in self.columns if column.name == name), Column(name, optional=True))

    def get_header(self, name: str) -> str:
        """Return the preferred header of the column `name`."""
        return self.get_column(name).headers[0]

    def get_positional_headers(self, count: int) -> list[str] | None:
        """Return the headers of a row of `count` unnamed values, or `None` if no such row fits the schema."""
        omitted = map(self.get_column, self.positional[count:])
        if not 0 < count <= len(self.positional) or not all(column.optional for column in omitted):
            return None
        return [self.get_header(name) for name in self.positional[:count]]
