"""Choose the algorithm for a linkage and a space, and run it.

The choice never depends on available memory, so the same input breaks ties the same way on every machine.
"""

import math
from collections.abc import Callable

import numpy as np

from klados.distance.kernels.products import Vectors
from klados.distance.spaces.base import Space
from klados.distance.spaces.scaling import MatrixReader, PlainMatrix, Scale
from klados.errors import InputError
from klados.methods.hierarchy.linkage import passes
from klados.methods.hierarchy.linkage.boruvka import build_boruvka_tree
from klados.methods.hierarchy.linkage.center_passes import run_center_passes
from klados.methods.hierarchy.linkage.center_store import merge_centers
from klados.methods.hierarchy.linkage.cluster_distance import CenterDistance
from klados.methods.hierarchy.linkage.clusters import Clusters
from klados.methods.hierarchy.linkage.core_distances import compute_core_distances
from klados.methods.hierarchy.linkage.linkages import Linkage
from klados.methods.hierarchy.linkage.matrix_boruvka import build_matrix_tree
from klados.methods.hierarchy.linkage.matrix_rounds import merge_in_rounds
from klados.methods.hierarchy.linkage.matrix_store import merge_matrix
from klados.methods.hierarchy.linkage.merges import Merges
from klados.methods.hierarchy.linkage.prim import build_prim_tree
from klados.methods.hierarchy.linkage.recomputation import recompute_low_heights
from klados.methods.hierarchy.linkage.spanning_passes import run_spanning_passes
from klados.methods.hierarchy.linkage.spanning_tree import SpanningTree
from klados.methods.hierarchy.linkage.tilings import build_condensed_matrix
from klados.runtime.arrays import Array
from klados.runtime.jobs import reuse_workers
from klados.runtime.resources import check_memory, create_row_limit_hint

type Algorithm = Callable[[Space, Array, Linkage], Merges]
type SpanningAlgorithm = Callable[[Space, Array, int], SpanningTree]  # takes the weights and `min_samples`

_MAX_NARROW_COLUMNS = 20
_MIN_VERY_WIDE_COLUMNS = 500
# Up to these row counts, a matrix is fastest.
_KD_TREE_ROW_THRESHOLD = 400
_PASS_ROW_THRESHOLD, _WIDE_PASS_ROW_THRESHOLD = 3_000, 2_500
_MATRIX_FREE_ROW_THRESHOLD = 12_000

_MAX_MATRIX_CENTERS = 25_000  # if stalled passes leave more centres, they are merged on a k-d tree
_TYPICAL_PASS_REDUCTION = 2  # one pass usually divides the cluster count by at least this
# Memory needed to merge on a matrix, as a multiple of the matrix's size in float64.
_OWNED_MEMORY_FACTOR = 1.7  # the matrix and the typical working memory
_BORROWED_MEMORY_FACTOR = 1.2  # working memory only, when the matrix is the caller's and is read-only
_MEMORY_FACTOR_MARGIN = 0.5  # for reserved memory and unusual data, when suggesting a row count that fits
_MEMORY_HINT = (
    "Single linkage needs no matrix, and ward, average and complete seldom need a large one, if they are given the "
    "table itself. For categories, use kmodes or kprototypes."
)


def merge_points(space: Space, weights: Array, linkage: Linkage) -> Merges:
    """Return all merges, in order and with output heights. `weights` must be positive."""
    if len(space) < 2:
        return Merges.from_capacity(0)
    with reuse_workers():
        merges = choose_algorithm(space, linkage)(space, weights, linkage)
    _check_heights(merges.heights, linkage)
    if linkage.is_monotonic:  # rounding may have left a height slightly below the previous one
        return Merges(merges.pairs, np.maximum.accumulate(merges.heights))
    return merges


def find_spanning_tree(space: Space, weights: Array, linkage: Linkage) -> SpanningTree:
    """Return the minimum spanning tree for `linkage.min_samples`, in edge order. `weights` must be positive."""
    if len(space) < 2:
        return SpanningTree(*Merges.from_capacity(0), np.zeros(len(space)))
    tree = choose_spanning_algorithm(space)(space, weights, linkage.min_samples)
    _check_heights(tree.lengths, linkage)
    _check_heights(tree.core_distances, linkage)
    return tree.sort_edges()


def _check_heights(heights: Array, linkage: Linkage) -> None:
    if not np.isfinite(heights).all():
        raise InputError(
            f"The {linkage.name} linkage gave a height that is not a finite number. "
            "Rescale the columns or, for a custom linkage, check its formula."
        )


def _count_columns(space: Space) -> float:
    points = space.get_formula_rows()
    return math.inf if points is None else int(points.rows.shape[1])


