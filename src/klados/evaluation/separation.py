"""Internal validity indices: silhouette widths and the Calinski-Harabasz index.

Both derive from each row's sum of distances to each cluster, which is accumulated block by block, so neither stores a
distance matrix. Labels range from 0 to k − 1.
"""

from collections.abc import Callable

import numpy as np

from klados.data.weights import has_integer_weights
from klados.distance.kernels.triangle import for_each_tile
from klados.distance.spaces.base import MIN_PRODUCT_COLUMNS, Space
from klados.runtime.arrays import Array, as_readonly
from klados.runtime.jit import inline, kernel
from klados.runtime.jobs import Job, split_into_slices

_MIN_ROWS_FOR_TILES = 4_000
_MIN_WIDE_ROWS_FOR_TILES = 1_000  # only tiles use matrix products
_MAX_STORED_SUMS = 20_000_000
_MAX_UNIVARIATE_CLUSTERS = 50  # the one-variable algorithm stores a sum for every row and cluster


def compute_silhouette_widths(space: Space, labels: Array, weights: Array | None) -> Array:
    """Return each row's silhouette width, (b − a) / max(a, b) (Rousseeuw, 1987), or 0 in a singleton cluster.

    a is the row's mean distance to the rest of its cluster, and b its minimum mean distance to another cluster. Integer
    weights are frequencies, so the rest excludes one copy of the row. With fractional weights it excludes the whole
    row.
    """
    row_weights = np.ones(len(labels)) if weights is None else weights
    cluster_weights = np.bincount(labels, row_weights)
    self_weights = np.minimum(row_weights, 1) if has_integer_weights(row_weights) else row_weights

    def compute_widths(rows: Array, sums: Array) -> Array:
        assigned_cells = np.arange(len(rows)), labels[rows]
        remaining_weights = cluster_weights[labels[rows]] - self_weights[rows]
        with np.errstate(invalid="ignore", divide="ignore"):
            a = sums[assigned_cells] / remaining_weights
            means = np.where(cluster_weights > 0, sums / cluster_weights, np.inf)
            means[assigned_cells] = np.inf
            b = means.min(axis=1)
            return np.where(remaining_weights > 0, np.nan_to_num((b - a) / np.maximum(a, b)), 0)

    has_few_clusters = len(cluster_weights) <= _MAX_UNIVARIATE_CLUSTERS
    if space.is_euclidean and space.points.shape[1] == 1 and has_few_clusters:
        return compute_widths(
            np.arange(len(labels)), _sum_univariate_distances(space.compute_coordinates()[:, 0], labels, row_weights)
        )
    widths = np.empty(len(labels))

    def store_widths(rows: Array, sums: Array) -> None:
        widths[rows] = compute_widths(rows, sums)

    _map_distance_sums(space, labels, weights, store_widths, squared=False)
    return widths


def _map_distance_sums(
    space: Space, labels: Array, weights: Array | None, callback: Callable[[Array, Array], None], *, squared: bool
) -> None:
    """Call `callback(rows, sums)` for each block of rows, with weighted distance sums indexed by (row, cluster)."""
    row_count, k = len(labels), int(labels.max()) + 1
    is_wide = space.operations_per_pair >= MIN_PRODUCT_COLUMNS
    if (
        row_count >= (_MIN_WIDE_ROWS_FOR_TILES if is_wide else _MIN_ROWS_FOR_TILES)
        and k <= min(row_count / 10, _MAX_STORED_SUMS / row_count)
        and not space.is_stored
    ):
        callback(*_sum_distances_by_tiles(space, labels, weights, squared))
        return
    cluster_order = np.argsort(labels, kind="stable")
    cluster_starts = np.searchsorted(labels[cluster_order], np.arange(labels.max() + 1))
    sorted_weights = None if weights is None else weights[cluster_order]
    # reduceat needs each cluster's columns to be contiguous. Points are sorted once; a stored matrix is faster
    # to read in its original order, so each of its blocks is permuted instead.
    is_stored = space.is_stored
    rows = np.arange(len(labels)) if is_stored else cluster_order
    if not is_stored:
        space = space.take(cluster_order)

    def sum_block(part: slice, block: Array) -> None:
        np.fill_diagonal(block[:, part], 0)  # some metrics have a non-zero self-distance
        if is_stored:
            block = block.take(cluster_order, axis=1)
        if squared:
            block = block * block
        if sorted_weights is not None:
            block = block * sorted_weights
        callback(rows[part], np.add.reduceat(block, cluster_starts, axis=1))

    space.map_blocks("Comparing the rows", space, sum_block)


