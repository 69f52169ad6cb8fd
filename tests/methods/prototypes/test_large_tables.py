"""The parts of the search that only large tables reach: parallel passes, working sets and the coreset."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import klados as kl
from klados.core.dataset import prepare_dataset
from klados.methods.prototypes import budgets
from klados.methods.prototypes.coreset import draw_coreset
from klados.methods.prototypes.cost import CostOptions
from klados.methods.prototypes.kernels import parts, working_set
from klados.methods.prototypes.kernels.lloyd import find_nearest_centers
from klados.methods.prototypes.kernels.points import Centers
from klados.methods.prototypes.kmodes import create_solver
from klados.runtime.jobs import Job


def generate_table(rng, row_count, numeric_count, categorical_count, missing_fraction=0.0):
    """Return unclustered numbers followed by codes, and the `types` that make the codes nominal."""
    table = np.hstack([rng.random((row_count, numeric_count)), rng.integers(3, size=(row_count, categorical_count))])
    table[:, 2:][rng.random((row_count, table.shape[1] - 2)) < missing_fraction] = np.nan
    return table, dict.fromkeys(range(numeric_count, table.shape[1]), "nominal")


def compute_cluster_cost(rows, weights, numeric_count):
    """Return the cost of `rows` at their means and modes, with gamma 0.25."""
    cost = 0.0
    for index, column in enumerate(rows.T):
        values, value_weights = column[~np.isnan(column)], weights[~np.isnan(column)]
        if index < numeric_count:
            cost += value_weights @ (values - np.average(values, weights=value_weights)) ** 2
        else:
            cost += 0.25 * (value_weights.sum() - np.bincount(values.astype(int), value_weights).max())
    return cost


def assert_is_fixed_point(result, table, weights, numeric_count):
    """Assert that each row is at its nearest centre, and each centre at the means and modes of its rows."""
    assert result.converged
    assert_array_equal(result.predict(table), result.labels)
    assert_array_equal(result.costs_of(table), result.row_costs)
    masks = (result.labels == cluster for cluster in range(result.k))
    expected = [compute_cluster_cost(table[mask], weights[mask], numeric_count) for mask in masks]
    assert_allclose(result.cluster_costs, expected, rtol=1e-10)
    assert sum(result.column_costs.values()) == pytest.approx(result.cost, rel=1e-10)


@pytest.mark.parametrize(("numeric_count", "categorical_count"), [(4, 0), (2, 2), (0, 8)])
def test_working_sets_leave_no_transfer_that_reduces_cost(numeric_count, categorical_count, monkeypatch, rng):
    monkeypatch.setattr(working_set, "_MIN_PASS_OPERATIONS", 10_000)
    monkeypatch.setattr(working_set, "_MAX_MOVED_FRACTION", 0.2)
    monkeypatch.setattr(parts, "_MIN_OPERATIONS_PER_PART", 5_000)
    monkeypatch.setattr(budgets, "_TRANSFER_SIZE_THRESHOLD", 0)
    table, types = generate_table(rng, 260, numeric_count, categorical_count, 0.05)
    table = table[np.unique(np.nan_to_num(table, nan=-1), axis=0, return_index=True)[1]]
    weights = rng.integers(1, 4, len(table)).astype(float)
    result = kl.kprototypes(table, 4, gamma=0.25, standardize=False, weights=weights, types=types, n_init=1)
    assert_is_fixed_point(result, table, weights, numeric_count)
    for row, target in np.ndindex(len(table), 4):
        labels = np.where(np.arange(len(table)) == row, target, result.labels)
        masks = {cluster: labels == cluster for cluster in (result.labels[row], target)}
        cost = sum(compute_cluster_cost(table[mask], weights[mask], numeric_count) for mask in masks.values())
        assert cost >= result.cluster_costs[list(masks)].sum() - 1e-9


@pytest.mark.large
@pytest.mark.parametrize(
    ("numeric_count", "categorical_count", "missing_fraction", "options"),
    [
        (4, 0, 0, {"n_init": 1}),
        (37, 0, 0, {"n_init": 1}),
        (5, 3, 0.1, {}),
        (0, 14, 0.1, {"n_init": 3}),
        (0, 14, 0, {}),
        (4, 0, 0, {"algorithm": "batch", "init": "random", "n_init": 2}),
    ],
)
def test_large_fit_is_fixed_point_on_any_thread_count(
    numeric_count, categorical_count, missing_fraction, options, monkeypatch, rng
):
    monkeypatch.setattr(parts, "_MIN_OPERATIONS_PER_PART", 200_000)
    table, types = generate_table(rng, 12_000, numeric_count, categorical_count, missing_fraction)
    weights, results = rng.integers(4, size=len(table)) * 0.3 + 0.3 * (rng.random(len(table)) < 0.8), []
    for thread_count in "1", "9":
        monkeypatch.setenv("KLADOS_THREADS", thread_count)
        results.append(
            kl.kprototypes(table, 12, gamma=0.25, standardize=False, weights=weights, types=types, **options)
        )
    assert_array_equal(results[0].row_costs, results[1].row_costs)
    assert_array_equal(results[0].labels, results[1].labels)
    assert_is_fixed_point(results[0], table, weights, numeric_count)


@pytest.mark.large
def test_large_fit_treats_integer_weights_as_shuffled_copies(rng):
    table, weights = rng.random((12_000, 6)), rng.integers(1, 4, 12_000)
    weighted = kl.kprototypes(table, 10, standardize=False, weights=weights, n_init=1)
    repeated = kl.kprototypes(rng.permutation(table.repeat(weights, axis=0)), 10, standardize=False, n_init=1)
    assert weighted.cost == pytest.approx(repeated.cost, rel=1e-12)


@pytest.mark.large
@pytest.mark.parametrize("scale", [1e-90, 1, 1e90])
def test_single_start_finds_small_distant_clusters(scale, rng):
    table = rng.normal(size=(30_000, 5))
    table[:12] += 1000 * np.eye(4, 5).repeat(3, axis=0)
    assert kl.kprototypes(table * scale, 5, standardize=False, n_init=1).sizes.tolist() == [29_988, 3, 3, 3, 3]


@pytest.mark.large
@pytest.mark.parametrize("weight_exponent", [0, 30])
def test_coreset_approximates_cost_with_enough_distinct_rows(weight_exponent, rng):
    table = rng.lognormal(size=(40_000, 3))
    points = create_solver(prepare_dataset(table), CostOptions(True, "skip", None)).points
    points.row_weights[:40_000] = rng.random(40_000) ** weight_exponent
    coreset = draw_coreset(points, 8, 3000, rng, Job("Sampling rows", points.value_count))
    centers = Centers.from_rows(points, rng.choice(40_000, 8))
    actual, expected = (find_nearest_centers(rows, centers)[1] @ rows.row_weights for rows in (coreset, points))
    assert actual == pytest.approx(expected, rel=0.05)
    assert 990 <= budgets.count_rows(coreset) <= 3010


@pytest.mark.large
def test_fit_converges_when_rows_differ_near_rounding_error(rng):
    table = rng.random((12, 4)).repeat(3000, axis=0) + 1e-12 * rng.random((36_000, 4))
    assert kl.kprototypes(table, 20, standardize=False, n_init=1).converged


@pytest.mark.large
def test_high_dimensional_noise_leaves_no_singleton_cluster(rng):
    result = kl.kprototypes(rng.normal(size=(10_000, 120)), 30, standardize=False, n_init=1)
    assert result.converged
    assert result.sizes.min() > 100
