"""Label placement without overlaps: greedily around points in a plane, and by least squares along an axis."""

from collections.abc import Sequence
from textwrap import fill
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation
lazy from scipy.optimize import isotonic_regression

from klados.plot.style import LITERAL_TEXT, MatplotlibOptions, format_label
from klados.runtime.arrays import Array

_ANGLES = np.arange(16) * np.pi / 8
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_NEAR_DISTANCES = 4, 12, 24, 40  # in points; beyond the first, a leader line connects the label to its point
_FAR_DISTANCES = tuple(range(54, 330, 14))
_MARKER_RADIUS = 2  # points
_WRAP_WIDTH = 30
_MAX_LABEL_LENGTH = 400  # a longer text would not fit in any figure


class PointLabel(NamedTuple):
    """The label of a point.

    Attributes:
        is_required: Whether to search the whole plot for a free position, and not only near the point.
        frame_color: If set, the label has a frame of this colour, and covers its point if it can.
    """

    text: str
    x: float
    y: float
    color: str = "#222222"
    style: str = "normal"
    weight: str = "normal"
    is_required: bool = False
    frame_color: str | None = None


def wrap_label(text: object, width: int = _WRAP_WIDTH) -> str:
    """Return `text` as printable lines of about `width` characters, broken only between words."""
    return fill(format_label(text, _MAX_LABEL_LENGTH), width, break_long_words=False, break_on_hyphens=False)


def draw_point_labels(ax: Axes, labels: Sequence[PointLabel], font_size: float = 8) -> list[bool]:
    """Draw each of `labels` at the nearest free position, and return for each whether there was one.

    The data limits must be final, since positions are computed in display coordinates.
    """
    for _ in range(3):  # the constrained layout and the equal aspect ratio affect each other
        ax.autoscale_view()  # the aspect ratio only ever widens the limits
        ax.figure.figure.draw_without_rendering()
    points_per_pixel = 72 / ax.figure.dpi
    frame = ax.bbox.get_points() * points_per_pixel
    anchors = ax.transData.transform(np.reshape([(label.x, label.y) for label in labels], (-1, 2))) * points_per_pixel
    markers = np.stack([anchors - _MARKER_RADIUS, anchors + _MARKER_RADIUS], axis=1)
    # Required points are reserved in advance, so that no earlier label hides one.
    occupied = markers[[label.is_required and not label.frame_color for label in labels]]
    is_drawn, text_boxes = [], np.empty((0, 2, 2))
    for label, anchor, marker in zip(labels, anchors, markers):
        text = _create_text(ax, label, font_size)
        half_size = np.array(text.get_window_extent().size) * points_per_pixel / 2 + (4 if label.frame_color else 1.5)
        distances, shifts = _list_shifts(label, half_size)
        boxes = anchor + np.stack([shifts - half_size, shifts + half_size], axis=1)
        is_free = ((boxes >= frame[0]) & (boxes <= frame[1])).all(axis=(1, 2)) & ~_find_overlaps(boxes, occupied)
        is_hidden = not label.is_required and _find_overlaps(np.array([[anchor, anchor]]), text_boxes)[0]
        is_drawn.append(bool(is_free.any() and not is_hidden))
        if not is_drawn[-1]:
            text.remove()
            continue
        best = int(is_free.argmax())
        text.set(position=shifts[best])
        if distances[best] > (0 if label.frame_color else _NEAR_DISTANCES[0]):
            _draw_leader_line(ax, label, anchor.clip(*boxes[best]) - anchor)
        occupied = np.concatenate([occupied, [boxes[best], marker]])
        text_boxes = text_boxes if label.frame_color else np.concatenate([text_boxes, [boxes[best]]])
    return is_drawn


def _create_text(ax: Axes, label: PointLabel, font_size: float) -> Annotation:
    options: MatplotlibOptions = {"color": label.color, "style": label.style, "weight": label.weight, **LITERAL_TEXT}
    if label.frame_color:
        options["bbox"] = {"boxstyle": "round,pad=0.3", "fc": "white", "ec": label.frame_color, "linewidth": 1.8}
    else:
        options["path_effects"] = [withStroke(linewidth=2.5, foreground="white")]
    options |= {"size": font_size, "ha": "center", "va": "center", "zorder": 6, "in_layout": False}
    return ax.annotate(label.text, (label.x, label.y), (0, 0), textcoords="offset points", **options)


def _list_shifts(label: PointLabel, half_size: Array) -> tuple[Array, Array]:
    """Return the candidate distances of a label's edge from its point, and the shifts of its centre, best first."""
    distances = np.array([*_NEAR_DISTANCES, *(_FAR_DISTANCES if label.is_required else ())])
    outward_first = np.argsort(-_DIRECTIONS @ (label.x, label.y), kind="stable")  # away from the shaft of an arrow
    directions = _DIRECTIONS[outward_first] / abs(_DIRECTIONS[outward_first]).max(axis=1, keepdims=True)
    shifts = (directions * (distances[:, None, None] + half_size)).reshape(-1, 2)
    distances = distances.repeat(len(directions))
    return (np.append(0, distances), np.vstack([(0, 0), shifts])) if label.frame_color else (distances, shifts)


def _find_overlaps(boxes: Array, other_boxes: Array) -> Array:
    """Return whether each of `boxes` overlaps any of `other_boxes`. Both are indexed by (box, corner, axis)."""
    overlaps = (boxes[:, None, 0] < other_boxes[:, 1]) & (boxes[:, None, 1] > other_boxes[:, 0])
    has_overlap: Array = overlaps.all(axis=2).any(axis=1)
    return has_overlap


def _draw_leader_line(ax: Axes, label: PointLabel, offset: Array) -> None:
    color = label.frame_color or label.color
    line = {"arrowstyle": "-", "color": color, "linewidth": 0.6, "linestyle": ":", "shrinkA": 0, "shrinkB": 1}
    ax.annotate("", (label.x, label.y), tuple(offset), textcoords="offset points", arrowprops=line, zorder=5)
    if label.frame_color:
        ax.plot(label.x, label.y, "+", color=color, markersize=7, zorder=5, scalex=False, scaley=False)


def spread_positions(positions: Array, sizes: Array, low: float, high: float) -> Array:
    """Return the centres nearest to the ascending `positions` at which labels of `sizes` do not overlap.

    The labels lie between `low` and `high` if they fit.
    """
    offsets = np.cumsum(sizes) - sizes / 2
    starts = isotonic_regression(positions - offsets).x.clip(low, max(high - sizes.sum(), low))
    centers: Array = starts + offsets
    return centers
