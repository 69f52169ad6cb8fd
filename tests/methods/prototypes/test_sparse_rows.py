"""k-means and spherical k-means on sparse rows."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from naive.terms import compute_centers, compute_cost, generate_counts
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_matrix, csc_array, csr_array, random_array
from sklearn.feature_extraction.text import TfidfVectorizer

import klados as kl
from klados.data.deduplication import find_shuffled_sparse_rows
from klados.estimators import KPrototypes
from klados.methods.prototypes.sparse.groups import GroupMoves
from klados.methods.prototypes.sparse.points import SparsePoints
from klados.runtime.jobs import disable_threads

COUNTS, TOPICS = generate_counts()
MATRIX = csr_array(COUNTS)
WEIGHTS = np.random.default_rng(1).uniform(0.2, 3, len(COUNTS))
parametrize_spherical = pytest.mark.parametrize("spherical", [False, True])


@parametrize_spherical
@pytest.mark.parametrize("algorithm", ["transfers", "batch"])
def test_costs_centers_and_labels_match_their_definitions(spherical, algorithm):
    result = kl.kprototypes(MATRIX, 9, spherical=spherical, weights=WEIGHTS, algorithm=algorithm, n_init=2)
    rows, centers = compute_centers(COUNTS, result.labels, WEIGHTS, spherical)
    distances = ((rows[:, None] - centers) ** 2).sum(axis=2)
    assert result.converged
    assert_allclose(result.centers.to_numpy(), centers, atol=1e-12)
    assert_allclose(result.transform(MATRIX), distances, atol=1e-12)
    assert_allclose(result.costs_of(MATRIX), distances.min(axis=1), atol=1e-12)
    assert_array_equal(result.labels, distances.argmin(axis=1))
    assert result.cost == pytest.approx(compute_cost(COUNTS, result.labels, WEIGHTS, spherical))
    assert sum(result.column_costs.values()) == pytest.approx(result.cost)


@parametrize_spherical
def test_no_single_transfer_reduces_cost(spherical):
    counts, weights = COUNTS[:40], WEIGHTS[:40]
    result = kl.kprototypes(csr_array(counts), 5, spherical=spherical, weights=weights, n_init=1)
    for row in np.flatnonzero(result.sizes[result.labels] > 1):
        for cluster in range(5):
            labels = np.where(np.arange(40) == row, cluster, result.labels)
            assert compute_cost(counts, labels, weights, spherical) >= result.cost - 1e-9


@parametrize_spherical
def test_gain_of_each_group_move_matches_the_costs(spherical):
    labels = np.arange(len(COUNTS)) // 30
    rows, _ = compute_centers(COUNTS, labels, WEIGHTS, spherical)
    moves = GroupMoves.from_labels(SparsePoints(csr_array(rows), WEIGHTS, spherical), labels, 3)
    cost = compute_cost(rows, labels, WEIGHTS, spherical)
    assert (moves.gains[:, :3] > 0).any()
    for (group, target), gain in np.ndenumerate(moves.gains):
        moved_labels = np.where(moves.members.toarray()[group] > 0, target, labels)
        expected = cost - compute_cost(rows, moved_labels, WEIGHTS, spherical)
        assert max(gain, 0) == pytest.approx(max(expected, 0), abs=1e-9)
    assert compute_cost(rows, moves.move_groups(labels), WEIGHTS, spherical) < cost


@pytest.mark.large
def test_result_is_independent_of_the_thread_count():
    matrix = csr_array(generate_counts(3_000, 2_000, 10)[0])
    with disable_threads():
        expected = kl.kprototypes(matrix, 14).labels
    assert_array_equal(kl.kprototypes(matrix, 14).labels, expected)


@pytest.mark.large
def test_single_start_is_independent_of_the_thread_count():
    rng = np.random.default_rng(0)
    matrix = csr_array(rng.poisson(0.1, (4_000, 1_000)))  # enough entries for several parts
    with disable_threads():
        expected = kl.kprototypes(matrix, 10, n_init=1)
    result = kl.kprototypes(matrix, 10, n_init=1)
    assert_array_equal(result.labels, expected.labels)
    assert_array_equal(result.row_costs, expected.row_costs)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e9, 1), (0, 1e-80), (0, 1e80)])
def test_k_means_equals_the_dense_result(offset, unit):
    rng = np.random.default_rng(0)
    rows = np.eye(3)[TOPICS] * rng.normal(10, 1, (90, 3))
    rows = np.column_stack([rows, offset + rng.normal(size=90)]) * unit
    options = {"standardize": False, "column_weights": [1, 2, 0.5, 1], "weights": WEIGHTS}
    result, expected = kl.kprototypes(csr_array(rows), 3, **options), kl.kprototypes(rows, 3, **options)
    assert result.method == "k-means"
    assert kl.adjusted_rand(result.labels, expected.labels) == 1
    assert result.cost == pytest.approx(expected.cost, rel=1e-6, abs=0)


def test_counts_and_unit_rows_are_spherical_by_default():
    unit_rows = csr_array((COUNTS / np.linalg.norm(COUNTS, axis=1, keepdims=True)).astype(np.float32))
    for matrix in MATRIX, unit_rows, coo_matrix(COUNTS.astype(np.int8)), csc_array(COUNTS > 0):
        result = kl.kprototypes(matrix, 3)
        assert result.method == "spherical k-means"
        assert kl.adjusted_rand(result.labels, TOPICS) == 1
    assert kl.kprototypes(MATRIX * 0.3, 3, n_init=1).method == "k-means"


def test_zero_rows_and_rows_of_unseen_terms_get_no_cluster(tmp_path):
    counts = np.pad(COUNTS, ((0, 2), (0, 1)))
    counts[-1, -1] = 1
    result = kl.kprototypes(csr_array(counts), 3, weights=np.append(np.ones(91), 0))
    assert_array_equal(result.labels, [*kl.kprototypes(MATRIX, 3).labels, -1, -1])
    result.save(tmp_path / "model.json")
    for new in csr_array(counts), counts:
        assert_array_equal(kl.load(tmp_path / "model.json").predict(new), result.labels)


@parametrize_spherical
def test_result_is_independent_of_row_order_and_of_copies(spherical):
    rng = np.random.default_rng(2)
    copy_counts = rng.integers(1, 4, len(COUNTS))
    rows = rng.permutation(np.arange(len(COUNTS)).repeat(copy_counts))
    weighted = kl.kprototypes(MATRIX, 7, weights=copy_counts, spherical=spherical, n_init=2)
    copied = kl.kprototypes(MATRIX[rows], 7, spherical=spherical, n_init=2)
    assert kl.adjusted_rand(weighted.labels[rows], copied.labels) == 1


def test_rows_with_equal_hashes_stay_distinct():
    distinct = find_shuffled_sparse_rows(csr_array([[1e30, 1], [1e30, 2], [1e30, 1], [0, 3]]))
    assert sorted(distinct.rows) == [0, 1, 3]
    assert distinct.rows[distinct.inverse].tolist() == [0, 1, 0, 3]


@parametrize_spherical
@pytest.mark.parametrize("options", [{}, {"init": "first"}, {"init": "random"}, {"max_iter": 1}, {"k": 1}, {"k": 12}])
def test_predict_reaches_every_cluster(spherical, options):
    result = kl.kprototypes(MATRIX[:12], **{"k": 4} | options, spherical=spherical)
    assert result.sizes.all()
    assert_array_equal(result.predict(MATRIX[:12]), result.labels)


def test_initial_centers_may_be_sparse_and_repeated():
    assert kl.adjusted_rand(kl.kprototypes(MATRIX, init=MATRIX[:3]).labels, TOPICS) == 1
    assert kl.kprototypes(MATRIX, init=COUNTS[[0, 0, 0]]).sizes.all()


def test_k_is_selected_for_topics():
    result = kl.kprototypes(MATRIX, max_k=12)
    assert result.k == 3
    assert np.all(np.diff(result.curve["cost"]) <= 0)


def test_suggested_k_is_independent_of_seed():
    noise = random_array((60, 30), density=0.2, rng=0)
    results = [kl.kprototypes(noise, max_k=8, n_init=1, seed=seed) for seed in range(4)]
    assert len({(result.k, result.suggestion.others) for result in results}) == 1


@pytest.mark.large
def test_suggested_k_equals_topic_count_with_repeated_phrases():
    texts = kl.read(Path(__file__).parents[3] / "examples" / "tickets.csv")["text"]
    assert kl.kprototypes(TfidfVectorizer(stop_words="english").fit_transform(texts)).k == 5


def test_estimator_fits_and_predicts_sparse_rows():
    estimator = KPrototypes(3).fit(MATRIX)
    assert estimator.cluster_centers_.shape == (3, COUNTS.shape[1])
    assert_array_equal(estimator.predict(MATRIX), kl.kprototypes(MATRIX, 3).labels)
    assert estimator.score(MATRIX) == pytest.approx(-estimator.cost_)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (MATRIX, {"algorithm": "online"}, "algorithm='online' does not apply"),
        (MATRIX, {"init": "cao"}, "init must be"),
        (MATRIX, {"transforms": "log"}, "transforms='log' does not apply"),
        (MATRIX, {"spherical": "yes"}, "spherical must be"),
        (COUNTS, {"spherical": True}, "needs a sparse matrix"),
        (csr_array((4, 3)), {}, "nothing to cluster"),
        (csr_array([[1, 2], [2, 4], [1, 0]]), {}, "2 distinct"),
        (csr_array([[1, 0], [0, np.nan]]), {}, "Row 1 of column 1 is missing"),
    ],
)
def test_invalid_input_is_rejected(data, options, message):
    with pytest.raises(kl.InputError, match=message):
        kl.kprototypes(data, 3, **options)


@pytest.mark.large
def test_wide_matrix_is_never_made_dense():
    matrix = random_array((20_000, 20_000), density=3e-4, format="csr", rng=0)
    kl.kprototypes(matrix[:3_000], 2, n_init=1)  # compiles
    tracemalloc.start()
    try:
        result = kl.kprototypes(matrix, 4, n_init=1)
        assert "top terms" in str(kl.describe(matrix, result))
        assert kl.ordinate(matrix, 2).coordinates.shape == (20_000, 2)
        assert tracemalloc.get_traced_memory()[1] < 200e6  # the dense matrix has 3.2 GB
    finally:
        tracemalloc.stop()
