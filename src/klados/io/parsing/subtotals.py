"""Find subtotal rows by arithmetic, in any language: a subtotal equals the sum of the rows directly above or below it.

With prefix sums P, row i is the sum of rows j to i − 1 if P[j] = P[i] − x[i], so a binary search finds j. Small
integers often add up by chance, so each match is scored by the digits that agree, summed over the columns.
"""

from itertools import islice

import numpy as np
import polars as pl

from klados.io.frames import iterate_columns
from klados.runtime.arrays import Array

_MAX_ROW_COUNT, _MAX_COLUMN_COUNT = 20_000, 30
_SEARCHED_COLUMN_COUNT = 6
_MIN_EVIDENCE = 4.0  # digits, beyond those that a search of the table explains
_MIN_GRAND_TOTAL_EVIDENCE = 2.5
_MAX_DECIMALS = 4
_MIN_UNIT_COUNT = 10  # below which a sum has no digit of evidence
_MAX_NESTING_DEPTH = 4
_ROUNDING_TOLERANCE, _MIN_ROUNDED_TOTAL = 2, 500  # units. Published totals are rounded apart from their parts


def find_subtotals(table: pl.DataFrame) -> Array:
    """Return the indices of the rows that are subtotals or totals, at every level of nesting."""
    columns = list_numeric_columns(table, _MAX_COLUMN_COUNT)
    if not columns or not 4 < table.height <= _MAX_ROW_COUNT:
        return np.empty(0, np.intp)
    units = [_convert_to_units(column) for column in columns]
    values = np.column_stack([np.zeros(table.height), *(column for column in units if column is not None)])[:, 1:]
    is_subtotal = np.zeros(table.height, bool)
    for _ in range(_MAX_NESTING_DEPTH if values.size else 0):
        remaining = np.flatnonzero(~is_subtotal)
        below, above = (rows[_SumSearch(values[rows]).find_subtotals()] for rows in (remaining, remaining[::-1]))
        if not len(below) and not len(above):
            break
        is_subtotal[max(below, above, key=len)] = True
    return np.flatnonzero(is_subtotal)


def list_numeric_columns(table: pl.DataFrame, max_count: int) -> list[pl.Series]:
    """Return the first `max_count` numeric columns, without visiting the rest of a wide table."""
    return list(islice((column for column in iterate_columns(table) if column.dtype.is_numeric()), max_count))


def _convert_to_units(column: pl.Series) -> Array | None:
    """Return a column as exact multiples of its resolution, or None if they are negative, unrounded or tiny."""
    values = (column.fill_null(0) if column.has_nulls() else column).cast(pl.Float64).to_numpy()
    if not (values.min() >= 0 and 0 < values.max() < 1e14):
        return None
    for decimals in range(_MAX_DECIMALS + 1):
        scaled = values * 10**decimals
        if scaled.sum() < 2**53 and np.allclose(scaled, np.rint(scaled), rtol=1e-13, atol=1e-7):
            integers = np.rint(scaled).astype(np.int64)
            units: Array = integers / np.gcd.reduce(integers)
            return units if units.max() >= _MIN_UNIT_COUNT else None
    return None


class _SumSearch:
    """Finds the rows of `values` that equal the sum of the rows from some `start` up to them."""

    def __init__(self, values: Array) -> None:
        self._values, self._row_count = values, len(values)
        self._prefix_sums = np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])
        self._targets = self._prefix_sums[:-1] - values
        self._tolerances = _ROUNDING_TOLERANCE * (values >= _MIN_ROUNDED_TOTAL)

    def find_subtotals(self) -> list[int]:
        """Return the rows that have enough evidence alone, or together as groups that tile the table."""
        starts, rows = self._find_candidates()
        min_evidence = _MIN_EVIDENCE + 2 * np.log10(self._row_count)
        max_evidence = np.log10(np.where(self._is_matching_sum(starts, rows), self._values[rows], 1)).sum(axis=1)
        is_candidate = (max_evidence > min_evidence) & (rows - starts > 1)
        pairs = zip(starts[is_candidate].tolist(), rows[is_candidate].tolist())
        subtotals = {row for start, row in pairs if self._measure_evidence(start, row) > min_evidence}
        return sorted(subtotals.union(self._find_tiling(starts, rows)))

    def _find_candidates(self) -> tuple[Array, Array]:
        """Return the distinct starts and rows that agree in one of the columns with the largest values."""
        rows, keys = np.arange(self._row_count), []
        for column in np.argsort(-np.median(self._values, axis=0), kind="stable")[:_SEARCHED_COLUMN_COUNT]:
            starts = np.searchsorted(
                self._prefix_sums[:, column], self._targets[:, column] - self._tolerances[:, column]
            )
            is_match = self._is_matching_sum(starts, rows, column) & (starts < rows)
            keys.append(starts[is_match] * self._row_count + rows[is_match])
        return np.divmod(np.unique(np.concatenate(keys)), self._row_count)

    def _is_matching_sum(self, starts: Array | int, rows: Array | int, columns: int | slice = slice(None)) -> Array:
        errors = abs(self._prefix_sums[starts, columns] - self._targets[rows, columns])
        is_equal: Array = (errors <= self._tolerances[rows, columns]) & (self._values[rows, columns] > 0)
        return is_equal

    def _find_tiling(self, starts: Array, rows: Array) -> list[int]:
        """Follow the groups from the first row, each starting right after the last subtotal."""
        row_by_start = dict(zip(starts[::-1].tolist(), rows[::-1].tolist()))  # the earliest row wins
        subtotals, start, evidence = list[int](), 0, 0.0
        while start in row_by_start:
            subtotals.append(row_by_start[start])
            evidence += self._measure_evidence(start, subtotals[-1])
            start = subtotals[-1] + 1
        is_grand_total = subtotals == [self._row_count - 1]  # which needs no search
        min_evidence = _MIN_GRAND_TOTAL_EVIDENCE if is_grand_total else _MIN_EVIDENCE + len(subtotals) / 2
        return subtotals if start > 0.75 * self._row_count and evidence > min_evidence else []

    def _measure_evidence(self, start: int, row: int) -> float:
        """Return the digits in which the sums agree. A column counts only as far as no earlier one predicts it."""
        if row - start == 1:
            return 0
        is_equal = self._is_matching_sum(start, row)
        group = self._values[start:row, is_equal]
        totals, maxima = group.sum(axis=0), group.max(axis=0)
        # A sum that one row dominates is nearly a copy, and a range of small rows can be cut to reach almost any sum.
        ranges = np.minimum(totals - maxima, 10 * group.mean(axis=0))
        # In a smooth series, a chance match in one month recurs in the next months.
        fractions = (group / totals).T
        for column in range(1, len(totals)):
            min_distance = abs(fractions[:column] - fractions[column]).sum(axis=1).min()
            ranges[column] = min(ranges[column], min_distance * totals[column])
        return float(np.log10(np.maximum(ranges / (1 + 2 * abs(totals - self._values[row, is_equal])), 1)).sum())
