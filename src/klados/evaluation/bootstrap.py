"""`stability`: refit a method on bootstrap samples, and judge each cluster against data with no structure.

A high Jaccard similarity is no evidence by itself: a method cuts an elongated or skewed distribution at the same point
in every sample, and few rows in many columns keep their nearest neighbours. A stable cluster must therefore also pass
the separation test, whose null hypothesis is any unimodal distribution, or independent categories.
"""

from contextlib import suppress
from typing import NamedTuple, cast

import numpy as np

from klados.core.dataset import Dataset, prepare_dataset
from klados.core.inheritance import has_fitted_columns, inherit_metric_options, inherit_selection
from klados.core.labels import encode_labels
from klados.core.partition import Partition
from klados.data.adapters.sources import Data
from klados.data.column_selection import DEFAULT_SELECTION, ColumnSelection
from klados.data.derived_columns import Bins
from klados.data.embedding import MAX_EMBEDDED_ROWS
from klados.data.rows import Frame
from klados.data.weights import WeightKind
from klados.distance.embedding import embed_space, sample_space
from klados.distance.fitted_metric import Metric
from klados.distance.metric_options import MetricOptions
from klados.distance.spaces.base import Space
from klados.errors import InputError, TooFewRowsError, validate_integer
from klados.evaluation.agreement import MIN_STABLE_JACCARD, compute_max_jaccards
from klados.evaluation.refitting import Method, Refit
from klados.methods.hierarchy.tree import Tree
from klados.model_selection.separation_test import SeparationTest
from klados.runtime.arrays import Array
from klados.runtime.jobs import report_progress


class LabeledRows(NamedTuple):
    """The rows of a clustering, under the metric of its fit.

    Attributes:
        labels: The cluster of every row, or -1.
        weights: The weight of every row.
        indices: The indices of the rows that have a cluster, which are the points of `space`.
    """

    labels: Array
    weights: Array
    weight_kind: WeightKind | None
    indices: Array
    metric: Metric | None
    space: Space

    @classmethod
    def from_refit(cls, refit: Refit, labels: Array, dataset: Dataset, options: MetricOptions) -> LabeledRows:
        indices, matrix = np.flatnonzero(labels >= 0), refit.matrix
        if matrix is None:
            metric, space, _ = dataset.fit_metric(options, None if len(indices) == len(labels) else indices)
        elif matrix.fitted_metric is None or matrix.points is None:
            metric, space = None, matrix.build_space().take(indices)
        else:
            metric, space = (
                matrix.fitted_metric,
                matrix.fitted_metric.wrap_points(matrix.points, matrix.rows).take(indices),
            )
        weights = np.ones(len(labels)) if refit.dataset.weights is None else refit.dataset.weights
        return cls(labels, weights, cast(WeightKind | None, refit.options.get("weight_kind")), indices, metric, space)

    def list_observations(self) -> tuple[Array, Array]:
        """Return the row index and the weight of each independent observation, in row order."""
        max_count = max(len(self.indices), MAX_EMBEDDED_ROWS)
        sample = sample_space(self.metric, self.space, self.weights[self.indices], self.weight_kind, max_count)
        unassigned = np.flatnonzero((self.labels < 0) & (self.weights > 0))
        rows = np.append(self.indices[sample.indices], unassigned)
        order = np.argsort(rows, kind="stable")
        return rows[order], np.append(sample.weights, self.weights[unassigned])[order]

    def find_separated_clusters(self, result: Partition, is_candidate: Array) -> Array:
        """Return which candidates are in a clear partition, or else are separated from their nearest neighbour."""
        embedding, rows = embed_space(self.metric, self.space, self.weights[self.indices], self.weight_kind)
        labels = self.labels[self.indices[rows]]
        is_separated: Array = is_candidate & (np.bincount(labels, minlength=result.k) > 1)
        if not result.is_clear:
            test = SeparationTest(embedding)
            is_separated[is_separated] = test.evaluate_clusters(labels, np.flatnonzero(is_separated))
        return is_separated


