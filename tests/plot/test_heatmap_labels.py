"""The annotation colours, marked rows and labels of a heat map."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array

import klados as kl
from klados.cli.arguments import parse_annotation_colors


@pytest.fixture
def genes(rng):
    return pl.DataFrame({"gene": [f"G{index}" for index in range(200)], **dict(zip("abcd", rng.normal(size=(4, 200))))})


def test_annotation_colors_apply_to_levels_and_numbers(genes):
    annotations = {"tissue": ["liver", "lung", "liver", "lung"], "age": [1.5, 2.5, 3.5, 5.5], "batch": [1, 2, 2, 1]}
    colors = {"tissue": {"lung": "navy", "liver": "red", "skin": "tan"}, "age": "magma", "batch": ["k", "y"]}
    options = {"row_tree": False, "column_tree": False, "column_annotations": annotations}
    figure = kl.clustermap(genes, annotation_colors=colors, **options).figure
    batch, age, tissue = (ax.images[0].get_array()[0] for ax in figure.axes[1:] if ax.images)
    assert np.allclose(tissue, to_rgba_array(["red", "navy"] * 2))
    assert np.allclose(age, colormaps["magma"]([0, 0.25, 0.5, 1]))
    assert np.allclose(batch, to_rgba_array(["k", "y", "y", "k"]), atol=0.01)
    for invalid_colors, message in [
        ({"tisue": "Set2"}, "Did you mean 'tissue'"),
        ({"tissue": {"liver": "redd"}}, "'redd' for column 'tissue'"),
        ({"tissue": {"livre": "red"}}, "Did you mean 'liver'"),
        ({"tissue": ["red"]}, "2 levels"),
    ]:
        with pytest.raises(kl.InputError, match=message):
            kl.clustermap(genes, annotation_colors=invalid_colors, **options)


def test_marked_rows_have_separate_labels_and_leader_lines(genes):
    indices = [0, 1, 2, 3, 100, 198, 199]
    drawn = kl.clustermap(genes, row_tree=False, mark_rows=[f"G{index}" for index in reversed(indices)])
    drawn.figure.draw_without_rendering()
    assert [text.get_text() for text in drawn.ax.texts] == [f"G{index}" for index in indices]
    assert [line.get_ydata()[0] for line in drawn.ax.lines] == indices
    assert not drawn.ax.get_yticklabels()
    boxes = [text.get_window_extent() for text in drawn.ax.texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    with pytest.raises(kl.InputError, match="no row to mark 'TP53'"):
        kl.clustermap(genes, mark_rows="TP53")


def test_tree_heatmap_marks_rows_in_leaf_order(genes):
    tree = kl.agglomerate(genes)
    assert tree.plot_heatmap(genes, mark_rows="G7").lines[0].get_ydata()[0] == list(tree.order).index(7)


def test_long_names_are_not_truncated_and_many_clusters_are_labelled(genes):
    name = "Most people can be trusted, or you cannot be too careful in dealing with people"
    drawn = kl.clustermap(genes[:40].rename({"a": name}), k=14)
    assert name in [text.get_text().replace("\n", " ") for text in drawn.ax.get_xticklabels()]
    assert set(drawn.row_cut.cluster_names) <= {text.get_text() for ax in drawn.figure.axes for text in ax.texts}


def test_cli_heatmap_takes_colors_and_marks(cli, genes):
    assert parse_annotation_colors(["a=x, y:tab:red,1:2:#00f", "b=Blues", "c=tab:red,k"]) == {
        "a": {"x, y": "tab:red", "1:2": "#00f"},
        "b": "Blues",
        "c": ["tab:red", "k"],
    }
    genes.with_columns(kind=pl.Series(["up", "down"] * 100)).write_csv("genes.csv")
    cli("heatmap", "genes.csv", "--plot", "h.svg", "--mark-rows", "G5,G77", "--annotation-colors", "kind=up:#123456")
    text = Path("h.svg").read_text()
    assert ["G77" in text, "G78" in text, "#123456" in text] == [True, False, True]
