"""A row of weight 0 affects no model: the fit equals the one without that row."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import klados as kl
from klados.estimators import Agglomerative

FIT_FUNCTIONS = {
    "agglomerate": lambda data, **options: kl.agglomerate(data, **options).cut(k=3),
    "agglomerate-gower": lambda data, **options: kl.agglomerate(data, "average", metric="gower", **options).cut(k=3),
    "kmedoids": lambda data, **options: kl.kmedoids(data, 3, **options),
    "kmodes": lambda data, **options: kl.kmodes(data, 3, **options),
    "kprototypes": lambda data, **options: kl.kprototypes(data, 3, **options),
}


@pytest.mark.parametrize("method_name", FIT_FUNCTIONS)
def test_zero_weight_rows_equal_removed_rows(method_name, rng):
    groups = np.arange(24) % 3
    frame = pd.DataFrame({"x": 9 * groups + rng.normal(size=24), "color": np.array(["red", "green", "blue"])[groups]})
    frame.loc[:1, "color"] = "amber"
    frame.loc[:3, "x"] += 4
    weights = np.append(np.zeros(4), rng.integers(1, 4, 20))
    weighted = FIT_FUNCTIONS[method_name](frame, weights=weights)
    removed = FIT_FUNCTIONS[method_name](frame[4:], weights=weights[4:])
    assert weighted.schema.levels == removed.schema.levels
    assert kl.adjusted_rand(weighted.labels[4:], removed.labels) == 1
    with warnings.catch_warnings(action="ignore"):  # "amber" is unseen by both
        assert_array_equal(weighted.labels < 0, removed.predict(frame) < 0)
        assert_allclose(np.sort(weighted.transform(frame)), np.sort(removed.transform(frame)), atol=1e-12)


def test_row_with_only_weightless_levels_is_unassigned():
    model = kl.kmodes([["a", "x"], ["a", "x"], ["b", "y"], ["c", "z"]], 2, weights=[1, 1, 1, 0])
    assert_array_equal(model.labels, [0, 0, 1, -1])


def test_binary_metric_accepts_level_of_zero_weight_row():
    frame = pd.DataFrame({"a": ["yes", "no", "no", "no"], "b": ["yes", "yes", "no", "yes"]})
    assert kl.agglomerate(frame, "average", metric="sokal_michener", weights=[0, 1, 1, 1]).cut(k=2).labels.min() == 0


def test_cut_measures_new_rows_from_weighted_means():
    cut = kl.agglomerate([[0], [4], [20]], weights=[3, 1, 1]).cut(k=2)
    assert_allclose(np.sort(cut.transform([[2]])), [[1, 18]])


def test_precomputed_estimator_ignores_zero_weight_row():
    points = np.array([0.0, 4, 10])
    estimator = Agglomerative(metric="precomputed").fit(abs(points[:, None] - points), sample_weight=[1, 0, 1])
    assert estimator.predict([abs(6 - points)])[0] == estimator.labels_[2]


def test_tree_of_format_2_predicts_from_unweighted_means():
    loaded = kl.load(Path(__file__).parents[1] / "saved" / "version_2" / "tree.json")
    tree = replace(kl.agglomerate([[0], [4], [20]], weights=[3, 1, 1]), predicts_by=loaded.predicts_by)
    assert_allclose(np.sort(tree.cut(k=2).transform([[2]])), [[0, 18]])
