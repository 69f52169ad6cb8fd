"""The default rule for the number of clusters k.

While clusters still contain several true groups, each additional cluster reduces the cost by much, and afterwards by
little. A candidate k is therefore scored by its gain divided by the largest later gain, as in Krzanowski and Lai
(1988). Random ratios are smaller at larger k, so the logarithm of the ratio is multiplied by a weight that grows with
k.

Only the best few candidates and the small ones go through `separation_test`. The choice, in order of preference, is:

1. The supported candidate with the best sum of score and separated groups, excluding any that is coarser than a
   partition whose groups are all strongly separated.
2. A small k with a high score, since overlapping groups have no valley but still cause a drop in the gains.
3. A fallback k.

The last two are at most `MAX_FALLBACK_K`, and below half the number of observations. Methods with a cost curve
then prefer a smaller k to one that gives a few outliers their own cluster.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from klados.data.embedding import Embedding, scale_to_unit
from klados.model_selection.gain_rules import compute_gains
from klados.model_selection.height_rules import HEIGHT_TO_GAIN_EXPONENT, select_k_by_inertia
from klados.model_selection.segments import find_binned_partitions
from klados.model_selection.separation_test import SeparationResult, SeparationTest, is_significant_height_ratio
from klados.model_selection.splits import (
    TreeSplits,
    compute_drop_ratios,
    compute_height_ratios,
    compute_split_gains,
    find_top_splits,
)
from klados.runtime.arrays import Array

_CANDIDATE_COUNT = 4
_HEIGHT_CANDIDATE_COUNT = 2
_MAX_OUTLIER_CLUSTERS = 3
_MAX_ALTERNATIVES = 3
MAX_FALLBACK_K = 7
_MAX_SMALL_K = 10
_HIGH_SCORE = 1.5
_VERY_HIGH_SCORE = 4.0
_MAX_SCORE = 6.0
_DOMINANT_SCORE_RATIO = 1.5
_MAX_SCORE_DEFICIT = 3.0
_SCORE_WEIGHT = 3.0
_MAX_SMALL_CLUSTER_SIZE = 40
_MIN_GROUP_FRACTION = 0.9
_MIN_STRONG_COUNT = 3
_MAX_CHANCE_SEPARATED_COUNT = 8
_MIN_SEPARATED_FRACTION = 0.4
_MIN_WIDE_COORDINATE_COUNT = 20
_MAX_RATIO = 1e6  # duplicate rows give infinite ratios
_MIN_HEIGHT_RATIO_WITHOUT_ROWS = 3.0  # halving uniformly distributed rows divides Ward's height by √8


class Suggestion(NamedTuple):
    """A suggested number of clusters.

    Attributes:
        k: The suggested number.
        is_clear: Whether the partition into `k` clusters passes the separation test.
        others: Up to three other candidates, the best first.
    """

    k: int
    is_clear: bool
    others: tuple[int, ...]


_ONE_CLUSTER = Suggestion(1, False, ())


def get_max_fallback_k(observation_count: int) -> int:
    """Return the largest k to suggest for data with no groups, which is below half of `observation_count`."""
    return max(min(MAX_FALLBACK_K, (observation_count - 1) // 2), 2)


def suggest_k_for_tree(
    children: Array,
    heights: Array,
    weights: Array,
    linkage: str | None,
    embedding: Embedding | None,
    embedded_rows: Array,
    max_k: int,
) -> Suggestion:
    """Suggest the number of clusters at which to cut a tree.

    Args:
        children: The two nodes of each merge, numbered as in SciPy.
        heights: The height of each merge, in merge order.
        weights: The weight of every row of the tree.
        linkage: The name of the linkage, or None if it is unknown.
        embedding: The coordinates of `embedded_rows`, or None if only the heights are available.
        embedded_rows: The row indices in the tree of the rows of `embedding`.
        max_k: The largest k to suggest.
    """
    if max_k < 2 or not (heights > 0).any():
        return _ONE_CLUSTER
    row_count = int(np.count_nonzero(weights if embedding is None else embedding.weights))
    splits = find_top_splits(children, heights, weights, max_k, row_count)
    separation_test = None if embedding is None else SeparationTest(embedding)
    height_ratios = compute_height_ratios(splits)
    height_scores = _compute_scores(np.minimum(height_ratios, _MAX_RATIO) ** 2, splits.is_group_split, row_count, max_k)

    def score_gains(gains: Array) -> Array:
        ratios = compute_drop_ratios(gains, splits.is_group_split)
        return _compute_scores(ratios, splits.is_group_split, row_count, max_k)

    exponent = HEIGHT_TO_GAIN_EXPONENT.get(linkage)
    if exponent is not None:
        scores = score_gains(splits.heights**exponent)
    elif separation_test is not None:
        scores = score_gains(compute_split_gains(splits, separation_test.embedding, embedded_rows))
    else:
        scores = height_scores
    # Height ratios detect small and non-convex groups, whose gains are small.
    candidates = _select_candidates(scores) + _find_top_ks(height_scores, _HEIGHT_CANDIDATE_COUNT)
    if linkage == "single":
        # Single linkage splits an elongated group into pieces with large gains and valleys, so use only the heights.
        scores = _truncate_scores(height_scores, height_ratios, splits)
        candidates = [k for k in candidates if k - 2 < len(scores)] + _find_top_ks(scores, _CANDIDATE_COUNT)

    def evaluate_k(k: int) -> SeparationResult:
        if separation_test is None:
            return _evaluate_by_heights(splits, height_ratios[k - 2], k)
        return separation_test.evaluate_partition(
            splits.compute_labels(k, embedded_rows), height_ratios[k - 2] if linkage == "single" else None
        )

    max_fallback_k = min(max_k, get_max_fallback_k(row_count))

    def get_fallback_k() -> int:
        if exponent is None:
            small_k = _find_best_small_k(scores, max_fallback_k)
        else:
            small_k = select_k_by_inertia(heights, linkage, max_fallback_k)
        return max(small_k, _find_first_group_cut(splits, max_fallback_k))

    return _select_k(candidates, scores, cache(evaluate_k), get_fallback_k, row_count, _is_wide(embedding))


def suggest_k_from_costs(
    costs: Array, get_labels: Callable[[int], Array], embedding: Embedding, max_k: int
) -> Suggestion:
    """Suggest a number of clusters from the costs of the best partitions.

    Args:
        costs: The costs for k = 1, 2, ..., up to `max_k` + 1 or the number of distinct rows.
        get_labels: Returns the labels of the rows of `embedding` for one k. It is called for few k, once each.
        embedding: The rows.
        max_k: The largest k to suggest.
    """
    return _suggest_from_costs(costs, get_labels, SeparationTest(embedding), max_k)


def suggest_k_for_sparse_rows(
    costs: Array, get_labels: Callable[[int], Array], embedding: Embedding, max_k: int
) -> Suggestion:
    """Select k by the gains alone or, if they have no sharp drop, take a clear k from `suggest_k_from_costs`.

    The rows that have a term are separated from those that lack it, so the number of separated groups grows with k.
    The caller sets `is_clear` from its final partition.
    """
    suggestion = suggest_k_from_costs(costs, get_labels, embedding, max_k)
    if suggestion.k == 1:
        return suggestion
    gains, row_count = compute_gains(scale_to_unit(costs))[1:], int(np.count_nonzero(embedding.weights))
    # Gains are noisy here, so a drop counts only if every earlier gain exceeds every later one.
    later_gains = np.append(np.maximum.accumulate(gains[::-1])[-2::-1], 0)
    ratios = np.divide(np.minimum.accumulate(gains), later_gains, out=np.ones(len(gains)), where=later_gains > 0)
    scores = _compute_scores(ratios, gains > 0, row_count, max_k)
    if suggestion.is_clear and scores.max() <= _HIGH_SCORE:
        return suggestion
    k, *others = _find_top_ks(scores, 1 + _MAX_ALTERNATIVES) or [_find_best_small_k(scores, MAX_FALLBACK_K)]
    return Suggestion(k, False, tuple(others))


def suggest_class_count(embedding: Embedding, get_labels: Callable[[int], Array], max_k: int) -> Suggestion:
    """Suggest a number of classes for one variable.

    Args:
        embedding: The rows, with one coordinate.
        get_labels: Returns the exact classes of the rows for one k. It is called at most once, to confirm a clear k.
        max_k: The largest k to suggest.
    """
    separation_test = SeparationTest(embedding)
    partitions = find_binned_partitions(separation_test.embedding, max_k + 1)
    suggestion = _suggest_from_costs(partitions.costs, partitions.compute_labels, separation_test, max_k)
    return suggestion._replace(
        is_clear=suggestion.is_clear and separation_test.evaluate_partition(get_labels(suggestion.k)).is_clear
    )


def _suggest_from_costs(
    costs: Array, get_labels: Callable[[int], Array], separation_test: SeparationTest, max_k: int
) -> Suggestion:
    gains = compute_gains(scale_to_unit(costs))[1:]
    if max_k < 2 or not gains.any():
        return _ONE_CLUSTER
    is_group_split = gains > 0
    ratios = compute_drop_ratios(gains, is_group_split)
    # The last k of any curve has no later gain. It is a candidate only if its cost is 0.
    ratios[np.isinf(ratios)] = 1
    row_count = int(np.count_nonzero(separation_test.embedding.weights))
    scores = _compute_scores(ratios, is_group_split, row_count, max_k)
    max_fallback_k = min(max_k, get_max_fallback_k(row_count))
    candidates = _select_candidates(scores)
    if costs[-1] == 0 and len(costs) <= max_k:
        candidates.append(len(costs))

    @cache
    def evaluate_k(k: int) -> SeparationResult:
        return separation_test.evaluate_partition(get_labels(k))

    def get_fallback_k() -> int:
        small_k = _find_best_small_k(scores, max_fallback_k)
        trial_ks = range(small_k, min(small_k + _MAX_OUTLIER_CLUSTERS, max_fallback_k, len(costs)) + 1)
        return next((k for k in trial_ks if evaluate_k(k).group_count > 1), small_k)

    is_wide = _is_wide(separation_test.embedding)
    suggestion = _select_k(candidates, scores, evaluate_k, get_fallback_k, row_count, is_wide)
    return _avoid_outlier_clusters(suggestion, scores, evaluate_k, max_fallback_k)


def _avoid_outlier_clusters(
    suggestion: Suggestion, scores: Array, evaluate_k: Callable[[int], SeparationResult], max_fallback_k: int
) -> Suggestion:
    """Replace a small, unclear k that spends clusters on outliers by the best smaller k that spends none."""
    if suggestion.is_clear or suggestion.k > max_fallback_k or evaluate_k(suggestion.k).group_count == suggestion.k:
        return suggestion
    smaller_ks = sorted(range(2, suggestion.k), key=lambda k: -scores[k - 2])
    k = next((k for k in smaller_ks if evaluate_k(k).group_count == k), None)
    if k is None:
        return suggestion
    others = [other for other in (suggestion.k, *suggestion.others) if other != k]
    return Suggestion(k, evaluate_k(k).is_clear, tuple(others[:_MAX_ALTERNATIVES]))


def _select_k(
    candidates: list[int],
    scores: Array,
    evaluate_k: Callable[[int], SeparationResult],
    get_fallback_k: Callable[[], int],
    row_count: int,
    is_wide: bool,
) -> Suggestion:
    """Select one of `candidates`, or else `get_fallback_k()`. `scores[k - 2]` is the score of k."""
    max_fallback_k = get_max_fallback_k(row_count)
    ranked = [k for k in sorted(set(candidates), key=lambda k: (-scores[k - 2], k)) if evaluate_k(k).group_count > 1]
    supported = [k for k in ranked if _is_supported(k, evaluate_k(k), scores, k <= max_fallback_k)]
    if is_wide:
        supported = [
            k for k in supported if k <= max_fallback_k or _has_strong_evidence(k, evaluate_k(k), scores[k - 2])
        ]
    # For small k, the scores are more reliable than valleys that fail the test.
    if any(evaluate_k(k).is_clear or k > max_fallback_k for k in supported):
        k = _select_supported_k(supported, scores, evaluate_k, row_count)
    else:
        k = next((k for k in ranked if k <= max_fallback_k and scores[k - 2] > _HIGH_SCORE), 0) or get_fallback_k()
    alternative_ks = [other for other in ranked if other != k and (other in supported or other <= max_fallback_k)]
    return Suggestion(k, evaluate_k(k).is_clear, tuple(alternative_ks[:_MAX_ALTERNATIVES]))


def _is_wide(embedding: Embedding | None) -> bool:
    return embedding is not None and embedding.values.shape[1] >= _MIN_WIDE_COORDINATE_COUNT


def _has_strong_evidence(k: int, separation: SeparationResult, score: float) -> bool:
    """Whether a large k has more evidence than repeated measurements or combinations of categories give to any k."""
    has_many_valleys = separation.separated_count >= _MIN_SEPARATED_FRACTION * separation.group_count
    return separation.is_clear or (score > _VERY_HIGH_SCORE and (k <= _MAX_SMALL_K or has_many_valleys))


def _is_supported(k: int, separation: SeparationResult, scores: Array, is_small: bool) -> bool:
    """Return True if `k` passes the separation test, or its score and separated count are high enough."""
    if separation.is_clear:
        return True
    # The tail of a skewed column gives high scores and valleys too, but also many outlier clusters.
    has_few_outliers = separation.group_count >= _MIN_GROUP_FRACTION * k
    score, max_other_score = scores[k - 2], np.delete(scores, k - 2).max(initial=0)
    is_dominant = score > max(_HIGH_SCORE, _DOMINANT_SCORE_RATIO * max_other_score) and k <= _MAX_SMALL_K
    is_very_high = score > (_VERY_HIGH_SCORE if is_small else _MAX_SCORE)
    if (is_dominant or is_very_high) and has_few_outliers and separation.separated_count > 0:
        return True
    if separation.separated_count < _MIN_SEPARATED_FRACTION * separation.group_count:
        return False
    # Many small parts of unclustered data have a few weak valleys by chance.
    has_strong_valleys = separation.strong_count >= _MIN_STRONG_COUNT
    if separation.separated_count > _MAX_CHANCE_SEPARATED_COUNT:
        return has_few_outliers or has_strong_valleys
    return score > _HIGH_SCORE and (is_small or has_strong_valleys)


def _select_supported_k(
    ks: list[int], scores: Array, evaluate_k: Callable[[int], SeparationResult], row_count: int
) -> int:
    """Return the best of `ks`, or a larger k that adds strongly separated groups."""

    def is_competitive(k: int, reference_score: float) -> bool:
        # The parts of a curved group have valleys too, but score far below the true partition.
        return bool(scores[k - 2] > min(_HIGH_SCORE, reference_score - _MAX_SCORE_DEFICIT))

    # Unions of groups also score high, so exclude those coarser than a strongly separated partition.
    strong_ks = [k for k in ks if evaluate_k(k).is_strong]
    max_strong_score = max((scores[k - 2] for k in strong_ks), default=0)
    min_group_count = max(
        (evaluate_k(k).group_count for k in strong_ks if is_competitive(k, max_strong_score)), default=0
    )
    best_k = max(
        (k for k in ks if evaluate_k(k).group_count >= min_group_count),
        key=lambda k: _compute_priority(evaluate_k(k), scores[k - 2], row_count / k),
    )
    refined_k = _refine_k(best_k, scores, evaluate_k)
    return refined_k if is_competitive(refined_k, scores[best_k - 2]) else best_k


def _compute_priority(separation: SeparationResult, score: float, mean_size: float) -> float:
    """Return the weighted `score`, plus 1 per separated group, minus 0.5 per unseparated group.

    Large clusters with no valley are probably parts of one group, whereas small ones may have too few rows to show it.
    """
    is_score_reliable = separation.is_clear or mean_size <= _MAX_SMALL_CLUSTER_SIZE or score > _VERY_HIGH_SCORE
    score_weight = _SCORE_WEIGHT if is_score_reliable else 1
    unseparated_count = separation.group_count - separation.separated_count
    return score_weight * min(score, _MAX_SCORE) + separation.separated_count - unseparated_count / 2


def _refine_k(k: int, scores: Array, evaluate_k: Callable[[int], SeparationResult]) -> int:
    """Increase `k` while that adds strongly separated groups, which may be too small to have large gains.

    The stride doubles after a success and halves after a failure, so that few k are tested.
    """
    valid_ks = np.flatnonzero(np.isfinite(scores)) + 2
    stride = 1
    while len(next_ks := valid_ks[valid_ks > k][:stride]):
        next_k = int(next_ks[-1])
        if evaluate_k(next_k).is_strong and evaluate_k(next_k).group_count > evaluate_k(k).group_count:
            k = next_k
            stride *= 2
        else:
            stride //= 2
    return k


def _select_candidates(scores: Array) -> list[int]:
    """Return the best k overall, and every small k with a positive score, which random high scores could displace."""
    return _find_top_ks(scores, _CANDIDATE_COUNT) + _find_top_ks(scores[: _MAX_SMALL_K - 1], _MAX_SMALL_K)


def _truncate_scores(scores: Array, height_ratios: Array, splits: TreeSplits) -> Array:
    """Drop the scores after the last high one, if any high-scoring split has a significant height ratio."""
    high_score_splits = np.flatnonzero(scores > _HIGH_SCORE)
    if any(
        is_significant_height_ratio(height_ratios[split], splits.smaller_sizes[split]) for split in high_score_splits
    ):
        return scores[: high_score_splits[-1] + 1]
    return scores


def _compute_scores(ratios: Array, is_group_split: Array, row_count: int, max_k: int) -> Array:
    """Return the score of each k from 2 to `max_k`. It is −∞ where the last split is not a group split."""
    k = np.arange(len(ratios)) + 2
    # Random ratios shrink as k grows, and grow again when clusters have few rows.
    score_weights = np.sqrt(np.minimum(k, row_count / k))
    scores = score_weights * np.log(np.clip(ratios, 1 / _MAX_RATIO, _MAX_RATIO))
    return np.where(is_group_split & (2 * k <= row_count), scores, -np.inf)[: max_k - 1]


def _find_top_ks(scores: Array, count: int) -> list[int]:
    """Return up to `count` values of k whose gain exceeds all later gains, by descending score."""
    return [int(index) + 2 for index in np.argsort(-scores, kind="stable")[:count] if scores[index] > 0]


def _find_best_small_k(scores: Array, max_k: int) -> int:
    """Return the k ≤ `max_k` with the highest score."""
    return 2 + int(np.argmax(scores[: max_k - 1]))


def _find_first_group_cut(splits: TreeSplits, max_k: int) -> int:
    """Return the minimum k whose cut includes a group split, or 2 if there is none up to `max_k`."""
    return 2 + int(np.argmax(splits.is_group_split[: max_k - 1]))


def _evaluate_by_heights(splits: TreeSplits, height_ratio: float, k: int) -> SeparationResult:
    """Test a cut without the rows. It is clear only if no linkage gives such a `height_ratio` on unimodal data."""
    sizes = splits.smaller_sizes[: k - 1][splits.is_group_split[: k - 1]]
    group_count = len(sizes) + 1
    if not splits.is_group_split[k - 2] or not is_significant_height_ratio(height_ratio, sizes.min()):
        return SeparationResult(group_count)
    return SeparationResult(
        group_count, group_count, is_significant_height_ratio(height_ratio, sizes.min(), _MIN_HEIGHT_RATIO_WITHOUT_ROWS)
    )
