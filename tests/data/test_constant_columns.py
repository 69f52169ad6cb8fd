"""Constant columns. tests/methods/test_contract.py checks that every method leaves them out."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import klados as kl
from klados.core.dataset import prepare_dataset
from klados.data.table import prepare_table

TABLE = pd.DataFrame(np.random.default_rng(0).random((20, 4)), columns=["a", "b", "c", "d"])
ROUNDED = np.resize([0.3, 0.1 + 0.2], 20)


@pytest.mark.parametrize("metric", [None, "correlation", "cosine", "gower", "bray_curtis"])
def test_constant_columns_change_no_dissimilarity(metric):
    constants = {"one": 1.0, "zero": 0.0, "rounded": ROUNDED, "incomplete": [np.nan, *ROUNDED[1:]]}
    others = {"count": 7, "word": "yes", "flag": True, "day": pd.Timestamp("2020-01-01")}
    for columns in constants, constants | others:  # one array, and separate columns
        actual = kl.dissimilarity(TABLE.assign(**columns), metric)
        assert_allclose(actual.square(), kl.dissimilarity(TABLE, metric).square())
        assert list(actual.fitted_metric.schema.roles.exclusion_reasons) == list(columns)


def test_named_and_slightly_varying_columns_are_kept():
    table = TABLE.assign(one=1.0, large=1e15 + np.arange(20) % 2, tiny=1e-30 * TABLE["a"], close=1 + 1e-12 * TABLE["a"])
    assert list(prepare_table(table).roles.exclusion_reasons) == ["one"]
    for options in {"columns": list(table)}, {"types": {"one": "numeric"}}, {"id": False}:
        assert "one" in kl.kprototypes(table, 2, n_init=1, **options).centers
    assert "one" not in kl.kprototypes(table, 2, n_init=1, column_weights={"one": 2, "a": 3}).centers


def test_rounding_error_of_a_bare_array_is_not_standardized():
    values, padded = TABLE.to_numpy(), np.column_stack([TABLE, ROUNDED])
    for metric in "standardized", "mahalanobis", "mixed":
        assert_allclose(kl.dissimilarity(padded, metric).square(), kl.dissimilarity(values, metric).square())
    assert kl.kprototypes(padded, 2, n_init=1).cost == pytest.approx(kl.kprototypes(values, 2, n_init=1).cost)


def test_checkboxes_and_presence_tables_are_kept():
    ticks = TABLE.assign(bus=np.resize([1, np.nan], 20), tram=np.resize(np.array(["x", None]), 20))
    assert list(prepare_table(ticks).names) == list(ticks)
    presences = (TABLE > 0.5).assign(everywhere=True, absent=False)
    for table in presences, presences.astype(int), presences.astype({"a": int}):
        assert list(prepare_table(table).names) == list(presences)


@pytest.mark.parametrize("metric", ["bray_curtis", "hellinger", "chi_square", "jaccard"])
def test_absent_species_changes_no_dissimilarity_and_may_occur_in_new_rows(metric):
    counts = (TABLE * 30).astype(int)
    cut = kl.agglomerate(counts.assign(absent=0), "average", metric=metric).cut(k=2)
    assert_allclose(cut.tree.heights, kl.agglomerate(counts, "average", metric=metric).heights)
    assert "not clustered on: absent" in str(cut)
    assert cut.predict(counts.assign(absent=3)).min() == 0


def test_column_that_varies_only_after_the_head_is_kept(rng):
    is_late = np.arange(12_000) == 11_000
    table = pd.DataFrame(
        {
            "x": rng.random(12_000),
            "number": np.where(is_late, 2.5, 0.5),
            "flag": is_late,
            "word": np.where(is_late, "b", "a"),
            "grade": pd.Categorical.from_codes(is_late.astype(int), ["low", "high"], True),
            "day": np.where(is_late, np.datetime64("2021-01-01", "s"), np.datetime64("2020-01-01", "s")),
            "rounded": np.resize(ROUNDED, 12_000),
        }
    )
    partition_roles = prepare_dataset(dd.from_pandas(table, 2)).partitions.collect(lambda partition: partition.roles)
    for roles in prepare_table(table).roles, prepare_table(table[["x", "number", "rounded"]]).roles, *partition_roles:
        assert list(roles.exclusion_reasons) == ["rounded"]
