"""A heatmap with a dendrogram, annotation strips and tick labels along each side.

If there are too many rows to display, consecutive rows are averaged in bins, so that none is dropped. Sizes are in
inches and are computed in advance, so no layout engine runs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from mpl_toolkits.axes_grid1 import make_axes_locatable
from mpl_toolkits.axes_grid1.axes_divider import AxesDivider

from klados.core.dissimilarity import Dissimilarity
from klados.data.adapters.sources import Data
from klados.data.column import Column
from klados.data.inference.selection import Names
from klados.data.moments import Moments
from klados.data.table import prepare_table
from klados.distance.spaces.base import Space
from klados.errors import InputError
from klados.methods.hierarchy.support.table import BranchSupport
from klados.plot.dendrogram import DendrogramLayout, draw_branches, label_nodes_by_rows
from klados.plot.labelling import wrap_label
from klados.plot.side_labels import CHARACTER_WIDTH, SideLabels, find_marked_indices
from klados.plot.strips import AnnotationStrip, compute_legend_width, draw_legends, label_runs
from klados.plot.style import LITERAL_TEXT, PALETTE, MatplotlibOptions, prepare_axes
from klados.plot.support import draw_support
from klados.runtime.arrays import Array, select_evenly_spaced
lazy from klados.methods.hierarchy.tree import Tree

_MAX_BINS = 2000
_MAX_DISTANCE_BINS = 1000
_MAX_CLUSTER_BOUNDARIES = 60
_MAX_LEVELS = 8  # of a nominal column
_MISSING_COLOR = "#b0b0b0"
_DENDROGRAM_SIZE, _STRIP_SIZE, _PADDING = 1.1, 0.15, 0.03
_LABELED_DENDROGRAM_SIZE = 2.0
_COLORBAR_AREA_WIDTH, _COLORBAR_WIDTH, _COLORBAR_HEIGHT = 0.9, 0.14, 2.2


class HeatmapSide(NamedTuple):
    """The rows or the columns of a heat map.

    Attributes:
        order: The indices in the table, in drawing order. Those that are not leaves of `tree` come last.
        labels: The cluster of each row or column, if the tree is cut.
        marked: The indices in the table of the only rows or columns to label, or None to label all.
    """

    names: Sequence[object]
    order: Array
    tree: Tree | None = None
    labels: Array | None = None
    strips: Sequence[AnnotationStrip] = ()
    support: BranchSupport | None = None
    marked: Array | None = None

    @property
    def dendrogram_size(self) -> float:
        """The extent of the dendrogram's height axis, in inches."""
        return _DENDROGRAM_SIZE if self.support is None else _LABELED_DENDROGRAM_SIZE

    @property
    def bin_starts(self) -> Array:
        """The first index in `order` of each bin."""
        return select_evenly_spaced(len(self.order), _MAX_BINS)

    @property
    def thickness(self) -> float:
        """The thickness of the dendrogram and the strips, in inches."""
        return (self.dendrogram_size + _PADDING) * (self.tree is not None) + (_STRIP_SIZE + _PADDING) * len(self.strips)

    def compute_label_margin(self, length: float, other_side: HeatmapSide) -> float:
        """Return the margin in inches for the labels along `length` inches, and the strip titles of `other_side`."""
        title_width = 8 * CHARACTER_WIDTH * max((len(strip.title) for strip in other_side.strips), default=0)
        return max(self.build_labels(length).margin, title_width) + 0.15

    def build_labels(self, length: float) -> SideLabels:
        return SideLabels.from_names(self.names, self.order, self.marked, length)


class ColorScale(NamedTuple):
    """The mapping from values to colours."""

    title: str
    cmap: str | Colormap
    low: float
    high: float


def compute_figure_size(
    rows: HeatmapSide, columns: HeatmapSide, width: float, height: float
) -> tuple[float, float, float]:
    """Return the figure width, figure height and bottom margin for a cell area of `width` by `height`."""
    bottom_margin = columns.compute_label_margin(width, rows)
    return (
        rows.thickness + width + _compute_right_margin(rows, columns, height),
        columns.thickness + height + bottom_margin,
        bottom_margin,
    )


def _compute_right_margin(rows: HeatmapSide, columns: HeatmapSide, height: float) -> float:
    return (
        rows.compute_label_margin(height, columns)
        + _COLORBAR_AREA_WIDTH
        + compute_legend_width([*columns.strips, *rows.strips])
    )


