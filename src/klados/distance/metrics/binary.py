"""The metrics for presence and absence: each is a ratio of four counts, which are computed by popcount.

Of the columns, a are 1 in both rows, b only in the first, c only in the second, and d in neither. Each metric returns
its numerator and denominator. Ratios are written as dissimilarities, not as 1 − similarity, so that small ones keep
their precision, and `b + c` is added first, so that the result is exactly symmetric in the two rows.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Unpack

import numpy as np

from klados.distance.kernels.formulas import Totals
from klados.distance.metrics.definition import MetricDefinition, MetricFitContext, MetricKernel, Traits, register_metric
from klados.runtime.arrays import Array, as_contiguous, pack_into_words
from klados.runtime.jit import method
from klados.runtime.simd import Lanes, maximum, minimum, multiply_add, popcount, sqrt, to_float64, where

type Ratio = tuple[Lanes, Lanes]

_WORD_BITS = 64


class BinaryCounts(NamedTuple):
    """The formula that counts a, b, c and d in rows packed as 64-bit words. Each metric overrides `compute_ratio`."""

    weights: Array  # for each word, the weight that all its columns share
    widths: Array  # for each word, how many columns it holds

    def start_totals(self, zero: Lanes) -> Totals:
        return zero, zero, zero, zero

    def add_column(self, totals: Totals, x: Lanes, y: Lanes, word: int) -> Totals:
        a, b, c, d = totals
        in_both = to_float64(popcount(x & y))
        in_x = to_float64(popcount(x))
        only_in_y = to_float64(popcount(y)) - in_both
        in_neither = (self.widths[word] - in_x) - only_in_y
        weight = self.weights[word]
        return (
            multiply_add(in_both, weight, a),
            multiply_add(in_x - in_both, weight, b),
            multiply_add(only_in_y, weight, c),
            multiply_add(in_neither, weight, d),
        )

    def finish_distance(self, totals: Totals) -> Lanes:
        a, b, c, d = totals
        numerator, denominator = compute_ratio(self, a, b, c, d)
        if_undefined = where(b + c > 0, 1.0, 0.0)  # equal rows are at 0, and all others at 1
        return where(denominator > 0, numerator / denominator, if_undefined)

    def get_difference_sum(self, totals: Totals) -> Lanes:
        differing: Lanes = totals[1] + totals[2]
        return differing

    def rebuild_totals(self, difference_sum: Lanes, x_sum: Lanes, y_sum: Lanes) -> Totals:
        a = maximum((x_sum + y_sum - difference_sum) * 0.5, 0.0)
        return a, x_sum - a, y_sum - a, a * 0.0  # no metric for sparse rows reads d


@method
def compute_ratio(formula: BinaryCounts, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Ratio:
    """Return the numerator and the denominator of the formula's dissimilarity."""
    raise NotImplementedError


def register_binary_metric(
    *aliases: str, **traits: Unpack[Traits]
) -> Callable[[Callable[[BinaryCounts, Lanes, Lanes, Lanes, Lanes], Ratio]], type[BinaryCounts]]:
    """Register a ratio of the counts as a metric, under the function's name.

    The function is replaced by a subclass of `BinaryCounts` with that name, which keys the cache of compiled code.
    """

    def decorate(function: Callable[[BinaryCounts, Lanes, Lanes, Lanes, Lanes], Ratio]) -> type[BinaryCounts]:
        name = function.__name__
        members = {"compute_ratio": function, "__module__": function.__module__, "__slots__": ()}
        formula = type(name, (BinaryCounts,), members)
        fit = partial(_fit_binary_metric, formula)
        register_metric(MetricDefinition(name, fit, "binary", aliases, **traits))
        return formula

    return decorate


class _ColumnGroup(NamedTuple):
    """Columns of equal weight, which can share words."""

    weight: float
    columns: Array | slice  # a mask or a slice that selects them
    width: int  # their number


def _group_columns_by_weight(context: MetricFitContext) -> list[_ColumnGroup]:
    if context.column_weights is None:
        return [_ColumnGroup(1.0, slice(None), len(context.names))]
    weights, widths = np.unique(context.weights, return_counts=True)
    return [_ColumnGroup(weight, context.weights == weight, width) for weight, width in zip(weights, widths)]


def _fit_binary_metric(formula: type[BinaryCounts], context: MetricFitContext) -> MetricKernel:
    """Return a transform that packs each column group into separate words, and the formula that counts their bits."""
    groups = _group_columns_by_weight(context)
    weights, widths = [], []
    for group in groups:
        for start in range(0, group.width, _WORD_BITS):
            weights.append(group.weight)
            widths.append(min(_WORD_BITS, group.width - start))
    relative_weights = np.array(weights) / max(weights)  # so that products of counts stay in range

    def pack_rows(values: Array) -> Array:
        return np.hstack([pack_into_words(values[:, group.columns]) for group in groups])

    return MetricKernel(formula(as_contiguous(relative_weights), as_contiguous(np.array(widths))), pack_rows)


@register_binary_metric(obeys_triangle=True, needs_nonzero_rows=True)
def jaccard(_: BinaryCounts, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Ratio:
    return b + c, a + (b + c)


@register_binary_metric("sorensen", needs_nonzero_rows=True)
def dice(_: BinaryCounts, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Ratio:
    return b + c, 2 * a + (b + c)


@register_binary_metric("simple_matching", obeys_triangle=True)
def sokal_michener(_: BinaryCounts, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Ratio:
    return b + c, a + d + (b + c)


@register_binary_metric("RusselRao", equal_rows_at_zero=False, obeys_triangle=True)
def russell_rao(_: BinaryCounts, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Ratio:
    return d + (b + c), a + d + (b + c)


@register_binary_metric("Kulczinski1", needs_nonzero_rows=True)
def kulczynski(_: BinaryCounts, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Ratio:
    return a * (b + c) + 2 * (b * c), 2 * ((a + b) * (a + c))


@register_binary_metric(needs_nonzero_rows=True)
def ochiai(_: BinaryCounts, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Ratio:
    geometric_mean = sqrt((a + b) * (a + c))
    return geometric_mean - a, geometric_mean


@register_binary_metric()
def sokal_sneath_1(_: BinaryCounts, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Ratio:
    return b + c, 2 * (a + d) + (b + c)


@register_binary_metric("sokalsneath", obeys_triangle=True, needs_nonzero_rows=True)
def sokal_sneath_2(_: BinaryCounts, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Ratio:
    return 2 * (b + c), a + 2 * (b + c)


@register_binary_metric()
def yule_abs(_: BinaryCounts, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Ratio:
    return 2 * minimum(a * d, b * c), a * d + b * c


@register_binary_metric()
def yule(_: BinaryCounts, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Ratio:
    return 2 * (b * c), where(b * c > 0, a * d + b * c, 1.0)


@register_binary_metric("AngularDistance")
def angular(_: BinaryCounts, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Ratio:
    margins = sqrt(((a + b) * (c + d)) * ((a + c) * (b + d)))
    return where(b + c > 0, maximum(margins - abs(a * d - b * c), 0.0), 0.0), margins


@register_binary_metric(obeys_triangle=True)
def rogers_tanimoto(_: BinaryCounts, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Ratio:
    return 2 * (b + c), a + d + 2 * (b + c)
