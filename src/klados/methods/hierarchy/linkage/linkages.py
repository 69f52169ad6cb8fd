"""The linkages, as the recurrences of Lance and Williams (1967). `LINKAGES`, at the end, lists them all.

When clusters A and B merge, `update_distance` gives the distance from their union to any other cluster C, from the
distances dab, dac and dbc between the three. Their weights are a, b and c, and their heights are fa, fb and fc.

The centre-based linkages do not use the usual table of coefficients. Their distance is always the squared distance d
between centroids, so they share one update. Each then only defines `compute_criterion`, a function of d, the weights
and the heights. For the other linkages the criterion is the distance itself.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from klados.runtime.arrays import Array
from klados.runtime.jit import method
from klados.runtime.simd import Lanes


class MergePair(NamedTuple):
    """The clusters A and B that are about to merge. A is at least as heavy as B."""

    a: float  # the weights
    b: float
    dab: float  # the distance between them
    fa: float  # the heights at which they formed
    fb: float


class Recurrence(Protocol):
    """A named tuple of a linkage's parameters. It defines `update_distance`, and may override any `@method` below."""

    def update_distance(self, pair: MergePair, dac: float, dbc: float, c: float, fc: float, /) -> float: ...


class Criterion(Protocol):
    """A named tuple that only ranks pairs of clusters, and never merges them."""

    def compute_criterion(self, d: Lanes, a: float, b: Lanes, fa: float, fb: Lanes, /) -> Lanes: ...


type Ranking = Recurrence | Criterion


@method
def update_distance(recurrence: Recurrence, pair: MergePair, dac: float, dbc: float, c: float, fc: float) -> float:
    """Return the distance from the union of A and B to C."""
    raise NotImplementedError


@method
def compute_fraction(recurrence: Recurrence, a: float, b: float) -> float:
    """Return the fraction that B contributes to the union of A and B, given their weights."""
    return b / (a + b)


@method
def compute_criterion[Number: (Lanes, float)](
    ranking: Ranking, d: Number, a: float, b: Number, fa: float, fb: Number
) -> Number:
    """Return the height at which A and B would merge, given the distance d between them."""
    return d


@method
def accumulate_pair(recurrence: Recurrence, total: float, d: float, weight: float) -> float:
    """Add a pair of points at distance `d` to `total`, the mean, minimum or maximum over pairs across two clusters."""
    return total + weight * d


@method
def get_initial_total(recurrence: Recurrence) -> float:
    """Return the initial `total` for `accumulate_pair`."""
    return 0.0


@method
def is_arithmetic(recurrence: Recurrence) -> bool:
    """Return whether `update_distance` is cheap and free of side effects, so that it may run on inactive slots."""
    return True


class Single(NamedTuple):
    """The distance between two clusters is that of their nearest pair of points."""

    def update_distance(self, pair: MergePair, dac: float, dbc: float, c: float, fc: float) -> float:
        return min(dac, dbc)

    def accumulate_pair(self, total: float, d: float, weight: float) -> float:
        return min(total, d)

    def get_initial_total(self) -> float:
        return math.inf


class Complete(NamedTuple):
    """The distance between two clusters is that of their farthest pair of points."""

    def update_distance(self, pair: MergePair, dac: float, dbc: float, c: float, fc: float) -> float:
        return max(dac, dbc)

    def accumulate_pair(self, total: float, d: float, weight: float) -> float:
        return max(total, d)


class Average(NamedTuple):
    """The distance between two clusters is the mean over their pairs of points (UPGMA)."""

    def update_distance(self, pair: MergePair, dac: float, dbc: float, c: float, fc: float) -> float:
        return dac + compute_fraction(self, pair.a, pair.b) * (dbc - dac)


class Weighted(Average):
    """Average linkage in which both children of a union contribute equally, regardless of weight (WPGMA)."""

    def compute_fraction(self, a: float, b: float) -> float:
        return 0.5


class Flexible(NamedTuple):
    """Lance and Williams's flexible linkage, which is defined only by its recurrence."""

    beta: float  # negative values dilate the distances to a union, and positive values contract them

    def update_distance(self, pair: MergePair, dac: float, dbc: float, c: float, fc: float) -> float:
        return (1 - self.beta) * (dac + dbc) / 2 + self.beta * pair.dab


class Centroid(NamedTuple):
    """The distance between two clusters is the squared distance between their centroids."""

    def update_distance(self, pair: MergePair, dac: float, dbc: float, c: float, fc: float) -> float:
        fraction_b = compute_fraction(self, pair.a, pair.b)
        return dac + fraction_b * (dbc - dac) - fraction_b * (1 - fraction_b) * pair.dab


class Median(Centroid):
    """Centroid linkage in which a union's centre is the midpoint of its children's centres."""

    def compute_fraction(self, a: float, b: float) -> float:
        return 0.5


class InertiaIncrease(Centroid):
    """Ward's (1963) criterion: the increase in the within-cluster sum of squares."""

    def compute_criterion(self, d: Lanes, a: float, b: Lanes, fa: float, fb: Lanes) -> Lanes:
        return a * b / (a + b) * d


