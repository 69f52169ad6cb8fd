"""Threads, processes, caches, interrupts and limits."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from fixture_files import ROOT

import klados as kl

pytestmark = pytest.mark.large

DETECT_COMPILATION = """
import klados as kl
stages = []
with kl.progress(lambda stage, fraction: stages.append(stage)):
    print(kl.dissimilarity([[0, 0], [3, 4]], "manhattan").condensed[0], any("Compiling" in stage for stage in stages))
"""
DOUBLE_MANHATTAN = """
formulas = package / "distance" / "kernels" / "formulas.py"
formulas.write_text(formulas.read_text().replace("multiply_add(abs(x - y),", "multiply_add(2 * abs(x - y),"))
"""


def compute_labels(seed):
    table = np.random.default_rng(seed).integers(0, 6, (3000, 6))
    return [
        result.labels.tolist() for result in (kl.fisher(table, 3), kl.agglomerate(table).cut(k=3), kl.kmodes(table, 3))
    ]


def test_concurrent_threads_match_serial_results():
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(compute_labels, [0, 1] * 6)) == [compute_labels(0), compute_labels(1)] * 6


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_worker_processes_match_serial_results(start_method):
    expected = [compute_labels(0), compute_labels(1)]
    with ProcessPoolExecutor(2, multiprocessing.get_context(start_method)) as pool:
        assert list(pool.map(compute_labels, [0, 1])) == expected


@pytest.mark.parametrize("script", ["import klados", "from klados.cli.commands import app"])
def test_import_loads_no_heavy_dependency(script, python):
    assert (
        python(f"{script}; import sys; print({{'numpy', 'numba', 'polars', 'matplotlib', 'scipy'}} & set(sys.modules))")
        == "set()"
    )


def test_processes_share_one_empty_cache(python, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", DETECT_COMPILATION.replace("manhattan", name)],
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        for name in ("manhattan", "chebyshev", "euclidean")
    ]
    assert [process.communicate()[0].split() for process in processes] == [
        ["7.0", "True"],
        ["4.0", "True"],
        ["5.0", "True"],
    ]
    assert python(DETECT_COMPILATION, **environment) == "7.0 False"
    for path in (tmp_path / "cache").rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:100])
    assert python(DETECT_COMPILATION, **environment) == "7.0 True"


@pytest.fixture
def installed_copy(tmp_path):
    return shutil.copytree(
        ROOT / "src" / "klados", tmp_path / "site" / "klados", ignore=shutil.ignore_patterns("__pycache__")
    )


def test_editing_inlined_formula_invalidates_cache(python, installed_copy):
    assert python(DETECT_COMPILATION, PYTHONPATH=str(installed_copy.parent)) == "7.0 True"
    exec(DOUBLE_MANHATTAN, {"package": installed_copy})
    assert python(DETECT_COMPILATION, PYTHONPATH=str(installed_copy.parent)) == "14.0 True"


def test_process_with_stale_formula_does_not_write_to_new_cache_key(python, installed_copy):
    import_script = "import pathlib, klados.methods.dissimilarity\npackage = pathlib.Path(klados.__file__).parent\n"
    assert (
        python(import_script + DOUBLE_MANHATTAN + DETECT_COMPILATION, PYTHONPATH=str(installed_copy.parent))
        == "7.0 True"
    )
    assert python(DETECT_COMPILATION, PYTHONPATH=str(installed_copy.parent)) == "14.0 True"


def test_small_inputs_do_not_import_numba(python, students_file, tmp_path):
    script = f"""
