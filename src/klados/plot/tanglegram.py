"""The tanglegram: two dendrograms of the same rows, with lines that connect matching leaves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from klados.plot.dendrogram import DendrogramLayout, draw_branches, label_nodes_by_cut
from klados.plot.style import (
    LITERAL_TEXT,
    PALETTE,
    fit_font_size,
    format_label,
    get_axis_length,
    get_cluster_color,
    prepare_axes,
)
from klados.runtime.arrays import Array
lazy from klados.methods.hierarchy.tree import Tree

_UNTANGLE_ITERATIONS = 4
_TREE_WIDTH = 0.3  # as a fraction of the axes
_MAX_CORRELATION_ROWS = 20_000


def draw_tanglegram(left: Tree, right: Tree, ax: Axes | None, k: int | None, titles: Sequence[str] | None) -> Axes:
    """Implement `Tree.plot_tanglegram`."""
    row_count, matching_rows = len(left), left.leaves.find_indices_in(right.leaves)
    clusters = label_nodes_by_cut(left, left.resolve_level(k=k))  # before reordering, so the colours match its cut
    for _ in range(_UNTANGLE_ITERATIONS):
        right = _reorder_children(right, left.layout.start[np.argsort(matching_rows)])
        left = _reorder_children(left, right.layout.start[matching_rows])
    ax = prepare_axes(ax, 10, float(np.clip(1.5 + 0.15 * row_count, 4, 12)))
    positions = left.layout.start[:row_count], right.layout.start[matching_rows]
    font_size = fit_font_size(get_axis_length(ax, False) / row_count)
    names = [format_label(name, 18) for name in left.rows.get_names_or_indices(left.leaf_rows)] if font_size else []
    margin = min(0.62 * font_size * max(map(len, names), default=0) / get_axis_length(ax, True) + 0.01, 0.14)

    colors = [get_cluster_color(cluster) for cluster in clusters[:row_count].tolist()]
    endpoints = [
        np.column_stack([np.full(row_count, x), y])
        for x, y in zip((_TREE_WIDTH + margin, 1 - _TREE_WIDTH - margin), positions)
    ]
    ax.add_collection(
        LineCollection(
            list(np.stack(endpoints, axis=1)), colors=colors, linewidths=min(1.2, 150 / row_count), alpha=0.8
        )
    )
    for name, color, left_y, right_y in zip(names, colors, *positions):
        ax.text(_TREE_WIDTH + 0.004, left_y, name, size=font_size, color=color, va="center", ha="left", **LITERAL_TEXT)
        ax.text(
            0.996 - _TREE_WIDTH, right_y, name, size=font_size, color=color, va="center", ha="right", **LITERAL_TEXT
        )
    ax.set(xlim=(0, 1), ylim=(row_count - 0.3, -0.7))
    ax.set_axis_off()

    titles = titles or [", ".join(filter(None, [tree.linkage, tree.metric])) for tree in (left, right)]
    for tree, node_clusters, start, title in zip((left, right), (clusters, None), (0, 1 - _TREE_WIDTH), titles):
        tree_ax, node_layout = ax.inset_axes((start, 0, _TREE_WIDTH, 1)), DendrogramLayout.from_leaf_ranges(tree)
        draw_branches(
            tree_ax,
            tree,
            node_layout,
            label_nodes_by_cut(tree, None) if node_clusters is None else node_clusters,
            False,
            PALETTE,
            linewidth=1,
        )
        max_height = 1.02 * node_layout.heights.max() or 1
        tree_ax.set(
            ylim=ax.get_ylim(), xlim=(-0.01 * max_height, max_height)[:: 1 if start else -1], yticks=[], xlabel="Height"
        )
        tree_ax.spines[["left", "right", "top"]].set_visible(False)
        tree_ax.set_title(format_label(title, 48), size=10, **LITERAL_TEXT)
    if 2 < row_count <= _MAX_CORRELATION_ROWS:
        ax.set_title(f"Cophenetic correlation {left.cophenetic_correlation(right):.2f}", size=10)
    return ax


def _reorder_children(tree: Tree, other_positions: Array) -> Tree:
    """Return `tree` with each node's children ordered by the mean of `other_positions` over their rows.

    This is the barycentre heuristic for reducing line crossings.
    """
    layout = tree.layout
    prefix_sums = np.append(0, np.cumsum(other_positions[layout.order]))
    means = (prefix_sums[layout.start + layout.size] - prefix_sums[layout.start]) / layout.size
    is_swapped = means[tree.children[:, 0]] > means[tree.children[:, 1]]
    return replace(tree, children=np.where(is_swapped[:, None], tree.children[:, ::-1], tree.children))
