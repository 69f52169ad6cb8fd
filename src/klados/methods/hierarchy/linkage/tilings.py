"""The distances between all clusters of a `ClusterDistance`, computed by tile, for a pass or to fill a matrix."""

from collections.abc import Callable
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from klados.distance.kernels import condensed
from klados.distance.kernels.products import Vectors
from klados.distance.kernels.triangle import for_each_tile
from klados.distance.spaces.base import Space, compute_distance
from klados.methods.hierarchy.linkage.cluster_distance import CenterDistance, PairwiseDistance
from klados.methods.hierarchy.linkage.linkages import Complete, Recurrence, accumulate_pair, get_initial_total
from klados.runtime.arrays import Array, allocate_filled, unsigned
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.jobs import is_stopped, split_into_slices

_MIN_MEAN_CLUSTER_SIZE = 5  # from this mean cluster size, a float32 search for the extreme pair is faster


class Tiling(NamedTuple):
    """The distance between clusters i and j of two blocks is `unit × tile[i, j] + shift[i] + shift[j]`.

    Attributes:
        operation_count: The estimated work of one pass over all tiles.
        tolerance: The fraction by which that formula may exceed the distance.
    """

    blocks: list[slice]
    compute_tile: Callable[[slice, slice], Array]
    shift: Array
    operation_count: float
    unit: float = 1.0
    tolerance: float = 0.0


class _PointChunk(NamedTuple):
    """A chunk of points, sorted by cluster."""

    points: Array
    cluster: Array  # each point's cluster, relative to the start of its block
    fraction: Array  # each point's fraction of its cluster's weight


def tile_points(space: Space, points: Array) -> Tiling:
    """Tile the dissimilarities between `points`."""
    compute_tile, block_size = space.prepare_tiles(points)
    operation_count = len(points) ** 2 / 2 * space.operations_per_pair
    return Tiling(split_into_slices(len(points), block_size), compute_tile, np.zeros(len(points)), operation_count)


def tile_vectors(vectors: Vectors, points: Array, as_bounds: bool = False) -> Tiling:
    """Tile the scaled squared distances between `points`. `as_bounds` gives lower bounds, twice as fast."""
    return Tiling(
        split_into_slices(len(points), vectors.choose_block_size(len(points))),
        vectors.prepare_lower_bounds(points) if as_bounds else vectors.prepare_squares(points),
        np.zeros(len(points)),
        len(points) ** 2 / 2 * len(vectors.scale),
        vectors.float32_unit if as_bounds else 1.0,
        vectors.squares_tolerance,
    )


def tile_center_distances(cluster_distance: CenterDistance, representatives: Array, as_bounds: bool = False) -> Tiling:
    """Tile the distances between the clusters of `representatives`, as `tile_vectors` does."""
    tiling = tile_vectors(cluster_distance.vectors, representatives, as_bounds)
    return tiling._replace(shift=cluster_distance.variance[representatives])


