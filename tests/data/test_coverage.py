"""Rows with no or few known values. `tests/methods/test_contract.py` has the cases that every method shares."""

import json
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import klados as kl
from klados import compat, estimators
from klados.core.codec import encode_json
from klados.data.coverage import CoverageHistogram
from klados.data.rows import RowIndex
from klados.persistence.saved_names import SAVED_CLASSES
from klados.persistence.version_2 import migrate_version_2

NAN = np.nan
COUNTS = np.array([[9.0, 1, 0, 0], [0, 0, 0, 0], [8, 2, 0, 0], [0, 0, 3, 9], [0, 0, 0, 0], [0, 0, 1, 7]])
POINTS = pd.DataFrame({"x": [NAN, 0, 1, 3, NAN, 20, 21, 24], "y": [NAN, 1, 0, 2, NAN, 9, 8, 7]}, list("abcdefgh"))
KNOWN_ROWS = [1, 2, 3, 5, 6, 7]


def create_survey(row_count=90):
    rng = np.random.default_rng(0)
    groups = np.arange(row_count) % 3
    answers = np.where(rng.random((row_count, 5)) < 0.7, groups[:, None], rng.integers(3, size=(row_count, 5)))
    return pd.DataFrame(np.array(["low", "mid", "high"], object)[answers]).add_prefix("q")


@pytest.mark.parametrize(
    ("known_counts", "weights", "expected"),
    [([5, 5, 5, 1, 2, 0], None, 2), ([2, 2, 1], None, 1), ([9, 1, 1], None, 1), ([9, 1, 1], [3, 1, 1], 4)],
)
def test_min_known_count_exceeds_a_third_of_the_weighted_median(known_counts, weights, expected):
    assert CoverageHistogram.from_counts(np.array(known_counts), weights).min_known_count == expected


@pytest.mark.parametrize("metric", ["bray_curtis", "cosine", "hellinger", "jaccard", "correlation"])
def test_row_with_undefined_dissimilarity_is_unlabelled(metric):
    for data in [COUNTS] if metric == "correlation" else [COUNTS, csr_array(COUNTS)]:
        for result in kl.agglomerate(data, "average", metric=metric).cut(k=2), kl.kmedoids(data, 2, metric=metric):
            assert sorted(map(sorted, result.members())) == [[0, 2], [3, 5]]
            assert_array_equal(result.predict(data), result.labels)
            assert_array_equal(np.isnan(result.transform(data)).any(axis=1), result.labels < 0)


def test_zero_row_is_unlabelled_by_segments_approximate_ward_and_scores():
    results = [
        kl.segment(COUNTS, 2, metric="hellinger"),
        kl.approximate_ward(COUNTS, metric="cosine").cut(k=2),
        kl.kmedoids(kl.ordinate(COUNTS, method="ca"), 2),
        kl.kmedoids(kl.ordinate(COUNTS, metric="bray_curtis"), 2),
    ]
    for result in results:
        assert sorted(map(sorted, result.members())) == [[0, 2], [3, 5]]
        assert_array_equal(result.predict(COUNTS), result.labels)
    assert (results[0].starts.tolist(), results[0].ends.tolist()) == ([0, 3], [3, 6])


def test_functions_without_labels_keep_every_row():
    assert len(compat.linkage(COUNTS > 0, "average", "jaccard")) == len(COUNTS) - 1
    with pytest.raises(kl.InputError, match="row 1 is all zeros"):
        compat.linkage(COUNTS, "average", "cosine")
    with pytest.raises(kl.InputError, match="has no values"):
        kl.dissimilarity(POINTS)


def test_table_of_only_empty_rows_is_rejected():
    with pytest.raises(kl.InputError, match="nothing to cluster"):
        kl.agglomerate(np.zeros((3, 2)), metric="cosine")


def test_error_names_the_row_of_the_input():
    with pytest.raises(kl.InputError, match="Row 2 of column 1 is missing"):
        kl.agglomerate([[NAN, NAN], [1, 2], [3, NAN], [5, 1]], metric="manhattan")


def test_values_in_columns_of_weight_zero_are_not_known():
    table = POINTS.assign(z=np.arange(8) % 3 / 2)
    assert kl.agglomerate(table, column_weights={"z": 0}).leaf_rows.tolist() == KNOWN_ROWS


def test_unchecked_checkboxes_are_not_known_values():
    table = POINTS.assign(bus=[None, "x", "x", None, None, None, None, "x"])
    for result in kl.agglomerate(table).cut(k=2), kl.kprototypes(table, 2), kl.kmedoids(kl.ordinate(table), 2):
        assert np.flatnonzero(result.labels >= 0).tolist() == KNOWN_ROWS
        assert_array_equal(result.predict(table), result.labels)


