"""The build hook, on the project's configuration and a stub of `klados compile`."""

import shutil
import zipfile
from pathlib import Path

import pytest
from fixture_files import ROOT

WheelBuilder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder

ENTRY_NAME = "klados/runtime/precompiled/klados-tag/kernel.nbc"
WRITE_ENTRY = """
import os, pathlib
directory = pathlib.Path(os.environ["NUMBA_CACHE_DIR"], "klados-tag")
directory.mkdir()
(directory / "kernel.nbc").touch()
"""


@pytest.fixture
def create_builder(tmp_path, monkeypatch):
    """Return a function that creates a wheel builder for a project whose `python -m klados` runs `script`."""
    monkeypatch.delenv("KLADOS_PRECOMPILE", raising=False)

    def create(script):
        for name in "pyproject.toml", "hatch_build.py", "README.md":
            shutil.copy(ROOT / name, tmp_path)
        package = tmp_path / "src" / "klados"
        package.mkdir(parents=True)
        (package / "__init__.py").touch()
        (package / "__main__.py").write_text(script)
        return WheelBuilder(str(tmp_path))

    return create


def list_wheel_entries(builder):
    (path,) = builder.build(versions=["standard"])
    assert path.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(path) as wheel:
        return [name for name in wheel.namelist() if name.endswith(".nbc")]


@pytest.mark.parametrize(
    ("script", "expected_entries"),
    [(WRITE_ENTRY, [ENTRY_NAME]), (WRITE_ENTRY + "raise SystemExit(1)", [ENTRY_NAME]), ("import absent_module", [])],
    ids=["success", "partial_failure", "missing_dependency"],
)
def test_wheel_includes_entries_that_were_compiled(script, expected_entries, create_builder):
    builder = create_builder(script)
    assert any(requirement.startswith("numba") for requirement in builder.config.dependencies)
    assert list_wheel_entries(builder) == expected_entries


def test_disabled_precompilation_needs_no_dependencies(create_builder, monkeypatch):
    monkeypatch.setenv("KLADOS_PRECOMPILE", "0")
    builder = create_builder(WRITE_ENTRY)
    assert (builder.config.dependencies, list_wheel_entries(builder)) == ([], [])


def test_wheel_includes_explorer_front_end():
    included_paths = {Path(file.path) for file in WheelBuilder(str(ROOT)).recurse_included_files()}
    front_end_paths = set(ROOT.glob("src/klados/explorer/frontend/*"))
    assert {path.suffix for path in front_end_paths & included_paths} >= {".js", ".css", ".html"}
    assert front_end_paths <= included_paths
