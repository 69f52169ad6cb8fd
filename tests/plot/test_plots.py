import io
import os
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex

import klados as kl
from klados.plot.style import PALETTE

MARKUP_NAMES = ["<b>", "$x$", "[red]", r"$\bad{$", "</script><img src=x onerror=document.title='run'>"]


def get_leaf_colors(ax):
    """Return the colour of each leaf's branch, from left to right."""
    color_by_x = {}
    for line in ax.lines:
        points = line.get_xydata()
        color_by_x |= {
            x: to_hex(line.get_color()) for x, y in points[::4] if y == 0 and x == int(x) and len(points) % 4 == 0
        }
    return [color_by_x[x] for x in sorted(color_by_x)]


def test_dendrogram_colors_branches_by_cluster():
    tree = kl.agglomerate(np.repeat(np.arange(0, 120, 10), 2), "average")
    assert get_leaf_colors(tree.plot(height=1)) == [PALETTE[label] for label in tree.cut(height=1).labels[tree.order]]
    assert get_leaf_colors(tree.plot(k=12, colors=["#ff0000", "#0000ff"]))[::2] == ["#ff0000", "#0000ff"] * 6


def test_dendrogram_applies_layout_options():
    tree = kl.agglomerate({"name": list("abcde"), "x": [0, 1, 4, 8, 20]}, "single")
    ax = tree.plot(2, start=10, spacing=3, label_gap=0.25, linestyle="dotted", aspect=0.5, title="T")
    assert [text.get_text() for text in ax.get_xticklabels()] == list("edcab")
    assert (ax.get_xticks().tolist(), ax.get_ylim()[0], ax.get_box_aspect(), ax.get_title()) == (
        [10, 13, 16, 19, 22],
        -3,
        0.5,
        "T",
    )
    assert {line.get_linestyle() for line in ax.lines[1:]} == {":"}
    assert ax.lines[0].get_ydata()[0] == 8
    ax = tree.plot(level=2, orientation="left")
    assert ([text.get_text() for text in ax.get_yticklabels()], [text.get_text() for text in ax.texts]) == (
        ["e", "d"],
        ["3"],
    )


def test_dendrogram_preserves_inversions():
    (line,) = kl.agglomerate([[0, 0], [10, 0], [5, 9]], "centroid").plot().lines
    assert (10, 9) in [tuple(np.round(branch[:2])) for branch in line.get_ydata().reshape(-1, 4)]


@pytest.mark.parametrize(("row_count", "expected_label_count"), [(10, 10), (80, 80), (200, 0)])
def test_leaf_labels_do_not_overlap(row_count, expected_label_count, rng):
    ax = kl.agglomerate({"name": [f"respondent {i}" for i in range(row_count)], "x": rng.random(row_count)}).plot(
        3, level=0
    )
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.get_xticklabels()]
    assert len(boxes) == expected_label_count
    assert all(left.x1 <= right.x0 for left, right in pairwise(boxes))


@pytest.mark.large
def test_large_dendrogram_is_truncated(rng):
    ax = kl.agglomerate(rng.random((3000, 2))).plot(k=4)
    assert (len(ax.texts), sum(int(text.get_text()) for text in ax.texts)) == (24, 3000)


def test_subtrees_share_one_scale(students):
    figure = kl.agglomerate(students).plot_subtrees(k=5)
    assert (len(figure.axes), len({ax.get_ylim() for ax in figure.axes})) == (5, 1)


@pytest.mark.large
def test_heatmaps_are_in_leaf_order(rng):
    table = rng.normal(size=(12, 3))
    tree = kl.agglomerate(table)
    assert np.allclose(
        tree.plot_heatmap(table).images[0].get_array(), ((table - table.mean(0)) / table.std(0))[tree.order]
    )
    assert np.allclose(tree.plot_heatmap(k=2).images[0].get_array(), kl.dissimilarity(table[tree.order]).square())
    assert kl.agglomerate(rng.random(2500)).plot_heatmap().images[0].get_array().shape == (1000, 1000)


def test_plots_accept_axes_and_do_not_parse_markup_in_names(rng):
    table = {
        "name": [f"{name}{i}" for i in range(4) for name in MARKUP_NAMES],
        MARKUP_NAMES[3]: rng.random(20),
        "$y$": MARKUP_NAMES * 4,
    }
    tree, breaks, prototypes = kl.agglomerate(table), kl.fisher(table), kl.kprototypes(table)
    plots = [tree.cut().plot, tree.plot_heights, breaks.plot, breaks.plot_curve, prototypes.plot, prototypes.plot_curve]
    plots += [lambda ax: tree.plot_heatmap(table, ax), lambda ax: kl.plot_silhouette(table, table["$y$"], ax=ax)]
    plots += [kl.fisher(np.array([1, 2, 90, 99], unit), 2).plot for unit in ("M8[D]", "m8[s]")]
    for plot in plots:
        ax = plt.figure().add_subplot()
        assert plot(ax=ax) is ax
        ax.figure.savefig(io.BytesIO())  # the malformed formula would raise here if it were parsed


@pytest.mark.parametrize("command", ["breaks", "tree", "modes"])
def test_report_renders_in_browser_with_escaped_names(command, cli, rng, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    rows = [f'"{MARKUP_NAMES[i % 5]}",{i % 5 * 10 + rng.random():.2f}' for i in range(40)]
    Path("<i>.csv").write_text("\n".join(["<u>kind,<b>", *rows]))
    assert cli(command, "<i>.csv", "--report", "report.html", "--illustrative", "all").code == 0
    # probe.html loads the report in an iframe, and inspects its DOM after layout.
    Path("probe.html").write_text(
        """<iframe src="report.html" onload="const page = this.contentDocument;
        document.body.textContent = JSON.stringify([page.title, page.querySelectorAll('b, i, u, script').length,
        [...page.images].every(image => image.naturalWidth > 99),
        page.images.length > 1, page.body.innerText.includes(': $x$')])"></iframe>"""
    )
    isolation_flags = [
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    flags = [
        "--headless",
        *isolation_flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--allow-file-access-from-files",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    process = subprocess.run(
        [browser, *flags, "--dump-dom", (tmp_path / "probe.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    assert '["Clusters of &lt;i&gt;.csv",0,true,true,true]' in process.stdout
    assert "http" not in Path("report.html").read_text().replace("http-equiv", "").split("<img")[0]
