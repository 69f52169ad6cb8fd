"""A scale whose lowest code is its positive end, as in 1 = Strongly agree, in tables and plots."""

import re

import numpy as np
import polars as pl
import pyreadstat
import pytest

import klados as kl
from klados.data.ratings import RatingScale
from klados.plot.map_variables import build_column_marks

LIKENESS = "Very much like me", "Like me", "Somewhat like me", "A little like me", "Not like me", "Not like me at all"


def read_survey(path, codes, labels):
    value_labels = {name: dict(enumerate(labels, 1)) for name in codes.columns}
    pyreadstat.write_sav(codes.cast(float), path, variable_value_labels=value_labels)
    return kl.read(path)


@pytest.fixture
def survey(tmp_path, rng):
    codes = np.repeat([[1], [4]], 40, axis=0) + rng.integers(3, size=(80, 3))
    return read_survey(tmp_path / "in.sav", pl.DataFrame(codes, ["a", "b", "c"]), LIKENESS), codes


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("Agree strongly", "Disagree strongly", True),
        ("1 - Very satisfied", "5 - Very dissatisfied", True),
        ("Trust completely", "No trust", True),
        ("Always", "Never", True),
        ("Strongly disagree", "Strongly agree", False),
        ("Not at all", "No doubt", False),
        ("Left", "Right", False),
        ("", "Never", False),
    ],
)
def test_end_labels_give_the_direction_of_a_scale(first, last, expected):
    assert RatingScale((1, 2, 3), (first, "", last)).is_descending == expected


@pytest.mark.parametrize(
    ("labels", "is_rating"),
    [
        (LIKENESS, True),
        (("Strongly in favour", "In favour", "Against", "Strongly against"), True),
        (("Much less than most", "Less than most", "More than most", "Much more than most"), True),
        (("Very small firm", "Very old school", "Farm", "Very large shop"), False),
        (("Partner", "Child", "Parent", "Sibling"), False),
    ],
)
def test_labelled_scale_is_a_rating_by_default(labels, is_rating, tmp_path):
    data = read_survey(tmp_path / "in.sav", pl.DataFrame({"q": [1, 2, 3, 4] * 3}), labels)
    assert ("q" in kl.kprototypes(data, 2).schema.rating_scales) == is_rating


def test_top_box_and_shade_are_at_the_positive_end(survey):
    data, codes = survey
    description = kl.describe(data, [0] * 40 + [1] * 40)
    top_box = description.crosstab.filter(question="a", statistic="top-2 box").row(0, named=True)
    assert top_box["answer"] == '"Very much like me" or "Like me"'
    assert top_box["0"] == pytest.approx(100 * np.mean(codes[:40, 0] <= 2))
    mean_row = description.crosstab_data.rows[0]
    assert mean_row.values[0] == pytest.approx(codes[:40, 0].mean())
    assert mean_row.get_shade_colors() == ["#f2935c", "#7fb1d9"]


def test_sentence_quotes_the_box_of_the_end_that_it_names(tmp_path):
    data = read_survey(tmp_path / "in.sav", pl.DataFrame({"q": [1] * 20 + [2, 3] * 10}), LIKENESS)
    sentence = kl.describe(data, [0] * 20 + [1] * 20).marks(1)[0]
    assert sentence.startswith('q is further from "Very much like me"')
    assert '50% answer "Very much like me" or "Like me", against 75%' in sentence


@pytest.mark.parametrize("illustrative", [None, "c"])
def test_arrow_points_to_the_rows_at_the_positive_end(survey, illustrative):
    ordination = kl.ordinate(survey[0], 2, method="pca", illustrative=illustrative)
    positive_side = np.sign(np.asarray(ordination.coordinates)[:40, 0].mean())
    marks = build_column_marks(ordination.projection, [0, 1], 10, None, False)
    assert [np.sign(mark.position[0]) for mark in marks] == [positive_side] * 3


def test_level_markers_are_not_reversed(survey):
    ordination = kl.ordinate(survey[0], 2, method="mca")
    positive_side = np.sign(np.asarray(ordination.coordinates)[:40, 0].mean())
    marks = build_column_marks(ordination.projection, [0, 1], 18, None, False)
    assert {np.sign(mark.position[0]) for mark in marks if mark.text.endswith(LIKENESS[0])} == {positive_side}


def test_centres_of_ratings_have_two_decimals(survey):
    lines = str(kl.kprototypes(survey[0], 2)).split("Centres, by cluster")[1].splitlines()[2:]
    assert len(lines) == 3
    assert all(re.search(r"% +\d\.\d\d +\d\.\d\d$", line) for line in lines)
