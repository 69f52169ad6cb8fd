"""The estimators for k-modes and k-prototypes."""

from collections.abc import Callable
from functools import partial
from typing import Self

from sklearn.utils import Tags

from klados.data.adapters.sources import Data
from klados.data.inference.selection import Types
from klados.data.table import Table
from klados.data.transform_selection import Transforms
from klados.data.weights import Weights, validate_sample_weight
from klados.estimators.base import (
    Clusterer,
    RandomStateArgument,
    fit_with_k_fallback,
    resolve_seed,
    stack_columns,
    validate_row_count,
)
from klados.methods.breaks.binning import apply_breaks, fit_continuous_breaks
from klados.methods.prototypes.kmodes import kmodes, kprototypes
from klados.methods.prototypes.result import Prototypes
from klados.runtime.arrays import Array


class _PrototypeClusterer(Clusterer):
    """The base class of `KModes` and `KPrototypes`."""

    def _fit_model(self, function: Callable[..., Prototypes], table: Table, *extra_option_names: str) -> Self:
        validate_row_count(table.rows.count, self.n_clusters)
        option_names = ("missing", "init", "algorithm", "n_init", "max_iter", "column_weights", *extra_option_names)
        options = {name: getattr(self, name) for name in option_names}
        options |= {"seed": resolve_seed(self.random_state), "weight_kind": self.weight_kind}
        model = fit_with_k_fallback(self.n_clusters, lambda k: function(table, k, **options))
        self.model_ = model if table.weights is None else model.renumber_by_size(model.statistics.cluster_weights)
        self._store_labels(self.model_)
        self.cost_, self.n_iter_ = model.cost, model.passes
        self.cluster_centers_ = stack_columns(
            model.model.decode_centers(self.model_.encoded_centers, self.model_.statistics).values()
        )
        return self

    def _compute_dissimilarities(self, rows: Data) -> Array:
        costs: Array = self.model_.transform(rows)
        return costs

    def predict(self, X: Data) -> Array:
        """Assign each row to the cluster of its nearest centre.

        Args:
            X: Rows with the fitted columns.

        Returns:
            The cluster label of each row, or −1 if it has only missing values and unseen levels.
        """
        rows = self._validate_input(X, reset=False)
        labels: Array = self.model_.predict(rows)
        return labels

    def score(self, X: Data, y: object = None, sample_weight: Weights = None) -> float:
        """Score the fit of the centres to `X`. Higher is better.

        Args:
            X: Rows with the fitted columns.
            y: Ignored.
            sample_weight: Row weights. An integer weight is equivalent to repeating its row.

        Returns:
            The negated weighted cost of the rows at their nearest centres.
        """
        rows = self._validate_input(X, reset=False)
        return -float(self.model_.costs_of(rows) @ validate_sample_weight(sample_weight, X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class KModes(_PrototypeClusterer):
    """k-modes, with clusters numbered by descending weight. See `klados.kmodes`.

    Continuous values rarely match, so a column with non-integer values and over 20 distinct ones is first binned into
    `n_bins` natural breaks. With `n_bins=None` every value is a level.

    Args:
        n_clusters: The number of clusters. If None, it is selected automatically.
        missing: `"skip"` ignores a missing category, and `"level"` treats it as a separate level.
        init: `"k-means++"` (the default), `"first"`, `"random"`, `"huang"`, `"cao"`, or a table of centres.
        algorithm: `"transfers"` (batch passes, then single-row transfers), `"batch"`, or `"online"`.
        n_init: The number of starts. If this and `init` are None, ten starts are followed by a swap search.
        max_iter: The maximum number of passes over the rows, for each start.
        column_weights: A weight for each column, or a mapping from column names to weights.
        n_bins: The number of bins for a continuous column.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.
        weight_kind: Whether `sample_weight` holds `"frequency"` or `"survey"` weights. By default, inferred.
        random_state: A seed or a `RandomState`. The same seed gives the same labels. None uses a random seed.

    Attributes:
        labels_: The cluster label of each row.
        cluster_centers_: The modes.
        cost_: The weighted number of mismatches.
        model_: The full result.
        breaks_: The `Breaks` of the binned columns, by column index.

    Examples:
        >>> from klados.estimators import KModes
        >>> KModes(2).fit([["a", "x"], ["a", "x"], ["b", "y"]]).cluster_centers_.tolist()
        [['a', 'x'], ['b', 'y']]
    """

    def __init__(
        self,
        n_clusters: int | None = 8,
        *,
        missing: str = "skip",
        init: Data = None,
        algorithm: str = "transfers",
        n_init: int | None = None,
        max_iter: int = 1000,
        column_weights: Weights = None,
        n_bins: int | None = 3,
        types: Types = None,
        center_ratings: bool = False,
        weight_kind: str | None = None,
        random_state: RandomStateArgument = 0,
    ):
        self.n_clusters = n_clusters
        self.missing = missing
        self.init = init
        self.algorithm = algorithm
        self.n_init = n_init
        self.max_iter = max_iter
        self.column_weights = column_weights
        self.n_bins = n_bins
        self.types = types
        self.center_ratings = center_ratings
        self.weight_kind = weight_kind
        self.random_state = random_state

    def fit(self, X: Data, y: object = None, sample_weight: Weights = None) -> Self:
        """Find the modes.

        Args:
            X: An array or a table.
            y: Ignored.
            sample_weight: Row weights. An integer weight is equivalent to repeating its row.

        Returns:
            The fitted estimator.
        """
        table = self._prepare_table(X, sample_weight, types=self.types)
        self.breaks_ = fit_continuous_breaks(table, self.n_bins, self.types)
        return self._fit_model(partial(kmodes, n_bins=None), apply_breaks(table, self.breaks_))


class KPrototypes(_PrototypeClusterer):
    """k-prototypes, with clusters numbered by descending weight. See `klados.kprototypes`.

    Args:
        n_clusters: The number of clusters. If None, it is selected automatically.
        gamma: The cost of a mismatch. By default 1, or `"balanced"` without `standardize`.
        standardize: Divide each numeric column by its standard deviation, so that its unit does not matter.
        transforms: `"auto"`, None, `"log"`, `"log1p"`, `"rank"`, or a mapping from column names to these.
        spherical: For a sparse matrix: whether only the cosine matters. By default True for counts and TF-IDF.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.
        weight_kind: Whether `sample_weight` holds `"frequency"` or `"survey"` weights. By default, inferred.
        missing: `"skip"` ignores a missing category, and `"level"` treats it as a separate level.
        init: `"k-means++"` (the default), `"first"`, `"random"`, `"huang"`, `"cao"`, or a table of centres.
            `"coreset"` ranks the starts of `"k-means++"` on a weighted sample, which is faster on a large table.
        algorithm: `"transfers"` (batch passes, then single-row transfers), `"batch"`, or `"online"`.
        n_init: The number of starts. If this and `init` are None, ten starts are followed by a swap search.
        max_iter: The maximum number of passes over the rows, for each start.
        column_weights: A weight for each column, or a mapping from column names to weights.
        random_state: A seed or a `RandomState`. The same seed gives the same labels. None uses a random seed.

    Attributes:
        labels_: The cluster label of each row.
        cluster_centers_: The means and modes.
        cost_: The weighted sum of the rows' costs at their centres.
        model_: The full result.

    Examples:
        >>> from klados.estimators import KPrototypes
        >>> KPrototypes(2).fit_predict([[1, "a"], [3, "a"], [20, "b"]])
        array([0, 0, 1])
    """

    def __init__(
        self,
        n_clusters: int | None = 8,
        *,
        gamma: float | str | None = None,
        standardize: bool = True,
        transforms: Transforms = "auto",
        spherical: bool | None = None,
        types: Types = None,
        center_ratings: bool = False,
        weight_kind: str | None = None,
        missing: str = "skip",
        init: Data = None,
        algorithm: str = "transfers",
        n_init: int | None = None,
        max_iter: int = 1000,
        column_weights: Weights = None,
        random_state: RandomStateArgument = 0,
    ):
        self.n_clusters = n_clusters
        self.gamma = gamma
        self.standardize = standardize
        self.transforms = transforms
        self.spherical = spherical
        self.types = types
        self.center_ratings = center_ratings
        self.weight_kind = weight_kind
        self.missing = missing
        self.init, self.algorithm, self.n_init, self.max_iter = init, algorithm, n_init, max_iter
        self.column_weights, self.random_state = column_weights, random_state

    def fit(self, X: Data, y: object = None, sample_weight: Weights = None) -> Self:
        """Find the means and modes.

        Args:
            X: An array, a sparse matrix or a table.
            y: Ignored.
            sample_weight: Row weights. An integer weight is equivalent to repeating its row.

        Returns:
            The fitted estimator.
        """
        table = self._prepare_table(X, sample_weight, types=self.types)
        return self._fit_model(kprototypes, table, "gamma", "standardize", "transforms", "spherical")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
