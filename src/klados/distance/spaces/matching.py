"""Simple matching on a few levels, by counting the bits that two rows share.

Each row becomes one bit for each column that has a value, followed by one bit for each column and level (one-hot).
The bits that two rows share then count the columns that they can be compared on, and those in which they agree.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from klados.distance.kernels.formulas import Matching, Totals
from klados.distance.kernels.tiles import fill_distances, to_panels
from klados.distance.spaces.base import FormulaSpace
from klados.runtime.arrays import Array, pack_into_words
from klados.runtime.simd import Lanes, popcount, reinterpret_bits, to_float64, where

_MAX_LEVELS = 32
_MIN_ROWS_TO_PACK = 400  # with fewer, packing takes longer than it saves


class SharedBits(NamedTuple):
    """The formula for simple matching on packed rows. Its totals are integers."""

    presence_word_count: int  # the leading words, which mark the non-missing columns; the rest are one-hot
    fallback: float  # as in `Matching`

    def start_totals(self, zero: Lanes) -> Totals:
        return reinterpret_bits(zero), reinterpret_bits(zero)

    def add_column(self, totals: Totals, x: Lanes, y: Lanes, word: int) -> Totals:
        compared, matched = totals
        shared = popcount(x & y)
        if word < self.presence_word_count:
            return compared + shared, matched
        return compared, matched + shared

    def finish_distance(self, totals: Totals) -> Lanes:
        compared, matched = totals
        compared_count = to_float64(compared)
        return where(compared_count > 0, to_float64(compared - matched) / compared_count, self.fallback)


class _PackedPoints(NamedTuple):
    levels: Array  # the values that have a bit
    panels: Array  # the points' words, laid out for `fill_distances`


@dataclass(frozen=True, eq=False)
class MatchingSpace(FormulaSpace):
    """A space under `Matching` that counts bits where it can. The distances are identical."""

    formula: Matching

    @cached_property
    def _packed(self) -> _PackedPoints | None:
        """The bit-packed points, or None unless there are many, with few integer values and column weights of 1."""
        if len(self) < _MIN_ROWS_TO_PACK or np.any(self.formula.weights != 1):
            return None
        low = np.fmin.reduce(self.points, axis=None)
        high = np.fmax.reduce(self.points, axis=None)
        if not high - low < _MAX_LEVELS:
            return None
        levels = np.unique(low + np.arange(int(high - low) + 1))
        presence, one_hot = _pack_rows(self.points, levels)
        has_only_levels = np.bitwise_count(presence).sum() == np.bitwise_count(one_hot).sum()
        return _PackedPoints(levels, to_panels(np.hstack([presence, one_hot]))) if has_only_levels else None

    def _fill_distances(self, queries: Array, origins: Array, starts: Array, stop: int, out: Array) -> bool:
        if self._packed is None:
            return super()._fill_distances(queries, origins, starts, stop, out)
        levels, panels = self._packed
        presence, one_hot = _pack_rows(queries, levels)
        formula = SharedBits(presence.shape[1], self.formula.fallback)
        return fill_distances(formula, np.hstack([presence, one_hot]), panels, origins, starts, stop, out)


def _pack_rows(points: Array, levels: Array) -> tuple[Array, Array]:
    """Return each row's bits for the columns that are not NaN, and its bits for each level and column."""
    presence = points == points
    one_hot = points[:, None] == levels[:, None]
    return pack_into_words(presence), pack_into_words(one_hot.reshape(len(points), -1))
