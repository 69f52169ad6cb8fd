"""Fit a one-hot embedding to the points of a metric for categories, so that cluster means are defined.

A number is scaled by its range. A category becomes one indicator for each level, whose mean is the level's frequency.
"""

import numpy as np

from klados.data.one_hot import OneHotEmbedding, find_most_frequent, unpack_bits
from klados.distance.fitted_metric import Metric
from klados.distance.spaces.correlation import Pearson, Spearman
from klados.runtime.arrays import Array

_MAX_INDICATORS_PER_COLUMN = 64  # rarer levels get none


def needs_indicators(metric: Metric) -> bool:
    """Return True if the metric's points have categories or missing values, and so cannot be averaged directly."""
    has_codes = metric.definition.input_kind != "numbers" and not metric.is_sparse and metric.one_hot is None
    return has_codes or isinstance(metric.kernel.formula, Pearson | Spearman)


def fit_one_hot(metric: Metric, points: Array) -> OneHotEmbedding:
    """Return the embedding of `points` under `metric`. Constant columns get no coordinate."""
    values, input_kind = unpack_bits(points), metric.definition.input_kind
    weights = np.ones(values.shape[1]) if input_kind == "binary" else metric.encoder.weights
    kinds = metric.schema.kinds if input_kind == "anything" else ["nominal"] * values.shape[1]
    coordinates: list[tuple[int, float, float, float]] = []
    for index, (column, kind, weight) in enumerate(zip(values.T, kinds, weights)):
        observed = column[~np.isnan(column)]
        if not len(observed) or observed.min() == observed.max():
            continue
        if input_kind == "numbers" or kind in ("numeric", "ordinal"):
            value_range = 1 if input_kind == "numbers" else np.ptp(observed)
            coordinates.append((index, np.nan, weight**0.5 / value_range, observed.mean()))
            continue
        levels, counts = np.unique(observed, return_counts=True)
        # One indicator determines a two-level column. With more levels, a mismatch changes two indicators.
        selected = [1] if len(levels) == 2 else find_most_frequent(counts, _MAX_INDICATORS_PER_COLUMN)
        scale = weight**0.5 if len(levels) == 2 else (weight / 2) ** 0.5
        coordinates += [(index, levels[j], scale, counts[j] / len(observed)) for j in selected]
    columns, levels, scales, means = np.array(coordinates or [(0, np.nan, 0, 0)], np.float64).T.copy()
    return OneHotEmbedding(columns.astype(np.int64), levels, scales, means)
