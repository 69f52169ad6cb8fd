"""The rating type: its scales, its inference, centring, and its use in every method."""

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from sklearn.metrics import adjusted_rand_score

import klados as kl
from klados import estimators
from klados.data.column_selection import ColumnSelection
from klados.data.schema import Schema
from klados.data.table import prepare_table
from klados.report.reproduction_script import build_reproduction_script

AGREEMENT = "Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"
METHODS = {
    "kprototypes": kl.kprototypes,
    "kmodes": kl.kmodes,
    "kmedoids": kl.kmedoids,
    "mixture": lambda data, k, **options: kl.fit_mixture(data, k, n_init=2, **options),
    "tree": lambda data, k, **options: kl.agglomerate(data, **options).cut(k=k),
}


def prepare_ratings(data, types="rating"):
    """Return the scale and the scores of each column."""
    table = prepare_table(data, ColumnSelection(id=False, types=types))
    return Schema.from_table(table).rating_scales, {column.name: column.values for column in table.columns}


def generate_survey(row_count=150, style_range=2):
    """Return 12 items from 0 to 10, in which a response style is stronger than three planted segments."""
    rng = np.random.default_rng(0)
    segments = np.arange(row_count) % 3
    profiles = 2 * np.eye(3, dtype=int).repeat(4, axis=1)
    styles = 3 * rng.integers(style_range + 1, size=(row_count, 1))
    scores = np.clip(np.rint(1 + profiles[segments] + styles + rng.normal(0, 0.5, (row_count, 12))), 0, 10)
    return pl.DataFrame(scores.astype(int), [f"q{item}" for item in range(12)], orient="row"), segments


def generate_written_survey():
    survey, segments = generate_survey(90, style_range=0)
    words = np.array(AGREEMENT)[survey.to_numpy().clip(0, 4)]
    words[::7, 0] = "Don't know"
    return pl.DataFrame(dict(zip(survey.columns, words.T))), segments


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2, 3, 4, 5, 8, 9], [1, 2, 3, 4, 5, None, None]),
        ([1, 2, 3, 4, 5, 6, 7, 9, -1], [1, 2, 3, 4, 5, 6, 7, None, None]),
        ([0, 3, 7, 8, 9, 10, 98, 99], [0, 3, 7, 8, 9, 10, None, None]),
        ([-2, -1, 0, 1, 2, -9], [-2, -1, 0, 1, 2, None]),
        (["1", "5", "Refused", "N/A", None], [1, 5, None, None, None]),
        (["5 - Very satisfied", "4", "1 - Very dissatisfied", "99 - Don’t know"], [5, 4, 1, None]),
        (["Agree (4)", "Strongly agree (5)", "Strongly disagree (1)"], [4, 5, 1]),
        (["Always", "Never", "Sometimes", "Often", "Rarely"], [5, 1, 3, 4, 2]),
        (["Agree", "strongly agree", "Neither agree nor disagree", "Disagree"], [4, 5, 3, 2]),
        (["Very useful", "Not at all useful", "Somewhat useful", "Not very useful"], [4, 1, 3, 2]),
        (["Good", "Poor", "Excellent", "Fair", "Prefer not to say"], [3, 1, 4, 2, None]),
        (pd.Categorical(["b", "DK", "c", "a"], ["c", "a", "b", "DK"], ordered=True), [3, None, 1, 2]),
    ],
)
def test_scores_follow_codes_labels_or_words(values, expected):
    np.testing.assert_array_equal(prepare_ratings({"q": values})[1]["q"], np.array(expected, float))


@pytest.mark.parametrize("points", [(1, 2, 3, 4, 5), AGREEMENT, ("Never", "Rarely", "Sometimes", "Often", "Always")])
def test_item_without_extreme_point_shares_scale_of_battery(points):
    scales, scores = prepare_ratings({"q_1": points, "q_2": [points[1], *points[1:]], "q_3": [*points[:4], points[3]]})
    assert scales["q_1"] == scales["q_2"] == scales["q_3"]
    assert (scores["q_2"].tolist(), scores["q_3"].tolist()) == ([2, 2, 3, 4, 5], [1, 2, 3, 4, 4])


def test_ordered_categorical_without_first_level_shares_scale_of_battery():
    full, short = (pd.Categorical(["c", "b"], list(levels), ordered=True) for levels in ("abc", "bc"))
    assert prepare_ratings({"q1": full, "q2": short})[1]["q2"].tolist() == [3, 2]