def test_tree_members_refer_to_the_rows_of_the_input():
    table = POINTS.reset_index(drop=True)
    tree, expected = kl.agglomerate(table), kl.agglomerate(table.iloc[KNOWN_ROWS])
    assert (len(tree), tree.leaf_rows.tolist(), tree.names) == (6, KNOWN_ROWS, None)
    assert_array_equal(tree.to_scipy(), expected.to_scipy())
    assert tree.order.tolist() == tree.root.members() == expected.root.members()
    assert tree.to_newick() == expected.to_newick()
    assert tree.cophenetic().names == KNOWN_ROWS
    assert tree.cophenetic_correlation(expected) == pytest.approx(1)
    assert [subtree.names for subtree in tree.subtrees(k=2)] == [subtree.names for subtree in expected.subtrees(k=2)]
    assert tree.cut(k=2).representatives.tolist() == [KNOWN_ROWS[leaf] for leaf in expected.cut(k=2).representatives]
    assert sorted(tree.optimal_order().order) == KNOWN_ROWS


@pytest.mark.parametrize("rows", [False, True])
def test_saved_tree_keeps_its_leaf_rows(rows, tmp_path):
    tree = kl.agglomerate(POINTS, weights=np.arange(8) + 0.625)
    tree.save(tmp_path / "tree.json", rows=rows)
    assert_array_equal(kl.load(tmp_path / "tree.json").cut().labels, tree.cut().labels)
    assert ("4.625" in (tmp_path / "tree.json").read_text("utf-8")) == rows


def test_every_cut_of_a_tree_labels_empty_rows():
    tree, sequence_tree = kl.agglomerate(POINTS), kl.agglomerate(POINTS, connectivity="sequence")
    assert sequence_tree.islands == 1
    cuts = tree.cut(k=2).consolidate(), tree.cut(k=2, min_size=2), tree.cut_dynamic(2, 0), sequence_tree.cut(k=2)
    for cut in cuts:
        assert sorted(map(sorted, cut.members())) == [list("bcd"), list("fgh")]
        assert (len(cut.labels), "2 rows with no usable values" in str(cut)) == (8, True)
    assert kl.stability(POINTS, cuts[-1], resamples=2)["size"].tolist() == [3, 3]


def test_graph_drops_edges_of_empty_rows():
    edges = [[0, 1], [1, 2], [1, 3], [3, 4], [4, 5], [5, 6], [5, 7]]
    tree = kl.agglomerate(POINTS.to_numpy(), connectivity=edges)
    assert (tree.islands, tree.cut(k=2, min_size=2).labels.tolist()) == (2, [-1, 0, 0, 0, -1, 1, 1, 1])
    assert kl.agglomerate(POINTS.to_numpy(), connectivity=[*tree.edges, (3, 5)]).islands == 1


@pytest.mark.parametrize("linkage", ["ward", "average", "single"])
def test_low_coverage_rows_make_no_connected_cluster(linkage):
    table = pd.DataFrame(np.repeat([0.0, 1], 4)[:, None] + np.arange(24).reshape(8, 3) / 100, columns=list("xyz"))
    table.iloc[:2] = [NAN, 50, NAN]
    assert kl.agglomerate(table, linkage, connectivity="sequence").cut(k=2).sizes.tolist() == [4, 4]


def test_raster_omits_masked_cells_and_zero_cells():
    image = np.array([[[9, 1], [8, 1], [1, 9]], [[NAN, 1], [0, 0], [1, 8]], [[NAN, 1], [1, 7], [1, 6]]])
    cut = kl.agglomerate(image, metric="chord", connectivity="grid").cut(k=2)
    assert cut.labels.tolist() == [[0, 0, 1], [-1, -1, 1], [-1, 1, 1]]
    assert cut.tree.leaf_rows.tolist() == [0, 1, 2, 5, 7, 8]


def test_plots_of_a_tree_name_its_leaves():
    tree = kl.agglomerate(POINTS)
    expected = POINTS.index[tree.order].tolist()
    assert [text.get_text() for text in tree.cut(k=2).plot().get_xticklabels()] == expected
    assert [text.get_text() for text in tree.plot_heatmap(POINTS, k=2).get_yticklabels()] == expected
    assert {text.get_text() for text in tree.plot_tanglegram(tree).texts} == set(expected)
    cluster_map = kl.clustermap(POINTS, row_tree=tree, k=2)
    assert [text.get_text() for text in cluster_map.ax.get_yticklabels()] == [*expected, "a", "e"]


def test_medoids_index_the_rows_of_the_input():
    result = kl.kmedoids(POINTS, init=[1, 5], metric="manhattan")
    assert (sorted(result.medoids), sorted(result.centers["x"])) == ([1, 6], [0, 21])
    assert_array_equal(np.isnan(result.row_costs), result.labels < 0)
    assert_array_equal(kl.kmedoids(POINTS, init=result).labels, result.labels)
    assert "nan" not in result.plot().get_xlabel()


@pytest.mark.parametrize("metric", [None, "gower", "correlation", "spearman"])
def test_low_coverage_rows_are_labelled_by_known_values(metric, rng):
    groups = np.arange(45) % 3
    table = pd.DataFrame(rng.normal(size=(45, 9)) + 9 * np.tile(np.eye(3), 3)[groups]).add_prefix("x")
    table.iloc[:6, 3:] = NAN
    assert kl.adjusted_rand(kl.agglomerate(table, "average", metric=metric).cut(k=3), groups) == 1


