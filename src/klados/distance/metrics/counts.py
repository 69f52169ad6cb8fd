"""Abundance tables (counts by site and species): detection, conversion to presence, and the hints of a summary."""

import numpy as np

from klados.data.column import Column
from klados.data.columns import Columns
from klados.data.inference.abundances import may_have_blank_absences
from klados.data.table import Table
from klados.errors import InputError
from klados.runtime.arrays import Array, find_first_true, select_evenly_spaced
from klados.runtime.reductions import compute_value_range

ABOVE_ZERO = "above 0"
_SURVEY_CODES = 0, 1, 7, 8, 9, 77, 88, 97, 98, 99, 999  # what a survey writes for no, yes, and "don't know"
_SAMPLE_ROW_COUNT = 500
_MIN_SPECIES_COUNT = 5
_MIN_ZERO_FRACTION = 0.3
_MIN_PROFILE_LENGTH, _MIN_PROFILE_COUNT = 10, 20
_MIN_LEVEL_VARIANCE_SHARE = 0.25
_MAX_RATING_COUNT = 11
_BLANKS_HINT = (
    "Many cells are blank and none is 0. Blanks were taken as missing values. "
    "If they mean that a species is absent, give types='cover' (--types cover)."
)
HELLINGER_NOTE = "These look like abundances, so rows are compared by their composition, and not by their totals."


def is_abundance_table(table: Table) -> bool:
    """Return True if `table` holds abundances, and not binary columns with survey codes or one numeric column."""
    if table.columns.is_sparse or table.columns.to_boolean_matrix() is not None:
        return False
    numbers = [column.to_floats() for column in table.columns.select_numeric()]
    abundance_column_count = sum(not np.isin(values[values == values], _SURVEY_CODES).all() for values in numbers)
    return (
        abundance_column_count > 1
        and any((values == 0).any() for values in numbers)
        and not any(map(_is_coded_one_two, numbers))
    )


def _is_coded_one_two(values: Array) -> bool:
    return bool(((values == 1) | (values == 2)).all() and np.ptp(values) and len(values) > _MIN_SPECIES_COUNT)


def convert_to_presence(column: Column) -> Array:
    """Return 1 for a positive value, 0 for 0, and NaN for a missing value."""
    values = column.to_floats()
    if (values < 0).any():
        raise InputError(
            f"Row {find_first_true(values < 0)} of {column.title} is negative, so it is not a valid count. Correct it."
        )
    signs: Array = np.sign(values)
    return signs


def _sample_columns(table: Table) -> Columns:
    if table.rows.count <= _SAMPLE_ROW_COUNT:
        return table.columns
    return table.columns.take(select_evenly_spaced(table.rows.count, _SAMPLE_ROW_COUNT))


def get_blanks_hint(table: Table) -> str | None:
    """Return a hint if the missing values of `table` may be the absences of species."""
    if table.columns.is_sparse or len(table.names) < _MIN_SPECIES_COUNT:
        return None
    sample = _sample_columns(table)
    return _BLANKS_HINT if sample.has_missing and may_have_blank_absences(list(sample)) else None


def get_transform_hint(table: Table) -> str | None:
    """Return the row transform to try, if z-scores would cluster `table` by shared absences or by magnitude."""
    min_numeric_count = max(len(table.names), _MIN_SPECIES_COUNT)
    if table.columns.is_sparse or len(table.columns.select_numeric()) < min_numeric_count:
        return None
    values = _sample_columns(table).to_float_matrix()
    if (zero_fraction := _compute_zero_fraction(values)) >= _MIN_ZERO_FRACTION and np.nanmax(values) > 1:
        return (
            f"These look like abundances, and {zero_fraction:.0%} are 0, so shared absences make rows seem alike. "
            "Try --transforms hellinger (transforms= in Python)."
        )
    if table.has_column_names and table.transform is None and _has_dominant_level(values):
        return (
            "The columns rise and fall together, so the clusters tend to rank the rows by magnitude. To compare their "
            "profiles, give --transforms row_z (transforms= in Python). To cluster the columns, give --transpose."
        )
    return None


def _compute_zero_fraction(values: Array) -> float:
    """Return the fraction of the known `values` that are 0, or 0 if one is negative, which no abundance is."""
    if compute_value_range(values)[0] < 0 or not (zero_count := np.count_nonzero(values == 0)):
        return 0.0
    return float(zero_count / np.count_nonzero(values == values)) if np.nanmin(values) >= 0 else 0.0


def _has_dominant_level(values: Array) -> bool:
    """Whether the row means explain much of the variance of all cells, which also needs columns of one unit."""
    if len(values) < _MIN_PROFILE_COUNT or values.shape[1] < _MIN_PROFILE_LENGTH:
        return False
    values = values[np.isfinite(values).all(axis=1)]
    if len(np.unique(values[:_MIN_PROFILE_COUNT])) <= _MAX_RATING_COUNT:  # `center_ratings` serves those
        return False
    logs = np.arcsinh(values)  # so that the largest rows do not decide
    return bool(logs.mean(axis=1).var() > _MIN_LEVEL_VARIANCE_SHARE * logs.var())
