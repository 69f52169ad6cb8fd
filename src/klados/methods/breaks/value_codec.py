"""Convert numbers, dates and durations to floats and back, and find round values between them."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from klados.errors import InputError
from klados.runtime.arrays import Array

_CALENDAR_UNITS = ("Y", "M", "D", "h", "m", "s", "ms", "us")


@dataclass(frozen=True)
class ValueCodec:
    """Encodes values as float counts of `dtype` ticks from `origin`, so large integers and fine times stay distinct."""

    dtype: str = "float64"
    origin: int = 0

    @classmethod
    def from_values(cls, values: Array) -> ValueCodec:
        """Return a codec that represents `values` without loss where possible."""
        if values.dtype.kind in "mM":
            valid = values[~np.isnat(values)]
            return cls(values.dtype.name, int(valid.min().astype(np.int64)) if len(valid) else 0)
        if values.dtype.kind in "iu" and values.itemsize == 8:
            low, high = int(values.min()), int(values.max())
            if max(-low, high) > 2**53 > high - low:
                return cls(values.dtype.name, low)
        return _IDENTITY

    @property
    def is_time(self) -> bool:
        return np.dtype(self.dtype).kind in "mM"

    @property
    def tick_size(self) -> float:
        """The unit in which sums of squares are reported: seconds per tick for times, else 1."""
        if not self.is_time:
            return 1.0
        return float(self._tick_duration.astype("m8[ns]").astype(np.int64)) / 1e9

    @property
    def _tick_duration(self) -> Array:
        return np.array(1, np.dtype(self.dtype).str.replace("M8", "m8"))

    def encode(self, values: Array) -> Array:
        if self == _IDENTITY and values.dtype.kind not in "mM":
            return values.astype(np.float64, copy=False)
        origin = np.array(self.origin).astype(self.dtype)
        if values.dtype.kind != origin.dtype.kind and (self.is_time or values.dtype.kind in "mM"):
            raise InputError(f"The breaks were fitted on {self.dtype} values, not {values.dtype}. Convert these.")
        if self.is_time:
            ticks: Array = (values - origin) / self._tick_duration
            return ticks
        return np.where(values >= origin, (values - origin).astype(np.float64), -1.0) if self.origin else values * 1.0

    def decode(self, floats: Array) -> Array:
        if self.dtype == "float64":
            return floats
        ticks = np.floor(floats).astype(np.int64)
        offsets = ticks.astype(self._tick_duration.dtype if self.is_time else self.dtype)
        values: Array = np.array(self.origin).astype(self.dtype) + offsets
        return values

    def find_roundest_value(self, low: float, high: float) -> float:
        """Return the encoded value in [`low`, `high`) with the fewest digits, or at the coarsest calendar unit."""
        if not self.is_time:
            return _find_roundest_number(low, high, self.origin)
        middle = self.decode(np.array([(low + high) / 2]))
        kind = middle.dtype.kind
        for unit in _CALENDAR_UNITS if kind == "M" else _CALENDAR_UNITS[2:]:
            floor = middle.astype(f"{kind}8[{unit}]")
            ceiling = floor + np.array(1, f"m8[{unit}]")
            for candidate in self.encode(np.concatenate([floor, ceiling]).astype(self.dtype)):
                if low <= candidate < high:
                    return float(candidate)
        return low


_IDENTITY = ValueCodec()


def _find_roundest_number(low: float, high: float, origin: int) -> float:
    if low + origin <= 0 < high + origin:
        return float(-origin)
    middle = (Fraction(low) + Fraction(high)) / 2 + origin
    max_exponent = math.ceil(math.log10(max(abs(low + origin), abs(high + origin))))
    for exponent in range(max_exponent, max_exponent - 20, -1):
        for unit in Fraction(10) ** exponent, Fraction(10) ** exponent / 2:
            below = middle // unit * unit
            for candidate in sorted([below, below + unit], key=lambda value: abs(value - middle)):
                if low <= float(candidate - origin) < high:
                    return float(candidate - origin)
    return low
