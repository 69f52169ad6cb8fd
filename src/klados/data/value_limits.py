"""`ValueLimits`: aggregated statistics of the fitted numbers, against which `new_numbers` checks new ones.

No limit is a row's value: each is a missing code, a power of two, or the end of a rating scale. The limits of disjoint
sets of rows can be merged, and every subset of the fitted rows satisfies the merged limits. The exception is a
subset of little else than the outliers that the scan of a large table missed.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from klados.data.columns import Block, Columns
from klados.data.inference import missing_codes
from klados.errors import check_invariant
from klados.runtime.arrays import Array, has_shape, select_evenly_spaced
from klados.runtime.deferred import Deferred
from klados.runtime.jobs import Job, split_into_slices
from klados.runtime.reductions import reduce_rows

type Extremes = tuple[Array, Array]  # the minimum and the maximum of each column

# For each field of a column's record, the reduction that merges it across partitions.
_REDUCTIONS: dict[str, np.ufunc] = {
    "min_code": np.minimum,  # a missing code outside [min_code, max_code] is far from the values
    "max_code": np.maximum,
    "min_rating": np.minimum,  # the range of a column of small non-negative integers, and else infinite
    "max_rating": np.maximum,
    "min_magnitude": np.minimum,  # nearly all nonzero magnitudes lie well inside [min_magnitude, max_magnitude]
    "max_magnitude": np.maximum,
    "small_count": np.add,  # at least the numbers of nonzero values on either side of that interval
    "large_count": np.add,
    "sampled_count": np.add,  # the numbers of values, and of nonzero values, that the estimates rest on
    "nonzero_count": np.add,
}
_RECORD = np.dtype([(name, np.float64) for name in _REDUCTIONS])
_CHUNK_CELL_COUNT, _MAX_CHUNK_CELL_COUNT = 1 << 16, 1 << 21
_MIN_CELLS_PER_ARRAY = 2048
_MAX_SCANNED_CELLS = 1 << 18
_COUNT_MARGIN = 15  # a count of 0 in the sample has a probability of e⁻¹⁵ if this many were expected
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 32, 1000
_TAIL_FRACTION = 0.05
_TAIL_FACTOR = 5  # the least ratio between a magnitude limit and the quantile at `_TAIL_FRACTION` from its end
_MEDIAN_FACTOR = 30  # the least ratio between a magnitude limit and the median


@dataclass(frozen=True, eq=False)
class ValueLimits:
    """The limits of the input columns that hold plain numbers.

    Attributes:
        records: A `_RECORD` for each of `names`. Until they are first read, this holds a copy of the scanned rows.
        row_count: The number of fitted rows.
        declared_names: The columns that the user declared numeric, in which no value is a missing code.
        has_column_names: If False, only the fill values of rasters are missing codes.
    """

    names: Sequence[Hashable]
    records: Deferred[Array]
    row_count: int
    declared_names: Sequence[Hashable]
    has_column_names: bool

    @cached_property
    def index_by_name(self) -> dict[Hashable, int]:
        return {name: index for index, name in enumerate(self.names)}

    def validate_fields(self) -> None:
        check_invariant(isinstance(self.records, Deferred) and has_shape(self.records.get(), _RECORD, len(self.names)))
        check_invariant(isinstance(self.row_count, int) and set(self.declared_names) <= self.index_by_name.keys())


@dataclass(frozen=True, eq=False)
class InputColumns:
    """The selected columns before any derivation or conversion. Only a fit pays for their `limits`.

    Attributes:
        scored_names: The rating and cover columns. They get no limits, since their derivations check new values.
    """

    columns: Columns
    declared_names: Collection[Hashable]
    has_column_names: bool
    scored_names: Collection[Hashable] = ()

    @cached_property
    def limits(self) -> ValueLimits:
        numbers = select_plain_numbers(self.columns)
        if self.scored_names:
            numbers = Columns([column for column in numbers if column.name not in self.scored_names])
        declared_names = [name for name in numbers.names if name in self.declared_names] if self.declared_names else []
        records = _defer_records(numbers) if len(numbers) else Deferred.from_value(np.empty(0, _RECORD))
        row_count = self.columns.row_count
        return ValueLimits(numbers.names, records, row_count, declared_names, self.has_column_names)


def merge_limits(partition_limits: Sequence[ValueLimits | None]) -> ValueLimits | None:
    """Return the limits of the union of some partitions, for the columns that hold numbers in all of them."""
    parts = [limits for limits in partition_limits if limits is not None]
    if len(parts) < len(partition_limits):
        return None
    names = [name for name in parts[0].names if all(name in part.index_by_name for part in parts)]
    stacked = np.stack([part.records.get()[[part.index_by_name[name] for name in names]] for part in parts])
    records = np.empty(len(names), _RECORD)
    for field, reduction in _REDUCTIONS.items():
        records[field] = reduction.reduce(stacked[field], axis=0)
    declared_names = [name for name in parts[0].declared_names if all(name in part.index_by_name for part in parts)]
    row_count = sum(part.row_count for part in parts)
    return ValueLimits(names, Deferred.from_value(records), row_count, declared_names, parts[0].has_column_names)


def select_plain_numbers(columns: Columns) -> Columns:
    """Return the numeric columns other than dates and durations."""
    if isinstance(numeric := columns.select_numeric(), Block):
        return numeric
    return Columns([column for column in numeric if column.values.dtype.kind in "iuf"])


def read_rows(numbers: Columns, rows: Array | slice) -> Array:
    """Return `rows` as floats by column and row. In that layout, reductions are fast even for few columns."""
    parts = [array[rows] for array in numbers.arrays]
    return np.array(parts[0].T if isinstance(numbers, Block) else parts, np.float64, order="C")


def read_sample(numbers: Columns) -> Array:
    """Return evenly spaced rows, as `read_rows` does."""
    size = min(max(_CHUNK_CELL_COUNT // len(numbers), _MIN_SAMPLE_SIZE), _MAX_SAMPLE_SIZE)
    return read_rows(numbers, select_evenly_spaced(numbers.row_count, size))


def mark_small_values(magnitudes: Array, min_magnitude: Array) -> Array:
    """Return a mask of the nonzero `magnitudes` below `min_magnitude`. Zero is the same in every unit."""
    is_small: Array = (magnitudes < min_magnitude) & (magnitudes > 0)
    return is_small


def compute_extremes(numbers: Columns) -> Extremes:
    """Return each column's minimum and maximum, which are ∞ and −∞ if it has no value."""
    arrays, row_count = numbers.arrays, numbers.row_count
    # Each array costs a call for each chunk, so many arrays need larger chunks.
    cell_count = min(max(_CHUNK_CELL_COUNT, _MIN_CELLS_PER_ARRAY * len(arrays)), _MAX_CHUNK_CELL_COUNT)
    chunks = split_into_slices(row_count, max(cell_count // len(numbers), _MIN_SAMPLE_SIZE))
    if len(chunks) == 1:
        return _find_extremes(read_rows(numbers, chunks[0]))
    if isinstance(numbers, Block) and arrays[0].itemsize == 1:  # bytes are reduced much faster than their floats
        return reduce_rows(np.minimum, arrays[0]).astype(float), reduce_rows(np.maximum, arrays[0]).astype(float)
    job = Job("Checking values", row_count * len(numbers))
    lows, highs = np.array(job.map(lambda rows: _find_extremes(read_rows(numbers, rows)), chunks)).swapaxes(0, 1)
    return lows.min(axis=0), highs.max(axis=0)


def _defer_records(numbers: Columns) -> Deferred[Array]:
    """Copy the cells that the records depend on, since the user may modify `numbers` before they are computed."""
    row_count, max_count = numbers.row_count, max(_MAX_SCANNED_CELLS // len(numbers), _MAX_SAMPLE_SIZE)
    if row_count <= max_count:
        scanned = numbers.copy()
        return Deferred(lambda: _compute_records(read_sample(scanned), scanned, None, row_count))
    scanned, sample = numbers.take(select_evenly_spaced(row_count, max_count)), read_sample(numbers)
    # Only integers can equal a missing code by chance, so only they need the exact extremes of a large table.
    extremes = compute_extremes(numbers) if _mark_integer_columns(sample).any() else None
    return Deferred(partial(_compute_records, sample, scanned, extremes, row_count))


def _mark_integer_columns(sample: Array) -> Array:
    is_integer: Array = ~(sample > np.floor(sample)).any(axis=1)
    return is_integer


def _compute_records(sample: Array, scanned_rows: Columns, extremes: Extremes | None, row_count: int) -> Array:
    """Return the records of `row_count` rows. By default, `extremes` are those of `scanned_rows`."""
    records = np.empty(len(sample), _RECORD)
    records["sampled_count"] = sampled_counts = (sample == sample).sum(axis=1)
    records["nonzero_count"] = nonzero_counts = (abs(sample) > 0).sum(axis=1)
    min_magnitude, max_magnitude = _estimate_magnitude_limits(sample, nonzero_counts)
    records["min_magnitude"], records["max_magnitude"] = min_magnitude, max_magnitude

    is_integer, scanned = _mark_integer_columns(sample), read_rows(scanned_rows, slice(None))
    low, high = extremes or _find_extremes(scanned)
    counts = _count_beyond_limits(abs(scanned), min_magnitude, max_magnitude, row_count)
    records["small_count"] = counts[0] * ((low < min_magnitude) & (high > -min_magnitude))
    records["large_count"] = counts[1] * (np.maximum(-low, high) > max_magnitude)
    zero_fraction = 1 - nonzero_counts / np.maximum(sampled_counts, 1)
    records["min_code"], records["max_code"] = missing_codes.compute_code_bounds(low, high, is_integer, zero_fraction)
    is_rating = is_integer & (low >= 0) & (high <= missing_codes.MAX_SCALE_END)
    records["min_rating"] = np.where(is_rating, np.floor(low), -np.inf)
    records["max_rating"] = np.where(is_rating, np.ceil(high), np.inf)
    return records


def _count_beyond_limits(magnitudes: Array, min_magnitude: Array, max_magnitude: Array, row_count: int) -> Array:
    """Return each column's numbers of small and large values or, from a sample of `row_count` rows, upper bounds."""
    masks = mark_small_values(magnitudes, min_magnitude[:, None]), magnitudes > max_magnitude[:, None]
    counts, stride = np.array([mask.sum(axis=1) for mask in masks]), row_count / max(magnitudes.shape[1], 1)
    return counts if stride == 1 else np.ceil((2 * counts + _COUNT_MARGIN) * stride)


def _find_extremes(values: Array) -> Extremes:
    return np.fmin.reduce(values, axis=1, initial=np.inf), np.fmax.reduce(values, axis=1, initial=-np.inf)


def _estimate_magnitude_limits(sample: Array, nonzero_counts: Array) -> tuple[Array, Array]:
    """Return powers of two far below and far above each column's nonzero magnitudes, or ∞ and 0 if it has none."""
    magnitudes = np.sort(np.where(sample == 0, np.nan, abs(sample)), axis=1)  # NaN sorts last
    ranks = np.outer(np.maximum(nonzero_counts - 1, 0), [_TAIL_FRACTION, 0.5, 1 - _TAIL_FRACTION]).round().astype(int)
    low, median, high = np.log2(np.take_along_axis(magnitudes, ranks, axis=1)).T
    tail_margin, median_margin = np.log2(_TAIL_FACTOR), np.log2(_MEDIAN_FACTOR)
    with np.errstate(over="ignore", under="ignore"):
        min_magnitude = np.exp2(np.floor(np.minimum(low - tail_margin, median - median_margin)))
        max_magnitude = np.exp2(np.ceil(np.maximum(high + tail_margin, median + median_margin)))
    return np.where(nonzero_counts, min_magnitude, np.inf), np.where(nonzero_counts, max_magnitude, 0)
