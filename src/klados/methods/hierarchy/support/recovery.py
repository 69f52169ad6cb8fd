"""Rebuild a tree under column counts, and find the original merges that it recovers.

A row on which the metric is undefined is left out of that resample, as `agglomerate` would leave it out. A merge is
then compared on its remaining rows, and is not recovered if one of its children has none.

In the original leaf order, each original cluster is an interval. So a rebuilt cluster can match only if its positions
are consecutive, and its two ends identify it (Day, 1985).
"""

from dataclasses import dataclass, replace

import numpy as np

from klados.core.dataset import DistinctSpace, MetricSpace
from klados.data.deduplication import DeduplicatedRows, deduplicate_matrix
from klados.data.spatial.graphs import restrict_edges
from klados.distance.metrics.definition import HAS_MISSING_VALUES
from klados.distance.resampling import ColumnResampler
from klados.distance.spaces.base import MatrixSpace, Space
from klados.errors import InputError, TooLargeError
from klados.methods.hierarchy.agglomerate import merge_distinct_rows, move_weightless_rows
from klados.methods.hierarchy.density.building import build_merge_edges
from klados.methods.hierarchy.linkage.building import ResolvedLinkage
from klados.methods.hierarchy.linkage.constrained import merge_neighbors
from klados.methods.hierarchy.structure import find_root
from klados.methods.hierarchy.tree import Tree
from klados.runtime.arrays import Array, as_readonly
from klados.runtime.jit import lean_kernel

_NO_INTERVAL, _NO_MERGE = -1, -2  # keys that match nothing


@dataclass(frozen=True, eq=False)
class TreeRebuilder:
    """Rebuilds `tree` on a subset of its leaves, which are the rows here.

    Attributes:
        leaf_resampler: The resampler of all leaves.
        is_included: For each leaf, whether it is a row.
        distinct: The distinct rows, which are the points of `resampler`.
        positions: For each row, its position among the rows in leaf order.
        merge_keys: For each merge of `tree`, the key of its interval of positions.
    """

    tree: Tree
    method: ResolvedLinkage
    leaf_resampler: ColumnResampler
    is_included: Array
    distinct: DeduplicatedRows
    resampler: ColumnResampler
    positions: Array
    merge_keys: Array

    @classmethod
    def from_leaves(
        cls, tree: Tree, method: ResolvedLinkage, resampler: ColumnResampler, is_included: Array
    ) -> TreeRebuilder:
        leaves, layout = np.flatnonzero(is_included), tree.layout
        weights = None if tree.weights is None else tree.weights[leaves]
        if tree.edges is None:
            merges_duplicates = method.linkage.allows_deduplication and resampler.metric.definition.equal_rows_at_zero
            distinct = deduplicate_matrix(resampler.values[leaves], weights, merges_duplicates)
        else:
            distinct = DeduplicatedRows(np.arange(len(leaves)), weights, np.empty((0, 2), np.int64))
        ranks, leaf_starts = np.append(0, is_included[layout.order].cumsum()), layout.start[len(tree) :]
        starts, splits, stops = ranks[leaf_starts], ranks[layout.split], ranks[leaf_starts + layout.size[len(tree) :]]
        keys = np.where((starts < splits) & (splits < stops), starts * len(leaves) + stops - 1, _NO_MERGE)
        point_resampler, positions = resampler.take_rows(leaves[distinct.rows]), ranks[layout.start[leaves]]
        return cls(tree, method, resampler, is_included, distinct, point_resampler, positions, keys)

    @property
    def is_comparable(self) -> Array:
        """For each merge, whether both of its children have a row."""
        return np.asarray(self.merge_keys != _NO_MERGE)

    def find_recovered_merges(self, counts: Array, matrix: Array | None = None) -> Array | None:
        """Return a mask of the merges that the resample `counts` recovers, or None if it has an undefined pair.

        `matrix` is the resample's condensed matrix, if it is known.
        """
        rows = self.resampler.rows
        if matrix is not None:
            return self._compare_tree(MatrixSpace(np.arange(rows.count), self.distinct.rows, rows.format_row, matrix))
        if self.resampler.find_undefined_rows(counts).any():
            is_included = self.is_included & ~self.leaf_resampler.find_undefined_rows(counts)
            if np.count_nonzero(is_included if self.tree.weights is None else self.tree.weights[is_included]) < 2:
                return np.zeros(len(self.merge_keys), bool)
            rebuilder = self.from_leaves(self.tree, self.method, self.leaf_resampler, is_included)
            return rebuilder.find_recovered_merges(counts)
        space = self.resampler.build_space(counts)
        if self.resampler.metric.encoder.statistics.get(HAS_MISSING_VALUES):
            try:
                space = space.to_matrix_space("Drop or impute the missing values.")
            except TooLargeError:
                raise
            except InputError:
                return None
        return self._compare_tree(replace(space, row_numbers=self.distinct.rows))

    def _compare_tree(self, space: Space) -> Array:
        pairs, positions = self._merge_rows(space), self.positions
        keys, row_count = np.empty(len(pairs), np.int64), len(positions)
        bounds = np.column_stack([positions, positions, np.ones(row_count, np.int64)])
        _fill_interval_keys(as_readonly(pairs), np.arange(row_count), bounds, keys)
        keys.sort()
        is_recovered: Array = keys.searchsorted(self.merge_keys, "right") > keys.searchsorted(self.merge_keys)
        return is_recovered

    def _merge_rows(self, space: Space) -> Array:
        """Return the merges that `agglomerate` makes for the distinct rows in `space`, as pairs of rows."""
        tree, linkage = self.tree, self.method.linkage
        weights = None if tree.weights is None else tree.weights[self.is_included]
        if (leaf_edges := tree.leaf_edges) is not None:
            edges = restrict_edges(leaf_edges, self.is_included)
            if weights is not None and tree.get_coverage().low_coverage_count and not linkage.is_ward:
                space = move_weightless_rows(space, weights, edges)
            return merge_neighbors(space, weights, linkage, edges, bool(tree.options.get("edges_only"))).pairs
        deduplicated = DistinctSpace(None, self.distinct, lambda: space, lambda: MetricSpace(None, space, None))
        if linkage.needs_spanning_tree:
            return build_merge_edges(deduplicated, linkage, weights, tree.weight_kind).pairs
        return merge_distinct_rows(deduplicated, self.method).pairs


@lean_kernel
def _fill_interval_keys(pairs: Array, parent: Array, bounds: Array, keys: Array) -> None:
    """Set each merge's key to first position × row count + last position, if its positions are consecutive.

    `parent` is a union-find forest of the rows. For each root, `bounds` holds its first and last position and its size.
    """
    for merge in range(len(pairs)):
        a, b = find_root(parent, pairs[merge, 0]), find_root(parent, pairs[merge, 1])
        first, last = min(bounds[a, 0], bounds[b, 0]), max(bounds[a, 1], bounds[b, 1])
        size = bounds[a, 2] + bounds[b, 2]
        parent[b] = a
        bounds[a, 0], bounds[a, 1], bounds[a, 2] = first, last, size
        keys[merge] = first * len(parent) + last if last - first + 1 == size else _NO_INTERVAL
