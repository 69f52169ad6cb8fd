"""The estimator for k-medoids."""

from typing import Self

import numpy as np

from klados.data.adapters.sources import Data
from klados.data.inference.selection import Types
from klados.data.transform_selection import Transforms
from klados.data.weights import Weights, validate_sample_weight
from klados.distance.metric_options import MetricArgument
from klados.estimators.base import (
    MetricClusterer,
    RandomStateArgument,
    fit_with_k_fallback,
    resolve_seed,
    stack_columns,
    validate_row_count,
)
from klados.methods.medoids.kmedoids import kmedoids
from klados.runtime.arrays import Array


class KMedoids(MetricClusterer):
    """k-medoids under any dissimilarity. See `klados.kmedoids`.

    Args:
        n_clusters: The number of clusters. If None, it is selected automatically.
        metric: A name, a custom function of two rows, `"precomputed"` for a square matrix, or `"auto"` for the default
            of `klados.kmedoids`. None means Euclidean for numbers, with any missing ones imputed, and
            otherwise `"auto"`.
        transforms: `"auto"`, None, `"log"`, `"log1p"`, `"rank"`, or a mapping from column names to these.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.
        weight_kind: Whether `sample_weight` holds `"frequency"` or `"survey"` weights. By default, inferred.
        metric_params: The metric's parameters, such as `p` for Minkowski.
        random_state: A seed or a `RandomState`. The same seed gives the same labels. None uses a random seed.

    Attributes:
        labels_: The cluster label of each row. Clusters are numbered by descending weight.
        medoid_indices_: The row indices of the medoids.
        cluster_centers_: The medoid rows, or None for a sparse or precomputed input.
        inertia_: The weighted sum of the dissimilarities to the medoids.
        model_: The full result.

    Examples:
        >>> from klados.estimators import KMedoids
        >>> KMedoids(2).fit([[0], [1], [3], [20]]).medoid_indices_
        array([1, 3])
    """

    def __init__(
        self,
        n_clusters: int | None = 8,
        *,
        metric: MetricArgument | None = None,
        transforms: Transforms = "auto",
        types: Types = None,
        center_ratings: bool = False,
        weight_kind: str | None = None,
        metric_params: dict[str, object] | None = None,
        random_state: RandomStateArgument = 0,
    ):
        self.n_clusters = n_clusters
        self.metric = metric
        self.transforms = transforms
        self.types = types
        self.center_ratings = center_ratings
        self.weight_kind = weight_kind
        self.metric_params = metric_params
        self.random_state = random_state

    def fit(self, X: Data, y: object = None, sample_weight: Weights = None) -> Self:
        """Find the medoids.

        Args:
            X: An array or a table or, with the metric `"precomputed"`, a square matrix.
            y: Ignored.
            sample_weight: Row weights. An integer weight is equivalent to repeating its row.

        Returns:
            The fitted estimator.
        """
        data, fit_options = self._prepare_fit_input(X, sample_weight)
        validate_row_count(data.rows.count, self.n_clusters)
        seed = resolve_seed(self.random_state)
        self.model_ = model = fit_with_k_fallback(
            self.n_clusters, lambda k: kmedoids(data, k, seed=seed, weight_kind=self.weight_kind, **fit_options)
        )
        self._store_labels(model)
        self.medoid_indices_, self.inertia_ = model.medoids.copy(), model.cost
        self.cluster_centers_ = None if model.medoid_values is None else stack_columns(model.medoid_values.values())
        return self

    def _compute_dissimilarities(self, rows: Data) -> Array:
        if self.metric == "precomputed":
            return np.asarray(rows, float)[:, self.medoid_indices_]
        return self.model_.transform(rows)

    def predict(self, X: Data) -> Array:
        """Assign each row to the cluster of its nearest medoid.

        Args:
            X: Rows with the fitted columns or, with the metric `"precomputed"`, their dissimilarities to the fitted
                rows.

        Returns:
            The cluster label of each row.
        """
        rows = self._validate_input(X, reset=False)
        if self.metric != "precomputed":
            return self.model_.predict(rows)
        tie_break_order = self.model_.tie_break_order
        labels: Array = tie_break_order[self._compute_dissimilarities(rows)[:, tie_break_order].argmin(axis=1)]
        return labels

    def score(self, X: Data, y: object = None, sample_weight: Weights = None) -> float:
        """Score the fit of the medoids to `X`. Higher is better.

        Args:
            X: Rows with the fitted columns.
            y: Ignored.
            sample_weight: Row weights. An integer weight is equivalent to repeating its row.

        Returns:
            The negated weighted sum of the rows' dissimilarities to their nearest medoids.
        """
        min_dissimilarities = self._compute_dissimilarities(self._validate_input(X, reset=False)).min(axis=1)
        return -float(np.nan_to_num(min_dissimilarities) @ validate_sample_weight(sample_weight, min_dissimilarities))
