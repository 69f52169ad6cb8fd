"""The plots of `Tree` and `Cut`, which delegate to `klados.plot`."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from klados.data.adapters.sources import Data
from klados.data.inference.selection import Names
from klados.errors import InputError, validate_integer
from klados.methods.hierarchy.density.cutting import DEFAULT_MIN_SIZE, condense_tree, has_noise_rule
from klados.methods.hierarchy.density.reordering import move_clusters_to_top, move_splits_to_top
from klados.methods.hierarchy.pruning import MAX_CLUSTER_COUNT
lazy from klados.methods.hierarchy.cut import Cut
lazy from klados.methods.hierarchy.tree import Tree
lazy from klados.plot.condensed import plot_condensed_tree
lazy from klados.plot.curves import plot_merge_heights
lazy from klados.plot.dendrogram import dendrogram
lazy from klados.plot.heatmap import plot_tree_heatmap
lazy from klados.plot.panels import plot_subtree_grid
lazy from klados.plot.tanglegram import draw_tanglegram

_DETAILED_PLOT_K_THRESHOLD, _MAX_PLOTTED_BRANCHES = 10, 2000


class TreePlotMixin:
    """The plot methods of `Tree`, its only subclass."""

    @property
    def _tree(self) -> Tree:
        return cast("Tree", self)

    def _get_tree_for(self, k: int | None) -> Tree:
        """Return the tree whose level with `k` clusters is `cut(k=k)`."""
        return self._tree if k is None else move_splits_to_top(self._tree, validate_integer("k", k))

    def plot(self, k: int | None = None, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the dendrogram.

        Args:
            k: Colour this many clusters, and draw the line that cuts them.
            ax: The axes to draw on. By default, those of a new figure.
            **options: Such as `orientation`, `level` or `support`. `klados.plot.dendrogram.dendrogram` lists them.

        Returns:
            The axes.

        Examples:
            >>> ax = kl.agglomerate(kl.read("examples/students.csv")).plot(k=3, orientation="left")
        """
        if k is not None and self._tree.spanning_tree is not None:
            return self._tree.cut(k=k).plot(ax, **options)
        return dendrogram(self._tree, ax, k=k, **options)

    def plot_condensed(self, min_size: int = DEFAULT_MIN_SIZE, ax: Axes | None = None) -> Axes:
        """Draw the condensed tree of a density tree, with the clusters of `cut_density` in colour.

        Args:
            min_size: The minimum number of rows in a branch, whose width is its size at each height.
            ax: The axes to draw on. By default, those of a new figure.

        Returns:
            The axes.

        Examples:
            >>> ax = kl.agglomerate([0, 1, 2, 50, 51, 52, 53, 200], "density", min_samples=2).plot_condensed(3)
        """
        return plot_condensed_tree(condense_tree(self._tree, min_size), ax)

    def plot_heights(self, ax: Axes | None = None, *, last: int | None = None) -> Axes:
        """Draw each merge's height against the clusters that it leaves, with the record jumps marked.

        Args:
            ax: The axes to draw on. By default, those of a new figure.
            last: Draw this many of the last merges. By default, all of a small tree's and about 50 of a large one's.

        Returns:
            The axes.
        """
        return plot_merge_heights(self._tree, ax, last)

    def plot_subtrees(self, k: int | None = None, **options: Any) -> Figure:
        """Draw each cluster's subtree in a grid, on one scale.

        Args:
            k: The number of clusters.
            **options: `height` or `level` in place of k, a `figure` to draw on, and `plot`'s options.

        Returns:
            The figure.
        """
        return plot_subtree_grid(self._tree, k=k, **options)

    def plot_heatmap(
        self, data: Data = None, ax: Axes | None = None, *, k: int | None = None, mark_rows: Names = None
    ) -> Axes:
        """Draw a table in leaf order beside the dendrogram.

        Args:
            data: A table with the tree's rows. By default, the dissimilarities are drawn.
            ax: The axes to draw on. By default, those of a new figure.
            k: Colour this many clusters.
            mark_rows: The names of the only rows to label, with leader lines.

        Returns:
            The axes.
        """
        return plot_tree_heatmap(self._get_tree_for(k), data, ax, k, mark_rows)

    def plot_tanglegram(
        self, other: Tree, ax: Axes | None = None, *, k: int | None = None, titles: Sequence[str] | None = None
    ) -> Axes:
        """Draw this tree facing another of the same rows, with a line between each row's two leaves.

        Branches are first rotated so that few lines cross.

        Args:
            other: The tree on the right. If both have names, rows are matched by them.
            ax: The axes to draw on. By default, those of a new figure.
            k: Colour the lines by this many clusters of the left tree. By default, its suggested number.
            titles: What to call the two trees. By default, their linkages and metrics.

        Returns:
            The axes.

        Examples:
            >>> ax = kl.agglomerate([0, 2, 7, 11], "single").plot_tanglegram(kl.agglomerate([0, 2, 7, 11]))
        """
        self._tree.require_level(0)
        other.require_level(0)
        return draw_tanglegram(self._get_tree_for(k), other, ax, k, titles)


