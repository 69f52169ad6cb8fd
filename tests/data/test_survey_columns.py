"""The columns of survey and customer files that would silently distort a clustering."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import klados as kl


def test_nonanswer_of_ordinal_column_is_missing(tmp_path):
    labels = {0: "Nobody", 1: "Several officials", 2: "Everybody", 9: "Don't know"}
    pyreadstat.write_sav(
        pd.DataFrame({"corrupt": [0, 1, 2, 9, 2, 0]}),
        tmp_path / "survey.sav",
        variable_value_labels={"corrupt": labels},
        variable_measure={"corrupt": "ordinal"},
    )
    assert kl.agglomerate(kl.read(tmp_path / "survey.sav")).cut(k=2).labels[3] == -1


def test_interviewer_columns_are_left_out(tmp_path, rng):
    titles = ["Q113. Interviewer’s age", "Length of interview", "Interviewer: record the floor", "Q1. Age"]
    frame = pd.DataFrame(rng.integers(20, 60, (30, 4)), columns=["a", "b", "c", "d"])
    pyreadstat.write_sav(frame, tmp_path / "survey.sav", column_labels=titles)
    assert list(kl.kprototypes(kl.read(tmp_path / "survey.sav"), 2).schema.names) == ["c", "d"]


def test_minus_one_thousand_is_missing_code_only_beside_positive_amounts():
    with pytest.raises(kl.InputError, match="--na 'value=-1000'"):
        kl.kprototypes({"value": [2200, 9000, -1000, 5100, 7000, 3000, -1000]}, 2)
    assert kl.kprototypes({"balance": np.array([2200, -400, -1000, 5100, 7000, 3000, 10])}, 2).k == 2