def stability(
    data: Data, method: Method = "tree", *, k: int | None = None, resamples: int = 50, seed: int = 0, **options: object
) -> Frame:
    """Measure how well each cluster is recovered in bootstrap samples (Hennig, 2007).

    Args:
        data: A table or, for a tree or medoids, a `Dissimilarity`.
        method: A clustering, which is refitted with the same arguments. Or else `"breaks"`, `"tree"`, `"kmodes"`,
            `"kprototypes"`, `"kmedoids"`, the function itself, or a tree.
        k: The number of clusters. By default, that of a clustering.
        resamples: The number of bootstrap samples.
        seed: The random seed of the samples, and of a method that is passed by name.
        **options: The method's arguments, such as `linkage` or `columns`.

    Returns:
        A table with a row for each cluster. `jaccard` is the mean of its best Jaccard similarity to a cluster of a
        sample. `dissolved` and `recovered` are the fractions of samples in which that is at most 0.5, and above 0.75.
        `is_stable` is true if `jaccard` is at least 0.75 and the cluster is separated from the others by more than
        data with no structure would give. A high `jaccard` alone is common in such data.

    Examples:
        >>> values = [0, 1, 2, 3, 4, 5, 50, 51, 52, 53, 54, 55]
        >>> kl.stability(values, kl.fisher(values, 2), resamples=5)["jaccard"].to_list()
        [1.0, 1.0]
    """
    refit, original = Refit.from_method(data, method, options), None
    if isinstance(method, Partition) and k in (None, method.k):
        k, original = method.k, None if options else method
    elif k is not None:
        refit.check_accepts_k()
    elif not isinstance(method, Tree):
        raise InputError(
            f"k is required unless method is a clustering or a tree, but method is {refit.spec.name!r}. "
            "Give k, or pass a clustering."
        )
    k = method.suggest_k() if k is None and isinstance(method, Tree) else validate_integer("k", k)
    if refit.spec.has_random_starts:
        refit.options.setdefault("seed", seed)
    original = original or refit.create_fit_function()(k)
    k = original.k  # a dynamic cut selects its own
    codes = encode_labels(original, refit.dataset.rows).values
    labels = np.where(codes > 0, codes.astype(np.int64) - 1, -1)

    rows = LabeledRows.from_refit(refit, labels, *_select_test_input(data, refit.dataset, original))
    jaccards = np.ma.masked_invalid(_compute_bootstrap_jaccards(refit, rows, k, resamples, seed))
    statistics = {"jaccard": jaccards, "dissolved": jaccards <= 0.5, "recovered": jaccards > 0.75}
    means = {name: np.ma.filled(values.mean(axis=0), np.nan) for name, values in statistics.items()}
    is_stable = means["jaccard"] >= MIN_STABLE_JACCARD
    if is_stable.any():
        is_stable = rows.find_separated_clusters(original, is_stable)
    return refit.dataset.rows.build_frame(
        {"cluster": original.map_labels_to_names(np.arange(k)), "size": original.sizes}
        | means
        | {"is_stable": is_stable}
    )


def _select_test_input(data: Data, dataset: Dataset, result: Partition) -> tuple[Dataset, MetricOptions]:
    """Return the rows and the metric of the fit, except that bins, which hide any density minimum, are undone."""
    derivations = () if result.schema is None else result.schema.roles.derivations.values()
    if not any(isinstance(derivation, Bins) for derivation in derivations):
        return dataset, inherit_metric_options(data, result, DEFAULT_SELECTION, MetricOptions())
    if dataset.kind == "table" and has_fitted_columns(data, result):
        weights = False if dataset.weights is None else dataset.weights
        selection = ColumnSelection(weights=weights, center_ratings=dataset.table.roles.centers_ratings)
        dataset = prepare_dataset(data, inherit_selection(data, result, selection, keeps_bins=False))
    return dataset, MetricOptions()


def _compute_bootstrap_jaccards(refit: Refit, rows: LabeledRows, k: int, resamples: int, seed: int) -> list[Array]:
    """Return each cluster's maximum Jaccard similarity, for each bootstrap sample that has enough distinct rows."""
    rng, (indices, weights) = np.random.default_rng(validate_integer("seed", seed, 0)), rows.list_observations()
    jaccards = []
    for sample_index in range(validate_integer("resamples", resamples)):
        report_progress("Resampling", sample_index / resamples)
        counts = np.bincount(rng.integers(len(indices), size=len(indices)), minlength=len(indices))
        dataset = refit.dataset.replace_weights(np.bincount(indices, weights * counts, len(rows.labels)))
        compared = indices[(counts > 0) & (rows.labels[indices] >= 0)]
        with suppress(TooFewRowsError):
            refitted = refit._replace(dataset=dataset).create_fit_function()(k)
            jaccards.append(compute_max_jaccards(rows.labels[compared], refitted.labels[compared] + 1, k))
    if not jaccards:
        raise InputError(f"No resample had enough distinct rows for k={k}. Lower k.")
    return jaccards
