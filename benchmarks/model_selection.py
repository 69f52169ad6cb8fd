"""Measure the accuracy of the default k, and how often `is_clear` is True for unclustered data.

Usage: `python -m benchmarks.model_selection [SEED]`.

A clustered problem counts only if the method recovers its clusters with the true k. The silhouette and
Calinski-Harabasz baselines select among the same method's partitions.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score, calinski_harabasz_score, silhouette_score

import klados as kl

MIN_RECOVERY_ARI = 0.8  # minimum adjusted Rand index at which the clusters count as recovered
PROBLEM_COUNT = 50  # of each kind
SILHOUETTE_SAMPLE_SIZE = 500


class Problem(NamedTuple):
    """Numeric columns, categorical columns as codes, and the true labels, which are None for unclustered data."""

    numeric_values: np.ndarray
    codes: np.ndarray
    true_labels: np.ndarray | None

    def build_table(self) -> pd.DataFrame:
        numeric_values = {f"x{index}": column for index, column in enumerate(self.numeric_values.T)}
        return pd.DataFrame(
            numeric_values | {f"q{index}": pd.Categorical(column) for index, column in enumerate(self.codes.T)}
        )

    def build_embedding(self) -> np.ndarray:
        """Return Euclidean coordinates for the baselines. Mixed data is standardized and one-hot encoded."""
        if not self.codes.size:
            return self.numeric_values
        indicators = [column[:, None] == np.unique(column) for column in self.codes.T]
        return np.hstack([self.numeric_values / self.numeric_values.std(axis=0), *indicators])


def create_numeric_problem(numeric_values, true_labels=None):
    return Problem(numeric_values, np.empty((len(numeric_values), 0), int), true_labels)


def generate_labels(rng, k):
    """Return each row's cluster. Half of the problems are balanced, and in the rest sizes differ up to eightfold."""
    size = min(rng.choice([10, 30, 100, 300]), 2500 // k)
    sizes = size * 8 ** (rng.uniform(-0.5, 0.5, k) * rng.integers(2))
    return rng.permutation(np.repeat(np.arange(k), np.maximum(sizes.astype(int), 6)))


def generate_centers(rng, k, column_count):
    """Return `k` random centres with pairwise distances of at least 1, many of them close to 1."""
    centers, half_width = [np.zeros(column_count)], 0.5 / np.sqrt(column_count)
    while len(centers) < k:
        center = rng.uniform(-half_width, half_width, column_count)
        if np.linalg.norm(centers - center, axis=1).min() >= 1:
            centers.append(center)
        else:
            half_width *= 1.02
    return np.array(centers)


def generate_blobs(rng, column_counts=(2, 2, 3, 5, 10, 30, 100), cluster_counts=(2, 3, 4, 5, 7, 10, 15, 30, 60, 100)):
    """Return Gaussian clusters, isotropic or anisotropic, that are 4 to 12 standard deviations apart."""
    k, column_count = rng.choice(cluster_counts), rng.choice(column_counts)
    true_labels = generate_labels(rng, k)
    scales = 1.5 ** (rng.uniform(-1, 1, (k, column_count)) * rng.integers(2))
    noise = rng.normal(size=(len(true_labels), column_count)) * scales[true_labels]
    return create_numeric_problem(
        generate_centers(rng, k, column_count)[true_labels] * rng.choice([4, 5, 6, 8, 12]) + noise, true_labels
    )


def generate_univariate_blobs(rng):
    return generate_blobs(rng, column_counts=(1,))


def generate_latent_class_codes(rng, true_labels, column_count):
    """Return codes with one mode for each cluster and column, and a fraction of them replaced at random."""
    level_count = rng.choice([2, 3, 5])
    codes = rng.integers(level_count, size=(true_labels.max() + 1, column_count))[true_labels]
    is_random = rng.random(codes.shape) < rng.choice([0.05, 0.15, 0.3])
    return np.where(is_random, rng.integers(level_count, size=codes.shape), codes)


def generate_categorical_clusters(rng):
    true_labels = generate_labels(rng, rng.choice([2, 3, 4, 6, 10, 20, 50]))
    return Problem(
        np.empty((len(true_labels), 0)),
        generate_latent_class_codes(rng, true_labels, rng.choice([8, 15, 30])),
        true_labels,
    )


def generate_mixed_clusters(rng):
    numeric_values, _, true_labels = generate_blobs(
        rng, column_counts=(2, 4, 8), cluster_counts=(2, 3, 4, 6, 10, 20, 50)
    )
    return Problem(numeric_values, generate_latent_class_codes(rng, true_labels, rng.choice([3, 6, 12])), true_labels)


def generate_unimodal(rng, column_counts=(1, 2, 2, 3, 5, 10, 50, 200)):
    """Return a sample of one normal, correlated normal, uniform, exponential or lognormal distribution."""
    shape = rng.choice([20, 30, 50, 100, 300, 2000]), rng.choice(column_counts)
    samplers = [
        lambda: rng.normal(size=shape),
        lambda: rng.normal(size=shape) + 1.5 * rng.normal(size=(shape[0], 1)),
        lambda: rng.uniform(size=shape),
        lambda: rng.exponential(size=shape),
        lambda: rng.lognormal(size=shape),
    ]
    return create_numeric_problem(samplers[rng.integers(len(samplers))]())


def generate_univariate_unimodal(rng):
    return generate_unimodal(rng, column_counts=(1,))


def generate_independent_codes(rng, numeric_count=0):
    """Return independent categorical columns of 2, 3 or 5 levels, with balanced or unbalanced frequencies."""
    row_count, level_count, concentration = (
        rng.choice([20, 50, 100, 300, 2000]),
        rng.choice([2, 3, 5]),
        rng.choice([2, 100]),
    )
    level_probabilities = rng.dirichlet(np.full(level_count, concentration), rng.choice([3, 4, 6, 12, 30]))
    codes = np.column_stack(
        [rng.choice(level_count, row_count, p=probabilities) for probabilities in level_probabilities]
    )
    return Problem(rng.normal(size=(row_count, numeric_count)), codes, None)


def generate_independent_ratings(rng):
    return create_numeric_problem(generate_independent_codes(rng).codes + 1.0)


def generate_independent_mixed(rng):
    return generate_independent_codes(rng, numeric_count=rng.choice([1, 2, 5]))


def generate_copied_unimodal(rng):
    """Return a unimodal sample in which each row has 1 to 9 copies."""
    numeric_values = generate_unimodal(rng, column_counts=(1, 2, 3, 10)).numeric_values
    return create_numeric_problem(numeric_values.repeat(rng.integers(1, 10, len(numeric_values)), axis=0))


def fit_tree_on_axes(problem):
    tree = kl.agglomerate(kl.ordinate(problem.build_table()))
    return lambda k: tree.cut(k=k)


def create_tree_fitter(linkage):
    def fit_problem(problem):
        tree = kl.agglomerate(problem.build_table(), linkage)
        return lambda k: tree.cut(k=k)

    return fit_problem


def create_table_fitter(function, **options):
    def fit_problem(problem):
        table = problem.build_table()
        return lambda k: function(table) if k is None else function(table, k, **options)

    return fit_problem


# The generator of each kind of problem, by its name in the results table.
PROBLEM_GENERATORS = {
    "blobs": generate_blobs,
    "one variable": generate_univariate_blobs,
    "answers": generate_categorical_clusters,
    "mixed": generate_mixed_clusters,
    "cloud": generate_unimodal,
    "copied cloud": generate_copied_unimodal,
    "one hump": generate_univariate_unimodal,
    "independent": generate_independent_codes,
    "independent ratings": generate_independent_ratings,
    "independent mixed": generate_independent_mixed,
}
# Each method's fitter, its kinds of clustered problem, and its kinds of unclustered problem.
METHODS = {
    "Ward's tree": (
        create_tree_fitter("ward"),
        ["blobs", "answers", "mixed"],
        ["cloud", "copied cloud", "independent", "independent ratings", "independent mixed"],
    ),
    "Ward's tree on axes": (fit_tree_on_axes, ["answers"], ["independent", "independent ratings", "independent mixed"]),
    "average tree": (create_tree_fitter("average"), ["blobs"], ["cloud", "independent"]),
    "single tree": (create_tree_fitter("single"), ["blobs"], ["cloud"]),
    "k-modes": (create_table_fitter(kl.kmodes, n_init=2), ["answers"], ["independent"]),
    "k-prototypes": (create_table_fitter(kl.kprototypes, n_init=2), ["mixed"], ["independent mixed"]),
    "k-medoids": (create_table_fitter(kl.kmedoids), ["blobs", "mixed"], ["cloud", "independent mixed"]),
    "fisher": (create_table_fitter(kl.fisher), ["one variable"], ["one hump"]),
}


def generate_problems(kind: str, seed: int, problem_count: int = PROBLEM_COUNT) -> Iterator[Problem]:
    return (PROBLEM_GENERATORS[kind](np.random.default_rng([seed, index])) for index in range(problem_count))


def select_baseline_ks(problem, get_labels):
    """Return the k that maximizes the silhouette, and the k that maximizes the Calinski-Harabasz index.

    To save time, only a few candidates are scored, including the true k.
    """
    k, points = problem.true_labels.max() + 1, problem.build_embedding()
    max_k = min(len(np.unique(points, axis=0)), len(points) // 2)
    candidate_ks = [
        candidate_k
        for candidate_k in sorted({2, 3, 4, k // 2, k - 2, k - 1, k, k + 1, k + 2, 2 * k})
        if 2 <= candidate_k <= max_k
    ]
    distances = squareform(pdist(points[:SILHOUETTE_SAMPLE_SIZE]))

    def compute_silhouette(candidate_k):
        labels = get_labels(candidate_k)[:SILHOUETTE_SAMPLE_SIZE]
        return silhouette_score(distances, labels, metric="precomputed") if np.ptp(labels) else -1

    def compute_calinski_harabasz(candidate_k):
        return calinski_harabasz_score(points, get_labels(candidate_k))

    return max(candidate_ks, key=compute_silhouette), max(candidate_ks, key=compute_calinski_harabasz)


def evaluate_clustered(fit_problem, kind, seed):
    """Return the cells of the results row for a `kind` of clustered problem."""
    outcomes = defaultdict(list)
    for problem in generate_problems(kind, seed):
        get_result = cache(fit_problem(problem))
        k = problem.true_labels.max() + 1
        if adjusted_rand_score(problem.true_labels, get_result(k).labels) < MIN_RECOVERY_ARI:
            continue
        outcomes["clear"].append(get_result(None).is_clear)
        baseline_ks = select_baseline_ks(
            problem, lambda candidate_k, get_result=get_result: np.asarray(get_result(candidate_k).labels)
        )
        for rule, selected_k in zip(["klados", "silhouette", "calinski"], [None, *baseline_ks]):
            result = get_result(selected_k)
            outcomes[rule].append((result.k == k, adjusted_rand_score(problem.true_labels, result.labels)))
    if not outcomes:
        return [0, "", "", "", ""]
    rule_cells = [
        "{:.0%}, {:.2f}".format(*np.mean(outcomes[rule], axis=0)) for rule in ["klados", "silhouette", "calinski"]
    ]
    return [len(outcomes["clear"]), f"{np.mean(outcomes['clear']):.0%}", *rule_cells]


def evaluate_unclustered(fit_problem, kind, seed):
    """Return the cells of the results row for a `kind` of unclustered problem."""
    clear_flags = [fit_problem(problem)(None).is_clear for problem in generate_problems(kind, seed, 2 * PROBLEM_COUNT)]
    return [len(clear_flags), f"{np.mean(clear_flags):.0%}", "", "", ""]


def main(seed=0):
    print("| method | data | problems | clear | ours: right k, ARI | silhouette | Calinski-Harabasz |")
    print("| --- " * 7 + "|")
    for name, (fit_problem, clustered_kinds, unclustered_kinds) in METHODS.items():
        for kinds, evaluate_kind in [(clustered_kinds, evaluate_clustered), (unclustered_kinds, evaluate_unclustered)]:
            for kind in kinds:
                cells = [name, kind, *evaluate_kind(fit_problem, kind, seed)]
                print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
