"""Natural breaks, including labels. The compared output is the sum of squares, which must not exceed a peer's."""

from importlib import import_module

import numpy as np

import klados as kl
from benchmarks.harness import Case, is_no_worse

DISTRIBUTIONS = {
    "lognormal": lambda rng, value_count: rng.lognormal(size=value_count),
    "uniform": lambda rng, value_count: rng.random(value_count),
    "mixture": lambda rng, value_count: rng.normal(size=value_count) + 5 * rng.integers(7, size=value_count),
    "tied": lambda rng, value_count: np.round(rng.lognormal(4, 1, value_count)),
}
LABEL_FUNCTIONS = {
    "klados": lambda x, k: kl.fisher(x, k).labels,
    "ckmeans": lambda x, k: np.searchsorted([group[-1] for group in import_module("ckmeans").ckmeans(x, k)], x),
    "ckwrap": lambda x, k: import_module("ckwrap").ckmeans(x, k).labels,
    "kmeans1d": lambda x, k: import_module("kmeans1d").cluster(x, k).clusters,
    "fast1dkmeans": lambda x, k: import_module("fast1dkmeans").cluster(x, k),
    "jenkspy": lambda x, k: np.searchsorted(import_module("jenkspy").jenks_breaks(x, k)[1:], x),
}


def compute_within_sum_of_squares(values, labels, weights=1.0):
    class_weights = np.bincount(labels, np.ones(len(values)) * weights)
    return np.sum(
        weights * (values - (np.bincount(labels, values * weights) / np.maximum(class_weights, 1e-300))[labels]) ** 2
    )


def register_case(value_count, k, distribution, target, peer_names):
    def compute_cost(values, labels):
        return (
            compute_within_sum_of_squares(values, labels) if labels.max() < k else np.inf
        )  # fast1dkmeans can return too many classes

    def create_contender(compute_labels):
        return lambda x: (lambda: compute_labels(x, k), lambda labels: compute_cost(x, np.asarray(labels)))

    contenders = {name: create_contender(LABEL_FUNCTIONS[name]) for name in ("klados", *peer_names)}
    generate_input, generate_small_input = (
        lambda rng, size=size: DISTRIBUTIONS[distribution](rng, size) for size in (value_count, 20_000)
    )
    Case(
        f"breaks {value_count:,} {distribution} k={k}",
        generate_input,
        contenders,
        target,
        is_acceptable=is_no_worse,
        generate_warm_up_input=generate_small_input if value_count > 20_000 else None,
    )


FAST_PEERS = ("ckmeans", "ckwrap", "fast1dkmeans")
for distribution in DISTRIBUTIONS:
    register_case(1000, 5, distribution, 1, list(LABEL_FUNCTIONS)[1:])
    register_case(20_000, 5, distribution, 3, (*FAST_PEERS, "kmeans1d"))
    for k, target in (5, 10), (20, 25), (100, 25):
        register_case(1_000_000, k, distribution, target, FAST_PEERS)
for distribution in "lognormal", "uniform":
    register_case(100_000, 1000, distribution, 2, FAST_PEERS)

Case(
    "breaks 1,000,000 weighted k=20",
    lambda rng: (rng.lognormal(size=10**6), rng.uniform(0.5, 2, 10**6)),
    {
        "klados": lambda data: (
            lambda: kl.fisher(data[0], 20, weights=data[1]).labels,
            lambda labels: compute_within_sum_of_squares(data[0], labels, data[1]),
        ),
        "ckwrap": lambda data: (
            lambda: import_module("ckwrap").ckmeans(data[0], 20, weights=data[1]).labels,
            lambda labels: compute_within_sum_of_squares(data[0], labels, data[1]),
        ),
    },
    15,
    is_acceptable=is_no_worse,
)
Case(
    "breaks 1,000,000 choosing k",
    lambda rng: DISTRIBUTIONS["mixture"](rng, 10**6),
    {"klados": lambda x: lambda: kl.fisher(x), "ckwrap": lambda x: lambda: import_module("ckwrap").ckmeans(x, (1, 10))},
    10,
)
Case(
    "breaks 100,000,000 k=7 (763 MiB)",
    lambda rng: rng.lognormal(size=10**8),
    {"klados": lambda x: lambda: kl.fisher(x, 7), "np.sort": lambda x: lambda: np.sort(x)},
    0.5,
)
