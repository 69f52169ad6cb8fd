import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import klados as kl


def index_rows(table, *keys):
    return {tuple("NA" if row[key] is None else str(row[key]) for key in keys): row for row in table.to_dicts()}


@pytest.mark.parametrize(
    ("name", "case"), [("catdes", "unweighted"), ("catdes", "weighted"), ("catdes_missing", "unweighted")]
)
def test_describe_matches_catdes(name, case, shared):
    table, expected = shared.read_input(name), shared.read_reference(name)[case]
    options = {"weights": "weight"} if case == "weighted" else {"ignore": {"weight"} & set(table.columns)}
    description = kl.describe(table, "cluster", weight_kind="frequency", **options)
    levels, numeric_stats = (
        index_rows(description.levels, "cluster", "column", "level"),
        index_rows(description.numbers, "cluster", "column"),
    )
    assert len(levels) == len(expected["category"])
    for record in expected["category"]:
        actual = levels[str(record["cluster"]), record["variable"], record["level"]]
        actual_values = [
            100 * actual["share_of_level"],
            100 * actual["share_of_cluster"],
            actual["p_value"],
            actual["v_test"],
        ]
        assert_allclose(
            actual_values,
            [record["cla_mod"], record["mod_cla"], record["p_value"], record["v_test"]],
            rtol=1e-8,
            atol=1e-12,
        )
    for record in expected["quanti"]:
        actual = numeric_stats[str(record["cluster"]), record["variable"]]
        assert_allclose(
            [actual["mean"], actual["overall_mean"], actual["sd"]],
            [record["mean_in_cluster"], record["overall_mean"], record["sd_in_cluster"]],
        )
        assert table[record["variable"]].has_nulls() or actual["v_test"] == pytest.approx(record["v_test"])
    for record in expected["chi2"]:
        assert_allclose(
            description.chi_square.filter(column=record["variable"]).row(0)[1:4],
            [record["statistic"], record["df"], record["p_value"]],
        )
    for record in expected["eta2"]:
        assert_allclose(
            description.eta_squared.filter(column=record["variable"]).row(0)[1:], [record["eta2"], record["p_value"]]
        )


def test_level_p_values_match_hypergeometric_distribution(rng):
    labels, categories = rng.integers(3, size=400), rng.choice(list("abc"), 400, p=[0.9, 0.09, 0.01])
    for row in kl.describe({"q": categories}, labels).levels.to_dicts():
        distribution, count = (
            stats.hypergeom(400, np.sum(categories == row["level"]), np.sum(labels == row["cluster"])),
            row["count"],
        )
        assert row["p_value"] == pytest.approx(
            2 * min(distribution.cdf(count - 1), distribution.sf(count)) + distribution.pmf(count)
        )


@pytest.mark.parametrize("weight_scale", [1e4, 1e9])
def test_v_tests_are_finite_in_extreme_tails(weight_scale):
    description = kl.describe(
        {"q": list("abab")}, [0, 0, 1, 1], weights=np.array([51, 49, 49, 51]) * weight_scale, weight_kind="frequency"
    )
    assert_allclose(abs(description.levels["v_test"].to_numpy()), 0.02 * (200 * weight_scale) ** 0.5, rtol=1e-3)


def test_describe_ignores_missing_values_and_labels(rng):
    x, labels = 1e9 + rng.normal(size=30), rng.integers(2, size=30)
    result = kl.describe({"x": [*x, None, 5.0]}, [*labels, 1, -1]).numbers.sort("cluster")
    standard_error = x.std() * np.sqrt((30 - labels.sum()) / 29 / labels.sum())
    assert result["v_test"][1] == pytest.approx(((x - 1e9)[labels == 1].mean() - (x - 1e9).mean()) / standard_error)


def test_describe_is_invariant_to_survey_weight_scale(students, rng):
    weights = rng.integers(1, 5, 35)
    unscaled, scaled = (kl.describe(students, "cable", weights=weights * scale) for scale in (1, 1000))
    assert_allclose(unscaled.levels["v_test"], scaled.levels["v_test"])
    assert_allclose(unscaled.numbers["v_test"], scaled.numbers["v_test"])
    assert "income is higher" in str(unscaled)


def test_typical_rows_match_hcpc_paragons(shared):
    expected = shared.read_reference("hcpc")["cut"]
    typical = kl.describe(shared.read_input("numeric"), expected["labels"]).typical
    paragons = list(expected["paragons"].values()) if isinstance(expected["paragons"], dict) else expected["paragons"]
    assert typical["name"].to_list() == [name for cluster in paragons for name in cluster["id"]]
    assert_allclose(typical["distance"], [d for cluster in paragons for d in cluster["distance"]])


