"""Transformers that replace columns by their natural breaks, or by axes."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.utils import Tags

from klados.core.dissimilarity import Dissimilarity
from klados.data.adapters.sources import Data, open_source
from klados.data.codebook import ColumnName
from klados.data.inference.selection import Types
from klados.data.table import Table, build_raw_table
from klados.data.weights import Weights
from klados.distance.metric_options import MetricArgument
from klados.errors import InputError
from klados.estimators.base import Estimator
from klados.methods.breaks.binning import fit_column_breaks
from klados.methods.ordination.ordinate import ordinate
from klados.runtime.arrays import Array


def _stack_labels(columns: list[Array]) -> Array:
    labels = np.column_stack(columns)
    return np.where(labels < 0, np.nan, labels)


class FisherBreaks(OneToOneFeatureMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """Replace each column by its natural-breaks class, with NaN for a missing value. See `klados.fisher`.

    Args:
        n_classes: The number of classes, or fewer in a column with fewer distinct values. If None, `rule` selects it.
        rule: The name of the `klados.fisher` rule that selects the number of classes.
        max_k: The maximum number of classes that `rule` may select.
        round_edges: Put each edge at the roundest value between its two classes, instead of the midpoint.

    Attributes:
        breaks_: Each column's `Breaks`.
        bin_edges_: Each column's edges.

    Examples:
        >>> from klados.estimators import FisherBreaks
        >>> FisherBreaks(2).fit_transform([[1], [2], [8], [9]]).ravel()
        array([0., 0., 1., 1.])
    """

    def __init__(
        self, n_classes: int | None = 5, *, rule: str = "auto", max_k: int | None = None, round_edges: bool = False
    ):
        self.n_classes, self.rule, self.max_k, self.round_edges = n_classes, rule, max_k, round_edges

    def fit(self, X: Data, y: object = None, sample_weight: Weights = None) -> Self:
        """Find each column's breaks.

        Args:
            X: An array or a table of numbers.
            y: Ignored.
            sample_weight: Row weights. An integer weight is equivalent to repeating its row.

        Returns:
            The fitted estimator.
        """
        table = self._prepare_table(X, sample_weight, id=False, types="numeric")
        options = {"rule": self.rule, "max_k": self.max_k, "round_edges": self.round_edges}
        self.breaks_ = [fit_column_breaks(column, table, self.n_classes, **options) for column in table.columns]
        self.bin_edges_ = [breaks.edges for breaks in self.breaks_]
        return self

    def transform(self, X: Data) -> Array:
        """Replace each value by its class.

        Args:
            X: Rows with the fitted columns.

        Returns:
            The classes as floats, in the shape of X, with NaN for a missing value.
        """
        columns = build_raw_table(open_source(self._validate_input(X, reset=False))).columns
        return _stack_labels(
            [breaks.predict(column.as_kind("numeric").values) for breaks, column in zip(self.breaks_, columns)]
        )

    def fit_transform(self, X: Data, y: object = None, sample_weight: Weights = None) -> Array:
        """Find each column's breaks, and replace each value by its class.

        Args:
            X: An array or a table of numbers.
            y: Ignored.
            sample_weight: Row weights.

        Returns:
            The same as `transform`.
        """
        return _stack_labels([breaks.labels for breaks in self.fit(X, y, sample_weight).breaks_])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Ordinator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """Replace numbers, categories or both by the rows' coordinates on the leading axes. See `klados.ordinate`.

    Args:
        n_components: The number of axes to keep. If None, at most 5.
        method: `"pca"`, `"ca"`, `"mca"`, `"famd"` or `"pcoa"`. By default, inferred from the columns and the metric.
        metric: For PCoA: a name, a custom function of two rows, or `"precomputed"` for a square matrix.
        standardize: Divide each number by its column's standard deviation, in PCA and FAMD.
        missing: `"skip"` excludes a missing category from the axes, and `"level"` treats it as a separate level. A
            missing number is replaced by its column's mean.
        exclude: Maps a column to the levels to exclude from the axes, as in specific MCA.
        rare: Also exclude each level that has less than this fraction of the total row weight.
        column_weights: A weight for each column, or a mapping from column names to weights.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.

    Attributes:
        ordination_: The full result.
        explained_variance_: The eigenvalues of the kept axes, with the row weights normalized to sum to 1.
        explained_variance_ratio_: Their fractions of the total inertia.

    Examples:
        >>> from klados.estimators import Ordinator
        >>> Ordinator(1).fit_transform([["a", "x"], ["a", "x"], ["b", "y"], ["b", "y"]]).round(2).ravel()
        array([ 1.,  1., -1., -1.])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: str | None = None,
        metric: MetricArgument | None = None,
        standardize: bool = True,
        missing: str = "level",
        exclude: Mapping[ColumnName, object] | None = None,
        rare: float = 0.0,
        column_weights: Weights = None,
        types: Types = None,
        center_ratings: bool = False,
    ):
        self.n_components = n_components
        self.method = method
        self.metric = metric
        self.standardize = standardize
        self.missing = missing
        self.exclude = exclude
        self.rare = rare
        self.column_weights = column_weights
        self.types = types
        self.center_ratings = center_ratings

    def fit(self, X: Data, y: object = None, sample_weight: Weights = None) -> Self:
        """Find the axes.

        Args:
            X: An array, a sparse matrix or a table or, with the metric `"precomputed"`, a square matrix.
            y: Ignored.
            sample_weight: Row weights. An integer weight is equivalent to repeating its row.

        Returns:
            The fitted estimator.
        """
        options = self.get_params()
        n_axes = options.pop("n_components")
        if self.metric == "precomputed":
            data: Dissimilarity | Table = Dissimilarity.from_square(self._validate_input(X, reset=True))
            options |= {"metric": None, "weights": sample_weight}
        else:
            data = self._prepare_table(X, sample_weight, types=self.types)
        if data.rows.count == 1:
            raise InputError("n_samples=1 has no axes. Pass at least 2 rows as X.")
        self.ordination_ = axes = ordinate(data, n_axes, **options)
        self.explained_variance_ = axes.eigenvalues[: axes.n_axes].copy()
        self.explained_variance_ratio_ = axes.shares[: axes.n_axes]
        self._n_features_out = axes.n_axes
        return self

    def fit_transform(self, X: Data, y: object = None, sample_weight: Weights = None) -> Array:
        """Find the axes, and the rows' coordinates on them.

        Args:
            X: An array or a table or, with the metric `"precomputed"`, a square matrix.
            y: Ignored.
            sample_weight: Row weights. An integer weight is equivalent to repeating its row.

        Returns:
            The coordinates, with shape (rows, axes).
        """
        return np.nan_to_num(self.fit(X, y, sample_weight).ordination_.coordinates)

    def transform(self, X: Data) -> Array:
        """Project rows onto the axes. A row with no usable values is put at 0, since few estimators accept NaN.

        Args:
            X: Rows with the fitted columns or, with the metric `"precomputed"`, their dissimilarities to the fitted
                rows.

        Returns:
            The coordinates, with shape (rows, axes).
        """
        rows = self._validate_input(X, reset=False)
        return np.nan_to_num(self.ordination_.transform(rows))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = not tags.input_tags.pairwise
        return tags
