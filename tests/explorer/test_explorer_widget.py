"""The widget, in Python and in JupyterLab."""

import json
import os
import subprocess
import sys
import time

import pytest
from explorer_pages import find_button, generate_survey, launch_chromium, name_cluster, read_sizes, set_k
from playwright.sync_api import expect

import klados as kl

SURVEY = generate_survey(120)
TIMEOUT_SECONDS = 180
CELLS = [
    "import klados as kl\ndata = kl.read('survey.csv')\ntree = kl.agglomerate(data)\n"
    "widget = tree.show_explorer(data)\nwidget",
    "print('result:', widget.result.sizes.tolist(), widget.result.cluster_names)",
    "widget.result = tree.cut(k=2).named(['Young', 'Old'])",
]


def test_result_accepts_only_branches_of_the_tree():
    tree = kl.agglomerate(SURVEY)
    widget, observed = tree.show_explorer(SURVEY), []
    widget.observe(lambda change: observed.append(change.new), "result")
    assert widget.result.labels.tolist() == tree.cut().labels.tolist()
    cut = tree.cut_nodes(tree.root.children[::-1]).named({1: "Left"})
    widget.result = cut
    for other in kl.fisher(SURVEY["weight"], 2), tree.cut(k=119), kl.agglomerate(SURVEY.head(50)).cut(k=2):
        with pytest.raises(kl.InputError, match="tree"):
            widget.result = other
    assert observed == [widget.result] == [cut]
    assert widget.get_state()["_selection"]["names"] == [None, "Left"]


@pytest.fixture
def notebook_url(tmp_path):
    """Start JupyterLab on a free local port, with its own settings, and return the address of a notebook of CELLS."""
    SURVEY.write_csv(tmp_path / "survey.csv")
    cell_fields = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {
        "cells": [{"source": source, **cell_fields} for source in CELLS],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    (tmp_path / "explore.ipynb").write_text(json.dumps(notebook))
    directories = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        # These would contact the internet.
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = os.environ | {name: str(tmp_path / name) for name in directories}
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=environment) as server:
        try:
            info = wait_for_json(tmp_path / "JUPYTER_RUNTIME_DIR" / f"jpserver-{server.pid}.json")
            yield f"{info['url']}lab/tree/explore.ipynb?token={info['token']}"
        finally:
            server.terminate()


def wait_for_json(path):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (path.exists() and path.stat().st_size):
        assert time.monotonic() < deadline, "JupyterLab did not start."
        time.sleep(0.1)
    return json.loads(path.read_text())


def run_cell(page, index):
    """Run a cell, once the kernel is ready."""
    page.wait_for_function(
        "() => window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
    )
    page.evaluate(
        """index => {
            jupyterapp.shell.currentWidget.content.activeCellIndex = index;
            return jupyterapp.commands.execute("notebook:run-cell");
        }""",
        index,
    )


@pytest.mark.large
def test_view_and_result_follow_each_other_in_jupyterlab(notebook_url):
    tree, timeout = kl.agglomerate(SURVEY), 1000 * TIMEOUT_SECONDS
    with launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 2400})
        page.set_default_timeout(timeout)
        page.goto(notebook_url)
        run_cell(page, 0)
        set_k(page, 3)
        find_button(page.locator(".card").first, "Split").click()
        name_cluster(page, 1, "Students")
        page.get_by_role("application").focus()
        page.keyboard.press("m")  # JupyterLab would turn the cell into Markdown
        page.keyboard.press("Control+z")
        sizes = read_sizes(page)
        assert sizes[2:] == tree.cut(k=3).sizes[1:].tolist()
        run_cell(page, 1)
        expect(page.locator(".jp-OutputArea").nth(1)).to_contain_text(
            f"result: {sizes} ['0', 'Students', '2', '3']", timeout=timeout
        )
        run_cell(page, 2)
        expect(page.locator(".crosstab thead th")).to_have_text(["Young", "Old", "Total"], timeout=timeout)
        assert read_sizes(page) == tree.cut(k=2).sizes.tolist()
        page.evaluate("jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})")
        expect(page.locator(".panel").first).to_have_css("background-color", "rgb(27, 32, 38)", timeout=20_000)
