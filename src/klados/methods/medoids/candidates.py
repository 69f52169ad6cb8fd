"""The selection of swap candidates: the points of each cluster that have the lowest scores."""

import numpy as np

from klados.distance.spaces.base import Space
from klados.methods.medoids.fasterpam import MedoidAssignment
from klados.runtime.arrays import Array, select_evenly_spaced
from klados.runtime.blas import limit_blas_threads
from klados.runtime.jobs import Job, split_into_slices

_MAX_REFERENCE_POINTS = 1024  # per cluster
_POINTS_PER_CHUNK = 512


def select_candidates(scores: Array, assignment: MedoidAssignment, candidate_count: int) -> Array:
    """Return `candidate_count` points, round-robin over the clusters and in ascending order of `scores` for each."""
    ranked = [members[np.argsort(scores[members], kind="stable")] for members in _list_cluster_members(assignment)]
    ranks = np.concatenate([np.arange(len(members)) for members in ranked])
    return np.concatenate(ranked)[_argsort_small_integers(ranks)[:candidate_count]]


def select_central_points(space: Space, assignment: MedoidAssignment, candidate_count: int) -> Array:
    """Return the candidates with the lowest weighted sums of distances to a sample of their cluster's neighbourhood.

    Each distance is capped midway between those to the point's two nearest medoids, as if the other medoids might move
    too. A plain sum over the cluster's members would only find candidates that keep its boundary.
    """
    clusters, margins = _list_cluster_members(assignment), assignment.second_distance - assignment.nearest_distance
    # A medoid's neighbourhood is the points for which it is at most a median margin farther than their second nearest.
    radii, caps = assignment.second_distance + np.median(margins), assignment.nearest_distance + margins / 2
    medoids = np.flatnonzero(np.bincount(assignment.nearest))  # those with members, in the order of `clusters`
    neighborhoods = (np.flatnonzero(assignment.distances[medoid] <= radii) for medoid in medoids)
    references = [points[select_evenly_spaced(len(points), _MAX_REFERENCE_POINTS)] for points in neighborhoods]
    order = np.concatenate([points for pair in zip(references, clusters) for points in pair])
    tiles, start = [], 0
    for reference, members in zip(references, clusters):
        columns = slice(start, start + len(reference))
        chunks = split_into_slices(len(members), _POINTS_PER_CHUNK)
        tiles += [(slice(columns.stop + chunk.start, columns.stop + chunk.stop), columns) for chunk in chunks]
        start = columns.stop + len(members)
    compute_tile, scores = space.prepare_tiles(order).compute_tile, np.empty(len(space))

    def score_tile(tile: tuple[slice, slice]) -> None:
        distances, members, reference = compute_tile(*tile), order[tile[0]], order[tile[1]]
        np.minimum(distances, caps[reference], out=distances)
        scores[members] = np.einsum("ij,j->i", distances, assignment.weights[reference])

    operation_count = len(space) * max(map(len, references)) * space.operations_per_pair
    with limit_blas_threads(operation_count):
        Job("Selecting candidates", operation_count).map(score_tile, tiles)
    return select_candidates(scores, assignment, candidate_count)


def _list_cluster_members(assignment: MedoidAssignment) -> list[Array]:
    """Return the points of each non-empty cluster, in ascending order."""
    sizes = np.bincount(assignment.nearest)
    return np.split(_argsort_small_integers(assignment.nearest), np.cumsum(sizes[sizes > 0])[:-1])


def _argsort_small_integers(values: Array) -> Array:
    """Return a stable order of non-negative `values`. NumPy uses a radix sort for types of up to 16 bits."""
    return np.argsort(values.astype(np.min_scalar_type(values.max())), kind="stable")