def choose_spanning_algorithm(space: Space) -> SpanningAlgorithm:
    """Return the fastest algorithm for a minimum spanning tree."""
    size, column_count = len(space), _count_columns(space)
    if column_count <= _MAX_NARROW_COLUMNS:
        # The row count at which a k-d tree becomes faster doubles with every two columns, up to ten columns.
        is_large = size > _KD_TREE_ROW_THRESHOLD * 2 ** min(column_count / 2, 5)
        return run_boruvka if space.is_euclidean and is_large else run_prim
    if size > _PASS_ROW_THRESHOLD and space.has_pair_rows:
        return run_spanning_passes
    return run_prim if size > _MATRIX_FREE_ROW_THRESHOLD and not space.is_stored else run_matrix_boruvka


def choose_algorithm(space: Space, linkage: Linkage) -> Algorithm:
    """Return the fastest algorithm that applies."""
    if linkage.depends_on == "nearest pair":
        return run_single_linkage
    size, is_narrow = len(space), _count_columns(space) <= _MAX_NARROW_COLUMNS
    is_very_wide_ward = linkage.is_ward and space.operations_per_pair >= _MIN_VERY_WIDE_COLUMNS
    pass_threshold = _WIDE_PASS_ROW_THRESHOLD if is_very_wide_ward else _PASS_ROW_THRESHOLD
    can_use_passes = size > pass_threshold and space.has_pair_rows
    if linkage.is_center_based and space.is_euclidean and is_narrow and size > _KD_TREE_ROW_THRESHOLD:
        return run_center_search
    if can_use_passes and (linkage.uses_all_pairs or linkage.is_ward):
        return run_neighbor_passes
    if linkage.is_center_based and space.is_euclidean and size > _MATRIX_FREE_ROW_THRESHOLD:
        return run_center_search
    return run_matrix_search


def run_single_linkage(space: Space, weights: Array, linkage: Linkage) -> Merges:
    """Merge along the sorted edges of the minimum spanning tree."""
    return find_spanning_tree(space, weights, linkage).to_merges()


def run_prim(space: Space, weights: Array, min_samples: int) -> SpanningTree:
    """Run Prim's algorithm, computing each distance on demand."""
    return build_prim_tree(space, compute_core_distances(space, weights, min_samples))


def run_matrix_boruvka(space: Space, weights: Array, min_samples: int) -> SpanningTree:
    """Run Borůvka's algorithm on the matrix of all pairs, which is built unless the space already holds it."""
    matrix_space = space.to_matrix_space(_MEMORY_HINT)
    return build_matrix_tree(matrix_space.matrix, compute_core_distances(matrix_space, weights, min_samples))


def run_boruvka(space: Space, weights: Array, min_samples: int) -> SpanningTree:
    """Run Borůvka's algorithm on the coordinates of a Euclidean space."""
    coordinates, scale = space.compute_scaled_coordinates(1.0)
    pairs, *squares = build_boruvka_tree(coordinates, weights, min_samples)
    return SpanningTree(pairs, *(scale.unscale_values(np.sqrt(values)) for values in squares))


def run_center_search(space: Space, weights: Array, linkage: Linkage) -> Merges:
    """Run the generic algorithm on the centres of the clusters in a Euclidean space."""
    coordinates, scale = space.compute_scaled_coordinates(weights.sum())
    merges = merge_centers(coordinates, linkage.recurrence, weights, linkage.is_reducible)
    recompute_low_heights(merges, coordinates, linkage.recurrence, weights)
    return _convert_to_output_heights(merges, linkage, weights, scale)


def run_matrix_search(space: Space, weights: Array, linkage: Linkage) -> Merges:
    """Merge on the matrix of all pairs, which is built unless the space already holds it."""
    size = len(space)
    is_borrowed = space.get_stored_matrix() is not None
    if is_borrowed:
        _require_matrix(size, _BORROWED_MEMORY_FACTOR, f"Merging {size:,} rows")
    else:
        _require_matrix(size, _OWNED_MEMORY_FACTOR, f"A matrix of dissimilarities between {size:,} rows")
    matrix_space = space.to_matrix_space(_MEMORY_HINT)
    if not linkage.is_center_based:
        return _merge_on_matrix(
            PlainMatrix(matrix_space.matrix), linkage, Clusters.from_weights(weights), may_overwrite=not is_borrowed
        )
    squares, scale = matrix_space.get_scaled_squares(weights.sum())
    merges = _merge_on_matrix(squares, linkage, Clusters.from_weights(weights), may_overwrite=not is_borrowed)
    return _convert_to_output_heights(merges, linkage, weights, scale)


