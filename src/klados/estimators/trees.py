"""The estimator for hierarchical clustering."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_memory

from klados.core.dissimilarity import Dissimilarity
from klados.data.adapters.sources import Data
from klados.data.inference.selection import Types
from klados.data.spatial.graphs import Connectivity, convert_connectivity
from klados.data.table import Table
from klados.data.transform_selection import Transforms
from klados.data.weights import Weights
from klados.distance.metric_options import MetricArgument
from klados.errors import InputError, is_real, validate_integer
from klados.estimators.base import MetricClusterer, validate_row_count
from klados.estimators.tree_conventions import compute_leaf_labels, find_island_links, resolve_matrix_metric
from klados.evaluation.validity import silhouette
from klados.methods.hierarchy.agglomerate import EDGE_LINKAGES, agglomerate
from klados.methods.hierarchy.cut import Cut
from klados.methods.hierarchy.cut_classifier import select_predictor_leaves
from klados.methods.hierarchy.size_weights import create_input_reference
from klados.methods.hierarchy.tree import Tree
from klados.runtime.arrays import Array

# With compute_full_tree="auto", scikit-learn stops early if n_clusters reaches both of these bounds.
_MIN_PARTIAL_TREE_K, _MIN_PARTIAL_TREE_K_PER_ROW = 100, 0.02


class Agglomerative(MetricClusterer):
    """Hierarchical clustering, as scikit-learn's `AgglomerativeClustering`. See `klados.agglomerate`.

    Args:
        n_clusters: The number of clusters. If this and `distance_threshold` are None, it is selected automatically.
        linkage: A name, such as `"ward"` or `"average"`, or a custom function.
        metric: A name, a function of two rows, a function of X that returns a square matrix, `"precomputed"` for such
            a matrix, or `"auto"` for the default of `klados.agglomerate`. None means Euclidean for numbers, with
            any missing ones imputed, and otherwise `"auto"`.
        memory: A directory or a `joblib.Memory` that caches the tree, for fits that differ only in the cut.
        connectivity: The neighbour graph, as for `klados.agglomerate`, or a function that builds it from X. Only
            neighbours merge. Separate connected components are linked at their nearest rows, with a warning.
        compute_full_tree: With `connectivity`, False limits `children_` and `distances_` to the merges below the cut.
            `"auto"` does so if `n_clusters` is at least 100 and 2% of the rows. `tree_` is always complete.
        distance_threshold: Undo as many of the last merges as there are at or above this height. It requires
            `n_clusters=None`.
        compute_distances: Set `distances_` even without `distance_threshold`.
        min_samples: For `"density"` and `"genie"`, as in `klados.agglomerate`.
        gini_threshold: For `"genie"`, as in `klados.agglomerate`.
        min_cluster_size: Cut a density tree as scikit-learn's `HDBSCAN` does, with −1 for noise. It requires
            `n_clusters=None`.
        min_size: The minimum number of rows in a cluster, or its minimum total of `size_weights`, as in `Tree.cut`.
        size_weights: A size for each row, or the name of a column of X, which is then not clustered on. With
            `connectivity` and `n_clusters=None`, there are as many regions as can be found (max-p).
        transforms: `"auto"`, None, `"log"`, `"log1p"`, `"rank"`, or a mapping from column names to these.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.
        weight_kind: Whether `sample_weight` holds `"frequency"` or `"survey"` weights. By default, inferred.
        metric_params: The metric's parameters, such as `p` for Minkowski.

    Attributes:
        labels_: The cluster label of each row, or −1 if it is noise or has no usable values.
        n_clusters_: The number of clusters.
        n_leaves_: The number of rows in the tree. Leaf i is row `tree_.leaf_rows[i]`.
        n_connected_components_: The number of connected components of `connectivity`, or 1 without it.
        children_: The two nodes of each merge. Merge i makes node `n_leaves_ + i`.
        distances_: The height of each merge, if `distance_threshold` or `compute_distances` is set.
        tree_: The `Tree`.
        cut_: The `Cut`.

    Examples:
        >>> from klados.estimators import Agglomerative
        >>> Agglomerative(2).fit_predict([[0], [1], [8], [10]])
        array([1, 1, 0, 0])
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        linkage: str | Callable[..., float] = "ward",
        metric: MetricArgument | None = None,
        memory: object = None,
        connectivity: Connectivity = None,
        compute_full_tree: bool | Literal["auto"] = "auto",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        min_samples: int | None = None,
        gini_threshold: float | None = None,
        min_cluster_size: int | None = None,
        min_size: float = 1,
        size_weights: Weights = None,
        transforms: Transforms = "auto",
        types: Types = None,
        center_ratings: bool = False,
        weight_kind: str | None = None,
        metric_params: dict[str, object] | None = None,
    ):
        self.n_clusters = n_clusters
        self.linkage = linkage
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.min_samples = min_samples
        self.gini_threshold = gini_threshold
        self.min_cluster_size = min_cluster_size
        self.min_size = min_size
        self.size_weights = size_weights
        self.transforms = transforms
        self.types = types
        self.center_ratings = center_ratings
        self.weight_kind = weight_kind
        self.metric_params = metric_params

    def fit(self, X: Data, y: object = None, sample_weight: Weights = None) -> Self:
        """Build the tree, and cut it.

        Args:
            X: An array or a table or, with the metric `"precomputed"`, a square matrix.
            y: Ignored.
            sample_weight: Row weights. An integer weight is equivalent to repeating its row.

        Returns:
            The fitted estimator.
        """
        self._validate_cut_parameters()
        data = self._prepare_tree_input(X, sample_weight)
        tree, self.n_connected_components_ = self._build_tree(X, data)
        self.tree_, self.n_leaves_ = tree.sorted(), len(tree)
        validate_row_count(len(tree), self.n_clusters)
        is_full_tree = self._reports_full_tree()
        self.cut_ = self._cut_tree(self.tree_, X, data if isinstance(data, Dissimilarity) else None, is_full_tree)
        self._store_labels(self.cut_)
        merge_count = len(tree) - (1 if is_full_tree else self.cut_.k)
        self.children_ = np.sort(tree.children[:merge_count])
        if self.compute_distances or self.distance_threshold is not None:
            self.distances_ = tree.heights[:merge_count].copy()
        elif hasattr(self, "distances_"):  # from an earlier fit
            del self.distances_
        return self

    @property
    def _size_column(self) -> str | None:
        return self.size_weights if isinstance(self.size_weights, str) else None

    @property
    def _has_min_size(self) -> bool:
        return self.min_size != 1 or self.size_weights is not None

    def _cut_tree(self, tree: Tree, X: Data, matrix: Dissimilarity | None, is_full_tree: bool) -> Cut:
        if self._has_min_size:
            return replace(tree, input_reference=create_input_reference(X)).cut(
                k=self.n_clusters,
                min_size=self.min_size,
                size_weights=self.size_weights,
                dissimilarity=matrix,
            )
        if self.min_cluster_size is not None:
            return tree.cut_density(validate_integer("min_cluster_size", self.min_cluster_size, 2))
        if self.distance_threshold is not None:
            # Unlike `Tree.cut`, this also counts the low merges that follow an inversion.
            k = 1 + int(np.count_nonzero(tree.heights >= self.distance_threshold))
        elif tree.spanning_tree is not None:
            return tree.cut(k=self.n_clusters)
        else:
            k = len(tree) - tree.resolve_level(k=self.n_clusters)
        return Cut.from_labels(tree, compute_leaf_labels(tree, k, is_full_tree))

    def _validate_cut_parameters(self) -> None:
        if self._has_min_size and (self.min_cluster_size, self.distance_threshold) != (None, None):
            raise InputError(
                "min_size and size_weights cannot be combined with min_cluster_size or distance_threshold. "
                "Set the last two to None."
            )
        if self.min_cluster_size is not None and (self.n_clusters, self.distance_threshold) != (None, None):
            raise InputError(
                f"min_cluster_size={self.min_cluster_size} selects the number of clusters. "
                "Set n_clusters and distance_threshold to None."
            )
        if self.compute_full_tree not in ("auto", True, False):
            raise InputError(f"compute_full_tree must be 'auto', True or False, not {self.compute_full_tree!r}.")
        if (threshold := self.distance_threshold) is None:
            return
        if not (is_real(threshold) and threshold >= 0):
            raise InputError(f"distance_threshold must be a number of 0 or more, not {threshold!r}.")
        if self.n_clusters is not None:
            raise InputError(
                f"Exactly one of n_clusters={self.n_clusters} and distance_threshold={threshold} can be used. "
                "Set the other to None."
            )
        if not self.compute_full_tree:
            raise InputError("compute_full_tree must be True if distance_threshold is set. Pass True or 'auto'.")

    def _reports_full_tree(self) -> bool:
        if self.connectivity is None or self.n_clusters is None:
            return True
        if self.compute_full_tree == "auto":
            return self.n_clusters < max(_MIN_PARTIAL_TREE_K, _MIN_PARTIAL_TREE_K_PER_ROW * self.n_leaves_)
        return bool(self.compute_full_tree)

    def _prepare_tree_input(self, X: Data, sample_weight: Weights) -> Table | Dissimilarity:
        if (matrix_metric := resolve_matrix_metric(self.metric)) is None:
            data, self._fit_options = self._prepare_fit_input(X, sample_weight, self._size_column)
        else:
            self._fitted_rows = np.array(self._validate_input(X, reset=True))
            matrix = matrix_metric(self._fitted_rows, **(self.metric_params or {}))
            data, self._fit_options = self._prepare_matrix(matrix, sample_weight)
        return data

    def _build_tree(self, X: Data, data: Table | Dissimilarity) -> tuple[Tree, int]:
        """Return a tree with one island, and the number of connected components of `connectivity`."""
        options = {**self._fit_options, "min_samples": self.min_samples, "gini_threshold": self.gini_threshold}
        options["weight_kind"] = self.weight_kind
        build = partial(check_memory(self.memory).cache(_agglomerate_rows), data, self.linkage, options)
        if self.connectivity is None:
            return build(None), 1
        graph = self.connectivity(X) if callable(self.connectivity) else self.connectivity
        edges = convert_connectivity(graph, X, data.rows)
        if (tree := build(edges)).islands == 1:
            return tree, 1
        message = (
            f"The number of connected components of connectivity is {tree.islands} > 1. "
            "Completing it to avoid stopping the tree early. To keep them separate, use klados.agglomerate."
        )
        warnings.warn(message, stacklevel=3)
        links = find_island_links(tree, tree.get_space(data if isinstance(data, Dissimilarity) else None))
        return build(np.vstack([edges, links])), tree.islands

    def _compute_row_dissimilarities(self, rows: Data) -> Array | None:
        """Return the dissimilarities from `rows` to the fitted rows, or None if the tree has its own metric."""
        if (matrix_metric := resolve_matrix_metric(self.metric)) is None:
            return np.asarray(rows, float) if self.metric == "precomputed" else None
        matrix = matrix_metric(np.vstack([self._fitted_rows, rows]), **(self.metric_params or {}))
        return np.asarray(matrix)[self.n_leaves_ :, : self.n_leaves_]

    def _compute_dissimilarities(self, rows: Data) -> Array:
        if (matrix := self._compute_row_dissimilarities(rows)) is None:
            return self.cut_.transform(rows)
        leaves = select_predictor_leaves(self.tree_, self.labels_)
        starts = np.searchsorted(self.labels_[leaves], np.arange(self.n_clusters_))
        return np.minimum.reduceat(matrix[:, leaves], starts, axis=1)

    def predict(self, X: Data) -> Array:
        """Assign each row to a fitted cluster, as `Cut.predict` does or, if precomputed, by its nearest fitted row.

        Args:
            X: Rows with the fitted columns or, with the metric `"precomputed"`, their dissimilarities to the fitted
                rows.

        Returns:
            The cluster label of each row.
        """
        rows = self._validate_input(X, reset=False)
        if self.tree_.fitted_metric is not None:
            return self.cut_.predict(rows)
        labels: Array = self._compute_dissimilarities(rows).argmin(axis=1)
        return labels

    def score(self, X: Data, y: object = None) -> float:
        """Score the separation of the predicted clusters of `X`. Higher is better.

        Args:
            X: Rows with the fitted columns.
            y: Ignored.

        Returns:
            The mean silhouette of the predicted labels, or 0 if they are all the same.
        """
        labels = self.predict(X)
        if len(np.unique(labels[labels >= 0])) < 2:
            return 0.0
        if (matrix_metric := resolve_matrix_metric(self.metric)) is not None:
            matrix = matrix_metric(np.asarray(X), **(self.metric_params or {}))
            return float(silhouette(Dissimilarity.from_square(matrix), labels).mean())
        if self.tree_.fitted_metric is None:
            raise InputError("score needs the rows' features, which metric='precomputed' lacks. Use klados.silhouette.")
        selection: dict[str, Any] = {
            "ignore": self._size_column,
            "types": self.types,
            "center_ratings": self.center_ratings,
        }
        return float(np.nanmean(silhouette(X, labels, **selection, **self._fit_options)))


def _agglomerate_rows(
    data: Data, linkage: str | Callable[..., float], options: dict[str, Any], edges: Array | None
) -> Tree:
    edges_only = edges is not None and linkage in EDGE_LINKAGES
    return agglomerate(data, linkage, connectivity=edges, edges_only=edges_only, **options)
