"""Dialogues in any of their layouts, and each reply with the turns before it."""

import os
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxnets.data.batches import Locations
from jaxnets.data.cells import format_cell
from jaxnets.data.ragged import RaggedArray
from jaxnets.data.schema import Column, Kind, Schema, normalize_column_name
from jaxnets.data.table import Table, is_table, read_table
from jaxnets.data.units import Units, normalize_spacing
from jaxnets.errors import InputError, quote_excerpt, warn_input
from jaxnets.outputs import StrPath
from jaxnets.responses.options import DialogueOptions
from jaxnets.seq2seq.dataset import terminate_rows
from jaxnets.seq2seq.options import TableSource

type Conversation = str | Sequence[str]
"""One turn, or the turns so far, oldest first."""

_LIST_TYPES = (list, tuple, np.ndarray)
_SKIPPED_ROLES = ("system", "developer", "tool")
_HINT = (
    "Dialogues need a list in 'turns' or 'messages', the columns 'dialogue' and 'text', or 'context' and 'reply'; "
    "`turns_column`, `dialogue_column`, `text_column`, `context_column` and `reply_column` name others"
)


class Turn(NamedTuple):
    """A turn's text, with normalized spacing, and the input row that it came from."""

    text: str
    row: int


@dataclass(frozen=True)
class Dialogues:
    """Dialogues, whose turns are indexed consecutively over all of them."""

    dialogues: list[list[Turn]]
    locations: Locations

    def __len__(self) -> int:
        return len(self.dialogues)

    @cached_property
    def texts(self) -> list[str]:
        """The text of every turn."""
        return [turn.text for dialogue in self.dialogues for turn in dialogue]

    @cached_property
    def _offsets(self) -> np.ndarray:
        return np.cumulative_sum(list(map(len, self.dialogues)), dtype=np.int64, include_initial=True)

    @cached_property
    def _first_turn_indices(self) -> np.ndarray:
        """For each turn, the index of its dialogue's first turn."""
        return np.repeat(self._offsets[:-1], np.diff(self._offsets))

    @cached_property
    def reply_indices(self) -> np.ndarray:
        """The indices of the turns that follow another."""
        return np.flatnonzero(self._first_turn_indices != np.arange(len(self.texts)))

    @property
    def last_turn_indices(self) -> np.ndarray:
        """The index of each dialogue's last turn."""
        return self._offsets[1:] - 1

    def get_context(self, reply_index: int) -> list[str]:
        """Return the turns of a dialogue before one of its replies."""
        return self.texts[self._first_turn_indices[reply_index] : reply_index]

    def take(self, mask: np.ndarray) -> Dialogues:
        """Select dialogues by a mask."""
        return Dialogues([self.dialogues[index] for index in np.flatnonzero(mask).tolist()], self.locations)

    def terminate_turns(self, ids: RaggedArray) -> RaggedArray:
        """Append `EOS_ID` to the ids of every turn, after checking their lengths."""

        def get_location(turn_index: int) -> str:
            turns = [turn for dialogue in self.dialogues for turn in dialogue]
            return self.locations.describe(turns[turn_index].row)

        return terminate_rows(ids, get_location)

    def encode_turns(self, units: Units) -> RaggedArray:
        """Return the ids of every turn, with `EOS_ID`."""
        return self.terminate_turns(units.encode(self.texts))

    def select_windows(self, ids: RaggedArray, last_indices: np.ndarray, turn_count: int | np.ndarray) -> RaggedArray:
        """Join consecutive turns of one dialogue.

        Args:
            ids: The ids of every turn, with `EOS_ID`.
            last_indices: The last turn of each window.
            turn_count: The maximum number of turns, for all windows or for each. A window of 0 turns is `EOS_ID` alone.

        Returns:
            A view of `ids`, with a row for each window.
        """
        first_indices = last_indices + 1 - np.maximum(turn_count, 1)
        windows = ids.merge_rows(np.maximum(first_indices, self._first_turn_indices[last_indices]), last_indices)
        lengths = np.where(turn_count > 0, windows.lengths, 1)
        return RaggedArray(windows.values, lengths, windows.starts + windows.lengths - lengths)


def _get_message_content(message: Mapping[object, object], location: str) -> object:
    """Return the content of a chat message, or None for one that no speaker wrote."""
    fields = {normalize_column_name(str(name)): value for name, value in message.items()}
    if not fields.keys() & {"content", "text"}:
        raise InputError(f"{location}: the turn {quote_excerpt(str(message))} has no 'content' or 'text'")
    return None if fields.get("role") in _SKIPPED_ROLES else fields.get("content", fields.get("text"))


