"""Colour strips that annotate the rows or columns of a heatmap, and their legends."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, is_color_like, to_hex, to_rgba_array
from matplotlib.patheffects import withStroke
from matplotlib.typing import ColorType

from klados.core.summary import format_value
from klados.data.column import Column, Level, restore_from_floats
from klados.errors import InputError, create_unknown_name_error
from klados.plot.labelling import wrap_label
from klados.plot.map_colors import MAX_QUALITATIVE_COLORS
from klados.plot.style import LITERAL_TEXT, PALETTE
from klados.runtime.arrays import Array

type StripColors = Mapping[Level, ColorType] | Sequence[ColorType] | Colormap | str

_BLANK_COLOR = "#ffffff"
_CATEGORY_COLORS = tuple(
    to_hex(colormaps["tab20"](index)) for index in (8, 2, 18, 12, 10, 16, 14, 4, 0, 6, *range(1, 20, 2))
)
_SEQUENTIAL_COLORMAPS = "Greens", "Purples", "Oranges", "Greys"
_MAX_INTEGER_LEVELS = 8  # an integer column with at most this many distinct values is categorical
_LEGEND_WRAP_WIDTH = 24
_LINE_HEIGHT = 0.16  # inches
_RUN_FONT_SIZE = 6  # points


class AnnotationStrip(NamedTuple):
    """A colour for each row or column, and the legend of those colours.

    Attributes:
        levels: The level of each row or column, if the colours repeat and so need direct labels.
    """

    title: str
    colors: Array
    legend_entries: list[tuple[str, str]]  # (text, colour)
    levels: Array | None = None


def build_cluster_strip(title: str, labels: Array, names: Sequence[str]) -> AnnotationStrip:
    return _build_categorical_strip(title, labels + 1, names, list(islice(cycle(PALETTE), len(names))))


def build_annotation_strips(
    columns: Sequence[Column], annotation_colors: Mapping[Hashable, StripColors]
) -> list[AnnotationStrip]:
    """Build one strip per column. By default, each continues the colour cycle where the previous strip stopped."""
    if not isinstance(annotation_colors, Mapping):
        raise InputError("annotation_colors must map annotations to colours, as in {'tissue': {'liver': 'red'}}.")
    column_names = [column.name for column in columns]
    if unknown_names := [name for name in annotation_colors if name not in column_names]:
        raise create_unknown_name_error("annotation", unknown_names[0], column_names)
    strips, category_colors, sequential_colormaps = [], cycle(_CATEGORY_COLORS), cycle(_SEQUENTIAL_COLORMAPS)
    for column in columns:
        colors = annotation_colors.get(column.name)
        if column.levels is None and not (isinstance(colors, Mapping) or _is_categorical(column.to_floats())):
            # The palest part of a default colour map would look like a missing value.
            default_colors = colormaps[next(sequential_colormaps)](np.linspace(0.15, 1, 256))
            colormap = _resolve_colormap(column, default_colors if colors is None else colors)
            strips.append(_build_numeric_strip(column, colormap))
            continue
        categorical = column.to_categorical()
        levels = categorical.levels or ()
        level_colors = list(islice(category_colors, len(levels)))
        level_colors = level_colors if colors is None else _resolve_level_colors(categorical, colors, level_colors)
        names = list(map(format_value, levels))
        strips.append(
            _build_categorical_strip(str(column.name), categorical.values, names, level_colors, colors is None)
        )
    return strips


def _resolve_colormap(column: Column, colors: StripColors | Array) -> Colormap:
    """Return the colour map that `colors` names, or a gradient through them. One colour ends a gradient."""
    if isinstance(colors, Colormap):
        return colors
    if isinstance(colors, str) and colors in colormaps:
        return colormaps[colors]
    stops = _validate_colors(column, [colors] if isinstance(colors, str) else list(colors))
    return LinearSegmentedColormap.from_list("", ["#f4f4f4", *stops] if len(stops) == 1 else stops)


def _resolve_level_colors(column: Column, colors: StripColors, default_colors: list[str]) -> list[str]:
    """Return the colour of each level of `column`. A mapping may omit levels, and may have levels that do not occur."""
    levels = list(map(str, column.levels or ()))
    if isinstance(colors, Mapping):
        color_by_level = dict(zip(map(str, colors), _validate_colors(column, list(colors.values()))))
        if color_by_level.keys().isdisjoint(levels):
            raise create_unknown_name_error(f"level of {column.title}", next(iter(color_by_level)), levels)
        return list(map(color_by_level.get, levels, default_colors))
    if isinstance(colors, str | Colormap):
        colormap = _resolve_colormap(column, colors)
        is_qualitative = len(levels) <= colormap.N <= MAX_QUALITATIVE_COLORS
        return list(
            map(to_hex, colormap(np.arange(len(levels)) if is_qualitative else np.linspace(0.15, 1, len(levels))))
        )
    if len(colors) < len(levels):
        raise InputError(
            f"annotation_colors has {len(colors)} colours for the {len(levels)} levels of {column.title}. "
            "Give one for each, or a mapping from levels to colours."
        )
    return _validate_colors(column, colors)


def _validate_colors(column: Column, colors: Sequence[ColorType]) -> list[str]:
    if invalid_colors := [color for color in colors if not is_color_like(color)] if len(colors) else [colors]:
        raise InputError(
            f"annotation_colors has {invalid_colors[0]!r} for {column.title}, which is not a colour. "
            "Give a name such as 'navy', a code such as '#0072b2', or a colour map of matplotlib's."
        )
    return list(map(to_hex, colors))


def _is_categorical(values: Array) -> bool:
    distinct = np.unique(values[np.isfinite(values)])
    return len(distinct) <= 1 or (len(distinct) <= _MAX_INTEGER_LEVELS and bool((distinct == np.rint(distinct)).all()))


def _build_categorical_strip(
    title: str, codes: Array, names: Sequence[str], colors: Sequence[str], has_default_colors: bool = True
) -> AnnotationStrip:
    legend_entries = [(names[code - 1], colors[code - 1]) for code in np.unique(codes[codes > 0]).tolist()]
    cell_colors = to_rgba_array([_BLANK_COLOR, *colors])[codes]
    if not has_default_colors or len({color for _, color in legend_entries}) == len(legend_entries):
        return AnnotationStrip(title, cell_colors, legend_entries)
    legend_entries = [(f"{len(legend_entries):,}; colours repeat", _BLANK_COLOR)]
    return AnnotationStrip(title, cell_colors, legend_entries, np.array(["", *names], object)[codes])


def _build_numeric_strip(column: Column, colormap: Colormap) -> AnnotationStrip:
    values, colormap = column.to_floats(), colormap.with_extremes(bad=_BLANK_COLOR)
    finite = values[np.isfinite(values)]
    low, high = finite.min(), finite.max()
    ticks = restore_from_floats(np.linspace(low, high, 3), column.values.dtype.name)
    legend_entries = [
        (format_value(tick, 3), to_hex(colormap(fraction))) for tick, fraction in zip(ticks, (0.0, 0.5, 1.0))
    ]
    return AnnotationStrip(str(column.name), colormap((values.clip(low, high) - low) / (high - low)), legend_entries)


def label_runs(ax: Axes, levels: Array, is_horizontal: bool, length: float) -> None:
    """Write the level on each run of equal `levels` that has room for it, along a strip of `length` inches."""
    starts = np.flatnonzero(np.append(True, levels[1:] != levels[:-1]))
    sizes = np.diff(starts, append=len(levels)) / len(levels)
    for level, middle, size in zip(levels[starts], starts / len(levels) + sizes / 2, sizes):
        is_across = len(level) <= 2
        if level and 72 * length * size >= _RUN_FONT_SIZE * (
            0.9 if is_across and not is_horizontal else 0.65 * len(level)
        ):
            ax.text(
                middle if is_horizontal else 0.5,
                0.5 if is_horizontal else 1 - middle,
                wrap_label(level, len(level)),
                {"size": _RUN_FONT_SIZE, "ha": "center", "va": "center", **LITERAL_TEXT},
                rotation=0 if is_horizontal or is_across else 90,
                transform=ax.transAxes,
                path_effects=[withStroke(linewidth=1.5, foreground="white")],
            )


def _list_legend_lines(strip: AnnotationStrip) -> list[tuple[str, str | None]]:
    """Return the lines of a legend, each with the colour of its swatch. Those of the title have None."""
    lines: list[tuple[str, str | None]] = [
        (line, None) for line in wrap_label(strip.title, _LEGEND_WRAP_WIDTH).split("\n")
    ]
    for text, color in strip.legend_entries:
        first_line, *other_lines = wrap_label(text, _LEGEND_WRAP_WIDTH).split("\n")
        lines += [(first_line, color), *((line, "none") for line in other_lines)]
    return lines


def compute_legend_width(strips: Sequence[AnnotationStrip]) -> float:
    """Return the width in inches of the legends of `strips`."""
    lengths = [len(line) for strip in strips for line, _ in _list_legend_lines(strip)]
    return 0.3 + 0.07 * max(lengths) if lengths else 0.0


def draw_legends(ax: Axes, strips: Sequence[AnnotationStrip], left: float, height: float) -> None:
    """Draw the legends from the top of `ax`, which is `height` inches high, at the axes fraction `left`."""
    legends = list(map(_list_legend_lines, strips))
    pitch = min(_LINE_HEIGHT, height / max(sum(len(lines) + 0.6 for lines in legends), 1))
    font_size, y_offset = 8 * pitch / _LINE_HEIGHT, 0.0

    def draw_text(text: str, indent: float, color: str | None = None, weight: str | None = None) -> None:
        ax.annotate(
            text,
            (left, 1),
            (indent, -72 * y_offset),
            "axes fraction",
            "offset points",
            size=font_size,
            va="top",
            color=color,
            weight=weight,
            **LITERAL_TEXT,
        )

    for lines in legends:
        for line, color in lines:
            if color is None:
                draw_text(line, 0, weight="bold")
            else:
                draw_text("■", 0, color=color)
                draw_text(line, 12)
            y_offset += pitch
        y_offset += 0.6 * pitch
