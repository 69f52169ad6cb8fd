"""One contract for every registered method, on every input kind that it accepts, through every interface."""

import re
from pathlib import Path
from typing import NamedTuple, get_args

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import klados as kl
from klados import estimators
from klados.core.dataset import InputKind
from klados.methods.registry import METHODS

K = 3
GROUPS = np.arange(K).repeat([24, 20, 16])
TABLE = pd.DataFrame(
    np.random.default_rng(0).normal(size=(len(GROUPS), 3))
    + np.array([[10, 30, 20], [20, 10, 30], [30, 20, 10]])[GROUPS],
    columns=["x", "y", "z"],
)
INPUT_KINDS = get_args(InputKind.__value__)
COMMANDS = {
    "fisher": ["breaks", "--column", "x"],
    "agglomerate": ["tree"],
    "approximate_ward": ["tree", "--approximate", 2000],
    "kmodes": ["modes", "--method", "modes"],
    "kprototypes": ["modes", "--method", "prototypes"],
    "kmedoids": ["medoids"],
    "fit_mixture": ["mixture"],
    "segment": ["segment"],
}
ESTIMATORS = {
    "fisher": estimators.FisherBreaks,
    "agglomerate": estimators.Agglomerative,
    "kmodes": estimators.KModes,
    "kprototypes": estimators.KPrototypes,
    "kmedoids": estimators.KMedoids,
    "fit_mixture": estimators.MixtureModel,
}
CASES = [(method, kind) for method in METHODS for kind in method.input_kinds]


def create_input(kind, table=TABLE):
    return {
        "table": lambda: table,
        "scores": lambda: kl.ordinate(table, 2),
        "sparse": lambda: csr_array(table.to_numpy()),
        "precomputed": lambda: kl.dissimilarity(table),
        "dask": lambda: dd.from_pandas(table, 2),
    }[kind]()


def fit(method, kind, data, k=K, **options):
    if method.is_univariate and kind != "scores":
        options["column"] = "x"
    if method.builds_tree:
        return method.function(data, **options).cut(k=k)
    return method.function(data, k, **options)


def parametrize_cases(cases):
    """A mixture needs thousands of iterations to select k, which is too slow without the compiler."""
    marks = {"fit_mixture": pytest.mark.large}
    return pytest.mark.parametrize(
        ("method", "kind"),
        [
            pytest.param(method, kind, id=f"{method.name}-{kind}", marks=marks.get(method.name, ()))
            for method, kind in cases
        ],
    )


class Fit(NamedTuple):
    method: object
    kind: str
    result: kl.Partition
    raw_data: object  # what the result predicts from and describes


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0].name}-{case[1]}")
def case(request):
    method, kind = request.param
    data = create_input(kind)
    return Fit(method, kind, fit(method, kind, data), data if kind in ("sparse", "dask") else TABLE)


def test_result_has_the_shared_attributes_and_types(case):
    result, labels = case.result, np.asarray(case.result.labels)
    assert type(result) is case.method.result_type
    assert (type(result.k), type(result.is_clear), labels.dtype) == (int, bool, np.int64)
    assert kl.adjusted_rand(labels, GROUPS) == 1
    assert_array_equal(result.sizes, np.bincount(labels), strict=True)
    assert len(result.to_frame()) == len(GROUPS)
    assert [len(members) for members in result.members()] == result.sizes.tolist()


def test_summary_and_plot_use_the_cluster_names(case):
    named = case.result.named(["north", "south", "west"])
    assert all(name in str(named) and name in named._repr_html_() for name in named.cluster_names)
    assert named.plot().has_data()


def test_predict_returns_the_fitted_labels(case):
    assert_array_equal(case.result.predict(case.raw_data), case.result.labels)
    assert_array_equal(
        case.result.named(["a", "b", "c"]).predict(case.raw_data), np.array(list("abc"))[np.asarray(case.result.labels)]
    )


def test_predict_accepts_dask_and_labels_blank_rows(case):
    rows = pd.DataFrame(np.vstack([TABLE.to_numpy(), [np.nan] * 3]), columns=TABLE.columns)
    rows = rows[:-1] if case.kind == "sparse" else rows
    labels = case.result.predict(dd.from_pandas(rows, 2)).compute()
    assert labels.tolist() == [*np.asarray(case.result.labels), -1][: len(rows)]


@pytest.mark.parametrize("is_loaded", [False, True])
def test_predict_checks_new_values_unless_they_are_declared_real(case, is_loaded, tmp_path):
    if case.kind == "sparse":
        pytest.skip("a fit on sparse rows stores no limits")
    case.result.save(tmp_path / "model.json")
    model = kl.load(tmp_path / "model.json") if is_loaded else case.result
    for rows, message in (
        (TABLE[:1].assign(x=-9999), "-9999"),
        (TABLE.assign(x=TABLE["x"] * 1000), "scale of column 'x'"),
    ):
        with pytest.raises(kl.InputError, match=message):
            model.predict(rows)
        with kl.allow_unusual_values():
            assert len(model.predict(rows)) == len(rows)


