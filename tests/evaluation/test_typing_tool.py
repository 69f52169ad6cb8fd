import json
import pickle
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from fixture_files import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

import klados as kl
from klados.evaluation.typing_tool.logit import PENALTY, fit_intercepts


def generate_survey(rng, row_count=300):
    """Return a table, and labels that its columns `brand` and `spend` determine."""
    table = pl.DataFrame(
        {
            "noise": rng.normal(size=row_count),
            "spend": rng.uniform(10, 90, row_count),
            "region": rng.choice(["north", "south", "east"], row_count),
            "brand": rng.choice(["a", "b", "c"], row_count),
            "rating": rng.integers(1, 6, row_count),
        }
    )
    return table, np.where(table["brand"] == "a", 0, 1 + (table["spend"] > 50).to_numpy())


@pytest.fixture(scope="module")
def survey():
    return generate_survey(np.random.default_rng(0))


@pytest.fixture(scope="module")
def tool(survey):
    return kl.fit_typing_tool(*survey, max_columns=4)


def test_logit_matches_scikit_learn(rng):
    features, labels, weights = rng.normal(size=(4, 200)), rng.integers(3, size=200), rng.uniform(0, 2, 200)
    model = fit_intercepts(labels, weights, 3).add_features(features + labels)
    expected = LogisticRegression(alpha=PENALTY, fit_intercept=False, tol=1e-9).fit(model.features.T, labels, weights)
    assert_allclose(model.coefficients, expected.coef_.T, atol=0.05)  # the tolerance of the fit, over √PENALTY


def test_tool_selects_informative_columns_and_predicts_from_them_alone(tool, rng):
    assert tool.columns == ["spend", "brand"]
    assert tool.curve["added_column"].to_list()[:2] == ["brand", "spend"]
    new, expected = generate_survey(rng, 2000)
    predicted = tool.predict(new.select("brand", "spend"))
    assert np.mean(predicted == expected) == pytest.approx(tool.accuracy, abs=0.03)
    assert_array_equal(tool.predict_proba(new).argmax(axis=1), predicted)


def test_accuracy_tables_are_consistent(tool, survey):
    clusters = tool.by_cluster
    assert_array_equal(clusters["count"], np.bincount(survey[1]))
    assert (clusters["share"] * clusters["accuracy"]).sum() == pytest.approx(tool.accuracy)
    assert tool.curve["accuracy"][1] == tool.accuracy > 0.95
    rates = tool.confusion.drop("cluster").to_numpy()
    assert_allclose(rates.sum(axis=1), 1)
    assert_allclose(rates.diagonal(), clusters["accuracy"])


def test_accuracy_on_noise_is_at_chance_although_selected_columns_fit_it(rng):
    data, labels = rng.normal(size=(80, 150)), np.arange(80) % 2
    tool = kl.fit_typing_tool(data, labels, min_columns=6, max_columns=6)
    assert tool.accuracy < 0.62
    assert "not clearly above" in str(tool)
    assert len(kl.fit_typing_tool(data[:, :10], labels, max_columns=4).columns) == 1
    # A selection that has read the held-out labels is far too optimistic.
    assert kl.fit_typing_tool(data[:, tool.columns], labels, min_columns=6).accuracy > 0.72


def test_unlabelled_and_zero_weight_rows_have_no_effect(tool, survey):
    table, labels = survey
    extended = pl.concat([table, table.head(40).with_columns(brand=pl.lit("z"))])
    other = kl.fit_typing_tool(
        extended, [*labels, *[-1] * 20, *[7] * 20], weights=[3.0] * 320 + [0] * 20, max_columns=4
    )
    assert other.curve.equals(tool.curve) and other.clusters == (0, 1, 2)
    assert_array_equal(other.predict_proba(table), tool.predict_proba(table))
    assert "40 rows with no cluster or weight 0" in str(other)


