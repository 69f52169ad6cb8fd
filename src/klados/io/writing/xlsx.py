"""Write cells to a workbook. What a spreadsheet cannot hold as a value is written as text."""

import datetime as dt
import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

lazy from xlsxwriter import Workbook
lazy from xlsxwriter.exceptions import FileCreateError
lazy from xlsxwriter.format import Format
lazy from xlsxwriter.worksheet import FORMULA_ERROR_CODES, Worksheet

from klados.errors import InputError
from klados.io.formats.workbooks.cells import ErrorCell, UncomputedFormula

_MAX_ROWS, _MAX_COLUMNS, _MAX_TEXT_LENGTH = 1_048_576, 16_384, 32_767
_MIN_DATE = dt.date(1900, 3, 1)  # spreadsheets have no earlier dates, or count a 29 February 1900
_INTEGER_LIMIT = 10**15  # spreadsheets display 15 digits
DATE_FORMATS = {
    dt.datetime: "yyyy-mm-dd hh:mm:ss",
    dt.date: "yyyy-mm-dd",
    dt.time: "hh:mm:ss",
    dt.timedelta: "[h]:mm:ss",
}


def write_workbook(path: Path, header: Sequence[Sequence[str]], columns: Sequence[Sequence[object]]) -> None:
    remedy = "Write .csv or .parquet."
    for text in (cell for column in columns for cell in column if isinstance(cell, str)):
        _check_text_length(text, remedy)
    with create_workbook(path, len(header) + len(columns[0]), len(columns), remedy) as workbook:
        worksheet = workbook.add_worksheet()
        formats = {
            cell_type: workbook.add_format({"num_format": number_format})
            for cell_type, number_format in DATE_FORMATS.items()
        }
        for row, cells in enumerate([*header, *zip(*columns)]):
            for column, cell in enumerate(cells):
                if cell is not None and cell != "":
                    write_cell(worksheet, row, column, cell, formats.get(type(cell)))


@contextmanager
def create_workbook(path: Path, row_count: int, column_count: int, remedy: str) -> Iterator[Workbook]:
    """Yield a workbook to write row by row. Raise InputError with `remedy` if the sizes exceed the limits of xlsx."""
    if row_count > _MAX_ROWS or column_count > _MAX_COLUMNS:
        raise InputError(
            f"The table is too large for a spreadsheet: it has {row_count:,} rows and {column_count:,} columns. "
            f"{remedy}"
        )
    try:
        # XlsxWriter spools the rows to temporary files, and leaves them behind after a failure.
        with (
            tempfile.TemporaryDirectory(dir=path.parent) as spool_directory,
            Workbook(path, {"constant_memory": True, "tmpdir": spool_directory, "use_zip64": True}) as workbook,
        ):
            yield workbook
    except FileCreateError as error:
        raise error.args[0] from None


def write_cell(worksheet: Worksheet, row: int, column: int, cell: object, cell_format: Format | None) -> None:
    """Write `cell` by its type. A plain string is always text, and a date needs a format from `DATE_FORMATS`."""
    if isinstance(cell, UncomputedFormula):
        if cell.address != (row, column) or "!" in cell or cell == "=":
            raise create_formula_error(cell)
        worksheet.write_formula(row, column, str(cell), value="")
    elif isinstance(cell, ErrorCell) and cell in FORMULA_ERROR_CODES:
        worksheet.write_error(row, column, str(cell))
    elif isinstance(cell, bool):
        worksheet.write_boolean(row, column, cell, cell_format)
    elif _is_number(cell):
        worksheet.write_number(row, column, _FullPrecisionFloat(cell), cell_format)  # type: ignore[arg-type]
    elif type(cell) in DATE_FORMATS and _is_representable_time(cell):
        worksheet.write_datetime(row, column, cell, cell_format)
    else:
        _check_text_length(text := str(cell), "Shorten it.")
        worksheet.write_string(row, column, text, cell_format)


def _check_text_length(text: str, remedy: str) -> None:
    """Raise InputError if `text` does not fit in a cell. XlsxWriter would truncate it."""
    if len(text) > _MAX_TEXT_LENGTH:
        raise InputError(
            f"The text that starts {text[:40]!r} is too large for a spreadsheet: it has {len(text):,} characters, "
            f"and a cell holds {_MAX_TEXT_LENGTH:,}. {remedy}"
        )


def create_formula_error(formula: UncomputedFormula) -> InputError:
    return InputError(
        f"Line {formula.address[0] + 1} holds the formula {formula[:40]!r} without its value, which the output would "
        "lose or misplace. Open and save the workbook in a spreadsheet."
    )


class _FullPrecisionFloat(float):
    """XlsxWriter prints 16 digits, and a float may need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self).removesuffix(".0").upper()


def _is_number(cell: object) -> bool:
    if isinstance(cell, Decimal):
        return Decimal(repr(float(cell))) == cell
    if isinstance(cell, int):
        return abs(cell) < _INTEGER_LIMIT
    return isinstance(cell, float) and math.isfinite(cell)


def _is_representable_time(cell: object) -> bool:
    if getattr(cell, "tzinfo", None) is not None or getattr(cell, "microsecond", 0) % 1000:
        return False  # a spreadsheet has no time zones, and counts milliseconds
    day = cell.date() if isinstance(cell, dt.datetime) else cell
    return not isinstance(day, dt.date) or day >= _MIN_DATE
