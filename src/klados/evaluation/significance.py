"""Tests of association between one column and a partition, from sums by cluster.

A *v-test* is a p-value expressed as a signed standard normal quantile. Tail probabilities are computed as logarithms,
so v-tests do not saturate.

Each test takes sums by weight and by *variance weight*, which is the square of a survey weight, and a frequency weight
itself. Their ratio scales each cluster to its own effective size (Kish, 1965). A further design effect corrects for
weights that depend on the column's values (Rao and Scott, 1981). Both factors are 1 for frequencies.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import chdtrc, fdtrc, gammaln, log_ndtr, ndtr, ndtri_exp, stdtr

from klados.data.moments import Moments
from klados.evaluation.sums import NumericStatistics, stack_columns
from klados.runtime.arrays import Array

CRITICAL_Z = 1.959963984540054  # for a two-sided p-value of 0.05
_MIN_SHARE_TEST_SIZE = 10  # below this effective size, a share is far from normally distributed
_NORMAL_APPROXIMATION_VARIANCE = (
    1e7  # above this variance, the hypergeometric distribution is normal to within rounding
)
_MIN_P_VALUE = 1e-300  # so that no p-value is 0
_MIN_DEGREES_OF_FREEDOM = 1e-9  # an effective size has rounding error
_BATCH_OFFSETS = np.arange(32)


def _divide_or_zero(numerator: Array, denominator: Array) -> Array:
    quotient: Array = numerator / np.where(denominator > 0, denominator, np.inf)
    return quotient


def compute_size_factors(weights: Array, variance_weights: Array) -> tuple[Array, Array]:
    """Return the effective number of rows per unit of weight, in each cluster and in its complement."""
    return (
        _divide_or_zero(weights, variance_weights),
        _divide_or_zero(weights.sum(axis=0) - weights, variance_weights.sum(axis=0) - variance_weights),
    )


def _compute_level_shares(counts: Array) -> Array:
    return _divide_or_zero(counts.sum(axis=0), counts.sum(axis=0).sum())


def _scale_counts(counts: Array, variance_counts: Array) -> tuple[Array, Array]:
    """Scale both cluster-by-level tables so that each cluster sums to its effective size."""
    factors = _divide_or_zero(counts.sum(axis=1), variance_counts.sum(axis=1))[:, None]
    return counts * factors, variance_counts * factors * factors


def compute_level_v_tests(counts: Array, variance_counts: Array) -> tuple[Array, Array]:
    """Return the v-test and the two-sided hypergeometric mid-p-value of each cell of a cluster-by-level table."""
    cluster_totals, level_totals = counts.sum(axis=1, keepdims=True), counts.sum(axis=0, keepdims=True)
    p, q = map(_compute_level_shares, _scale_counts(counts, variance_counts))
    variances = p * (1 - p)
    design_factors = _divide_or_zero(variances, variances + (q - p) * (1 - 2 * p))
    inside, outside = (
        factors * design_factors
        for factors in compute_size_factors(cluster_totals, variance_counts.sum(axis=1, keepdims=True))
    )
    cells = (
        inside * counts,
        inside * (cluster_totals - counts),
        outside * (level_totals - counts),
        outside * (counts.sum() - cluster_totals - level_totals + counts),
    )
    log_p = _compute_log_mid_p(*(np.rint(np.maximum(cell, 0)).ravel() for cell in cells)).reshape(counts.shape)
    signs = np.where(counts * counts.sum() > cluster_totals * level_totals, 1, -1)
    return -signs * ndtri_exp(log_p - np.log(2)) + 0.0, np.maximum(np.exp(log_p), _MIN_P_VALUE)


def _compute_log_mid_p(a: Array, b: Array, c: Array, d: Array) -> Array:
    """Return the logarithm of the two-sided mid-p-value of each 2 × 2 table [[a, b], [c, d]].

    The upper tail is summed relative to the probability of the observed table, a batch of terms at a time.
    """
    a, b, c, d = np.where(a * d < b * c, [b, a, d, c], [a, b, c, d])  # swap columns so that a is in the upper tail
    total, margins = a + b + c + d, np.array([a + b, c + d, a + c, b + d])
    log_pmf = gammaln(margins + 1).sum(axis=0) - gammaln(np.array([a, b, c, d, total]) + 1).sum(axis=0)
    variance = (margins / np.maximum(total, 1)).prod(axis=0) * total
    tail_ratio, term, step = np.zeros(len(a)), np.ones(len(a)), 0
    active = np.flatnonzero((variance < _NORMAL_APPROXIMATION_VARIANCE) & (b * c > 0))
    while len(active):
        w, x, y, z, offsets = a[active, None], b[active, None], c[active, None], d[active, None], step + _BATCH_OFFSETS
        terms = term[active, None] * np.cumprod(
            np.maximum(x - offsets, 0) * (y - offsets) / ((w + offsets + 1) * (z + offsets + 1)), axis=1
        )
        tail_ratio[active] += terms.sum(axis=1)
        term[active], step = terms[:, -1], step + len(_BATCH_OFFSETS)
        active = active[term[active] > 1e-18 * tail_ratio[active]]
    log_p = np.minimum(log_pmf + np.log1p(2 * tail_ratio), np.log(2) - 1e-15)
    log_p = np.minimum(log_p, np.log(2 - np.exp(log_p)))  # near the middle, the other tail may be the smaller
    if (is_normal := variance >= _NORMAL_APPROXIMATION_VARIANCE).any():
        z = (a * d - b * c)[is_normal] / total[is_normal] / np.sqrt(variance[is_normal])
        log_p[is_normal] = np.log(2) + log_ndtr(-z)
    return np.where(variance > 0, log_p, 0.0)


def _compute_pearson_statistic(counts: Array) -> float:
    expected = np.outer(counts.sum(axis=1), _compute_level_shares(counts))
    return float(_divide_or_zero(np.square(counts - expected), expected).sum())


def compute_chi_square(counts: Array, variance_counts: Array) -> tuple[float, int, float, float]:
    """Return Pearson's statistic over its design effect, its degrees of freedom, its p-value, and Cramér's V."""
    observed_cells = np.ix_(counts.any(axis=1), counts.any(axis=0))
    counts, variance_counts = counts[observed_cells], variance_counts[observed_cells]
    if min(counts.shape) < 2:
        return 0.0, 0, 1.0, 0.0
    cluster_df, level_df = len(counts) - 1, counts.shape[1] - 1
    effective_counts, effective_variance_counts = _scale_counts(counts, variance_counts)
    statistic = _compute_pearson_statistic(effective_counts)
    # The sum of the generalized design effects and of their squares give Satterthwaite's scaled chi-square.
    shares = _compute_level_shares(effective_counts)
    ratios = _compute_level_shares(effective_variance_counts) / shares
    effect_sum = ratios @ (1 - shares)
    squared_effect_sum = max(np.square(ratios) @ (1 - 2 * shares) + 1, effect_sum**2 / level_df)  # against rounding
    scale = effect_sum / squared_effect_sum
    p_value = chdtrc(cluster_df * effect_sum * scale, statistic * scale)
    cramers_v = np.sqrt(_compute_pearson_statistic(counts) / counts.sum() / min(cluster_df, level_df))
    return (
        float(statistic * level_df / effect_sum),
        cluster_df * level_df,
        max(float(p_value), _MIN_P_VALUE),
        float(cramers_v),
    )


def _scale_moments(moments: Moments, variance_moments: Moments, overall: Moments) -> tuple[Moments, Array]:
    """Return `moments` with the effective sizes as weights, and the root mean squared residual by variance weight."""
    if np.array_equal(moments.weight, variance_moments.weight):  # frequencies are their own effective sizes
        return moments, overall.deviation
    sizes = moments.weight * _divide_or_zero(moments.weight, variance_moments.weight)
    effective, combined = moments._replace(weight=sizes), variance_moments._replace(weight=sizes).combine_groups()
    return effective, np.hypot(combined.deviation, combined.subtract_mean(effective.combine_groups()))


def compute_mean_v_tests(columns: Mapping[int, NumericStatistics]) -> dict[int, tuple[Array, Array]]:
    """Return by column the v-test of each cluster's mean against the overall mean, and its two-sided p-value."""
    if not columns:
        return {}
    by_cluster, by_variance, _, totals = zip(*columns.values())
    moments, variance_moments, overall = map(stack_columns, (by_cluster, by_variance, totals))
    inside, outside = compute_size_factors(moments.weight, variance_moments.weight)
    other_weights = overall.weight - moments.weight
    sizes, other_sizes = inside * moments.weight, outside * other_weights
    totals = sizes + other_sizes
    precisions = _divide_or_zero(sizes, totals) * _divide_or_zero(other_sizes, totals) * np.maximum(totals - 1, 0)
    # The difference from the mean of the other clusters, in standard deviations.
    _, deviation = _scale_moments(moments, variance_moments, overall)
    other_shares = _divide_or_zero(other_weights, overall.weight)
    v = _divide_or_zero(moments.subtract_mean(overall), deviation * other_shares) * np.sqrt(precisions) + 0.0
    return dict(zip(columns, zip(v.T, np.maximum(2 * ndtr(-abs(v.T)), _MIN_P_VALUE))))


