"""Indicator values (Dufrêne and Legendre, 1997), and their permutation test."""

from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csc_array, csr_array, hstack

from klados.evaluation.abundances import Abundances
from klados.runtime.arrays import Array
from klados.runtime.jobs import Job, split_into_slices

DEFAULT_PERMUTATIONS = 999
_TIE_TOLERANCE = 1e-12
_PERMUTATION_BATCH_SIZE = 20


class IndicatorValues(NamedTuple):
    """The two components of the indicator value, each indexed by (cluster, species).

    Attributes:
        specificity: The cluster's mean abundance, over the sum of all the clusters' means.
        fidelity: The share of the cluster's rows in which the species is present.
    """

    specificity: Array
    fidelity: Array

    @property
    def value(self) -> Array:
        product: Array = self.specificity * self.fidelity
        return product

    @property
    def is_best(self) -> Array:
        """Whether the cluster is the first in which the species has its highest value, and that is positive."""
        value = self.value
        is_best: Array = (np.arange(len(value))[:, None] == value.argmax(axis=0)) & (value > 0)
        return is_best


def compute_indicator_values(abundances: Abundances, permutations: int, seed: int) -> tuple[IndicatorValues, Array]:
    """Return the indicator values and their permutation p-values.

    Each value is compared with the maximum over clusters for its species in each permutation of the labels.
    """
    counts, labels, weights = abundances.values, abundances.labels, abundances.weights
    k, (row_count, species_count) = int(labels.max()) + 1, counts.shape
    abundance_and_presence = (
        np.hstack([counts, counts > 0]) if isinstance(counts, np.ndarray) else csr_array(hstack([counts, counts > 0]))
    )

    # This changes no value, but keeps the rows of a heavily weighted cluster from dominating every permutation.
    weights = weights / (np.bincount(labels, weights) / np.bincount(labels))[labels]

    def compute_values(labels: Array) -> IndicatorValues:
        normalized_weights = weights / np.bincount(labels, weights)[labels]
        means = (
            csc_array((normalized_weights, labels, np.arange(row_count + 1)), (k, row_count)) @ abundance_and_presence
        )
        abundance, fidelity = np.hsplit(means if isinstance(means, np.ndarray) else means.toarray(), [species_count])
        total = abundance.sum(axis=0)
        return IndicatorValues(abundance / np.where(total > 0, total, 1), np.minimum(fidelity, 1))

    observed = compute_values(labels)
    thresholds = observed.value * (1 - _TIE_TOLERANCE)

    def count_exceedances(batch: slice) -> Array:
        shuffled = (np.random.default_rng([seed, index]).permutation(labels) for index in range(permutations)[batch])
        return sum(
            (compute_values(permuted_labels).value.max(axis=0) >= thresholds for permuted_labels in shuffled),
            np.zeros(thresholds.shape),
        )

    job = Job("Permuting the labels", permutations * abundance_and_presence.size)
    exceedance_counts = sum(job.map(count_exceedances, split_into_slices(permutations, _PERMUTATION_BATCH_SIZE)))
    return observed, (exceedance_counts + np.ones(thresholds.shape)) / (1 + permutations)
