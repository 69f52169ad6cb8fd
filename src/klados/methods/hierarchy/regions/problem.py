"""The inputs of the region kernels, as arrays with an entry for each leaf."""

from typing import NamedTuple

import numpy as np

from klados.data.embedding import embed_from_landmarks, normalize_weights, scale_to_unit
from klados.distance.spaces.base import Space
from klados.runtime.arrays import Array, select_evenly_spaced
from klados.runtime.jit import inline

_LANDMARK_COUNT = 64
MIN_WEIGHT = 1e-9  # relative to the mean. It gives a mean to a region whose rows all have weight 0.


class Graph(NamedTuple):
    """An undirected graph in compressed sparse row format."""

    starts: Array
    neighbors: Array

    @classmethod
    def from_edges(cls, edges: Array, row_count: int) -> Graph:
        sources, targets = np.vstack([edges, edges[:, ::-1]]).T
        starts = np.append(0, np.cumsum(np.bincount(sources, minlength=row_count)))
        return cls(starts, targets[np.lexsort([targets, sources])])


@inline
def get_edge_slice(graph: Graph, row: int) -> slice:
    """Return the slice of `graph.neighbors` for `row`. A step cannot return a view."""
    return slice(graph.starts[row], graph.starts[row + 1])


class RegionPoints(NamedTuple):
    """The weighted rows whose sum of squares is minimized."""

    coordinates: Array
    weights: Array

    @classmethod
    def from_space(cls, space: Space, weights: Array | None) -> RegionPoints:
        """Return points with mean 0, total variance 1 and mean weight 1. Landmark MDS embeds a non-Euclidean space."""
        weights = np.ones(len(space)) if weights is None else normalize_weights(weights)
        coordinates = scale_to_unit(space.compute_coordinates() if space.is_euclidean else _embed_rows(space, weights))
        shares = weights / weights.sum()
        coordinates -= np.einsum("i,ij->j", shares, coordinates)
        coordinates /= np.sqrt(np.einsum("i,ij,ij->", shares, coordinates, coordinates)) or 1
        return cls(np.ascontiguousarray(coordinates), np.maximum(weights, MIN_WEIGHT))

    def compute_means(self, labels: Array) -> RegionPoints:
        """Return the mean and the weight of each region."""
        weights = np.bincount(labels, self.weights)
        sums = [np.bincount(labels, self.weights * column) for column in self.coordinates.T]
        return RegionPoints(np.column_stack(sums) / weights[:, None], weights)

    def compute_mean_square(self, labels: Array) -> float:
        """Return the weighted mean squared distance from a row to the mean of its region."""
        residuals = self.coordinates - self.compute_means(labels).coordinates[labels]
        return float(np.einsum("i,ij,ij->", self.weights, residuals, residuals) / self.weights.sum())


def _embed_rows(space: Space, weights: Array) -> Array:
    candidates = np.flatnonzero(weights)
    landmarks = candidates[select_evenly_spaced(len(candidates), _LANDMARK_COUNT)]
    distances = space.take(landmarks).compute_all_pairs(space)
    return embed_from_landmarks(distances, landmarks, weights, adds_jitter=False).values


@inline
def sum_squared_differences(first: Array, second: Array) -> float:
    total = 0.0
    for column in range(len(first)):
        difference = first[column] - second[column]
        total += difference * difference
    return total
