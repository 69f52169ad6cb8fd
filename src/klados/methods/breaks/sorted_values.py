"""The in-memory source of blocks: values that are sorted once and then split into ranges."""

from collections.abc import Sequence

import numpy as np

from klados.data.weights import as_frequencies
from klados.methods.breaks.blocks import (
    BLOCK,
    HIGH,
    IS_OPEN,
    LOW,
    SUM_OF_SQUARES,
    compute_bin_edges,
    compute_split_priority,
    compute_units,
    get_piece_count,
)
from klados.methods.breaks.summation import VALUES_PER_CHUNK, SortedArrays, sum_block
from klados.runtime.arrays import Array, select_evenly_spaced
from klados.runtime.jit import inline, kernel, step
from klados.runtime.jobs import MAX_SMALL_JOB_SIZE, Job, split_for_threads

_UNWEIGHTED = np.empty(0)
_NO_BLOCKS = np.empty(0, BLOCK)
_MIN_CHUNKS_PER_PART = 1024
_DEFAULT_MAX_K = 10  # blocks shared by several k are first split as for this k
_REFINEMENT_FACTOR = 3  # and then into this many times more pieces


class SortedValues:
    """Finite values in ascending order, with optional positive weights. Implements `BlockSource`."""

    def __init__(self, values: Array, weights: Array | None = None, units: tuple[float, float] | None = None) -> None:
        """For one partition of a larger dataset, `units` is the `(scale, weight_unit)` of that dataset."""
        max_weight = None if weights is None or units else weights.max()
        self.scale, self.weight_unit = units or compute_units(values[-1] - values[0], max_weight)
        self.values = values
        self.count = len(values)
        self.weights = _UNWEIGHTED if weights is None else weights / self.weight_unit
        self._arrays = SortedArrays(values, self.weights, self.scale, _NO_BLOCKS)
        if self.count > MAX_SMALL_JOB_SIZE:
            self._arrays = self._arrays._replace(chunks=self._summarize_chunks())

    def _summarize_chunks(self) -> Array:
        """Return the block of each complete chunk, so that the serial search reads few values."""

        def summarize_part(part: slice) -> Array:
            bounds = np.arange(part.start, part.stop + 1) * VALUES_PER_CHUNK
            return self._summarize_ranges(bounds).view(np.uint8)  # NumPy concatenates records slowly

        parts = split_for_threads(self.count // VALUES_PER_CHUNK, _MIN_CHUNKS_PER_PART)
        return np.concatenate(Job("Summing the values", self.count).map(summarize_part, parts)).view(BLOCK)

    def _summarize_ranges(self, bounds: Array) -> Array:
        blocks_and_scratch = np.zeros(len(bounds), BLOCK)
        _sum_ranges(self._arrays, bounds, blocks_and_scratch)
        return blocks_and_scratch[:-1]

    def create_initial_blocks(self, ks: Sequence[int]) -> Array:
        if len(ks) == 1:
            return self.split_blocks(_NO_BLOCKS, get_piece_count(ks[0]))
        piece_count = get_piece_count(_DEFAULT_MAX_K)
        return self.split_blocks(self.split_blocks(_NO_BLOCKS, piece_count), _REFINEMENT_FACTOR * piece_count)

    def split_blocks(self, blocks: Array, piece_count: int) -> Array:
        return _split_blocks(self._arrays, blocks, piece_count)

    def summarize_intervals(self, edges: Array) -> Array:
        """Return one block per right-closed interval that `edges` delimit. An empty interval's block is all zeros."""
        inner_bounds = np.searchsorted(self.values, edges, "right")
        return self._summarize_ranges(np.concatenate([[0], inner_bounds, [self.count]]))

    def compute_baseline_scores(self, k: int) -> dict[str, float]:
        """Return the fraction of variance explained by `k` quantile classes, and by `k` equal intervals."""
        probabilities = np.arange(1, k) / k
        ranks = np.ceil(probabilities * self.count).astype(int) - 1
        if len(self.weights):
            ranks = np.searchsorted(np.cumsum(self.weights), probabilities * self.weights.sum())
        equal_interval_edges = compute_bin_edges(self.values[0], self.values[-1], k)[1:-1]
        edges = {"quantiles": self.values[ranks], "equal intervals": equal_interval_edges}
        total = self.summarize_intervals(probabilities[:0])[SUM_OF_SQUARES].sum()
        return {
            name: float(1 - self.summarize_intervals(cuts)[SUM_OF_SQUARES].sum() / total)
            for name, cuts in edges.items()
            if total
        }

    def select_evenly_spaced(self, max_count: int) -> tuple[Array, Array]:
        """Return at most `max_count` values at evenly spaced ranks, and their weights in the user's unit."""
        ranks = select_evenly_spaced(self.count, max_count)
        return self.values[ranks], self.weights[ranks] * self.weight_unit if len(self.weights) else np.ones(len(ranks))

    def count_observations(self) -> float:
        return float(as_frequencies(self.weights * self.weight_unit).sum()) if len(self.weights) else self.count

    def compute_histogram(self, bin_count: int) -> tuple[Array, Array]:
        edges = compute_bin_edges(self.values[0], self.values[-1], bin_count)
        ranks = np.append(np.searchsorted(self.values, edges[:-1]), self.count)
        weight_below = np.append(0, np.cumsum(self.weights))[ranks] * self.weight_unit if len(self.weights) else ranks
        return np.diff(weight_below).astype(np.float64), edges


@kernel
def _sum_ranges(data: SortedArrays, bounds: Array, out: Array) -> None:
    """Summarize the values between consecutive `bounds` into the blocks of `out`, whose last block is scratch space."""
    for index in range(len(bounds) - 1):
        if bounds[index + 1] > bounds[index]:
            sum_block(data, bounds[index], bounds[index + 1], out[index], out[-1])


@kernel
def _split_blocks(data: SortedArrays, blocks: Array, piece_count: int) -> Array:
    """Split the open `blocks` into about `piece_count` in total. If `blocks` is empty, split all values."""
    values = data.values
    # `_split_range` returns up to about twice the requested pieces, and each block requests at least two.
    max_block_count = min(2 * piece_count + 6 * len(blocks), len(values) + len(blocks)) + 1
    out = np.empty(max_block_count + 1, BLOCK)  # the last block is scratch space
    if len(blocks) == 0:
        return out[: _split_range(data, 0, len(values), piece_count, out, 0)]
    priorities = np.empty(len(blocks))
    total_priority = 0.0
    for block_index in range(len(blocks)):
        priorities[block_index] = compute_split_priority(blocks[block_index])
        total_priority += priorities[block_index]
    count = 0
    for block_index in range(len(blocks)):
        block = blocks[block_index]
        if block[IS_OPEN]:
            start = _find_rank(values, block[LOW], False)
            stop = _find_rank(values, block[HIGH], True)
            fraction = priorities[block_index] / total_priority if total_priority > 0 else 0.0
            count = _split_range(data, start, stop, max(2, int(piece_count * fraction)), out, count)
        else:
            out[count] = block
            count += 1
    return out[:count]


@step
def _find_rank(values: Array, value: float, inclusive: bool) -> int:
    """Return the number of `values` below `value`, or at most `value` if `inclusive`."""
    low = 0
    high = len(values)
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < value or (inclusive and values[middle] == value):
            low = middle + 1
        else:
            high = middle
    return low


@step
def _split_range(data: SortedArrays, start: int, stop: int, piece_count: int, out: Array, count: int) -> int:
    """Split `values[start:stop]` into blocks, append them to `out` at index `count`, and return the new count.

    Blocks are limited in both width and length, so that an outlier cannot leave all other values in one block.
    """
    values = data.values
    max_length = 2 * (stop - start) // piece_count + 1
    # An open block becomes two points, so blocks of two or three values save nothing: use one per value.
    max_width = (values[stop - 1] - values[start]) / piece_count if stop - start > 2 * piece_count else 0.0
    while start < stop:
        end = _find_range_end(values, start, min(start + max_length, stop), max_width)
        end = _find_range_end(values, end - 1, stop, 0.0)  # equal values stay together
        sum_block(data, start, end, out[count], out[-1])
        count += 1
        start = end
    return count


@inline
def _find_range_end(values: Array, start: int, stop: int, width: float) -> int:
    """Return the first index whose value exceeds `values[start]` by more than `width`, or `stop` if there is none."""
    base = values[start]
    if start + 1 == stop or values[start + 1] - base > width:
        return start + 1
    low = start
    high = stop
    while high - low > 1:
        middle = (low + high) >> 1
        if values[middle] - base > width:
            high = middle
        else:
            low = middle
    return high
