"""Merge categorical columns in pairs, which leaves a quarter as many cross-tabulations to compute."""

from typing import NamedTuple

import numpy as np

from klados.methods.ordination.design import DesignBlock
from klados.runtime.arrays import Array, as_contiguous

_MAX_SLOTS = 1_000  # over all pairs
_MIN_ROWS_PER_SLOT = 50  # with fewer, splitting the pairs again costs more than pairing saves


class ColumnPairs(NamedTuple):
    """Adjacent columns merged in pairs. A pair's slots are the product of its columns'. An odd last one is alone.

    Attributes:
        radices: For each pair, the number of codes of its second column.
        offsets: As `DesignBlock.offsets`, for the pairs.
        membership: Indexed by pair slot and column slot: 1 where the first includes the second.
    """

    radices: Array
    offsets: Array
    membership: Array

    @classmethod
    def from_offsets(cls, offsets: Array, row_count: int) -> ColumnPairs | None:
        """Return the pairs for columns with these slot offsets, or None if pairing would not be faster."""
        code_counts = np.diff(offsets) - 1  # no training row has an unseen level
        radices = np.append(code_counts[1::2], np.ones(len(code_counts) % 2, int))
        pair_offsets = np.cumsum([0, *code_counts[::2] * radices])
        if len(code_counts) < 2 or pair_offsets[-1] > min(_MAX_SLOTS, row_count / _MIN_ROWS_PER_SLOT):
            return None
        membership = np.zeros((pair_offsets[-1], offsets[-1]))
        for column, offset in enumerate(offsets[:-1]):
            pair, side = divmod(column, 2)
            slots = np.arange(pair_offsets[pair], pair_offsets[pair + 1])
            membership[slots, offset + np.divmod(slots - slots[0], radices[pair])[side]] = 1
        return cls(radices.astype(np.uint16), pair_offsets, membership)

    def merge_codes(self, block: DesignBlock) -> DesignBlock:
        """Return `block` with one code for each pair."""
        codes = block.codes[::2] * self.radices[:, None]
        codes[: len(block.codes) // 2] += block.codes[1::2]
        return DesignBlock(block.numbers, as_contiguous(codes, np.uint16), self.offsets)
