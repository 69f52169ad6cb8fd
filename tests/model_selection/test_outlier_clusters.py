"""An unclear k gives no cluster to one or two outliers if a smaller k has only groups."""

import numpy as np

from klados.data.embedding import NUMERIC, Embedding
from klados.model_selection.suggestion import suggest_k_from_costs


def test_unclear_k_has_no_cluster_of_outliers(rng):
    values = np.sort(rng.normal(size=80))[:, None]
    boundaries = [40, 79, 78, 20, 60, 10]

    def get_labels(k):
        return np.searchsorted(sorted(boundaries[: k - 1]), np.arange(80), "right")

    costs = np.array([100, 70, 50, 32, 31, 30, 29.0])  # the gains drop after k = 4
    suggestion = suggest_k_from_costs(costs, get_labels, Embedding(values, np.ones(80), np.array([NUMERIC])), 6)
    assert (suggestion.k, suggestion.others[0]) == (2, 4)
