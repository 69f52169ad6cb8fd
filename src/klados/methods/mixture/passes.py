"""Run the kernels over fixed blocks of rows, in parallel. The blocks' sums are added in order."""

from collections.abc import Iterable
from functools import reduce
from itertools import product

import numpy as np

from klados.methods.mixture.kernels import (
    CLASS_LANES,
    DensityTerms,
    Panels,
    PosteriorSums,
    RowPosteriors,
    Workspace,
    accumulate_sums,
    write_posteriors,
)
from klados.methods.prototypes.kernels.points import PANEL_SIZE, Points
from klados.runtime.arrays import as_readonly
from klados.runtime.jobs import MAX_SMALL_JOB_SIZE, Job, split_into_slices
from klados.runtime.resources import check_memory

MAX_BLOCK_COUNT = 16  # each block has separate sums, so this bounds their memory
_MIN_PANELS_PER_BLOCK = 64
_MIN_PART_COUNT = 4  # with fewer blocks, the runs of a batch are divided too
_OPERATIONS_PER_POSTERIOR = 20
_OPERATIONS_PER_JOB_UNIT = 8  # the operations are vectorized, so a pass needs more of them to repay threads


def count_row_operations(points: Points, k: int, covariance_width: int) -> int:
    """Estimate the operations of one run's pass for each row."""
    numeric_operations = points.numbers.shape[1] * (covariance_width + 3)
    level_operations = 2 * points.codes.shape[1] * -(-k // CLASS_LANES) * CLASS_LANES
    return int(k * (numeric_operations + _OPERATIONS_PER_POSTERIOR) + level_operations)


def add_sums(parts: Iterable[PosteriorSums]) -> PosteriorSums:
    return PosteriorSums(*(reduce(np.add, arrays) for arrays in zip(*parts)))


def compute_sums(points: Points, terms: DensityTerms) -> PosteriorSums:
    """Return the sufficient statistics of `points` for each run."""
    job, blocks, run_count = _create_job(points, terms), _split_into_blocks(points), len(terms.means)
    group_count = -(-_MIN_PART_COUNT // len(blocks)) if job.size > MAX_SMALL_JOB_SIZE else 1
    block_sums = [PosteriorSums.create_zeros(terms) for _ in blocks]

    def accumulate_part(part: tuple[int, slice]) -> None:
        block, runs = part
        panels, work = _get_panels(points, blocks[block]), Workspace.allocate(terms)
        accumulate_sums(panels, terms, (runs.start, runs.stop), block_sums[block], work, job.progress)

    run_groups = split_into_slices(run_count, -(-run_count // group_count))
    job.map(accumulate_part, list(product(range(len(blocks)), run_groups)))
    return add_sums(block_sums)


def check_posterior_memory(row_count: int, k: int) -> None:
    """Raise TooLargeError unless two matrices of probabilities fit: one by distinct row, and one by row."""
    check_memory(16 * k * row_count, "The matrix of probabilities", "Lower k, or pass a Dask table.")


def compute_posteriors(points: Points, terms: DensityTerms) -> RowPosteriors:
    """Return the posteriors of `points`, padding included, under the first run's parameters."""
    row_count, k = len(points.row_weights), terms.means.shape[1]
    check_posterior_memory(row_count, k)
    posteriors = RowPosteriors(np.empty((row_count, k)), np.empty(row_count), np.empty(row_count))

    def write_block(block: slice) -> None:
        output = RowPosteriors(*(array[block.start * PANEL_SIZE : block.stop * PANEL_SIZE] for array in posteriors))
        write_posteriors(_get_panels(points, block), terms, output, Workspace.allocate(terms))

    _create_job(points, terms).map(write_block, split_into_slices(len(points.codes), _MIN_PANELS_PER_BLOCK))
    return posteriors


def _create_job(points: Points, terms: DensityTerms) -> Job:
    run_count, k, _, width = terms.whitening.shape
    operation_count = run_count * len(points.row_weights) * count_row_operations(points, k, width)
    return Job("Fitting the mixture", operation_count / _OPERATIONS_PER_JOB_UNIT)


def _split_into_blocks(points: Points) -> list[slice]:
    panel_count = len(points.codes)
    return split_into_slices(panel_count, max(-(-panel_count // MAX_BLOCK_COUNT), _MIN_PANELS_PER_BLOCK))


def _get_panels(points: Points, block: slice) -> Panels:
    row_weights = points.row_weights[block.start * PANEL_SIZE : block.stop * PANEL_SIZE]
    return Panels(*map(as_readonly, (points.codes[block], points.numbers[block], row_weights, points.level_offsets)))