def _sum_distances_by_tiles(space: Space, labels: Array, weights: Array | None, squared: bool) -> tuple[Array, Array]:
    """Return a row order and the distance sums in that order. Each pair is computed once, for both of its rows."""
    order = np.argsort(labels, kind="stable")
    clusters, sorted_weights = labels[order], np.ones(len(order)) if weights is None else weights[order]
    compute_tile, tile_size = space.prepare_tiles(order)
    sums = np.zeros((len(order), clusters[-1] + 1))

    def add_tile(tile: Array, rows: slice, columns: slice) -> None:
        present = np.arange(clusters[columns.start], clusters[columns.stop - 1] + 1)
        sums[rows, present] += tile @ ((clusters[columns, None] == present) * sorted_weights[columns, None])

    def add_tile_and_transpose(rows: slice, columns: slice) -> None:
        tile = compute_tile(rows, columns)
        if squared:
            tile *= tile
        if rows == columns:
            np.fill_diagonal(tile, 0)  # some metrics have a non-zero self-distance
        else:
            add_tile(tile.T, columns, rows)
        add_tile(tile, rows, columns)

    for_each_tile(
        "Comparing the rows",
        len(order) ** 2 / 2 * space.operations_per_pair,
        split_into_slices(len(order), tile_size),
        add_tile_and_transpose,
    )
    return order, sums


def _sum_univariate_distances(values: Array, labels: Array, weights: Array) -> Array:
    """Return the weighted distance sums by (row, cluster) for one variable, from prefix sums instead of pairs.

    From one sorted value to the next, the sum of distances to the preceding points grows by their weight times the
    spacing.
    """
    # Integer weights sum exactly, so the order of equal values matters only for fractional weights.
    order = np.argsort(values, kind=None if has_integer_weights(weights) else "stable")
    spacings = np.diff(values[order])
    sums = np.zeros((labels.max() + 1, len(values)))
    for cluster, cluster_sums in enumerate(sums):
        member_weights = np.where(labels[order] == cluster, weights[order], 0)
        cluster_sums[order[1:]] += _sum_distances_to_preceding(member_weights, spacings)
        cluster_sums[order[:-1]] += _sum_distances_to_preceding(member_weights[::-1], spacings[::-1])[::-1]
    return sums.T


def _sum_distances_to_preceding(weights: Array, spacings: Array) -> Array:
    """Return, for each sorted point except the first, its weighted sum of distances to the preceding points."""
    return np.cumsum(np.cumsum(weights)[:-1] * spacings)


def compute_calinski_harabasz(space: Space, labels: Array, counts: Array | None) -> float:
    """Return the ratio of between-cluster to within-cluster variance (Caliński and Harabasz, 1974).

    Each variance is a sum of squares divided by its degrees of freedom. The index is infinite if it is undefined.
    """
    row_weights = np.ones(len(labels)) if counts is None else counts
    cluster_weights = np.bincount(labels, row_weights)
    if (axes := space.axes) is not None:
        column_weights = 1.0 if axes.weights is None else axes.weights
        within, between = _sum_squares_from_centers(space.points, column_weights, labels, row_weights, cluster_weights)
    else:
        within, between = _sum_squares_from_pairs(space, labels, counts, cluster_weights)
    k = np.count_nonzero(cluster_weights)
    if not (within > 0 and cluster_weights.sum() > k > 1):
        return np.inf
    return float(between / (k - 1) / (within / (cluster_weights.sum() - k)))


