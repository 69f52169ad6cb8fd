"""`fit_mixture` against naive densities, poLCA and scikit-learn, and on degenerate tables."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from naive.mixtures import compute_joint_densities
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.mixture import GaussianMixture

import klados as kl
from klados.runtime.jobs import disable_threads

COVARIANCES = ["diagonal", "tied", "full"]


def create_mixed_table(rng, row_count=120, missing_fraction=0.15):
    """Return two overlapping classes with three correlated numeric columns and two categorical ones."""
    classes = np.arange(row_count) % 2
    numbers = rng.normal(size=(row_count, 3)) @ [[1, 0.6, 0], [0, 1, -0.5], [0, 0, 1]] + 3 * classes[:, None]
    table = pd.DataFrame(numbers * [1, 100, 0.01], columns=list("xyz"))
    for name in "ab":
        table[name] = np.array(list("pqr"))[classes + rng.integers(2, size=row_count)]
    return table.mask((rng.random(table.shape) < missing_fraction) & (table.columns != "a"))


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_results_match_naive_marginal_densities(covariance, rng):
    table = create_mixed_table(rng)
    model = kl.fit_mixture(table, 2, covariance=covariance, n_init=2, transforms=None)
    densities = compute_joint_densities(model, table)
    probabilities = densities / densities.sum(axis=1, keepdims=True)
    entropy = -np.sum(probabilities * np.log(probabilities))
    assert_allclose(model.probabilities, probabilities, atol=1e-10)
    assert_array_equal(model.predict_proba(table), model.probabilities)
    assert_allclose(model.score_rows(table), np.log(densities.sum(axis=1)), atol=1e-9)
    assert model.parameter_count == 1 + 2 * (4 + 3) + {"diagonal": 6, "tied": 6, "full": 12}[covariance]
    assert model.bic == pytest.approx(-2 * model.score_rows(table).sum() + model.parameter_count * np.log(120))
    assert (model.icl - model.bic, model.entropy) == pytest.approx((2 * entropy, 1 - entropy / 120 / np.log(2)))


def test_missing_values_give_the_factored_maximum_likelihood(rng):
    values = rng.normal(size=(80, 3)) @ rng.normal(size=(3, 3))
    values[:30, 1:] = np.nan
    # The maximum factors into the marginal of the complete columns and a regression on them (Anderson, 1957).
    values = np.column_stack([values, rng.normal(size=80)])
    model = kl.fit_mixture(values, 1, covariance="full", prior=0)
    design = np.column_stack([np.ones(80), values[:, [0, 3]]])
    slopes = np.linalg.lstsq(design[30:], values[30:, 1:3])[0]
    expected = np.cov((design @ slopes).T, ddof=0) + np.cov((values[30:, 1:3] - design[30:] @ slopes).T, ddof=0)
    assert_allclose(model.covariances[0, 1:3, 1:3], expected, rtol=1e-3)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_maximum_likelihood_matches_scikit_learn(covariance, rng):
    values = create_mixed_table(rng, 300, 0)[list("xyz")].to_numpy() / [1, 100, 0.01]
    peer_type = covariance.removesuffix("onal")
    peer = GaussianMixture(2, covariance_type=peer_type, tol=1e-10, reg_covar=0, random_state=0).fit(values)
    model = kl.fit_mixture(values, 2, covariance=covariance, prior=0, n_init=1)
    assert model.bic == pytest.approx(peer.bic(values), abs=1e-4)


@pytest.mark.large
@pytest.mark.parametrize("case_name", ["k2", "k3", "k4", "k3_missing"])
def test_likelihood_reaches_that_of_polca(case_name, shared):
    case = shared.read_reference("synthetic/lca")["cases"][case_name]
    table = shared.read_input("synthetic/survey_missing" if "missing" in case_name else "synthetic/survey")
    model = kl.fit_mixture(table, len(case["shares"]), prior=0, columns=[f"q{index}" for index in range(1, 13)])
    assert model.log_likelihood > case["log_likelihood"] - 1e-6
    assert model.parameter_count == case["parameters"]


def test_prior_adds_one_pseudo_row_with_marginal_frequencies():
    model = kl.fit_mixture([list("aaaaaaaa")] * 6 + [list("bbbbbbbb")] * 2, 2)
    assert_allclose(model.shares, [6.5 / 9, 2.5 / 9], atol=1e-5)
    assert model.parameters["probability"][0] == pytest.approx((6 + 0.5 * 0.75) / 6.5, abs=1e-5)


def test_survey_weights_are_rescaled_and_counts_are_not(rng):
    table = create_mixed_table(rng)
    plain, counted, survey = (
        kl.fit_mixture(table, 2, prior=0, n_init=1, covariance="tied", **options)
        for options in ({}, {"weights": [3] * 120}, {"weights": [3] * 120, "weight_kind": "survey"})
    )
    assert (survey.bic, counted.log_likelihood) == pytest.approx((plain.bic, 3 * plain.log_likelihood))


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_dask_fit_matches_in_memory_fit_with_same_init(covariance, rng):
    table = create_mixed_table(rng).assign(weight=rng.uniform(1, 2, 120))
    options = {"init": table.dropna()[:2].drop(columns="weight"), "covariance": covariance, "max_iter": 5}
    expected = kl.fit_mixture(table, weights="weight", **options)
    model = kl.fit_mixture(dd.from_pandas(table, 3), weights="weight", **options)
    assert (model.log_likelihood, model.icl) == pytest.approx((expected.log_likelihood, expected.icl), rel=1e-10)
    assert_allclose(model.probabilities.compute(), expected.probabilities, atol=1e-9)


@pytest.mark.large
def test_dask_selects_k_on_a_sample_and_fits_all_rows(rng, monkeypatch):
    monkeypatch.setattr("klados.methods.prototypes.dask_driver._SAMPLE_SIZE", 400)
    table = create_mixed_table(rng, 5000)
    model, expected = kl.fit_mixture(dd.from_pandas(table, 2), covariance="tied"), kl.fit_mixture(table, 2, n_init=1)
    assert (model.k, model.log_likelihood) == (2, pytest.approx(expected.log_likelihood))


@pytest.mark.large
def test_result_is_the_same_on_one_thread(rng):
    table = create_mixed_table(rng, 10_000)
    with disable_threads():
        expected = kl.fit_mixture(table, 9, n_init=5, max_iter=4)
    assert_array_equal(kl.fit_mixture(table, 9, n_init=5, max_iter=4).probabilities, expected.probabilities)


@pytest.mark.large
def test_sparse_checkboxes_are_recovered(rng):
    classes = np.arange(900) % 3
    is_checked = rng.random((900, 30)) < np.where(np.arange(30) % 3 == classes[:, None], 0.35, 0.03)
    model = kl.fit_mixture(np.column_stack([is_checked, rng.random(900) < 0.5]))
    assert model.k == 3
    assert kl.adjusted_rand(model.labels, classes) > 0.75
    assert model.column_ranking["column"][-1] == 30


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_zero_inflated_column_keeps_variances_positive(covariance, rng):
    values = np.column_stack([np.append(np.zeros(60), rng.uniform(5, 10, 60)), rng.normal(size=120)])
    assert kl.fit_mixture(values, 2, covariance=covariance, n_init=1).covariances[:, 0, 0].min() > 1
    if covariance != "tied":
        with pytest.raises(kl.InputError, match="Use prior=1"):
            kl.fit_mixture(values, 2, covariance=covariance, prior=0, n_init=1)


@pytest.mark.parametrize("covariance", ["auto", *COVARIANCES])
@pytest.mark.parametrize("kind", ["wide", "collinear", "constant", "outlier", "one row each"])
def test_degenerate_table_gives_a_finite_model(kind, covariance, rng):
    column = rng.normal(size=20)
    values = {
        "wide": rng.normal(size=(6, 12)),
        "collinear": np.column_stack([column, 2 * column]),
        "constant": np.column_stack([column, np.ones(20)]),
        "outlier": np.column_stack([np.append(column[1:], 1e90), column * 1e-90]),
        "one row each": rng.normal(size=(3, 2)),
    }[kind]
    model = kl.fit_mixture(values, 3, covariance=covariance, n_init=2, max_iter=20)
    assert np.isfinite([model.bic, model.icl]).all()
    assert_allclose(model.probabilities.sum(axis=1), 1)


def test_empty_class_is_last_and_reported(rng, tmp_path):
    table = pd.DataFrame(rng.normal(size=(40, 2)), columns=list("xy"))
    model = kl.fit_mixture(table, init=pd.DataFrame({"x": [50, -1, 1], "y": [50, 0, 0]}), max_iter=5)
    assert model.sizes[-1] == 0
    assert "Only 2 of the classes" in str(model)
    model.report(tmp_path / "report.html", table, resamples=2)
    assert len(kl.stability(table, model, resamples=2)) == 3


def test_unseen_level_counts_as_missing(rng):
    table = create_mixed_table(rng)
    model = kl.fit_mixture(table, 2, n_init=1)
    with kl.allow_unusual_values(), pytest.warns(kl.UnseenLevelsWarning):
        probabilities = model.predict_proba(table.fillna({"b": "new"}))
    assert_array_equal(probabilities, model.probabilities)


def test_summary_omits_probabilities_of_mostly_missing_column():
    table = pd.DataFrame({name: list("p" * 12 + "q" * 8) for name in "abcd"} | {"job": [*"uv" * 6, *[None] * 8]})
    model = kl.fit_mixture(table, 2, n_init=1)
    assert model.summary().parts[1].columns["1"][-1] == ""


def test_default_file_omits_probabilities_and_unique_levels(rng, tmp_path):
    table = create_mixed_table(rng)
    table.loc[0, "a"] = "secret"
    model = kl.fit_mixture(table, max_k=2, n_init=1)
    model.save(tmp_path / "model.json")
    loaded = kl.load(tmp_path / "model.json")
    assert "secret" not in (tmp_path / "model.json").read_text()
    assert_array_equal(loaded.predict_proba(table[1:]), model.probabilities[1:])
    assert loaded.curve.equals(model.curve)
    with pytest.raises(kl.InputError, match="rows=True"):
        _ = loaded.probabilities


@pytest.mark.parametrize("options", [{"prior": -1}, {"prior": np.nan}, {"covariance": "round"}, {"n_init": 0}])
def test_invalid_argument_is_named(options):
    with pytest.raises(kl.InputError, match=next(iter(options))):
        kl.fit_mixture([1, 2, 9], 2, **options)


@pytest.mark.parametrize("source", ["table.parquet", "dataset"])
def test_commands_write_the_probabilities(source, cli, rng):
    table = create_mixed_table(rng)
    table.to_parquet("table.parquet")
    dd.from_pandas(table, 2).to_parquet("dataset", write_index=False)
    options = "-k", 2, "--n-init", 1, "--names", "low,high", "--save", "model.json"
    cli("mixture", source, *options, "--probabilities", "-o", "fitted.parquet")
    cli("predict", "model.json", source, "--probabilities", "-o", "predicted.parquet")
    for path in "fitted.parquet", "predicted.parquet":
        probabilities = pd.read_parquet(path)[["probability_low", "probability_high"]]
        assert_allclose(probabilities, kl.load("model.json").predict_proba(table))
