"""`estimate_support`: the AU and BP of each merge of a tree."""

from contextlib import nullcontext
from threading import Lock

import numpy as np

from klados.core.disclosure import require_saved
from klados.core.dissimilarity import Dissimilarity
from klados.data.adapters.sources import Data
from klados.data.adapters.sparse import is_sparse
from klados.data.coverage import RowCoverage
from klados.data.rows import Frame
from klados.data.spatial.rasters import flatten_raster
from klados.distance.fitted_metric import Metric
from klados.distance.resampling import ColumnResampler
from klados.errors import InputError, format_count, validate_integer, warn_caller
from klados.methods.hierarchy.agglomerate import resolve_tree_linkage
from klados.methods.hierarchy.linkage.building import ResolvedLinkage
from klados.methods.hierarchy.support.multiscale import fit_multiscale
from klados.methods.hierarchy.support.recovery import TreeRebuilder
from klados.methods.hierarchy.support.table import DEFAULT_RESAMPLE_COUNT
from klados.methods.hierarchy.tree import Tree
from klados.runtime.arrays import Array, find_first_true
from klados.runtime.blas import limit_blas_threads
from klados.runtime.jobs import Job, split_into_slices

_SCALES_IN_TENTHS = np.arange(5, 15)
_MIN_COLUMN_COUNT = 10  # with fewer, some scales draw the same number of columns
_MIN_RESAMPLE_COUNT = 2  # with one, every fraction is 0 or 1
_MAX_DISCARDED_FRACTION = 0.1  # of the resamples, without a warning
_OPERATIONS_PER_TREE = 10_000  # the fixed overhead
_MIN_PARALLEL_OPERATIONS = 500_000  # a smaller resample holds the GIL for most of its time, so threads only contend
_RELATIVE_TOLERANCE = 1e-6


def estimate_support(data: Data, tree: Tree, n_resamples: int = DEFAULT_RESAMPLE_COUNT, *, seed: int = 0) -> Frame:
    """Measure how strongly the columns support each merge, by the multiscale bootstrap (Shimodaira, 2004).

    The columns are resampled with replacement at ten scales, from 0.5 to 1.4 times their number. Each resample is
    clustered with the tree's metric, linkage, weights and connectivity.

    Args:
        data: The table that the tree was built from, with at least 10 clustered columns.
        tree: A result of `agglomerate`.
        n_resamples: The number of resamples at each scale.
        seed: The random seed of the resamples.

    Returns:
        A table with a row for each merge, in order, with its `level` and `size`. `bp` is the bootstrap probability
        that its rows form a cluster, `au` is the approximately unbiased p-value, and `au_se` is the standard error of
        `au`. They are missing for a merge that attaches rows of weight 0, or joins components of a graph.

    Examples:
        >>> rows = [[0, 1] * 5, [1, 0] * 5, [8, 9] * 5, [9, 8] * 5]
        >>> kl.estimate_support(rows, kl.agglomerate(rows), n_resamples=10)["au"].to_list()
        [1.0, 1.0, 1.0]
    """
    n_resamples = validate_integer("n_resamples", n_resamples, _MIN_RESAMPLE_COUNT)
    seed, metric = validate_integer("seed", seed, 0), _get_resampled_metric(data, tree)
    method = resolve_tree_linkage(tree)
    with limit_blas_threads(np.inf), method.open_linkage(len(tree)) as linkage:
        resampler = ColumnResampler.from_values(metric, _extract_leaf_values(data, tree, metric), tree.leaves)
        if resampler.source_count < _MIN_COLUMN_COUNT:
            raise InputError(
                f"Branch support resamples the columns and needs at least {_MIN_COLUMN_COUNT}, but the tree was built "
                f"on {resampler.source_count}. To resample the rows instead, use stability."
            )
        # A row of weight 0 affects no other merge, unless it is a node of a graph.
        is_included = np.ones(len(tree), bool) if tree.weights is None or tree.edges is not None else tree.weights > 0
        method = ResolvedLinkage(linkage, lambda _: nullcontext(linkage))
        rebuilder = TreeRebuilder.from_leaves(tree, method, resampler, is_included)
        draw_counts = resampler.source_count * _SCALES_IN_TENTHS // 10
        counts, resample_counts = _count_recoveries(rebuilder, draw_counts, n_resamples, seed)
    _check_resample_counts(resample_counts, n_resamples, metric)
    counts[-1:] = resample_counts  # the root is a cluster of every tree
    fit = fit_multiscale(counts, resample_counts, draw_counts / resampler.source_count)
    levels = np.arange(1, len(tree))
    is_defined = rebuilder.is_comparable & (levels <= len(tree) - tree.islands)
    estimates = {name: np.where(is_defined, values, np.nan) for name, values in fit._asdict().items()}
    return tree.rows.build_frame({"level": levels, "size": tree.layout.size[len(tree) :].copy(), **estimates})


