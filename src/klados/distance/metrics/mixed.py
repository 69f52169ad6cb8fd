"""`mixed`, the default metric of a table with categories, flags or missing values. It is Euclidean.

A number or an ordinal code becomes a z-score, and a category one 0/1 indicator for each level. Two z-scores differ by
√2 on average, and so do two levels, so a mismatch counts as one typical difference however rare its level is. A
missing value is imputed from the row's other columns. On complete numbers the result is `standardized`.

Any category splits the rows cleanly, even a coin flip, whereas real groups show in several columns. So a category's
weight also rises with its association to the other columns.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from klados.data.imputation import fit_loadings, impute_missing
from klados.data.moments import Moments
from klados.data.one_hot import OneHotEmbedding, expand_one_hot
from klados.distance.kernels import formulas
from klados.distance.metrics.definition import MetricFitContext, MetricKernel, metric
from klados.errors import check_invariant
from klados.runtime.arrays import Array, has_shape
from klados.runtime.blas import limit_blas_threads
from klados.runtime.reductions import map_row_chunks, reduce_rows
from klados.runtime.resources import check_memory

NAME = "mixed"
FLAG_DEVIATIONS = "flag_deviations"  # an optional statistic: by column, a divisor to use if positive
HAS_IMPUTED_VALUES = "has_imputed_values"

_BYTES_PER_COORDINATE = 40  # the points, and the temporaries of relevance and imputation
_MAX_INDICATORS_PER_COLUMN = 100  # rarer levels get none, and so match each other
_MIN_ROWS_FOR_LOADINGS = 5  # the loadings of a rarer level would be the values of its rows
_INDEPENDENT_WEIGHT, _ASSOCIATED_WEIGHT = 0.25, 1.5
_MIDPOINT_ASSOCIATION = 0.05  # at which a category's weight is halfway between those
_EMBEDDING_FIELDS = "coordinate_columns", "coordinate_levels", "coordinate_scales", "coordinate_means"

type _Coordinate = tuple[int, float, float, float]  # the fields of `OneHotEmbedding`


@metric("anything", obeys_triangle=True)
def mixed(context: MetricFitContext, unit_variance: bool = True) -> MetricKernel:
    if "loadings" not in context.statistics:
        context.statistics |= _fit_statistics(context, unit_variance)
    embedding = get_embedding(context.statistics)
    max_codes, loadings = context.statistics["max_codes"], context.statistics["loadings"]
    check_invariant(
        has_shape(max_codes, np.float64, len(context.names)) and loadings.shape[:-1] == embedding.mean.shape
    )

    def transform(values: Array) -> Array:
        known_values = np.where(values > max_codes, np.nan, values)  # an unseen level is as a missing one
        return impute_missing(_embed_rows(embedding, known_values), loadings)

    return MetricKernel(formulas.Squares(), transform)


def get_embedding(statistics: Mapping[str, Array]) -> OneHotEmbedding:
    """Return the embedding of a fitted `mixed` metric, whose points are its coordinates."""
    columns, levels, scales, means = (statistics[name] for name in _EMBEDDING_FIELDS)
    embedding = OneHotEmbedding(columns.astype(np.int64), levels, scales, means)
    embedding.validate_fields()
    return embedding


def _embed_rows(embedding: OneHotEmbedding, values: Array) -> Array:
    """Return the centred coordinates of `values`, with NaN for a missing one."""
    points = expand_one_hot(values, embedding.column, embedding.level)
    points -= embedding.mean
    points *= embedding.scale
    return points


def _fit_statistics(context: MetricFitContext, unit_variance: bool) -> dict[str, Array]:
    values = context.values
    weights = np.ones(len(values)) if context.sample_weights is None else context.sample_weights
    flag_deviations = context.statistics.get(FLAG_DEVIATIONS, np.zeros(values.shape[1]))
    coordinates = list(_iterate_coordinates(context, weights, flag_deviations)) or [(0, np.nan, 0, 0)]
    embedding = get_embedding(dict(zip(_EMBEDDING_FIELDS, np.array(coordinates, np.float64).T.copy())))
    purpose = f"The metric mixed, with {len(coordinates):,} coordinates for {len(values):,} rows,"
    check_memory(_BYTES_PER_COORDINATE * len(values) * len(coordinates), purpose, "Use gower, or kprototypes.")
    points = np.empty((len(values), len(coordinates)))
    map_row_chunks(lambda rows: np.copyto(points[rows], _embed_rows(embedding, values[rows])), *points.shape, cost=8)

    is_indicator = ~np.isnan(embedding.level)
    is_category = is_indicator | (flag_deviations[embedding.column] > 0)
    relevance = _compute_relevance(points, weights, embedding.column, is_category)
    factors = np.sqrt(context.weights[embedding.column] * relevance)
    if not unit_variance:
        factors /= np.where(is_category | (embedding.scale == 0), 1, embedding.scale)
    embedding = replace(embedding, scale=embedding.scale * factors)

    # Complete rows get loadings too, for the rows of weight 0 and for new ones.
    level_counts = np.minimum(embedding.mean, 1 - embedding.mean) * weights.sum()
    points *= np.where(is_indicator & (level_counts < _MIN_ROWS_FOR_LOADINGS - 0.5), 0, factors)
    loadings, has_missing = fit_loadings(points, weights), np.asarray(np.isnan(values).any())
    is_numeric = np.array([kind in ("numeric", "ordinal") for kind in context.kinds])
    fields = embedding.column, embedding.level, embedding.scale, embedding.mean
    max_codes = np.where(is_numeric, np.inf, reduce_rows(np.fmax, values))
    return dict(zip(_EMBEDDING_FIELDS, fields)) | {
        "loadings": loadings,
        "max_codes": max_codes,
        HAS_IMPUTED_VALUES: has_missing,
    }


def _iterate_coordinates(context: MetricFitContext, weights: Array, flag_deviations: Array) -> Iterator[_Coordinate]:
    """Yield the coordinates of each column in turn, for a column weight of 1. A constant column has none."""
    moments = Moments.from_matrix(context.values, context.sample_weights)
    deviations = moments.compute_sample_deviation()
    deviations, means = np.where(flag_deviations > 0, flag_deviations, deviations), moments.mean
    for index in np.flatnonzero(moments.significant_deviation > 1e-300).tolist():
        kind, column = context.kinds[index], context.values[:, index]
        if kind != "numeric":
            is_known = ~np.isnan(column)
            counts = np.bincount(column[is_known].astype(np.int64), weights[is_known])
            is_binary = np.count_nonzero(counts) == 2
        if kind == "numeric" or (kind == "ordinal" and not is_binary):
            yield index, np.nan, 1 / deviations[index], means[index]
        elif is_binary:  # one indicator of twice the weight stands for both levels
            yield index, len(counts) - 1, 2**0.5, counts[-1] / counts.sum()
        else:
            yield from ((index, code, 1, counts[code] / counts.sum()) for code in _select_codes(counts))


def _select_codes(counts: Array) -> Array:
    """Return the codes that get an indicator. Equally frequent levels are all kept or all dropped."""
    threshold = np.sort(counts)[-_MAX_INDICATORS_PER_COLUMN - 1] if len(counts) > _MAX_INDICATORS_PER_COLUMN else 0
    return np.flatnonzero(counts > threshold)


def _compute_relevance(points: Array, weights: Array, columns: Array, is_category: Array) -> Array:
    """Return a weight for each coordinate: 1 for a number, and for a category a function of its association.

    The association is the column's squared covariances with all other columns, less their expectation under
    independence, divided by its variance. For a binary column it is the variance of the others that it explains.
    """
    relevance = np.ones(len(columns))
    if not is_category.any() or columns[0] == columns[-1]:
        return relevance
    rows = points * np.sqrt(weights / weights.sum())[:, None]
    rows[np.isnan(rows)] = 0
    variances = np.einsum("ij,ij->j", rows, rows)
    with limit_blas_threads(np.inf):  # the rounding must not depend on the number of threads
        if len(rows) < len(columns):  # the smaller Gram matrix gives the same sums
            squares = np.einsum("ij,ij->j", rows @ rows.T @ rows, rows)
        else:
            squares = np.square(rows.T @ rows).sum(axis=0)
        for column in np.unique(columns[is_category]):
            block = slice(*np.searchsorted(columns, [column, column + 1]))
            variance = variances[block].sum()
            cross_squares = squares[block].sum() - np.square(rows[:, block].T @ rows[:, block]).sum()
            association = max(cross_squares / variance - (variances.sum() - variance) / weights.sum(), 0)
            share = association / (association + _MIDPOINT_ASSOCIATION)
            relevance[block] = _INDEPENDENT_WEIGHT + (_ASSOCIATED_WEIGHT - _INDEPENDENT_WEIGHT) * share
    return relevance
