"""A drop-in replacement for the `linkage` function of SciPy and fastcluster."""

import warnings

import numpy as np
lazy from scipy.cluster.hierarchy import ClusterWarning
lazy from scipy.spatial.distance import pdist

from klados.core.dataset import PrecomputedDataset, StrictTableDataset
from klados.core.dissimilarity import Dissimilarity
from klados.data.adapters.sources import Data, open_source
from klados.data.adapters.sparse import is_sparse
from klados.data.table import build_raw_table, build_sparse_table
from klados.distance.metric_options import MetricArgument
from klados.errors import InputError
from klados.methods.hierarchy.agglomerate import agglomerate
from klados.runtime.arrays import Array

_EUCLIDEAN_METHODS = ("ward", "centroid", "median")
_METHODS = ("single", "complete", "average", "weighted", *_EUCLIDEAN_METHODS)
# These metrics equal SciPy's on numeric and on boolean data respectively. All others are computed by `pdist`.
_NUMERIC_METRICS = (
    *("euclidean", "sqeuclidean", "seuclidean", "mahalanobis", "cityblock", "chebyshev"),
    *("minkowski", "canberra", "cosine", "correlation", "hamming"),
)
_BOOLEAN_METRICS = ("jaccard", "rogerstanimoto", "russellrao", "yule")


def _warn_if_distance_matrix(data: Array) -> None:
    is_square = data.shape[0] == data.shape[1]
    if is_square and np.allclose(np.diagonal(data), 0) and np.all(data >= 0) and np.allclose(data, data.T):
        warnings.warn("The observations look suspiciously like an uncondensed distance matrix.", ClusterWarning, 4)


def _validate_metric(method: str, metric: object) -> None:
    if method in _EUCLIDEAN_METHODS and metric != "euclidean":
        raise InputError(f"method={method!r} requires the distance metric to be euclidean, got metric={metric!r}.")


def _convert_input(y: Data, metric: MetricArgument) -> Array:
    """Return `y` as float64, unless it is a condensed float32 vector or boolean observations for a boolean metric."""
    data = np.asarray(y)
    if data.ndim not in (1, 2) or len(data) < data.ndim:
        raise InputError(
            f"y must be a condensed distance vector, or a table of at least two observations, got shape {data.shape}."
        )
    is_boolean = data.dtype == bool and data.ndim == 2 and metric in _BOOLEAN_METRICS
    is_condensed_float32 = data.ndim == 1 and data.dtype == np.float32
    return data if is_boolean or is_condensed_float32 else data.astype(np.float64, copy=False)


def _precompute_distances(data: Array, method: str, metric: MetricArgument) -> Dissimilarity | None:
    """Return the distances for the result of `_convert_input`, or None if `agglomerate` can compute them itself."""
    if data.ndim == 1:
        return Dissimilarity.from_condensed(data)
    _validate_metric(method, metric)
    _warn_if_distance_matrix(data)
    if data.dtype == bool or (metric in _NUMERIC_METRICS and not np.isnan(data).any()):
        return None
    return Dissimilarity.from_condensed(pdist(data, metric))


def linkage(
    y: Data,
    method: str = "single",
    metric: MetricArgument = "euclidean",
    optimal_ordering: bool = False,
    preserve_input: bool = True,
) -> Array:
    """Build a tree as SciPy's `linkage` does. Ties may break differently.

    Args:
        y: A condensed vector of distances, or observations in rows, which may be a sparse matrix.
        method: `single`, `complete`, `average`, `weighted`, `ward`, `centroid` or `median`.
        metric: Any metric that SciPy's `pdist` accepts.
        optimal_ordering: Whether to reorder the leaves to minimize the distances between adjacent ones.
        preserve_input: Ignored, since `y` is never modified.

    Returns:
        SciPy's linkage matrix.

    Examples:
        >>> from klados.compat import linkage
        >>> linkage([[0], [2], [7]])
        array([[0., 1., 2., 2.],
               [2., 3., 5., 3.]])
    """
    if method not in _METHODS:
        raise InputError(f"Invalid method: {method}. Choose from {', '.join(_METHODS)}.")
    if is_sparse(y):
        _validate_metric(method, metric)
        tree = agglomerate(StrictTableDataset(build_sparse_table(y)), method, metric=metric)
        return (tree.optimal_order() if optimal_ordering else tree).to_scipy()
    data = _convert_input(y, metric)
    distances = _precompute_distances(data, method, metric)
    if distances is None:  # plain_table skips the inference of column kinds and roles
        tree = agglomerate(StrictTableDataset(build_raw_table(open_source(data))), method, metric=metric)
    else:
        tree = agglomerate(PrecomputedDataset(distances, needs_landmarks=False), method)
    return (tree.optimal_order(distances) if optimal_ordering else tree).to_scipy()
