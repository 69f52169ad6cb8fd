"""Optional and heavy libraries are imported only by the calls that need them."""

from fixture_files import ROOT


def test_numpy_call_imports_no_frame_library(python):
    script = """
import sys
import numpy as np
import klados as kl
kl.agglomerate(np.arange(12.0).reshape(6, 2)).cut(k=2).labels
print(sorted({"pandas", "polars", "pyarrow", "xarray", "dask"} & sys.modules.keys()))
"""
    assert python(script, KLADOS_COMPILE="") == "[]"


def test_commands_run_without_extras(python, tmp_path):
    script = f"""
import importlib, os, pkgutil, shlex, sys
for name in "dask distributed pandas sklearn xarray pyogrio pyproj shapely geopandas anywidget openpyxl".split():
    sys.modules[name] = None  # makes an import fail
import klados
from klados.cli.commands import app
for module in pkgutil.walk_packages(klados.__path__, "klados.", onerror=lambda name: None):
    if not module.name.startswith(("klados.estimators", "klados.explorer.widget", "klados.__main__")):
        importlib.import_module(module.name)
os.chdir({str(tmp_path)!r})
for command, options in (
    ("tree", "--report r.html --resamples 0 --explorer e.html --crosstab c.xlsx -o out.sav"),
    ("modes", "-o out.xlsx"),
    ("medoids", "--save model.json"),
    ("mixture", "--n-init 1"),
):
    app([command, {str(ROOT / "examples" / "students.csv")!r}, "-k", "2", *shlex.split(options)], standalone_mode=False)
"""
    python(script, KLADOS_COMPILE="")
    outputs = {"r.html", "e.html", "c.xlsx", "out.sav", "out.xlsx", "model.json"}
    assert outputs <= {path.name for path in tmp_path.iterdir()}