def _get_resampled_metric(data: Data, tree: Tree) -> Metric:
    """Return the metric of `tree`. Raise InputError if it has no columns that can be resampled."""
    if not isinstance(tree, Tree):
        raise InputError(f"tree must be a Tree, got {type(tree).__name__}. Pass the result of agglomerate.")
    if isinstance(data, Dissimilarity):
        raise InputError("data is a Dissimilarity, which has no columns to resample. Pass the table itself.")
    if tree.fitted_metric is None:
        raise InputError(
            "tree was built from a precomputed matrix, which has no columns to resample. Build it from the table."
        )
    if tree.fitted_metric.schema.transform is not None:
        raise InputError(
            "tree was built on ordination axes, which are not a sample of columns. Build it from the table itself."
        )
    if tree.metric == "geographic":
        raise InputError("tree has metric='geographic', whose longitude and latitude are not a sample of columns.")
    tree.require_level(0)
    return tree.fitted_metric


def _extract_leaf_values(data: Data, tree: Tree, metric: Metric) -> Array:
    """Return the leaves' rows of `data` as `metric` reads them. Raise InputError unless they give the tree's points."""
    hint = "Pass the table that the tree was built from, with its rows in the same order."
    points, is_leaf = require_saved(tree.points, "the rows' values"), tree.get_coverage().is_known
    if tree.raster is not None:
        data, is_leaf = flatten_raster(data)[0], is_leaf[tree.raster.mask.ravel()]
    try:
        table = metric.schema.conform(data)
        if table.rows.count != len(is_leaf):
            raise InputError(f"It has {format_count(table.rows.count, 'row')}, not {len(is_leaf):,}. {hint}")
        values = metric.extract_values(RowCoverage(is_leaf).select_known_rows(table))
    except InputError as error:
        raise InputError(f"data does not match tree. {error}") from None
    if (is_different := _find_different_rows(metric.transform_rows(values), points)).any():
        row = tree.rows.format_row(int(tree.leaf_rows[find_first_true(is_different)]))
        raise InputError(f"data does not match tree: row {row} has other values. {hint}")
    return values


def _find_different_rows(points: Array, expected_points: Array) -> Array:
    """Return a mask of the rows that differ by more than rounding."""
    if is_sparse(points):
        differences = abs(points.astype(np.float64) - expected_points.astype(np.float64)).sum(axis=1)
        return np.ravel(differences > _RELATIVE_TOLERANCE * abs(expected_points).sum(axis=1))
    if points.dtype.kind != "f":
        return np.asarray((points != expected_points).any(axis=1))
    tolerances = _RELATIVE_TOLERANCE * np.nan_to_num(np.fmax.reduce(abs(expected_points), axis=0))
    return np.asarray(~np.isclose(points, expected_points, 0, tolerances, equal_nan=True).all(axis=1))


def _count_recoveries(rebuilder: TreeRebuilder, draw_counts: Array, n_resamples: int, seed: int) -> tuple[Array, Array]:
    """Return the recovery counts by merge and scale, and the number of resamples that gave a tree at each scale."""
    resampler, scale_count = rebuilder.resampler, len(draw_counts)
    recovery_counts = np.zeros((scale_count, len(rebuilder.merge_keys)), np.int64)
    resample_counts, lock = np.zeros(scale_count, np.int64), Lock()

    def run_batch(batch: slice) -> None:
        indices = range(batch.start, batch.stop)
        counts = np.empty((len(indices), len(resampler.sources)))
        for index, out in zip(indices, counts):
            out[:] = resampler.draw_counts(np.random.default_rng([seed, index]), draw_counts[index % scale_count])
        for index, column_counts, matrix in zip(indices, counts, resampler.compute_matrices(counts)):
            if (is_recovered := job.raise_if_stopped(rebuilder.find_recovered_merges(column_counts, matrix))) is None:
                continue
            with lock:  # integer sums do not depend on the order of the batches
                recovery_counts[index % scale_count] += is_recovered
                resample_counts[index % scale_count] += 1

    total_count = scale_count * n_resamples
    operations_per_resample = resampler.rows.count**2 * len(resampler.sources) + _OPERATIONS_PER_TREE
    job = Job("Resampling", total_count * operations_per_resample)
    batches = split_into_slices(total_count, resampler.batch_size)
    is_serial = operations_per_resample < _MIN_PARALLEL_OPERATIONS
    job.map(run_batch, batches, [[], *([index] for index in range(len(batches) - 1))] if is_serial else None)
    return recovery_counts.T, resample_counts


def _check_resample_counts(resample_counts: Array, n_resamples: int, metric: Metric) -> None:
    """Warn if many resamples were discarded, and raise InputError if all at one scale were."""
    discarded_fraction = 1 - resample_counts.mean() / n_resamples
    message = (
        f"{discarded_fraction:.0%} of the resamples were discarded, since two rows shared too few columns for the "
        f"metric {metric.name}. Drop the rows with the most missing values, or impute them."
    )
    if not resample_counts.all():
        raise InputError(message)
    if discarded_fraction > _MAX_DISCARDED_FRACTION:
        warn_caller(UserWarning(message))
