import pickle

import numpy as np
import pytest
from fixture_files import load_r_reference, read_reference_table
from naive import medoids as naive
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import klados as kl
from klados.methods.medoids import search

R_CASES = {
    "euclidean": ("numeric", "standardized"),
    "gower": ("mixed", "gower"),
    "gower_missing": ("mixed_missing", "gower"),
    "bray": ("counts", "bray_curtis"),
}


def assert_swap_optimal(result, square, weights=None):
    weights = np.ones(len(square)) if weights is None else weights
    assert_allclose(result.cost, naive.compute_cost(square, result.medoids, weights), rtol=1e-12)
    assert_allclose(square[np.arange(len(square)), result.medoids[result.labels]], result.row_costs, rtol=1e-12)
    assert naive.compute_best_swap_cost(square, result.medoids, weights) >= result.cost * (1 - 1e-11)


@pytest.mark.large
@pytest.mark.parametrize("case", R_CASES)
def test_cost_is_at_most_r_pam_and_matches_known_optima(case):
    name, metric = R_CASES[case]
    table = read_reference_table(name)
    for k, expected in load_r_reference("pam")["cases"][case]["by_k"].items():
        result = kl.kmedoids(table, int(k), metric=metric, ignore=[c for c in table.columns if c == "weight"])
        assert result.cost <= expected["total"] * (1 + 1e-10)
        if expected["optimum"]:
            assert_allclose(result.cost, expected["optimum"]["total"], rtol=1e-10)


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
@pytest.mark.parametrize("metric", ["euclidean", "bray_curtis", "matching", "russell_rao"])
def test_result_is_swap_optimal(metric, scale, rng):
    for k in 1, 2, 7:
        table = rng.integers(2 if metric == "russell_rao" else 4, size=(50, 5))
        table = table * scale if metric in ("euclidean", "bray_curtis") else table
        weights = rng.integers(3, size=50) * rng.lognormal(size=50)
        matrix = kl.dissimilarity(table, metric)
        assert_swap_optimal(kl.kmedoids(table, k, metric=metric, weights=weights), matrix.square(), weights)
        assert_swap_optimal(kl.kmedoids(matrix, k, weights=weights), matrix.square(), weights)


@pytest.mark.large
@pytest.mark.parametrize(("columns", "metric"), [(2, "manhattan"), (30, "euclidean"), (200, "cosine")])
def test_result_is_swap_optimal_beyond_one_candidate_set(columns, metric, rng):
    table = rng.random((3201, columns)) * (rng.random((3201, columns)) < (0.2 if metric == "cosine" else 1))
    result = kl.kmedoids(csr_array(table) if metric == "cosine" else table, 9, metric=metric)
    assert_swap_optimal(result, kl.dissimilarity(table, metric).square())


@pytest.mark.large
@pytest.mark.parametrize("k", [1, 4, 33])
def test_categorical_result_is_swap_optimal_and_independent_of_thread_count(k, rng, monkeypatch):
    table, weights = rng.integers(6, size=(1703, 7)), rng.lognormal(size=1703)
    matrix = kl.dissimilarity(table, types="nominal", weights=weights)
    for data, options in (table, {"types": "nominal"}), (kl.Dissimilarity.from_condensed(matrix.condensed), {}):
        results = []
        for thread_count in "1", "3":
            monkeypatch.setenv("KLADOS_THREADS", thread_count)
            results.append(kl.kmedoids(data, k, weights=weights, **options))
        assert_array_equal(results[0].medoids, results[1].medoids)
        assert_swap_optimal(results[0], matrix.square(), weights)


@pytest.mark.large
def test_result_is_swap_optimal_over_rows_outside_the_sample(rng, monkeypatch):
    monkeypatch.setattr(search, "_TRIAL_SAMPLE_SIZE", 300)
    table, weights = rng.standard_t(3, size=(2000, 4)), rng.lognormal(size=2000)
    assert_swap_optimal(kl.kmedoids(table, 12, weights=weights), kl.dissimilarity(table).square(), weights)


@pytest.mark.large
def test_each_of_many_separated_clusters_gets_its_own_medoid(rng):
    labels = np.arange(40).repeat(np.geomspace(1, 400, 40).astype(int))
    table = rng.normal(size=(len(labels), 2)) + 1000 * np.column_stack(np.divmod(labels, 8))
    assert sorted(labels[kl.kmedoids(table, 40).medoids]) == list(range(40))


def test_distant_outliers_preserve_cost_precision(rng):
    inliers = rng.random(40)
    result = kl.kmedoids(np.append(inliers, [1e15, -1e15]), 5)
    assert_allclose(result.cost, kl.kmedoids(inliers, 3).cost)


