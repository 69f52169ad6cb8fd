"""Base classes and helpers of the estimators: input validation, and scikit-learn's conventions for clusterers."""

import warnings
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from klados.core.dissimilarity import Dissimilarity
from klados.core.partition import Partition
from klados.data.adapters.sources import Data, is_frame, is_record_list, transpose_records
from klados.data.column_selection import ColumnSelection
from klados.data.inference.selection import Names, Types
from klados.data.rows import make_frame
from klados.data.table import Table, prepare_table
from klados.data.weights import Weights, validate_sample_weight
from klados.distance.metrics.registry import METRICS
from klados.errors import InputError, TooFewRowsError
from klados.runtime.arrays import Array

type RandomStateArgument = int | np.random.RandomState | None


class Estimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that validates its input according to its scikit-learn tags."""

    def _validate_input(self, X: Data, reset: bool) -> Data:
        """Return `X` validated, and record its features if `reset`. A frame is not converted, to keep its dtypes."""
        if not reset:
            check_is_fitted(self)
        tags = self.__sklearn_tags__().input_tags
        check_options = {
            "dtype": None if tags.string else "numeric",
            "ensure_all_finite": "allow-nan" if tags.allow_nan else True,
            "accept_sparse": "csr" if tags.sparse else False,
        }
        X = transpose_records(X) if is_record_list(X) else X
        X = np.array(X, object) if isinstance(X, list) and np.asarray(X).dtype.kind == "U" else X
        X = make_frame(X, "polars") if isinstance(X, Mapping) and is_frame(X) else X
        return validate_data(self, X, reset=reset, skip_check_array=is_frame(X), **check_options)

    def _prepare_table(
        self, X: Data, sample_weight: Weights, types: Types, id: Hashable | None = None, ignore: Names = None
    ) -> Table:
        X = self._validate_input(X, reset=True)
        weights = None if sample_weight is None else validate_sample_weight(sample_weight, X)
        center_ratings = getattr(self, "center_ratings", False)  # a univariate estimator has no such parameter
        selection = ColumnSelection(ignore=ignore, id=id, types=types, weights=weights, center_ratings=center_ratings)
        return prepare_table(X, selection)


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):  # type: ignore[misc]
    """A clusterer whose `transform` returns a column for each cluster."""

    def transform(self, X: Data) -> Array:
        """Compute the dissimilarity of each row to each cluster. `predict` selects the minimum in each row.

        Args:
            X: Rows with the fitted columns or, with the metric `"precomputed"`, their dissimilarities to the fitted
                rows.

        Returns:
            The dissimilarities, with shape (rows, clusters).
        """
        return self._compute_dissimilarities(self._validate_input(X, reset=False))

    def _compute_dissimilarities(self, rows: Data) -> Array:
        raise NotImplementedError

    def _store_labels(self, result: Partition) -> None:
        self.labels_, self.n_clusters_ = result.labels.copy(), result.k
        self._n_features_out = result.k


class MetricClusterer(Clusterer):
    """A clusterer that accepts any metric, or a precomputed dissimilarity matrix."""

    def _prepare_fit_input(
        self, X: Data, sample_weight: Weights, ignore: Names = None
    ) -> tuple[Table | Dissimilarity, dict[str, Any]]:
        """Return the data to fit, and the keyword arguments for its weights or its metric."""
        if self.metric == "precomputed":
            return self._prepare_matrix(self._validate_input(X, reset=True), sample_weight)
        table = self._prepare_table(X, sample_weight, types=self.types, ignore=ignore)
        # Earlier pipeline steps do the scaling, so numeric frames must get the same default metric as arrays.
        options: dict[str, Any] = {"metric": None if self.metric == "auto" else self.metric}
        if self.metric is None and set(table.columns.kinds) == {"numeric"} and not table.roles.derivations:
            options = (
                {"metric": "mixed", "unit_variance": False} if table.columns.has_missing else {"metric": "euclidean"}
            )
        options["transforms"] = self.transforms
        return table, options | (self.metric_params or {})

    def _prepare_matrix(self, matrix: Data, sample_weight: Weights) -> tuple[Dissimilarity, dict[str, object]]:
        if isinstance(matrix, np.ndarray) and matrix.shape[0] != matrix.shape[1]:
            raise InputError(
                f"Distance matrix should be square, got matrix of shape {matrix.shape}. "
                "If X holds features, do not pass metric='precomputed'."
            )
        return Dissimilarity.from_square(matrix), {"weights": sample_weight, "transforms": self.transforms}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        input_kind = (
            METRICS[self.metric].input_kind if isinstance(self.metric, str) and self.metric in METRICS else None
        )
        tags.input_tags.allow_nan = tags.input_tags.string = input_kind in ("categories", "anything")
        return tags


def fit_with_k_fallback[R](n_clusters: int | None, fit: Callable[[int | None], R]) -> R:
    """Return `fit(n_clusters)`. With too few distinct rows, warn and fit that many clusters, as scikit-learn does."""
    try:
        return fit(n_clusters)
    except TooFewRowsError as error:
        message = (
            f"Only {error.distinct_count} rows are distinct, so n_clusters={n_clusters} is reduced to that number."
        )
        warnings.warn(message, ConvergenceWarning, 4)
        return fit(error.distinct_count)


def stack_columns(columns: Collection[Array]) -> Array:
    """Return `columns` as a matrix, of dtype object if their dtypes differ."""
    is_mixed = len({column.dtype for column in columns}) > 1
    return np.column_stack([column.astype(object) if is_mixed else column for column in columns])


def resolve_seed(random_state: RandomStateArgument) -> int | None:
    return int(random_state.randint(2**31)) if isinstance(random_state, np.random.RandomState) else random_state


def validate_row_count(row_count: int, n_clusters: int | None) -> None:
    if isinstance(n_clusters, int) and row_count < n_clusters:
        raise InputError(f"n_samples={row_count} is fewer than n_clusters={n_clusters}. Lower n_clusters.")
