"""`Scorecard`: a multinomial logit model as tables of points, which a spreadsheet can evaluate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from klados.data.adapters.sources import Data
from klados.data.column import Column
from klados.data.columns import Columns
from klados.data.encoder import Encoder
from klados.data.new_rows import conform_new_rows
from klados.data.omitted_levels import omit_levels
from klados.data.schema import Schema
from klados.errors import InputError, check_invariant
from klados.runtime.arrays import Array, find_first_true, has_shape

POINTS_PER_LOGIT = 100
# Scores within 2 ** TIE_EXPONENT are tied, so that a spreadsheet's rounding errors cannot change a label.
TIE_EXPONENT = -20
SECONDS_PER_DAY = 86_400
_MAX_MAGNITUDE = 1e150


@dataclass(frozen=True, eq=False)
class Term:
    """The map from one column to a vector for each row.

    Attributes:
        points: Row 0 is for a missing value. A categorical column then has a row for each listed level. A numeric one
            has a row that multiplies x − center and, with a `log_offset`, one that multiplies
            ln((max(x, 0) + log_offset) / (center + log_offset)).
        center: None for a categorical column.
    """

    points: Array
    center: float | None = None
    log_offset: float | None = None

    def compute_points(self, column: Column) -> Array:
        if self.center is None:
            padded = np.pad(self.points, [(0, 1), (0, 0)])
            return padded.take(column.values, axis=0, mode="clip")
        values = read_numbers(column)
        is_missing = np.isnan(values)
        values = np.where(is_missing, self.center, values)
        factors = [is_missing, values - self.center]
        if self.log_offset is not None:
            factors.append(np.log((np.maximum(values, 0) + self.log_offset) / (self.center + self.log_offset)))
        points: Array = np.sum([np.outer(factor, row) for factor, row in zip(factors, self.points)], axis=0)
        return points


@dataclass(frozen=True, eq=False)
class Scorecard:
    """A term for each column of `schema`, in which the listed levels precede the others."""

    schema: Schema
    terms: Sequence[Term]
    intercepts: Array

    def validate_fields(self) -> None:
        k = len(self.intercepts)
        check_invariant(has_shape(self.intercepts, np.float64, k) and np.isfinite(self.intercepts).all())
        for term, levels in zip(self.terms, self.schema.levels, strict=True):
            row_count = len(term.points)
            check_invariant(has_shape(term.points, np.float64, row_count, k) and np.isfinite(term.points).all())
            check_invariant((levels is None) == (term.center is not None))
            check_invariant(
                row_count == 2 + (term.log_offset is not None) if levels is None else 1 < row_count <= len(levels) + 1
            )

    def omit_unlisted_levels(self) -> Scorecard:
        """Return the scorecard for a saved file. An unlisted level scores as an unseen one, so no score changes."""
        masks = {
            name: np.arange(1, len(levels) + 1) >= len(term.points)
            for name, levels, term in zip(self.schema.names, self.schema.levels, self.terms)
            if levels is not None
        }
        return replace(self, schema=omit_levels(self.schema, masks))

    def compute_scores(self, data: Data) -> Array:
        """Return each row's score for each cluster, or NaN if the row has no known value."""
        columns = conform_new_rows(self.schema, data).columns
        scores: Array = sum((term.compute_points(column) for term, column in zip(self.terms, columns)), self.intercepts)
        scores[find_unknown_rows(self.schema, self.terms, columns)] = np.nan
        return scores

    def predict_indices(self, data: Data) -> Array:
        """Return the index of the first cluster with each row's highest score, or −1."""
        scores = self.compute_scores(data)
        is_highest = scores >= scores.max(axis=1, keepdims=True) - 2.0**TIE_EXPONENT
        return np.where(is_highest.any(axis=1), is_highest.argmax(axis=1), -1)

    def predict_probabilities(self, data: Data) -> Array:
        scores = self.compute_scores(data)
        odds = np.exp((scores - scores.max(axis=1, keepdims=True)) / POINTS_PER_LOGIT)
        probabilities: Array = odds / odds.sum(axis=1, keepdims=True)
        return probabilities


def find_unknown_rows(schema: Schema, terms: Sequence[Term], columns: Columns) -> Array:
    """Return a mask of the rows that have only missing values, unlisted levels and unchecked checkboxes."""
    listed_levels = [levels and levels[: len(term.points) - 1] for levels, term in zip(schema.levels, terms)]
    return Encoder(replace(schema, levels=listed_levels)).find_unknown_rows(columns)


def read_numbers(column: Column) -> Array:
    """Return a numeric column as floats. Dates and durations are in days, as in a spreadsheet."""
    values = column.to_floats()
    if (is_invalid := abs(values) > _MAX_MAGNITUDE).any():
        row = find_first_true(is_invalid)
        raise InputError(
            f"Row {row} of {column.title} holds {values[row]}, beyond ±{_MAX_MAGNITUDE}. "
            "Rescale the column, or replace the value with NaN."
        )
    return values / SECONDS_PER_DAY if column.values.dtype.kind in "mM" else values
