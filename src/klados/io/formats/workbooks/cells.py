"""The values that a worksheet cell can hold."""

import datetime as dt

Cell = str | int | float | bool | dt.date | dt.time | dt.timedelta
type Grid = list[list[Cell]]
type Address = tuple[int, int]  # row and column, from 0
type CellRange = tuple[Address, Address]  # the first and the last cell

MAX_EXACT_INTEGER = 2**53


class ErrorCell(str):
    """An error value, such as `#REF!`."""

    __slots__ = ()


class UncomputedFormula(str):
    """A formula that was saved without its result, as programs other than spreadsheets do."""

    __slots__ = ("address",)
    address: Address


def normalize_cell(cell: Cell) -> Cell:
    """Return a float that holds an exact integer as an int, and any other `cell` unchanged."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < MAX_EXACT_INTEGER else cell


def format_cell(cell: Cell) -> str:
    return format_duration(cell) if isinstance(cell, dt.timedelta) else str(normalize_cell(cell))


def format_duration(duration: dt.timedelta) -> str:
    """Return hours, minutes and seconds, such as 27:46:40, which a spreadsheet reads back as a duration."""
    hours, remainder = divmod(abs(duration), dt.timedelta(hours=1))
    return f"{'-' * (duration < dt.timedelta())}{hours}{str(remainder).removeprefix('0')}"


def is_number(cell: Cell) -> bool:
    return type(cell) in (int, float)  # a bool is not a number here