@pytest.mark.parametrize("metric", ["matching", "gower", None])
def test_rows_with_one_answer_are_not_medoids(metric):
    survey = create_survey()
    survey.iloc[:3, 1:] = None
    survey.iloc[:3, 0] = ["low", "mid", "high"]
    result = kl.kmedoids(survey, 3, metric=metric)
    assert_array_equal(result.medoids, 3 + kl.kmedoids(survey[3:], 3, metric=metric).medoids)
    assert result.labels.min() == 0


@pytest.mark.parametrize(
    ("metric", "table", "expected"),
    [
        ("matching", {"a": ["x", "y", None, None], "b": [None, None, "x", "x"]}, (1 / 2 + 0) / 2),
        ("gower", {"a": [0, 1, 4, NAN], "b": [NAN, NAN, 2, 5]}, (4 / 9 + 1 / 2) / 2),
    ],
)
def test_rows_with_no_common_column_have_the_mean_dissimilarity(metric, table, expected):
    result = kl.kmedoids(
        table, 2, metric=metric, id=False, types=dict.fromkeys(table, "nominal" if metric == "matching" else "numeric")
    )
    space = kl.agglomerate(table, metric=metric, id=False, types=result.schema.get_column_types()).get_space()
    assert space.compute_all_pairs(space)[0, 3] == pytest.approx(expected)
    assert np.isfinite(kl.silhouette(table, result)).all()


@pytest.mark.parametrize("missing", ["level", "skip"])
def test_ordination_axes_ignore_empty_and_low_coverage_rows(missing):
    survey = create_survey()
    survey.iloc[:20], survey.iloc[20:23, 1:] = None, None
    expected = kl.ordinate(survey[23:], missing=missing, illustrative="q4")
    for data in dd.from_pandas(survey, 2), survey:
        axes = kl.ordinate(data, missing=missing, illustrative="q4")
        coordinates = np.asarray(axes.coordinates)
        assert_array_equal(np.isnan(coordinates).any(axis=1), np.arange(len(survey)) < 20)
        assert_allclose(coordinates[23:], expected.coordinates, atol=1e-9)
        assert_allclose(axes.columns["coordinate_1"], expected.columns["coordinate_1"], atol=1e-9)
        assert "20 rows with no usable values" in str(axes)
        assert kl.kprototypes(axes, 3).sizes.sum() == 70
    assert_allclose(axes.masses[23:], expected.masses)


def test_saved_ordination_keeps_its_empty_rows(tmp_path):
    kl.ordinate(POINTS).save(tmp_path / "axes.json", rows=True)
    assert kl.agglomerate(kl.load(tmp_path / "axes.json")).leaf_rows.tolist() == KNOWN_ROWS


def encode_as_version_2(model):
    """Return the JSON of `model` without the fields for empty rows, which format 3 added."""

    def remove_new_fields(fields):
        return {name: value for name, value in fields.items() if name not in ("coverage", "excludes_empty_rows")}

    return json.loads(json.dumps(encode_json(model, SAVED_CLASSES)), object_hook=remove_new_fields)


def test_version_2_model_labels_rows_of_zeros():
    saved = encode_as_version_2(kl.kmedoids(COUNTS, 2, metric="bray_curtis"))
    assert migrate_version_2(saved).predict(COUNTS).min() == 0


def test_version_2_raster_tree_gets_a_row_for_each_cell():
    tree = kl.agglomerate([[NAN, 1, 8], [1, 2, 9]], connectivity="grid")
    old_tree = replace(tree, rows=RowIndex(len(tree)), edges=tree.leaf_edges, coverage=None)
    migrated = migrate_version_2(encode_as_version_2(old_tree))
    assert_array_equal(migrated.edges, tree.edges)
    assert_array_equal(migrated.cut(k=2).labels, tree.cut(k=2).labels)


def test_estimators_label_and_score_empty_rows():
    for estimator in estimators.Agglomerative(2), estimators.KMedoids(2), estimators.KPrototypes(2):
        assert np.flatnonzero(estimator.fit_predict(POINTS) >= 0).tolist() == KNOWN_ROWS
        assert np.isfinite(estimator.score(POINTS))
    assert np.isfinite(estimators.Ordinator(1).fit_transform(POINTS)).all()


@pytest.mark.parametrize("command", [["tree"], ["tree", "--connectivity", "sequence"], ["medoids"], ["segment"]])
def test_command_labels_and_counts_empty_rows(command, cli):
    POINTS.to_csv("points.csv", index_label="name")
    record = cli(*command, "points.csv", "-k", 2, "--json").json
    assert np.flatnonzero(np.array(record["labels"]) >= 0).tolist() == KNOWN_ROWS
    assert set(record.get("medoids", ())) <= set(KNOWN_ROWS)
