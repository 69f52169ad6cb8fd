"""Multinomial logistic regression with a ridge penalty. Features and probabilities have a column for each data row.

The Hessian is approximated by the Kronecker product of a matrix on the features and one on the clusters. Their
eigenvectors diagonalize it, which preconditions the fit and gives a cheap score test of further features.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from klados.runtime.arrays import Array
from klados.runtime.jobs import check_interrupt

PENALTY = 0.3  # the precision of each coefficient's normal prior, with a mean row weight of 1
_GRADIENT_TOLERANCE = 0.02  # in standard errors of the coefficients


class Spectrum(NamedTuple):
    """The eigenvectors of the Hessian's two factors, and its eigenvalue for each pair of them, penalty included."""

    feature_axes: Array
    cluster_axes: Array
    eigenvalues: Array

    @property
    def degrees_of_freedom(self) -> float:
        return float(np.sum(1 - PENALTY / self.eigenvalues))

    def whiten_gradient(self, gradient: Array) -> Array:
        whitened: Array = self.feature_axes.T @ gradient @ self.cluster_axes / np.sqrt(self.eigenvalues)
        return whitened

    def unwhiten_step(self, step: Array) -> Array:
        coefficients: Array = self.feature_axes @ (step / np.sqrt(self.eigenvalues)) @ self.cluster_axes.T
        return coefficients


@dataclass(frozen=True, eq=False)
class Logit:
    """A model and its training rows. `coefficients` has a row for each feature and a column for each cluster."""

    features: Array
    labels: Array
    weights: Array
    coefficients: Array

    @cached_property
    def _label_offsets(self) -> Array:
        """The flat index of each row's own cluster in the probabilities."""
        offsets: Array = self.labels * len(self.labels) + np.arange(len(self.labels))
        return offsets

    @cached_property
    def _evaluation(self) -> tuple[Array, float]:
        """The probabilities, and the negative log-likelihood."""
        scores = self.coefficients.T @ self.features
        scores -= scores.max(axis=0)
        label_scores = scores.take(self._label_offsets)
        odds = np.exp(scores, out=scores)
        totals = odds.sum(axis=0)
        odds /= totals
        return odds, float(self.weights @ (np.log(totals) - label_scores))

    @property
    def loss(self) -> float:
        """The penalized negative log-likelihood."""
        return self._evaluation[1] + PENALTY / 2 * float(np.sum(self.coefficients**2))

    @cached_property
    def _residuals(self) -> Array:
        residuals: Array = self._evaluation[0] * self.weights
        residuals.ravel()[self._label_offsets] -= self.weights
        return residuals

    @cached_property
    def _row_curvatures(self) -> Array:
        curvatures: Array = self.weights * np.maximum(1 - np.sum(self._evaluation[0] ** 2, axis=0), 1e-12)
        return curvatures

    @cached_property
    def _cluster_spectrum(self) -> tuple[Array, Array]:
        probabilities = self._evaluation[0]
        weighted = probabilities * self.weights
        covariance = np.diag(weighted.sum(axis=1)) - weighted @ probabilities.T
        return np.linalg.eigh(covariance / self._row_curvatures.sum())

    @cached_property
    def _gram_matrix(self) -> Array:
        gram_matrix: Array = (self.features * self._row_curvatures) @ self.features.T
        return gram_matrix

    @cached_property
    def _inverse_gram_matrix(self) -> Array:
        return np.linalg.inv(self._gram_matrix + PENALTY * np.eye(len(self.features)))

    def _compute_spectrum(self, gram_matrix: Array) -> Spectrum:
        feature_values, feature_axes = np.linalg.eigh(gram_matrix)
        cluster_values, cluster_axes = self._cluster_spectrum
        return Spectrum(feature_axes, cluster_axes, abs(np.outer(feature_values, cluster_values)) + PENALTY)

    def test_features(self, features: Array) -> tuple[float, float]:
        """Return the score statistic for adding `features`, and its degrees of freedom."""
        check_interrupt()
        weighted = features * self._row_curvatures
        cross_products = weighted @ self.features.T
        explained = cross_products @ self._inverse_gram_matrix @ cross_products.T
        spectrum = self._compute_spectrum(weighted @ features.T - explained)
        statistic = np.sum(spectrum.whiten_gradient(features @ self._residuals.T) ** 2)
        return float(statistic), spectrum.degrees_of_freedom

    def add_features(self, features: Array) -> Logit:
        """Return the model that is fitted with `features` appended, starting from this one's coefficients."""
        coefficients = np.pad(self.coefficients, [(0, len(features)), (0, 0)])
        return Logit(np.vstack([self.features, features]), self.labels, self.weights, coefficients)._minimize_loss()

    def _minimize_loss(self) -> Logit:
        spectrum = self._compute_spectrum(self._gram_matrix)

        def apply_step(step: Array) -> Logit:
            coefficients = self.coefficients + spectrum.unwhiten_step(step.reshape(self.coefficients.shape))
            return Logit(self.features, self.labels, self.weights, coefficients)

        def evaluate_step(step: Array) -> tuple[float, Array]:
            check_interrupt()
            model = apply_step(step)
            gradient = self.features @ model._residuals.T + PENALTY * model.coefficients
            return model.loss, spectrum.whiten_gradient(gradient).ravel()

        start, options = np.zeros(self.coefficients.size), {"gtol": _GRADIENT_TOLERANCE, "ftol": 0}
        return apply_step(minimize(evaluate_step, start, jac=True, method="L-BFGS-B", options=options).x)


def fit_intercepts(labels: Array, weights: Array, k: int) -> Logit:
    """Return the model whose only feature is a constant."""
    return Logit(np.empty((0, len(labels))), labels, weights, np.empty((0, k))).add_features(np.ones((1, len(labels))))
