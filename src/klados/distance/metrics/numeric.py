"""The metrics for numeric columns. Most transform the rows once and are then Euclidean."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from klados.distance.kernels import formulas
from klados.distance.metrics import statistics
from klados.distance.metrics.checks import check_no_constant_rows, check_no_zero_rows, check_non_negative
from klados.distance.metrics.definition import HAS_MISSING_VALUES, MetricFitContext, MetricKernel, metric
from klados.distance.metrics.profiles import CENTERED_NORM, NORM, ROOT_OF_TOTAL, TOTAL, compute_profiles
from klados.distance.spaces.correlation import Pearson, Spearman, compute_midranks, standardize_rows
from klados.errors import InputError, is_real
from klados.runtime.arrays import Array, as_contiguous


def _create_euclidean_formula(weights: Array | None, factor: float = 1.0, root: bool = True) -> formulas.Formula:
    if weights is None:
        return formulas.Squares(factor, root)
    return formulas.WeightedSquares(as_contiguous(weights), factor, root)


def _invert_positive(values: Array) -> Array:
    """Return 1 / `values`, with 0 for 0: a column with zero variance or a zero sum gets no weight."""
    inverse: Array = np.divide(1, values, out=np.zeros(len(values)), where=values > 0)
    return inverse


def _fit_on_profiles(context: MetricFitContext, divisor: int, formula: formulas.Formula) -> MetricKernel:
    reference, weights = statistics.learn_means(context), context.weights
    return MetricKernel(formula, lambda values: compute_profiles(values, reference, weights, divisor))


@metric("numbers", "EuclideanDistance", "l2", obeys_triangle=True)
def euclidean(context: MetricFitContext) -> MetricKernel:
    unit = float(context.fit_statistic("unit", lambda: statistics.choose_safe_unit(context)))
    formula = _create_euclidean_formula(context.column_weights, unit)
    return MetricKernel(formula, lambda values: values if unit == 1 else values / unit)


@metric("numbers", "squared_euclidean")
def sqeuclidean(context: MetricFitContext) -> MetricKernel:
    return MetricKernel(_create_euclidean_formula(context.column_weights, root=False))


@metric("numbers", "seuclidean", "VarianceInverse", obeys_triangle=True)
def standardized(context: MetricFitContext, ddof: float = 1, V: ArrayLike | None = None) -> MetricKernel:
    units = context.units
    if V is None:
        variances = statistics.learn_variances(context, ddof)
    else:
        variances = _validate_array(V, "V", context, 1) / units / units
    formula = _create_euclidean_formula(context.weights * _invert_positive(variances))
    return MetricKernel(formula, lambda values: values / units)


@metric("numbers", obeys_triangle=True)
def mahalanobis(context: MetricFitContext, ddof: float = 1, VI: ArrayLike | None = None) -> MetricKernel:
    if context.column_weights is not None:
        raise InputError("column_weights has no effect on mahalanobis, which undoes any scaling. Leave it out.")
    center, units = statistics.learn_means(context), context.units
    if VI is None:
        matrix = statistics.learn_whitening_matrix(context, ddof)
    else:
        matrix = _factor_precision(_validate_array(VI, "VI", context, 2)) * units[:, None]
    # Unlike BLAS, einsum gives equal rows identical results at any row index.
    return MetricKernel(formulas.Squares(), lambda values: np.einsum("ij,jk->ik", (values - center) / units, matrix))


@metric("numbers", "cityblock", "l1", obeys_triangle=True)
def manhattan(context: MetricFitContext) -> MetricKernel:
    return MetricKernel(formulas.Manhattan(as_contiguous(context.weights)))


@metric("numbers", "Chebychev", obeys_triangle=True)
def chebyshev(context: MetricFitContext) -> MetricKernel:
    return MetricKernel(formulas.Chebyshev())


@metric("numbers", obeys_triangle=True)
def minkowski(context: MetricFitContext, p: float = 2) -> MetricKernel:
    if not is_real(p) or not p > 0:
        raise InputError(f"The power p of minkowski must be a number above 0, not {p!r}.")
    if special_case := {1: manhattan, 2: euclidean, np.inf: chebyshev}.get(p):
        return special_case(context)
    return MetricKernel(formulas.Minkowski(as_contiguous(context.weights), float(p)))


@metric("numbers", "Camberra", obeys_triangle=True)
def canberra(context: MetricFitContext) -> MetricKernel:
    return MetricKernel(formulas.Canberra(as_contiguous(context.weights)))


@metric("numbers", checks=(check_non_negative,), needs_nonzero_rows=True)
def bray_curtis(context: MetricFitContext) -> MetricKernel:
    return MetricKernel(formulas.BrayCurtis(as_contiguous(context.weights)))


@metric("numbers", checks=(check_no_zero_rows,))
def cosine(context: MetricFitContext) -> MetricKernel:
    return _fit_on_profiles(context, NORM, _create_euclidean_formula(context.column_weights, 0.5, root=False))


@metric("numbers", "pearson", checks=(check_no_constant_rows,), skips_missing=True)
def correlation(context: MetricFitContext) -> MetricKernel:
    if _has_missing_values(context):
        return MetricKernel(Pearson(as_contiguous(context.weights)), partial(standardize_rows, weights=context.weights))
    return _fit_on_profiles(context, CENTERED_NORM, _create_euclidean_formula(context.column_weights, 0.5, root=False))


@metric("numbers", checks=(check_no_constant_rows,), skips_missing=True)
def spearman(context: MetricFitContext) -> MetricKernel:
    weights = context.weights
    formula = (
        Spearman(as_contiguous(weights))
        if _has_missing_values(context)
        else _create_euclidean_formula(context.column_weights, 0.5, root=False)
    )
    return MetricKernel(formula, lambda values: standardize_rows(compute_midranks(values, weights), weights))


def _has_missing_values(context: MetricFitContext) -> bool:
    return bool(context.fit_statistic(HAS_MISSING_VALUES, lambda: bool(np.isnan(context.values).any())))


@metric("numbers", checks=(check_no_zero_rows,), obeys_triangle=True)
def chord(context: MetricFitContext) -> MetricKernel:
    return _fit_on_profiles(context, NORM, _create_euclidean_formula(context.column_weights))


@metric("numbers", checks=(check_non_negative, check_no_zero_rows), obeys_triangle=True)
def hellinger(context: MetricFitContext) -> MetricKernel:
    return _fit_on_profiles(context, ROOT_OF_TOTAL, _create_euclidean_formula(context.column_weights))


@metric("numbers", "chi2", checks=(check_non_negative, check_no_zero_rows), obeys_triangle=True)
def chi_square(context: MetricFitContext) -> MetricKernel:
    column_masses = statistics.learn_means(context) / (statistics.learn_means(context) * context.weights).sum()
    formula = _create_euclidean_formula(context.weights * _invert_positive(column_masses))
    return _fit_on_profiles(context, TOTAL, formula)


def _validate_array(value: ArrayLike, name: str, context: MetricFitContext, dimensions: int) -> Array:
    array, shape = np.asarray(value, np.float64), (len(context.names),) * dimensions
    if array.shape != shape or not np.isfinite(array).all() or (dimensions == 1 and array.min() < 0):
        raise InputError(f"{name} must hold finite {'variances' if dimensions == 1 else 'numbers'}, in shape {shape}.")
    return array


def _factor_precision(precision: Array) -> Array:
    """Return a matrix R such that R Rᵀ is the symmetric part of `precision`."""
    eigenvalues, eigenvectors = np.linalg.eigh((precision + precision.T) / 2)
    if eigenvalues[0] < -1e-10 * eigenvalues[-1]:
        raise InputError(
            "VI is not positive semidefinite, so it is not an inverse covariance: its smallest eigenvalue is "
            f"{eigenvalues[0]:.3g}. Correct it."
        )
    root: Array = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    return root
