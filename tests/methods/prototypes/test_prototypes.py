import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fixture_files import ROOT
from naive import is_same_partition
from naive import modes as naive
from numpy.testing import assert_allclose, assert_array_equal

import klados as kl
from klados.core.dataset import prepare_dataset
from klados.methods.prototypes import budgets
from klados.methods.prototypes.cost import CostOptions
from klados.methods.prototypes.global_kmeans import iterate_costs_by_k
from klados.methods.prototypes.kernels.lloyd import find_nearest_centers
from klados.methods.prototypes.kmodes import create_solver

INIT_METHODS = [None, "k-means++", "first", "random", "huang", "cao"]


def generate_planted_modes(rng, rows, columns, k, noise=0.3, levels=4):
    true_labels = np.arange(rows) % k
    table = rng.integers(levels, size=(k, columns))[true_labels]
    return np.where(rng.random(table.shape) < noise, rng.integers(levels, size=table.shape), table), true_labels


def generate_mixed_rows(rng, rows):
    table = np.column_stack([rng.normal(size=(rows, 2)), rng.integers(3, size=(rows, 3))]).astype(object)
    table[:, 2:] = np.array(["a", "b", "c"], object)[table[:, 2:].astype(int)]
    table[rng.random(table.shape) < 0.1] = None
    return table.tolist()


def test_online_algorithm_matches_paper(rng):
    comparison_count = 0
    while comparison_count < 15:
        table = generate_planted_modes(rng, 24, 60, 4, noise=0.6, levels=3)[0][rng.permutation(24)]
        try:
            labels, modes = naive.run_online_kmodes(table.tolist(), 3)
        except naive.TieError:
            continue
        result, comparison_count = kl.kmodes(table, 3, algorithm="online", init="first"), comparison_count + 1
        assert is_same_partition(result.labels, labels)
        assert sorted(map(list, result.centers.rows())) == sorted(modes)


@pytest.mark.parametrize("init", [pytest.param(None, marks=pytest.mark.large), *INIT_METHODS[1:]])
@pytest.mark.parametrize("algorithm", ["transfers", "batch", "online"])
def test_cost_and_centers_are_consistent_with_labels(init, algorithm, rng):
    rows, weights = generate_mixed_rows(rng, 150), rng.integers(0, 4, 150) * 0.3
    result = kl.kprototypes(rows, 5, weights=weights, gamma=0.7, standardize=False, init=init, algorithm=algorithm)
    assert result.converged
    assert result.cost == pytest.approx(naive.compute_cost(rows, result.labels, weights, (0, 1), 0.7))
    assert_allclose([result.row_costs @ weights, sum(result.column_costs.values())], result.cost)
    assert_allclose(result.costs_of(rows), result.row_costs, atol=1e-12)
    assert np.all(np.diff(result.sizes) <= 0)
    assert algorithm == "online" or np.array_equal(result.predict(rows), result.labels)