def test_predict_accepts_records_and_one_row_of_a_frame(case):
    assert_array_equal(case.result.predict(TABLE.to_dict("records")), case.result.labels)
    assert case.result.predict(TABLE.iloc[30]).tolist() == [np.asarray(case.result.labels)[30]]


@parametrize_cases([(method, kind) for method, kind in CASES if kind != "sparse" and not method.is_univariate])
def test_constant_column_is_left_out_and_named(method, kind):
    result = fit(method, kind, create_input(kind, TABLE.assign(rate=np.resize([0.3, 0.1 + 0.2], len(TABLE)))))
    assert kl.adjusted_rand(np.asarray(result.labels), GROUPS) == 1
    assert "The same in every row, not clustered on: rate" in str(result)


def test_describe_reports_each_cluster_mean(case):
    description = kl.describe(TABLE if case.kind == "sparse" else case.raw_data, case.result, illustrative="all")
    means = description.numbers.query("column == 'x'").sort_values("cluster")["mean"]
    assert means.tolist() == pytest.approx(TABLE["x"].groupby(np.asarray(case.result.labels)).mean().tolist())


def test_report_names_each_cluster(case, tmp_path):
    case.result.named(["north", "south", "west"]).report(tmp_path / "report.html", case.raw_data, resamples=0)
    page = (tmp_path / "report.html").read_text("utf-8")
    # Axes are numeric, so k-modes on them is k-means.
    function_name = "kprototypes" if (case.method.name, case.kind) == ("kmodes", "scores") else case.method.name
    assert all(text in page for text in ("north", "south", "west", "data:image/png", f"kl.{function_name}("))


@pytest.mark.parametrize("rows", [False, True])
def test_loaded_model_predicts_the_same_labels(case, rows, tmp_path):
    case.result.save(tmp_path / "model.json", rows=rows)
    loaded = kl.load(tmp_path / "model.json")
    assert (type(loaded), loaded.sizes.tolist()) == (type(case.result), case.result.sizes.tolist())
    assert_array_equal(loaded.predict(case.raw_data), case.result.labels)


@pytest.mark.parametrize("refit", [kl.stability, kl.compare_k])
@pytest.mark.parametrize(
    "name", [method.name for method in METHODS if not method.takes_metric and not method.builds_tree]
)
def test_refit_rejects_a_metric_that_the_method_does_not_take(refit, name):
    with pytest.raises(kl.InputError, match="takes no metric"):
        refit(TABLE, name, metric="gower")


@parametrize_cases(CASES)
def test_k_is_selected_when_omitted(method, kind):
    result = fit(method, kind, create_input(kind), k=None)
    assert (result.k, result.is_clear) == (K, True)


@parametrize_cases(CASES)
def test_integer_weights_equal_copies(method, kind):
    weights = np.array([1, 6, 2])[GROUPS]
    copies = TABLE.loc[TABLE.index.repeat(weights)].reset_index(drop=True)
    if kind == "scores":
        weighted = fit(method, kind, kl.ordinate(TABLE, 2, weights=weights), 2)
    elif kind == "precomputed":
        weighted = fit(method, kind, kl.dissimilarity(TABLE, weights=weights), 2)
    else:
        weighted = fit(method, kind, create_input(kind), 2, weights=weights)
    expected = fit(method, kind, create_input(kind, copies), 2)
    assert kl.adjusted_rand(np.asarray(weighted.labels).repeat(weights), np.asarray(expected.labels)) == 1


def insert_rows(rows):
    """Return `TABLE` with `rows` spread through it, from its first row on, and a mask of them."""
    is_inserted = np.zeros(len(TABLE) + len(rows), bool)
    is_inserted[np.linspace(0, len(is_inserted) - 1, len(rows)).astype(int)] = True
    values = np.empty((len(is_inserted), TABLE.shape[1]))
    values[is_inserted], values[~is_inserted] = rows, TABLE
    return pd.DataFrame(values, columns=TABLE.columns), is_inserted


# A `Dissimilarity` has a value for every pair of rows, so none of its rows is empty.
COVERAGE_CASES = [(method, kind) for method, kind in CASES if kind != "precomputed"]


