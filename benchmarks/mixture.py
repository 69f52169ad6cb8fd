"""Latent classes against StepMix, and Gaussian mixtures against scikit-learn, with the same number of starts.

Both sides maximize the plain likelihood. Klados's mean log-likelihood may be lower by at most 1e-6.
"""

from importlib import import_module

import numpy as np

import klados as kl
from benchmarks.harness import Case


def generate_latent_classes(rng, row_count=50_000, column_count=30, k=8, level_count=4):
    thresholds = rng.dirichlet(np.full(level_count, 2), (k, column_count)).cumsum(axis=2)[..., :-1]
    return (rng.random((row_count, column_count, 1)) > thresholds[rng.integers(k, size=row_count)]).sum(axis=2)


def generate_correlated_classes(rng, row_count=200_000, column_count=10, k=12):
    classes, values = rng.integers(k, size=row_count), rng.normal(size=(row_count, column_count))
    for component in range(k):
        factor = rng.normal(size=(column_count, column_count)) / np.sqrt(column_count)
        values[classes == component] = values[classes == component] @ factor + rng.normal(0, 2, column_count)
    return values


def prepare_klados(x, k, **options):
    return lambda: kl.fit_mixture(x, k, prior=0, **options), lambda model: model.log_likelihood / len(x)


def prepare_stepmix(x):
    model = import_module("stepmix").StepMix(8, measurement="categorical", n_init=5, random_state=0, progress_bar=0)
    return lambda: model.fit(x), lambda _: model.score(x)


def prepare_gaussian_mixture(x):
    model = import_module("sklearn.mixture").GaussianMixture(12, covariance_type="full", random_state=0)
    return lambda: model.fit(x), lambda _: model.score(x)


def is_no_less_likely(klados_mean, peer_mean):
    return klados_mean >= peer_mean - 1e-6


Case(
    "mixture latent classes 50,000x30 k=8",
    generate_latent_classes,
    {"klados": lambda x: prepare_klados(x, 8, n_init=5, types="nominal"), "StepMix": prepare_stepmix},
    50,
    is_acceptable=is_no_less_likely,
)
Case(
    "mixture full covariances 200,000x10 k=12",
    generate_correlated_classes,
    {"klados": lambda x: prepare_klados(x, 12, n_init=1, covariance="full"), "scikit-learn": prepare_gaussian_mixture},
    5,
    is_acceptable=is_no_less_likely,
)