import sys, klados as kl
students = kl.read({str(students_file)!r})
print(kl.fisher(students, column="income").k, kl.agglomerate(students).cut(k=3).k, "numba" in sys.modules)
"""
    assert python(script, KLADOS_COMPILE="0", NUMBA_CACHE_DIR=str(tmp_path)) == "3 3 False"


def test_read_only_installation_runs_without_cache(python, installed_copy):
    # A regular file named __pycache__ prevents creating the directory even for root, which ignores permissions.
    for directory in [installed_copy, *filter(Path.is_dir, installed_copy.rglob("*"))]:
        (directory / "__pycache__").touch()
    unwritable_environment = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(installed_copy / "__pycache__")
    )
    assert python(DETECT_COMPILATION, PYTHONPATH=str(installed_copy.parent), **unwritable_environment).startswith("7.0")


@pytest.mark.parametrize(
    ("stage", "call"),
    [
        ("Finding the breaks", "kl.fisher(random(3_000_000), 300_000)"),
        ("Measuring", "kl.dissimilarity(random((4000, 3000)), 'minkowski', p=1.7)"),
        ("Finding neighbours", "kl.agglomerate(random((200_000, 40)))"),
        ("Growing", "kl.agglomerate(random((400_000, 9)), 'single', metric='manhattan')"),
        ("Trying", "kl.kprototypes(random((300_000, 9)), 200)"),
        ("Visiting", "kl.kprototypes(random((300_000, 9)), 200, algorithm='online')"),
        ("Trying every", "kl.kmedoids(random((80_000, 9)), 2)"),
        ("Permuting", "kl.indval(random((3000, 300)), random(3000) < 0.5, permutations=10**6)"),
        ("Finding the runs", "kl.segment(random((500_000, 9)), 50)"),
        ("Comparing", "kl.silhouette(random((500_000, 9)), random(500_000) < 0.5)"),
        ("Selecting", "kl.fit_typing_tool(random((20_000, 200)), random(20_000) // 0.05, max_columns=200)"),
        ("Fitting the mixture", "kl.fit_mixture(random((20_000, 30)), 10, covariance='full', n_init=300)"),
        ("Resampling", "kl.estimate_support(table := random((2000, 20)), kl.agglomerate(table), 10_000)"),
        ("Permuting", "kl.ordinate(random((5000, 3))).fit_environment(random((5000, 9)), permutations=10**7)"),
        ("Trying starts", "kl.kprototypes(scipy.sparse.random_array((200_000, 300), density=0.03).tocsr(), 5000)"),
    ],
)
def test_sigint_stops_computation_and_worker_threads(stage, call, python):
    # Each call would run for minutes. The thread count shows that the worker threads have stopped too.
    script = f"""
import signal, threading, scipy
import klados as kl
from numpy.random import random
def interrupt(stage, fraction):
    if stage.startswith({stage!r}):
        signal.raise_signal(signal.SIGINT)
try:
    with kl.progress(interrupt):
        {call}
except KeyboardInterrupt:
    for thread in set(threading.enumerate()) - {{threading.current_thread()}}:
        thread.join(30)
    print("interrupted", threading.active_count())
