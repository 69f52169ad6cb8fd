"""Constancy, the phi coefficient at equal cluster sizes (Tichý and Chytrý, 2006), and Fisher's exact test."""

from typing import NamedTuple

import numpy as np
lazy from scipy.stats import hypergeom

from klados.evaluation.abundances import Abundances
from klados.evaluation.significance import compute_size_factors
from klados.runtime.arrays import Array


class Fidelity(NamedTuple):
    """How faithful each species is to each cluster. All but `overall_constancy` are indexed by (cluster, species).

    Attributes:
        constancy: The weighted share of the cluster's rows in which the species is present.
        phi: The correlation of presence with membership, if all clusters had the same size.
        p_value: The one-sided probability of at least this many presences in the cluster, at the true sizes.
    """

    constancy: Array
    phi: Array
    p_value: Array
    overall_constancy: Array


def compute_fidelity(abundances: Abundances, is_survey: bool) -> Fidelity:
    """With `is_survey`, the test is on Kish's effective sizes. Otherwise a weight counts rows."""
    labels, weights = abundances.labels, abundances.weights
    weights = weights / weights.max() if is_survey else weights
    presences = abundances.sum_by_cluster(abundances.values > 0, weights)
    totals = np.bincount(labels, weights)[:, None]
    variance_totals = np.bincount(labels, weights**2)[:, None] if is_survey else totals
    constancy = np.minimum(presences / totals, 1)
    p_values = _compute_fisher_p_values(presences, totals, variance_totals)
    return Fidelity(constancy, _compute_phi(constancy), p_values, presences.sum(axis=0) / totals.sum())


def _compute_phi(constancy: Array) -> Array:
    mean = constancy.mean(axis=0)
    variance = (len(constancy) - 1) * mean * (1 - mean)
    phi: Array = (constancy - mean) / np.sqrt(np.where(variance > 0, variance, np.inf))
    return phi


def _compute_fisher_p_values(presences: Array, totals: Array, variance_totals: Array) -> Array:
    """Test each cluster against all the others. Each side is scaled to its effective size, and rounded."""
    factors, other_factors = compute_size_factors(totals, variance_totals)
    size, other_size = np.rint(totals * factors), np.rint((totals.sum() - totals) * other_factors)
    count = np.rint(presences * factors).clip(0, size)
    other_count = np.rint((presences.sum(axis=0) - presences) * other_factors).clip(0, other_size)
    p_values: Array = hypergeom.sf(count - 1, np.maximum(size + other_size, 1), count + other_count, size)
    return p_values
