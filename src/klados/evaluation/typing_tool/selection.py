"""Forward selection by AIC. A score test ranks the remaining candidates, and only the best few are fitted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from klados.evaluation.typing_tool.logit import Logit, fit_intercepts
from klados.runtime.arrays import Array

_SHORTLIST_LENGTH = 3


class SelectionStep(NamedTuple):
    """The indices of the selected candidates, and the coefficients of a constant followed by their features."""

    indices: tuple[int, ...]
    coefficients: Array

    def predict_labels(self, features: Sequence[Array], rows: Array) -> Array:
        selected = np.vstack([np.ones(len(rows)), *(features[index][:, rows] for index in self.indices)])
        labels: Array = (self.coefficients.T @ selected).argmax(axis=0)
        return labels


def select_forward(features: Sequence[Array], labels: Array, weights: Array, k: int) -> Iterator[SelectionStep]:
    """Yield the models of 1, 2, ... candidates. A row of weight 0 has no effect.

    Args:
        features: For each candidate, a matrix with a row for each feature and a column for each data row.
    """
    model = fit_intercepts(labels, weights, k)
    indices: tuple[int, ...] = ()
    for _ in features:
        index, model = _add_best_candidate(model, features, indices)
        indices += (index,)
        yield SelectionStep(indices, model.coefficients)


def _add_best_candidate(model: Logit, features: Sequence[Array], selected: Sequence[int]) -> tuple[int, Logit]:
    tests = {index: model.test_features(block) for index, block in enumerate(features) if index not in selected}
    shortlist = sorted(tests, key=lambda index: 2 * tests[index][1] - tests[index][0])[:_SHORTLIST_LENGTH]
    models = {index: model.add_features(features[index]) for index in shortlist}
    best_index = min(shortlist, key=lambda index: models[index].loss + tests[index][1])
    return best_index, models[best_index]
