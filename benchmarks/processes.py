"""End-to-end process times, from start to exit. Memory is not measured."""

import atexit
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import klados
from benchmarks.harness import Case
from benchmarks.modes import CATEGORIES, generate_codes

compileall.compile_dir(Path(klados.__file__).parent, quiet=1)  # the peers' bytecode is compiled at installation
STUDENTS_PATH = str(Path(__file__).parent.parent / "examples" / "students.csv")
KLADOS_EXECUTABLE = str(Path(sys.executable).with_name("klados"))
TREE_SCRIPT = f"""
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
table = pd.read_csv({STUDENTS_PATH!r}, index_col=0)
columns = pd.get_dummies(table).astype(float)
table["cluster"] = fcluster(linkage(columns / columns.std(), "ward"), 3, "maxclust")
print(table.groupby("cluster").size())
"""
MODES_SCRIPT = """
import sys, pandas as pd, kluster_fudge
table = pd.read_csv(sys.argv[1])
model = kluster_fudge.KModes(10, random_state=0)
model.fit(table.apply(lambda column: pd.factorize(column)[0]).to_numpy("uint8"))
table.assign(cluster=model.labels).to_csv(sys.argv[2], index=False)
"""


def create_temporary_directory():
    directory = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, directory)
    return Path(directory)


def run_command(*command, is_cache_cold=False):
    environment = (
        os.environ
        | {"KLADOS_COMPILE": "0"}
        | ({"NUMBA_CACHE_DIR": str(create_temporary_directory())} if is_cache_cold else {})
    )
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment)


def create_process_contender(*command, **options):
    return lambda _: lambda: run_command(*command, **options)


NUMPY_CONTENDER, SCRIPT_CONTENDER = (
    create_process_contender(sys.executable, "-c", "import numpy"),
    create_process_contender(sys.executable, "-c", TREE_SCRIPT),
)
Case(
    "process import",
    lambda rng: None,
    {"klados": create_process_contender(sys.executable, "-c", "import klados"), "import numpy": NUMPY_CONTENDER},
    1 / 1.5,
)
Case(
    "process --help",
    lambda rng: None,
    {"klados": create_process_contender(KLADOS_EXECUTABLE, "--help"), "import numpy": NUMPY_CONTENDER},
    1 / 3,
)
for name, *options in (
    ["breaks", "--column", "income"],
    ["tree"],
    ["modes"],
    ["distances"],
    ["describe", "--by", "cable"],
):
    for cache_state, target in ("warm", 1 / 1.5), ("cold", 1 / 3):
        contenders = {
            "klados": create_process_contender(
                KLADOS_EXECUTABLE, name, STUDENTS_PATH, *options, is_cache_cold=cache_state == "cold"
            ),
            "pandas, SciPy": SCRIPT_CONTENDER,
        }
        Case(f"process {name}, cache {cache_state}", lambda rng: None, contenders, target)

SMALL_CALLS_SCRIPT = f"""
import numpy as np, klados as kl
students = kl.read({STUDENTS_PATH!r})
kl.fisher(students, column="income")
for linkage in "ward", "single", "average", "complete", "centroid":
    kl.agglomerate(students, linkage).cut(k=3)
for metric in "euclidean", "manhattan", "cosine":
    kl.dissimilarity(students, metric, columns=["income", "televisions", "cars"])
kl.agglomerate(np.random.default_rng(0).normal(size=(1500, 4))).cut(k=3)
kl.kmodes(students, 3)
kl.kprototypes(students, 3)
"""
Case(
    "process a dozen small calls, cache cold",
    lambda rng: None,
    {
        "klados": create_process_contender(sys.executable, "-c", SMALL_CALLS_SCRIPT, is_cache_cold=True),
        "pandas, SciPy": SCRIPT_CONTENDER,
    },
    1 / 20,
)

INTERRUPT_SCRIPT_TEMPLATE = """
import os, signal, threading, time
import klados as kl
from numpy.random import random
def send_interrupt():
    print(time.time(), flush=True)
    os.kill(os.getpid(), signal.SIGINT)
def handle_progress(stage, fraction):
    if fraction is not None and timer.ident is None:
        timer.start()
timer = threading.Timer(2, send_interrupt)
with kl.progress(handle_progress):
    {}
"""


def measure_interrupt_latency(statement):
    """Return the seconds from SIGINT, sent 2 s after `statement` first reports progress, to process exit."""
    process = subprocess.run(
        [sys.executable, "-c", INTERRUPT_SCRIPT_TEMPLATE.format(statement)], capture_output=True, text=True
    )
    assert "KeyboardInterrupt" in process.stderr, process.stderr
    return time.time() - float(process.stdout)


for name, statement in {
    "breaks": "kl.fisher(random(3_000_000), 300_000)",
    "distances": "kl.dissimilarity(random((6000, 3000)), 'minkowski', p=1.7)",
    "Ward": "kl.agglomerate(random((200_000, 100)))",
    "single": "kl.agglomerate(random((400_000, 9)), 'single', metric='manhattan')",
    "average": "kl.agglomerate(random((100_000, 10)), 'average')",
    "flexible": "kl.agglomerate(random((30_000, 10)), 'flexible')",
    "prototypes": "kl.kprototypes(random((300_000, 9)), 200)",
    "silhouette": "kl.silhouette(random((500_000, 9)), random(500_000) < 0.5)",
}.items():
    Case(
        f"process Ctrl-C in {name}",
        lambda rng: None,
        {"klados": lambda _, statement=statement: partial(measure_interrupt_latency, statement)},
        is_self_timed=True,
    )


def write_survey_csv(rng):
    polars, path = import_module("polars"), create_temporary_directory() / "survey.csv"
    category_by_code = dict(enumerate(CATEGORIES))
    polars.DataFrame(generate_codes(rng, 10**6, 30, 10)).select(
        polars.all().replace_strict(category_by_code)
    ).write_csv(path)
    return path, path.with_name("out.csv")


Case(
    "process modes on a CSV of 1,000,000x30",
    write_survey_csv,
    {
        "klados": lambda paths: lambda: run_command(KLADOS_EXECUTABLE, "modes", paths[0], "-k", "10", "-o", paths[1]),
        "pandas, kluster-fudge": lambda paths: lambda: run_command(sys.executable, "-c", MODES_SCRIPT, *paths),
    },
    5,
)
