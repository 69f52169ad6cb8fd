"""Matrix-free distances between clusters: from all their pairs of points, or from their centres.

A `ClusterDistance` identifies each cluster by its representative point. It computes one distance per call, and is
updated after each merge. As elsewhere, the distance under Ward's linkage is the squared distance between centres.

Both implementations use one identity: the mean squared distance between the points of A and of B equals the squared
distance between their centres, plus the variances of A and B. For a metric without centres, this defines them.
"""

from typing import NamedTuple, Protocol

import numpy as np

from klados.distance.kernels.products import Vectors, compute_column_difference, compute_squared_distance
from klados.distance.spaces.base import PairRows, compute_distance
from klados.methods.hierarchy.linkage.linkages import Recurrence, accumulate_pair, get_initial_total
from klados.methods.hierarchy.linkage.members import END, MemberLists, join_members
from klados.runtime.arrays import Array
from klados.runtime.jit import inline, method


class ClusterDistance(Protocol):
    """A named tuple with the methods `compute_cluster_distance` and `apply_merge`."""

    def compute_cluster_distance(self, recurrence: Recurrence, a: int, b: int, upper_bound: float, /) -> float: ...


@method
def compute_cluster_distance(
    cluster_distance: ClusterDistance, recurrence: Recurrence, a: int, b: int, upper_bound: float
) -> float:
    """Return the distance between clusters `a` and `b`. If it is >= `upper_bound`, any such value may be returned."""
    raise NotImplementedError


@method
def reserve_union(cluster_distance: ClusterDistance, a: int, b: int) -> None:
    """Reserve the memory that merging `b` into `a` needs, so that disjoint merges can then run in parallel."""


@method
def apply_merge(
    cluster_distance: ClusterDistance, a: int, b: int, fraction_a: float, fraction_b: float, distance: float
) -> None:
    """Merge cluster `b` into `a`, given their fractions of the union's weight and the `distance` between them.

    `reserve_union` must precede it.
    """
    raise NotImplementedError


@inline
def combine_variances(
    fraction_a: float, fraction_b: float, variance_a: float, variance_b: float, squared_distance_ab: float
) -> float:
    """Return the variance of the union of A and B, given the squared distance between their centres."""
    return fraction_a * variance_a + fraction_b * variance_b + fraction_a * fraction_b * squared_distance_ab


class PairwiseDistance(NamedTuple):
    """Aggregates over every pair of points across two clusters. It supports any metric.

    Attributes:
        multiplier: For Ward's linkage, the factor applied to a dissimilarity before squaring. Otherwise 0.
        variance: For Ward's linkage, the variance of each cluster. Otherwise zeros.
    """

    rows: PairRows
    members: MemberLists
    multiplier: float
    variance: Array

    def compute_cluster_distance(self, recurrence: Recurrence, a: int, b: int, upper_bound: float) -> float:
        next_member, fraction = self.members.next_member, self.members.fraction
        variance_sum = self.variance[a] + self.variance[b]
        mean = get_initial_total(recurrence)
        point = a
        while point != END:
            other_point = b
            while other_point != END:
                d = compute_distance(self.rows, point, other_point)
                if self.multiplier:
                    d = (d * self.multiplier) ** 2
                mean = accumulate_pair(recurrence, mean, d, fraction[point] * fraction[other_point])
                if mean - variance_sum >= upper_bound:
                    return float(mean - variance_sum)
                other_point = next_member[other_point]
            point = next_member[point]
        return float(mean - variance_sum)

    def apply_merge(self, a: int, b: int, fraction_a: float, fraction_b: float, distance: float) -> None:
        join_members(self.members, a, b, fraction_a, fraction_b)
        if self.multiplier:
            self.variance[a] = combine_variances(fraction_a, fraction_b, self.variance[a], self.variance[b], distance)


class CenterDistance(NamedTuple):
    """Computes the squared distance between centres, for Ward's linkage and for the mean of squared distances.

    Attributes:
        vectors: The centres, each at the index of its cluster's representative.
        adds_variances: Whether the distance is the mean squared distance between the clusters' points.
        variance: The variance of each cluster if `adds_variances`. Otherwise zeros.
        last_slot: One element, the last row of `vectors.offsets` in use. Each union of two points takes a row.
    """

    vectors: Vectors
    adds_variances: bool
    variance: Array
    last_slot: Array

    @classmethod
    def from_vectors(cls, vectors: Vectors, adds_variances: bool) -> CenterDistance:
        size, column_count = vectors.points.shape
        max_unions = size // 2
        movable_vectors = vectors._replace(
            slot=np.zeros(size, np.int64), offsets=np.zeros((max_unions + 1, column_count))
        )
        return cls(movable_vectors, adds_variances, np.zeros(size), np.zeros(1, np.int64))

    def compute_cluster_distance(self, recurrence: Recurrence, a: int, b: int, upper_bound: float) -> float:
        return float(compute_squared_distance(self.vectors, a, b) + (self.variance[a] + self.variance[b]))

    def reserve_union(self, a: int, b: int) -> None:
        if not (self.vectors.slot[a] or self.vectors.slot[b]):
            self.last_slot[0] += 1
            self.vectors.slot[a] = self.last_slot[0]

    def apply_merge(self, a: int, b: int, fraction_a: float, fraction_b: float, distance: float) -> None:
        vectors, variance = self.vectors, self.variance
        if self.adds_variances:
            variance[a] = combine_variances(
                fraction_a, fraction_b, variance[a], variance[b], compute_squared_distance(vectors, a, b)
            )
        target = vectors.slot[a] or vectors.slot[b]
        for column in range(len(vectors.scale)):
            offset = vectors.offsets[vectors.slot[a], column]
            vectors.offsets[target, column] = offset + fraction_b * compute_column_difference(vectors, b, a, column)
        vectors.slot[a], vectors.slot[b] = target, 0