def plot_cut(cut: Cut, ax: Axes | None, options: Mapping[str, object]) -> Axes:
    """Draw what `Cut.plot` documents."""
    if cut.tree.spanning_tree is None and has_noise_rule(cut.rule):
        raise InputError("The condensed tree needs every row, which this file omits. Save the cut with rows=True.")
    if cut.tree.spanning_tree is not None and cut.rule is not None:
        return _plot_density_cut(cut, ax, options)
    style_options: dict[str, object] = {"labels": cut.labels, "cluster_names": cut.cluster_names}
    if cut.tree.edges is not None and cut.k > len(set(colors := cut.colors)):
        style_options |= {"colors": colors, "legend": False}
    # The dendrogram can be coloured by k only for a cut at one level, and not below `tree.pruned_level`.
    is_at_level = cut.rule is None and cut.level >= cut.tree.pruned_level
    if cut.rule is not None and "nodes" in cut.rule:
        style_options["level"] = _find_plotted_level(cut.tree, cut.rule["nodes"])
    elif cut.rule is not None and cut.k > _DETAILED_PLOT_K_THRESHOLD:  # a few large branches would hide them
        style_options["level"] = max(len(cut.tree) - _MAX_PLOTTED_BRANCHES, cut.tree.pruned_level)
    ax = cut.tree.plot(cut.k if is_at_level else None, ax, **style_options | dict(options))
    if cut.moved and not ax.get_title():
        ax.set_title(
            f"Branch sizes are from before consolidation, which moved {cut.moved:,} members", size=9, loc="left"
        )
    return ax


def _find_plotted_level(tree: Tree, nodes: Sequence[int]) -> int:
    """Return the level down to which a dendrogram shows each of `nodes` as a branch of its own."""
    parent_merges = np.flatnonzero(np.isin(tree.children, nodes).any(axis=1))
    return max(int(parent_merges.min(initial=len(tree) - MAX_CLUSTER_COUNT)), tree.pruned_level)


def _plot_density_cut(cut: Cut, ax: Axes | None, options: Mapping[str, object]) -> Axes:
    """Draw a cut of a whole density tree that is not at one level."""
    assert cut.rule is not None
    dendrogram_options: dict[str, Any] = {"labels": cut.labels, "cluster_names": cut.cluster_names, **options}
    if options.get("support") is not None:  # it belongs to the merges of the tree as it was built
        return dendrogram(cut.tree, ax, **dendrogram_options)
    if has_noise_rule(cut.rule):
        ax = plot_condensed_tree(condense_tree(cut.tree, int(cut.rule["min_size"])), ax, cut.cluster_names)
        ax.set(**options)
        return ax
    # Lower merges would be drawn as inversions, since a cluster's outliers join it above its split.
    tree = move_clusters_to_top(cut.tree, cut.leaf_labels)
    dendrogram_options.setdefault("level", cut.level)
    return dendrogram(tree, ax, **dendrogram_options)
