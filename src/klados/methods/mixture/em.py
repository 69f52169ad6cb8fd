"""Iterate a batch of runs until each converges, so that they share the overhead of a pass and of an M-step."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from klados.methods.mixture.kernels import PosteriorSums
from klados.methods.mixture.parameters import Covariance, Parameters, estimate_parameters
from klados.methods.mixture.problem import Problem
from klados.runtime.arrays import Array

CONVERGENCE_TOLERANCE = 1e-5  # for the change of the mean log-likelihood in one iteration


class StoppingRule(NamedTuple):
    """A run stops at `tolerance`, at `CONVERGENCE_TOLERANCE` after `precise_iterations`, or after `max_iterations`."""

    tolerance: float
    precise_iterations: int
    max_iterations: int


class RunBatch(NamedTuple):
    """The state of a batch.

    Attributes:
        log_likelihoods: Those of the encoded rows at `parameters`, or −∞ for a run in which a class collapsed.
        changes: The last change of each, divided by the total weight.
    """

    parameters: Parameters
    log_likelihoods: Array
    changes: Array
    iteration_counts: Array

    @classmethod
    def from_starts(cls, parameters: Parameters) -> RunBatch:
        run_count = len(parameters.shares)
        return cls(parameters, np.zeros(run_count), np.full(run_count, np.inf), np.zeros(run_count, np.int64))

    @classmethod
    def from_batches(cls, batches: Iterable[RunBatch]) -> RunBatch:
        parameters, *fields = zip(*batches)
        return cls(Parameters.from_batches(parameters), *map(np.concatenate, fields))

    def take_best(self, run_count: int) -> RunBatch:
        """Return the `run_count` runs of highest likelihood, the best first."""
        runs = np.argsort(-self.log_likelihoods, kind="stable")[:run_count]
        return RunBatch(self.parameters.take_runs(runs), *(array[runs] for array in self[1:]))


def run_em(problem: Problem, runs: RunBatch, covariance: Covariance, rule: StoppingRule) -> RunBatch:
    """Return `runs` continued until `rule` stops each. Iterations that they have already made count towards it."""
    state = RunBatch(Parameters(*map(np.copy, runs.parameters)), *map(np.copy, runs[1:]))

    def is_active(indices: Array) -> Array:
        counts = state.iteration_counts[indices]
        tolerances = np.where(counts < rule.precise_iterations, rule.tolerance, CONVERGENCE_TOLERANCE)
        is_running: Array = (state.changes[indices] > tolerances) & (counts < rule.max_iterations)
        return is_running & (state.log_likelihoods[indices] > -np.inf)

    active = np.flatnonzero(is_active(np.arange(len(state.changes))))
    if not len(active):
        return state
    parameters = state.parameters.take_runs(active)
    sums = problem.run_pass(parameters)
    while len(active):
        # A start is not a normalized density, so its likelihood is no baseline.
        baselines = np.where(state.iteration_counts[active] > 0, sums.log_likelihoods, np.inf)
        parameters, is_collapsed = estimate_parameters(sums, parameters.means, problem.prior, covariance)
        sums = problem.run_pass(parameters)
        state.log_likelihoods[active] = np.where(is_collapsed, -np.inf, sums.log_likelihoods)
        state.changes[active] = abs(sums.log_likelihoods - baselines) / problem.total_weight
        state.iteration_counts[active] += 1
        if not (is_kept := is_active(active)).all():
            for stored, current in zip(state.parameters, parameters):
                stored[active] = current
            active, parameters = active[is_kept], parameters.take_runs(is_kept)
            sums = PosteriorSums(*(array[is_kept] for array in sums))
    return state