def test_integer_weights_equal_shuffled_repeated_rows(rng):
    table, weights = rng.integers(9, size=(60, 3)), rng.integers(4, size=60)
    weighted, repeated = (
        kl.kmedoids(table, 6, weights=weights),
        kl.kmedoids(rng.permutation(table.repeat(weights, 0)), 6),
    )
    assert weighted.centers.equals(repeated.centers)
    assert_allclose(weighted.cost, repeated.cost)


def test_centers_are_input_rows_and_round_trip(students, tmp_path):
    result = kl.kmedoids(students, 3)
    assert result.centers.rows() == students.drop("student")[result.medoids].rows()
    assert_array_equal(result.labels[result.medoids], [0, 1, 2])
    result.save(tmp_path / "m.json")
    for restored in kl.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(result)):
        assert_array_equal(restored.predict(students), result.labels)
        assert (restored.centers.rows(), restored.cost, restored.is_clear) == (
            result.centers.rows(),
            result.cost,
            result.is_clear,
        )
    assert_allclose(result.transform(students).min(axis=1), result.row_costs)
    assert "Margin" in result.plot().get_xlabel()
    assert_allclose(kl.silhouette(students, result), kl.silhouette(students, result.labels))


def test_kmedoids_excludes_mostly_missing_rows(rng):
    table = rng.random((200, 7))
    table[7, 1:], table[:, 0] = np.nan, 1
    assert 7 not in kl.kmedoids(table, 3, metric="gower").medoids


def test_init_from_cut_inherits_metric_columns_and_weights(students):
    cut = kl.agglomerate(students, metric="canberra", columns=["income", "cars"], weights="televisions").cut(k=3)
    result = kl.kmedoids(students, init=cut)
    assert (result.metric, result.centers.columns, result.cluster_weights.sum()) == (
        "canberra",
        ["income", "cars"],
        students["televisions"].sum(),
    )
    assert kl.kmedoids(students, 1).plot().has_data()


def test_predict_breaks_ties_like_fit(rng):
    table = rng.integers(3, size=(80, 3))
    result = kl.kmedoids(table, 6, metric="matching")
    assert_array_equal(result.predict(table), result.labels)


@pytest.mark.large
@pytest.mark.parametrize("is_precomputed", [False, True])
def test_automatic_k_finds_separated_clusters(is_precomputed, rng):
    noise = rng.normal(size=(360, 2))
    clustered = noise + 14 * np.array([divmod(cluster, 4) for cluster in range(12)]).repeat(30, axis=0)
    prepare_input = (
        (lambda x: kl.Dissimilarity.from_condensed(kl.dissimilarity(x).condensed)) if is_precomputed else np.asarray
    )
    result = kl.kmedoids(prepare_input(clustered))
    assert (result.k, result.is_clear, kl.kmedoids(prepare_input(noise)).is_clear) == (12, True, False)
    assert_allclose(result.curve["cost"][11], result.cost, rtol=0.01)
    assert kl.compare_k(prepare_input(clustered), result, ks=[6, 12])["smallest"][1] == 30
    assert kl.stability(prepare_input(clustered), result, resamples=3)["jaccard"].min() > 0.95
    assert [kl.kmedoids(x).k for x in ([5], [5, 5, 5])] == [1, 1]


def test_init_from_cut_matches_consolidate():
    counts = read_reference_table("counts")
    matrix = kl.Dissimilarity.from_condensed(kl.dissimilarity(counts, "bray_curtis").condensed)
    cut = kl.agglomerate(matrix, "single").cut(k=4)
    result, consolidated = kl.kmedoids(matrix, init=cut), cut.consolidate(matrix)
    assert_swap_optimal(result, matrix.square())
    assert (kl.adjusted_rand(result, consolidated), consolidated.moved > 0) == (1, True)
    assert_array_equal(
        kl.agglomerate(counts, "single", metric="bray_curtis").cut(k=4).consolidate().labels, consolidated.labels
    )
    assert_array_equal(kl.kmedoids(matrix, init=result.medoids).medoids, result.medoids)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 4}, "3 distinct rows"),
        ({"init": [0, 1]}, "distinct row"),
        ({"init": [0, 9]}, "row of init"),
        ({"k": 3, "init": [0, 2]}, "Leave k out"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    with pytest.raises(kl.InputError, match=message):
        kl.kmedoids([1, 1, 2, 3], **options)


def test_cli_medoids_matches_api(cli, students, students_file):
    result = cli("medoids", students_file, "-k", 3, "--save", "m.json", "--report", "r.html", "--json").json
    assert result["medoids"] == kl.kmedoids(students, 3).medoids.tolist()
    assert cli("predict", "m.json", students_file, "--json").json["labels"] == result["labels"]
    cli("distances", students_file, "-o", "d.csv")
    assert_allclose(cli("medoids", "d.csv", "--matrix", "-k", 3, "--json").json["cost"], result["cost"])
    assert "Consolidated" in cli("tree", "d.csv", "--matrix", "-k", 3, "--consolidate").out
