"""The search for k classes: many short runs, of which the best quarter continue (Biernacki et al., 2003).

The first start is a k-prototypes solution, and the others are random rows. Each covariance structure gets one round of
starts, and the one of lowest BIC gets larger rounds until several runs agree on the optimum. Budgets count operations,
so the result does not depend on the machine.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from klados.errors import InputError
from klados.methods.mixture.em import CONVERGENCE_TOLERANCE, RunBatch, StoppingRule, run_em
from klados.methods.mixture.parameters import Covariance, Parameters, count_parameters, get_diagonals
from klados.methods.mixture.passes import MAX_BLOCK_COUNT, count_row_operations
from klados.methods.mixture.problem import MAX_CORRELATED_COLUMNS, Problem
from klados.methods.prototypes.kernels.points import Centers, Points
from klados.methods.prototypes.kmodes import SearchArguments
from klados.methods.prototypes.search import fit_points
from klados.runtime.resources import check_memory

_ROUND_SIZES = (16, 64, 256)
_SCAN_START_COUNT = 8
_MIN_LATENT_CLASS_STARTS = 4  # k-prototypes is a poor start for categorical columns
_SHORT_RUN_ITERATIONS = 10
_CONTINUED_FRACTION = 0.25
_MIN_REPLICATIONS = 4
_START_BUDGET = 3e8  # operations of one pass for all starts
_ITERATION_BUDGET = 3e9  # operations of one run, after which only `CONVERGENCE_TOLERANCE` applies
_MIN_SCAN_ITERATIONS = 25
_SCAN_BUDGET_DIVISOR = 10
_MAX_SWAP_SEARCH_SIZE = 2e6  # rows × columns × k, up to which k-prototypes runs its full search
# For the mean log-likelihood.
_SEARCH_TOLERANCE, _FINAL_TOLERANCE, _REPLICATION_TOLERANCE = 1e-6, 1e-10, 1e-4
# The variance of a start, relative to that of the columns. Near 0, the first E-step assigns as k-prototypes does.
_NUMERIC_START_VARIANCE, _CATEGORICAL_START_VARIANCE = 0.01, 0.5


class Fit(NamedTuple):
    """The outcome of a search with one covariance structure.

    Attributes:
        runs: The runs that were continued, the best first.
        criterion: `Problem.compute_criterion` of the best, which is infinite if all collapsed.
    """

    covariance: Covariance
    runs: RunBatch
    start_count: int
    continued_count: int
    replication_count: int
    parameter_count: int
    criterion: float

    @property
    def parameters(self) -> Parameters:
        return self.runs.parameters.take_runs(slice(1))

    @property
    def is_easily_replicated(self) -> bool:
        """Whether the search needed no second round of starts."""
        return self.start_count <= _ROUND_SIZES[0]

    @property
    def log_likelihood(self) -> float:
        return float(self.runs.log_likelihoods[0])


@dataclass(frozen=True, eq=False)
class Search:
    """Fits any k to `points`, which are the rows of `problem`, in memory.

    Attributes:
        covariance: None selects it by BIC.
    """

    problem: Problem
    points: Points
    covariance: Covariance | None
    n_init: int | None
    max_iter: int
    seed: int | None

    def estimate_fit(self, k: int) -> Fit:
        """Return the fit from a few starts, which suffices to compare values of k."""
        return self._compare_covariances(k, is_scan=True)

    def find_best_fit(self, k: int) -> Fit:
        """Return the fit of the full search, or raise InputError if every run collapsed."""
        fit = self._compare_covariances(k, is_scan=False)
        max_start_count = self._count_starts(k, fit.covariance, sum(_ROUND_SIZES), is_scan=False)
        for round_size in _ROUND_SIZES[1:]:
            start_count = min(round_size, max_start_count - fit.start_count)
            if fit.replication_count < _MIN_REPLICATIONS and start_count > 0:
                runs = self._run_starts(self._draw_centers(k, start_count, round_size), fit.covariance, is_scan=False)
                fit = self._build_fit(
                    fit.covariance, RunBatch.from_batches([fit.runs, runs]), fit.start_count + start_count
                )
        return _check_not_collapsed(fit)

    def refine_fit(self, fit: Fit, problem: Problem) -> Fit:
        """Continue the best run of `fit` to the final tolerance, on the rows of `problem`."""
        k, best = fit.parameters.shares.shape[1], fit.runs.take_best(1)
        if problem is not self.problem:  # its likelihood is that of other rows
            best = best._replace(changes=np.array([np.inf]), iteration_counts=np.minimum(best.iteration_counts, 1))
        precise_iterations = self._count_precise_iterations(k, fit.covariance, problem.row_count)
        rule = StoppingRule(_FINAL_TOLERANCE, precise_iterations, self.max_iter)
        return _check_not_collapsed(fit._replace(runs=run_em(problem, best, fit.covariance, rule)))

    def fit_from_centers(self, centers: Centers, problem: Problem) -> Fit:
        """Return the fit from `centers` alone, with every iteration on the rows of `problem`."""
        k, fits = len(centers.means), []
        for covariance in self._list_covariances(k):
            starts = RunBatch.from_starts(self._create_starts([centers], covariance))
            rule = StoppingRule(
                _FINAL_TOLERANCE, self._count_precise_iterations(k, covariance, problem.row_count), self.max_iter
            )
            fits.append(self._build_fit(covariance, run_em(problem, starts, covariance, rule), 1))
        return _check_not_collapsed(min(fits, key=lambda fit: fit.criterion))

    def _compare_covariances(self, k: int, is_scan: bool) -> Fit:
        prototype_centers, fits = self._fit_prototypes(k, is_scan), []
        for covariance in self._list_covariances(k):
            start_count = self._count_starts(k, covariance, _SCAN_START_COUNT if is_scan else _ROUND_SIZES[0], is_scan)
            centers = [prototype_centers, *self._draw_centers(k, start_count - 1, 0)]
            fits.append(self._build_fit(covariance, self._run_starts(centers, covariance, is_scan), start_count))
        return min(fits, key=lambda fit: fit.criterion)

    def _list_covariances(self, k: int) -> list[Covariance]:
        """Return the structures to try. A matrix needs more observations than it has columns."""
        numeric_count, observation_count = self.points.numbers.shape[1], self.problem.observation_count
        if self.covariance is not None and numeric_count:
            return [self.covariance]
        allows_matrix = 0 < numeric_count <= MAX_CORRELATED_COLUMNS and not self.problem.has_collinear_columns
        is_feasible: dict[Covariance, bool] = {
            "diagonal": True,
            "tied": allows_matrix and observation_count - k > numeric_count,
            "full": allows_matrix and min(k, numeric_count) > 1 and observation_count / k > numeric_count,
        }
        return [covariance for covariance, is_tried in is_feasible.items() if is_tried]

    def _get_width(self, covariance: Covariance) -> int:
        return 1 if covariance == "diagonal" else int(self.points.numbers.shape[1])

    def _count_precise_iterations(self, k: int, covariance: Covariance, row_count: int) -> int:
        return int(_ITERATION_BUDGET / (row_count * count_row_operations(self.points, k, self._get_width(covariance))))

    def _count_starts(self, k: int, covariance: Covariance, max_count: int, is_scan: bool) -> int:
        if k == 1:
            return 1
        if self.n_init is not None:
            return self.n_init
        budget = _START_BUDGET / _SCAN_BUDGET_DIVISOR if is_scan else _START_BUDGET
        row_operations = count_row_operations(self.points, k, self._get_width(covariance))
        min_count = 1 if self.points.numbers.size else _MIN_LATENT_CLASS_STARTS
        return min(max(int(budget / (self.problem.row_count * row_operations)), min_count), max_count)

    def _fit_prototypes(self, k: int, is_scan: bool) -> Centers:
        column_count = self.points.codes.shape[1] + self.points.numbers.shape[1]
        if not is_scan and self.problem.row_count * column_count * k <= _MAX_SWAP_SEARCH_SIZE:
            arguments = SearchArguments(None, "transfers", None, 100, self.seed)
        else:
            arguments = SearchArguments(None, "batch", 4 if self.points.numbers.size else 1, 10, self.seed)
        return fit_points(self.points, k, arguments.resolve_options()).centers

    def _draw_centers(self, k: int, start_count: int, stream: int) -> list[Centers]:
        rng = np.random.default_rng(None if self.seed is None else [self.seed, stream])
        rows = np.flatnonzero(self.points.row_weights)
        shares = self.points.row_weights[rows] / self.points.row_weights.sum()
        return [Centers.from_rows(self.points, rng.choice(rows, k, False, shares)) for _ in range(start_count)]

    def _create_starts(self, centers: list[Centers], covariance: Covariance) -> Parameters:
        """Return parameters whose log-density is proportional to the k-prototypes cost at each of `centers`."""
        modes, means = map(np.array, zip(*centers))
        offsets, variances = self.points.level_offsets, self.problem.prior.variances
        shape, width = means.shape[:2], self._get_width(covariance)
        cell_count = shape[0] * shape[1] * (int(offsets[-1]) + len(variances) * width)
        block_count = min(MAX_BLOCK_COUNT, len(self.points.codes))
        hint = "Lower k or n_init, use covariance='diagonal', or leave out columns with very many levels."
        check_memory(8 * cell_count * (block_count + 8), f"Fitting {shape[1]:,} classes", hint)
        start_variance = _NUMERIC_START_VARIANCE if len(variances) else _CATEGORICAL_START_VARIANCE
        level_probabilities = np.full((*shape, offsets[-1]), np.exp(-0.5 / start_variance))
        np.put_along_axis(level_probabilities, offsets[:-1] + modes.astype(np.int64), 1, axis=2)
        level_probabilities[..., offsets[:-1]] = 1
        covariances = np.zeros((*means.shape, width))
        get_diagonals(covariances)[...] = start_variance * variances.max(initial=0)
        return Parameters(np.ones(shape), level_probabilities, means, covariances)

    def _run_starts(self, centers: list[Centers], covariance: Covariance, is_scan: bool) -> RunBatch:
        """Return the best of the short runs from `centers`, continued."""
        precise_iterations = self._count_precise_iterations(len(centers[0].means), covariance, self.problem.row_count)
        rule = StoppingRule(_SEARCH_TOLERANCE, precise_iterations, self.max_iter)
        if is_scan:
            max_iterations = min(max(precise_iterations // _SCAN_BUDGET_DIVISOR, _MIN_SCAN_ITERATIONS), self.max_iter)
            rule = StoppingRule(CONVERGENCE_TOLERANCE, 0, max_iterations)
        runs = RunBatch.from_starts(self._create_starts(centers, covariance))
        continued_count = math.ceil(_CONTINUED_FRACTION * len(centers))
        if continued_count < len(centers):
            short_rule = rule._replace(max_iterations=min(_SHORT_RUN_ITERATIONS, self.max_iter))
            runs = run_em(self.problem, runs, covariance, short_rule).take_best(continued_count)
        return run_em(self.problem, runs, covariance, rule)

    def _build_fit(self, covariance: Covariance, runs: RunBatch, start_count: int) -> Fit:
        runs = runs.take_best(len(runs.changes))
        best = float(runs.log_likelihoods[0])
        is_replication = runs.log_likelihoods > best - _REPLICATION_TOLERANCE * self.problem.total_weight
        parameter_count = count_parameters(runs.parameters.shares.shape[1], self.problem.prior, covariance)
        criterion = self.problem.compute_criterion(best, parameter_count)
        return Fit(
            covariance, runs, start_count, len(is_replication), int(is_replication.sum()), parameter_count, criterion
        )


def _check_not_collapsed(fit: Fit) -> Fit:
    if fit.log_likelihood == -np.inf:
        raise InputError(
            "With prior=0, a class's covariance became singular from every start: its rows are too few, tied or "
            "collinear. Use prior=1."
        )
    return fit
