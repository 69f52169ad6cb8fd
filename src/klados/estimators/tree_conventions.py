"""The conventions in which scikit-learn's trees differ from `Tree`: label order, islands and matrix-valued metrics."""

import inspect
from collections.abc import Callable
from functools import partial
from heapq import heappush, heappushpop

import numpy as np
from sklearn.metrics import pairwise_distances

from klados.distance.metric_options import MetricArgument
from klados.distance.spaces.base import Space
from klados.methods.hierarchy import structure
from klados.methods.hierarchy.tree import Tree
from klados.runtime.arrays import Array

type MatrixMetric = Callable[[Array], Array]  # maps rows to the square matrix of their dissimilarities

_SCIKIT_LEARN_METRICS = ("haversine", "nan_euclidean")  # the names that have no entry in `METRICS`


def resolve_matrix_metric(metric: MetricArgument | None) -> MatrixMetric | None:
    """Return `metric` as a function of all rows, or None if `agglomerate` accepts it."""
    if not callable(metric):
        return partial(pairwise_distances, metric=metric) if metric in _SCIKIT_LEARN_METRICS else None
    try:
        parameters = inspect.signature(metric).parameters.values()
    except ValueError:  # a built-in function may have no signature
        return None
    required_count = sum(
        parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters
    )
    is_variadic = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
    return metric if required_count == 1 and not is_variadic else None  # type: ignore[return-value]


def compute_leaf_labels(tree: Tree, k: int, is_full_tree: bool) -> Array:
    """Return each leaf's cluster among `k`, numbered as scikit-learn does for a full or a partial tree."""
    level = len(tree) - k
    roots = structure.find_cluster_roots(tree.children, tree.layout, level)
    numbered_roots = _order_roots_by_heap(tree, level) if is_full_tree else np.sort(roots)
    label_by_node = np.empty(2 * len(tree), np.int64)
    label_by_node[numbered_roots] = np.arange(k)
    labels: Array = label_by_node[roots][structure.compute_level_labels(tree.layout, level)]
    return labels


def _order_roots_by_heap(tree: Tree, level: int) -> Array:
    """Return the cluster roots at `level`, in the array order of the max-heap with which scikit-learn finds them."""
    heap = [-(2 * len(tree) - 2)]  # the root
    for lower, higher in np.sort(tree.children[level:][::-1]).tolist():
        heappush(heap, -lower)
        heappushpop(heap, -higher)
    return -np.array(heap)


def find_island_links(tree: Tree, space: Space) -> Array:
    """Return the nearest pair of rows between each two islands of `tree`, whose leaves are `space`."""
    labels = structure.compute_level_labels(tree.layout, len(tree) - tree.islands)
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(tree.islands + 1))
    links = []
    for island in range(1, tree.islands):
        members, others = order[starts[island] : starts[island + 1]], order[: starts[island]]
        blocks = space.take(members).map_blocks("Linking the islands", space.take(others), _find_row_minima)
        nearest, distances = map(np.concatenate, zip(*blocks))
        closest = np.lexsort([distances, labels[others]])[starts[:island]]
        links.append(np.column_stack([others[closest], members[nearest[closest]]]))
    rows: Array = tree.leaf_rows[np.vstack(links)]
    return rows


def _find_row_minima(_: slice, block: Array) -> tuple[Array, Array]:
    return block.argmin(axis=1), block.min(axis=1)
