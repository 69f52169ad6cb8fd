import os
import re
import shlex
import subprocess
import sys

import pytest
from fixture_files import ROOT

import klados as kl
from klados.distance.metrics.registry import METRICS
from klados.methods.hierarchy.linkage.linkages import LINKAGES

# The suite's `filterwarnings` setting, which a subprocess does not inherit.
WARNING_FILTER = "import warnings; warnings.filterwarnings('error', module='klados')\n"


def extract_code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def extract_commands(page):
    return [
        line for block in extract_code_blocks(page, "sh") for line in block.splitlines() if line.startswith("klados ")
    ]


PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if extract_code_blocks(page, "python") or extract_commands(page)
]


def run_python(arguments, directory):
    """Run a fresh interpreter as a user would, so that no earlier import or forced compilation hides a failure."""
    environment = {name: value for name, value in os.environ.items() if name != "KLADOS_COMPILE"}
    environment["PYTHONUTF8"] = "1"
    process = subprocess.run(
        [sys.executable, *arguments], cwd=directory, env=environment, capture_output=True, encoding="utf-8", timeout=900
    )
    assert process.returncode == 0, f"{shlex.join(arguments)}\n{process.stderr}"
    return process


def get_expected_outputs(page):
    return [block for block in extract_code_blocks(page, "text") if block.startswith(("Cluster", "Well off"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.large
def test_examples_run_in_fresh_processes(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "page.py").write_text("".join([WARNING_FILTER, *extract_code_blocks(page, "python")]), "utf-8")
    output = run_python(["page.py"], tmp_path).stdout
    assert [block for block in get_expected_outputs(page) if block not in output] == []
    for command in extract_commands(page):
        assert run_python(["-m", *shlex.split(command)], tmp_path).stderr == "", command


def test_manual_has_commands_and_expected_outputs():
    assert "klados methods" in [command for page in PAGES for command in extract_commands(page)]
    assert {page.name for page in PAGES if get_expected_outputs(page)} == {"README.md", "tutorial.md"}


def test_methods_command_lists_all_names_in_fresh_process(tmp_path):
    output = run_python(["-m", "klados", "methods"], tmp_path).stdout
    assert {"euclidean", "jaccard", "gower", "ward", *METRICS, *LINKAGES} <= set(re.findall(r"[\w.]+", output))


@pytest.mark.parametrize(("page", "names"), [("dissimilarities", METRICS), ("hierarchies", LINKAGES)])
def test_manual_lists_every_metric_and_linkage(page, names):
    text = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
    code_span_names = re.findall(r"`([\w.]+)`", text)
    table_cell_names = re.findall(r"\| ([A-Z]\w+)(?= \|)", text)  # capitalised aliases have no backticks
    assert set(names) - {*code_span_names, *table_cell_names} == set()


def test_api_reference_lists_every_public_name():
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/api/*.md"))
    paths = {f"klados.{name}" for name in kl.__all__}
    assert paths - set(re.findall(r"^::: (\S+)$", text, re.MULTILINE)) == set()
