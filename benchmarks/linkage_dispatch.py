"""Time every applicable linkage algorithm, by row count, column count and linkage.

Usage: `python -m benchmarks.linkage_dispatch [ROW_COUNT ...]`.

Each line reports the time of the algorithm that `choose_algorithm` selects, divided by the time of the fastest.
This ratio should stay below 1.5.
"""

import sys
import time
from unittest.mock import patch

import numpy as np

import klados as kl
from benchmarks.wide import generate_topic_embeddings
from klados.methods.hierarchy.linkage import dispatch
from klados.methods.hierarchy.linkage.linkages import LINKAGES

COLUMN_COUNTS = 2, 10, 20, 50, 200, 1500
ALGORITHMS = {
    "ward": ("run_matrix_search", "run_center_search", "run_neighbor_passes"),
    "average": ("run_matrix_search", "run_neighbor_passes"),
    "complete": ("run_matrix_search", "run_neighbor_passes"),
    "single": ("run_prim", "run_matrix_boruvka", "run_boruvka", "run_spanning_passes"),
}
_MAX_OPERATION_COUNT = 4e10  # for the algorithms that do not multiply matrices


def get_chooser_name(linkage):
    return "choose_spanning_algorithm" if linkage == "single" else "choose_algorithm"


def choose_algorithm(space, linkage):
    if linkage == "single":
        return dispatch.choose_spanning_algorithm(space)
    return dispatch.choose_algorithm(space, LINKAGES[linkage])


def time_algorithm(table, linkage, algorithm):
    with patch.object(dispatch, get_chooser_name(linkage), return_value=getattr(dispatch, algorithm)):
        times = []
        while len(times) < 2 or (sum(times) < 0.2 and len(times) < 4):  # the first call may compile
            start = time.perf_counter()
            kl.agglomerate(table, linkage)
            times.append(time.perf_counter() - start)
    return min(times)


def is_worth_timing(table, algorithm):
    row_count, column_count = table.shape
    if "passes" in algorithm or (column_count <= 20 and algorithm in ("run_center_search", "run_boruvka")):
        return True
    return row_count * row_count * column_count < _MAX_OPERATION_COUNT and (
        row_count <= 20_000 or "matrix" not in algorithm
    )


if __name__ == "__main__":
    for row_count in map(int, sys.argv[1:] or (1_000, 3_000, 10_000, 30_000)):
        for column_count in COLUMN_COUNTS:
            table = generate_topic_embeddings(np.random.default_rng(0), row_count, column_count)
            space = kl.agglomerate(table[:2]).fitted_metric.build_space(table, kl.agglomerate(table[:2]).rows)
            for linkage, algorithms in ALGORITHMS.items():
                selected = choose_algorithm(space, linkage).__name__
                times = {
                    name: time_algorithm(table, linkage, name)
                    for name in algorithms
                    if name == selected or is_worth_timing(table, name)
                }
                times_text = ", ".join(f"{name[4:]} {seconds:.3f}" for name, seconds in times.items())
                ratio = times[selected] / min(times.values())
                print(f"{row_count}x{column_count} {linkage}: {ratio:.1f} by {selected[4:]}; {times_text}")
