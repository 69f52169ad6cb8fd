"""The float32 bounds of large k-means fits, which must not change any decision of float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import klados as kl
from klados.core.dataset import prepare_dataset
from klados.distance.kernels.products import compute_float32_error
from klados.methods.prototypes import budgets
from klados.methods.prototypes.cost import CostOptions
from klados.methods.prototypes.kernels import bounds, parts, working_set
from klados.methods.prototypes.kernels.kmeans_plus_plus import choose_rows
from klados.methods.prototypes.kernels.lloyd import run_assignment_pass
from klados.methods.prototypes.kernels.local_search import DescentOptions
from klados.methods.prototypes.kernels.points import PANEL_SIZE, Centers, PartitionState
from klados.methods.prototypes.kmodes import create_solver
from klados.runtime.jobs import Job

TABLES = {
    "noise": lambda rng, shape: rng.random(shape),
    "ties": lambda rng, shape: rng.integers(5, size=shape).astype(float),
    "heavy_tails": lambda rng, shape: rng.standard_cauchy(shape),
    "distant_groups": lambda rng, shape: rng.random(shape) + 1e6 * rng.integers(2, size=(shape[0], 1)),
    "underflow": lambda rng, shape: rng.random(shape) * 1e-22,
    "overflow": lambda rng, shape: rng.random(shape) * 1e19,
}


def encode_points(table):
    return create_solver(prepare_dataset(table), CostOptions(True, "skip", None, standardize=False)).points


def assert_is_local_optimum(result, table, weights):
    """Assert that the costs are exact, and that no transfer of a row with positive weight reduces their total."""
    assert result.converged
    assert_array_equal(result.predict(table), result.labels)
    assert_array_equal(result.costs_of(table), result.row_costs)
    _, first_rows, inverse = np.unique(table, axis=0, return_index=True, return_inverse=True)
    rows, row_weights = table[first_rows], np.bincount(inverse, weights)[:, None]
    is_member = result.labels[first_rows, None] == np.arange(result.k)
    cluster_weights = (is_member * row_weights).sum(axis=0)
    means = (is_member * row_weights).T @ rows / cluster_weights[:, None]
    costs = np.column_stack([((rows - mean) ** 2).sum(axis=1) for mean in means])
    assert_allclose((costs * row_weights)[is_member].sum(), result.cost, rtol=1e-8)
    new_weights = cluster_weights + np.where(is_member, -row_weights, row_weights)
    changes = costs * cluster_weights / np.where(new_weights > 0, new_weights, np.inf)
    assert (changes.min(axis=1) >= changes[is_member] * (1 - 1e-8)).all()


@pytest.mark.parametrize("column_count", [1, 7, 200])
@pytest.mark.parametrize("kind", ["noise", "heavy_tails", "distant_groups", "underflow"])
def test_bounds_enclose_exact_costs(kind, column_count, rng):
    points = bounds.add_left_factor(encode_points(TABLES[kind](rng, (PANEL_SIZE, column_count))))
    rows = points.numbers[0].T
    means = np.vstack([rows[:2], rows[2:4] * (1 + 1e-7), rows[4] * 1e4])
    right_factor, lower_bounds = bounds.allocate_right_factor(means), np.empty((len(means), PANEL_SIZE), np.float32)
    bounds.compute_right_factor(means, right_factor)
    bounds.fill_panel_bounds(points.left_factor, 0, right_factor, len(means), lower_bounds)
    norms, relative_error = points.left_factor[0, -1], compute_float32_error(column_count)
    costs = ((rows - means[:, None]) ** 2).sum(axis=2)
    assert (lower_bounds <= costs).all()
    assert (costs <= bounds.compute_upper_bounds(lower_bounds, norms, relative_error)).all()


@pytest.mark.parametrize("value", [np.nan, 1e19])
def test_left_factor_is_omitted_for_missing_or_huge_value(value, rng):
    table = rng.random((100, 3))
    assert len(bounds.add_left_factor(encode_points(table)).left_factor) == 2
    table[70, 1] = value
    assert len(bounds.add_left_factor(encode_points(table)).left_factor) == 0


@pytest.mark.parametrize("kind", TABLES)
def test_small_bounded_fit_is_local_optimum(kind, monkeypatch, rng):
    monkeypatch.setattr(working_set, "_MIN_PASS_OPERATIONS", 10_000)
    monkeypatch.setattr(parts, "_MIN_OPERATIONS_PER_PART", 5_000)
    monkeypatch.setattr(budgets, "_TRANSFER_SIZE_THRESHOLD", 0)
    table, weights = TABLES[kind](rng, (300, 5)), rng.integers(4, size=300)
    assert_is_local_optimum(kl.kprototypes(table, 4, standardize=False, weights=weights, n_init=1), table, weights)


@pytest.mark.large
@pytest.mark.parametrize("column_count", [6, 21])
@pytest.mark.parametrize("kind", TABLES)
def test_large_bounded_fit_is_local_optimum(kind, column_count, rng):
    table, weights = TABLES[kind](rng, (20_000, column_count)), rng.integers(4, size=20_000)
    assert_is_local_optimum(kl.kprototypes(table, 13, standardize=False, weights=weights, n_init=1), table, weights)


@pytest.mark.parametrize("kind", ["noise", "distant_groups", "underflow"])
def test_seeding_by_bounds_chooses_rows_of_exact_seeding(kind, rng):
    points, uniforms = encode_points(TABLES[kind](rng, (300, 4))), rng.random((6, 5))
    assert_array_equal(choose_rows(bounds.add_left_factor(points), uniforms), choose_rows(points, uniforms))


def test_pass_from_first_cluster_equals_full_pass(rng):
    points = encode_points(TABLES["ties"](rng, (300, 3)))
    centers = Centers.from_rows(points, np.array([0, 40, 80]))
    expected, actual = (PartitionState.create_unassigned(points, 3) for _ in range(2))
    run_assignment_pass(points, centers, expected)
    run_assignment_pass(points, Centers.from_rows(points, np.array([0, 40, 40])), actual)
    run_assignment_pass(points, centers, actual, first_cluster=2)
    assert_array_equal(actual.labels, expected.labels)
    assert_array_equal(actual.costs, expected.costs)
    assert_allclose(actual.statistics.moments, expected.statistics.moments, atol=1e-10)


def test_bounded_pass_gives_same_bits_compiled_and_interpreted(monkeypatch, rng):
    points = bounds.add_left_factor(encode_points(rng.normal(size=(200, 7))))
    centers, options = Centers.from_rows(points, np.arange(5)), DescentOptions(2, True, momentum=0.5)
    outputs = []
    for kernel in working_set._assign_parts_by_bounds, working_set._assign_parts_by_bounds.function:
        monkeypatch.setattr(working_set, "_assign_parts_by_bounds", kernel)
        state = PartitionState.create_unassigned(points, 5)
        batch_pass = working_set._BatchPass(points, state, options, Job("Labelling", 0))
        with np.errstate(all="ignore"):
            batch_pass.assign_rows(centers, False)
            batch_pass.assign_rows(centers._replace(means=centers.means * 0.7), True)
        outputs.append(np.hstack([batch_pass.slacks, state.costs, state.labels, state.statistics.moments.ravel()]))
    assert_array_equal(*outputs)
