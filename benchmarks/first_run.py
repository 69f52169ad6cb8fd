"""Install a wheel into a new environment, and compare the first run of each command with its second.

    python -m benchmarks.first_run [--wheel PATH] [PATTERN ...]

Each first run starts with empty kernel and font caches. The tables are unlike those of `klados.cli.warm_up`, so a
kernel in the last column is one that the warm-up workload misses. KLADOS_SHARED adds the real tables.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import get_shared_table_path

MAX_RATIO = 1.5
PROJECT_DIRECTORY = Path(__file__).parent.parent
# These variables would select other code than the installed wheel's, or change when it is compiled.
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not re.match("PYTHONPATH|NUMBA_|KLADOS_COMPILE", name)
}
COMMAND_LINES = {
    "breaks": "breaks {table} -c number_0 --report report.html",
    "plain breaks": "breaks {table} -c number_0",
    "tree": "tree {table} --report report.html --save model.json",
    "plain tree": "tree {table}",
    "modes": "modes {table} --report report.html --save model.json",
    "plain modes": "modes {table}",
    "medoids": "medoids {table} --report report.html --save model.json",
    "mixture": "mixture {table} --report report.html --save model.json",
    "explorer": "tree {table} --explorer explorer.html",
    "typing-tool": "typing-tool {table} --by category_0",
    "predict": "predict model.json {table} -o labels.csv",
    "segment": "segment {table} --report report.html",
    "axes": "axes {table} --plot map.png",
    "distances": "distances {table} -o distances.csv",
    "describe": "describe {table} --by category_0",
    "indval": "indval {table} --by category_0 --columns number_0,number_3",
    "heatmap": "heatmap {table} --plot heatmap.png",
    "compare-k": "compare-k {table}",
    "stability": "stability {table} -k 4",
}


class Scenario(NamedTuple):
    """A synthetic table, and the keys of `COMMAND_LINES` to run on it. `predict` reads the preceding model."""

    row_count: int
    numeric_count: int
    categorical_count: int
    commands: str
    has_blanks: bool = False
    has_weights: bool = False

    @property
    def name(self) -> str:
        kind = "numeric" if not self.categorical_count else "mixed" if self.numeric_count else "categorical"
        shape = f"{self.row_count:,}x{self.numeric_count + self.categorical_count}"
        return f"{shape} {kind}{', blanks' * self.has_blanks}{', weights' * self.has_weights}"

    def generate_frame(self, rng: np.random.Generator) -> pl.DataFrame:
        """Return five clusters, in skewed, normal and count columns, and in columns of 2 to 9 categories."""
        labels, columns = rng.integers(5, size=self.row_count), {}
        for index in range(self.numeric_count):
            values = rng.normal(rng.normal(size=5)[labels], 0.6)
            columns[f"number_{index}"] = [np.exp(values).round(5), values, rng.poisson(np.exp(values))][index % 3]
        for index in range(self.categorical_count):
            levels = np.array(list("abcdefghi"[: 2 + index * 3 % 8]))
            is_typical = rng.random(self.row_count) < 0.7
            columns[f"category_{index}"] = np.where(
                is_typical, rng.choice(levels, 5)[labels], rng.choice(levels, self.row_count)
            )
        frame = pl.DataFrame(columns)
        if self.has_blanks:
            frame = frame.select(pl.when(pl.Series(rng.random(self.row_count) > 0.04)).then(name) for name in columns)
        return frame.with_columns(weight=rng.uniform(0.3, 4, self.row_count)) if self.has_weights else frame


SCENARIOS = [
    Scenario(5_000, 15, 15, "plain tree, plain modes, tree, predict, modes, predict, medoids, predict, axes, describe"),
    Scenario(3_000, 6, 12, "mixture, predict, explorer, typing-tool"),
    Scenario(20_000, 1, 0, "plain breaks, breaks, segment, tree, modes, medoids"),
    Scenario(1_000, 6, 0, "tree, modes, medoids, segment, axes, distances, heatmap, compare-k, stability"),
    Scenario(1_000, 8, 2, "distances, indval"),
    Scenario(1_500, 40, 0, "tree, modes, distances, heatmap", has_blanks=True),
    Scenario(2_800, 0, 20, "tree, modes, mixture, predict, medoids, axes, describe", has_blanks=True, has_weights=True),
    Scenario(8_000, 14, 0, "tree, medoids, segment, compare-k", has_weights=True),
    Scenario(30_000, 100, 0, "plain tree, plain modes, axes"),
    Scenario(100_000, 4, 0, "breaks, tree, predict, modes, mixture, axes"),
    Scenario(100_000, 3, 5, "breaks, modes, predict, axes, describe", has_blanks=True, has_weights=True),
]
REAL_TABLE_NAMES = "hdv2003", "mushroom", "letter", "adult", "diamonds"


def iterate_cases(directory: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the name and the arguments of each case, after writing its table to `directory`."""
    for scenario in SCENARIOS:
        scenario.generate_frame(np.random.default_rng(1)).write_csv(directory / "table.csv")
        for command in scenario.commands.split(", "):
            weight_arguments = ["--weights", "weight"] if scenario.has_weights and command != "predict" else []
            arguments = COMMAND_LINES[command].format(table="table.csv").split()
            yield f"{command}, {scenario.name}", arguments + weight_arguments
    for name in REAL_TABLE_NAMES:
        if path := get_shared_table_path(name):
            for command in "tree", "predict", "modes", "axes":
                yield f"{command}, {name}", [word.format(table=path) for word in COMMAND_LINES[command].split()]


