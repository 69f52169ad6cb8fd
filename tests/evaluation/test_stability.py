"""`is_stable` is rare on data with no structure, and true for planted groups."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

import klados as kl
from klados.methods.registry import METHODS


def create_groups(rng, row_count, column_count):
    """Return three consecutive groups, whose means are 12 apart in each column."""
    return rng.normal(size=(row_count, column_count)) + 12 * (np.arange(row_count) * 3 // row_count)[:, None]


def create_precomputed(values):
    return kl.Dissimilarity.from_condensed(pdist(values))


UNSTRUCTURED_DATA = {
    "eight_rows": lambda rng: rng.normal(size=(8, 3)),
    "duplicates": lambda rng: rng.normal(size=(15, 2)).repeat(4, axis=0),
    "skewed": lambda rng: rng.lognormal(size=(40, 2)),
    "elongated": lambda rng: rng.normal(size=(40, 2)) * [10, 1],
    "axes": lambda rng: kl.ordinate(rng.normal(size=(40, 3)) + 2 * rng.normal(size=(40, 1))),
    "precomputed": lambda rng: create_precomputed(rng.normal(size=(30, 1))),
    "categories": lambda rng: pl.DataFrame(rng.choice(list("abc"), (80, 2), p=[0.6, 0.3, 0.1])),
}


@pytest.mark.parametrize("name", UNSTRUCTURED_DATA)
def test_unstructured_data_is_not_stable(name):
    for k in 2, 3, 4:
        data = UNSTRUCTURED_DATA[name](np.random.default_rng(k))
        assert not kl.stability(data, "tree", k=k, resamples=3)["is_stable"].any()


def test_wide_noise_has_high_jaccard_but_is_not_stable():
    values = np.random.default_rng(0).normal(size=(8, 1000))
    table = kl.stability(values, kl.agglomerate(values, "average", metric="correlation").cut(k=4), resamples=5)
    assert table["jaccard"].min() > 0.75
    assert not table["is_stable"].any()


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_groups_in_one_column_are_stable_and_noise_is_not(method, rng):
    assert kl.stability(create_groups(rng, 36, 1), method.name, k=3, resamples=3)["is_stable"].all()
    assert not kl.stability(rng.normal(size=(36, 1)), method.name, k=2, resamples=3)["is_stable"].any()


def test_kmodes_stability_uses_unbinned_numbers(rng):
    table = {"x": create_groups(rng, 36, 1)[:, 0], "weight": rng.uniform(1, 2, 36)}
    assert kl.stability(table, kl.kmodes(table, 3, weights="weight"), resamples=3)["is_stable"].all()


def test_intact_groups_are_stable_beside_a_split_group(rng):
    values = create_groups(rng, 60, 2)
    table = kl.stability(create_precomputed(values), "tree", k=4, resamples=4)
    assert table["is_stable"].to_list() == (table["size"] == 20).to_list()
    assert table["is_stable"].sum() == 2


@pytest.mark.parametrize("prepare_input", [np.asarray, create_precomputed])
def test_copies_equal_integer_weights(prepare_input, rng):
    values, counts = rng.normal(size=(25, 2)), rng.integers(1, 5, 25)
    weighted = kl.stability(prepare_input(values), "tree", k=3, resamples=5, weights=counts)
    repeated = kl.stability(prepare_input(values.repeat(counts, axis=0)), "tree", k=3, resamples=5)
    assert weighted.drop("size").equals(repeated.drop("size"))


def test_survey_weights_do_not_inflate_stability(rng):
    values, weights = rng.normal(size=(30, 2)), rng.integers(1, 4, 30)
    unscaled, scaled = (
        kl.stability(values, "tree", k=2, resamples=5, weights=weights * scale, weight_kind="survey")
        for scale in (1, 1024)
    )
    assert_allclose(unscaled["jaccard"], scaled["jaccard"])
    assert not scaled["is_stable"].any()


def test_report_does_not_rate_reproducible_noise_as_stable(tmp_path):
    values = {"x": np.linspace(-1, 1, 40) ** 3 + np.linspace(-1, 1, 40)}
    kl.fisher(values, 2).report(tmp_path / "report.html", values, resamples=4)
    text = (tmp_path / "report.html").read_text()
    assert "but that is weak evidence" in text
    assert "stable, and came back" not in text
    assert text.count("reproducible, not separated (") >= 2


@pytest.mark.parametrize(
    ("method", "name"),
    [("kmodes", "metric"), ("tree", "n_init"), ("kmedoids", "linkage"), ("fisher", "values"), ("tree", "cut")],
)
def test_error_names_unsupported_option(method, name):
    values, options = [0.0, 1.5, 4.0, 5.5], {name: "gower"}
    with pytest.raises(kl.InputError, match=f"takes no .*{name}"):
        kl.stability(values, method, k=2, **options)
    with pytest.raises(kl.InputError, match=f"takes no .*{name}"):
        kl.compare_k(values, method, **options)


def test_compare_k_rejects_k():
    with pytest.raises(kl.InputError, match=r"takes no k\. .* ks"):
        kl.compare_k([0, 1, 4, 5], "kmodes", k=2)