def tile_pairwise_distances(
    cluster_distance: PairwiseDistance, space: Space, recurrence: Recurrence, representatives: Array
) -> Tiling:
    """Tile the distances between all clusters. `representatives` must be in ascending order."""
    order = np.argsort(cluster_distance.members.cluster, kind="stable")
    cluster_indices = np.searchsorted(representatives, cluster_distance.members.cluster[order])
    starts = np.searchsorted(cluster_indices, np.arange(len(representatives) + 1))
    compute_raw_tile, tile_size = space.prepare_tiles(order)
    has_large_clusters = len(order) >= _MIN_MEAN_CLUSTER_SIZE * len(representatives)
    uses_extreme_pair = isinstance(recurrence, Complete) and has_large_clusters

    initial_total = float(get_initial_total(recurrence))

    def compute_point_tile(rows: slice, columns: slice) -> Array:
        tile = compute_raw_tile(rows, columns)
        if cluster_distance.multiplier:
            tile *= cluster_distance.multiplier
            tile *= tile
        return tile

    def create_chunk(indices: slice, first_cluster: int) -> _PointChunk:
        points = order[indices]
        return _PointChunk(points, cluster_indices[indices] - first_cluster, cluster_distance.members.fraction[points])

    def split_block(block: slice) -> list[tuple[slice, _PointChunk]]:
        first, stop = starts[block.start], starts[block.stop]
        slices = [
            slice(first + chunk.start, first + chunk.stop) for chunk in split_into_slices(stop - first, 2 * tile_size)
        ]
        return [(indices, create_chunk(indices, block.start)) for indices in slices]

    def compute_cluster_tile(rows: slice, columns: slice) -> Array:
        out = allocate_filled((rows.stop - rows.start, columns.stop - columns.start), initial_total)
        is_diagonal_entry = rows == columns and len(out) == 1
        for (row_slice, row_chunk), (column_slice, column_chunk) in product(chunks[rows], chunks[columns]):
            if is_diagonal_entry or is_stopped():
                break
            if uses_extreme_pair and isinstance(cluster_distance.rows, Vectors):
                _reduce_by_bounds(cluster_distance.rows, recurrence, row_chunk, column_chunk, out)
            else:
                tile = compute_point_tile(row_slice, column_slice)
                _reduce_tile(tile, recurrence, row_chunk, column_chunk, np.empty(len(column_chunk.points)), out)
        return out

    # A block ends when its points cross a multiple of `tile_size`, and a larger cluster is a separate block.
    boundaries = {0, len(representatives)}
    boundaries.update(np.flatnonzero(np.diff(starts // tile_size)) + 1, np.flatnonzero(np.diff(starts) > tile_size))
    blocks = [slice(int(start), int(stop)) for start, stop in pairwise(sorted(boundaries))]
    chunks = {block: split_block(block) for block in blocks}
    operation_count = len(order) ** 2 / 2 * space.operations_per_pair
    compute_tile = compute_point_tile if len(representatives) == len(order) else compute_cluster_tile
    return Tiling(blocks, compute_tile, -cluster_distance.variance[representatives], operation_count)


@lean_kernel
def _reduce_tile(
    tile: Array, recurrence: Recurrence, rows: _PointChunk, columns: _PointChunk, to_points: Array, out: Array
) -> None:
    """Accumulate the point distances in `tile` into the cluster distances in `out`."""
    first = 0
    while first < len(tile):
        to_clusters = out[rows.cluster[first]]
        first = _fold_cluster(tile, recurrence, rows, first, get_initial_total(recurrence), to_points)
        for column in range(len(to_points)):
            other = unsigned(columns.cluster[column])
            to_clusters[other] = accumulate_pair(
                recurrence, to_clusters[other], to_points[column], columns.fraction[column]
            )


@inline
def _fold_cluster(
    tile: Array, recurrence: Recurrence, rows: _PointChunk, first: int, initial_total: float, out: Array
) -> int:
    """Reduce the rows of the cluster that starts at row `first` into `out`, and return the next cluster's first row."""
    for column in range(len(out)):
        out[column] = initial_total
    row = first
    while row < len(tile) and rows.cluster[row] == rows.cluster[first]:
        values, fraction = tile[row], rows.fraction[row]
        for column in range(len(out)):
            out[column] = accumulate_pair(recurrence, out[column], values[column], fraction)
        row += 1
    return row


def _reduce_by_bounds(
    vectors: Vectors, recurrence: Recurrence, rows: _PointChunk, columns: _PointChunk, out: Array
) -> None:
    """Do `_reduce_tile` for a maximum, computing exact distances only for pairs that may attain it."""
    left, right = vectors.build_left_factor(rows.points), vectors.build_right_factor(columns.points)
    bounds, max_error = left @ right.T, vectors.compute_max_error(left, right)
    _compute_extreme_distances(
        bounds, max_error, -np.inf, vectors, recurrence, rows, columns, np.empty(len(columns.points)), out
    )


@lean_kernel
def _compute_extreme_distances(
    bounds: Array,
    max_error: float,
    initial_total: float,
    vectors: Vectors,
    recurrence: Recurrence,
    rows: _PointChunk,
    columns: _PointChunk,
    column_extremes: Array,
    out: Array,
) -> None:
    """Accumulate the exact distance of each pair whose bound is within `max_error` of its clusters' extreme bound.

    No squared distance exceeds its bound by more than `max_error`, so these pairs include the extreme pair.
    """
    first = 0
    while first < len(bounds):
        stop = _fold_cluster(bounds, recurrence, rows, first, initial_total, column_extremes)
        column_start = 0
        while column_start < len(column_extremes):
            a, b = rows.cluster[first], columns.cluster[column_start]
            extreme, column_stop = initial_total, column_start
            while column_stop < len(column_extremes) and columns.cluster[column_stop] == b:
                extreme = accumulate_pair(recurrence, extreme, column_extremes[column_stop], 1.0)
                column_stop += 1
            for column in range(column_start, column_stop):
                if abs(column_extremes[column] - extreme) <= max_error:
                    for row in range(first, stop):
                        if abs(bounds[row, column] - extreme) <= max_error:
                            distance = compute_distance(vectors, rows.points[row], columns.points[column])
                            out[a, b] = accumulate_pair(recurrence, out[a, b], distance, 1.0)
            column_start = column_stop
        first = stop


def build_condensed_matrix(tiling: Tiling) -> Array:
    """Return the condensed matrix of a tiling."""
    size = len(tiling.shift)
    out, origins = np.empty(size * (size - 1) // 2), condensed.compute_origins(size)

    def fill_tile(rows: slice, columns: slice) -> None:
        _copy_tile(tiling.compute_tile(rows, columns), rows.start, columns.start, tiling.shift, origins, out)

    for_each_tile("Measuring dissimilarities", tiling.operation_count, tiling.blocks, fill_tile, updates_blocks=False)
    return out


@lean_kernel
def _copy_tile(tile: Array, first_row: int, first_column: int, shift: Array, origins: Array, out: Array) -> None:
    for index in range(len(tile)):
        row = first_row + index
        start = max(row + 1 - first_column, 0)
        entries, shifts, values = (
            out[origins[row] + first_column + start :],
            shift[first_column + start :],
            tile[index, start:],
        )
        for column in range(len(values)):
            entries[column] = values[column] + (shifts[column] + shift[row])
