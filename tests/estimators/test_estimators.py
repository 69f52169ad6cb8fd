import numpy as np
import pandas as pd
import pytest
import seaborn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import klados as kl
from klados.compat import linkage
from klados.estimators import Agglomerative, FisherBreaks, KMedoids, KModes, KPrototypes, MixtureModel, Ordinator


@parametrize_with_checks(
    [FisherBreaks(), Agglomerative(), KModes(), KPrototypes(), KMedoids(), MixtureModel(n_init=2), Ordinator()]
)
def test_estimators_pass_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [KModes(3), KPrototypes(3), KMedoids(3), Agglomerative(3)])
def test_transform_returns_distance_to_each_cluster(estimator, students):
    frame = students.drop("student").to_pandas()
    distances = estimator.set_output(transform="pandas").fit_transform(frame)
    assert list(distances) == [f"{type(estimator).__name__.lower()}{cluster}" for cluster in range(3)]
    assert_allclose(distances.to_numpy()[np.arange(35), estimator.predict(frame)], distances.min(axis=1))


@pytest.mark.parametrize("estimator_class", [KMedoids, Agglomerative])
def test_transform_accepts_precomputed_distances(estimator_class):
    points = np.array([0.0, 1, 2, 10])
    estimator = estimator_class(2, metric="precomputed").fit(abs(points[:, None] - points))
    assert sorted(estimator.transform([abs(7 - points)])[0]) == ([3, 6] if estimator_class is KMedoids else [3, 5])


def test_estimators_match_library_functions(students):
    frame = students.drop("student").to_pandas()
    assert_array_equal(KModes(3).fit_predict(frame), kl.kmodes(frame, 3).labels)
    assert_array_equal(KPrototypes(3).fit(frame).predict(frame), kl.kprototypes(frame, 3).labels)
    assert kl.adjusted_rand(Agglomerative(3).fit_predict(frame), kl.agglomerate(frame).cut(k=3)) == 1
    assert_array_equal(FisherBreaks(3).fit_transform(frame[["income"]])[:, 0], kl.fisher(frame["income"], 3).labels)


@pytest.mark.parametrize("estimator", [KModes(), KPrototypes(), KMedoids(), Agglomerative()])
def test_estimators_work_in_pipeline_and_grid_search(estimator, rng):
    true_labels = np.arange(60) % 3
    frame = pd.DataFrame(10 * true_labels[:, None] + rng.normal(size=(60, 3)), columns=list("xyz"))
    pipeline, step_name = (
        make_pipeline(FisherBreaks(3), estimator).set_output(transform="pandas"),
        type(estimator).__name__.lower(),
    )
    search = GridSearchCV(pipeline, {f"{step_name}__n_clusters": [2, 3]}, cv=2, error_score="raise")
    search.fit(frame, **{f"{step_name}__sample_weight": rng.uniform(1, 2, 60)})
    assert kl.adjusted_rand(search.predict(frame), true_labels) == 1


@pytest.mark.parametrize(
    ("method", "metric"),
    [
        ("single", "euclidean"),
        ("ward", "euclidean"),
        ("median", "euclidean"),
        ("average", "correlation"),
        ("complete", "braycurtis"),
        ("weighted", lambda x, y: abs(x - y).max()),
    ],
)
def test_compat_linkage_matches_scipy(method, metric, rng):
    frame = pd.DataFrame(rng.normal(size=(40, 4)) * [1, 10, 100, 1])
    for y in frame, pdist(frame, metric):
        assert_allclose(linkage(y, method, metric), hierarchy.linkage(y, method, metric), rtol=1e-9)


def test_compat_linkage_is_accepted_by_scipy_and_seaborn(rng):
    table = rng.normal(size=(20, 3))
    matrix = linkage(table, "average", optimal_ordering=True)
    assert len(set(hierarchy.fcluster(matrix, 3, "maxclust"))) == 3
    assert (
        seaborn.clustermap(table, row_linkage=matrix).dendrogram_row.reordered_ind
        == hierarchy.leaves_list(matrix).tolist()
    )
    with pytest.raises(ValueError, match="euclidean"):
        linkage(table, "ward", "cosine")


def test_gower_accepts_arrays_with_missing_values_or_strings():
    for table in np.array([[1, np.nan], [2, 3], [9, 4]]), np.array([[1, "a"], [2, "a"], [9, "b"]], object):
        first, second, third = Agglomerative(metric="gower").fit_predict(table)
        assert first == second != third


