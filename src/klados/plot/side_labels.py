"""The names along one side of a heatmap: all of them as ticks, or only the marked ones, with leader lines."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from klados.data.inference.selection import Names, normalize_names
from klados.errors import InputError, create_unknown_name_error
from klados.plot.labelling import spread_positions, wrap_label
from klados.plot.style import LITERAL_TEXT, MatplotlibOptions, fit_font_size
from klados.runtime.arrays import Array

CHARACTER_WIDTH = 0.68 / 72  # in inches per point of font size
_WRAP_WIDTH = 32
_LINE_SPACING = 1.25  # in multiples of the font size
_LEADER_LENGTH = 0.4  # inches
_LEADER_OFFSETS = np.array([0, 0.2, 0.75, 0.92]) * _LEADER_LENGTH  # of the four vertices, from the edge of the cells


def find_marked_indices(marked_names: Names, names: Sequence[object], side_name: str) -> Array | None:
    """Return the indices in `names` of `marked_names`, which are compared as text."""
    if marked_names is None:
        return None
    texts, marked_texts = list(map(str, names)), list(map(str, normalize_names(marked_names)))
    if unknown_texts := set(marked_texts).difference(texts):
        raise create_unknown_name_error(f"{side_name} to mark", min(unknown_texts), texts)
    return np.flatnonzero(np.isin(texts, marked_texts))


class SideLabels(NamedTuple):
    """The labels of a side.

    Attributes:
        positions: The index of each label's row or column, in drawing order.
        pitch: The distance between adjacent rows or columns, in points.
    """

    texts: list[str]
    positions: Array
    font_size: float
    pitch: float
    has_leader_lines: bool

    @classmethod
    def from_names(cls, names: Sequence[object], order: Array, marked: Array | None, length: float) -> SideLabels:
        """Lay out the `marked` names, or else all if they fit, along `length` inches."""
        positions = np.arange(len(order)) if marked is None else np.flatnonzero(np.isin(order, marked))
        spacing = 72 * length / max(len(positions), 1)
        if not (font_size := fit_font_size(spacing)):
            if marked is not None:
                raise InputError(
                    f"{len(marked):,} marked names do not fit in {length:.1f} inches. Mark fewer, or increase size."
                )
            positions = positions[:0]
        max_line_count = max(int(spacing / (_LINE_SPACING * (font_size or 1))), 1)
        texts = [_wrap_in_lines(names[index], max_line_count) for index in order[positions]]
        return cls(texts, positions, font_size, 72 * length / len(order), marked is not None)

    @property
    def text_width(self) -> float:
        """The length of the longest line, in inches."""
        line_length = max((len(line) for text in self.texts for line in text.split("\n")), default=0)
        return CHARACTER_WIDTH * self.font_size * line_length

    @property
    def margin(self) -> float:
        return self.text_width + _LEADER_LENGTH * self.has_leader_lines

    def draw(self, ax: Axes, is_horizontal: bool) -> None:
        axis = ax.xaxis if is_horizontal else ax.yaxis
        axis.set_tick_params(length=0)
        if self.has_leader_lines:
            axis.set_ticks([])
            self._draw_with_leader_lines(ax, is_horizontal)
        else:
            rotation = 90 * (is_horizontal and 72 * self.text_width > self.pitch)
            axis.set_ticks(self.positions, self.texts, fontsize=self.font_size, rotation=rotation, **LITERAL_TEXT)

    def _draw_with_leader_lines(self, ax: Axes, is_horizontal: bool) -> None:
        line_counts = np.array([text.count("\n") + 1 for text in self.texts])
        sizes = line_counts * _LINE_SPACING * self.font_size / self.pitch
        centers = spread_positions(self.positions, sizes, *sorted(ax.get_xlim() if is_horizontal else ax.get_ylim()))
        # Data coordinates along the side, and inches from the edge of the cells across it.
        corner = ScaledTranslation(0 if is_horizontal else 1, 0, ax.transAxes)  # type: ignore[arg-type]
        along, across = ax.transData, ax.figure.dpi_scale_trans + corner
        transform = blended_transform_factory(*((along, across) if is_horizontal else (across, along)))
        options: MatplotlibOptions = {"transform": transform, "clip_on": False, "color": "#222222"}
        text_options: MatplotlibOptions = {"size": self.font_size, "va": "center", **options, **LITERAL_TEXT}
        for text, position, center in zip(self.texts, self.positions, centers):
            path = position, position, center, center
            if is_horizontal:
                ax.add_artist(Line2D(path, -_LEADER_OFFSETS, linewidth=0.6, **options))
                ax.text(center, -_LEADER_LENGTH, text, rotation=90, rotation_mode="anchor", ha="right", **text_options)
            else:
                ax.add_artist(Line2D(_LEADER_OFFSETS, path, linewidth=0.6, **options))
                ax.text(_LEADER_LENGTH, center, text, **text_options)


def _wrap_in_lines(name: object, max_line_count: int) -> str:
    """Wrap `name` at `_WRAP_WIDTH`, or at a larger width if that gives over `max_line_count` lines."""
    width = _WRAP_WIDTH
    while (text := wrap_label(name, width)).count("\n") >= max_line_count:
        width = ceil(1.2 * width)
    return text