def time_command(command: list[str | Path], directory: Path, **variables: str) -> float:
    """Run `command` in `directory` with the environment `variables` added, and return its elapsed seconds."""
    start = time.perf_counter()
    process = subprocess.run(command, cwd=directory, env=ENVIRONMENT | variables, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{process.stderr}")
    return time.perf_counter() - start


def install_wheel(wheel_path: Path | None, directory: Path) -> Path:
    """Install `wheel_path`, or else a new build, into an environment in `directory`. Return the path of `klados`."""
    time_command([sys.executable, "-m", "venv", "environment"], directory)
    pip_path = directory / "environment" / "bin" / "pip"
    if wheel_path is None:
        seconds = time_command([pip_path, "wheel", "--no-deps", PROJECT_DIRECTORY.resolve()], directory)
        (wheel_path,) = directory.glob("*.whl")
        print(f"Built a wheel of {wheel_path.stat().st_size / 2**20:.1f} MiB in {seconds:.0f} s.")
    print(f"Installed it in {time_command([pip_path, 'install', wheel_path.resolve()], directory):.0f} s.\n")
    return pip_path.with_name("klados")


def measure_case(command: list[str | Path], directory: Path) -> list[str]:
    """Run `command` twice, and return the cells of its row in the results table."""
    cache_directory = mkdtemp(dir=directory)
    first_seconds, second_seconds = (
        time_command(command, directory, NUMBA_CACHE_DIR=cache_directory, MPLCONFIGDIR=cache_directory)
        for _ in range(2)
    )
    ratio = first_seconds / second_seconds
    kernel_names = sorted(path.name.split(".")[-4] for path in Path(cache_directory).rglob("*.nbc"))
    ratio_cell = f"{ratio:.2f}" + " **missed**" * (ratio > MAX_RATIO)
    return [f"{first_seconds:.2f} s", f"{second_seconds:.2f} s", ratio_cell, ", ".join(kernel_names)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.first_run", description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", help="regular expressions for the cases to run; all by default")
    parser.add_argument("--wheel", type=Path, help="the wheel to install; by default one is built, and timed")
    options = parser.parse_args()
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        executable = install_wheel(options.wheel, directory)
        print("| case | first run | second run | ratio | kernels compiled |\n" + "| --- " * 5 + "|")
        for name, arguments in iterate_cases(directory):
            if any(re.search(pattern, name) for pattern in options.patterns or [""]):
                print(f"| {' | '.join([name, *measure_case([executable, *arguments], directory)])} |", flush=True)


if __name__ == "__main__":
    main()
