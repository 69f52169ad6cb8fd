"""Blocks: summary statistics of contiguous ranges of sorted values, which merge without cancellation.

A block stores its mean as two distances, `LOW_TO_MEAN` and `MEAN_TO_HIGH`. The distance between the means of adjacent
blocks is then a sum of three non-negative terms, and the blocks merge by the pairwise update of Chan, Golub and LeVeque
(1983). Every moment is a sum of positive terms, so it keeps full relative precision for any offsets, outliers and
weights.
"""

import math
from collections.abc import Sequence
from typing import Final, Protocol

import numpy as np

from klados.runtime.arrays import Array
from klados.runtime.jit import inline

# The fields of a block. Saved files contain these strings, so they must not change.
LOW: Final = "low"  # minimum value
HIGH: Final = "high"  # maximum value
WEIGHT: Final = "mass"  # total weight / weight_unit
LOW_TO_MEAN: Final = "up"  # (mean − low) × scale
MEAN_TO_HIGH: Final = "down"  # (high − mean) × scale
SUM_OF_SQUARES: Final = "squares"  # weighted, about the mean, in the units of WEIGHT and LOW_TO_MEAN
COUNT: Final = "count"  # number of values
IS_OPEN: Final = "open"  # 1 if the block may contain an optimal break, else 0

BLOCK = np.dtype(
    [
        (LOW, "f8"),
        (HIGH, "f8"),
        (WEIGHT, "f8"),
        (LOW_TO_MEAN, "f8"),
        (MEAN_TO_HIGH, "f8"),
        (SUM_OF_SQUARES, "f8"),
        (COUNT, "i8"),
        (IS_OPEN, "i8"),
    ]
)
# A view of one element of a `BLOCK` array. Index it by field: attribute access works only in compiled code.
type Block = np.void

MAX_EVALUATION_VALUES = 200_000  # from which the separation test counts and samples its observations
_SCALED_RANGE_EXPONENT = 450  # with a range of 2^450, sums of squares do not overflow, nor small spacings underflow
_MAX_SCALE_EXPONENT = 1000


class BlockSource(Protocol):
    """A source of blocks: values in memory, or partitioned with Dask.

    Attributes:
        count: The number of values.
        scale: The power of two by which distances are multiplied, so that their squares stay in the float range.
        weight_unit: The power of two by which weights are divided, so that none exceeds 1.
    """

    count: int
    scale: float
    weight_unit: float

    def create_initial_blocks(self, ks: Sequence[int]) -> Array:
        """Return ascending blocks that cover all values, as the starting point of the search for each k in `ks`."""

    def split_blocks(self, blocks: Array, piece_count: int) -> Array:
        """Return `blocks` with the open ones split into about `piece_count` in total. Equal values stay together."""

    def count_observations(self) -> float:
        """Return the number of observations. An integer weight counts as a frequency."""

    def compute_histogram(self, bin_count: int) -> tuple[Array, Array]:
        """Return the total weight in each of `bin_count` equal-width bins, and the bin edges."""


def get_piece_count(k: int) -> int:
    """Return the number of blocks for a search for `k` classes: several per class, so that most contain no break."""
    return 6 * k + 10


def compute_units(value_range: float, max_weight: float | None) -> tuple[float, float]:
    """Return `(scale, weight_unit)` for values that span `value_range`. `max_weight` is None without weights."""
    _, range_exponent = math.frexp(value_range)
    scale = math.ldexp(1.0, min(_SCALED_RANGE_EXPONENT - range_exponent, _MAX_SCALE_EXPONENT))
    if max_weight is None:
        return scale, 1.0
    _, weight_exponent = math.frexp(max_weight)
    return scale, math.ldexp(1.0, weight_exponent)


@inline
def merge_blocks(block: Block, next_block: Block, scale: float) -> None:
    """Merge `next_block`, the adjacent block of higher values, into `block` in place."""
    mean_distance = block[MEAN_TO_HIGH] + (next_block[LOW] - block[HIGH]) * scale + next_block[LOW_TO_MEAN]
    weight = block[WEIGHT] + next_block[WEIGHT]
    mean_increase = mean_distance * (next_block[WEIGHT] / weight)
    mean_decrease = mean_distance * (block[WEIGHT] / weight)  # relative to the mean of next_block
    block[SUM_OF_SQUARES] += next_block[SUM_OF_SQUARES] + (mean_distance * block[WEIGHT]) * mean_increase
    block[LOW_TO_MEAN] += mean_increase
    block[MEAN_TO_HIGH] = next_block[MEAN_TO_HIGH] + mean_decrease
    block[HIGH] = next_block[HIGH]
    block[WEIGHT] = weight
    block[COUNT] += next_block[COUNT]


@inline
def compute_split_priority(block: Block) -> float:
    """Return the relative number of pieces to split `block` into, or 0 if it is closed.

    Moving its weight to its endpoints adds WEIGHT × LOW_TO_MEAN × MEAN_TO_HIGH to its sum of squares. Splitting it into
    p pieces divides that error by about p². For a fixed total of pieces, the total error is minimal when p is
    proportional to the cube root of the product.
    """
    if not block[IS_OPEN]:
        return 0.0
    return float((block[WEIGHT] * block[LOW_TO_MEAN] * block[MEAN_TO_HIGH]) ** (1 / 3))


def compute_bin_edges(low: float, high: float, bin_count: int) -> Array:
    """Return the edges of `bin_count` equal-width bins, or of one bin of width 1 if `low == high`."""
    return np.linspace(low, high, bin_count + 1) if low < high else np.array([low - 0.5, high + 0.5])