def _parse_turns(value: object, row: int, locations: Locations) -> list[Turn]:
    """Return the non-empty turns of a text, a chat message, or a list of either."""
    location = locations.describe(row)
    turns = []
    for item in value if isinstance(value, _LIST_TYPES) else [value]:
        content = _get_message_content(item, location) if isinstance(item, Mapping) else item
        if text := normalize_spacing(format_cell(content, location)):
            turns.append(Turn(text, row))
    return turns


def _parse_turn_lists(values: Iterable[object], locations: Locations) -> list[list[Turn]]:
    dialogues = []
    for row, value in enumerate(values):
        if not isinstance(value, _LIST_TYPES):
            excerpt = quote_excerpt(str(value))
            raise InputError(f"{locations.describe(row)}: a dialogue is a list of turns, not {excerpt}")
        dialogues.append(_parse_turns(value, row, locations))
    return dialogues


def _make_schemas(options: DialogueOptions) -> list[Schema]:
    """Return a schema for each layout, or only for those of which the options name a column."""

    def make_column(name: str, kind: Kind, *aliases: str) -> Column:
        option = f"{name}_column"
        return Column(name, kind, aliases=aliases, override=getattr(options, option), option=option)

    layouts = [
        [make_column("turns", "raw", "messages")],
        [make_column("dialogue", "id", "dialogue_id", "conversation_id"), make_column("text", "text", "utterance")],
        [make_column("context", "raw"), make_column("reply", "raw", "response")],
    ]
    named_layouts = [columns for columns in layouts if any(column.override for column in columns)]
    return [Schema(columns, hint=_HINT) for columns in named_layouts or layouts]


def _parse_table(table: Table) -> list[list[Turn]]:
    locations = table.locations
    if "turns" in table:
        return _parse_turn_lists(table.to_list("turns"), locations)
    if "context" in table:
        return [
            _parse_turns(context, row, locations) + _parse_turns(reply, row, locations)
            for row, (context, reply) in enumerate(zip(table.to_list("context"), table.to_list("reply"), strict=True))
        ]
    turns_by_id: dict[str, list[Turn]] = {}
    for row, (dialogue_id, text) in enumerate(zip(table.to_list("dialogue"), table.to_list("text"), strict=True)):
        turns = turns_by_id.setdefault(unicodedata.normalize("NFKC", dialogue_id), [])
        turns += _parse_turns(text, row, locations)
    return list(turns_by_id.values())


def _number_items(items: Collection[object], prefix: str) -> Locations:
    return Locations.from_numbers(prefix, np.arange(1, len(items) + 1))


def read_dialogues(data: TableSource, options: DialogueOptions, outputs: Collection[StrPath] = ()) -> Dialogues:
    """Read a table or lists of turns. Empty turns are left out and, with a warning, dialogues without a reply."""
    if not is_table(data) and isinstance(data, Iterable):
        data = list(data)
    if isinstance(data, list) and not is_table(data):
        locations = _number_items(data, "dialogue")
        dialogues = _parse_turn_lists(data, locations)
    else:
        schemas = _make_schemas(options)
        table = read_table(data, schemas, encoding=options.encoding, format=options.format, outputs=outputs)
        locations = table.locations
        dialogues = _parse_table(table) if len(table) else []

    complete_dialogues = [turns for turns in dialogues if len(turns) > 1]
    if not complete_dialogues:
        raise InputError("no dialogue has two turns, so there is no reply in them")
    if skipped_count := len(dialogues) - len(complete_dialogues):
        lone_rows = [turns[0].row for turns in dialogues if len(turns) == 1]
        example = f", such as {locations.describe(lone_rows[0])}" if lone_rows else ""
        warn_input(f"left out {skipped_count:,} dialogues of at most one turn{example}")
    return Dialogues(complete_dialogues, locations)


def read_conversations(conversations: Iterable[Conversation]) -> Dialogues:
    """Read the conversations to reply to. One without any text has a single empty turn."""
    if isinstance(conversations, str | os.PathLike) or not isinstance(conversations, Iterable):
        raise InputError("expected a list of conversations; for a single one, call reply()")
    items = list(conversations)
    locations = _number_items(items, "conversation")
    dialogues = [_parse_turns(item, row, locations) or [Turn("", row)] for row, item in enumerate(items)]
    return Dialogues(dialogues, locations)