def test_weights_decide_selection_and_accuracy(rng):
    labels, is_heavy = rng.integers(2, size=300), np.arange(300) < 90
    noise = rng.integers(2, size=300)
    table = {"a": np.where(is_heavy, labels, noise), "b": np.where(is_heavy, noise, labels)}
    weights = np.where(is_heavy, 20.5, 1)
    assert kl.fit_typing_tool(table, labels, max_columns=1).columns == ["b"]
    tool = kl.fit_typing_tool(table, labels, max_columns=1, weights=weights)
    assert tool.columns == ["a"]
    assert tool.accuracy == pytest.approx(np.average(table["a"] == labels, weights=weights))


def test_clustering_supplies_names_columns_and_weights(survey, rng):
    table = survey[0].with_columns(w=rng.uniform(1, 2, 300)).to_pandas()
    result = kl.kmodes(table, 2, columns=["region", "brand"], weights="w").named(["x", "y"])
    tool = kl.fit_typing_tool(table, result)
    assert tool.validation.is_weighted and tool.validation.candidate_count == 2
    assert isinstance(tool.curve, pd.DataFrame)
    assert_array_equal(tool.predict(table), result.map_labels_to_names(result.labels))
    assert tool.predict({"region": [None], "brand": [None]}).tolist() == [None]


def test_missing_value_is_informative_but_empty_row_is_unassigned(rng):
    labels = np.arange(200) % 3 + 1
    table = {"job": np.where(labels == 1, np.nan, rng.normal(size=200)), "pet": np.where(labels == 2, "cat", "dog")}
    tool = kl.fit_typing_tool(table, labels)
    assert tool.accuracy == 1
    assert tool.predict({"job": [None, 0.1, None], "pet": ["dog", "dog", None]}).tolist() == [1, 3, -1]
    one_column = kl.fit_typing_tool(table, labels, columns=["job"])
    assert one_column.confusion["unassigned"].to_list() == [1, 0, 0]


@pytest.mark.parametrize(("scale", "shift"), [(1e-100, 0), (1e100, 0), (1, 1e12)])
def test_array_columns_match_by_index_at_any_scale(rng, scale, shift):
    data = rng.normal(size=(200, 4))
    labels = (data[:, 1] + 2 * data[:, 3] > 0).astype(int)
    data = data * scale + shift
    tool = kl.fit_typing_tool(data, labels, max_columns=2)
    assert tool.columns == [1, 3]
    assert np.mean(tool.predict(data) == labels) > 0.97
    assert_array_equal(tool.predict(data[:, tool.columns]), tool.predict(data))


def test_predict_applies_shared_checks(tool, survey):
    table = survey[0]
    with pytest.raises(kl.InputError, match="lack column 'brand'"):
        tool.predict(table.drop("brand"))
    with pytest.raises(kl.InputError, match="scale of column 'spend' has changed"):
        tool.predict(table.with_columns(pl.col("spend") * 1000))
    with pytest.raises(kl.InputError, match="has never seen"):
        tool.predict(table.with_columns(pl.col("brand").str.to_uppercase()))
    with pytest.raises(kl.InputError, match="Row 0 of column 'spend' holds inf"):
        tool.predict({"brand": ["a"], "spend": [np.inf]})
    with pytest.warns(kl.UnseenLevelsWarning):
        assert tool.predict({"brand": ["new", "a", "a"], "spend": [None, None, 20]}).tolist() == [-1, 0, 0]


def test_dask_predictions_match_memory(tool, survey):
    named = replace(tool, clusters=("x", "y", "z"))
    frame = dd.from_pandas(survey[0].to_pandas(), npartitions=2)
    assert named.predict(frame).compute().tolist() == named.predict(survey[0]).tolist()
    assert_allclose(named.predict_proba(frame).compute(), named.predict_proba(survey[0]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": [0] * 300}, "1 cluster in 300 rows"),
        ({"labels": range(300)}, "300 clusters"),
        ({"labels": [0, 1]}, "2 labels for 300 rows"),
        ({"max_columns": 0}, "max_columns"),
        ({"min_columns": 9}, "min_columns"),
        ({"folds": 1}, "folds"),
        ({"data": csr_array(np.eye(300))}, "sparse"),
        ({"data": np.ones((300, 2))}, "No column"),
    ],
)
def test_invalid_arguments_raise(survey, arguments, message):
    with pytest.raises(kl.InputError, match=message):
        kl.fit_typing_tool(**{"data": survey[0], "labels": survey[1], **arguments})


