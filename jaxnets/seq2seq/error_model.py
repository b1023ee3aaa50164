"""The probability of a typing error, estimated from pairs of typed and intended texts."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import OSA, Prefix

_PRIOR_COUNT = 10.0  # an edit's own count outweighs the rate of its kind from this many occurrences on
_PSEUDOCOUNT = 0.1
_SEPARATOR = "\t"  # texts with normalized spacing have none


class Edit(NamedTuple):
    """An insertion, deletion or substitution of a character, or a transposition of two."""

    intended: str
    typed: str

    @property
    def kind(self) -> tuple[int, str]:
        """The class within which edits share a prior rate: all transpositions, or those that type one character."""
        return len(self.intended), self.typed if len(self.typed) == 1 else ""


def find_edits(intended: str, typed: str) -> Iterator[Edit]:
    """Yield a shortest sequence of edits between two texts, under the optimal string alignment distance.

    >>> list(find_edits("new york", "nw yrok"))
    [Edit(intended='e', typed=''), Edit(intended='or', typed='ro')]
    """
    for remaining_distance in reversed(range(OSA.distance(intended, typed))):
        prefix_length = Prefix.similarity(intended, typed)
        intended = intended[prefix_length:]
        typed = typed[prefix_length:]
        edits = [Edit(intended[:1], typed[:1]), Edit(intended[:1], ""), Edit("", typed[:1])]
        if intended[:2] == typed[1::-1]:
            edits.insert(0, Edit(intended[:2], typed[:2]))
        for edit in edits:
            rest = (intended.removeprefix(edit.intended), typed.removeprefix(edit.typed))
            if OSA.distance(*rest) == remaining_distance:
                intended, typed = rest
                yield edit
                break


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The channel of a noisy channel model, in which edits are independent.

    Kernighan et al., "A Spelling Correction Program Based on a Noisy Channel Model", 1990.

    Attributes:
        edit_counts: The count of each edit, whose two parts are joined by a tab.
        segment_counts: How often the intended texts have each character, each two characters and the empty string.
    """

    edit_counts: Mapping[str, int]
    segment_counts: Mapping[str, int]

    @classmethod
    def fit(cls, pairs: Iterable[tuple[str, str]]) -> ErrorModel:
        """Count the edits in `(typed, intended)` pairs."""
        edit_counts = Counter[str]()
        segment_counts = Counter[str]()
        for typed, intended in pairs:
            edit_counts.update(map(_SEPARATOR.join, find_edits(intended, typed)))
            segment_counts[""] += len(intended) + 1
            segment_counts.update(intended)
            segment_counts.update(map("".join, pairwise(intended)))
        return cls(dict(edit_counts), dict(segment_counts))

    @cached_property
    def _kind_counts(self) -> Counter[tuple[int, str]]:
        counts = Counter[tuple[int, str]]()
        for key, count in self.edit_counts.items():
            counts[Edit(*key.split(_SEPARATOR)).kind] += count
        return counts

    @property
    def typed_characters(self) -> set[str]:
        """The characters that some error has inserted or substituted."""
        return {character for _, character in self._kind_counts if character}

    def _compute_rate(self, edit: Edit) -> float:
        """Return the posterior mean of an edit's rate, under a gamma prior whose mean is the rate of its kind."""
        prior_rate = (self._kind_counts[edit.kind] + _PSEUDOCOUNT) / self.segment_counts[""]
        edit_count = self.edit_counts.get(_SEPARATOR.join(edit), 0)
        return (edit_count + _PRIOR_COUNT) / (self.segment_counts.get(edit.intended, 0) + _PRIOR_COUNT / prior_rate)

    def score(self, typed: str, intended: str) -> float:
        """Return log p(typed | intended), relative to typing without an error."""
        return sum(math.log(self._compute_rate(edit)) for edit in find_edits(intended, typed))
