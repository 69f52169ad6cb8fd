"""Spreadsheet error values such as `#REF!`, in a workbook or in text exported from one. They are missing values."""

import polars as pl

from klados.data.adapters.cells import encode_column
from klados.data.derived_columns import find_checkbox_columns
from klados.io.frames import map_text_cells, select_columns
from klados.io.options import mask_values
from klados.io.parsing.patterns import ERROR_VALUES


def find_error_cells(cells: pl.DataFrame, table: pl.DataFrame) -> dict[str, pl.Series]:
    """Return a mask for each column of the typed `table` in which error values of the raw `cells` became null."""
    raw_columns = {raw.name: raw for raw in select_columns(cells, pl.String)}
    typed = {name: table.to_series(index) for index, name in enumerate(table.columns) if name in raw_columns}
    texts = pl.DataFrame([raw_columns[name] for name in typed if raw_columns[name].count() > typed[name].count()])
    matches = map_text_cells(texts, lambda raw: raw.is_in(ERROR_VALUES).fill_null(False))
    masks = {is_match.name: is_match & typed[is_match.name].is_null() for is_match in matches if is_match.any()}
    return {name: mask for name, mask in masks.items() if mask.any()}


def separate_errors_from_blanks(values: pl.Series, is_error: pl.Series) -> pl.Series:
    """Return a checkbox column as flags, so that null means only an error and not also "unchecked"."""
    if not find_checkbox_columns([encode_column(values.name, values)]):
        return values
    is_checked = mask_values(values.is_not_null(), is_error)
    return is_checked.cast(pl.Int64) if values.dtype.is_numeric() else is_checked