def test_loaded_tool_prints_plots_and_predicts_identically(tool, survey, tmp_path):
    tool.save(tmp_path / "tool.json")
    for copy in kl.load(tmp_path / "tool.json"), pickle.loads(pickle.dumps(tool)):
        assert str(copy) == str(tool)
        assert_array_equal(copy.predict_proba(survey[0]), tool.predict_proba(survey[0]))
        assert_allclose([bar.get_width() for bar in copy.plot().patches], tool.curve["accuracy"])


def test_version_3_file_predicts_as_recorded():
    tool = kl.load(ROOT / "tests" / "saved" / "version_3" / "typing_tool.json")
    assert tool.predict({"brand": ["a", "b", "c", None], "spend": [80, 20, 80, None]}).tolist() == [0, 1, 2, -1]


def test_load_rejects_inconsistent_points(tool, tmp_path):
    replace(tool, scorecard=replace(tool.scorecard, intercepts=np.zeros(2))).save(tmp_path / "tool.json")
    with pytest.raises(kl.InputError, match="damaged"):
        kl.load(tmp_path / "tool.json")


def test_command_matches_function_and_feeds_predict(cli, survey, tmp_path):
    table = survey[0].with_columns(segment=np.array(["x", "y", "z"])[survey[1]])
    table.write_csv("survey.csv")
    expected = kl.fit_typing_tool(table, "segment", max_columns=2)
    outputs = ["-o", "tool.xlsx", "--respondents", "5", "--save", "tool.json", "--plot", "tool.svg", "--json"]
    record = cli("typing-tool", "survey.csv", "--by", "segment", "--max-columns", 2, *outputs).json
    assert (record["columns"], record["accuracy"]) == (expected.columns, expected.accuracy)
    assert all((tmp_path / name).exists() for name in ("tool.xlsx", "tool.svg"))
    table.select(expected.columns).write_csv("new.csv")
    cli("predict", "tool.json", "new.csv", "-o", "labelled.csv")
    assert pl.read_csv("labelled.csv")["cluster"].to_list() == expected.predict(table).tolist()
    cli("predict", "tool.json", "new.csv", "--probabilities", "-o", "scored.csv")
    scored = pl.read_csv("scored.csv").select("probability_x", "probability_y", "probability_z")
    np.testing.assert_allclose(scored.to_numpy(), expected.predict_proba(table), atol=1e-6)
    assert json.loads((tmp_path / "tool.json").read_text())["kind"] == "typing_tool"


def test_command_reads_labels_from_saved_clustering(cli, survey):
    survey[0].write_csv("survey.csv")
    kl.kmodes(survey[0], 3, columns=["brand"]).save("model.json")
    assert "Accuracy 100.0%" in cli("typing-tool", "survey.csv", "--model", "model.json", "--save", "tool.json").out
    assert "either --by" in cli("typing-tool", "survey.csv").err
    assert "holds a typing tool" in cli("typing-tool", "survey.csv", "--model", "tool.json").err
    assert "ends in .xlsx" in cli("typing-tool", "survey.csv", "--by", "brand", "-o", "tool.csv").err


def test_rows_that_the_clustering_gave_weight_0_are_excluded(rng):
    answers = np.where(rng.random((120, 9)) < 0.85, np.arange(120)[:, None] % 2, 2).astype(str).astype(object)
    answers[:20, 1:] = None
    table = pd.DataFrame("answer " + pd.DataFrame(answers).astype("string")).add_prefix("question_")
    result = kl.kmodes(table, 2, n_init=1, missing="skip")
    assert result.fit_parameters.low_coverage_count == 20
    assert kl.fit_typing_tool(table, result, max_columns=2).validation.sizes.sum() == 100
