"""Rows with no or few known values, which every method treats alike.

An *empty* row has no known value, or a metric is undefined on it. It is excluded from a fit, and labelled −1.
A *low-coverage* row has at most a third as many known values as the median row. It would be near many rows, or near
the mean, whatever its cluster, so it gets weight 0: it is labelled, but affects no other row's label.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from klados.data.columns import Block, Columns
from klados.data.encoder import Encoder
from klados.data.partitioned.partitions import Partitions
from klados.data.rows import RowIndex
from klados.data.table import Table
from klados.errors import InputError, check_invariant, format_count
from klados.runtime.arrays import Array, has_shape

type CellCounter = Callable[[Table], Array]  # returns each row's number of known values

_MEDIAN_TO_LOW_COVERAGE_RATIO = 3


class RowCoverage(NamedTuple):
    """The map between the rows of an input and those that a fit used.

    Attributes:
        is_known: For each input row, False if it is empty.
        low_coverage_count: The number of known rows that got weight 0.
        weights: The caller's weight for each input row, if any.
    """

    is_known: Array
    low_coverage_count: int = 0
    weights: Array | None = None

    @property
    def known_rows(self) -> Array:
        """The input row index of each known row."""
        return np.flatnonzero(self.is_known)

    def expand_values(self, values: Array, fill_value: float) -> Array:
        """Return `values`, which has an entry for each known row, with `fill_value` inserted for each empty row."""
        if len(values) == len(self.is_known):
            return values
        expanded = np.full((len(self.is_known), *values.shape[1:]), fill_value, values.dtype)
        expanded[self.is_known] = values
        return expanded

    def expand_to(self, is_selected: Array) -> RowCoverage:
        """Return the coverage of a larger input, of which these rows are those where `is_selected`."""
        outer = RowCoverage(is_selected)
        weights = None if self.weights is None else outer.expand_values(self.weights, 0)
        return self._replace(is_known=outer.expand_values(self.is_known, False), weights=weights)

    def select_known_rows(self, table: Table) -> Table:
        """Return the known rows of `table`. Error messages still give a row's index in `table`."""
        if self.is_known.all():
            return table
        indices = self.known_rows
        subset = table.take(indices)
        return replace(subset, rows=_RowSubset(**vars(subset.rows), source=table.rows, source_indices=indices))

    def validate_fields(self) -> None:
        row_count = len(self.is_known)
        check_invariant(has_shape(self.is_known, bool, row_count) and isinstance(self.low_coverage_count, int))
        check_invariant(self.weights is None or has_shape(self.weights, np.float64, row_count))


@dataclass(frozen=True, eq=False, kw_only=True)
class _RowSubset(RowIndex):
    source: RowIndex
    source_indices: Array

    def format_row(self, row_index: int) -> str:
        return self.source.format_row(int(self.source_indices[row_index]))


class CoverageHistogram(NamedTuple):
    """The number and the total weight of the rows, each indexed by their number of known values."""

    row_counts: Array
    weights: Array

    @classmethod
    def from_counts(cls, known_counts: Array, weights: Array | None) -> CoverageHistogram:
        return cls(np.bincount(known_counts), np.bincount(known_counts, weights))

    @classmethod
    def from_partitions(cls, histograms: Sequence[CoverageHistogram]) -> CoverageHistogram:
        totals = np.zeros((2, max(len(histogram.row_counts) for histogram in histograms)))
        for histogram in histograms:
            totals[:, : len(histogram.row_counts)] += histogram
        return cls(*totals)

    @property
    def min_known_count(self) -> int:
        """The number of known values that a row needs to keep its weight."""
        cumulative = np.cumsum(self.weights[1:])
        if not cumulative.any():
            raise InputError("There is nothing to cluster: every row is blank or has weight 0. Choose other columns.")
        median = 1 + int(np.searchsorted(cumulative, cumulative[-1] / 2))
        return median // _MEDIAN_TO_LOW_COVERAGE_RATIO + 1

    @property
    def empty_count(self) -> int:
        return int(self.row_counts[0])

    @property
    def low_coverage_count(self) -> int:
        return int(self.row_counts[1 : self.min_known_count].sum())


def count_known_cells(table: Table, encoder: Encoder, excludes_zero_rows: bool = False) -> Array:
    """Return each row's number of known values in the columns that `encoder` weights, or 0 if the row is empty."""
    counts = _count_present_cells(table.columns, encoder) if table.known_counts is None else table.known_counts
    return counts * table.columns.find_nonzero_rows() if excludes_zero_rows else counts


def _count_present_cells(columns: Columns, encoder: Encoder) -> Array:
    used_indices = np.flatnonzero(encoder.weights)
    row_count = columns.row_count
    if not columns.has_missing:
        return np.full(row_count, len(used_indices), np.int32)
    if isinstance(columns, Block):
        return np.asarray(np.count_nonzero(~np.isnan(columns.values)[:, used_indices], axis=1))
    counts = np.zeros(row_count, np.int32)
    for index in used_indices.tolist():
        counts += ~columns[index].is_missing()
    counts[encoder.find_unknown_rows(columns)] = 0  # such a row may have unchecked checkboxes, which are not missing
    return counts


def mask_partitions(
    tables: Partitions[Table], count_cells: CellCounter, histogram: CoverageHistogram
) -> Partitions[Table]:
    """Return `tables`, whose coverage is `histogram`, with weight 0 for their empty and low-coverage rows."""
    if not (histogram.empty_count or histogram.low_coverage_count):
        return tables
    return tables.map(_mask_partition, count_cells, histogram.min_known_count)


def _mask_partition(table: Table, count_cells: CellCounter, min_known_count: int) -> Table:
    return _mask_row_weights(table, count_cells(table) >= min_known_count)


def _mask_row_weights(table: Table, is_kept: Array) -> Table:
    if is_kept.all():
        return table
    return replace(table, weights=is_kept * (1.0 if table.weights is None else table.weights))


def apply_coverage(table: Table, known_counts: Array) -> tuple[Table, RowCoverage]:
    """Return `table` with weight 0 for its empty and low-coverage rows, and its coverage."""
    coverage = RowCoverage(known_counts > 0, 0, None if table.weights is None else table.weights.copy())
    if known_counts.min() == known_counts.max() > 0:
        return table, coverage
    histogram = CoverageHistogram.from_counts(known_counts, table.weights)
    masked_table = _mask_row_weights(table, known_counts >= histogram.min_known_count)
    return masked_table, coverage._replace(low_coverage_count=histogram.low_coverage_count)


def select_covered_rows(table: Table, known_counts: Array) -> tuple[Table, RowCoverage]:
    """Return `table` without its empty rows and with weight 0 for its low-coverage rows, and its coverage."""
    masked_table, coverage = apply_coverage(table, known_counts)
    return coverage.select_known_rows(masked_table if coverage.low_coverage_count else table), coverage


def format_coverage_notes(empty_count: int, low_coverage_count: int) -> list[str]:
    """Return the summary lines that count the empty and the low-coverage rows."""
    notes = [f"{format_count(empty_count, 'row')} with no usable values left out"] if empty_count else []
    if low_coverage_count:
        notes.append(f"{format_count(low_coverage_count, 'row')} with few values included with weight 0")
    return notes
