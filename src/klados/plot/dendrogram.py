"""The dendrogram."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType, LineStyleType

from klados.core.disclosure import make_omitted_error
from klados.core.labels import Labels, encode_labels
from klados.data.column import Column
from klados.data.rows import Frame
from klados.errors import InputError, resolve_option
from klados.methods.hierarchy import structure
from klados.methods.hierarchy.support.table import BranchSupport
from klados.plot.style import (
    NEUTRAL_COLOR,
    PALETTE,
    add_cluster_legend,
    get_axis_length,
    get_cluster_color,
    prepare_axes,
    set_tick_labels,
)
from klados.plot.support import SUPPORT_CAPTION, draw_support
from klados.runtime.arrays import Array
lazy from klados.methods.hierarchy.tree import Tree

_MAX_LEGIBLE_LEAVES = 80
_DEFAULT_TIP_COUNT = 24
_MAX_SCALED_TIPS = 400
_OPPOSITE_SIDES = {"top": "bottom", "bottom": "top", "left": "right", "right": "left"}
_ORIENTATIONS = {"top": "top", "bottom": "bottom", "left": "left", "right": "right", "row": "top", "column": "right"}


class DendrogramLayout(NamedTuple):
    """The coordinates of the nodes of a tree that is truncated at `level`.

    Attributes:
        tips: The lowest nodes that are drawn: leaves, or collapsed subtrees.
        positions: The coordinate of each node along the leaf axis.
        heights: The coordinate of each node along the height axis.
        level: The number of lowest merges that are collapsed.
    """

    tips: Array
    positions: Array
    heights: Array
    level: int

    @classmethod
    def from_tree(cls, tree: Tree, level: int, tip_positions: Array | None = None) -> DendrogramLayout:
        """Lay out `tree` with its tips at `tip_positions`, which default to consecutive integers."""
        tips, row_count = structure.find_cluster_roots(tree.children, tree.layout, level), len(tree)
        positions, heights = np.zeros(2 * row_count - 1), np.append(np.zeros(row_count + level), tree.heights[level:])
        positions[tips] = np.arange(len(tips)) if tip_positions is None else tip_positions
        for node, (left, right) in enumerate(tree.children[level:].tolist(), row_count + level):
            positions[node] = (positions[left] + positions[right]) / 2
        return cls(tips, positions, heights, level)

    @classmethod
    def from_leaf_ranges(cls, tree: Tree) -> DendrogramLayout:
        """Lay out the top merges with one unit per row, and each tip centred over its rows."""
        level = max(len(tree) - _MAX_SCALED_TIPS, 0)
        tips = structure.find_cluster_roots(tree.children, tree.layout, level)
        return cls.from_tree(tree, level, tree.layout.start[tips] + (tree.layout.size[tips] - 1) / 2)


def dendrogram(
    tree: Tree,
    ax: Axes | None = None,
    *,
    k: int | None = None,
    height: float | None = None,
    level: int | None = None,
    orientation: str = "top",
    start: float = 0,
    spacing: float = 1,
    label_gap: float = 0.05,
    colors: Sequence[ColorType] | None = None,
    linestyle: LineStyleType = "solid",
    linewidth: float = 1.2,
    aspect: float | None = None,
    names: bool = True,
    legend: bool = True,
    labels: Labels = None,
    cluster_names: Sequence[str] | None = None,
    support: Frame = None,
    **axes_options: Any,
) -> Axes:
    """Draw a tree.

    Args:
        tree: The tree.
        ax: The axes to draw on. By default, those of a new figure.
        k: Colour this many clusters, and draw the line that cuts them.
        height: Colour the clusters at this height instead.
        level: Draw only down to this level: each cluster ends in a circle that holds its size, or in its name if it
            is one row. By default a tree of over 80 rows is drawn down to 24 clusters. 0 draws every leaf.
        orientation: Where the root is: `"top"` or `"bottom"` for leaves in a row, `"left"` or `"right"` for a column.
        start: The position of the first leaf.
        spacing: The distance between leaves.
        label_gap: The padding between a leaf and its name, as a fraction of the tree's height.
        colors: The clusters' colours, used in a cycle.
        linestyle: The branches' style, as in matplotlib.
        linewidth: The branches' width, in points.
        aspect: The height of the axes over their width.
        names: Whether to name the leaves. Names that could not be read are left out anyway.
        legend: Whether to list the clusters' colours.
        labels: A clustering, or any label for each row. The leaves get their colours and, without `k` or `height`, so
            does each branch whose leaves agree. A cluster drawn as a circle has the colour of most of its rows.
        cluster_names: What the legend calls the clusters, if not their numbers or labels.
        support: The table from `estimate_support`. Merges are labelled AU/BP, in percent, where a label fits, and
            those with an AU of at least 0.95 get a red dot, which is open if BP is under 0.05.
        **axes_options: For `Axes.set`, such as `title` or `ylim`.

    Returns:
        The axes.

    Examples:
        >>> from klados.plot.dendrogram import dendrogram
        >>> dendrogram(kl.agglomerate([0, 2, 7]), k=2, title="Three rows").get_title()
        'Three rows'
    """
    root_side = resolve_option("orientation", orientation, _ORIENTATIONS)
    if not spacing > 0:
        raise InputError(f"spacing must be above 0, got {spacing!r}.")
    colors = PALETTE if colors is None else colors
    if not len(colors):
        raise InputError(f"colors must hold at least one colour, got {colors!r}.")
    branch_support = None if support is None else BranchSupport.from_frame(support, tree.layout)
    is_horizontal = root_side in ("top", "bottom")
    cut_level = None if k is None and height is None else tree.resolve_level(k=k, height=height)
    node_layout = DendrogramLayout.from_tree(tree, _resolve_lowest_level(tree, level, cut_level))
    node_layout.positions[:] = start + spacing * node_layout.positions
    tip_inches = 0.55 if support is not None and is_horizontal else 0.36 if node_layout.level else 0.17
    length = float(np.clip(len(node_layout.tips) * tip_inches + 1.5, 5, 15))
    ax = prepare_axes(ax, *((length, 4.8) if is_horizontal else (6.5, length)))

    row_labels = None if labels is None else encode_labels(labels, tree.rows).take(tree.leaf_rows)
    branch_clusters, tip_clusters, legend_entries = _assign_node_clusters(tree, node_layout, cut_level, row_labels)
    if cut_level is not None and not 0 < cut_level == tree.pruned_level:  # else the heights below the cut are unknown
        _draw_cut_line(ax, is_horizontal, tree.heights, cut_level, height)
    draw_branches(
        ax, tree, node_layout, branch_clusters, is_horizontal, colors, linestyle=linestyle, linewidth=linewidth
    )
    leaf_limits = (start - 0.7 * spacing, start + (len(node_layout.tips) - 0.3) * spacing)
    _orient_axes(ax, node_layout, root_side, leaf_limits, label_gap)
    _label_tips(
        ax, is_horizontal, tree, node_layout, [get_cluster_color(cluster, colors) for cluster in tip_clusters], names
    )
    if legend and (entries := cluster_names or legend_entries):
        add_cluster_legend(ax, entries, colors, root_side != "left")
    if branch_support is not None:
        (ax.xaxis if is_horizontal else ax.yaxis).set_label_text(SUPPORT_CAPTION, size=8)
    ax.set(box_aspect=aspect, **axes_options)
    if branch_support is not None:
        size = get_axis_length(ax, True), get_axis_length(ax, False)
        draw_support(ax, node_layout, branch_support, is_horizontal, size)
    return ax


def _resolve_lowest_level(tree: Tree, level: int | None, cut_level: int | None) -> int:
    """Return the level down to which `tree` is drawn: `level`, or by default one that keeps the tips legible."""
    row_count = len(tree)
    if level is None:
        tip_count = max(_DEFAULT_TIP_COUNT, 0 if cut_level is None else min(row_count - cut_level, _MAX_LEGIBLE_LEAVES))
        level = max(row_count - tip_count if row_count > _MAX_LEGIBLE_LEAVES else 0, tree.pruned_level)
    level = tree.resolve_level(level=level)
    if min(level, row_count if cut_level is None else cut_level) < tree.pruned_level:
        raise make_omitted_error("the lower merges of the tree")
    return level


def _assign_node_clusters(
    tree: Tree, node_layout: DendrogramLayout, cut_level: int | None, row_labels: Column | None
) -> tuple[Array, Array, Sequence[object] | None]:
    """Return the cluster that colours each node's branch, the one that colours each tip, and the legend entries."""
    clusters = label_nodes_by_cut(tree, cut_level)
    if row_labels is None:
        return clusters, clusters[node_layout.tips], None if cut_level is None else range(len(tree) - cut_level)
    leaf_clusters = row_labels.values.astype(np.int64) - 1
    if cut_level is None:
        clusters = label_nodes_by_rows(tree, node_layout, leaf_clusters)
    return clusters, np.append(leaf_clusters, clusters[len(tree) :])[node_layout.tips], row_labels.levels


