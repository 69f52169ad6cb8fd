"""Select the number of classes.

The choice is the k of lowest BIC, from 2 up. But BIC keeps adding classes to fit a skewed or discrete distribution. So
if that k fails the separation test, the rule that the other methods use is applied to the deviances, and its k is taken
if it is clear and has a lower ICL, or if BIC's k is too large to suggest without evidence. An unseparated k
that gives a few outliers their own class yields to the best smaller one.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from klados.data.embedding import Embedding
from klados.methods.mixture.parameters import Parameters
from klados.methods.mixture.passes import compute_posteriors
from klados.methods.mixture.search import Fit, Search
from klados.methods.prototypes.kernels.points import Points
from klados.model_selection.outliers import is_above_outlier_size
from klados.model_selection.separation_test import has_separated_clusters
from klados.model_selection.suggestion import MAX_FALLBACK_K, suggest_k_from_costs
from klados.runtime.arrays import Array

_MAX_STEPS_WITHOUT_GAIN = 3


class Scan(NamedTuple):
    """The fit for k = 1, 2, ..., and the weighted sum of the entropies of each one's posteriors.

    Attributes:
        confirmed_ks: The k whose fit is that of the full search. The others had fewer starts.
    """

    fits: list[Fit]
    entropies: list[float]
    confirmed_ks: set[int]


def label_sample(sample: Points, parameters: Parameters) -> Array:
    """Return the most probable class of each point of positive weight."""
    labels: Array = compute_posteriors(sample, parameters.build_terms()).probabilities.argmax(axis=1)
    return labels[sample.row_weights > 0]


def scan_class_counts(search: Search, max_k: int) -> Scan:
    """Fit k = 1, 2, ..., until the BIC stops falling. Then give the best k and its neighbours the full search."""
    problem = search.problem
    fits: list[Fit] = []
    k_limit = min(max_k, problem.row_count, max(int(problem.observation_count - 1) // 2, 2))
    for k in range(1, k_limit + 1):
        fit = search.estimate_fit(k)
        if fits and fit.log_likelihood == -np.inf:
            break
        fits.append(fit)
        if k - 1 - np.argmin([fit.criterion for fit in fits]) >= _MAX_STEPS_WITHOUT_GAIN:
            break
    confirmed_ks: set[int] = set()
    while next_k := _find_unconfirmed_k(fits, confirmed_ks):
        fits[next_k - 1] = search.find_best_fit(next_k)
        confirmed_ks.add(next_k)
    return Scan(fits, [problem.classify_rows(fit.parameters).entropy for fit in fits], confirmed_ks)


def _find_unconfirmed_k(fits: list[Fit], confirmed_ks: set[int]) -> int | None:
    """Return the k of lowest BIC, or a neighbour whose starts disagreed, unless it is among `confirmed_ks`.

    A k above `MAX_FALLBACK_K` is selected for its separation, so its BIC needs no confirmation.
    """
    if len(fits) <= 2:
        return None
    best_k = 2 + int(np.argmin([fit.criterion for fit in fits[1:]]))
    neighbors = () if fits[best_k - 1].is_easily_replicated else (best_k + 1, best_k - 1)
    inconclusive_ks = [k for k in neighbors if 2 <= k <= len(fits) and _is_inconclusive(fits[k - 1])]
    return next((k for k in (best_k, *inconclusive_ks) if k not in confirmed_ks and best_k <= MAX_FALLBACK_K), None)


def _is_inconclusive(fit: Fit) -> bool:
    """Whether the continued runs reached different optima. A table too large for several runs gets no more."""
    return fit.replication_count < fit.continued_count


def select_class_count(search: Search, scan: Scan, sample: Points, embedding: Embedding) -> tuple[int, tuple[int, ...]]:
    """Return the selected k and the other candidates. `embedding` holds the points of `sample`."""
    fits = scan.fits
    if len(fits) <= 2:
        return len(fits), ()
    criteria = np.array([fit.criterion for fit in fits])
    bic_k = 2 + int(criteria[1:].argmin())

    def get_labels(k: int) -> Array:
        return label_sample(sample, fits[k - 1].parameters)

    def compute_icl(k: int) -> float:
        fit = fits[k - 1]
        return search.problem.compute_criterion(fit.log_likelihood - scan.entropies[k - 1], fit.parameter_count)

    def has_only_groups(k: int) -> bool:
        labels = get_labels(k)
        return bool(is_above_outlier_size(np.bincount(labels, minlength=k), len(labels), k).all())

    if criteria.argmin() == 0 or has_separated_clusters(embedding, get_labels(bic_k)):
        return bic_k, ()
    smaller_ks = sorted(range(2, bic_k + 1), key=lambda k: criteria[k - 1])
    bic_k = next(filter(has_only_groups, smaller_ks), bic_k) if bic_k <= MAX_FALLBACK_K else bic_k
    costs = np.minimum.accumulate(criteria)
    suggest_k = partial(suggest_k_from_costs, costs - costs[-1] + 1, get_labels, embedding)
    suggestion = suggest_k(len(fits) - 1)
    if not suggestion.is_clear and suggestion.k > MAX_FALLBACK_K and sample.codes.size:
        # Dependent categories split into ever more classes, many of which are separated.
        suggestion = suggest_k(MAX_FALLBACK_K)
    is_bic_unreliable = bic_k > MAX_FALLBACK_K and (sample.numbers.size > 0 or bic_k == len(fits))
    is_replaced = is_bic_unreliable or (suggestion.is_clear and compute_icl(suggestion.k) < compute_icl(bic_k))
    k, other_k = (suggestion.k, bic_k) if is_replaced else (bic_k, suggestion.k)
    return k, () if other_k == k else (other_k,)