@pytest.mark.parametrize("numeric", [(), (0, 1)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_no_single_transfer_reduces_cost(numeric, is_weighted, rng):
    rows = generate_mixed_rows(rng, 45) if numeric else np.unique(rng.integers(4, size=(45, 6)), axis=0).tolist()
    weights = rng.uniform(0.2, 5, len(rows)) if is_weighted else None
    result = (
        kl.kprototypes(rows, 4, weights=weights, gamma=1, standardize=False, n_init=1)
        if numeric
        else kl.kmodes(rows, 4, weights=weights, n_init=1)
    )
    for row, cluster in np.ndindex(len(rows), 4):
        labels = np.where(np.arange(len(rows)) == row, cluster, result.labels)
        assert naive.compute_cost(rows, labels, weights, numeric) >= result.cost - 1e-9


def test_default_finds_the_optimum_of_tiny_tables(rng):
    for _ in range(5):
        rows = rng.integers(3, size=(8, 5)).tolist()
        assert kl.kmodes(rows, 3).cost == min(
            naive.compute_cost(rows, (0, *labels)) for labels in itertools.product(range(3), repeat=7)
        )


@pytest.mark.large
@pytest.mark.parametrize(
    ("name", "label", "k", "cost"),
    [
        ("soybean", "disease", 4, 199),
        ("soybean", "disease", 8, 132),
        ("zoo", "type", 7, 132),
        ("mushroom", "edibility", 2, 62_474),
        ("mushroom", "edibility", 10, 37_565 * 1.005),
    ],
)
def test_kmodes_reaches_best_known_costs(name, label, k, cost, shared):
    table = shared.read_table(name)
    costs = [kl.kmodes(table, k, ignore=label, missing="level", seed=seed).cost for seed in range(15)]
    assert np.median(costs) <= cost


@pytest.mark.parametrize("init", INIT_METHODS)
@pytest.mark.parametrize("algorithm", ["transfers", "online"])
def test_fit_leaves_no_empty_cluster(init, algorithm):
    rare = [["a", "x"]] * 500 + [["b", "x"], ["a", "y"], ["c", "z"]]
    nested = [["a", "x"], ["a", None], [None, "x"], ["b", "y"], ["a", "x"]]
    for rows, seed in itertools.product([rare, nested], range(5)):
        result = kl.kmodes(rows, 4, init=init, algorithm=algorithm, seed=seed)
        assert (result.cost, result.sizes.min()) == (0, 1)
    with pytest.raises(kl.InputError, match="4 distinct rows"):
        kl.kmodes(rare, 5, init=init, algorithm=algorithm)


def test_empty_initial_centers_are_relocated():
    assert kl.kmodes([["a"], ["b"], ["c"]], init=[["z"], ["z"], ["z"]]).sizes.tolist() == [1, 1, 1]


def test_missing_values_are_skipped_or_treated_as_level():
    rows = [["a", "x"], ["a", None], ["b", "y"], ["b", np.nan], ["b", pd.NA], [None, None]]
    skipped = kl.kmodes(rows, 2)
    assert (skipped.labels.tolist(), skipped.cost) == ([1, 1, 0, 0, 0, -1], 0)
    assert skipped.predict([[None, None]]).tolist() == [-1]
    as_level = kl.kmodes(rows, 1, missing="level")
    assert (as_level.centers.row(0), as_level.cost) == (("b", None), 5)


def test_labels_are_invariant_to_column_scale(students):
    rescaled = students.with_columns(pl.col("income") / 1000)
    assert_array_equal(kl.kprototypes(students, 4).labels, kl.kprototypes(rescaled, 4).labels)


@pytest.mark.large
def test_centers_are_accepted_as_init(rng):
    rows = [["red", 1.5, "S"], ["blue", 9.5, "L"]]
    result = kl.kprototypes(rows, 2)
    assert sorted(map(list, result.centers.rows())) == sorted(rows)
    assert kl.kprototypes(rows, init=result.centers).cost == 0
    frame = pd.DataFrame(
        {"code": np.arange(900) % 300, "word": rng.choice(["u", "v"], 900), "day": pd.Timestamp("2020-02-02")}
    )
    result = kl.kmodes(frame, 280, n_init=1, id=False, types={"code": "nominal"})
    assert list(result.centers.columns) == ["code", "word", "day"]
    assert kl.kmodes(frame, 280, init=result.centers, id=False, types={"code": "nominal"}).cost <= result.cost
    assert kl.kprototypes(frame, 2, id=False).centers["day"].tolist() == [pd.Timestamp("2020-02-02")] * 2


def test_predict_aligns_columns_by_name_and_accepts_unseen_levels():
    result = kl.kmodes({"colour": ["red", "red", "blue"], "size": ["S", "S", "L"], "ok": ["yes", "yes", "no"]}, 2)
    assert result.predict({"ok": ["no"], "extra": [1], "size": ["L"], "colour": ["green"]}).tolist() == [1]
    with pytest.raises(kl.InputError, match="'size'"):
        result.predict({"colour": ["red"], "ok": ["no"]})
    assert kl.kmodes(np.array([[0, 1], [0, 1], [2, 2]]), 2).predict(np.array([[99, 2], [-5, 1]])).tolist() == [1, 0]


def test_integer_weights_equal_repeated_rows_and_columns(rng):
    table, weights = generate_planted_modes(rng, 60, 5, 3, noise=0.7)[0], rng.integers(0, 4, 60)
    assert kl.kmodes(table, 4, weights=weights).cost == kl.kmodes(table.repeat(weights, axis=0), 4).cost
    column_weights = [3, 1, 0, 2, 1]
    assert (
        kl.kmodes(table, 3, column_weights=column_weights).cost
        == kl.kmodes(table.repeat(column_weights, axis=1), 3).cost
    )


@pytest.mark.large
@pytest.mark.parametrize(("rows", "columns", "levels"), [(3000, 12, 4), (200, 300, 4), (3000, 12, 400)])
def test_automatic_k_recovers_planted_clusters(rows, columns, levels, rng):
    table, true_labels = generate_planted_modes(rng, rows, columns, 4, noise=0.1, levels=levels)
    result = kl.kmodes(table)
    assert result.k == 4
    assert kl.adjusted_rand(result, true_labels) > 0.98
    assert result.curve["cost"][3] == result.cost


def test_numeric_table_reduces_to_kmeans(rng):
    table = rng.normal(size=(90, 2)) + 20 * np.eye(3, 2).repeat(30, axis=0)
    result = kl.kprototypes(table, 3, standardize=False)
    assert result.method == "k-means"
    assert_allclose(result.centers.to_numpy(), [table[result.labels == c].mean(axis=0) for c in range(3)])


@pytest.mark.large
def test_threads_do_not_change_the_labels(monkeypatch, rng):
    table, results = rng.integers(4, size=(6000, 15)), []
    for threads in "1", "3":
        monkeypatch.setenv("KLADOS_THREADS", threads)
        results.append(kl.kmodes(table, 6, seed=4).labels)
    assert_array_equal(*results)


def test_all_modes_is_lazy():
    assert list(kl.all_modes([["a", "x", 1], ["b", "x", 2]])) == [
        ("a", "x", 1),
        ("a", "x", 2),
        ("b", "x", 1),
        ("b", "x", 2),
    ]
    assert next(kl.all_modes(np.array([[0] * 200, [1] * 200]))) == (0,) * 200


def test_frequencies_are_weighted():
    result = kl.kmodes({"a": ["x", "x", "y", "z"], "b": ["u", "u", "u", "v"]}, 2, weights=[1, 2, 1, 5])
    assert result.frequencies.filter(cluster=0, column="a").rows() == [
        (0, "a", "x", 3, 0.75),
        (0, "a", "y", 1, 0.25),
        (0, "a", "z", 0, 0),
    ]


def test_reaching_max_iter_is_reported(rng):
    table = rng.normal(size=(500, 2))
    result = kl.kprototypes(table, 8, max_iter=1, n_init=1, standardize=False)
    assert not result.converged
    assert "NOT converged" in str(result)
    assert result.cost == pytest.approx(naive.compute_cost(table, result.labels, numeric=(0, 1)))


def test_predict_matches_labels_when_missing_values_tie_costs():
    rows = [[2, np.nan], [2, 2], [0, np.nan], [np.nan, 2]]
    result = kl.kmodes(rows, 3)
    assert result.sizes.min() == 1
    assert_array_equal(result.predict(rows), result.labels)


@pytest.mark.parametrize("method", [kl.kmodes, kl.kprototypes])
@pytest.mark.parametrize("algorithm", ["transfers", "batch"])
def test_predict_matches_labels_when_k_is_near_row_count(method, algorithm, rng):
    for _ in range(40):
        table = np.sqrt(rng.choice([2, 3, 11], size=(10, 3)))
        table[2:][rng.random((8, 3)) < 0.4] = np.nan
        table[:2] = np.sqrt([[2], [3]])
        table = table[~np.isnan(table).all(axis=1)]
        known_counts = np.count_nonzero(~np.isnan(table), axis=1)
        has_weight = known_counts > np.median(known_counts) / 3  # a low-coverage row makes no cluster
        k = len(np.unique(np.nan_to_num(table[has_weight]), axis=0)) - rng.integers(2)
        result = method(table, k, algorithm=algorithm, n_init=1)
        assert result.sizes.min() > 0
        assert_array_equal(result.predict(table), result.labels)


def test_rows_differing_only_in_zero_weight_column_fill_clusters():
    assert kl.kmodes([["a", "x"], ["a", "y"], ["b", "x"]], 3, column_weights=[1, 0]).sizes.tolist() == [1, 1, 1]


@pytest.fixture
def distant_clusters(rng):
    groups = rng.normal(size=(2, 30, 2)) + np.array([0, 1e9])[:, None, None]
    return groups.reshape(-1, 2), (groups.var(axis=1) * 30).sum(axis=0)


@pytest.mark.parametrize("options", [{}, {"algorithm": "online"}, {"max_iter": 1}])
def test_column_costs_preserve_precision_for_distant_clusters(options, distant_clusters):
    table, sums_of_squares = distant_clusters
    result = kl.kprototypes(table, 2, standardize=False, **options)
    assert_allclose(list(result.column_costs.values()), sums_of_squares, rtol=1e-6)


@pytest.mark.parametrize("center_count", [2, 10])
def test_approximate_ward_preserves_precision_for_distant_clusters(center_count, distant_clusters):
    table, sums_of_squares = distant_clusters
    assert kl.approximate_ward(table, center_count).cut(k=2).within == pytest.approx(sums_of_squares.sum(), rel=1e-6)


def test_column_costs_of_format_1_file_sum_to_cost():
    result = kl.load(ROOT / "tests" / "saved" / "prototypes.json")
    assert sum(result.column_costs.values()) == pytest.approx(result.cost)


def build_points(data, keep_numbers=True):
    return create_solver(prepare_dataset(data), CostOptions(keep_numbers, "skip", None)).points


def test_costs_by_k_decrease_and_match_centers(rng):
    points = build_points(generate_mixed_rows(rng, 150))
    curve = list(iterate_costs_by_k(points, 20, 0))
    assert [len(centers.modes) for _, centers in curve] == list(range(1, 21))
    assert np.all(np.diff([cost for cost, _ in curve]) < 0)
    for cost, centers in curve:
        assert cost == pytest.approx(find_nearest_centers(points, centers)[1] @ points.row_weights)


def test_costs_by_k_are_lazy_and_stop_at_distinct_row_count():
    points = build_points([["a", "x"], ["a", "x"], ["a", "x"], ["b", "y"], ["b", "y"], ["b", "z"]])
    assert [cost for cost, _ in iterate_costs_by_k(points, 100, 0)] == [6, 1, 0]
    curve = iterate_costs_by_k(points, 100, 0)
    next(curve)
    points.row_weights[:] = 0
    assert next(curve)[0] == 0


@pytest.mark.large
@pytest.mark.parametrize(("name", "k"), [("groups_a1", 20), ("groups_d31", 31), ("groups_r15", 15)])
def test_costs_by_k_find_separated_clusters(name, k, shared):
    table = shared.read_table(name).drop("group")
    *_, (cost, _) = iterate_costs_by_k(build_points(table), k, 0)
    assert cost <= 1.05 * kl.kprototypes(table, k).cost


@pytest.mark.large
@pytest.mark.parametrize("k", [5, 25])
def test_costs_by_k_find_planted_modes(k, rng):
    table, true_labels = generate_planted_modes(rng, 2000, 20, k)
    *_, (cost, _) = iterate_costs_by_k(build_points(table, keep_numbers=False), k, 0)
    assert cost <= 1.02 * naive.compute_cost(table.tolist(), true_labels)


def test_swap_budget_is_bounded_for_small_table(students):
    assert (
        0
        < budgets.count_chain_swaps(build_points(students, keep_numbers=False), 2) * budgets.CHAIN_COUNT
        <= 2 * len(students)
    )


EXACT_RESULTS_SCRIPT = """
import numpy as np
import klados as kl
from klados.core.dataset import prepare_dataset
from klados.methods.prototypes.kmodes import create_solver
from klados.methods.prototypes.kernels.consolidation import consolidate_partition
from klados.methods.prototypes.global_kmeans import iterate_costs_by_k
from klados.methods.prototypes.cost import CostOptions

rng = np.random.default_rng(1)
numbers, weights = rng.normal(size=(130, 2)), rng.uniform(0, 3, 130)
rows = np.column_stack([numbers.astype(object), rng.choice(list("abc"), (130, 3))])
rows[rng.random(rows.shape) < 0.1] = None
rows = rows.tolist()
fits = [kl.kprototypes(rows, 3, weights=weights, init=init, n_init=2) for init in ("k-means++", "huang", "cao")]
fits += [kl.kprototypes(rows, 3, max_iter=1, n_init=1), kl.kmodes(rng.integers(3, size=(30, 6)), 3)]
fits += [kl.kmodes([row[2:] for row in rows], 4, algorithm="online", n_init=2)]
for fit in fits:
    print(fit.labels.tolist(), fit.row_costs.tolist(), fit.column_costs, fit.passes)
solver = create_solver(prepare_dataset(rows), CostOptions(True, "skip", None))
print([cost for cost, _ in iterate_costs_by_k(solver.points, 5, 0)])
print(consolidate_partition(numbers, weights, np.arange(130) % 3).tolist())
"""


@pytest.mark.large
def test_compiled_and_uncompiled_fits_are_identical(python):
    assert python(EXACT_RESULTS_SCRIPT, NUMBA_DISABLE_JIT="1") == python(
        EXACT_RESULTS_SCRIPT, NUMBA_DISABLE_JIT="0", KLADOS_COMPILE="1"
    )


def test_small_table_does_not_import_numba(python, students_file, tmp_path):
    script = f"""
import sys
import klados as kl
students = kl.read({str(students_file)!r})
kl.kprototypes(students, 3).predict(students)
print("numba" in sys.modules)
"""
    assert python(script, KLADOS_COMPILE="0", NUMBA_CACHE_DIR=str(tmp_path / "cache")) == "False"


def test_suggested_k_is_independent_of_seed(rng):
    answers = rng.integers(3, size=(80, 5))
    assert len({kl.kmodes(answers, seed=seed, n_init=1, max_k=7).k for seed in range(5)}) == 1
