"""A labelled scatter plot of words on their first two principal components."""

from itertools import product

import numpy as np
from matplotlib.figure import Figure

from jaxnets.embeddings.model import WordVectors
from jaxnets.errors import InputError, escape_control_characters
from jaxnets.figures import save_figure, select_font_families
from jaxnets.outputs import StrPath
from jaxnets.similarity import l2_normalize

MAX_WORDS = 2000
_MAX_LABEL_LENGTH = 40
_COLOUR_COUNT = 10  # in matplotlib's default cycle

# Sizes are in points.
_FONT_SIZE = 10
_CHARACTER_WIDTH = 0.62 * _FONT_SIZE
_LINE_HEIGHT = 1.15 * _FONT_SIZE
_MARKER_SIZE = 5
_LABEL_MARGIN = 4
_POINTS_PER_INCH = 72
_LABEL_POSITIONS = np.array([(side, line) for line, side in product([0, 1, -1, 2, -2, 3, -3, 4, -4], [1, -1])])
"""In order of preference: to the right or the left of the marker, and some lines above or below it."""


def _project_to_plane(vectors: np.ndarray) -> np.ndarray:
    left_vectors, singular_values, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    points = (left_vectors * singular_values)[:, :2]
    return np.pad(points, ((0, 0), (0, 2 - points.shape[1])))


def _compute_label_offsets(points: np.ndarray, labels: list[str]) -> np.ndarray:
    """Greedily choose each label's offset from its marker that least overlaps the markers and earlier labels."""
    box_centres = points
    box_sizes = np.full_like(points, _MARKER_SIZE)
    offsets = np.empty_like(points)
    for index, label in enumerate(labels):
        size = np.array([_CHARACTER_WIDTH * len(label), _LINE_HEIGHT])
        candidates = _LABEL_POSITIONS * [size[0] / 2 + _MARKER_SIZE, 0.7 * _LINE_HEIGHT]
        distances = np.abs((points[index] + candidates)[:, None] - box_centres)
        overlap_areas = np.maximum((size + box_sizes) / 2 - distances, 0).prod(axis=2).sum(axis=1)
        offsets[index] = candidates[overlap_areas.argmin()]
        box_centres = np.vstack([box_centres, points[index] + offsets[index]])
        box_sizes = np.vstack([box_sizes, size])
    return offsets


def _format_label(word: str) -> str:
    return escape_control_characters(word if len(word) <= _MAX_LABEL_LENGTH else word[:_MAX_LABEL_LENGTH] + "…")


def _draw_points(points: np.ndarray, labels: list[str], colours: list[str] | None, bold_count: int) -> Figure:
    scale = float(np.clip(np.sqrt(len(labels) / 100), 1, 3))
    figure = Figure(figsize=(10 * scale, 7.5 * scale))
    axes = figure.subplots()
    axes.scatter(*points.T, s=14, color=colours)
    axes.margins(0.12)
    axes.set(xticks=[], yticks=[], xlabel="first principal component", ylabel="second principal component")
    axes.get_xlim()  # applies the autoscaling, which `transData` depends on
    offsets = _compute_label_offsets(axes.transData.transform(points) * _POINTS_PER_INCH / figure.dpi, labels)
    font_families = select_font_families(labels)
    for index, (label, point, offset) in enumerate(zip(labels, points, offsets, strict=True)):
        axes.annotate(
            label,
            point,
            (np.copysign(_LABEL_MARGIN, offset[0]), offset[1]),
            textcoords="offset points",
            ha="left" if offset[0] > 0 else "right",
            va="center",
            color=colours[index] if colours else "black",
            weight="bold" if index < bold_count else "normal",
            fontsize=_FONT_SIZE,
            family=font_families,
            parse_math=False,
        )
    return figure


def plot_words(model: WordVectors, words: list[str], neighbour_count: int, path: StrPath | None) -> Figure:
    """Plot `words`. With neighbours, each of `words` is bold and shares a colour with its own."""
    queries = list(dict.fromkeys(model.words[model.index(word)] if word in model else word for word in words))
    group_by_word = {word: group for group, word in enumerate(queries)}
    if neighbour_count:
        for group, neighbours in enumerate(model.similar(queries, neighbour_count)):
            for neighbour in neighbours:
                group_by_word.setdefault(neighbour.word, group)
    if not 1 <= len(group_by_word) <= MAX_WORDS:
        raise InputError(f"a plot takes from 1 to {MAX_WORDS:,} words, not {len(group_by_word):,}")

    points = _project_to_plane(l2_normalize(model[group_by_word]))
    labels = list(map(_format_label, group_by_word))
    if neighbour_count:
        colours = [f"C{group % _COLOUR_COUNT}" for group in group_by_word.values()]
        figure = _draw_points(points, labels, colours, bold_count=len(queries))
    else:
        figure = _draw_points(points, labels, None, bold_count=0)
    return save_figure(figure, path, model.file_mode)
