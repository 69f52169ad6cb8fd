"""A new wave whose ratings may have another coding than the fitted ones."""

import numpy as np
import polars as pl
import pyreadstat
import pytest

import klados as kl
from klados.report.reproduction_script import build_reproduction_script

AGREEMENT = "Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"
CODES = pl.DataFrame(np.random.default_rng(0).integers(1, 6, (60, 3)), ["q1", "q2", "q3"])
WORDS = CODES.select(pl.all().replace_strict(dict(enumerate(AGREEMENT, 1))))
MODELS = {
    "kprototypes": lambda data: kl.kprototypes(data, 2, n_init=1),
    "kmodes": lambda data: kl.kmodes(data, 2, n_init=1),
    "kmedoids": lambda data: kl.kmedoids(data, 2),
    "mixture": lambda data: kl.fit_mixture(data, 2, n_init=1),
    "tree": lambda data: kl.agglomerate(data).cut(k=2),
    "axes": lambda data: kl.agglomerate(kl.ordinate(data, 2)).cut(k=2),
    "pooled breaks": lambda data: kl.fisher(data, 2, columns=data.columns),
    "typing tool": lambda data: kl.fit_typing_tool(data, (CODES["q1"] > 2).cast(int), max_columns=1),
}


def read_anchored_wave(path, codes, end_labels):
    pyreadstat.write_sav(codes.cast(float), path, variable_value_labels=dict.fromkeys(codes.columns, end_labels))
    return kl.read(path)


@pytest.mark.parametrize("fit", MODELS.values(), ids=MODELS)
def test_model_fitted_on_words_refuses_bare_codes_unless_allowed(fit, tmp_path):
    fit(WORDS).save(tmp_path / "model.json")
    model = kl.load(tmp_path / "model.json")
    expected = model.predict(WORDS)
    for codes in CODES, CODES.cast(str):
        with pytest.raises(kl.InputError, match=r"bare codes.*1 = Strongly disagree to 5 = Strongly agree"):
            model.predict(codes)
    with kl.allow_unusual_values():
        np.testing.assert_array_equal(model.predict(CODES), expected)


def test_pooled_breaks_predict_their_own_labels_from_words():
    breaks = MODELS["pooled breaks"](WORDS)
    np.testing.assert_array_equal(breaks.predict(WORDS), breaks.labels)
    np.testing.assert_array_equal(breaks.predict(WORDS.select("q2")), breaks.labels[:, 1])


@pytest.mark.parametrize("name", [name for name in MODELS if name != "typing tool"])
def test_reproduction_script_of_ratings_runs_as_printed(name):
    result, variables = MODELS[name](WORDS), {"data": WORDS}
    exec(build_reproduction_script(result, WORDS), variables)
    np.testing.assert_array_equal(variables["result"].labels, result.labels)


def test_predict_accepts_codes_known_from_fit():
    numbered = CODES.select(
        pl.all().replace_strict({code: f"{code} - {text}" for code, text in enumerate(AGREEMENT, 1)})
    )
    for data, types in (numbered, None), (CODES, {"q*": {"rating": list(AGREEMENT)}}):
        result = kl.kprototypes(data, 2, types=types)
        np.testing.assert_array_equal(result.predict(CODES), result.labels)


def test_centres_are_accepted_as_scores():
    result = kl.kprototypes(WORDS, 2)
    assert result.predict(result.centers).tolist() == [0, 1]


@pytest.mark.parametrize("has_all_labels", [False, True])
def test_value_labels_of_new_wave_confirm_or_contradict_its_codes(has_all_labels, tmp_path):
    same = read_anchored_wave(tmp_path / "same.sav", CODES, {1: AGREEMENT[0], 5: AGREEMENT[-1]})
    flipped = read_anchored_wave(tmp_path / "flipped.sav", CODES, {5: AGREEMENT[0], 1: AGREEMENT[-1]})
    result = kl.kprototypes(WORDS if has_all_labels else same, 2)
    np.testing.assert_array_equal(result.predict(same), result.labels)
    with pytest.raises(kl.InputError, match="code 5 for 'Strongly disagree'"):
        result.predict(flipped)
