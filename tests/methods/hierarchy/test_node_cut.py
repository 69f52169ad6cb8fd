import numpy as np
import pytest
from scipy.cluster.hierarchy import to_tree

import klados as kl
from klados.report.reproduction_script import build_reproduction_script


@pytest.fixture
def points(rng):
    return {"x": rng.normal(size=120) + np.repeat([0, 8, 30, 60], 30), "y": rng.normal(size=120)}


def list_uneven_nodes(tree):
    """Return four nodes that are no level of `tree`, and not in leaf order."""
    lower, higher = sorted(tree.root.children, key=lambda node: node.height)
    first, second = lower.children
    return [higher, *first.children, second]


def test_cut_nodes_labels_branches_in_argument_order(points):
    tree = kl.agglomerate(points)
    nodes = list_uneven_nodes(tree)
    _, scipy_nodes = to_tree(tree.to_scipy(), rd=True)
    expected = [sorted(scipy_nodes[node.id].pre_order()) for node in nodes]
    for cut in tree.cut_nodes(nodes), tree.optimal_order().cut_nodes([node.id for node in nodes]):
        assert [np.flatnonzero(cut.labels == cluster).tolist() for cluster in range(cut.k)] == expected
        assert "Cut at chosen nodes" in str(cut)


def test_cut_nodes_at_one_level_equals_level_cut(points):
    tree = kl.agglomerate(points)
    assert str(tree.cut_nodes(tree.root.children)) == str(tree.cut(k=2))
    assert tree.cut_nodes([tree.root]).sizes.tolist() == [120]


@pytest.mark.parametrize("rows", [False, True])
def test_cut_predicts_plots_and_saves(points, rows, tmp_path):
    tree = kl.agglomerate(points)
    cut = tree.cut_nodes(list_uneven_nodes(tree)).named(list("abcd"))
    cut.save(tmp_path / "cut.json", rows=rows)
    loaded = kl.load(tmp_path / "cut.json")
    assert loaded.rule == cut.rule
    assert loaded.predict(points).tolist() == cut.predict(points).tolist()
    assert np.mean(cut.predict(points) == np.array(list("abcd"))[cut.labels]) > 0.97
    assert [text.get_text() for text in loaded.plot().get_legend().get_texts()] == list("abcd")


@pytest.mark.parametrize("connectivity", [None, "sequence"])
def test_script_reproduces_cut_and_consolidation(points, connectivity):
    tree = kl.agglomerate(points, connectivity=connectivity)
    cut = tree.cut_nodes(list_uneven_nodes(tree))
    for result in cut, cut.consolidate():
        namespace = {"data": points}
        exec(build_reproduction_script(result, points), namespace)
        assert namespace["result"].labels.tolist() == result.labels.tolist()
    assert len(kl.stability(points, cut, resamples=2)["jaccard"]) == 4


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([6, 4], "nodes 6 and 4 share rows"),
        ([4, 4, 5], "nodes 4 and 4 share rows"),
        ([4, 2], "omit 1 row of the tree's 4"),
        ([], "omit 4 rows"),
        ([7], "node id"),
        ([1.5], "node id"),
        (6, "must be a list"),
    ],
)
def test_invalid_nodes_are_refused(nodes, message):
    with pytest.raises(kl.InputError, match=message):
        kl.agglomerate([0, 1, 20, 25]).cut_nodes(nodes)


def test_node_that_joins_islands_is_refused():
    tree = kl.agglomerate([0, 1, 20, 25], connectivity=[[0, 1], [2, 3]])
    assert tree.cut_nodes(tree.root.children).k == 2
    with pytest.raises(kl.InputError, match="joins islands"):
        tree.cut_nodes([tree.root])
