"""Printing a result starts no fit that its method deferred."""

import pytest

import klados as kl
from klados.core import partition


def test_cut_prints_its_agreement_only_after_predicting(rng):
    rows = rng.normal(size=(60, 2))
    cut = kl.agglomerate(rows).cut(k=4)
    assert "Predicting gives" not in str(cut)
    assert not cut.classifier.is_computed
    cut.predict(rows)
    assert "Predicting gives" in str(cut)


def test_cut_with_many_clusters_prints_without_the_separation_test(rng):
    cut = kl.agglomerate(rng.normal(size=(300, 2))).cut(k=101)
    assert "101 clusters" in str(cut)
    assert not cut.is_separated.is_computed


@pytest.mark.parametrize("fit", [kl.fisher, kl.segment])
def test_large_result_prints_curve_only_if_computed(fit, rng, monkeypatch):
    monkeypatch.setattr(partition, "_MAX_ROWS_FOR_INSTANT_CURVE", 10)
    values = rng.normal(size=30)
    result = fit(values, 3)
    assert "By number of" not in str(result)
    assert not result.k_selection.is_computed
    assert len(result.curve) > 3
    assert "By number of" in str(result)
    assert "By number of" in str(fit(values))
