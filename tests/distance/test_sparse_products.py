import numpy as np
import pytest
from numpy.testing import assert_allclose

from klados.distance.kernels.products import Vectors
from klados.distance.kernels.sparse_products import center_on_modes, compute_sparse_tile


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
@pytest.mark.parametrize("root", [False, True])
def test_sparse_tile_matches_differences_for_duplicates_and_nearby_rows(scale, root, rng):
    one_hot = np.eye(4)[rng.integers(4, size=(35, 3))].reshape(35, -1)
    points = np.column_stack([one_hot - 0.3, 1e6 + rng.normal(size=35)])
    points[[3, 33]], points[34] = points[0], points[1] + np.eye(13)[12] * 1e-7
    points, weights, rows = points * scale, rng.random(13), np.array([1, 0, 34])
    vectors = center_on_modes(Vectors.from_points(points, weights, 3.0, root))
    squares = np.square(points[rows, None] - points) @ weights
    assert_allclose(compute_sparse_tile(vectors, rows, np.arange(35)), 3 * squares ** (0.5 if root else 1), rtol=1e-11)


def test_continuous_columns_have_no_sparse_origin(rng):
    assert center_on_modes(Vectors.from_points(rng.random((50, 30)), None, 1.0, True)) is None
