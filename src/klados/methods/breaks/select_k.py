"""The optimal partitions of one variable for k = 1, 2, ..., and the rules that select among them."""

from bisect import bisect
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from klados.core.partition import DEFAULT_MAX_K
from klados.data.embedding import Embedding
from klados.methods.breaks.blocks import COUNT, HIGH, LOW, SUM_OF_SQUARES, WEIGHT, BlockSource
from klados.methods.breaks.bracket import find_optimal_classes
from klados.methods.breaks.min_size import find_classes_with_min_size
from klados.model_selection import gain_rules
from klados.model_selection.k_selection import KSelection
from klados.model_selection.suggestion import MAX_FALLBACK_K, Suggestion, get_max_fallback_k, suggest_class_count
from klados.runtime.arrays import Array
from klados.runtime.deferred import Deferred
from klados.runtime.jobs import Job

_DEFAULT_MAX_K = 10  # for the rules other than the separation test
_MIN_POINT_MASS_COUNT = 15  # fewer equal values may be copies of one observation
_OPERATIONS_PER_VALUE = 20  # the approximate cost of solving one k


class OptimalPartitions:
    """The optimal classes of one variable for any k, computed on demand and cached.

    Args:
        max_k: The user's upper limit on the selected k, if any.
        embedding: Values at evenly spaced ranks, for the separation test.
        min_size: The minimum number of values in a class.
    """

    def __init__(
        self, values: BlockSource, max_k: int | None, embedding: Deferred[Embedding], min_size: int = 1
    ) -> None:
        self.values, self.max_k, self.embedding = values, max_k, embedding
        self.min_size = min_size
        self._blocks_by_k: dict[int, Array] = {}

    def get_classes(self, k: int) -> Array:
        """Return the optimal classes as `k` blocks, or as fewer if the values do not allow `k`."""
        if k not in self._blocks_by_k:
            self._solve_for_ks([min(k, self.values.count)])
        return self._blocks_by_k[min(k, self.values.count)]

    def list_partitions(self, max_k: int) -> list[Array]:
        """Return the classes for k = 1 to `max_k`, or to the number of distinct values."""
        self._solve_for_ks([k for k in range(1, min(max_k, self.values.count) + 1) if k not in self._blocks_by_k])
        return [self._blocks_by_k[k] for k in range(1, max_k + 1) if len(self._blocks_by_k.get(k, ())) == k]

    def _solve_for_ks(self, ks: Sequence[int]) -> None:
        if not ks:
            return
        values = self.values
        job = Job("Finding the breaks", values.count * max(_OPERATIONS_PER_VALUE * len(ks), min(ks[-1], 500)))

        def solve_each_k() -> None:
            coarse = values.create_initial_blocks(ks)
            for k in ks:
                blocks = job.raise_if_stopped(find_optimal_classes(values, coarse, k, job.progress))
                if self.min_size > 1 and len(blocks) == k > 1 and blocks[COUNT].min() < self.min_size:
                    blocks = find_classes_with_min_size(values, coarse, k, self.min_size, job.progress)
                self._blocks_by_k[k] = job.raise_if_stopped(blocks)

        job.run(solve_each_k)

    def find_max_feasible_k(self, k: int) -> int:
        """Return the largest feasible number of classes that is at most `k`."""
        return bisect(range(1, min(k, self.values.count // self.min_size) + 1), False, key=self._is_infeasible)

    def _is_infeasible(self, k: int) -> bool:
        return len(self.get_classes(k)) < k

    @cached_property
    def rule_max_k(self) -> int:
        """The largest k that the `"ratio"` and `"bic"` rules may select."""
        return self.max_k or _DEFAULT_MAX_K

    @cached_property
    def candidates(self) -> list[Array]:
        """The classes for k = 1 to `rule_max_k` + 1."""
        return self.list_partitions(self.rule_max_k + 1)

    @cached_property
    def observation_count(self) -> float:
        return self.values.count_observations()

    def compute_sample_labels(self, k: int) -> Array:
        """Return the class of each value in `embedding`, for `k` classes."""
        return np.searchsorted(self.get_classes(k)[HIGH][:-1], self.embedding.get().values[:, 0])

    @cached_property
    def separation_suggestion(self) -> Suggestion:
        return suggest_class_count(
            self.embedding.get(),
            self.compute_sample_labels,
            min(self.max_k or DEFAULT_MAX_K, self.values.count // self.min_size),
        )

    def build_k_selection(self, tick: float) -> KSelection:
        """Return the curve and the k of each rule. `tick` is the unit in which sums of squares are reported."""
        suggestions = {name: rule(self) for name, rule in RULES.items()}
        suggested = suggestions["auto"]
        partitions = self.list_partitions(self.rule_max_k if suggested <= self.rule_max_k else suggested + 2)
        costs, scale = _compute_costs(partitions), self.values.scale
        inertia = costs / partitions[0][WEIGHT][0] / scale / scale * tick**2
        curve = {
            "k": np.arange(1, len(costs) + 1),
            "inertia": inertia,
            "gain": gain_rules.compute_gains(inertia),
            "ratio": gain_rules.compute_gain_ratios(costs),
            "explained": 1 - costs / costs[0] if costs[0] else np.ones(1),
            "bic": np.array([_compute_bic(blocks, self) for blocks in partitions]),
        }
        separated = self.separation_suggestion
        alternative_ks = tuple(
            dict.fromkeys(k for k in (*suggestions.values(), separated.k) if k not in (1, suggested))
        )
        suggestion = Suggestion(suggested, separated.is_clear and separated.k == suggested, alternative_ks)
        return KSelection(suggestion, curve, suggestions)

    def compute_histogram(self) -> tuple[Array, Array]:
        """Return the weight in each of 10 to 100 bins, and the bin edges."""
        return self.values.compute_histogram(int(np.clip(2 * self.values.count**0.5, 10, 100)))


def _compute_costs(partitions: Sequence[Array]) -> Array:
    return np.array([blocks[SUM_OF_SQUARES].sum() for blocks in partitions])


def _compute_class_spacings(blocks: Array) -> Array:
    spacings: Array = blocks[LOW][1:] - blocks[HIGH][:-1]
    return spacings


def select_by_ratio(partitions: OptimalPartitions) -> int:
    """Return the k of Espinoza's (1997) rule, which is below the number of distinct values."""
    max_k_with_variance = min(partitions.rule_max_k, len(partitions.candidates) - 1)
    return min(
        gain_rules.select_k_by_gain_ratio(_compute_costs(partitions.candidates), max_k_with_variance),
        partitions.rule_max_k,
    )


def select_by_separation(partitions: OptimalPartitions) -> int:
    """Return the k of the separation test, else the largest with a sharp drop or wide spacings, else Espinoza's.

    A few values that are all repeated are groups of zero variance, unless some are consecutive integers.
    """
    finest, observation_count = partitions.candidates[-1], len(partitions.embedding.get().weights)
    min_share = finest[WEIGHT].min() / finest[WEIGHT].sum()
    # The sample of an axis has more distinct values if it has jitter, because its source columns are discrete.
    are_repeated = len(np.unique(partitions.embedding.get().values)) <= len(finest) <= partitions.rule_max_k and (
        min_share * observation_count > 1.5 or min_share * partitions.observation_count >= _MIN_POINT_MASS_COUNT
    )
    if are_repeated and not (1 in _compute_class_spacings(finest) and np.all(finest[LOW] % 1 == 0)):
        return len(finest)
    separated = partitions.separation_suggestion
    if separated.is_clear or separated.k > MAX_FALLBACK_K:  # such a k is suggested only if many classes are separated
        return separated.k
    # These criteria need no density minimum, so they also find groups of very few rows.
    separated_ks = [len(blocks) for blocks in partitions.candidates[1:-1] if _has_wide_spacings(blocks)]
    max_k = get_max_fallback_k(observation_count)
    if clear_ks := [
        k for k in (*gain_rules.find_sharp_drops(_compute_costs(partitions.candidates)), *separated_ks) if k <= max_k
    ]:
        return max(clear_ks)
    return min(len(finest) if are_repeated else select_by_ratio(partitions), max_k)


def _has_wide_spacings(blocks: Array) -> bool:
    """Whether all classes are over twice the widest one apart. Gains miss a small group beside a large one."""
    return bool(_compute_class_spacings(blocks).min() > 2 * (blocks[HIGH] - blocks[LOW]).max())


def _compute_bic(blocks: Array, partitions: OptimalPartitions) -> float:
    """Return the Bayesian information criterion of one normal distribution for each class. Lower is better."""
    scale, observation_count = partitions.values.scale, partitions.observation_count
    spacings = np.concatenate([[np.inf], _compute_class_spacings(blocks) * scale, [np.inf]])
    # A class of one value is modelled as uniform over the nearer spacing, or its likelihood would be infinite.
    single_value_variance = np.minimum(spacings[:-1], spacings[1:]) ** 2 / 12 if len(blocks) > 1 else 1.0
    variances = np.where(blocks[SUM_OF_SQUARES] > 0, blocks[SUM_OF_SQUARES] / blocks[WEIGHT], single_value_variance)
    shares = blocks[WEIGHT] / blocks[WEIGHT].sum()
    log_density = np.log(shares) - np.log(2 * np.pi * np.e * variances) / 2 + np.log(scale)
    parameter_count = 3 * len(blocks) - 1
    return float(parameter_count * np.log(observation_count) - 2 * observation_count * shares @ log_density)


def select_by_bic(partitions: OptimalPartitions) -> int:
    scores = [_compute_bic(blocks, partitions) for blocks in partitions.candidates[: partitions.rule_max_k]]
    return 1 + int(np.argmin(scores))


RULES: dict[str, Callable[[OptimalPartitions], int]] = {
    "auto": select_by_separation,
    "ratio": select_by_ratio,
    "bic": select_by_bic,
}