def test_fit_accepts_mapping_of_columns():
    assert KModes(2).fit({"a": [0, 1, 0], "b": [1, 0, 1]}).labels_.tolist() == [0, 1, 0]


def test_distance_threshold_and_precomputed_metric_follow_scikit_learn():
    values = np.array([[0.0], [1], [2], [5]])
    assert len(set(Agglomerative(None, linkage="single", distance_threshold=1).fit_predict(values))) == 4
    labels = Agglomerative(2, linkage="average", metric="precomputed").fit_predict(abs(values - values.T))
    assert kl.adjusted_rand(labels, [0, 0, 0, 1]) == 1


def test_kprototypes_accepts_numeric_and_date_columns():
    frame = pd.DataFrame({"x": [0.5, 0.6, 9.5, 9.7], "day": pd.to_datetime(["2020-01-01"] * 2 + ["2024-01-01"] * 2)})
    assert kl.adjusted_rand(KPrototypes(2).fit(frame).predict(frame), [0, 0, 1, 1]) == 1


@pytest.mark.parametrize(
    ("rows", "metric"),
    [
        (np.array([[1, 2], [7, 2], [30, 9]], np.uint8), lambda x, y: abs(x - y).sum()),
        (np.array([[True, False], [True, True], [False, True]]), "cityblock"),
        (np.array([[1, np.nan], [1, 2], [3, 4]]), "hamming"),
    ],
)
def test_compat_linkage_accepts_same_inputs_as_scipy(rows, metric):
    assert linkage(rows, "average", metric)[:, 2].tolist() == hierarchy.linkage(rows, "average", metric)[:, 2].tolist()


@pytest.mark.parametrize("transforms", ["auto", None, "rank"])
@pytest.mark.parametrize("has_category", [True, False])
def test_estimators_apply_transforms_as_functions_do(transforms, has_category, rng):
    frame = pd.DataFrame(rng.lognormal(0, 2, (40, 2)), columns=["x", "y"])
    frame = frame.assign(color=rng.choice(["red", "blue"], 40)) if has_category else frame
    metric = None if has_category else "auto"
    for estimator, expected in (
        (KPrototypes(3), kl.kprototypes(frame, 3, transforms=transforms)),
        (KMedoids(3, metric=metric), kl.kmedoids(frame, 3, transforms=transforms)),
    ):
        assert_array_equal(estimator.set_params(transforms=transforms).fit_predict(frame), expected.labels)
    estimator = Agglomerative(3, metric=metric, transforms=transforms, compute_distances=True).fit(frame)
    assert_array_equal(estimator.distances_, kl.agglomerate(frame, transforms=transforms).heights)
    expected_score = kl.silhouette(frame, estimator.predict(frame), transforms=transforms).mean()
    assert_allclose(estimator.score(frame), expected_score)


def test_compat_optimal_ordering_is_no_longer_than_scipy(rng):
    rows = rng.normal(size=(20, 3))
    actual, reference = (
        np.linalg.norm(
            np.diff(rows[hierarchy.leaves_list(function(rows, "average", optimal_ordering=True))], axis=0), axis=1
        ).sum()
        for function in (linkage, hierarchy.linkage)
    )
    assert actual <= reference + 1e-9


@pytest.mark.parametrize("estimator_class", [Agglomerative, KMedoids])
def test_one_missing_cell_keeps_the_units_of_a_numeric_frame(estimator_class, rng):
    groups = np.arange(60) % 2
    frame = pd.DataFrame(
        {"wide": 1000 * groups + rng.normal(0, 90, 60), "a": np.arange(60) // 30, "b": np.arange(60.0) // 30}
    )
    expected = estimator_class(2).fit_predict(frame)
    frame.loc[0, "b"] = np.nan
    assert kl.adjusted_rand(estimator_class(2).fit_predict(frame), expected) == kl.adjusted_rand(expected, groups) == 1


@pytest.mark.parametrize("estimator_class", [KModes, KPrototypes, KMedoids, MixtureModel, Agglomerative])
def test_weight_kind_reaches_the_fit(estimator_class, rng):
    rows, weights = rng.integers(4, size=(30, 3)), rng.integers(1, 4, 30)
    estimator = estimator_class(2, weight_kind="survey").fit(rows, sample_weight=weights)
    result = estimator.cut_ if estimator_class is Agglomerative else estimator.model_
    assert result.fit_parameters.options["weight_kind"] == "survey"