@parametrize_cases(COVERAGE_CASES)
def test_empty_rows_are_counted_and_change_no_other_label(method, kind, tmp_path):
    table, is_empty = insert_rows(np.full((7, 3), 0 if kind == "sparse" else np.nan))
    options = {"metric": "cosine"} if kind == "sparse" and method.takes_metric else {}
    data = create_input(kind, table)
    result, raw_data = fit(method, kind, data, None, **options), table if kind == "scores" else data
    labels = np.asarray(result.labels)
    assert_array_equal(labels < 0, is_empty)
    assert_array_equal(labels[~is_empty], fit(method, kind, create_input(kind), **options).labels)
    assert result.is_clear
    assert re.search("^7 rows .*left out", str(result), re.MULTILINE)
    assert len(result.to_frame()) == len(table)
    assert sorted(np.concatenate(result.members())) == np.flatnonzero(~is_empty).tolist()
    for rows in False, True:
        result.save(tmp_path / "model.json", rows=rows)
        loaded = kl.load(tmp_path / "model.json")
        assert_array_equal(loaded.predict(raw_data), labels)
        assert re.search("^7 rows .*left out", str(loaded), re.MULTILINE)


@parametrize_cases([(method, kind) for method, kind in COVERAGE_CASES if kind == "table" or method.name == "kmedoids"])
def test_result_with_empty_rows_is_evaluated_and_reported(method, kind, tmp_path):
    table, is_empty = insert_rows(np.full((7, 3), 0 if kind == "sparse" else np.nan))
    data = create_input("sparse" if kind == "sparse" else "table", table)
    result = fit(method, kind, create_input(kind, table), **({"metric": "cosine"} if kind == "sparse" else {}))
    assert_array_equal(np.isnan(kl.silhouette(data, result)), is_empty)
    assert kl.stability(data, result, resamples=2)["jaccard"].min() > 0.9
    assert kl.compare_k(data, result, ks=[K])["silhouette"][0] > 0.7
    result.report(tmp_path / "report.html", data, resamples=0)
    assert "No group holds the other 7 rows" in (tmp_path / "report.html").read_text("utf-8")


@parametrize_cases(
    [
        (method, kind)
        for method, kind in COVERAGE_CASES
        if kind != "sparse" and (kind == "scores" or not method.is_univariate)
    ]
)
def test_low_coverage_rows_are_labelled_and_change_no_other_label(method, kind):
    table, has_low_coverage = insert_rows([[np.nan, 500, np.nan]] * 9)
    result = fit(method, kind, create_input(kind, table))
    labels = np.asarray(result.labels)
    assert labels.min() == 0
    assert kl.adjusted_rand(labels[~has_low_coverage], GROUPS) == 1
    assert "9 rows with few values" in str(result)
    assert not result.fit_parameters.is_weighted


@parametrize_cases([(method, kind) for method in METHODS for kind in INPUT_KINDS if kind not in method.input_kinds])
def test_other_input_kinds_are_rejected(method, kind):
    if method.is_univariate and kind == "precomputed":  # the distances themselves are one variable
        assert method.function(create_input(kind), K).sizes.sum() == len(GROUPS) * (len(GROUPS) - 1) // 2
        return
    with pytest.raises(kl.InputError, match=r"Dissimilarity|toarray|compute|sparse"):
        fit(method, kind, create_input(kind))


@parametrize_cases(
    [
        (method, kind)
        for method, kind in CASES
        if method.name in COMMANDS and kind != "sparse" and not (method.is_univariate and kind == "scores")
    ]
)
def test_command_gives_the_labels_of_the_function(method, kind, cli):
    TABLE.to_parquet("table.parquet")
    dd.from_pandas(TABLE, 2).to_parquet("dataset", write_index=False)
    kl.dissimilarity(TABLE).to_frame().to_csv("matrix.csv")
    sources = {
        "table": ["table.parquet"],
        "scores": ["table.parquet", "--axes", 2],
        "precomputed": ["matrix.csv", "--matrix"],
        "dask": ["dataset"],
    }
    record = cli(*COMMANDS[method.name], *sources[kind], "-k", K, "--json", "--save", "model.json").json
    assert_array_equal(record["labels"], fit(method, kind, create_input(kind)).labels)
    assert type(kl.load(Path("model.json"))) is method.result_type


@parametrize_cases(
    [
        (method, kind)
        for method, kind in CASES
        if method.name in ESTIMATORS and kind in ("table", "sparse", "precomputed")
    ]
)
def test_estimator_gives_the_labels_of_the_function(method, kind):
    data = create_input(kind)
    expected = fit(
        method, kind, data, **({"metric": "euclidean"} if method.takes_metric and kind == "table" else {})
    ).labels
    estimator = ESTIMATORS[method.name](K, **({"metric": "precomputed"} if kind == "precomputed" else {}))
    if method.is_univariate:
        assert_array_equal(estimator.fit_transform(data)[:, 0], expected)
        return
    labels = estimator.fit_predict(data.square() if kind == "precomputed" else data)
    if method.builds_tree:  # `Agglomerative` numbers its clusters as scikit-learn does
        assert kl.adjusted_rand(labels, expected) == 1
        labels = estimator.tree_.cut(k=K).labels
    assert_array_equal(labels, expected)
