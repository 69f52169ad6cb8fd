"""The column statistics that metrics learn from the rows, computed without overflow or underflow."""

import math

import numpy as np

from klados.data.adapters.sparse import is_sparse
from klados.distance.metrics.definition import MetricFitContext
from klados.errors import InputError
from klados.runtime.arrays import Array
from klados.runtime.reductions import compute_max_magnitude

_MIN_RESIDUAL_VARIANCE = 1e-12  # the fraction of a column's variance that earlier columns must not explain


def choose_safe_unit(context: MetricFitContext) -> float:
    """Return a power of two that keeps the squares of the rows over it in range. It is 1 for ordinary magnitudes."""
    if is_sparse(context.matrix):
        max_magnitude = compute_max_magnitude(np.asarray(context.values.data)[:, None])
    else:
        max_magnitude = max(context.map_chunks(compute_max_magnitude))
    if max_magnitude == 0 or 1e-50 < max_magnitude < 1e120:
        return 1.0
    return math.ldexp(1.0, max(math.frexp(max_magnitude)[1] - 400, -1000))


def learn_means(context: MetricFitContext) -> Array:
    """Return the weighted column means."""
    return context.fit_statistic("means", lambda: context.moments.mean * context.units)


def learn_variances(context: MetricFitContext, ddof: float) -> Array:
    """Return the weighted column variances, in `context.units`."""

    def compute_variances() -> Array:
        variances = context.statistics.get("spread")  # for sparse rows, set by `sparse._learn_moments`
        variances = context.moments.significant_deviation**2 if variances is None else variances
        return _apply_ddof(context, ddof, variances)

    return context.fit_statistic("variances", compute_variances)


def learn_whitening_matrix(context: MetricFitContext, ddof: float) -> Array:
    """Return the matrix that whitens deviations in `context.units`. Constant columns get 0."""

    def invert_factor() -> Array:
        deviations = _compute_deviations(context)
        row_weights = np.ones(len(deviations)) if context.sample_weights is None else context.sample_weights
        deviations *= np.sqrt(_apply_ddof(context, ddof, row_weights / row_weights.sum()))[:, None]
        norms = np.linalg.norm(deviations, axis=0)
        varying = np.flatnonzero(norms * context.moments.significant_deviation)
        matrix = np.zeros((len(norms), max(len(varying), 1)))
        # Factoring the rows, not their covariance, doubles the precision when columns are nearly dependent.
        factor = np.linalg.qr(deviations[:, varying] / norms[varying], mode="r")
        is_independent = np.append(np.diagonal(factor) ** 2 > _MIN_RESIDUAL_VARIANCE, False)
        if (dependent := int(is_independent.argmin())) < len(varying):
            raise InputError(
                f"The covariance is singular: column {context.names[varying[dependent]]!r} is a combination of "
                "earlier columns, or there are too few rows. Leave it out, or use the standardized metric."
            )
        matrix[varying, : len(varying)] = np.linalg.inv(factor) / norms[varying, None]
        return matrix

    return context.fit_statistic("whitening", invert_factor)


def _compute_deviations(context: MetricFitContext) -> Array:
    moments = context.moments
    deviations: Array = (context.values / context.units - moments.origin) - moments.offset
    return deviations


def _apply_ddof(context: MetricFitContext, ddof: float, population_variances: Array) -> Array:
    """Multiply `population_variances` by n / (n − ddof), where n is the total row weight."""
    row_count = context.row_count if context.sample_weights is None else context.sample_weights.sum()
    if not isinstance(ddof, int | float) or not (0 <= ddof < row_count or context.row_count == 1):
        raise InputError(f"ddof must be a number in [0, {row_count:g}), the number of rows, got {ddof!r}.")
    return population_variances * (row_count / (row_count - ddof) if row_count > ddof else 1.0)
