"""Search budgets. They affect results, so they depend only on the table's shape and on k.

Budgets shrink as the problem size grows. That size is rows × (columns + 10) × (k + 8), in which a numeric column
counts as four. The two constants keep a narrow table, or a small k, from getting an excessive budget.
"""

import math

import numpy as np

from klados.methods.prototypes.kernels.points import Points
from klados.methods.prototypes.kernels.working_set import uses_working_sets

DEFAULT_START_COUNT = 10
CHAIN_COUNT = 4  # independent sequences of swaps
PASSES_PER_ADDED_CENTER = 2  # batch passes after `global_kmeans` has added a centre

SAMPLE_TRANSFER_PASSES = 3
SAMPLE_TOLERANCE = 1e-3  # replaces `TRIAL_TOLERANCE` on a coreset
TRIAL_TOLERANCE = 1e-4  # for `DescentOptions.tolerance`, in a descent that only ranks a start or a swap

_MOMENTUM = 0.85
_MIN_LARGE_TABLE_ROWS = 10_000
_MIN_LEAVE_ONE_OUT_CLUSTER_ROWS = 200
_SAMPLE_ROWS_PER_CLUSTER = 32
_SAMPLE_ROWS_PER_ROOT = 16  # times the square root of the row count
_MAX_SAMPLE_FRACTION = 1 / 4
_MAX_SWAPS = 600
_MAX_SWAPS_PER_ROW = 3
_MIN_SWAPS_PER_CHAIN = 2
_SWAP_OPERATION_BUDGET = 150_000_000
_NUMERIC_SWAP_SHARE = 1 / 4  # means converge much later than modes, so numeric descents take longer
_TRANSFER_SIZE_THRESHOLD = 750_000
_GROUPING_SIZE_THRESHOLD = 12_500_000
_MAX_GLOBAL_CANDIDATES = 24
_ROWS_PER_CANDIDATE = 4


def count_rows(points: Points) -> int:
    """Return the number of points of positive weight."""
    return int(np.count_nonzero(points.row_weights > 0))  # booleans are counted much faster than floats


def _compute_problem_size(points: Points, k: int) -> int:
    column_count: int = points.codes.shape[1] + 4 * points.numbers.shape[1]
    return len(points.row_weights) * (column_count + 10) * (k + 8)


def count_start_groups(points: Points, k: int, start_count: int) -> int:
    """Return the number of groups to divide the starts into. Only the best of a group can begin a swap chain."""
    return min(start_count, CHAIN_COUNT) if _compute_problem_size(points, k) < _GROUPING_SIZE_THRESHOLD else start_count


def has_transfer_budget(points: Points, k: int) -> bool:
    """Return True if transfers follow every start and swap, and not only the best one."""
    return _compute_problem_size(points, k) < _TRANSFER_SIZE_THRESHOLD


def get_momentum(points: Points, k: int) -> float:
    """Return `DescentOptions.momentum`. Modes do not drift, and a small table converges in few passes."""
    return _MOMENTUM if points.numbers.size and not has_transfer_budget(points, k) else 0.0


def allows_bounds(points: Points, k: int) -> bool:
    """Return True if the table is so large that float32 bounds repay the time to copy it."""
    return get_momentum(points, k) > 0 and uses_working_sets(points, k)


def allows_leave_one_out(points: Points, k: int) -> bool:
    """Return True if the clusters are so large that simultaneous transfers can precede the exact ones."""
    min_row_count = max(_MIN_LARGE_TABLE_ROWS, _MIN_LEAVE_ONE_OUT_CLUSTER_ROWS * k)
    return bool(points.numbers.size) and count_rows(points) >= min_row_count and uses_working_sets(points, k)


def count_sample_rows(points: Points, k: int) -> int:
    """Return the size of the sample for `init="coreset"`, or 0 if the starts should use all rows."""
    if not points.numbers.size:  # modes converge in few passes, and those of a sample are worse starts than rows
        return 0
    row_count = count_rows(points)
    size = max(_SAMPLE_ROWS_PER_CLUSTER * k, _SAMPLE_ROWS_PER_ROOT * math.isqrt(row_count))
    return size if row_count >= _MIN_LARGE_TABLE_ROWS and size <= _MAX_SAMPLE_FRACTION * row_count else 0


def has_swap_budget(points: Points, k: int) -> bool:
    """Return False if there are numeric columns, and a single descent would exceed the budget for all swaps."""
    return not points.numbers.size or _compute_problem_size(points, k) <= _SWAP_OPERATION_BUDGET


def count_chain_swaps(points: Points, k: int) -> int:
    """Return the number of swaps that each chain tries. A tiny table has only k × rows, and needs fewer still."""
    swap_count = min(
        _MAX_SWAPS,
        _SWAP_OPERATION_BUDGET / _compute_problem_size(points, k),
        count_rows(points) * min(k, _MAX_SWAPS_PER_ROW),
    )
    if points.numbers.shape[1]:
        swap_count *= _NUMERIC_SWAP_SHARE
    return max(int(swap_count / CHAIN_COUNT), _MIN_SWAPS_PER_CHAIN)


def count_start_candidates(k: int) -> int:
    """Return the number of rows that k-means++ compares for each of k centres."""
    return 3 + int(math.log(k))


def count_global_candidates(row_count: int) -> int:
    """Return the number of rows that `global_kmeans` compares for each centre. It has no restarts, so it uses more."""
    return min(3 + row_count // _ROWS_PER_CANDIDATE, _MAX_GLOBAL_CANDIDATES)
