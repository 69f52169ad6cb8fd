"""Summarize a range of sorted values as a block, by the corrected two-pass algorithm (Chan, Golub and LeVeque, 1983).

The first pass computes the mean. The second sums the squared deviations from it, and also the deviations themselves,
which measure the rounding error of the mean. A long range is processed in chunks that are then merged, so that the
second pass reads from the CPU cache. Chunks start at multiples of their length, so they can be summarized in advance.
"""

from typing import NamedTuple

from klados.methods.breaks.blocks import (
    COUNT,
    HIGH,
    IS_OPEN,
    LOW,
    LOW_TO_MEAN,
    MEAN_TO_HIGH,
    SUM_OF_SQUARES,
    WEIGHT,
    Block,
    merge_blocks,
)
from klados.runtime.arrays import Array
from klados.runtime.jit import inline, step
from klados.runtime.simd import Lanes, broadcast_scalar, load, multiply_add, reduce_sum

_LANE_COUNT = 8
VALUES_PER_CHUNK = 512


class SortedArrays(NamedTuple):
    """Sorted values in the form that kernels accept."""

    values: Array  # in ascending order
    weights: Array  # divided by weight_unit; empty if all weights are 1
    scale: float  # see BlockSource
    chunks: Array  # the block of each complete chunk; empty if they are not summarized in advance


@inline
def sum_block(data: SortedArrays, start: int, stop: int, block: Block, scratch: Block) -> None:
    """Fill `block` from `data.values[start:stop]`. It is open unless all those values are equal."""
    chunk_start = start
    while chunk_start < stop:
        chunk = chunk_start // VALUES_PER_CHUNK
        chunk_stop = min((chunk + 1) * VALUES_PER_CHUNK, stop)
        is_first = chunk_start == start
        if not is_first and chunk_stop - chunk_start == VALUES_PER_CHUNK and len(data.chunks):
            merge_blocks(block, data.chunks[chunk], data.scale)
        else:
            _sum_chunk(data, chunk_start, chunk_stop, block if is_first else scratch)
            if not is_first:
                merge_blocks(block, scratch, data.scale)
        chunk_start = chunk_stop
    block[IS_OPEN] = block[LOW_TO_MEAN] > 0 and block[MEAN_TO_HIGH] > 0


@step
def _sum_chunk(data: SortedArrays, start: int, stop: int, block: Block) -> None:
    total_weight, low_to_mean, mean_to_high = _compute_mean(data, start, stop)
    block[LOW] = data.values[start]
    block[HIGH] = data.values[stop - 1]
    block[COUNT] = stop - start
    block[WEIGHT] = total_weight
    block[LOW_TO_MEAN] = low_to_mean
    block[MEAN_TO_HIGH] = mean_to_high
    block[SUM_OF_SQUARES] = _compute_sum_of_squares(data, start, stop, total_weight, low_to_mean)


@inline
def _compute_mean(data: SortedArrays, start: int, stop: int) -> tuple[float, float, float]:
    """Return the total weight of a range, and the scaled distances from its mean to its minimum and its maximum."""
    values, weights, scale, _ = data
    low = values[start]
    high = values[stop - 1]
    tail_start = stop - (stop - start) % _LANE_COUNT  # the remaining values do not fill a SIMD vector
    total_weight = low_to_mean = mean_to_high = 0.0
    if tail_start > start:
        lane_weights = lane_low_to_mean = lane_mean_to_high = broadcast_scalar(0.0, _LANE_COUNT)
        for i in range(start, tail_start, _LANE_COUNT):
            x = load(values, i, _LANE_COUNT)
            w = _load_weights(weights, i)
            lane_weights = lane_weights + w
            lane_low_to_mean = multiply_add(w, (x - low) * scale, lane_low_to_mean)
            lane_mean_to_high = multiply_add(w, (high - x) * scale, lane_mean_to_high)
        total_weight, low_to_mean, mean_to_high = (
            reduce_sum(lane_weights),
            reduce_sum(lane_low_to_mean),
            reduce_sum(lane_mean_to_high),
        )
    for i in range(tail_start, stop):
        weight = _get_weight(weights, i)
        total_weight += weight
        low_to_mean += weight * ((values[i] - low) * scale)
        mean_to_high += weight * ((high - values[i]) * scale)
    return total_weight, low_to_mean / total_weight, mean_to_high / total_weight


@inline
def _compute_sum_of_squares(
    data: SortedArrays, start: int, stop: int, total_weight: float, low_to_mean: float
) -> float:
    """Return the weighted sum of squares of a range about its mean, which is `low_to_mean` above its minimum."""
    values, weights, scale, _ = data
    low = values[start]
    tail_start = stop - (stop - start) % _LANE_COUNT
    residual = squares = 0.0  # the residual would be 0 about the exact mean
    if tail_start > start:
        lane_residuals = lane_squares = broadcast_scalar(0.0, _LANE_COUNT)
        for i in range(start, tail_start, _LANE_COUNT):
            deviations = (load(values, i, _LANE_COUNT) - low) * scale - low_to_mean
            weighted = _load_weights(weights, i) * deviations
            lane_residuals = lane_residuals + weighted
            lane_squares = multiply_add(weighted, deviations, lane_squares)
        residual, squares = reduce_sum(lane_residuals), reduce_sum(lane_squares)
    for i in range(tail_start, stop):
        deviation = (values[i] - low) * scale - low_to_mean
        weight = _get_weight(weights, i)
        residual += weight * deviation
        squares += weight * deviation * deviation
    return max(squares - residual * (residual / total_weight), 0.0)


@inline
def _get_weight(weights: Array, i: int) -> float:
    return weights[i] if len(weights) else 1.0


@inline
def _load_weights(weights: Array, i: int) -> Lanes:
    return load(weights, i, _LANE_COUNT) if len(weights) else broadcast_scalar(1.0, _LANE_COUNT)
