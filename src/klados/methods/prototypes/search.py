"""The search for k centres: several starts, then chains of random swaps, then a final descent from the best.

`budgets` sets the number of each. Every group of starts and every chain has a separate random generator, so the
result does not depend on which thread runs it. No cluster is left empty.

With `init="coreset"`, the starts first descend on a weighted sample, and only the best go on to all rows.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from klados.methods.prototypes import budgets, initialization
from klados.methods.prototypes.coreset import draw_coreset
from klados.methods.prototypes.kernels.bounds import add_left_factor
from klados.methods.prototypes.kernels.consolidation import transfer_rows
from klados.methods.prototypes.kernels.empty_clusters import complete_partition, has_zero_cost, split_by_missing_values
from klados.methods.prototypes.kernels.hartigan import ClusterMargins
from klados.methods.prototypes.kernels.lloyd import add_squares, build_wide_state
from klados.methods.prototypes.kernels.local_search import KEEP_CENTER, DescentOptions, DescentResult
from klados.methods.prototypes.kernels.parts import count_parts
from klados.methods.prototypes.kernels.points import Centers, PartitionState, Points
from klados.methods.prototypes.kernels.wide import WideRows, is_wide, uses_products
from klados.methods.prototypes.kernels.working_set import run_descent, run_trials
from klados.methods.prototypes.online import run_online
from klados.runtime.arrays import Array
from klados.runtime.jobs import Job
from klados.runtime.resources import check_memory, get_cpu_count

ALGORITHMS = {name: name for name in ("transfers", "batch", "online")}
_EQUAL_COST_RATIO = 1 - 1e-9  # costs with a higher ratio differ only by rounding
_MAX_SAMPLE_COST_RATIO = 1.05  # a start that is worse than the best by more on the coreset is discarded
_TYPICAL_PASS_COUNT = 20  # of a descent on a large table; only used to estimate job sizes
_get_cost = attrgetter("cost")


@dataclass(frozen=True)
class SearchOptions:
    """The options of the search.

    Attributes:
        start: An initialization method, or the initial centres.
        algorithm: One of `ALGORITHMS`.
        n_init: The number of starts, or None for the default.
        swaps: Whether random swaps follow the starts.
        max_iter: The maximum number of passes over the rows in one descent.
        seed: The seed of all random choices.
        uses_coreset: Whether the starts are ranked on a sample, if the table is large and has numeric columns.
    """

    start: initialization.Initializer | Centers
    algorithm: str
    n_init: int | None
    swaps: bool
    max_iter: int
    seed: int | None
    uses_coreset: bool = False

    @property
    def start_count(self) -> int:
        """The number of starts, which is 1 if all would give the same result."""
        if isinstance(self.start, Centers):
            return 1
        if self.start not in initialization.DETERMINISTIC:
            return self.n_init or budgets.DEFAULT_START_COUNT
        breaks_ties_at_random = self.algorithm == "online"
        return (self.n_init or 1) if breaks_ties_at_random else 1


class SearchResult(NamedTuple):
    """The result of a search.

    Attributes:
        centers: The centres, in tie-breaking order.
        state: The rows' labels and costs, and the sufficient statistics with squares about `centers`.
        pass_count: The number of passes over the rows in the last descent.
        converged: Whether its last pass moved no row.
    """

    centers: Centers
    state: PartitionState
    pass_count: int
    converged: bool


def fit_points(points: Points, k: int, options: SearchOptions) -> SearchResult:
    """Fit k clusters by batch passes and optional transfers. At least k distinct points must have positive weight."""
    _check_memory(points, k)
    supports_wide_path = options.algorithm == "transfers" and (
        isinstance(options.start, Centers) or options.start is initialization.initialize_kmeans_plus_plus
    )
    if supports_wide_path and is_wide(points, k):  # initialization is expensive and good there
        options = replace(options, n_init=options.n_init or 1, swaps=False)
        if uses_products(points, k):
            return _fit_wide(points, k, options)
    if options.algorithm == "transfers" and budgets.allows_bounds(points, k):
        points = add_left_factor(points)
    best = options.start if isinstance(options.start, Centers) else _search_centers(points, k, options.start, options)
    state, descent = PartitionState.create_unassigned(points, k), _get_final_options(points, k, options)
    job = _create_job("Moving single rows", points, k, 1)
    _, pass_count, converged, centers = run_descent(points, best, state, descent, job)
    if not (converged and state.statistics.cluster_weights.all()):
        centers, state = job.run(complete_partition, points, centers, state)
        if has_zero_cost(points, centers, state):  # then rounding alone can keep a descent from converging
            centers, state = job.run(split_by_missing_values, points, centers, state)
            converged = True
    add_squares(points, centers, state)
    return SearchResult(centers, state, pass_count, converged)


def _fit_wide(points: Points, k: int, options: SearchOptions) -> SearchResult:
    """Fit many clusters to many wide numeric rows."""
    initial_centers = options.start if isinstance(options.start, Centers) else None
    rows = WideRows.from_points(points, (initial_centers or Centers.from_rows(points, np.zeros(k, int))).means)
    fits = []
    for rng in np.random.default_rng(options.seed).spawn(options.start_count):
        if initial_centers is None:
            rows.initialize_centers(rng)
        labels, pass_count, converged = rows.run_descent(options.max_iter)
        centers = Centers(Centers.create_empty(points, k).modes, rows.means.copy())
        fits.append(SearchResult(centers, build_wide_state(points, centers, rows, labels), pass_count, converged))
    return min(fits, key=lambda fit: np.einsum("i,i", fit.state.costs, points.row_weights))


def _get_final_options(points: Points, k: int, options: SearchOptions) -> DescentOptions:
    if options.algorithm != "transfers":
        return DescentOptions(options.max_iter, use_transfers=False)
    momentum, leave_one_out = budgets.get_momentum(points, k), budgets.allows_leave_one_out(points, k)
    return DescentOptions(options.max_iter, True, momentum, leave_one_out=leave_one_out)


def _get_trial_options(points: Points, k: int, options: SearchOptions, tolerance: float) -> DescentOptions:
    """Return the options of the descents that only rank starts and swaps."""
    if options.algorithm != "transfers":
        return DescentOptions(options.max_iter, use_transfers=False)
    use_transfers, momentum = budgets.has_transfer_budget(points, k), budgets.get_momentum(points, k)
    return DescentOptions(options.max_iter, use_transfers, momentum, tolerance if momentum else 0.0)


def _search_centers(points: Points, k: int, start: initialization.Initializer, options: SearchOptions) -> Centers:
    """Return the best centres after the starts and the swap chains."""
    if options.uses_coreset and (sample_size := budgets.count_sample_rows(points, k)):
        return _search_from_coreset(points, k, sample_size, options)
    rngs = np.random.default_rng(options.seed).spawn(budgets.count_start_groups(points, k, options.start_count))
    job = _create_job("Trying starts", points, k, options.start_count)
    if options.start_count == 1 and not options.swaps:
        is_parallel = start is initialization.initialize_kmeans_plus_plus and count_parts(points, k) > 1
        select_rows = partial(start, points, k, rngs[0])
        return Centers.from_rows(points, select_rows() if is_parallel else job.run(select_rows))
    descent = _get_trial_options(points, k, options, budgets.TRIAL_TOLERANCE)
    outcomes = _try_starts(points, k, start, options.start_count, descent, rngs, job)
    has_swaps = options.swaps and budgets.has_swap_budget(points, k)
    return min(_try_swaps(points, outcomes, descent, rngs) if has_swaps else outcomes, key=_get_cost).centers


def _search_from_coreset(points: Points, k: int, sample_size: int, options: SearchOptions) -> Centers:
    """Return the best centres after the starts on a coreset, of which the best are compared on all rows."""
    rng, job = np.random.default_rng(options.seed), _create_job("Trying starts", points, k, options.start_count)
    starts = _search_sample(draw_coreset(points, k, sample_size, rng, job), k, options, rng, job)
    if len(starts) == 1:
        return starts[0]
    descent = _get_trial_options(points, k, options, budgets.TRIAL_TOLERANCE)

    def descend_from_centers(centers: Centers) -> DescentResult:
        return run_descent(points, centers, PartitionState.create_unassigned(points, k), descent, job)

    return min(job.map_nested(descend_from_centers, starts), key=_get_cost).centers


def _search_sample(sample: Points, k: int, options: SearchOptions, rng: np.random.Generator, job: Job) -> list[Centers]:
    """Return the best distinct local minima of the starts on `sample`."""
    rngs = rng.spawn(options.start_count)
    descent = _get_trial_options(sample, k, options, budgets.SAMPLE_TOLERANCE)._replace(use_transfers=False)
    outcomes = _try_starts(sample, k, initialization.initialize_kmeans_plus_plus, len(rngs), descent, rngs, job)
    outcomes.sort(key=_get_cost)
    max_cost = outcomes[0].cost * _MAX_SAMPLE_COST_RATIO
    starts = [outcomes[0].centers] + [
        outcome.centers
        for previous, outcome in pairwise(outcomes)
        if previous.cost < outcome.cost * _EQUAL_COST_RATIO and outcome.cost < max_cost
    ]

    def refine_start(centers: Centers) -> Centers:
        # With many columns, batch passes leave some centres on single rows, and only exact transfers move them off.
        state = PartitionState.create_unassigned(sample, k)
        transfer_rows(sample, centers, state, budgets.SAMPLE_TRANSFER_PASSES, job.progress)
        return centers

    return job.map(refine_start, starts) if options.algorithm == "transfers" else starts


def _try_starts(
    points: Points,
    k: int,
    start: initialization.Initializer,
    start_count: int,
    descent: DescentOptions,
    rngs: list[np.random.Generator],
    job: Job,
) -> list[DescentResult]:
    """Divide the starts into a group for each of `rngs`, and return the best outcome of each group."""

    def try_group(group: int) -> DescentResult:
        trials = [start(points, k, rngs[group]) for _ in range(group, start_count, len(rngs))]
        return run_trials(points, Centers.create_empty(points, k), descent, np.array(trials), job)

    return job.map_nested(try_group, range(len(rngs)))


def _try_swaps(
    points: Points, outcomes: list[DescentResult], descent: DescentOptions, rngs: list[np.random.Generator]
) -> list[DescentResult]:
    """Return `outcomes`, with the best few replaced by the results of swap chains from them.

    A swap moves a random centre to a random row, if that lowers the cost.
    """
    outcomes = sorted(outcomes, key=_get_cost)
    # If independent searches all reach the same cost, swaps rarely find a lower one.
    if not 0 < outcomes[0].cost < outcomes[-1].cost * _EQUAL_COST_RATIO:
        return outcomes
    k, chain_count = len(outcomes[0].centers.modes), min(len(outcomes), budgets.CHAIN_COUNT)
    swap_count = budgets.count_chain_swaps(points, k)
    job = _create_job("Swapping centres", points, k, swap_count * chain_count)

    def run_chain(chain: int) -> DescentResult:
        rows = rngs[chain].choice(np.flatnonzero(points.row_weights), swap_count)
        clusters = rngs[chain].integers(k, size=swap_count)
        trials = np.full((1 + swap_count, k), KEEP_CENTER)  # trial 0 changes nothing, and sets the baseline cost
        trials[1 + np.arange(swap_count), clusters] = rows
        return run_trials(points, outcomes[chain].centers, descent, trials, job)

    return job.map_nested(run_chain, range(chain_count)) + outcomes[chain_count:]


def fit_online(
    points: Points, distinct_points: Points, point_indices: Array, k: int, options: SearchOptions
) -> SearchResult:
    """Fit k clusters by the online algorithm, which visits every row in order, including duplicates.

    `distinct_points` and `point_indices`, the point of each row, only serve to select distinct initial rows.
    """
    _check_memory(points, k)
    job = _create_job("Visiting the rows", points, k, options.start_count)
    row_indices = np.zeros(len(distinct_points.row_weights), int)
    reversed_rows = np.flatnonzero(points.row_weights)[::-1]  # so that the first of equal rows is written last
    row_indices[point_indices[reversed_rows]] = reversed_rows

    def try_start(rng: np.random.Generator) -> SearchResult:
        if isinstance(options.start, Centers):
            rows = np.empty(0, int)
            centers = options.start.copy()
        else:
            rows = row_indices[options.start(distinct_points, k, rng)]
            centers = Centers.from_rows(points, rows)
        state = PartitionState.create_unassigned(points, k)
        random_state = np.uint64(rng.integers(2**62))
        pass_count, converged = job.raise_if_stopped(
            run_online(
                points,
                rows,
                centers,
                state,
                ClusterMargins.create_empty(centers),
                options.max_iter,
                random_state,
                job.progress,
            )
        )
        return SearchResult(*complete_partition(points, centers, state), pass_count, converged)

    fits = job.map(try_start, np.random.default_rng(options.seed).spawn(options.start_count))
    best = min(fits, key=lambda fit: (fit.state.costs * points.row_weights).sum())
    add_squares(points, best.centers, best.state)
    return best


def _create_job(stage: str, points: Points, k: int, descent_count: int) -> Job:
    """Return the job for `descent_count` descents. A table of few panels converges in few passes."""
    pass_count = min(len(points.codes), _TYPICAL_PASS_COUNT)
    column_count = points.codes.shape[1] + points.numbers.shape[1]
    return Job(stage, budgets.count_rows(points) * column_count * k * pass_count * descent_count)


def _check_memory(points: Points, k: int) -> None:
    statistics_bytes = 8 * k * int(points.level_offsets[-1])
    row_bytes = 24 * len(points.row_weights)  # labels, costs, and the slacks or the costs of k-means++
    factor_bytes = points.numbers.nbytes // 2  # the float32 copy of `bounds`
    hint = "Leave out columns with very many levels, or lower k."
    check_memory((statistics_bytes + row_bytes) * (get_cpu_count() + 1) + factor_bytes, f"Fitting {k:,} clusters", hint)