def draw_heatmap(ax: Axes, cells: Array, rows: HeatmapSide, columns: HeatmapSide, scale: ColorScale) -> None:
    """Draw `cells`, which are already ordered, with their dendrograms, strips and legends, within the area of `ax`."""
    width, height = ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi - columns.thickness
    width -= rows.thickness + _compute_right_margin(rows, columns, height)
    extent = -0.5, len(columns.order) - 0.5, len(rows.order) - 0.5, -0.5
    colors = colormaps.get_cmap(scale.cmap).with_extremes(bad=_MISSING_COLOR)
    image_options: MatplotlibOptions = {"aspect": "auto", "interpolation": "nearest", "interpolation_stage": "data"}
    image = ax.imshow(cells, colors, vmin=scale.low, vmax=scale.high, extent=extent, **image_options)
    ax.yaxis.tick_right()
    ax.spines[:].set_visible(False)
    divider = make_axes_locatable(ax)
    for side, is_horizontal, length in (rows, False, height), (columns, True, width):
        side.build_labels(length).draw(ax, is_horizontal)
        _draw_side(ax, divider, side, is_horizontal, length)

    strips = [*columns.strips, *rows.strips]
    legend_area_width = _COLORBAR_AREA_WIDTH + compute_legend_width(strips)
    legend_ax = divider.append_axes("right", legend_area_width, rows.compute_label_margin(height, columns))
    legend_ax.set_axis_off()
    bar_height_fraction = _COLORBAR_HEIGHT / max(height, _COLORBAR_HEIGHT)
    colorbar = ax.figure.colorbar(
        image,
        legend_ax.inset_axes((0, 1 - bar_height_fraction, _COLORBAR_WIDTH / legend_area_width, bar_height_fraction)),
        extend=_get_colorbar_extension(cells, scale),
    )
    colorbar.ax.tick_params(labelsize=8)
    colorbar.set_label(scale.title, size=8)
    draw_legends(legend_ax, strips, _COLORBAR_AREA_WIDTH / legend_area_width, height)


def _get_colorbar_extension(cells: Array, scale: ColorScale) -> str:
    """Return the colour bar's `extend` argument: the ends of `scale` that `cells` exceed."""
    return ("neither", "min", "max", "both")[int((cells < scale.low).any()) + 2 * int((cells > scale.high).any())]


def _draw_side(ax: Axes, divider: AxesDivider, side: HeatmapSide, is_horizontal: bool, length: float) -> None:
    """Draw the strips and the dendrogram of `side`, and separate its clusters with white lines."""
    location, limits = ("top", ax.get_xlim()) if is_horizontal else ("left", ax.get_ylim())
    for strip in reversed(side.strips):
        strip_ax = divider.append_axes(location, _STRIP_SIZE, _PADDING)
        colors = strip.colors[side.order[side.bin_starts]]
        strip_ax.imshow(colors[None] if is_horizontal else colors[:, None], aspect="auto", interpolation="nearest")
        strip_ax.set_axis_off()
        if strip.levels is not None:
            label_runs(strip_ax, strip.levels[side.order], is_horizontal, length)
        alignment: MatplotlibOptions = (
            {"va": "center"} if is_horizontal else {"va": "top", "ha": "center", "rotation": 90}
        )
        anchor, offset = ((1, 0.5), (4, 0)) if is_horizontal else ((0.5, 0), (0, -4))
        strip_ax.annotate(
            wrap_label(strip.title, len(strip.title) + 1),
            anchor,
            offset,
            "axes fraction",
            "offset points",
            size=8,
            **alignment,
            **LITERAL_TEXT,
        )
    if (
        side.labels is not None
        and len(boundaries := np.flatnonzero(np.diff(side.labels[side.order]))) <= _MAX_CLUSTER_BOUNDARIES
    ):
        (ax.vlines if is_horizontal else ax.hlines)(
            boundaries + 0.5, *(ax.get_ylim() if is_horizontal else ax.get_xlim()), "white"
        )
    if side.tree is not None:
        _draw_side_dendrogram(
            divider.append_axes(location, side.dendrogram_size, _PADDING),
            side,
            side.tree,
            is_horizontal,
            limits,
            length,
        )


def _draw_side_dendrogram(
    ax: Axes, side: HeatmapSide, tree: Tree, is_horizontal: bool, limits: tuple[float, float], length: float
) -> None:
    """Draw `tree` with its leaf axis aligned to `limits`, those of the heatmap, which span `length` inches."""
    layout = DendrogramLayout.from_leaf_ranges(tree)
    labels = np.full(len(tree), -1)  # indexed by the leaves of the tree, whose order may differ from the table's
    if side.labels is not None:
        labels[tree.layout.order] = side.labels[side.order[: len(tree)]]
    draw_branches(ax, tree, layout, label_nodes_by_rows(tree, layout, labels), is_horizontal, PALETTE, linewidth=0.8)
    heights = np.multiply([-0.01, 1.02 if side.support is None else 1.15], layout.heights.max() or 1)
    ax.set(**({"xlim": limits, "ylim": heights} if is_horizontal else {"xlim": heights[::-1], "ylim": limits}))
    ax.set_axis_off()
    if side.support is not None:
        width, height = (length, side.dendrogram_size) if is_horizontal else (side.dendrogram_size, length)
        draw_support(ax, layout, side.support, is_horizontal, (72 * width, 72 * height))


