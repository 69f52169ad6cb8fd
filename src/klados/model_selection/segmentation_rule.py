"""Suggest the number of segments of a sequence.

Each break reduces the cost, even in pure noise. The noise is estimated from the differences between consecutive rows,
which a few level shifts barely affect. A break is *significant* if its gain exceeds the maximum gain over all positions
that noise would produce (the bound of Laurent and Massart, 2000). The segmentation is clear if the gains drop sharply
after the last significant break. A trend has significant gains that decay gradually, so it is not clear. Nor are
isolated spikes, whose segments are too short.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from klados.data.embedding import MAX_EMBEDDED_ROWS
from klados.data.observations import ObservationSampler
from klados.model_selection.gain_rules import compute_gains
from klados.model_selection.suggestion import Suggestion, get_max_fallback_k
from klados.runtime.arrays import Array, select_evenly_spaced

_MIN_CLEAR_DROP_RATIO = 2.5
_SIGNIFICANCE_LEVEL = 0.01
_MIN_CLEAR_SEGMENT_LENGTH = 3
_CANDIDATE_BREAK_COUNT = 3  # the last significant breaks may be false positives, or isolate an outlier
_LEVEL_SHIFT_FACTOR = 20  # a squared difference above this multiple of the median is not noise


def suggest_segment_count(
    costs: Array, get_sizes: Callable[[int], Array], points: Array, weights: Array, sampler: ObservationSampler
) -> Suggestion:
    """Suggest a k from `costs`, the minimum sums of squares for k = 1, 2, ..., past the largest allowed k.

    `get_sizes(k)` returns the lengths of the optimal k segments.
    """
    gains = compute_gains(costs)[1:]
    if not gains.any():
        return Suggestion(1, False, ())
    gains[gains < 1e-12 * costs[0]] = 0
    ks = np.arange(len(gains)) + 2
    max_later_gain = np.append(np.maximum.accumulate(gains[::-1])[::-1][1:], 0 if costs[-1] == 0 else gains[-1])
    with np.errstate(divide="ignore", invalid="ignore"):
        drop_ratios = np.nan_to_num(gains / max_later_gain, posinf=np.inf)
    counts = _count_observations(points, weights, sampler)
    ranked_ks = ks[np.argsort(-drop_ratios[: get_max_fallback_k(round(counts.sum())) - 1], kind="stable")].tolist()
    significant = np.flatnonzero(gains > _compute_gain_threshold(points, weights, counts))
    if len(significant) >= _CANDIDATE_BREAK_COUNT:
        significant = significant[significant > 0]  # the gains of a trend always drop after its first break
    candidates = significant[-_CANDIDATE_BREAK_COUNT:]
    clear_ks = [
        k
        for k in ks[candidates[drop_ratios[candidates] >= _MIN_CLEAR_DROP_RATIO]].tolist()
        if np.bincount(np.arange(k).repeat(get_sizes(k)), counts).min().round() >= _MIN_CLEAR_SEGMENT_LENGTH
    ]
    k = clear_ks[-1] if clear_ks else ranked_ks[0]
    return Suggestion(k, bool(clear_ks), tuple(other for other in ranked_ks[:3] if other != k))


def _count_observations(points: Array, weights: Array, sampler: ObservationSampler) -> Array:
    """Return the number of observations in each row. Consecutive equal rows may be copies, and share one."""
    rows = np.flatnonzero(weights)
    is_first = np.append(True, (points[rows[1:]] != points[rows[:-1]]).any(axis=1))
    runs, first_rows = np.cumsum(is_first) - 1, rows[is_first]
    sampler = replace(sampler, is_sequence=True, mean_count=None)
    run_counts = sampler.count_observations(runs, weights[rows], lambda indices: points[first_rows[indices]])
    counts = np.zeros(len(weights))
    counts[rows] = weights[rows] * (run_counts / np.bincount(runs, weights[rows]))[runs]
    return counts


def _compute_gain_threshold(points: Array, weights: Array, counts: Array) -> float:
    """Return the gain that the best break in pure noise exceeds with probability at most `_SIGNIFICANCE_LEVEL`."""
    ends = np.cumsum(counts)
    observation_count = round(ends[-1])
    pair_starts = select_evenly_spaced(observation_count - 1, MAX_EMBEDDED_ROWS) + 0.5
    differences = points[np.searchsorted(ends, pair_starts + 1)] - points[np.searchsorted(ends, pair_starts)]
    squared_norms = np.einsum("ij,ij->i", differences, differences)
    differences = differences[squared_norms <= _LEVEL_SHIFT_FACTOR * (np.median(squared_norms) or squared_norms.mean())]
    variances = np.linalg.svd(differences / np.sqrt(2 * len(differences)), compute_uv=False) ** 2
    log_inverse_level = np.log(observation_count / _SIGNIFICANCE_LEVEL)
    bound = (
        variances.sum()
        + 2 * np.sqrt(log_inverse_level) * np.hypot.reduce(variances)
        + 2 * log_inverse_level * variances[0]
    )
    observation_weights = np.divide(weights, counts, out=np.zeros(len(weights)), where=counts > 0)
    return float(bound * (observation_weights @ (weights / weights.sum())))
