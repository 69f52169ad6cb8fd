"""Patterns, ratings and cover on the command line."""

import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import klados as kl
from klados.cli.arguments import parse_types


@pytest.fixture
def survey(cli):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.choice([1, 2, 3, 4, 5, 9], (40, 5)), [f"Q2_{item}" for item in range(5)])
    table = table.with_columns(town=rng.choice(["north", "south"], 40))
    table.write_csv("in.csv")
    return table


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (["age=numeric", "rating"], {"*": "rating", "age": "numeric"}),
        (["rating:-2..2"], {"*": {"rating": range(-2, 3)}}),
        (["Q*=rating:no < yes"], {"Q*": {"rating": ["no", "yes"]}}),
        (["rating:nominal"], {"rating": "nominal"}),
    ],
)
def test_parse_types(items, expected):
    assert parse_types(items) == expected


@pytest.mark.parametrize(
    ("command", "function"),
    [("modes", kl.kprototypes), ("medoids", kl.kmedoids), ("mixture", kl.fit_mixture)],
)
def test_centred_ratings_match_function(cli, survey, command, function):
    arguments = "--columns", "Q2_*", "--types", "rating", "--center-ratings", "-k", 2, "--json"
    expected = function(survey, 2, columns="Q2_*", types="rating", center_ratings=True)
    assert cli(command, "in.csv", *arguments).json["labels"] == expected.labels.tolist()


def test_default_type_does_not_apply_to_illustrative_columns(cli, survey):
    arguments = "--ignore", "t*", "--types", "rating", "--center-ratings", "-k", 2, "--illustrative", "to?n"
    assert cli("tree", "in.csv", *arguments, "--report", "out.html").err == ""
    assert "Ratings were centred" in Path("out.html").read_text("utf-8")


def test_pattern_without_match_is_rejected(cli, survey):
    assert "No column matches the pattern 'Q3_*'" in cli("tree", "in.csv", "--columns", "Q3_*").err


def test_scale_suggested_by_error_message_is_accepted(cli):
    Path("in.csv").write_text("q\n" + "low\nmedium\nhigh\nhuge\n" * 2)
    hint = cli("tree", "in.csv", "--types", "rating").err.split("or --types ")[1].split(".")[0]
    assert cli("tree", "in.csv", "--types", f"{shlex.split(hint)[0]}<huge", "--json").json["columns"] == {"q": "rating"}
