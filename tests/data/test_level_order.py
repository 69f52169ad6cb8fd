"""The display order of levels and of predicted clusters."""

import pytest

import klados as kl
from klados.data.level_order import sort_by_meaning


@pytest.mark.parametrize(
    "expected",
    [
        ("Disagree", "Neutral", "Agree", "Don't know"),
        ("Less than $10,000", "$10,000 - $49,999", "$50,000 - $99,999", "$100,000 or more", "Prefer not to say"),
        ("Under 18", "18-24", "25 to 64", "65+"),
        ("None", "<5k", "5-25k", "25k-1m", "Over 1m"),
        ("2 days", "1 week", "3 weeks", "1 year"),
        ("Below -20", "-20 to -10", "-10 to 0", "0 to 5", "Over 5"),
        ("0.001-0.01", "0.01-0.125", "0.125-0.5", "0.5-2"),
    ],
)
def test_description_lists_levels_in_order(expected):
    table = {"answer": sorted(expected) * 2}
    assert kl.describe(table, [0, 1] * len(expected), types="nominal").schema.levels == [expected]


@pytest.mark.parametrize("levels", [("north", "south"), ("AT-486", "AT-286"), ("10-20", "other"), (2, 1), ()])
def test_other_levels_have_no_order(levels):
    assert sort_by_meaning(levels) is None


def test_predicted_names_keep_order_of_fit():
    table = {"x": [1, 2, 3, 11, 12, 21]}
    model = kl.kprototypes(table, 3).named(["Low", "Middle", "High"])
    assert list(kl.describe(table, model.predict(table)).clusters) == ["Low", "Middle", "High"]
