"""The axes of sparse rows equal those of the same rows made dense."""

import numpy as np
import pytest
from naive.terms import generate_counts
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import block_diag, csr_array

import klados as kl
from klados.estimators import Ordinator

COUNTS, TOPICS = generate_counts()
MATRIX = csr_array(COUNTS)
NAMES = [f"term{index}" for index in range(COUNTS.shape[1])]


@pytest.mark.parametrize("column_count", [35, 150])
@pytest.mark.parametrize(
    "options", [{"method": "pca"}, {"method": "ca"}, {"metric": "chord"}, {"metric": "hellinger"}, {"metric": "cosine"}]
)
def test_sparse_ordination_matches_dense(options, column_count, tmp_path):
    counts, _ = generate_counts(60, column_count)
    rng = np.random.default_rng(0)
    options = options | {"weights": rng.uniform(0.5, 2, 60), "column_weights": rng.uniform(0.5, 2, column_count)}
    axes = kl.ordinate(csr_array(counts), 3, **options)
    expected = kl.ordinate(counts, 3, **options, standardize=options.get("method") != "pca", id=False)
    assert_allclose(axes.eigenvalues[:3], expected.eigenvalues[:3])
    assert axes.total_inertia == pytest.approx(expected.total_inertia)
    assert_allclose(axes.coordinates, expected.coordinates, atol=1e-9)
    assert_allclose(axes.cos2, expected.cos2, atol=1e-9)
    if "method" in options:
        assert_allclose(axes.columns[:, 4:].to_numpy(), expected.columns[:, 4:].to_numpy(), atol=1e-9)
    axes.save(tmp_path / "axes.json", rows=options.get("metric") == "cosine")
    for new in csr_array(counts), counts:
        assert_allclose(kl.load(tmp_path / "axes.json").transform(new), axes.coordinates, atol=1e-9)


@pytest.mark.large
@pytest.mark.parametrize("shape", [(1_100, 1_500), (1_500, 1_100)])
def test_large_matrix_gives_the_leading_eigenvalues(shape):
    counts, _ = generate_counts(*shape, topic_count=5)
    axes, centered = kl.ordinate(csr_array(counts), 6), counts - counts.mean(axis=0)
    assert_allclose(axes.eigenvalues[:6], np.linalg.eigvalsh(centered.T @ centered)[:-7:-1] / len(counts))
    assert_allclose(np.cov(axes.coordinates.T, bias=True), np.diag(axes.eigenvalues[:6]), atol=1e-8)


@pytest.mark.large
@pytest.mark.parametrize("copy_count", [3, 9])
def test_large_matrix_gives_every_copy_of_a_repeated_eigenvalue(copy_count):
    block = csr_array(generate_counts(1_200 // copy_count, 1_800 // copy_count)[0])
    matrix = block_diag([block] * copy_count, "csr")
    expected = np.linalg.eigvalsh(np.cov(matrix.toarray().T, bias=True))[:-13:-1]
    assert_allclose(kl.ordinate(matrix, 12).eigenvalues[:12], expected)


@pytest.mark.parametrize("options", [{}, {"method": "ca"}, {"metric": "chord"}])
def test_zero_rows_are_excluded_from_ordination_and_clustering(options):
    matrix = csr_array(np.pad(COUNTS, ((2, 0), (0, 0))))
    axes = kl.ordinate(matrix, 2, **options)
    assert np.isnan(axes.coordinates[:2]).all()
    assert_allclose(axes.coordinates[2:], kl.ordinate(MATRIX, 2, **options).coordinates)
    result = kl.kprototypes(axes, 3)
    assert result.labels[:2].tolist() == [-1, -1]
    assert_array_equal(result.predict(matrix), result.labels)
    assert kl.stability(matrix, result, resamples=1)["jaccard"].min() > 0.8


def test_feature_names_are_shown_and_saved_only_with_the_rows(tmp_path):
    axes = kl.ordinate(MATRIX, feature_names=NAMES)
    assert axes.columns["column"].to_list() == NAMES
    assert "term5" in str(axes)
    assert "term5" in [text.get_text() for text in axes.plot().texts]
    for rows in False, True:
        axes.save(tmp_path / "axes.json", rows=rows)
        assert ("term5" in (tmp_path / "axes.json").read_text("utf-8")) == rows


def test_map_of_spherical_clusters_needs_no_matrix():
    assert kl.kprototypes(MATRIX, 3).plot_map(MATRIX).get_xlabel().startswith("PCoA axis 1")


def test_estimator_accepts_sparse_rows():
    assert_allclose(Ordinator(2).fit(MATRIX).transform(MATRIX), kl.ordinate(MATRIX, 2).coordinates)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (MATRIX, {"method": "mca"}, "needs categories"),
        (-MATRIX, {"method": "ca"}, "Row 0 of column . is negative"),
        (csr_array([[1, 2], [1, 2], [1, 2]]), {}, "do not differ"),
        (csr_array([[1, 0], [0, np.inf]]), {}, "Row 1 of column 1"),
        (MATRIX, {"illustrative": [0]}, r"illustrative=\[0\] does not apply"),
        (COUNTS, {"feature_names": NAMES}, "needs a sparse matrix"),
    ],
)
def test_invalid_input_is_rejected(data, options, message):
    with pytest.raises(kl.InputError, match=message):
        kl.ordinate(data, **options)