def _orient_axes(
    ax: Axes, node_layout: DendrogramLayout, root_side: str, leaf_limits: tuple[float, float], label_gap: float
) -> None:
    """Set the limits, spines and tick positions of `ax` so that the root is at `root_side`."""
    is_horizontal = root_side in ("top", "bottom")
    top, bottom = float(node_layout.heights.max()) or 1.0, min(float(node_layout.heights.min()), 0.0)
    height_limits = (bottom - label_gap * top, 1.04 * top)
    if root_side in ("bottom", "left"):
        height_limits = height_limits[::-1]
    if is_horizontal:
        ax.set(xlim=leaf_limits, ylim=height_limits)
    else:
        ax.set(xlim=height_limits, ylim=leaf_limits[::-1])
    leaf_axis, height_axis = (ax.xaxis, ax.yaxis) if is_horizontal else (ax.yaxis, ax.xaxis)
    ax.spines["bottom" if is_horizontal else "left"].set_visible(False)
    leaf_axis.set_ticks_position(_OPPOSITE_SIDES[root_side])  # type: ignore[arg-type]
    height_axis.set_label_text("Height")


def label_nodes_by_cut(tree: Tree, level: int | None) -> Array:
    """Return the cluster of each node in the cut at `level`, or −1 for a node above the cut."""
    clusters = np.full(2 * len(tree) - 1, -1)
    if level is not None:
        first_rows = tree.layout.order[tree.layout.start[: len(tree) + level]]
        clusters[: len(first_rows)] = structure.compute_level_labels(tree.layout, level)[first_rows]
    return clusters


