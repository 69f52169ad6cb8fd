"""Moves of *groups*: all the points of a cluster that have one of its heaviest columns.

Short texts that share a term keep each other in a cluster, so no transfer of a single row parts two topics that a
start has joined. A group moves as one row would, and its effect on the cost follows from its sum in the same way.
"""

from typing import NamedTuple

import numpy as np

from klados.data.adapters.sparse import Sparse
from klados.data.adapters.sparse_sums import sum_rows, sum_rows_by_label
from klados.methods.prototypes.sparse.points import SparsePoints
from klados.runtime.arrays import Array
from klados.runtime.jit import lean_kernel
from klados.runtime.jobs import Job, split_into_slices

_GROUPS_PER_CLUSTER = 4
_PART_CELL_COUNT = 1 << 18  # groups × columns
_MIN_GAIN_RATIO = 1e-9  # of the cost of a single cluster; a smaller gain may be rounding error


class GroupMoves(NamedTuple):
    """The candidate groups of a partition.

    Attributes:
        members: By group and point, the point's weight if it is in the group.
        sources: Each group's cluster.
        gains: By group and target, the fall in cost, or −∞ for no valid move. The last target is a new cluster.
    """

    members: Sparse
    sources: Array
    gains: Array

    @classmethod
    def from_labels(cls, points: SparsePoints, labels: Array, k: int) -> GroupMoves:
        sums = sum_rows_by_label(points.matrix, labels, k + 1, points.weights)
        sources, members = _find_groups(points, labels, sums)
        group_weights = members.sum(axis=1)
        squares, weights = np.einsum("ij,ij->i", sums, sums), np.bincount(labels, points.weights, k + 1)
        group_squares, products = _multiply_group_sums(points, members, sums)
        scores, groups = points.score_clusters(squares, weights), np.arange(len(sources))
        remaining_squares = squares[sources] - 2 * products[groups, sources] + group_squares
        losses = scores[sources] - points.score_clusters(remaining_squares, weights[sources] - group_weights)
        joined_squares = squares + 2 * products + group_squares[:, None]
        gains = points.score_clusters(joined_squares, weights + group_weights[:, None]) - scores - losses[:, None]
        gains[groups, sources] = gains[group_weights >= weights[sources]] = -np.inf
        return cls(members, sources, np.where(gains > _MIN_GAIN_RATIO * points.total_cost, gains, -np.inf))

    def move_groups(self, labels: Array) -> Array | None:
        """Return `labels` after the best moves that share no cluster, or None if no move lowers the cost."""
        labels, gains, changed_clusters = labels.copy(), self.gains[:, :-1], set[int]()
        best_gains = gains.max(axis=1)
        for group in np.argsort(-best_gains, kind="stable")[: np.count_nonzero(best_gains > 0)].tolist():
            source, target = int(self.sources[group]), int(gains[group].argmax())
            if changed_clusters.isdisjoint({source, target}):
                labels[self.members[[group]].indices] = target
                changed_clusters |= {source, target}
        return labels if changed_clusters else None

    def split_best_group(self, labels: Array) -> Array | None:
        """Return `labels` with the best group as a new last cluster, or None if no split lowers the cost."""
        if not (self.gains[:, -1] > 0).any():
            return None
        labels = labels.copy()
        labels[self.members[[self.gains[:, -1].argmax()]].indices] = self.gains.shape[1] - 1
        return labels


def _multiply_group_sums(points: SparsePoints, members: Sparse, sums: Array) -> tuple[Array, Array]:
    """Return the squared length of each group's sum, and its products with the clusters' `sums`."""
    sums_by_column = np.ascontiguousarray(sums.T)
    squares, products = np.zeros(members.shape[0]), np.zeros((members.shape[0], len(sums)))

    def multiply_groups(groups: slice) -> None:
        _add_products(sum_rows(members[groups], points.matrix), sums_by_column, squares[groups], products[groups])

    parts = split_into_slices(len(squares), _PART_CELL_COUNT // len(sums_by_column) + 1)
    Job("Moving groups of rows", points.matrix.nnz * len(sums)).map(multiply_groups, parts)
    return squares, products


@lean_kernel
def _add_products(group_sums: Array, sums_by_column: Array, squares: Array, products: Array) -> None:
    """Add `group_sums @ sums_by_column` to `products`, and each row's squares to `squares`. Most sums are 0."""
    for column in range(len(sums_by_column)):
        for group in range(len(group_sums)):
            value = group_sums[group, column]
            if value != 0:
                squares[group] += value * value
                for cluster in range(products.shape[1]):
                    products[group, cluster] += value * sums_by_column[column, cluster]


def _find_groups(points: SparsePoints, labels: Array, sums: Array) -> tuple[Array, Sparse]:
    """Return `GroupMoves.sources` and `GroupMoves.members`, given the sum of each cluster."""
    heaviest = list(map(_find_heaviest_columns, sums))
    sources = np.arange(len(heaviest)).repeat(list(map(len, heaviest)))
    members = points.transposed[np.concatenate(heaviest)]
    is_member = labels[members.indices] == sources.repeat(np.diff(members.indptr))
    members.data = points.weights[members.indices] * is_member
    members.eliminate_zeros()
    return sources, members


def _find_heaviest_columns(sums: Array) -> Array:
    columns = np.flatnonzero(sums != 0)
    if len(columns) <= _GROUPS_PER_CLUSTER:
        return columns
    magnitudes = abs(sums[columns])
    threshold = np.partition(magnitudes, -_GROUPS_PER_CLUSTER)[-_GROUPS_PER_CLUSTER]
    heavy = np.flatnonzero(magnitudes >= threshold)
    return np.asarray(columns[heavy[np.argsort(-magnitudes[heavy], kind="stable")[:_GROUPS_PER_CLUSTER]]])
