"""The metrics that accept sparse rows: those to which a column where both rows are 0 contributes nothing.

Each keeps the formula that it has for dense rows. Only the statistics and the transforms differ, since they must
preserve sparsity.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
lazy from scipy.sparse import csr_array

from klados.data.adapters.sparse import Sparse, compute_row_indices, replace_values, to_canonical_csr
from klados.data.numeric_matrix import check_sparse_entries
from klados.data.table import Table
from klados.distance.metrics.binary import BinaryCounts
from klados.distance.metrics.checks import check_no_zero_rows, check_non_negative, check_rows
from klados.distance.metrics.definition import MetricDefinition, MetricFitContext, MetricKernel
from klados.errors import InputError, format_list
from klados.runtime.arrays import Array, as_contiguous

_MAX_MAGNITUDE = 1e150


def _divide_by_unit(context: MetricFitContext, matrix: Sparse) -> Sparse:
    return replace_values(matrix, matrix.data / context.statistics.get("unit", 1.0))


def _normalize_rows(context: MetricFitContext, matrix: Sparse, power: int = 1) -> Sparse:
    """Divide each row by its sum or, if `power` is 2, by its Euclidean norm."""
    rows, row_count = compute_row_indices(matrix), matrix.shape[0]
    max_magnitudes = np.zeros(row_count)
    np.maximum.at(max_magnitudes, rows, abs(matrix.data))
    values = np.ldexp(matrix.data, -np.frexp(max_magnitudes)[1][rows])  # so that no square underflows
    norms = np.bincount(rows, context.weights[matrix.indices] * values**power, row_count) ** (1 / power)
    return replace_values(matrix, values / norms[rows])


def _convert_to_presence(context: MetricFitContext, matrix: Sparse) -> Sparse:
    return replace_values(matrix, np.ones(matrix.nnz, np.uint64))


_TRANSFORMS: dict[str, Callable[[MetricFitContext, Sparse], Sparse]] = {
    **dict.fromkeys(["euclidean", "sqeuclidean", "standardized", "manhattan", "chebyshev"], _divide_by_unit),
    **dict.fromkeys(["minkowski", "canberra", "bray_curtis"], _divide_by_unit),
    **dict.fromkeys(["cosine", "chord"], partial(_normalize_rows, power=2)),
    "chi_square": _normalize_rows,
    "hellinger": lambda context, matrix: _normalize_rows(context, matrix).sqrt(),
    **dict.fromkeys(["jaccard", "dice", "kulczynski", "ochiai", "sokal_sneath_2"], _convert_to_presence),
}


def validate_sparse_rows(matrix: Sparse, definition: MetricDefinition, table: Table) -> Sparse:
    """Return `matrix` as a sparse matrix. Raise InputError if the metric is undefined on it."""
    name = definition.name
    if name not in _TRANSFORMS:
        raise InputError(
            f"The metric {name} depends on the zeros that two rows share, so it does not accept a sparse matrix. "
            f"Call .toarray() on the data, or choose from: {format_list(_TRANSFORMS, 20)}."
        )
    if isinstance(matrix, np.ndarray):
        matrix = to_canonical_csr(csr_array(matrix))

    def check_entries(is_invalid: Array, problem: str) -> None:
        check_sparse_entries(matrix, is_invalid, table, problem)

    check_entries(
        ~(abs(matrix.data) <= _MAX_MAGNITUDE),
        f"is missing or beyond ±{_MAX_MAGNITUDE:g}. A sparse matrix needs numbers.",
    )
    if check_non_negative in definition.checks or definition.input_kind == "binary":
        check_entries(matrix.data < 0, f"is negative, but {name} takes counts or abundances. Choose another metric.")
    if check_no_zero_rows in definition.checks:
        check_rows(np.diff(matrix.indptr) == 0, table, "is all zeros", name)
    return matrix


def fit_sparse_metric(
    definition: MetricDefinition, context: MetricFitContext, fit: Callable[[MetricFitContext], MetricKernel]
) -> MetricKernel:
    """Return a metric's formula and transform for sparse rows. `fit` returns those for dense rows."""
    if definition.name in ("standardized", "chi_square") and context.values.shape[0]:
        _learn_moments(context, needs_variances=definition.name == "standardized")
    # Sparse profiles are not offset by a reference row, so `fit` gets placeholders for the means that define one.
    placeholders = {"means": np.zeros(len(context.names)), "units": np.ones(len(context.names))}
    context.statistics.update(placeholders | context.statistics)
    formula = fit(context).formula
    for name, value in placeholders.items():
        if context.statistics[name] is value:
            del context.statistics[name]
    if isinstance(formula, BinaryCounts):  # sparse rows are not bit-packed, so each column is one word
        formula = type(formula)(
            as_contiguous(context.weights / context.weights.max()), as_contiguous(np.ones(len(context.names)))
        )
    return MetricKernel(formula, partial(_TRANSFORMS[definition.name], context))


def _learn_moments(context: MetricFitContext, needs_variances: bool) -> None:
    """Learn the column means, and optionally the population variances, from the stored entries alone."""
    matrix: Sparse = context.values
    row_weights = np.ones(matrix.shape[0]) if context.sample_weights is None else context.sample_weights
    means = context.fit_statistic("means", lambda: row_weights @ matrix / row_weights.sum())
    if needs_variances:
        entry_weights, width = row_weights[compute_row_indices(matrix)], matrix.shape[1]
        squares = np.bincount(matrix.indices, entry_weights * (matrix.data - means[matrix.indices]) ** 2, width)
        zero_weights = row_weights.sum() - np.bincount(matrix.indices, entry_weights, width)
        is_varying = (matrix.max(axis=0) - matrix.min(axis=0)).toarray().ravel() > 0
        context.fit_statistic("spread", lambda: is_varying * (squares + zero_weights * means**2) / row_weights.sum())
