"""Matching a table's header to a schema."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from jaxnets.data.batches import Notes, quote_names
from jaxnets.data.schema import Column, Schema, normalize_column_name
from jaxnets.data.sources import UnreadableError
from jaxnets.errors import InputError

_ID_NAME = re.compile(r"(?i:(.*[ _-])?id)|.*[a-z]I[dD]")
_ROW_NUMBER_NAME = re.compile(r"(?i)idx|index|row|no\.?|#|unnamed: \d+|__index_level_\d+__")
_MAX_HEADER_LENGTH = 1000  # a longer cell is data, and slow to normalize


@dataclass(frozen=True)
class Binding:
    """The header that supplies each of a schema's columns that is present, and each field."""

    schema: Schema
    columns: dict[str, str]
    fields: dict[str, str | None]


def count_matches(schemas: Sequence[Schema], cells: Iterable[str]) -> int:
    """Count the `cells` that a schema knows as headers. Zero unless they include all its required columns."""
    present = {normalize_column_name(cell) for cell in cells if len(cell) <= _MAX_HEADER_LENGTH}
    counts = [0]
    for schema in schemas:
        are_fields_optional = schema.fields is not None and schema.fields.optional
        columns = [*schema.columns, *(Column(name, optional=are_fields_optional) for name in schema.field_names)]
        matches = [present.intersection(map(normalize_column_name, column.headers)) for column in columns]
        if all(match or column.optional for column, match in zip(columns, matches, strict=True)):
            ignored = present.intersection(map(normalize_column_name, schema.ignore))
            counts.append(len(ignored.union(*matches)))
    return max(counts)


class _Header:
    """The names in a header, and which of them have been assigned a role."""

    def __init__(self, names: Sequence[str], location: str) -> None:
        self.names = names
        self.location = location
        self.assigned: set[str] = set()
        self._names_by_key: dict[str, list[str]] = {}
        for name in names:
            self._names_by_key.setdefault(normalize_column_name(name), []).append(name)

    @property
    def unassigned(self) -> list[str]:
        return [name for name in self.names if name not in self.assigned]

    def find_name(self, spelling: str) -> str | None:
        """Return the name that is closest to `spelling`, ignoring at most case and punctuation."""
        candidates = self._names_by_key.get(normalize_column_name(spelling), [])
        exact = [name for name in candidates if name == spelling]
        caseless = [name for name in candidates if name.casefold() == spelling.casefold()]
        matches = exact or caseless or candidates
        if len(matches) > 1:
            raise InputError(f"{self.location}: two columns are named {spelling!r}")
        return matches[0] if matches else None

    def find_unassigned(self, spellings: Iterable[str]) -> list[str]:
        names = dict.fromkeys(map(self.find_name, spellings))
        return [name for name in names if name is not None and name not in self.assigned]


def _describe_option(column: Column) -> str:
    return f"set `{column.option}`" if column.option else f"name it {column.name!r}"


def _guess_header(column: Column, schema: Schema, header: _Header, notes: Notes) -> str | None:
    candidates = header.find_unassigned(column.guesses)
    if column.is_label:
        field_headers = header.find_unassigned(schema.field_names)
        candidates = [name for name in candidates if name not in field_headers]
    if len(candidates) > 1:
        raise InputError(
            f"{header.location}: the {column.name} could be any of the columns {quote_names(candidates)}; "
            f"to choose one, {_describe_option(column)}"
        )
    reads_other_columns = schema.fields is not None and not schema.field_names
    if not candidates and column.optional and column.kind == "id" and not reads_other_columns:
        candidates = [name for name in header.unassigned if _ID_NAME.fullmatch(name)]
    if len(candidates) != 1:
        return None
    notes.add(f"using the column {candidates[0]!r} as the {column.name}; to use another, {_describe_option(column)}")
    return candidates[0]