def compute_eta_squared(statistics: NumericStatistics, is_survey: bool) -> tuple[float, float]:
    """Return the between-cluster fraction of the variance, and the p-value of the one-way F test.

    The test is on the row count or, with `is_survey`, on the effective size.
    """
    moments, variance_moments, overall = statistics.moments, statistics.variance_moments, statistics.overall
    cluster_count = np.count_nonzero(moments.weight)
    if overall.sum_of_squares == 0 or cluster_count < 2:
        return 0.0, 1.0
    eta_squared = float(1 - moments.sum_of_squares.sum() / overall.sum_of_squares)
    effective, deviation = _scale_moments(moments, variance_moments, overall)
    within_df = (effective.weight.sum() if is_survey else statistics.row_count) - cluster_count
    if within_df <= _MIN_DEGREES_OF_FREEDOM:
        return eta_squared, 1.0
    combined = overall if effective is moments else effective.combine_groups()
    within = effective.sum_of_squares.sum()
    between = max(combined.sum_of_squares - within, 0) * _divide_or_zero(combined.deviation, deviation) ** 2
    f_statistic = between / (cluster_count - 1) / (within / within_df) if within else np.inf
    return eta_squared, max(float(fdtrc(cluster_count - 1, within_df, f_statistic)), _MIN_P_VALUE)