"""
    assert python(script) == "interrupted 1"


@pytest.mark.parametrize(
    ("option", "name"),
    [("-o", "out.csv"), ("-o", "out.xlsx"), ("-o", "out.parquet"), ("--save", "out.json"), ("--report", "out.html")],
)
def test_write_failure_preserves_existing_file(option, name, students_file, tmp_path):
    import resource

    (tmp_path / name).write_text("original")
    process = subprocess.run(
        [sys.executable, "-m", "klados", "tree", students_file, option, name],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (900, 900)),
    )
    assert (process.returncode, process.stderr.splitlines()[-1].startswith(f"klados: {name}: File too large")) == (
        1,
        True,
    ), process.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "original")]


WRITE_UNDER_SIZE_LIMITS = """
import os, resource, sys
from pathlib import Path
import geopandas, numpy as np, polars as pl, scipy, shapely, klados as kl
labels = np.arange(60) % 3
counts = np.random.default_rng(0).poisson(1 + 6 * np.eye(3)[labels]).astype(float)
table = pl.DataFrame(counts)
os.chdir(Path(__file__).parent)
geopandas.GeoDataFrame({"x": counts[:, 0]}, geometry=shapely.points(counts[:, :2]), crs=4326).to_file("in.gpkg")
tool, tree = kl.fit_typing_tool(table, labels, folds=2), kl.agglomerate(table)
writers = {
    "tool.json": tool.save,
    "tool.xlsx": lambda path: tool.to_xlsx(path, respondents=2),
    "banner.xlsx": kl.describe(table, labels).to_xlsx,
    "synoptic.xlsx": kl.describe(table, labels, types="cover").synoptic.to_xlsx,
    "terms.xlsx": kl.describe(scipy.sparse.csr_array(counts), labels).to_xlsx,
    "explorer.html": lambda path: tree.write_explorer(path, table),
    **dict.fromkeys(["a.sav", "a.dta"], lambda path: kl.write(path, table, labels=labels)),
    **dict.fromkeys(["a.geojson", "a.shp"], lambda path: kl.write(path, "in.gpkg", labels=labels)),
}
_, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
for name, write in writers.items():
    write(name)
    before, size = {path: path.read_bytes() for path in Path().iterdir()}, Path(name).stat().st_size
    for limit in 100, size // 2, size - 40:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, hard_limit))
        try:
            write(name)
            sys.exit(f"{name} raised no error at {limit} bytes")
        except OSError as error:
            assert (error.filename, error.strerror) == (name, "File too large"), error
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, (hard_limit, hard_limit))
        assert {path: path.read_bytes() for path in Path().iterdir()} == before, name
print(len(writers))
"""


def test_write_failure_at_any_offset_preserves_existing_file(python):
    assert python(WRITE_UNDER_SIZE_LIMITS, KLADOS_COMPILE="0") == "10"


def test_calls_above_memory_limit_raise_too_large_error(python):
    script = """
import gzip, io, resource, psutil
import numpy as np, klados as kl, scipy
table = np.random.random((400_000, 2))
tree, gzip_bomb = kl.agglomerate(table[:60_000]), io.BytesIO(gzip.compress(b"1,2\\n" * 60_000_000, 1))
mixture = kl.fit_mixture(table[:1000], 500, covariance='diagonal', n_init=1, max_iter=1)
sparse = scipy.sparse.eye_array(50_000, format='csr')
kl.read, kl.kmodes, kl.describe, kl.fit_typing_tool, kl.ordinate
limit = psutil.Process().memory_info().vms + (2 << 30)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for call in (
    lambda: kl.dissimilarity(table),
    lambda: kl.agglomerate(table, "average"),
    lambda: kl.agglomerate(table, metric="manhattan"),
    lambda: kl.kmodes(table, 50_000, n_bins=None),
    lambda: kl.describe(table.astype(str), np.arange(400_000) // 2),
    lambda: kl.read(gzip_bomb),
    lambda: kl.kmedoids(table, 5000),
    lambda: kl.segment(table, 5000),
    lambda: kl.kmedoids(np.random.randint(0, 100, (400_000, 6)), 2, types="nominal"),
    lambda: kl.agglomerate(table, "flexible", connectivity="sequence"),
    tree.cophenetic,
    tree.optimal_order,
    lambda: kl.fit_mixture(table, 1000),
    lambda: kl.fit_mixture(table[:300].repeat(1500, axis=1), 10, covariance="full"),
    lambda: mixture.predict(table),
    lambda: kl.fit_typing_tool(table, np.arange(400_000) % 100),
    lambda: kl.kprototypes(sparse, 5000),
    lambda: kl.describe(sparse, np.arange(50_000) // 5),
    lambda: kl.ordinate(sparse, 3000),
):
    try:
        call()
    except kl.TooLargeError as error:
        print(error)
"""
    messages = python(script).splitlines()
    assert len(messages) == 19
    assert all("GiB, but" in message for message in messages)
    assert "rows would fit" in messages[0]
