"""The phrases that decide a prediction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnets.classification.labels import Label


class Explanation(NamedTuple):
    """A predicted class, and phrases, each with what it adds to that class's logit over the runner-up's."""

    label: Label
    phrases: list[tuple[str, float]]


def select_phrases(
    words: Sequence[str], margins: np.ndarray, windows: Sequence[range], k: int
) -> list[tuple[str, float]]:
    """Greedily select the `k` phrases with the largest positive margins that do not overlap.

    Args:
        words: The text.
        margins: The margin of each window at each word, of shape `[at least len(words), len(windows)]`.
        windows: The word offsets that each window covers.
        k: The maximum number of phrases.
    """
    phrases = []
    is_covered = np.zeros(len(words), bool)
    for index in np.argsort(-margins, axis=None, stable=True).tolist():
        position, window_index = divmod(index, len(windows))
        margin = float(margins[position, window_index])
        if len(phrases) == k or margin <= 0:
            break
        window = windows[window_index]
        span = slice(max(0, position + window.start), position + window.stop)
        if not is_covered[span].any():
            is_covered[span] = True
            phrases.append((" ".join(words[span]), margin))
    return phrases