def run_neighbor_passes(space: Space, weights: Array, linkage: Linkage) -> Merges:
    """Make the low merges from neighbour lists, and the others on the matrix of the remaining clusters."""
    vectors = space.create_vectors(weights.sum())
    # Centres suffice for Ward on Euclidean distances (`root`), and for average linkage on squared ones.
    if vectors is not None and (linkage.is_ward if vectors.root else linkage.is_average):
        return _merge_by_center_passes(vectors, weights, linkage)
    # The matrix is allocated last, so check its memory now, before the slow passes.
    remaining_count = min(len(space) // _TYPICAL_PASS_REDUCTION, passes.get_target_cluster_count(space))
    _require_matrix(remaining_count, _OWNED_MEMORY_FACTOR, f"The {linkage.name} linkage of {len(space):,} rows")
    if not linkage.is_ward:
        return _merge_remaining(passes.run_pairwise_passes(space, linkage, weights, 0.0), linkage)
    scale = space.choose_squaring_scale(weights.sum())
    merges = _merge_remaining(passes.run_pairwise_passes(space, linkage, weights, scale.multiplier), linkage)
    return _convert_to_output_heights(merges, linkage, weights, scale)


def _merge_by_center_passes(vectors: Vectors, weights: Array, linkage: Linkage) -> Merges:
    cluster_distance = CenterDistance.from_vectors(vectors, adds_variances=not linkage.is_ward)
    state = run_center_passes(cluster_distance, linkage, weights)
    if not linkage.is_ward:
        pairs, squares = _merge_remaining(state, linkage)
        return Merges(pairs, vectors.convert_squares(squares))
    if len(state.representatives) > _MAX_MATRIX_CENTERS:
        upper_merges = merge_centers(
            cluster_distance.vectors.compute_coordinates(state.representatives),
            linkage.recurrence,
            state.weights,
            reducible=True,
        )
        merges = Merges.from_batches([state.merges, upper_merges.map_indices(state.representatives)]).sort_by_height()
    else:
        merges = _merge_remaining(state, linkage)
    return _convert_to_output_heights(merges, linkage, weights, Scale(vectors.multiplier, vectors.factor))


def _merge_remaining(state: passes.PartialLinkage, linkage: Linkage) -> Merges:
    """Merge the clusters that remain after the passes, and return all merges in order."""
    if len(state.representatives) == 1:
        return state.merges.sort_by_height()
    # The reduction for a smaller input is unknown, so the suggested row count assumes none.
    row_count = len(state.representatives) + len(state.merges.heights)
    _require_matrix(
        len(state.representatives), _OWNED_MEMORY_FACTOR, f"The {linkage.name} linkage of {row_count:,} rows"
    )
    upper_merges = _merge_on_matrix(
        PlainMatrix(build_condensed_matrix(state.tiling)),
        linkage,
        Clusters.from_weights(state.weights),
        may_overwrite=True,
    )
    return Merges.from_batches([state.merges, upper_merges.map_indices(state.representatives)]).sort_by_height()


def _require_matrix(size: int, memory_factor: float, purpose: str) -> None:
    """Raise TooLargeError if merging `size` clusters on a matrix needs too much memory, with a row count that fits."""
    format_hint = create_row_limit_hint(size, _MEMORY_HINT)
    safety_factor = memory_factor / (memory_factor + _MEMORY_FACTOR_MARGIN)
    check_memory(
        memory_factor * _compute_matrix_bytes(size),
        purpose,
        lambda available_fraction: format_hint(available_fraction * safety_factor),
    )


def _compute_matrix_bytes(size: int) -> int:
    return 8 * size * (size - 1) // 2


def _merge_on_matrix(matrix: MatrixReader, linkage: Linkage, clusters: Clusters, may_overwrite: bool) -> Merges:
    """Merge all `clusters` on `matrix`. Only `merge_in_rounds` may overwrite it, and only if it is large."""
    if linkage.is_reducible:
        return merge_in_rounds(matrix, linkage.recurrence, clusters, may_overwrite)
    return merge_matrix(matrix, linkage.recurrence, clusters)


def _convert_to_output_heights(merges: Merges, linkage: Linkage, weights: Array, scale: Scale) -> Merges:
    """Convert criteria in scaled squared distances to output heights.

    Negative criteria, from rounding or from a non-Euclidean matrix, become 0.
    """
    with np.errstate(over="ignore"):
        heights = linkage.to_heights(np.maximum(merges.heights, 0), weights.sum())
    return Merges(merges.pairs, scale.unscale_values(heights, linkage.power))
