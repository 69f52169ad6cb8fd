"""Weighted sparse rows, and their squared distances |x|² − 2 x·c + |c|² to dense centres."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from klados.data.adapters.sparse import Sparse, compute_squared_norms
from klados.data.adapters.sparse_sums import sum_rows, sum_rows_by_label
from klados.runtime.arrays import Array
from klados.runtime.jobs import Job, split_into_slices

_BLOCK_CELL_COUNT = 1 << 19  # rows × centres


@dataclass(frozen=True, eq=False)
class SparsePoints:
    """Distinct encoded rows of positive weight. If `is_spherical`, they and their centres have length 1."""

    matrix: Sparse
    weights: Array
    is_spherical: bool

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def squared_norms(self) -> Array:
        return compute_squared_norms(self.matrix)

    @cached_property
    def total_cost(self) -> float:
        """The cost of a single cluster."""
        return self.compute_cost(np.square(self.weights @ self.matrix).sum(), self.weights.sum())

    def score_clusters(self, squared_sums: Array, cluster_weights: Array) -> Array:
        """Return what clusters take off the cost, from the squared length of each one's sum, and its weight."""
        squared_sums = np.maximum(squared_sums, 0)  # against rounding
        if self.is_spherical:
            return np.asarray(2 * np.sqrt(squared_sums))
        return np.asarray(squared_sums / np.where(cluster_weights > 0, cluster_weights, np.inf))

    def compute_cost(self, squared_sums: Array, cluster_weights: Array) -> float:
        """Return the cost of a partition, from the arguments of `score_clusters`."""
        baseline = (self.weights * (2 if self.is_spherical else self.squared_norms)).sum()
        return max(float(baseline - self.score_clusters(squared_sums, cluster_weights).sum()), 0)

    @cached_property
    def transposed(self) -> Sparse:
        return self.matrix.T.tocsr()

    def compute_distances_from(self, rows: Array) -> Array:
        """Return the squared distance from each of `rows` to every point. Only the columns of `rows` are read."""
        distances = sum_rows(self.matrix[rows], self.transposed)
        distances *= -2
        distances += self.squared_norms + self.squared_norms[rows, None]
        return distances

    def compute_centers(self, labels: Array, k: int) -> Array:
        """Return the centre of each of `k` clusters, or 0 for an empty one."""
        sums = sum_rows_by_label(self.matrix, labels, k, self.weights)
        divisors = np.linalg.norm(sums, axis=1) if self.is_spherical else np.bincount(labels, self.weights, k)
        sums /= np.where(divisors > 0, divisors, 1)[:, None]
        return sums


def find_nearest_centers(matrix: Sparse, centers: Array) -> tuple[Array, Array]:
    """Return each row's nearest of `centers`, the first among ties, and its squared distance."""

    def select_nearest(distances: Array) -> tuple[Array, Array]:
        labels = distances.argmin(axis=1)
        return labels, distances[np.arange(len(labels)), labels]

    labels, costs = zip(*map_distance_blocks(matrix, centers, select_nearest))
    return np.concatenate(labels), np.concatenate(costs)


def map_distance_blocks[R](matrix: Sparse, centers: Array, reduce_block: Callable[[Array], R]) -> list[R]:
    """Apply `reduce_block` to the squared distances, by row and centre, of each block of consecutive rows."""
    factors, center_norms = np.multiply(centers.T, -2, order="C"), np.einsum("ij,ij->i", centers, centers)

    def process_block(rows: slice) -> R:
        block = matrix[rows]
        distances = block @ factors
        distances += center_norms
        distances += compute_squared_norms(block)[:, None]
        return reduce_block(np.maximum(distances, 0, out=distances))

    blocks = split_into_slices(matrix.shape[0], _BLOCK_CELL_COUNT // len(centers) + 1)
    return Job("Assigning the rows", matrix.nnz * len(centers)).map(process_block, blocks)
