"""What every plot shares: fonts for the user's script, and saving."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from jaxnets.errors import InputError, escape_control_characters
from jaxnets.outputs import DEFAULT_MODE, StrPath, write_atomically
from jaxnets.serialization import is_stored

IMAGE_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp")
_DEFAULT_FONT = "DejaVu Sans"
_REGULAR_WEIGHT = 400
_CURVE_INCHES = (7, 4)
_MARGIN_INCHES = 1.5
_CELL_INCHES = 0.25
_MAX_INCHES = 30
_MAX_HORIZONTAL_LABEL_LENGTH = 2


def select_font_families(texts: Iterable[str]) -> list[str]:
    """Return the default font, followed by installed fonts that cover the characters it lacks."""
    families = []
    missing_code_points = {ord(character) for text in texts for character in text}
    fonts = font_manager.fontManager.ttflist
    fonts = [font for font in fonts if font.style == "normal" and font.weight == _REGULAR_WEIGHT]
    fonts.sort(key=lambda font: (font.name != _DEFAULT_FONT, "Sans" not in font.name, font.name))
    for font in fonts:
        if families and not missing_code_points:
            break
        if font.name.startswith("Last Resort") or not Path(font.fname).exists():
            continue
        covered = missing_code_points & font_manager.get_font(font.fname).get_charmap().keys()
        if covered or not families:
            families.append(font.name)
            missing_code_points -= covered
    return families


def check_image_path(path: StrPath) -> str:
    """Return the image format that the suffix of `path` names."""
    image_format = Path(path).suffix.removeprefix(".").lower()
    if image_format not in IMAGE_FORMATS or is_stored(path):
        raise InputError(f"can't write an image to {path}: choose a name that ends in .png, .svg, .pdf or .jpg")
    return image_format


def save_figure(figure: Figure, path: StrPath | None, mode: int = DEFAULT_MODE) -> Figure:
    """Write `figure` to `path`, unless that is `None`, with permissions no wider than `mode`. Return the figure."""
    if path is not None:
        image_format = check_image_path(path)
        with write_atomically(path, mode) as temp_path:
            figure.savefig(temp_path, format=image_format, dpi=150, bbox_inches="tight")
    return figure


def plot_history(history: Mapping[str, list[float]], path: StrPath | None = None) -> Figure:
    """Plot a model's training and validation loss against the epoch.

    Args:
        history: A model's `history`.
        path: Where to save the image, if anywhere.
    """
    figure = Figure(figsize=_CURVE_INCHES)
    axes = figure.subplots()
    axes.plot(history.get("epoch", []), history.get("loss", []), label="training")
    if "valid_loss" in history:
        axes.plot(history["valid_epoch"], history["valid_loss"], "o-", markersize=3, label="validation")
    axes.set(xlabel="epoch", ylabel="loss")
    axes.legend()
    return save_figure(figure, path)


def plot_by_rank(curves: Mapping[str, Sequence[float] | np.ndarray], label: str, path: StrPath | None = None) -> Figure:
    """Plot named curves that have a value for each rank. `label` names the vertical axis."""
    figure = Figure(figsize=_CURVE_INCHES)
    axes = figure.subplots()
    for name, values in curves.items():
        axes.plot(range(1, len(values) + 1), values, "o-", markersize=3, label=name)
    axes.set(xlabel="rank", ylabel=label, ylim=(0, None))
    axes.locator_params("x", integer=True)
    axes.legend()
    return save_figure(figure, path)


def _compute_axis_inches(labels: Sequence[str]) -> float:
    return min(_MARGIN_INCHES + _CELL_INCHES * len(labels), _MAX_INCHES)


def plot_matrix(
    weights: ArrayLike,
    row_names: Sequence[str],
    column_names: Sequence[str],
    path: StrPath | None = None,
    mode: int = DEFAULT_MODE,
) -> Figure:
    """Plot a matrix of weights in `[0, 1]` as a heat map, with a name for each row and column."""
    row_labels = [escape_control_characters(name) for name in row_names]
    column_labels = [escape_control_characters(name) for name in column_names]
    figure = Figure(figsize=(_compute_axis_inches(column_labels), _compute_axis_inches(row_labels)))
    axes = figure.subplots()
    axes.imshow(weights, cmap="Blues", vmin=0, vmax=1)
    families = select_font_families([*column_labels, *row_labels])
    rotation = 90 if max(map(len, column_labels)) > _MAX_HORIZONTAL_LABEL_LENGTH else 0
    axes.set_xticks(range(len(column_labels)), column_labels, rotation=rotation, fontfamily=families, parse_math=False)
    axes.set_yticks(range(len(row_labels)), row_labels, fontfamily=families, parse_math=False)
    axes.xaxis.tick_top()
    return save_figure(figure, path, mode)
