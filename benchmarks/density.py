"""Density trees with HDBSCAN's cut. The compared output is the number of noise rows, which ties change slightly."""

from functools import partial
from importlib import import_module

import numpy as np

import klados as kl
from benchmarks.harness import Case
from benchmarks.trees import generate_mixture

MIN_SAMPLES, MIN_SIZE = 5, 100


def count_noise_rows(labels):
    return np.count_nonzero(labels < 0)


def prepare_klados_call(table):
    return (
        lambda: kl.agglomerate(table, "density", min_samples=MIN_SAMPLES).cut_density(MIN_SIZE).labels,
        count_noise_rows,
    )


def prepare_peer_call(table):
    # Its min_samples does not count the row itself.
    model = import_module("fast_hdbscan").HDBSCAN(min_cluster_size=MIN_SIZE, min_samples=MIN_SAMPLES - 1)
    return lambda: model.fit(table).labels_, count_noise_rows


for row_count, column_count in (300_000, 2), (50_000, 10):
    Case(
        f"density {row_count:,}x{column_count}",
        partial(generate_mixture, row_count=row_count, column_count=column_count),
        {"klados": prepare_klados_call, "fast_hdbscan": prepare_peer_call},
        5,
        is_acceptable=partial(np.isclose, rtol=0.05, atol=10),
        generate_warm_up_input=partial(generate_mixture, row_count=2000, column_count=column_count),
    )