def bin_cells(values: Array, rows: HeatmapSide, columns: HeatmapSide) -> Array:
    """Return `values` in the order of both sides, with the mean of the non-missing values in each bin."""
    cells = values[rows.order][:, columns.order]
    if max(cells.shape) <= _MAX_BINS:
        return cells
    is_present = ~np.isnan(cells)
    sums, counts = (
        np.add.reduceat(np.add.reduceat(terms, rows.bin_starts, dtype=float), columns.bin_starts, axis=1)
        for terms in (np.where(is_present, cells, 0), is_present)
    )
    means: Array = sums / np.where(counts > 0, counts, np.nan)
    return means


def compute_z_scores(values: Array, axis: int) -> Array:
    """Return the z-scores of `values` along `axis`. NaN stays NaN, and constant values become 0."""
    moments = Moments.from_matrix(values if axis == 0 else values.T)
    origin, offset, deviation = (np.expand_dims(statistic, axis) for statistic in moments[1:])
    scores: Array = (values - origin - offset) / np.where(deviation > 0, deviation, 1)
    return scores


def plot_tree_heatmap(tree: Tree, data: Data, ax: Axes | None, k: int | None, mark_rows: Names) -> Axes:
    """Implement `Tree.plot_heatmap`."""
    tree.require_level(0)
    row_count = len(tree)
    rows = HeatmapSide(
        tree.rows.get_names_or_indices(tree.leaf_rows),
        tree.layout.order,
        tree,
        None if k is None else tree.cut(k=k).leaf_labels,
    )
    rows = rows._replace(marked=find_marked_indices(mark_rows, rows.names, "row"))
    if data is None or isinstance(data, Dissimilarity):
        cells = _compute_mean_distances(
            tree.get_space(data).take(rows.order), select_evenly_spaced(row_count, _MAX_DISTANCE_BINS)
        )
        columns, scale = rows._replace(tree=None), ColorScale("Dissimilarity", "viridis", 0, cells.max() or 1)
    else:
        table = (
            prepare_table(data) if tree.fitted_metric is None else tree.fitted_metric.schema.select_fitted_columns(data)
        )
        if table.rows.count not in (row_count, tree.rows.count):
            raise InputError(
                f"data has {table.rows.count:,} rows, but the tree has {tree.rows.count:,}. Pass the clustered table."
            )
        table = table if table.rows.count == row_count else table.take(tree.leaf_rows)
        names, values = zip(*(pair for column in table.columns for pair in _expand_to_numeric(column)))
        columns, scale = (
            HeatmapSide(names, np.arange(len(names))),
            ColorScale("Standard deviations from the mean", "RdBu_r", -3, 3),
        )
        cells = bin_cells(compute_z_scores(np.column_stack(values), 0), rows, columns)
    ax = prepare_axes(ax, 9, float(np.clip(2 + 0.13 * row_count, 5, 10)))
    draw_heatmap(ax, cells, rows, columns, scale)
    return ax


def _expand_to_numeric(column: Column) -> list[tuple[object, Array]]:
    """Return (name, values) pairs: `column` itself or, if it is nominal, indicators of its most frequent levels."""
    numbers = column.to_floats()
    if column.levels is None or column.kind == "ordinal":
        return [(column.name, numbers)]
    counts = np.bincount(column.values)[1:]
    frequent_levels = np.sort(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MAX_LEVELS)])
    # Of two levels, one determines the other.
    displayed_levels = frequent_levels[1:] if len(frequent_levels) == 2 else frequent_levels
    return [
        (f"{column.name}: {column.levels[index]}", np.where(column.is_missing(), np.nan, numbers == index + 1))
        for index in displayed_levels
    ]


def _compute_mean_distances(space: Space, starts: Array) -> Array:
    """Return the mean distance between each pair of bins of rows. `starts` has the first row of each bin."""
    sizes = np.diff(starts, append=len(space))

    def sum_by_bin(rows: slice, block: Array) -> tuple[Array, Array]:
        bins, first_rows = np.unique(
            np.searchsorted(starts, np.arange(rows.start, rows.stop), "right") - 1, return_index=True
        )
        return bins, np.add.reduceat(np.add.reduceat(block, starts, axis=1), first_rows)

    sums = np.zeros((len(starts), len(starts)))
    for bins, block_sums in space.map_blocks("Measuring dissimilarities", space, sum_by_bin):
        sums[bins] += block_sums
    sums /= np.outer(sizes, sizes)
    return sums