@pytest.mark.parametrize("variant", ["AGREE", "agree", "Ａｇｒｅｅ", "Strongly\N{NO-BREAK SPACE}agree"])
def test_labels_that_differ_in_case_or_spacing_are_one_point(variant):
    labels = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree", variant, "Don't know"]
    schema = kl.kprototypes({"q": labels}, 2).schema
    scale = schema.rating_scales["q"]
    assert (scale.scores, scale.nonanswers) == ((1, 2, 3, 4, 5), ("Don't know",))
    scores = schema.conform({"q": labels[:-1]}).columns[0].values
    assert scores.tolist() == [1, 2, 3, 4, 5, 5 if variant.startswith("Strongly") else 4]


def test_batteries_keep_different_scales():
    five, eleven = [1, 2, 3, 4, 5] * 2 + [9], list(range(11))
    scales, scores = prepare_ratings({"a1": five, "a2": five, "b1": eleven, "b2": eleven})
    assert (scales["a1"].format_range(), scales["b1"].format_range()) == ("1 to 5", "0 to 10")
    assert np.isnan(scores["a1"][-1]) and scores["b1"][9] == 9


def test_unknown_order_is_rejected_with_working_remedy():
    data = {"q": ["meh", "yay", "boo", "Refused"]}
    with pytest.raises(kl.InputError, match=r"column 'q' have no known order: boo, meh, yay\. List them"):
        prepare_ratings(data)
    scores = prepare_ratings(data, {"q": {"rating": ["boo", "meh", "yay"]}})[1]
    np.testing.assert_array_equal(scores["q"], [2, 3, 1, np.nan])


def test_only_labelled_scales_are_ratings_by_default(tmp_path):
    frame = pd.DataFrame({name: [1.0, 2, 3, 4, 5, 9] for name in ("trust", "agree", "language", "plain")})
    frame["plain"] = frame["plain"].clip(1, 5)
    labels = {
        "trust": {1: "Trust completely", 5: "No trust", 9: "Don't know"},
        "agree": dict(zip([5, 4, 3, 2, 1, 9], [*AGREEMENT, "Refused"])),
        "language": dict(zip([1, 2, 3, 4, 5, 9], ["English", "French", "Arabic", "Wolof", "Hausa", "Other"])),
    }
    pyreadstat.write_sav(
        frame, tmp_path / "a.sav", variable_value_labels=labels, variable_measure={"language": "ordinal"}
    )
    with pytest.warns(kl.ReadWarning, match="Non-answers in trust"):
        scales, scores = prepare_ratings(kl.read(tmp_path / "a.sav"), None)
    assert {name: scale.end_labels for name, scale in scales.items()} == {
        "trust": ("Trust completely", "No trust"),
        "agree": ("Strongly agree", "Strongly disagree"),
    }
    np.testing.assert_array_equal([scores["trust"], scores["agree"]], [[1, 2, 3, 4, 5, np.nan]] * 2)


@pytest.mark.parametrize("method", METHODS)
def test_written_ratings_are_fitted_saved_and_predicted(method, tmp_path):
    survey, segments = generate_written_survey()
    model = METHODS[method](survey, 3)
    assert adjusted_rand_score(segments, model.labels) > 0.9
    assert "Scored from 1 = Strongly disagree to 5 = Strongly agree" in str(model.schema.format_notes())
    model.save(tmp_path / "model.klados")
    wave = survey.select(pl.all().str.to_uppercase().replace("DON'T KNOW", "Refused"))
    np.testing.assert_array_equal(kl.load(tmp_path / "model.klados").predict(wave), model.predict(survey))
    with pytest.raises(kl.InputError, match="Row 0 of column 'q1' holds 'Maybe', which is not a point"):
        model.predict(survey.with_columns(q1=pl.lit("Maybe")))


def test_breaks_of_written_rating_predict_from_labels():
    survey = generate_written_survey()[0]
    breaks = kl.fisher(survey, 2, column="q1")
    np.testing.assert_array_equal(breaks.predict(survey), breaks.labels)


def test_modes_of_ratings_are_labels():
    assert set(kl.kmodes(generate_written_survey()[0], 3).centers["q1"]) <= set(AGREEMENT)


@pytest.mark.parametrize("method", METHODS)
def test_centring_recovers_segments_under_response_styles(method, tmp_path):
    survey, segments = generate_survey()
    model = METHODS[method](survey, 3, types="rating", center_ratings=True)
    assert adjusted_rand_score(segments, model.labels) > 0.9
    model.save(tmp_path / "model.klados")
    low = survey.filter(pl.max_horizontal(pl.all()) < 9)
    np.testing.assert_array_equal(kl.load(tmp_path / "model.klados").predict(low + 2), model.predict(low))


def test_response_styles_hide_segments_without_centring():
    survey, segments = generate_survey()
    assert adjusted_rand_score(segments, kl.kprototypes(survey, 3, types="rating").labels) < 0.1