def compare_shares(shares: Array, sizes: Array) -> Array:
    """Return whether each cluster's share exceeds each other's, by the pooled two-sided z-test at 5% on `sizes`."""
    is_tested = sizes >= _MIN_SHARE_TEST_SIZE - _MIN_DEGREES_OF_FREEDOM
    shares, sizes = np.where(is_tested, shares, np.nan), np.where(is_tested, sizes, 1)
    pooled = np.clip(np.add.outer(shares * sizes, shares * sizes) / np.add.outer(sizes, sizes), 0, 1)
    errors = np.sqrt(pooled * (1 - pooled) * np.add.outer(1 / sizes, 1 / sizes))
    exceeds: Array = _divide_or_zero(np.subtract.outer(shares, shares), errors) > CRITICAL_Z
    return exceeds


def compare_means(moments: Moments, sizes: Array) -> Array:
    """Return whether each cluster's mean exceeds each other's, by Welch's two-sided t-test at 5% on `sizes`."""
    degrees = np.where(sizes >= 2 - _MIN_DEGREES_OF_FREEDOM, sizes - 1, np.nan)
    differences = np.subtract.outer(moments.origin, moments.origin) + np.subtract.outer(moments.offset, moments.offset)
    unit = moments.deviation.max() or 1.0  # keeps the squares in range
    variances = np.square(moments.deviation / unit) / degrees  # of the means
    pair_variances = np.add.outer(variances, variances)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        welch_degrees = pair_variances**2 / np.add.outer(variances**2 / degrees, variances**2 / degrees)
        p_values = 2 * stdtr(welch_degrees, -differences / unit / np.sqrt(pair_variances))
    exceeds: Array = (p_values < 0.05) | ((pair_variances == 0) & (differences > 0))
    return exceeds