def label_nodes_by_rows(tree: Tree, node_layout: DendrogramLayout, labels: Array) -> Array:
    """Return a label for each node: for a tip, the most frequent of its rows' `labels`.

    A node above the tips gets the common label of its children, or −1 if their labels differ.
    """
    clusters, layout = np.full(2 * len(tree) - 1, -1), tree.layout
    for tip in node_layout.tips.tolist():
        clusters[tip] = np.bincount(labels[layout.order[layout.start[tip] :][: layout.size[tip]]] + 1).argmax() - 1
    for node, (left, right) in enumerate(tree.children[node_layout.level :].tolist(), len(tree) + node_layout.level):
        clusters[node] = clusters[left] if clusters[left] == clusters[right] else -1
    return clusters


def draw_branches(
    ax: Axes,
    tree: Tree,
    node_layout: DendrogramLayout,
    clusters: Array,
    is_horizontal: bool,
    colors: Sequence[ColorType],
    *,
    linewidth: float,
    linestyle: LineStyleType | None = None,
) -> None:
    """Draw an L-shaped branch from each child to its parent. One NaN-separated line per colour is fastest to draw."""
    children = tree.children[node_layout.level :].ravel()
    parents, separators = (
        np.arange(len(tree) + node_layout.level, 2 * len(tree) - 1).repeat(2),
        np.full(len(children), np.nan),
    )
    positions = np.column_stack(
        [node_layout.positions[children], node_layout.positions[children], node_layout.positions[parents], separators]
    )
    heights = np.column_stack(
        [node_layout.heights[children], node_layout.heights[parents], node_layout.heights[parents], separators]
    )
    color_indices = np.where(clusters < 0, -1, clusters % len(colors))
    is_color_change = color_indices[parents] != color_indices[children]
    color_masks = [
        (color_index, color_indices[children] == color_index)
        for color_index in np.unique(color_indices[children]).tolist()
    ]
    # Where the parent has another colour, only the segment along the height axis has the colour of the child.
    neutral_segments = positions[is_color_change, 1:].copy(), heights[is_color_change, 1:].copy()
    positions[is_color_change, 2] = np.nan
    for color_index, (x, y) in [
        (-1, neutral_segments),
        *((color_index, (positions[mask], heights[mask])) for color_index, mask in color_masks),
    ]:
        if len(x):
            ax.plot(
                *(x.ravel(), y.ravel())[:: 1 if is_horizontal else -1],
                color=get_cluster_color(color_index, colors),
                solid_capstyle="projecting",
                linestyle=linestyle,
                linewidth=linewidth,
            )


def _draw_cut_line(ax: Axes, is_horizontal: bool, heights: Array, level: int, height: float | None) -> None:
    """Draw the cut as a dashed line, unless an inversion leaves no height that separates the merges at `level`."""
    max_height_below, min_height_above = heights[:level].max(initial=0), heights[level:].min(initial=np.inf)
    if height is not None or max_height_below < min_height_above < np.inf:
        cut_height = (max_height_below + min_height_above) / 2 if height is None else height
        (ax.axhline if is_horizontal else ax.axvline)(
            cut_height, color=NEUTRAL_COLOR, linestyle=(0, (4, 3)), linewidth=0.8
        )


def _label_tips(
    ax: Axes,
    is_horizontal: bool,
    tree: Tree,
    node_layout: DendrogramLayout,
    tip_colors: list[ColorType],
    show_names: bool,
) -> None:
    """Label single-row tips with their names, and collapsed subtrees with their circled sizes."""
    tips, pitch = node_layout.tips, get_axis_length(ax, is_horizontal) / (len(node_layout.tips) + 0.4)
    is_named = tips < len(tree) if show_names else np.zeros(len(tips), bool)
    set_tick_labels(
        ax,
        is_horizontal,
        node_layout.positions[tips[is_named]].tolist(),
        tree.leaves.get_names_or_indices(tips[is_named]),
        pitch,
    )
    for text, index in zip(ax.get_xticklabels() if is_horizontal else ax.get_yticklabels(), np.flatnonzero(is_named)):
        text.set_color(tip_colors[index])
    sizes = tree.layout.size[tips]
    font_size = min(8.0, pitch / (0.64 * len(str(sizes.max())) + 0.7))
    for index in np.flatnonzero(sizes > 1) if font_size >= 2.5 else ():
        circle = {"boxstyle": "circle,pad=0.25", "facecolor": "white", "edgecolor": tip_colors[index]}
        x, y = (node_layout.positions[tips[index]], 0.0)[:: 1 if is_horizontal else -1]
        ax.text(x, y, str(sizes[index]), fontsize=font_size, ha="center", va="center", bbox=circle)