def _sum_squares_from_pairs(
    space: Space, labels: Array, counts: Array | None, cluster_weights: Array
) -> tuple[float, float]:
    """Return the sums of squares within and between clusters, under a metric that has no centres.

    A set's sum of squares is that of the distances between its ordered pairs, divided by twice its total weight.
    """
    within_sums = np.empty(len(labels))
    total_sums = np.empty(len(labels))

    def store_sums(rows: Array, sums: Array) -> None:
        within_sums[rows] = sums[np.arange(len(rows)), labels[rows]]
        total_sums[rows] = sums.sum(axis=1)

    _map_distance_sums(space, labels, counts, store_sums, squared=True)
    row_weights = 1.0 if counts is None else counts
    within = (row_weights * (within_sums / _replace_zero_weights(cluster_weights)[labels])).sum() / 2
    overall = (row_weights * total_sums).sum() / cluster_weights.sum() / 2
    return within, overall - within


def _sum_squares_from_centers(
    points: Array, column_weights: Array | float, labels: Array, weights: Array, cluster_weights: Array
) -> tuple[float, float]:
    """Return the sums of squares within and between clusters of Euclidean points.

    Each mean is kept as an offset from an *anchor*, one of its cluster's points, so that it loses no digits far from
    the origin.
    """
    weighted_rows = np.flatnonzero(weights)
    anchor_rows = np.zeros(len(cluster_weights), int)
    anchor_rows[labels[weighted_rows]] = weighted_rows
    anchors = points[anchor_rows]
    offsets = np.zeros(anchors.shape)
    squares = np.zeros(anchors.shape)
    rows = as_readonly(points), as_readonly(labels), as_readonly(weights)
    Job("Comparing the clusters", points.size).run(
        _accumulate_scatter, *rows, _replace_zero_weights(cluster_weights), anchors, offsets, squares
    )
    centers = anchors - anchors[cluster_weights.argmax()] + offsets
    from_grand_mean = centers - np.average(centers, axis=0, weights=cluster_weights)
    within = (squares * column_weights).sum()
    between = (cluster_weights * (np.square(from_grand_mean) * column_weights).sum(axis=1)).sum()
    return within, between


def _replace_zero_weights(cluster_weights: Array) -> Array:
    """Replace zeros in `cluster_weights` with 1. The sums of such a cluster are 0, and stay 0 after division."""
    return np.where(cluster_weights > 0, cluster_weights, 1)


@kernel
def _accumulate_scatter(
    points: Array, labels: Array, weights: Array, cluster_weights: Array, anchors: Array, offsets: Array, squares: Array
) -> None:
    """Fill in, by cluster and column, the mean's offset from the anchor and the sum of squares about the mean."""
    _compute_offsets(points, labels, weights, cluster_weights, anchors, offsets)
    for row in range(len(points)):
        cluster = labels[row]
        anchor, offset, cluster_squares = anchors[cluster], offsets[cluster], squares[cluster]
        for column in range(len(offset)):
            deviation = points[row, column] - anchor[column] - offset[column]
            cluster_squares[column] += weights[row] * (deviation * deviation)


@inline
def _compute_offsets(
    points: Array, labels: Array, weights: Array, cluster_weights: Array, anchors: Array, offsets: Array
) -> None:
    for row in range(len(points)):
        cluster = labels[row]
        anchor, offset = anchors[cluster], offsets[cluster]
        for column in range(len(offset)):
            offset[column] += (points[row, column] - anchor[column]) * weights[row]
    for cluster in range(len(cluster_weights)):
        for column in range(points.shape[1]):
            offsets[cluster, column] /= cluster_weights[cluster]
