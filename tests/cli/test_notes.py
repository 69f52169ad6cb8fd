"""The notes and advice that summaries and commands print."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import klados as kl
from klados.report.findings import format_overview


def test_agreement_and_overview_count_low_coverage_rows(rng):
    values = rng.normal(size=(150, 6))
    values[100:, 1:] = np.nan
    frame = pd.DataFrame(values, columns=list("abcdef"))
    cut = kl.agglomerate(frame).cut(k=4)
    is_same = cut.predict(frame) == cut.labels
    assert f"Predicting gives {is_same.mean():.1%} of" in str(cut)
    assert f"{np.count_nonzero(~is_same[100:])} of the 50 with weight 0" in str(cut)
    assert "With few known values, 50 of the rows" in format_overview(cut, cut.sizes / 150, None, "rows")[0]


@pytest.mark.parametrize("metric", [None, "gower"])
def test_summary_counts_incomplete_medoids_and_prints_plain_identifiers(metric):
    frame = pd.DataFrame(
        {
            "id": 3_432_848_080 + np.arange(6),
            "x": [0, 1, 2, 20, 21, 22],
            "y": [0, 1, 2, 20, 21, 22],
            "z": list("aaabbb"),
        }
    )
    frame.loc[:2, "z"] = None
    text = str(kl.kmedoids(frame, 2, metric=metric, id="id"))
    assert "Medoids with missing values: 1 of 2" in text
    assert "3,432" not in text


@pytest.mark.parametrize(("unit", "expected"), [("D", r"2020-01-\d\d(?! \d\d:)"), ("m", r"2020-01-01 00:\d\d(?!:)")])
def test_date_center_is_rounded(unit, expected):
    dates = np.datetime64("2020-01-01", "us") + np.array([0, 1, 1, 20, 21, 23]).astype(f"m8[{unit}]")
    assert len(re.findall(expected, str(kl.kprototypes({"date": dates, "color": list("aaabbb")}, 2, id=False)))) == 2


@pytest.mark.parametrize("is_code_safe", [True, False])
def test_hint_for_many_coded_columns_is_accepted(cli, rng, is_code_safe):
    frame = pd.DataFrame(rng.choice([-1, 1, 2, 3, 4], (60, 8)), columns=[f"q{index}" for index in range(8)])
    frame["change"] = rng.integers(0 if is_code_safe else -5, 6, 60)
    frame.to_csv("survey.csv", index=False)
    advice = re.search(r"give (--na .*) \(na=", error := cli("tree", "survey.csv").err)[1]
    assert (advice == "--na -1") == is_code_safe
    assert error.count("--types") == 1
    assert "2 clusters" in cli("tree", "survey.csv", "-k", 2, *advice.replace("'", "").split()).out


def test_stability_names_failed_condition(cli, rng):
    pd.DataFrame({"x": rng.random(100).round(3)}).to_csv("uniform.csv", index=False)
    output = cli("stability", "uniform.csv", "--method", "breaks", "-k", 2, "--resamples", 5).out
    assert "the separation test fails, although jaccard is high enough: 0, 1" in output
    assert "jaccard is below" not in output


def test_modes_prints_abundance_hint(cli, rng):
    counts = rng.integers(1, 6, (20, 12)) * (rng.random((20, 12)) < 0.3)
    pd.DataFrame(counts, columns=list("abcdefghijkl")).to_csv("species.csv", index=False)
    assert "look like abundances" in cli("modes", "species.csv", "-k", 2).out


def test_decoding_note_skips_blank_example(cli):
    Path("shops.csv").write_bytes("x,note\n1,\xa0\n2,café\n9,thé\n".encode("cp1252"))
    result = cli("breaks", "shops.csv", "-k", 2)
    assert "giving 'café'" in result.out + result.err


def test_predict_reports_empty_column(cli, tmp_path):
    (tmp_path / "old.csv").write_text("x,y\n1.5,1.5\n2.5,1.5\n1.5,2.5\n20.5,21.5\n21.5,20.5\n22.5,22.5\n")
    (tmp_path / "new.csv").write_text("x,y\n" + "1.5,\n21.5,\n" * 15)
    assert cli("modes", "old.csv", "-k", 2, "--save", "model.json").code == 0
    note = "No row has a value for y"
    assert note in cli("predict", "model.json", "new.csv").err
    assert any(note in line for line in cli("predict", "model.json", "new.csv", "--json").json["notes"])
