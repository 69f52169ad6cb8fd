"""Build the classifier with which a cut labels new rows, from the leaves of its tree."""

from dataclasses import replace
from typing import Literal

import numpy as np

from klados.core.nearest_center import NearestCenterClassifier
from klados.distance.fitted_metric import Metric
from klados.errors import InputError
from klados.methods.hierarchy import structure
from klados.methods.hierarchy.centers import (
    compute_cluster_centers,
)
from klados.methods.hierarchy.density.reordering import balance_tree
from klados.methods.hierarchy.prediction import fit_classifier
from klados.runtime.arrays import Array
lazy from klados.methods.hierarchy.tree import Tree

CenterKind = Literal["classes", "centers", "rows", "unweighted_classes"]  # the last is for file format 2
CENTER_KINDS: dict[str, CenterKind] = {
    "classes": "classes",
    "centers": "centers",
    "centres": "centers",
    "rows": "rows",
}


def require_metric(tree: Tree) -> Metric:
    if tree.fitted_metric is None:
        raise InputError("A tree of precomputed dissimilarities has no centres. Build it from the table.")
    return tree.fitted_metric


def order_rows_by_cluster(tree: Tree, labels: Array) -> Array:
    """Return the row indices by cluster, and in leaf order within each."""
    order: Array = tree.layout.order[np.argsort(labels[tree.layout.order], kind="stable")]
    return order


def get_default_classifier(tree: Tree, labels: Array) -> NearestCenterClassifier | None:
    """Return the classifier for `labels`, or None if the tree has neither its rows nor a saved classifier."""
    if tree.classifier is not None:
        cluster_of_class = np.empty(len(tree) - tree.pruned_level, np.int64)
        cluster_of_class[structure.compute_level_labels(tree.layout, tree.pruned_level)] = labels
        return replace(tree.classifier, clusters=cluster_of_class[tree.classifier.clusters])
    return build_classifier(tree, labels, tree.predicts_by) if tree.points is not None and labels.max() >= 0 else None


def select_predictor_leaves(tree: Tree, labels: Array) -> Array:
    """Return the leaves against which new rows are measured, by cluster and in leaf order within each."""
    order = order_rows_by_cluster(tree, labels)
    order = order[labels[order] >= 0]
    if tree.weights is not None:  # a row of weight 0 affects no centre, unless its cluster has no other rows
        cluster_weights = np.bincount(labels[order], tree.weights[order])
        order = order[(tree.weights[order] > 0) | (cluster_weights[labels[order]] == 0)]
    return order


def build_classifier(tree: Tree, labels: Array, by: CenterKind) -> NearestCenterClassifier:
    if by == "unweighted_classes":
        return build_classifier(replace(tree, weights=None), labels, "classes")
    tree = balance_tree(tree) if by == "classes" else tree
    metric, space, order = require_metric(tree), tree.get_space(), select_predictor_leaves(tree, labels)
    assigned_rows = np.sort(order)
    if by == "rows" or not isinstance(metric.name_or_function, str):  # a custom metric may be undefined for a mean
        return NearestCenterClassifier(space.points[assigned_rows], labels[assigned_rows])
    if by == "centers":
        weights = None if tree.weights is None else tree.weights[assigned_rows]
        centers = compute_cluster_centers(metric, space.take(assigned_rows), labels[assigned_rows], weights)
        return NearestCenterClassifier(centers, np.arange(labels.max() + 1))
    positions = tree.layout.start[order]
    merge_levels = structure.compute_merges_by_position(tree.layout)[positions] + (positions > 0)
    return fit_classifier(metric, space.points, labels, order, merge_levels, tree.weights)
