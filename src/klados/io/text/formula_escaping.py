"""Prevent CSV formula injection with a leading apostrophe, which reading removes."""

import re

import polars as pl

_FORMULA = r"^'*\s*[=+@-]|^'*[\t\r]"
_SIGNED_NUMBER_OR_DASHES = r"^\s*([+-]([0-9.,\s]+([eE][+-]?[0-9]+)?)?[%€]?|-+)\s*$"
_ESCAPED = re.compile(f"(?=')(?:{_FORMULA})")


def _find_formulas(cells: pl.Series) -> pl.Series:
    """Return a mask of the `cells` that a spreadsheet would evaluate."""
    return (cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER_OR_DASHES)).fill_null(False)


def escape_cells(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String or not cells.str.contains(_FORMULA).any():
        return cells
    return ("'" + cells).zip_with(_find_formulas(cells), cells).alias(cells.name)


def unescape_cell(cell: str) -> str:
    return cell[1:] if _ESCAPED.match(cell) else cell


def unescape_cells(cells: pl.Series) -> pl.Series:
    has_apostrophe = cells.str.starts_with("'")
    if not has_apostrophe.any():
        return cells
    return cells.str.slice(1).zip_with((has_apostrophe & cells.str.contains(_FORMULA)).fill_null(False), cells)
