import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fixture_files import ROOT

import klados as kl

# Most test inputs are below the compilation threshold, so force compilation. `make test-python` disables it.
os.environ.setdefault("KLADOS_COMPILE", "1")
os.environ["MPLBACKEND"] = "agg"


class SharedData:
    """Loader for R's reference results and the real data sets, which are not part of the repository."""

    def __init__(self, directory):
        self.directory = directory

    def read_reference(self, name):
        return json.loads((self.directory / "reference" / f"{name}.json").read_text("utf-8"))

    def read_input(self, name):
        return kl.read(self.directory / "reference" / f"{name}.csv")

    def get_path(self, name):
        return self.directory / "data" / f"{name}.csv"

    def read_table(self, name):
        return kl.read(self.get_path(name))


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("KLADOS_SHARED"):
        pytest.skip("set KLADOS_SHARED to the directory that contains reference/ and data/")
    return SharedData(Path(os.environ["KLADOS_SHARED"]))


@pytest.fixture(scope="session")
def students_file():
    return ROOT / "examples" / "students.csv"


@pytest.fixture(scope="session")
def students(students_file):
    return kl.read(students_file)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def temporary_working_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(20270104)


@pytest.fixture
def python(tmp_path):
    """Run a script in a fresh process, and return its standard output."""

    def run_script(script, **environment):
        path = tmp_path / "script.py"
        path.write_text(script)
        process = subprocess.run(
            [sys.executable, path], env=os.environ | environment, capture_output=True, text=True, timeout=900
        )
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    return run_script


class CliResult:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capfd, tmp_path):
    """Run the command line in this process, with `tmp_path` as the working directory."""
    from klados.cli import main

    monkeypatch.chdir(tmp_path)

    def run_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["klados", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        sys.stdout.flush()
        return CliResult(exit_info.value.code or 0, *capfd.readouterr())

    return run_cli
