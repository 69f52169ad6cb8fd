"""The checks of new rows. tests/methods/test_contract.py applies the basic ones to every method."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from fixture_files import ROOT
from numpy.testing import assert_array_equal

import klados as kl
from klados import estimators


def create_survey(seed, row_count=200):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "trust": rng.integers(1, 6, row_count),
            "hope": rng.integers(1, 6, row_count),
            "income": rng.lognormal(10, 1, row_count).round(),
            "region": rng.choice(["north", "south"], row_count),
        }
    )


SURVEY, NEW_SURVEY = create_survey(0), create_survey(1)


@pytest.fixture(scope="module")
def model():
    return kl.kprototypes(SURVEY, 2, n_init=1)


@pytest.mark.parametrize("row_count", [1, 200])
@pytest.mark.parametrize("codes", [{"trust": 99}, {"trust": -9}, {"income": -9999}, {"trust": 9, "hope": -1}])
def test_undeclared_code_is_an_error(model, codes, row_count):
    rows = NEW_SURVEY[:row_count].copy()
    rows.loc[row_count - 1, list(codes)] = list(codes.values())
    name, code = next(iter(codes.items()))
    with pytest.raises(
        kl.InputError, match=f"Row {row_count - 1} of column '{name}' holds {code}.*--na '{name}={code}'"
    ):
        model.predict(rows)


def test_predict_accepts_fitted_code(model):
    assert len(model.predict(NEW_SURVEY[:1].assign(trust=7, income=99))) == 1
    rows = SURVEY.assign(trust=[99, *SURVEY["trust"][1:]])
    declared = kl.kprototypes(rows, 2, n_init=1, types={"trust": "numeric"})
    assert_array_equal(declared.predict(rows), declared.labels)
    assert len(declared.predict(rows.assign(trust=[999, *SURVEY["trust"][1:]]))) == len(rows)


def test_bare_array_is_checked_only_for_fill_values():
    values = SURVEY[["trust", "hope"]].to_numpy()
    for model, rows in (
        (kl.kprototypes(values, 2, n_init=1), np.array([[1, 99]])),
        (kl.fisher(values[:, 0], 2), np.array([99])),
    ):
        assert len(model.predict(rows)) == 1
        with pytest.raises(kl.InputError, match="-9999"):
            model.predict(rows * -101)


@pytest.mark.parametrize("factor", [1000, 0.001])
@pytest.mark.parametrize("sigma", [0.1, 1, 2])
def test_changed_scale_is_an_error_despite_skew_and_fitted_outliers(sigma, factor, rng):
    values, new_values = rng.lognormal(10, sigma, (2, 300))
    values[:3] = 0, 0.01, 1e12
    for fitted, new in (values, new_values), ({"income": values}, {"income": new_values}):
        assert len(kl.fisher(fitted, 3).predict(new)) == 300
    with pytest.raises(kl.InputError, match="scale of the values has changed"):
        kl.fisher(values, 3).predict(new_values * factor)


@pytest.mark.parametrize("distribution", ["lognormal", "cauchy", "bimodal", "mostly_zero"])
def test_fitted_rows_and_their_subsets_are_accepted(distribution, rng):
    size = 3000  # more than the sample on which the limits are estimated
    values = {
        "lognormal": rng.lognormal(0, 4, size),
        "cauchy": rng.standard_cauchy(size),
        "bimodal": rng.random(size) * np.where(rng.random(size) < 0.02, 1e6, 1),
        "mostly_zero": rng.lognormal(0, 2, size) * (rng.random(size) < 0.1),
    }[distribution]
    breaks, by_magnitude = kl.fisher({"x": values}, 2), values[np.argsort(abs(values))]
    for count in 1, 5, 30, 300, size:
        for subset in by_magnitude[:count], by_magnitude[-count:], by_magnitude[-count:].repeat(20):
            assert len(breaks.predict({"x": subset})) == len(subset)


def test_outliers_later_dates_and_toy_values_are_accepted(model):
    outliers = NEW_SURVEY[:4].assign(income=[1e8, 2e8, 3e9, 4e10])
    assert len(model.predict(outliers)) == 4
    assert len(model.predict(pd.concat([outliers, outliers, NEW_SURVEY]))) == 208
    dates = pd.date_range("1970-01-02", periods=50)
    assert set(kl.fisher(dates, 2).predict(dates + pd.Timedelta(days=20_000))) == {1}
    assert kl.fisher([1, 9, 2], 2).predict([0, 100, 1e3, 1e4, 1e5, 1e6, 1e7]).tolist() == [0, *[1] * 6]


def test_wide_table_is_refused_only_if_most_columns_change_scale(rng):
    values = rng.lognormal(size=(30, 150))
    axes = kl.ordinate(values, 2)
    assert len(axes.transform(values * np.where(np.arange(150) < 5, 1000, 1))) == 30
    with pytest.raises(kl.InputError, match="scale"):
        axes.transform(values * 1000)


def test_pooled_breaks_and_estimators_check_new_values():
    ratings = SURVEY[["trust", "hope"]]
    for predict in (
        kl.fisher(ratings, 2, columns=["trust", "hope"]).predict,
        estimators.KModes(2, n_init=1).fit(ratings).predict,
        estimators.Ordinator(1).fit(ratings).transform,
    ):
        assert_array_equal(predict(ratings.to_dict("records")), predict(ratings))
        with pytest.raises(kl.InputError, match="'hope' holds 99"):
            predict(ratings[:1].assign(hope=99))


def test_dask_limits_cover_every_partition_and_the_override_is_lazy():
    values = np.geomspace(1, 1e9, 300)
    frame = dd.from_pandas(pd.DataFrame({"x": values}), 3)
    for model, data in (
        (kl.kprototypes(frame, 2, n_init=1), frame),
        (kl.fisher(array := da.from_array(values, 100), 2), array),
    ):
        assert_array_equal(model.predict(data).compute(), model.labels)
        with pytest.raises(kl.InputError, match="scale"):
            model.predict(data * 1e12).compute()
        with kl.allow_unusual_values():
            labels = model.predict(data * 1e12)
        assert len(labels.compute()) == 300


@pytest.mark.filterwarnings("ignore::klados.UnseenLevelsWarning")
def test_nearly_all_unseen_levels_are_an_error_in_a_column_of_many_levels(rng):
    days = pd.date_range("2020-01-01", periods=224)
    table = SURVEY.assign(day=np.resize(days[:150], 200))
    modes = kl.kmodes(table, 2, n_init=1)
    assert len(modes.predict(NEW_SURVEY[:74].assign(day=days[100:174]))) == 74  # the incomes are all unseen
    with pytest.raises(kl.InputError, match="Of 74 values in column 'day', the model has never seen 74"):
        modes.predict(table[:74].assign(day=days[150:]))
    with kl.allow_unusual_values():
        assert len(modes.predict(table[:74].assign(day=days[150:]))) == 74


@pytest.mark.parametrize("name", ["prototypes", "version_2/prototypes", "version_2/breaks"])
def test_older_formats_do_not_check_numbers(name, students):
    rows = students.with_columns(students["income"] * 1000)
    assert len(kl.load(ROOT / "tests" / "saved" / f"{name}.json").predict(rows)) == len(rows)


@pytest.mark.parametrize("command", [["modes", "-k", 2, "--n-init", 1], ["axes"]])
def test_predict_command_hints_work(command, cli):
    SURVEY.to_csv("old.csv", index=False)
    NEW_SURVEY.assign(trust=[99, *NEW_SURVEY["trust"][1:]]).to_csv("new.csv", index=False)
    assert cli(*command, "old.csv", "--save", "model.json").code == 0
    error = cli("predict", "model.json", "new.csv").err
    assert "--na 'trust=99'" in error
    assert "--allow-unusual-values" in error
    for remedy in ["--na", "trust=99"], ["--allow-unusual-values"]:
        assert cli("predict", "model.json", "new.csv", *remedy).code == 0


def test_labelled_variable_that_was_fitted_as_numbers_is_predicted(cli):
    path = ROOT / "tests" / "reference" / "labelled.sav"
    fitted = cli(
        "modes", path, "-k", 2, "--n-init", 1, "--types", "trust=numeric", "--save", "model.json", "--json"
    ).json
    assert cli("predict", "model.json", path, "--json").json["labels"] == fitted["labels"]
    assert kl.load("model.json").predict(kl.read(path)).tolist() == fitted["labels"]
    breaks = kl.fisher(kl.read(path, types={"trust": "numeric"}), 2, column="trust")
    assert_array_equal(breaks.predict(kl.read(path)), breaks.labels)


def test_records_and_single_rows_are_matched_by_name(model):
    records = SURVEY.to_dict("records")
    assert_array_equal(kl.kprototypes(records, 2, n_init=1).labels, model.labels)
    assert model.predict(SURVEY.iloc[2, ::-1]).tolist() == [model.labels[2]]
    assert model.predict([records[0], {}]).tolist() == [model.labels[0], -1]
    with pytest.raises(kl.InputError, match="lack column 'income'"):
        model.predict(SURVEY.iloc[2].drop("income"))
    with pytest.raises(kl.InputError, match="Row 1 is not a mapping"):
        model.predict([records[0], [1, 2, 3, "north"]])


@pytest.mark.parametrize("fit", [lambda rows: kl.kprototypes(rows, 2, n_init=1), lambda rows: kl.ordinate(rows, 2)])
@pytest.mark.parametrize("row_count", [50, 3000])
def test_deferred_statistics_ignore_later_changes_to_the_input(fit, row_count, tmp_path):
    rows = np.random.default_rng(0).integers(1, 6, (row_count, 100)).astype(float)
    expected, result = fit(rows.copy()), fit(rows)
    rows *= np.random.default_rng(1).uniform(1e6, 2e6, rows.shape)
    expected.save(tmp_path / "expected.json")
    result.save(tmp_path / "result.json")
    assert (tmp_path / "result.json").read_text() == (tmp_path / "expected.json").read_text()