def test_centred_scores_match_formula():
    data = {"a": [1, 5, None, None], "b": [2, 5, 4, None], "c": [5, 5, 1, None], "age": [1, 2, 3, 4]}
    table = prepare_table(data, ColumnSelection(types={"?": "rating"}, center_ratings=True))
    expected = [[4 / 3, 7 / 3, 16 / 3, 1], [3, 3, 3, 2], [np.nan, 4.5, 1.5, 3], [np.nan, np.nan, np.nan, 4]]
    np.testing.assert_allclose(table.columns.to_float64_matrix(), expected)


def test_centring_is_inherited_by_evaluations_but_not_by_descriptions():
    survey = generate_survey()[0]
    model = kl.kprototypes(survey, 3, types="rating", center_ratings=True)
    centered = survey.select(pl.all() - pl.mean_horizontal(pl.all()))
    np.testing.assert_allclose(kl.silhouette(survey, model), kl.silhouette(centered, model.labels), atol=1e-9)
    assert kl.stability(survey, model, resamples=3)["jaccard"].min() > 0.9
    np.testing.assert_array_equal(model.predict(model.centers), [0, 1, 2])
    mean = kl.describe(survey, model).numbers.filter(cluster=0, column="q0")["mean"].item()
    assert mean == pytest.approx(survey["q0"].filter(model.labels == 0).mean())


def test_centring_counts_ratings_of_weight_zero_in_new_rows():
    survey = generate_survey()[0]
    medoids = kl.kmedoids(survey, 3, types="rating", center_ratings=True, column_weights={"q0": 0})
    np.testing.assert_allclose(medoids.transform(survey)[medoids.medoids, range(3)], 0, atol=1e-6)


def test_centring_without_ratings_is_rejected():
    with pytest.raises(kl.InputError, match="center_ratings needs two or more rating columns"):
        kl.kprototypes(generate_survey()[0], 3, center_ratings=True)


def test_estimator_and_ordination_centre_new_rows():
    survey, segments = generate_survey()
    estimator = estimators.KPrototypes(3, types="rating", center_ratings=True).fit(survey)
    assert adjusted_rand_score(segments, estimator.predict(survey)) > 0.9
    axes = kl.ordinate(survey, 2, types="rating", center_ratings=True)
    np.testing.assert_allclose(axes.transform(survey), axes.coordinates, atol=1e-9)


def test_dask_matches_memory():
    dask_frame = pytest.importorskip("dask.dataframe")
    survey = generate_survey()[0].to_pandas()
    survey.iloc[[0, 149]] = 5
    model = kl.kprototypes(dask_frame.from_pandas(survey, 2), 3, types={"q*": "rating"}, center_ratings=True)
    expected = kl.kprototypes(survey, 3, types="rating", center_ratings=True)
    np.testing.assert_array_equal(model.predict(survey)[1:-1], expected.labels[1:-1])
    assert model.schema.roles.straight_liner_count == 2


def test_summary_counts_straight_liners():
    rows = [[3] * 6, [5, 5, 5, 5, 5, None], [1, 1, 1, 1, 1, 2], [4, 4, None, None, None, None], [1, 2, 3, 4, 5, 1]]
    summary = str(kl.kprototypes(pd.DataFrame(rows, columns=list("abcdef")), 2, types="rating"))
    assert "Straight-liners, who give every item of a scale the same rating: 2" in summary


@pytest.mark.parametrize("scale", ["rating", {"rating": range(-1, 12)}])
def test_reproduction_script_gives_same_model(scale):
    survey = generate_survey()[0]
    model, variables = kl.kprototypes(survey, 3, types={"*": scale}, center_ratings=True), {"data": survey}
    exec(build_reproduction_script(model, survey), variables)
    assert (variables["result"].cost, variables["result"].schema.roles) == (model.cost, model.schema.roles)


def test_segment_centres_ratings():
    survey, segments = generate_survey()
    runs = kl.segment(survey[np.argsort(segments)], 3, types="rating", center_ratings=True)
    assert runs.sizes.tolist() == [50, 50, 50]


def test_typing_tool_predicts_from_labels():
    survey, segments = generate_written_survey()
    tool = kl.fit_typing_tool(survey, kl.kprototypes(survey, 3, center_ratings=True), folds=2, min_columns=4)
    assert adjusted_rand_score(segments, tool.predict(survey)) > 0.8


def test_item_of_long_battery_takes_missing_label_from_first_item_that_has_it():
    columns = {f"q{item}": [*AGREEMENT[1:], "Agree"] for item in range(300)}
    columns |= {"q300": list(AGREEMENT), "q301": ["STRONGLY DISAGREE", *AGREEMENT[1:]]}
    scales, _ = prepare_ratings(columns)
    assert {scales[f"q{item}"].labels for item in range(301)} == {AGREEMENT}
    assert scales["q301"].labels[0] == "STRONGLY DISAGREE"
