"""The workload of `klados compile`: commands on synthetic tables, which reach the kernels that default options need.

No kernel or signature is named here. A dispatch on size or shape needs a table on each side of its threshold, or an
option that selects the same code for a smaller table. `benchmarks/first_run.py` lists the kernels that are missed.
"""

import os
from collections.abc import Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

from klados.cli.commands import app
from klados.runtime.jobs import COMPILING_STAGE, progress

_TABLE_NAME = "table.csv"
_CLUSTER_COUNT = 3


class TableSpec(NamedTuple):
    """The shape of a synthetic table. Its numeric columns are x0, x1, …, and its categorical columns c0, c1, …."""

    row_count: int
    numeric_count: int
    categorical_count: int = 0
    level_count: int = 4
    missing_fraction: float = 0.0
    has_sizes: bool = False  # adds the column `size`, of positive integers

    def generate_frame(self, rng: np.random.Generator) -> pl.DataFrame:
        """Return rows from overlapping clusters."""
        labels = rng.integers(_CLUSTER_COUNT, size=self.row_count)
        columns = []
        for index in range(self.numeric_count):
            means = rng.normal(scale=2, size=_CLUSTER_COUNT)
            columns.append(pl.Series(f"x{index}", rng.normal(means[labels]).round(4)))
        for index in range(self.categorical_count):
            modes = rng.integers(self.level_count, size=_CLUSTER_COUNT)
            random_codes = rng.integers(self.level_count, size=self.row_count)
            codes = np.where(rng.random(self.row_count) < 0.5, modes[labels], random_codes)
            columns.append(("level " + pl.Series(codes).cast(pl.String)).alias(f"c{index}"))
        if self.has_sizes:
            columns.append(pl.Series("size", rng.integers(1, 10, self.row_count)))
        return pl.DataFrame(
            [column.set(pl.Series(rng.random(self.row_count) < self.missing_fraction), None) for column in columns]
        )


type Task = Sequence[tuple[TableSpec, Sequence[str]]]  # tables, each with the command lines to run on it

_WITH_OUTPUTS = "--report report.html --resamples 2 --save model.json"
_LARGE_MODES = "modes {table} -k 50 --n-init 1"

# Tasks run concurrently, so they should share few kernels. They are in descending order of compile time.
TASKS: Sequence[Task] = (
    [
        (TableSpec(300, 3, 3, missing_fraction=0.05), ["modes {table} " + _WITH_OUTPUTS]),
        (TableSpec(300, 3, 3), ["predict model.json {table} -o labels.csv", "tree {table} -k 3 --consolidate"]),
        (TableSpec(300, 3, 3, missing_fraction=0.05), ["mixture {table}"]),
        (TableSpec(12_000, 6, 2), [_LARGE_MODES]),
        (TableSpec(12_000, 6), [_LARGE_MODES]),
        (TableSpec(4_500, 48), ["modes {table} -k 500 --n-init 1 --max-iter 2"]),
    ],
    [
        (TableSpec(2_600, 30), ["tree {table} -k 3"]),
        (TableSpec(3_100, 30), ["tree {table} -k 3"]),
        (TableSpec(900, 3), ["tree {table} " + _WITH_OUTPUTS]),
        (TableSpec(900, 12), ["tree {table} -k 3"]),
    ],
    [(TableSpec(12_000, 6, 1, level_count=400), [_LARGE_MODES])],  # codes wider than a byte
    [
        (TableSpec(2_000, 1), ["breaks {table} " + _WITH_OUTPUTS, "medoids {table} -k 3"]),
        (TableSpec(600_000, 1), ["breaks {table} -k 3 -o labels.csv"]),
        (TableSpec(4_200, 30), ["medoids {table} -k 3", "compare-k {table} --method medoids --ks 2"]),
        (TableSpec(4_200, 0, 8, level_count=6), ["medoids {table} -k 3", "axes {table}", "describe {table} --by c0"]),
    ],
    [
        (TableSpec(300, 3), ["segment {table}", "heatmap {table} --plot heatmap.png", "distances {table}"]),
        (TableSpec(300, 3, has_sizes=True), ["tree {table} --connectivity sequence --min-size 20 --size-weights size"]),
        (TableSpec(50, 8, missing_fraction=0.05), ["heatmap {table} --plot heatmap.png"]),
        (TableSpec(300, 2, 3, missing_fraction=0.05), ["typing-tool {table} --by c0"]),
        (TableSpec(20, 12), ["tree {table} -k 3 --support-resamples 2"]),
    ],
)


def run_task(task: Task) -> int:
    """Run the commands of `task` in a temporary directory, and return the number of kernels that they compiled.

    This changes the working directory and the standard streams, so the process must run nothing else meanwhile.
    """
    stages: list[str] = []
    with (
        TemporaryDirectory() as directory,
        chdir(directory),
        Path(os.devnull).open("w", encoding="utf-8") as null_stream,
        redirect_stdout(null_stream),
        redirect_stderr(null_stream),
        progress(lambda stage, _: stages.append(stage)),
    ):
        for table, command_lines in task:
            table.generate_frame(np.random.default_rng(0)).write_csv(_TABLE_NAME)
            for command_line in command_lines:
                app(command_line.format(table=_TABLE_NAME).split(), standalone_mode=False)
    return stages.count(COMPILING_STAGE)
