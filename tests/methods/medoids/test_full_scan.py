import numpy as np
import pytest
from numpy.testing import assert_allclose

from klados.distance.kernels.formulas import Squares
from klados.distance.spaces.base import FormulaSpace
from klados.methods.medoids.fasterpam import MedoidAssignment
from klados.methods.medoids.full_scan import score_all_swaps


@pytest.mark.parametrize("point_count", [5, 37, pytest.param(530, marks=pytest.mark.large)])
@pytest.mark.parametrize("k", [1, 3])
def test_scores_match_naive_swap_costs(point_count, k, rng):
    points, weights = rng.integers(9, size=(point_count, 2)) * 1.0, rng.dirichlet(np.ones(point_count))
    square = np.linalg.norm(points[:, None] - points, axis=2)
    space = FormulaSpace(points, np.arange(point_count), str, Squares())
    assignment = MedoidAssignment.from_medoids(space, weights, np.arange(k))
    remaining = [np.delete(square[:k], medoid, axis=0).min(axis=0, initial=np.inf) for medoid in range(k)]
    expected = np.min([np.minimum(square, distances) @ weights for distances in remaining], axis=0) - assignment.cost
    for source in space, space.to_matrix_space(""):
        assert_allclose(score_all_swaps(source, assignment), expected, atol=1e-12)