def test_validity_indices_match_r(shared):
    table, reference = shared.read_input("numeric"), shared.read_reference("validity")
    for expected in reference["partitions"].values():
        for data in table, kl.dissimilarity(table):
            assert_allclose(kl.silhouette(data, expected["labels"]), expected["silhouette"], atol=1e-12)
            assert kl.calinski_harabasz(data, expected["labels"]) == pytest.approx(expected["calinski_harabasz"])
    ward_labels, single_labels = (reference["partitions"][key]["labels"] for key in ("ward_k4", "single_k4"))
    assert kl.adjusted_rand(ward_labels, single_labels) == pytest.approx(reference["adjusted_rand_ward_k4_single_k4"])


@pytest.mark.parametrize(("columns", "metric"), [(1, "euclidean"), (3, "euclidean"), (3, "gower"), (3, "russell_rao")])
def test_silhouette_matches_scikit_learn_and_repeated_rows(columns, metric, rng):
    table, labels, weights = (
        rng.integers(0, 2 if metric == "russell_rao" else 9, (60, columns)),
        rng.integers(4, size=60),
        rng.integers(1, 4, 60),
    )
    labels[0] = 7
    square = kl.dissimilarity(table, metric).square()
    assert_allclose(
        kl.silhouette(table, labels, metric=metric),
        metrics.silhouette_samples(square, labels, metric="precomputed"),
        atol=1e-12,
    )
    if metric != "russell_rao":
        repeated = kl.silhouette(table.repeat(weights, axis=0), labels.repeat(weights), metric=metric)
        assert_allclose(
            kl.silhouette(table, labels, metric=metric, weights=weights).repeat(weights), repeated, atol=1e-12
        )


def test_unlabeled_rows_have_nan_silhouette():
    values = [1, np.nan, 2, 30]
    assert_allclose(kl.silhouette(values, kl.fisher(values, 2)), [28 / 29, np.nan, 27 / 28, 0])


def test_indices_match_scikit_learn(rng):
    table, labels, other_labels = rng.normal(size=(80, 3)), rng.integers(4, size=80), rng.integers(3, size=80)
    assert kl.calinski_harabasz(table, labels) == pytest.approx(metrics.calinski_harabasz_score(table, labels))
    assert kl.adjusted_rand(labels, other_labels) == pytest.approx(metrics.adjusted_rand_score(labels, other_labels))
    assert kl.adjusted_rand([0, 0], ["a", "a"]) == 1


@pytest.mark.parametrize("method", ["breaks", "tree", kl.kmodes, "kprototypes"])
@pytest.mark.large
def test_true_k_has_best_silhouette_and_is_stable(method, rng):
    true_labels = np.arange(90) % 3
    table = pl.DataFrame(
        {"x": 20 * true_labels + rng.normal(size=90)}
        | {f"q{j}": np.where(rng.random(90) < 0.1, rng.integers(9, size=90), true_labels).astype(str) for j in range(6)}
    )
    options = {"ignore": "x"} if method is kl.kmodes else {}
    assert kl.compare_k(table, method, ks=range(2, 6), **options).sort("silhouette")["k"][-1] == 3
    assert kl.stability(table, method, k=3, resamples=8, **options)["jaccard"].min() > 0.95
    assert kl.stability(table, method, k=8, resamples=8, **options)["jaccard"].min() < 0.8


EXACT_RESULTS_SCRIPT = """
import numpy as np
import klados as kl

rng = np.random.default_rng(1)
table, labels = 1e6 + rng.normal(size=(40, 3)), rng.integers(3, size=40)
for metric in "euclidean", "manhattan":
    for weights in None, rng.uniform(0.1, 3, 40):
        print(kl.silhouette(table, labels, metric=metric, weights=weights).tolist())
        print(kl.calinski_harabasz(table, labels, metric=metric, weights=weights))
"""


@pytest.mark.large
def test_compiled_and_uncompiled_indices_are_identical(python):
    compiled = python(EXACT_RESULTS_SCRIPT, NUMBA_DISABLE_JIT="0", KLADOS_COMPILE="1").splitlines()
    assert len(compiled) == 8
    assert python(EXACT_RESULTS_SCRIPT, NUMBA_DISABLE_JIT="1").splitlines() == compiled


def test_dynamic_cut_is_not_refitted_for_another_k(rng):
    rows = rng.normal(size=(90, 2)) + np.repeat([0, 20, 40], 30)[:, None]
    cut = kl.agglomerate(rows).cut_dynamic()
    for refit in lambda: kl.compare_k(rows, cut), lambda: kl.stability(rows, cut, k=cut.k + 1):
        with pytest.raises(kl.InputError, match="selects its own k"):
            refit()
