"""Rules that select k from the costs W(1), W(2), ... of the optimal partitions."""

import numpy as np

from klados.runtime.arrays import Array

_SHARP_DROP_RATIO = 0.1
_DISPLAYED_ROW_COUNT = 10


def compute_gains(costs: Array) -> Array:
    """Return the gains G(k) = W(k − 1) − W(k), with G(1) = W(1)."""
    return np.concatenate([costs[:1], np.maximum(costs[:-1] - costs[1:], 0)])


def build_curve_columns(costs: Array) -> dict[str, Array]:
    """Return the columns of a table of the cost and gain of each k."""
    return {"k": np.arange(1, len(costs) + 1), "cost": costs, "gain": compute_gains(costs)}


def compute_gain_ratios(costs: Array) -> Array:
    """Return G(k) / G(k − 1), which is NaN for k = 1 and where G(k − 1) is 0."""
    gain = compute_gains(costs)
    ratios = np.full(len(costs), np.nan)
    np.divide(gain[1:], gain[:-1], out=ratios[1:], where=gain[:-1] > 0)
    return ratios


def select_k_by_gain_ratio(costs: Array, max_k: int) -> int:
    """Return the k in [2, `max_k`] with the minimum gain ratio (Espinoza's rule)."""
    ratios = compute_gain_ratios(costs)[1:max_k]
    return 2 + int(np.nanargmin(ratios)) if np.isfinite(ratios).any() else min(2, len(costs))


def find_sharp_drops(costs: Array) -> list[int]:
    """Return each k > 1 for which G(k + 1) / G(k) is below `_SHARP_DROP_RATIO`."""
    return [int(k) for k in np.flatnonzero(compute_gain_ratios(costs) < _SHARP_DROP_RATIO) if k > 1]


def get_displayed_rows(k: int) -> slice:
    """Return the rows of a cost curve that a summary displays: the first ten, or ten around a larger `k`."""
    first = 0 if k < _DISPLAYED_ROW_COUNT else k - _DISPLAYED_ROW_COUNT // 2 - 1
    return slice(first, first + _DISPLAYED_ROW_COUNT)
