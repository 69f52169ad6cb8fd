"""A formula's totals under many sets of column weights, as one matrix product.

If each total is a sum over the columns, then a pair's totals under column counts c are Σ c t, where t is the term
that a column adds. The terms of a block of pairs are computed once, and serve a whole batch of counts.
"""

import numpy as np

from klados.distance.kernels.formulas import Formula, add_column, start_totals
from klados.runtime.arrays import Array, as_readonly
from klados.runtime.jit import lean_kernel
from klados.runtime.jobs import is_stopped, split_into_slices
from klados.runtime.simd import broadcast_scalar, load, store

_TERMS_PER_BLOCK = 1 << 22


def count_totals(formula: Formula) -> int:
    """Return the number of running totals of `formula`."""
    return len(start_totals(formula, np.zeros(1)))


def sum_column_terms(formula: Formula, points: Array, pairs: tuple[Array, Array], counts: Array) -> Array:
    """Return the totals of `pairs` of `points` for each row of `counts`, with the axes (total, row of counts, pair)."""
    total_count, pair_count, width = count_totals(formula), len(pairs[0]), points.shape[1]
    blocks = split_into_slices(pair_count, max(1, _TERMS_PER_BLOCK // (total_count * width)))
    terms, totals = np.empty((total_count, blocks[0].stop, width)), np.empty((total_count, len(counts), pair_count))
    for block in blocks:
        if is_stopped():
            raise KeyboardInterrupt
        _fill_terms(formula, as_readonly(points), as_readonly(pairs[0][block]), as_readonly(pairs[1][block]), terms)
        for total_terms, out in zip(terms, totals):
            np.matmul(counts, total_terms[: block.stop - block.start].T, out=out[:, block])
    return totals


@lean_kernel
def _fill_terms(formula: Formula, points: Array, first_rows: Array, second_rows: Array, terms: Array) -> None:
    """Set `terms[total, pair, column]` to what `column` adds to that total of the pair."""
    zeros = start_totals(formula, broadcast_scalar(0.0, 1))
    for pair in range(len(first_rows)):
        a, b = first_rows[pair], second_rows[pair]
        for column in range(points.shape[1]):
            totals = add_column(formula, zeros, load(points, (a, column), 1), load(points, (b, column), 1), column)
            for index in range(len(totals)):
                store(terms, (index, pair, column), totals[index])