def _bind_columns(schema: Schema, header: _Header, pinned: Mapping[str, str], notes: Notes) -> dict[str, str]:
    """Assign headers in order of certainty: the user's choices, canonical names, aliases, guesses."""
    bound = dict(pinned)
    header.assigned.update(pinned.values())

    def bind_column(column: Column, name: str | None) -> None:
        if name is not None:
            bound[column.name] = name
            header.assigned.add(name)

    def list_unbound() -> list[Column]:
        return [column for column in schema.columns if column.name not in bound and not column.override]

    for column in schema.columns:
        if column.override:
            bind_column(column, header.find_name(column.override))
    for column in list_unbound():
        bind_column(column, next(iter(header.find_unassigned([column.name])), None))
    for column in list_unbound():
        bind_column(column, next(iter(header.find_unassigned(column.aliases)), None))
    header.assigned.update(header.find_unassigned(schema.ignore))
    for column in sorted(list_unbound(), key=lambda column: column.optional):
        bind_column(column, _guess_header(column, schema, header, notes))
    return bound


def _bind_fields(schema: Schema, header: _Header) -> dict[str, str | None]:
    if schema.fields is None:
        return {}
    if schema.field_names:
        header.assigned.update(header.find_unassigned(schema.field_names))
        return {name: header.find_name(name) for name in schema.field_names}
    # A network would overfit to ids.
    id_names = header.find_unassigned(
        name for column in schema.columns if column.kind == "id" for name in column.headers
    )
    names = [
        name
        for name in header.unassigned
        if not (name in id_names or _ID_NAME.fullmatch(name) or _ROW_NUMBER_NAME.fullmatch(name))
    ]
    header.assigned.update(names)
    return {name: header.find_name(name) for name in names}


def _check_binding(binding: Binding, header: _Header, notes: Notes) -> None:
    schema = binding.schema
    absent = [
        column
        for column in schema.columns
        if column.name not in binding.columns and (column.override or not column.optional)
    ]
    absent_fields = [name for name, match in binding.fields.items() if match is None]
    if schema.fields is not None and absent_fields:
        if schema.fields.optional and len(absent_fields) < len(binding.fields):
            notes.add(f"{len(absent_fields):,} columns are missing throughout: {quote_names(absent_fields)}")
        else:
            absent += map(schema.fields.get_column, absent_fields)
    if absent:
        options = dict.fromkeys(f"`{column.option}`" for column in absent if column.option)
        hint = schema.hint or (f"Set {' and '.join(options)} to use another" if options else "")
        raise UnreadableError(
            f"{header.location}: no column {quote_names([column.headers[0] for column in absent])}; "
            f"the columns are {quote_names(header.names)}. {hint}".removesuffix(". ")
        )
    for column in schema.columns:
        is_label = column.is_label and column.name in binding.columns
        if is_label and schema.fields is not None and binding.columns[column.name] in binding.fields.values():
            raise InputError(f"`{schema.fields.option}` must not name the label's column")


def bind_header(
    schemas: Sequence[Schema], names: Sequence[str], location: str, notes: Notes, previous: Binding | None = None
) -> Binding:
    """Match a header to the first of `schemas` whose required columns it has, and report the unused columns.

    Args:
        schemas: The alternative layouts.
        names: The header.
        location: Where the header is, for messages.
        notes: Receives the guesses and the unused columns.
        previous: The binding of the same table before it gained columns. Its choices are kept.

    Raises:
        UnreadableError: If a required column is absent.
    """
    if previous is not None:
        schema = previous.schema
    else:
        schema = next((schema for schema in schemas if _has_required_columns(schema, names)), schemas[0])
    header = _Header(names, location)
    columns = _bind_columns(schema, header, previous.columns if previous else {}, notes)
    binding = Binding(schema, columns, _bind_fields(schema, header))
    _check_binding(binding, header, notes)
    notes.add_unused_columns(header.unassigned, schema.fields.option if schema.fields else None)
    return binding


def _has_required_columns(schema: Schema, names: Sequence[str]) -> bool:
    has_no_requirement = not schema.field_names and all(column.optional for column in schema.columns)
    return has_no_requirement or count_matches([schema], names) > 0
