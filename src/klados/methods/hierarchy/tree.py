"""`Tree`: the result of `agglomerate`."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from klados.core.disclosure import make_omitted_error, require_saved
from klados.core.dissimilarity import Dissimilarity
from klados.core.fit_parameters import FitParameters
from klados.core.nearest_center import NearestCenterClassifier
from klados.core.partition import DEFAULT_MAX_K
from klados.core.result import Result
from klados.core.saving import write_model
from klados.core.summary import Summary
from klados.data.coverage import RowCoverage
from klados.data.embedding import Embedding
from klados.data.rows import Frame, RowIndex
from klados.data.spatial.graphs import restrict_edges
from klados.data.spatial.rasters import Raster
from klados.data.weights import WeightKind, Weights
from klados.distance.fitted_metric import Metric
from klados.distance.spaces.base import Space
from klados.errors import InputError, format_count, resolve_option, validate_integer
from klados.methods.hierarchy import cophenetic, cutting, formats, select_k, structure
from klados.methods.hierarchy.cut import Cut
from klados.methods.hierarchy.cut_classifier import CenterKind
from klados.methods.hierarchy.density.cutting import DEFAULT_MIN_SIZE, compute_density_labels
from klados.methods.hierarchy.density.reordering import move_splits_to_top, sort_subtree
from klados.methods.hierarchy.linkage.spanning_tree import SpanningTree
from klados.methods.hierarchy.node import Node
from klados.methods.hierarchy.node_cut import cut_at_nodes
from klados.methods.hierarchy.ordering import find_optimal_swaps
from klados.methods.hierarchy.redaction import redact_tree
from klados.methods.hierarchy.size_weights import InputReference
from klados.methods.hierarchy.summary import summarize_tree
from klados.methods.hierarchy.support.table import BranchSupport
from klados.methods.hierarchy.tree_explorer import TreeExplorerMixin
from klados.methods.hierarchy.tree_plots import TreePlotMixin
from klados.methods.hierarchy.validation import validate_tree
from klados.model_selection.suggestion import Suggestion
from klados.runtime.arrays import Array, as_readonly
from klados.runtime.deferred import Deferred
from klados.runtime.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Tree(TreePlotMixin, TreeExplorerMixin, Result):
    """A hierarchy of clusters. Level l is the partition after l merges, which has n − l clusters.

    The n leaves, which `len` counts, are the input's rows, except those with no usable values: see `leaf_rows`.

    Attributes:
        children: Each merge's left and right node, numbered as in SciPy.
        heights: The height of each merge, in the order they were made.
        linkage: The linkage's name, if it is known.
        weights: The leaves' weights, if they have any. A row with few known values has weight 0.
        edges: The pairs of neighbouring rows, if only neighbours could merge.
        islands: The number of connected components of that graph. The last merges join them, at the greatest height.
        linked_island_count: The number of islands that a cut linked to the nearest land, by adding to `edges`.
        pruned_level: In a tree from a default file, the number of lower merges that are placeholders of height 0.
    """

    children: Array
    heights: Array
    rows: RowIndex  # of the input, including those that are not leaves
    linkage: str | None = None
    weights: Array | None = None
    fitted_metric: Metric | None = None
    points: Array | None = None  # the leaves as the metric transformed them
    options: Mapping[str, object] = field(default_factory=dict)  # the arguments that chose the linkage
    embedding_source: Deferred[tuple[Embedding, Array]] | None = None  # `embedded_sample`, if not from the points
    saved_suggestion: Suggestion | None = None  # replaces `points` and `embedding_source` in a file
    predicts_by: CenterKind = "classes"
    edges: Array | None = None
    islands: int = 1
    raster: Raster | None = None  # if the rows are an image's cells
    pruned_level: int = 0
    min_cut_level: int = 0  # below it, the file did not record which cluster each row is in
    classifier: NearestCenterClassifier | None = None  # instead of the points, for the clusters at `pruned_level`
    coverage: RowCoverage | None = None  # None if every row is a leaf, with the caller's weight
    spanning_tree: SpanningTree | None = None  # of a density tree, with an edge for each merge
    input_reference: InputReference | None = None  # for a `size_weights` that names a column
    linked_island_count: int = 0

    @classmethod
    def from_scipy(cls, matrix: ArrayLike, names: Sequence[Hashable] | None = None) -> Tree:
        """Make a tree from SciPy's linkage matrix.

        Args:
            matrix: A row for each merge: its two nodes, its height and its size.
            names: A name for each row.

        Returns:
            The tree, which can be cut and drawn, but has no rows to predict from.

        Examples:
            >>> kl.Tree.from_scipy([[0, 1, 1.0, 2], [2, 3, 4.0, 3]], "abc").cut(k=2).members()
            [['c'], ['a', 'b']]
        """
        children, heights = formats.parse_linkage_matrix(matrix)
        return cls(children, heights, RowIndex(len(heights) + 1).with_names(names))

    def __len__(self) -> int:
        return len(self.heights) + 1

    def get_coverage(self) -> RowCoverage:
        """Return the map between the input's rows and the leaves."""
        return self.coverage or RowCoverage(np.ones(len(self), bool), 0, self.weights)

    @cached_property
    def leaf_rows(self) -> Array:
        """The input's row index of each leaf, ascending. A raster's cells are numbered row by row."""
        return as_readonly(self.get_coverage().known_rows)

    @cached_property
    def leaves(self) -> RowIndex:
        """The leaves as rows. If they are a subset of unnamed rows, their names are `leaf_rows`."""
        return self.rows if len(self) == self.rows.count else self.rows.take(self.leaf_rows)

    @cached_property
    def layout(self) -> structure.TreeLayout:
        return structure.compute_layout(self.children)

    @property
    def order(self) -> Array:
        """The input's row indices, from the left leaf to the right."""
        self.require_level(0)
        return as_readonly(self.leaf_rows[self.layout.order])

    @property
    def metric(self) -> str | None:
        """The metric's name, or None for precomputed dissimilarities."""
        return None if self.fitted_metric is None else self.fitted_metric.name

    @property
    def names(self) -> list[Hashable] | None:
        """The names of the input's rows, if they have any."""
        return self.rows.list_names()

    @property
    def fit_parameters(self) -> FitParameters:
        metric_options = {} if self.fitted_metric is None else self.fitted_metric.get_arguments()
        options = {"linkage": self.linkage, **self.options, **metric_options}
        options |= {} if self.edges is None else {"connectivity": self.edges}
        _, low_coverage_count, weights = self.get_coverage()
        return FitParameters("agglomerate", options, metric_options, weights is not None, weights, low_coverage_count)

    @property
    def weight_kind(self) -> WeightKind | None:
        """The argument of that name, if it was given."""
        return cast(WeightKind | None, self.options.get("weight_kind"))

    @property
    def leaf_edges(self) -> Array | None:
        """`edges`, as pairs of leaves."""
        return None if self.edges is None else restrict_edges(self.edges, self.get_coverage().is_known)

    @property
    def root(self) -> Node:
        return Node(self, 2 * len(self) - 2)

    def node(self, level: int) -> Node:
        """Find the cluster made by the merge at a level.

        Args:
            level: The number of the merge, from 1 to n − 1.

        Returns:
            The node, with its `height`, `size`, `children` and `members()`.

        Examples:
            >>> kl.agglomerate([0, 2, 7], "single").node(1)
            Node(level=1, height=2, size=2)
        """
        level = validate_integer("level", level, 1, len(self) - 1)
        self.require_level(level - 1)
        return Node(self, len(self) - 1 + level)

    def require_level(self, level: int) -> None:
        """Raise InputError if a default file pruned the tree above `level`."""
        if level < self.pruned_level:
            raise make_omitted_error(f"the tree below its top {format_count(len(self) - self.pruned_level, 'cluster')}")

    def require_cut_level(self, level: int) -> None:
        """Raise InputError if a default file did not record the rows' clusters at `level`."""
        self.require_level(level)
        if level < self.min_cut_level:
            raise make_omitted_error("the rows' clusters in this cut of the tree")

    def resolve_level(self, *, k: int | None = None, height: float | None = None, level: int | None = None) -> int:
        """Return the level that `k` or `height` specifies. Without arguments, return that of `suggest_k`.

        Args:
            k: The number of clusters.
            height: Make the merges up to and including this height.
            level: A level, which is only checked.

        Returns:
            The number of merges made.
        """
        return cutting.CutTarget(k, height, level).resolve_level(self)

    def suggest_k(self, rule: str = "auto", *, max_k: int | None = None) -> int:
        """Suggest a number of clusters.

        Args:
            rule: `"auto"` looks for separated clusters, and otherwise falls back on a small k. `"inertia"` is the
                rule of FactoMineR's HCPC, for Ward's criterion. `"jump"` takes the largest relative jump in height.
            max_k: The largest k: by default 100 for `"auto"`, and 10 for the others.

        Returns:
            The number of clusters. `cut().is_clear` says whether the data shows them.

        Examples:
            >>> kl.agglomerate([0, 1, 2, 50, 51, 52, 100, 101, 102]).suggest_k()
            3
        """
        return select_k.select_k_by_rule(self, rule, max_k)

    @cached_property
    def suggestion(self) -> Suggestion:
        """The suggested `k`, whether it `is_clear`, and some `others`."""
        return self.saved_suggestion or select_k.compute_suggestion(self, DEFAULT_MAX_K)

    @cached_property
    def embedded_sample(self) -> tuple[Embedding, Array] | None:
        """The embedding of sampled rows for the separation test, and their indices."""
        return select_k.embed_sample(self)

    def cut(
        self,
        *,
        k: int | None = None,
        height: float | None = None,
        level: int | None = None,
        min_size: float = 1,
        size_weights: Weights = None,
        dissimilarity: Dissimilarity | None = None,
    ) -> Cut:
        """Cut the tree into clusters. Give at most one of k, height and level; without any, k is `suggest_k()`.

        Args:
            k: The number of clusters. A density tree is split at long edges that leave no tiny cluster.
            height: Make the merges up to and including this height.
            level: The number of merges to make.
            min_size: The minimum number of rows in a cluster. Smaller branches are set aside, and each of their
                rows joins the cluster at the lowest mean dissimilarity. A given k is still met exactly. On a
                map, an island below `min_size` is first linked to the nearest land, as all are if they outnumber k.
                Without `min_size`, a cut by k links those that have under half the mean rows of a cluster.
            size_weights: A size for each row, such as its population, or the name of that column. `min_size` is then
                the minimum total of a cluster. With connectivity, rows move across boundaries to meet it and to lower
                the sum of squares, and without k there are as many regions as can be found (max-p).
            dissimilarity: For `min_size`, the dissimilarities of a tree that does not have its rows.

        Returns:
            The partition, numbered along the leaves.

        Examples:
            >>> kl.agglomerate([0, 2, 7], "single").cut(height=2).members()
            [[2], [0, 1]]
            >>> tree = kl.agglomerate([0, 1, 2, 9], connectivity="sequence")
            >>> tree.cut(min_size=50, size_weights=[30, 30, 40, 10]).totals
            array([60., 50.])
        """
        target = cutting.CutTarget(k, height, level)
        if size_weights is None:
            return cutting.cut_at_level(self, target, min_size, dissimilarity)
        return cutting.cut_by_totals(self, target, min_size, size_weights, dissimilarity)

    def cut_nodes(self, nodes: Iterable[Node | int]) -> Cut:
        """Cut the tree into chosen branches, each at its own height, as the explorer does.

        Args:
            nodes: The top node of each cluster, or its `id`, which is its number in SciPy's linkage matrix. Every row
                must be under exactly one of them.

        Returns:
            The partition, numbered in the order of `nodes`.

        Examples:
            >>> tree = kl.agglomerate([0, 1, 20, 25])
            >>> left, right = tree.root.children
            >>> tree.cut_nodes([*left.children, right]).members()
            [[0], [1], [2, 3]]
        """
        return cut_at_nodes(self, nodes)

    def cut_dynamic(
        self, min_size: int = 20, deep_split: int = 1, *, join: bool = True, dissimilarity: Dissimilarity | None = None
    ) -> Cut:
        """Find the branches that stand out, each at its own height (Langfelder, Zhang and Horvath, 2008).

        Args:
            min_size: The minimum number of rows in a cluster.
            deep_split: From 0 to 4. Higher values give more and smaller clusters.
            join: Let each row outside those branches join a cluster that it is near to.
            dissimilarity: The dissimilarities of a tree that does not have its rows.

        Returns:
            The partition, numbered by descending size, with −1 for a row in no cluster. If it would have no cluster,
            an `InputError` names a `min_size` that gives one.

        Examples:
            >>> kl.agglomerate([0, 1, 2, 50, 51, 52, 53, 200], "average").cut_dynamic(3, 4).labels
            array([ 1,  1,  1,  0,  0,  0,  0, -1])
        """
        return cutting.cut_dynamically(self, min_size, deep_split, join, dissimilarity)

    def cut_density(self, min_size: int = DEFAULT_MIN_SIZE) -> Cut:
        """Find the most stable branches of a density tree, as HDBSCAN does (Campello, Moulavi and Sander, 2013).

        Args:
            min_size: The minimum number of rows in a cluster. A row counts as many times as its weight.

        Returns:
            The partition, numbered by descending size, with −1 for noise. It may have no cluster.

        Examples:
            >>> kl.agglomerate([0, 1, 2, 50, 51, 52, 53, 200], "density", min_samples=2).cut_density(3).labels
            array([ 1,  1,  1,  0,  0,  0,  0, -1])
        """
        return Cut.from_labels(self, compute_density_labels(self, min_size), rule={"min_size": min_size, "noise": True})

    def cumulative(self) -> Tree:
        """Put each merge at the sum of squares within all the clusters after it. These heights never decrease.

        For Ward's linkage along a sequence, that is the dendrogram of CONISS (Grimm, 1987).

        Returns:
            A new tree with the same clusters.

        Examples:
            >>> kl.agglomerate([0, 2, 7], connectivity="sequence").cumulative().heights.round(6)
            array([ 2., 26.])
        """
        if self.linkage not in ("ward", "inertia_increase"):
            raise InputError(
                f"Only Ward's heights add up to a sum of squares, but linkage is {self.linkage!r}. "
                "Build the tree with the ward linkage."
            )
        self.require_level(0)
        gains = self.heights**2 / 2 if self.linkage == "ward" else self.heights.copy()
        gains[len(self) - self.islands :] = 0
        options = {**self.options, "linkage": self.linkage}
        name = f"{self.linkage}, at the running sum of squares"
        return replace(self, heights=np.cumsum(gains), linkage=name, options=options, saved_suggestion=self.suggestion)

    def subtrees(self, *, k: int | None = None, height: float | None = None, level: int | None = None) -> list[Tree]:
        """Split the tree at a cut. Give at most one argument; without any, k is `suggest_k()`.

        Args:
            k: The number of clusters.
            height: Make the merges up to and including this height.
            level: The number of merges to make.

        Returns:
            The tree of each cluster, from left to right.

        Examples:
            >>> [len(tree) for tree in kl.agglomerate([0, 2, 7], "single").subtrees(k=2)]
            [1, 2]
        """
        self.require_level(0)
        merge_count = self.resolve_level(k=k, height=height, level=level)
        tree = move_splits_to_top(self, len(self) - merge_count) if height is None and level is None else self
        subtrees = structure.split_into_subtrees(tree.children, tree.layout, merge_count)
        return [tree._build_subtree(*subtree_fields) for subtree_fields in subtrees]

    def _build_subtree(self, rows: Array, merges: Array, children: Array) -> Tree:
        weights, points = (None if values is None else values[rows] for values in (self.weights, self.points))
        subtree_fields = children, self.heights[merges], self.leaves.take(rows)
        tree = Tree(*subtree_fields, self.linkage, weights, self.fitted_metric, points, self.options)
        return tree if self.spanning_tree is None else sort_subtree(tree, self.spanning_tree.take_subtree(rows, merges))

    def jumps(self) -> list[tuple[int, float]]:
        """Return each level whose jump to the next height exceeds every earlier jump, with that jump."""
        jumps = np.diff(self.heights[self.pruned_level :])
        records = np.flatnonzero(jumps > np.append(-np.inf, np.maximum.accumulate(jumps)[:-1])[: len(jumps)])
        return list(zip((records + 1 + self.pruned_level).tolist(), jumps[records].tolist()))

    def rotate(self, level: int) -> Tree:
        """Swap the two children of a node.

        Args:
            level: The node's level, from 1 to n − 1.

        Returns:
            A new tree with the same clusters.

        Examples:
            >>> kl.agglomerate([0, 2, 7], "single").rotate(2).order
            array([0, 1, 2])
        """
        return self._swap_children(np.arange(1, len(self)) == self.node(level).level)

    def sorted(self, by: str = "height", *, descending: bool = False) -> Tree:
        """Put each node's children in order.

        Args:
            by: `"height"` puts the lower child on the left, and `"size"` the smaller one.
            descending: Put it on the right instead.

        Returns:
            A new tree with the same clusters.

        Examples:
            >>> kl.agglomerate([0, 2, 7], "single").sorted("size", descending=True).order
            array([0, 1, 2])
        """
        keys = resolve_option(
            "sort key", by, {"height": np.append(np.zeros(len(self)), self.heights), "size": self.layout.size}
        )
        left, right = keys[self.children.T]
        return self._swap_children(left < right if descending else left > right)

    def optimal_order(self, dissimilarity: Dissimilarity | None = None) -> Tree:
        """Order the leaves for the minimum sum of dissimilarities between neighbours.

        Args:
            dissimilarity: The dissimilarities between the tree's rows. By default, those of its fitted metric. A tree
                of precomputed dissimilarities does not keep them, so pass them again.

        Returns:
            A new tree with the same clusters.

        Examples:
            >>> kl.agglomerate([0, 7, 2], "single").optimal_order().order
            array([1, 2, 0])
        """
        self.require_level(0)
        space = self.get_space(dissimilarity)
        return self._swap_children(find_optimal_swaps(self.children, self.layout, space)) if len(self) > 2 else self

    def _swap_children(self, is_swapped: Array) -> Tree:
        self.require_level(0)
        return replace(
            self, children=np.where(is_swapped[:, None], self.children[:, ::-1], self.children), classifier=None
        )

    def get_space(self, dissimilarity: Dissimilarity | None = None) -> Space:
        """Return the metric space of the leaves.

        Args:
            dissimilarity: The dissimilarities between the tree's rows. By default, those of its fitted metric.

        Returns:
            The rows' points, with their metric.
        """
        if isinstance(dissimilarity, Dissimilarity) and len(dissimilarity) == len(self):
            return dissimilarity.build_space()
        if isinstance(dissimilarity, Dissimilarity) and len(dissimilarity) == self.rows.count:
            return dissimilarity.build_space().take(self.leaf_rows)
        if dissimilarity is not None or self.fitted_metric is None:
            raise InputError(f"This needs the Dissimilarity of the tree's {format_count(len(self), 'row')}. Pass it.")
        return self.fitted_metric.wrap_points(require_saved(self.points, "the rows' values"), self.leaves)

    def cophenetic(self) -> Dissimilarity:
        """Compute the height at which each pair of leaves first shares a cluster.

        Returns:
            The heights, as dissimilarities.

        Examples:
            >>> kl.agglomerate([0, 2, 7], "single").cophenetic().condensed
            array([2., 5., 5.])
        """
        self.require_level(0)
        space = cophenetic.CopheneticSpace.from_layout(self.layout, self.heights)
        return Dissimilarity(space.compute_condensed("`cophenetic_correlation` needs no matrix."), self.leaves)

    def cophenetic_correlation(self, dissimilarity: Dissimilarity | Tree | None = None) -> float:
        """Compute Pearson's correlation of the dissimilarities with the cophenetic ones, over all pairs of rows.

        Args:
            dissimilarity: The dissimilarities between the tree's rows. By default, those of its fitted metric. Another
                tree of the same rows stands for its cophenetic ones, which says how alike the two trees are.

        Returns:
            The correlation, or NaN for fewer than three rows.

        Examples:
            >>> round(kl.agglomerate([0, 2, 7], "single").cophenetic_correlation(), 2)
            0.92
        """
        self.require_level(0)
        cophenetic_space = cophenetic.CopheneticSpace.from_layout(self.layout, self.heights)
        if isinstance(other := dissimilarity, Tree):
            other.require_level(0)
            space: Space = cophenetic.CopheneticSpace.from_layout(other.layout, other.heights).take(
                self.leaves.find_indices_in(other.leaves)
            )
        else:
            space = self.get_space(other)
        return cophenetic.compute_correlation(space, cophenetic_space) if len(self) > 2 else np.nan

    def to_scipy(self) -> Array:
        """Return SciPy's linkage matrix. Its leaf i is row `leaf_rows[i]`, and its last column counts leaves.

        Returns:
            A row for each merge: its two nodes, its height and its size.

        Examples:
            >>> kl.agglomerate([0, 2, 7], "single").to_scipy().tolist()
            [[0.0, 1.0, 2.0, 2.0], [2.0, 3.0, 5.0, 3.0]]
        """
        self.require_level(0)
        return np.column_stack([self.children, self.heights, self.layout.size[len(self) :]])

    def to_newick(self, support: Frame = None) -> str:
        """Return the tree in Newick format. A branch's length is the difference between the heights of its ends.

        Args:
            support: The table from `estimate_support`. Each inner node is labelled AU/BP, in percent.

        Returns:
            The text, which ends with a semicolon.
        """
        self.require_level(0)
        names = self.rows.get_names_or_indices(self.leaf_rows)
        labels = None if support is None else BranchSupport.from_frame(support, self.layout).format_labels()
        return formats.format_newick(self.children, self.heights, names, labels)

    def summary(self) -> Summary:
        return summarize_tree(self)

    def save(self, path: PathLike, *, rows: bool = False) -> None:
        """Write a JSON file that `klados.load` opens.

        Args:
            path: Where to write it.
            rows: Keep the whole tree, with the rows' names, weights and values. By default the file has only the top:
                up to 24 clusters of five rows or more, or the suggested number of clusters if that is larger.

        Examples:
            >>> kl.agglomerate([0, 2, 7]).save("tree.json")
        """
        saved = self.prepare_for_saving()
        write_model(path, "tree", saved if rows else redact_tree(saved))

    def prepare_for_saving(self) -> Tree:
        """Return the tree as a file with `rows=True` holds it."""
        if self.fitted_metric is not None:
            self.fitted_metric.check_saving()
        saved = replace(
            self, rows=self.rows.prepare_for_saving(names=True), embedding_source=None, saved_suggestion=self.suggestion
        )
        return replace(saved, input_reference=None, raster=self.raster and self.raster._replace(template=None))

    def validate_fields(self) -> None:
        validate_tree(self)
