"""Select the number of clusters of a tree, and test whether the clusters of a cut are separated."""

import numpy as np

from klados.data.embedding import Embedding
from klados.distance.embedding import embed_space
from klados.errors import resolve_option, validate_integer
from klados.methods.hierarchy.density.cutting import compute_split_labels
from klados.methods.hierarchy.density.separation import (
    STRONG_GAIN,
    compute_density_gains,
    compute_genie_gains,
    has_contrasting_clusters,
    rank_cluster_counts,
)
from klados.methods.hierarchy.structure import compute_level_labels
from klados.model_selection import height_rules
from klados.model_selection.separation_test import compute_cut_height_ratio, has_separated_clusters
from klados.model_selection.suggestion import Suggestion, suggest_k_for_tree
from klados.runtime.arrays import Array
lazy from klados.methods.hierarchy.tree import Tree

_DEFAULT_MAX_K_FOR_HEIGHT_RULES = 10
_CONTRAST_CANDIDATE_COUNT = 4


def select_k_by_rule(tree: Tree, rule: str, max_k: int | None) -> int:
    """Return the k that `Tree.suggest_k` documents."""
    height_rule = resolve_option("rule", rule, height_rules.RULES)
    if height_rule is None:
        return (tree.suggestion if max_k is None else compute_suggestion(tree, validate_integer("max_k", max_k))).k
    max_k = validate_integer("max_k", _DEFAULT_MAX_K_FOR_HEIGHT_RULES if max_k is None else max_k)
    max_k = min(max_k, max(round(len(tree) / 2), 2))
    tree.require_level(max(len(tree) - max_k - 1, 0))
    return max(height_rule(tree.heights, tree.linkage, max_k) if tree.heights.max(initial=0) > 0 else 1, tree.islands)


def compute_suggestion(tree: Tree, max_k: int) -> Suggestion:
    """Return the suggestion of the `"auto"` rule, with k at least the number of islands."""
    tree.require_level(0)
    if tree.spanning_tree is not None:
        k, *others = rank_cluster_counts(compute_density_gains(tree, max_k))[:_CONTRAST_CANDIDATE_COUNT]
        return Suggestion(k, is_partition_separated(tree, compute_split_labels(tree, k)), tuple(others))
    embedding, rows = tree.embedded_sample or (None, np.empty(0, np.int64))
    weights = _get_weights(tree)
    suggestion = suggest_k_for_tree(tree.children, tree.heights, weights, tree.linkage, embedding, rows, max_k)
    if tree.linkage == "genie" and not suggestion.is_clear:  # that rule finds only convex clusters
        gains = compute_genie_gains(tree, max_k)
        k, *others = rank_cluster_counts(gains)[:_CONTRAST_CANDIDATE_COUNT]
        return Suggestion(k, k > 1 and bool(gains[: k - 1].min() >= STRONG_GAIN), tuple(others))
    alternative_ks = tuple(k for k in suggestion.others if k > tree.islands)
    if suggestion.k < tree.islands:
        return Suggestion(tree.islands, False, alternative_ks)
    return suggestion._replace(others=alternative_ks)


def embed_sample(tree: Tree) -> tuple[Embedding, Array] | None:
    """Return a Euclidean embedding of sampled rows and their indices, or None without points or landmarks."""
    if tree.embedding_source is not None:
        return tree.embedding_source.get()
    if tree.fitted_metric is None or tree.points is None:
        return None
    return embed_space(tree.fitted_metric, tree.get_space(), _get_weights(tree), tree.weight_kind)


def _is_suggested_cut(tree: Tree, labels: Array) -> bool:
    """Whether `labels` are those of the plain cut at the suggested k, which the suggestion has already tested."""
    return np.array_equal(labels, compute_level_labels(tree.layout, len(tree) - tree.suggestion.k))


def is_partition_separated(tree: Tree, labels: Array) -> bool:
    """Return True if the clusters in `labels`, one for each row of `tree`, pass the separation test."""
    k = int(labels.max()) + 1
    if k < 2:
        return False
    if tree.spanning_tree is not None:
        return has_contrasting_clusters(tree, labels) or (
            (sample := tree.embedded_sample) is not None and has_separated_clusters(sample[0], labels[sample[1]])
        )
    if tree.embedded_sample is None or _is_suggested_cut(tree, labels):
        return k == tree.suggestion.k and tree.suggestion.is_clear
    embedding, rows = tree.embedded_sample
    height_ratio = (
        compute_cut_height_ratio(tree.children, tree.heights, _get_weights(tree), k, len(rows))
        if tree.linkage == "single"
        else None
    )
    return has_separated_clusters(embedding, labels[rows], height_ratio)


def _get_weights(tree: Tree) -> Array:
    return np.ones(len(tree)) if tree.weights is None else tree.weights