class VarianceIncrease(Centroid):
    """The criterion is the variance of the union, minus the weighted mean of its children's variances."""

    def compute_criterion(self, d: Lanes, a: float, b: Lanes, fa: float, fb: Lanes) -> Lanes:
        increase: Lanes = a * b / ((a + b) * (a + b)) * d
        return increase


class JointInertia(Centroid):
    """The criterion is the union's sum of squares, so a cluster's height equals its sum of squares."""

    def compute_criterion(self, d: Lanes, a: float, b: Lanes, fa: float, fb: Lanes) -> Lanes:
        return (fa + fb) + a * b / (a + b) * d


class JointVariance(Centroid):
    """The criterion is the union's variance, so a cluster's height equals its variance."""

    def compute_criterion(self, d: Lanes, a: float, b: Lanes, fa: float, fb: Lanes) -> Lanes:
        variance: Lanes = (a * fa + b * fb + a * b / (a + b) * d) / (a + b)
        return variance


def _keep_criteria(criteria: Array, total_weight: float) -> Array:
    return criteria


def _compute_root(criteria: Array, total_weight: float) -> Array:
    return criteria**0.5


def _compute_root_of_double(criteria: Array, total_weight: float) -> Array:
    heights: Array = (2 * criteria) ** 0.5
    return heights


def _divide_by_total_weight(criteria: Array, total_weight: float) -> Array:
    return criteria / total_weight


@dataclass(frozen=True)
class Linkage:
    """A linkage, and the properties that determine its algorithm.

    Attributes:
        name: The value of the `linkage` argument.
        recurrence: Its formulas.
        depends_on: What the distance between two clusters can be computed from, besides the recurrence.
        aliases: Its other names.
        to_heights: For a centre-based linkage, converts the criteria and the total weight to output heights.
        power: Output heights are in the units of the dissimilarity, raised to this power.
        is_reducible: Whether reciprocal nearest neighbours may merge in any order. False for the flexible linkage,
            whose distances depend on the merge order.
        is_monotonic: Whether merge heights never decrease.
        allows_deduplication: Whether duplicate rows are equivalent to one row with their total weight.
        min_samples: The weight within a core distance, which `spanning_tree` defines. With 1, all core distances are 0.
        gini_threshold: The Gini index of the cluster sizes above which the smallest cluster merges first, if any.
    """

    name: str
    recurrence: Recurrence
    depends_on: Literal["nearest pair", "spanning tree", "all pairs", "centers", "recurrence"]
    aliases: tuple[str, ...] = ()
    to_heights: Callable[[Array, float], Array] = _keep_criteria
    power: int = 1
    is_reducible: bool = True
    is_monotonic: bool = True
    allows_deduplication: bool = True
    min_samples: int = 1
    gini_threshold: float | None = None

    @property
    def needs_spanning_tree(self) -> bool:
        """Whether the linkage is defined by the edges of the minimum spanning tree, and not by its recurrence."""
        return self.depends_on == "spanning tree"

    @property
    def is_center_based(self) -> bool:
        """Whether the linkage depends only on the clusters' centres, weights and heights."""
        return self.depends_on == "centers"

    @property
    def is_ward(self) -> bool:
        return isinstance(self.recurrence, InertiaIncrease)

    @property
    def is_average(self) -> bool:
        """Whether the linkage is a weighted mean over the pairs of points across two clusters."""
        return isinstance(self.recurrence, Average)

    @property
    def uses_all_pairs(self) -> bool:
        """Whether `accumulate_pair` gives the linkage from the pairs of points across two clusters."""
        return self.depends_on == "all pairs"


LINKAGES = {
    name: linkage
    for linkage in [
        Linkage("single", Single(), "nearest pair", ("MinDistance",)),
        Linkage("complete", Complete(), "all pairs", ("MaxDistance",)),
        Linkage("average", Average(), "all pairs", ("MeanDistance", "upgma")),
        Linkage("weighted", Weighted(), "all pairs", ("mcquitty", "wpgma")),
        Linkage("flexible", Flexible(beta=-0.25), "recurrence", is_reducible=False, allows_deduplication=False),
        Linkage("ward", InertiaIncrease(), "centers", ("ward.D2",), _compute_root_of_double),
        Linkage("centroid", Centroid(), "centers", to_heights=_compute_root, is_reducible=False, is_monotonic=False),
        Linkage("median", Median(), "centers", to_heights=_compute_root, is_reducible=False, is_monotonic=False),
        Linkage("gravity_center", Centroid(), "centers", power=2, is_reducible=False, is_monotonic=False),
        Linkage("inertia_increase", InertiaIncrease(), "centers", to_heights=_divide_by_total_weight, power=2),
        Linkage(
            "variance_increase",
            VarianceIncrease(),
            "centers",
            ("IncreaseVariance",),
            power=2,
            is_reducible=False,
            is_monotonic=False,
        ),
        Linkage("joint_inertia", JointInertia(), "centers", ("JoinInertia",), _divide_by_total_weight, power=2),
        Linkage("joint_variance", JointVariance(), "centers", ("JoinVariance",), power=2, is_reducible=False),
        Linkage("density", Single(), "spanning tree", min_samples=5),
        Linkage("genie", Single(), "spanning tree", is_monotonic=False, gini_threshold=0.3),
    ]
    for name in (linkage.name, *linkage.aliases)
}
