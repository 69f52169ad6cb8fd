"""Colours, axes, legends and text helpers that all plots share."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType
lazy import matplotlib.pyplot as plt

from klados.core.summary import escape_control_characters

type LegendLocation = Literal["right", "left", "inside"]
type MatplotlibOptions = dict[str, Any]  # keyword arguments, whose types differ by key

# Okabe and Ito's colours, then some of Paul Tol's. Both sets are safe for colour-blind readers.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#332288", "#999933", "#882255", "#44aa99", "#ddcc77", "#117733"),
)
NEUTRAL_COLOR = "#555555"
LITERAL_TEXT: MatplotlibOptions = {"parse_math": False, "usetex": False}  # labels from data may contain "$"
_MAX_LABEL_LENGTH = 32
_MAX_ASPECT_LATITUDE = 80  # degrees; a degree of longitude has no length at a pole
_MIN_FONT_SIZE, _MAX_FONT_SIZE = 4.0, 9.0  # points
_LEGEND_POSITIONS: dict[LegendLocation, MatplotlibOptions] = {
    "right": {"loc": "upper left", "bbox_to_anchor": (1, 1)},
    "left": {"loc": "upper right", "bbox_to_anchor": (0, 1)},
    "inside": {"loc": "best"},
}


def get_cluster_color[Color](cluster: int, colors: Sequence[Color] = PALETTE) -> Color | str:  # type: ignore[assignment]
    return NEUTRAL_COLOR if cluster < 0 else colors[cluster % len(colors)]


def create_figure(width: float, height: float) -> Figure:
    return plt.figure(figsize=(width, height), layout="constrained")


def prepare_axes(ax: Axes | None, width: float = 7, height: float = 4) -> Axes:
    """Return `ax`, or new axes of `width` by `height` inches, with the top and right spines hidden."""
    ax = create_figure(width, height).add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def format_label(text: object, max_length: int = _MAX_LABEL_LENGTH) -> str:
    """Return `text` as a printable string, truncated to `max_length` characters."""
    printable_text = escape_control_characters(text)
    return printable_text if len(printable_text) <= max_length else printable_text[: max_length - 1] + "…"


def get_axis_length(ax: Axes, is_horizontal: bool) -> float:
    """Return the width or height of `ax` in points, less a margin for later layout changes."""
    return float((ax.bbox.width if is_horizontal else ax.bbox.height) * 72 / ax.figure.dpi * 0.92)


def compute_degree_aspect(latitude: float) -> float:
    """Return the length of a degree of latitude over that of a degree of longitude, at `latitude`."""
    return float(1 / np.cos(np.radians(min(abs(latitude), _MAX_ASPECT_LATITUDE))))


def fit_font_size(pitch: float) -> float:
    """Return the font size for labels that are `pitch` points apart, or 0 if they would be illegible."""
    font_size = min(_MAX_FONT_SIZE, 0.8 * pitch)
    return font_size if font_size >= _MIN_FONT_SIZE else 0.0


def set_tick_labels(
    ax: Axes,
    is_horizontal: bool,
    positions: Sequence[float],
    names: Sequence[object],
    pitch: float,
    max_length: int = _MAX_LABEL_LENGTH,
) -> None:
    """Label `positions`, which are `pitch` points apart, in a font that fits. If none fits, remove the ticks."""
    axis, font_size = ax.xaxis if is_horizontal else ax.yaxis, fit_font_size(pitch)
    if not font_size:
        axis.set_ticks([])
        return
    texts = [format_label(name, max_length) for name in names]
    is_rotated = is_horizontal and max(map(len, texts), default=0) * font_size * 0.7 > pitch
    axis.set_ticks(positions, texts, fontsize=font_size, rotation=90 * is_rotated, **LITERAL_TEXT)
    axis.set_tick_params(length=0)


def add_cluster_legend(ax: Axes, names: Sequence[object], colors: Sequence[ColorType], on_the_right: bool) -> None:
    """Add a legend of cluster colours, unless there are so many clusters that `colors` repeat."""
    if len(names) <= len(colors):
        handles = [
            Line2D([], [], color=get_cluster_color(cluster, colors), linewidth=4) for cluster in range(len(names))
        ]
        add_legend(ax, handles, [format_label(name) for name in names], "Cluster", "right" if on_the_right else "left")


def add_legend(
    ax: Axes, handles: Sequence[Artist], texts: Sequence[str], title: str, location: LegendLocation = "right"
) -> None:
    """Add a legend whose text is never parsed as mathtext or TeX."""
    position = _LEGEND_POSITIONS[location]
    legend = ax.legend(handles, texts, title=title, frameon=False, fontsize=9, handlelength=1, **position)
    for text in *legend.get_texts(), legend.get_title():
        text.set(**LITERAL_TEXT)


def create_sequential_colors(k: int) -> list[str]:
    """Return `k` colours from light to dark, for ordered classes."""
    return [to_hex(color) for color in colormaps["viridis_r"](np.linspace(0.04, 0.96, k))]
