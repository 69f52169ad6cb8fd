"""Patterns such as `Q2_*`, in each argument that names columns."""

import numpy as np
import polars as pl
import pytest

import klados as kl

NAMES = ["Q2_a", "Q2_b", "Q3[x]", "Why?", "Whyn"]
TABLE = pl.DataFrame(np.random.default_rng(0).integers(1, 6, (30, 5)), NAMES)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"columns": "Q2_*"}, NAMES[:2]),
        ({"columns": ["Q3[*]", "Q?_b", "*b"]}, ["Q3[x]", "Q2_b"]),
        ({"columns": "Why?"}, ["Why?"]),
        ({"columns": "Q2_b..Why?"}, NAMES[1:4]),
        ({"ignore": ["Q2_a..Q3[x]"]}, NAMES[3:]),
        ({"ignore": "Q*"}, NAMES[3:]),
    ],
)
def test_pattern_selects_columns_and_exact_name_wins(arguments, expected):
    assert list(kl.kprototypes(TABLE, 2, **arguments).schema.names) == expected


def test_exact_name_overrides_pattern_in_mappings():
    patterns = {
        "types": {"Q2_a": "numeric", "Q*": "nominal"},
        "transforms": {"W*": "log"},
        "column_weights": {"Q2*": 2},
    }
    names = {
        "types": {"Q2_b": "nominal", "Q3[x]": "nominal"},
        "transforms": {"Why?": "log", "Whyn": "log"},
        "column_weights": {"Q2_a": 2, "Q2_b": 2},
    }
    assert kl.kprototypes(TABLE, 2, **patterns).cost == kl.kprototypes(TABLE, 2, **names).cost


@pytest.mark.parametrize(
    "arguments",
    [
        {"columns": "Z*"},
        {"ignore": "Z*"},
        {"types": {"Z*": "rating"}},
        {"transforms": {"Z*": "log"}},
        {"column_weights": {"Z*": 2}},
    ],
)
def test_pattern_without_match_is_rejected(arguments):
    with pytest.raises(kl.InputError, match=r"column matches the pattern 'Z\*'. Choose from: Q2_a"):
        kl.kprototypes(TABLE, 2, **arguments)


def test_rules_exclude_identifier_that_pattern_matches():
    table = TABLE.with_columns(Q2_id=pl.format("person {}", pl.row_index()))
    assert list(kl.kprototypes(table, 2, columns="Q2_*", types={"Q*": "rating"}).schema.names) == NAMES[:2]


def test_breaks_pool_matching_columns():
    assert list(kl.fisher(TABLE, 2, columns="Q2_*").pooled) == NAMES[:2]


def test_illustrative_and_read_take_patterns(tmp_path):
    description = kl.describe(TABLE, kl.kprototypes(TABLE, 2, columns="Q2_*"), illustrative="W*")
    assert list(description.schema.names) == [*NAMES[:2], *NAMES[3:]]
    TABLE.write_csv(tmp_path / "a.csv")
    table = kl.read(tmp_path / "a.csv", columns="Q2_*", na={"Q2*": [5]})
    assert (table.columns, table.max().row(0)) == (NAMES[:2], (4, 4))


def test_range_selects_adjacent_columns_of_a_file(cli):
    TABLE.write_csv("in.csv")
    assert kl.read("in.csv", columns="Q2_b..Why?").columns == NAMES[1:4]
    assert list(cli("modes", "in.csv", "-k", 2, "--columns", "Q2_b..Why?", "--json").json["columns"]) == NAMES[1:4]
    assert "Q2_a..Q2_b" in cli("modes", "in.csv", "-k", 2, "--types", "Q2_a..Q2_b=rating").err
    with pytest.raises(kl.InputError, match=r"Q2_a\.\.Q9"):
        kl.kmodes(TABLE, 2, columns="Q2_a..Q9")


def test_summary_omits_empty_columns_that_were_not_requested():
    table = TABLE.with_columns(pl.lit(None, pl.Float64).alias(name) for name in ("Q2_c", "Q9"))
    assert "Empty, not clustered on: Q2_c\n" in str(kl.kprototypes(table, 2, columns="Q2_*"))
