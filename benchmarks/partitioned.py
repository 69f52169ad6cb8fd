"""Dask, on two local workers. Only the caller's memory is measured; each worker is killed above `memory_limit`."""

import atexit
from importlib import import_module

import numpy as np

import klados as kl
from benchmarks.harness import Case
from benchmarks.modes import generate_codes
from benchmarks.trees import generate_mixture


def start_cluster(memory_limit="8GB"):
    distributed = import_module("distributed")
    loopback_options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    client = distributed.Client(
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=memory_limit, **loopback_options)
    )
    atexit.register(client.shutdown)
    return client


def create_dask_contender(fit_model, chunk_size, extract_output):
    def prepare_call(x):
        start_cluster()
        data = import_module("dask.array").from_array(x, (chunk_size, *x.shape[1:])).persist()
        import_module("distributed").wait(data)

        def fit_and_wait():
            result = fit_model(data)
            import_module("distributed").wait(result.labels.persist())
            return result

        return fit_and_wait, extract_output

    return prepare_call


def register_in_memory_comparison(name, generate_input, fit_model, chunk_size, extract_output):
    contenders = {
        "klados": create_dask_contender(fit_model, chunk_size, extract_output),
        "in memory": lambda x: (lambda: fit_model(x), extract_output),
    }
    Case(f"dask fits {name}", generate_input, contenders, 1 / 3)


register_in_memory_comparison(
    "breaks 100,000,000",
    lambda rng: rng.lognormal(size=10**8),
    lambda x: kl.fisher(x, 7),
    5 * 10**6,
    lambda result: result.edges,
)
register_in_memory_comparison(
    "modes 5,000,000x30",
    lambda rng: generate_codes(rng, 5 * 10**6, 30, 10),
    lambda x: kl.kmodes(x, 10),
    500_000,
    lambda result: result.cost,
)


def create_streaming_contender(fit_model, row_count, column_count):
    def prepare_call(_):
        start_cluster("500MB")
        rng = import_module("dask.array").random.default_rng(1)
        data = (
            rng.lognormal(size=row_count, chunks=2 * 10**6)
            if column_count == 1
            else rng.integers(5, size=(row_count, column_count), chunks=(100_000, column_count))
        )
        return lambda: fit_model(data).sizes

    return prepare_call


for row_count in 125_000_000, 500_000_000:
    Case(
        f"dask 1 GB of workers, breaks {row_count:,} ({row_count * 8e-9:g} GB)",
        lambda rng: None,
        {"klados": create_streaming_contender(lambda x: kl.fisher(x, 7), row_count, 1)},
    )
for row_count in 4_200_000, 16_800_000:
    contenders = {"klados": create_streaming_contender(lambda x: kl.kmodes(x, 10), row_count, 30)}
    Case(f"dask 1 GB of workers, modes {row_count:,}x30 ({row_count * 240e-9:.0f} GB)", lambda rng: None, contenders)


def is_within_three_percent(approximate_cost, exact_cost):
    print(f"Approximate Ward leaves {approximate_cost / exact_cost:.4f} of the exact tree's sum of squares.")
    return approximate_cost <= 1.03 * exact_cost


for distribution, generate_input in {
    "mixture": lambda rng: generate_mixture(rng, 10**6, 3),
    "uniform": lambda rng: rng.random((10**6, 3)),
}.items():
    Case(
        f"dask approximate Ward 1,000,000x3 {distribution} k=10, in memory",
        generate_input,
        {
            "klados": lambda x: (lambda: kl.approximate_ward(x).cut(k=10), lambda cut: cut.within),
            "exact": lambda x: (lambda: kl.agglomerate(x), lambda tree: np.square(tree.heights[:-9]).sum() / 2),
        },
        is_acceptable=is_within_three_percent,
    )
