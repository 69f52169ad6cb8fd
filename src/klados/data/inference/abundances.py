"""Recognize a table of species whose columns have no declared type."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np

from klados.data.adapters.sources import HEAD_ROWS
from klados.data.column import Column
from klados.data.cover import CoverEncoding, has_letter_codes, has_only_codes
from klados.errors import InputError, format_list
from klados.runtime.arrays import Array

_MIN_CODED_COUNT = 3  # of columns with a code such as + or 2a
_MIN_SPECIES_COUNT = 5
_MIN_BLANK_FRACTION = 1 / 3
_MAX_CODE_COUNT = 16
_MIN_INFERRED_SPECIES_COUNT = 10
_MIN_SPECIES_FRACTION = 0.75  # of the columns
_MIN_VARYING_FRACTION = 0.4  # of the species, which have two or more distinct amounts
_MIN_CONSTANCY = 0.8  # of the most frequent species with blanks; below it, few values with no blank are classes
_MAX_CLASS_COUNT = 6
_MIN_SKEWNESS = 0.5
_MIN_SMALL_AMOUNT_FRACTION = 0.7  # of the species, whose minimum is at most the median of all amounts
_MAX_MINIMUM_RATIO = 100  # of the last and first deciles of the species' minima


def infer_cover(columns: Sequence[Column]) -> dict[Hashable, CoverEncoding]:
    """Return the encoding of each column of Braun-Blanquet codes, or else of amounts with blanks for absence."""
    return _infer_coded_cover(columns) or _infer_amount_cover(columns)


def _infer_coded_cover(columns: Sequence[Column]) -> dict[Hashable, CoverEncoding]:
    """Return the encoding of each column of Braun-Blanquet codes, if several mix their letters and digits."""
    short_columns = [column for column in columns if len(column.levels or ()) <= _MAX_CODE_COUNT]
    coded = [column for column in short_columns if has_letter_codes(column) and has_only_codes(column)]
    has_digits = any(str(level)[0] in "12345" for column in coded for level in column.levels or ())
    if len(coded) < _MIN_CODED_COUNT or not has_digits:
        return {}
    encoding = CoverEncoding(is_coded=True)
    candidates = [column for column in short_columns if not column.is_boolean and has_only_codes(column)]
    # A column of digits with no absence is likelier a class of the site, such as moisture from 1 to 5.
    return {
        column.name: encoding
        for column in candidates
        if has_letter_codes(column) or not encoding.apply(column)[0].values.all()
    }


def _infer_amount_cover(columns: Sequence[Column]) -> dict[Hashable, CoverEncoding]:
    """Return the encoding of each species, if most `columns` hold abundances with blanks and no zeros."""
    species = [column for column in columns if _has_amounts_and_blanks(column)]
    if len(species) < max(_MIN_INFERRED_SPECIES_COUNT, _MIN_SPECIES_FRACTION * len(columns)):
        return {}
    amounts = np.column_stack([column.values[:HEAD_ROWS] for column in species]).astype(float)
    amounts = amounts[:, np.isfinite(amounts).any(axis=0) & ~np.isinf(amounts).any(axis=0)]
    if not (amounts.size and _has_species_blanks(np.isnan(amounts)) and _has_species_amounts(amounts)):
        return {}
    return {column.name: CoverEncoding() for column in (*species, *_find_ubiquitous_species(columns, amounts))}


def _find_ubiquitous_species(columns: Sequence[Column], amounts: Array) -> list[Column]:
    """Return the `columns` with no blank and with values like `amounts`, unlike a depth, a latitude or a class."""
    is_present = ~np.isnan(amounts)
    upper_quartile, has_counts = np.quantile(amounts[is_present], 0.75), not (amounts[is_present] % 1).any()
    has_constant_species = is_present.mean(axis=0).max() >= _MIN_CONSTANCY

    def is_species(values: Array) -> bool:
        if not 0 < values.min() <= min(upper_quartile, values.max() / 2) or (has_counts and (values % 1).any()):
            return False
        return bool(has_constant_species or len(np.unique(values)) > _MAX_CLASS_COUNT)

    numbers = [column for column in columns if column.levels is None and column.values.dtype.kind in "iuf"]
    return [column for column in numbers if is_species(column.values)]


def _has_species_blanks(is_blank: Array) -> bool:
    """Whether blanks are frequent and differ by column. A questionnaire's routing skips whole blocks of columns."""
    pattern_count = len({column.tobytes() for column in is_blank.T})
    return bool(is_blank.mean() > _MIN_BLANK_FRACTION and 2 * pattern_count > is_blank.shape[1])


def _has_species_amounts(amounts: Array) -> bool:
    """Whether `amounts` vary, unlike checkboxes, are right-skewed, unlike ratings and ranks, and share one unit."""
    minima, values = np.nanmin(amounts, axis=0), amounts[~np.isnan(amounts)]
    if np.mean(np.nanmax(amounts, axis=0) > minima) < _MIN_VARYING_FRACTION:
        return False
    deviations = values / values.max() - np.mean(values / values.max())
    low_minimum, high_minimum = np.quantile(minima, [0.1, 0.9])
    return bool(
        np.mean(deviations**3) > _MIN_SKEWNESS * deviations.std() ** 3
        and np.mean(minima <= np.median(values)) >= _MIN_SMALL_AMOUNT_FRACTION
        and high_minimum / _MAX_MINIMUM_RATIO <= low_minimum
    )


def may_have_blank_absences(columns: Sequence[Column]) -> bool:
    """Whether most `columns` hold positive amounts and many blanks, which may be absences or missing values."""
    amounts = [column for column in columns if _has_amounts_and_blanks(column)]
    if len(amounts) < _MIN_SPECIES_COUNT or 2 * len(amounts) <= len(columns):
        return False
    return bool(np.mean([column.is_missing() for column in amounts]) > _MIN_BLANK_FRACTION)


def check_not_abundances(columns: Sequence[Column], checkboxes: Sequence[Column]) -> None:
    """Raise InputError if the `checkboxes` among `columns` may be rare species in a table with blanks for absence."""
    names = dict.fromkeys(column.name for column in checkboxes if column.levels is None)
    if names and may_have_blank_absences([column for column in columns if column.name not in names]):
        raise InputError(
            f"These look like abundances in which a blank means absent, but {format_list(names, 3)} would be taken "
            "for tick boxes, and the other blanks for missing values. For abundances, give types='cover' "
            "(--types cover). If the blanks are missing, give types='numeric'. For tick boxes, give the other "
            "columns the type 'numeric'."
        )


def check_no_error_cells(cover_names: Collection[Hashable], error_names: Collection[Hashable]) -> None:
    """Raise InputError if a cover column has error values, which were read as blanks and so would count as absences."""
    if names := [name for name in cover_names if name in error_names]:
        raise InputError(
            f"The cover column {names[0]!r} holds an error value, such as #DIV/0!, which would count as absent. "
            "Correct it, or clear the cell."
        )


def _has_amounts_and_blanks(column: Column) -> bool:
    return column.values.dtype.kind == "f" and bool(np.isnan(column.values).any() and not (column.values <= 0).any())
