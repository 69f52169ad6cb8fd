"""The condensed tree of a density tree, as an icicle plot."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ticker import LogFormatter

from klados.methods.hierarchy.density.condensed import NOISE, ROOT_BRANCH, CondensedTree
from klados.plot.labelling import PointLabel, draw_point_labels, wrap_label
from klados.plot.style import NEUTRAL_COLOR, PALETTE, add_cluster_legend, get_cluster_color, prepare_axes
from klados.runtime.arrays import Array, select_evenly_spaced

_UNSELECTED_COLOR = "#bbbbbb"
_MAX_LABELED_CLUSTERS = 60
_MAX_STEPS = 200  # in the outline of a branch
_SPACING_FRACTION = 0.15  # of the total size, shared by the lowest branches
_HEIGHT_MARGIN = 1.2  # a factor


def plot_condensed_tree(tree: CondensedTree, ax: Axes | None, cluster_names: Sequence[str] | None = None) -> Axes:
    """Draw each branch with a width equal to its size at each height, and the selected clusters in colour."""
    ax, clusters, centers = prepare_axes(ax, 7.5, 4.8), tree.select_clusters(), _compute_centers(tree)
    top = tree.birth_height[ROOT_BRANCH] or 1.0
    heights = np.append(tree.exit_height, tree.birth_height)
    bottom = heights.min(where=heights > 0, initial=top) / _HEIGHT_MARGIN
    outlines = [
        np.column_stack([center + np.append(-sizes, sizes[::-1]) / 2, np.append(heights, heights[::-1]).clip(bottom)])
        for center, (sizes, heights) in zip(centers, _list_size_steps(tree))
    ]
    colors = [_UNSELECTED_COLOR if cluster == NOISE else get_cluster_color(cluster) for cluster in clusters.tolist()]
    ax.add_collection(PolyCollection(outlines, facecolors=colors, edgecolors=colors, linewidths=0.5))
    split_lines = np.column_stack([centers, tree.birth_height])[1:].reshape(-1, 2, 2)
    ax.add_collection(LineCollection(list(split_lines), colors=NEUTRAL_COLOR, linewidths=0.8))
    ax.set(yscale="log", ylim=(bottom, top * _HEIGHT_MARGIN), ylabel="Height (mutual reachability)", xticks=[])
    ax.set_xlabel(f"Width: rows in the branch, of {tree.size[ROOT_BRANCH]:,.0f} at the root")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(_MinorFormatter(minor_thresholds=(2, 0.5)))
    ax.spines["bottom"].set_visible(False)
    ax.autoscale_view(scaley=False)
    names = cluster_names or range(clusters.max() + 1)
    if len(names) > len(PALETTE):  # the colours repeat, so a legend would be ambiguous
        _label_clusters(ax, clusters, centers, tree.birth_height.clip(bottom), names)
    elif names:
        add_cluster_legend(ax, names, PALETTE, True)
    return ax


def _label_clusters(ax: Axes, clusters: Array, centers: Array, heights: Array, names: Sequence[object]) -> None:
    """Name the largest clusters at their top branches, which precede their descendants."""
    labels = [
        PointLabel(wrap_label(names[cluster], 20), centers[branch], heights[branch], weight="bold", is_required=True)
        for cluster, branch in zip(*np.unique(clusters, return_index=True))
        if 0 <= cluster < _MAX_LABELED_CLUSTERS
    ]
    draw_point_labels(ax, labels)


class _MinorFormatter(LogFormatter):
    """Labels the minor ticks that `LogFormatter` would, without exponents."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"


def _compute_centers(tree: CondensedTree) -> Array:
    """Return the horizontal centre of each branch, such that no two overlap."""
    spacing = _SPACING_FRACTION * tree.size[ROOT_BRANCH] / (len(tree.parent) // 2 + 1)
    widths, centers = tree.size + spacing, np.zeros(len(tree.parent))
    left_branches = range(1, len(tree.parent), 2)
    for left in reversed(left_branches):
        widths[tree.parent[left]] = max(widths[tree.parent[left]], widths[left] + widths[left + 1])
    for left in left_branches:
        centers[left : left + 2] = centers[tree.parent[left]] + np.array([-widths[left + 1], widths[left]]) / 2
    return centers


def _list_size_steps(tree: CondensedTree) -> list[tuple[Array, Array]]:
    """Return for each branch the sizes and heights at the corners of its outline, from its birth downwards."""
    branches = np.append(tree.row_branch, tree.parent[1:])
    heights, losses = np.append(tree.exit_height, tree.birth_height[1:]), np.append(tree.frequencies, tree.size[1:])
    order = np.lexsort([-heights, branches])
    steps = []
    for branch, exits in enumerate(np.split(order, np.cumsum(np.bincount(branches))[:-1])):
        sizes = np.cumsum(losses[exits][::-1])[::-1]  # just above each exit
        corners = np.unique(
            np.r_[select_evenly_spaced(len(exits), _MAX_STEPS), : min(len(exits), _MAX_STEPS), -1] % len(exits)
        )
        corner_heights = np.append(tree.birth_height[branch], heights[exits[corners]].repeat(2)[:-1])
        steps.append((sizes[corners].repeat(2), corner_heights))
    return steps
