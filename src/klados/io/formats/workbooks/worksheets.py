"""Select a workbook's sheet, and load its cells within the memory limit."""

import zipfile
import zlib
from collections.abc import Sequence
from itertools import chain
from statistics import median
from typing import NamedTuple, cast
from xml.etree.ElementTree import ParseError

lazy from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from klados.errors import InputError, create_unknown_name_error, format_list
from klados.io.contents import Contents, require_read_memory
from klados.io.formats.workbooks import ods_xml, xlsx_xml
from klados.io.formats.workbooks.cells import Cell, CellRange, ErrorCell, Grid, is_number
from klados.io.options import ReadOptions

_BYTES_PER_EMPTY_CELL = 16
_BYTES_PER_CELL = 300  # a Python object and its text, in several lists


class Worksheet(NamedTuple):
    name: str
    grid: Grid
    merged_ranges: list[CellRange]


def load_worksheet(contents: Contents, options: ReadOptions) -> Worksheet:
    """Return the sheet that `options` select. The rows that `skip` leaves out are empty."""
    contents.require_memory()
    try:
        workbook = _Workbook(contents)
        sheet = (
            workbook.load_default_sheet()
            if options.sheet is None
            else workbook.load_sheet(workbook.resolve_sheet_name(str(options.sheet)))
        )
    except InputError:
        raise
    except CalamineError, LookupError, ValueError, ParseError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError:
        raise InputError(
            "The file is not a workbook, or it is damaged or locked. Save it again as xlsx or CSV."
        ) from None
    skip = options.skip or 0
    rows = sheet.grid[skip : max(len(sheet.grid) - (options.footer or 0), 0)]
    return sheet._replace(grid=[*[[]] * skip, *rows])


class _Workbook:
    def __init__(self, contents: Contents) -> None:
        archive = zipfile.ZipFile(contents.open_stream()) if contents.data[:2] == b"PK" else None
        parts = [] if archive is None else archive.namelist()
        self._xlsx_archive = archive if xlsx_xml.WORKBOOK_PART in parts else None
        self._ods_merged_ranges = None
        if archive is not None and ods_xml.CONTENT_PART in parts:
            self._ods_merged_ranges = ods_xml.scan_sheets(archive)
        elif self._xlsx_archive is not None:
            xlsx_xml.require_shared_memory(self._xlsx_archive)
        elif archive is not None:
            require_read_memory(20 * sum(info.file_size for info in archive.infolist()))
        self._workbook = CalamineWorkbook.from_filelike(contents.open_stream())

    def resolve_sheet_name(self, key: str) -> str:
        """Return the name of the sheet whose name or index is `key`."""
        names = self._workbook.sheet_names
        if key in names:
            return key
        if key.isdecimal() and int(key) < len(names):
            return names[int(key)]
        raise create_unknown_name_error("sheet", key, names)

    def load_sheet(self, name: str) -> Worksheet:
        workbook, formulas = self._workbook, []
        if self._xlsx_archive is not None:
            xml = xlsx_xml.WorksheetXml(self._xlsx_archive, name)
            if compact_workbook := xml.build_compact_workbook():
                workbook = CalamineWorkbook.from_filelike(compact_workbook)
            formulas = xml.find_uncomputed_formulas()
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=self._ods_merged_ranges is None)
        require_read_memory(_BYTES_PER_EMPTY_CELL * sheet.total_height * sheet.total_width)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True) if sheet.end else []
        grid = _trim_rows(rows, [formula.address for formula in formulas])
        for formula in formulas:
            grid[formula.address[0]][formula.address[1]] = formula
        if self._ods_merged_ranges is None:
            return Worksheet(name, grid, sheet.merged_cell_ranges)
        return Worksheet(name, grid, self._ods_merged_ranges.get(name, []))

    def load_default_sheet(self) -> Worksheet:
        """Return the active visible sheet, or else the first with cells. Raise InputError if it is a cover sheet."""
        names = [
            sheet.name
            for sheet in self._workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
        active_index = 0 if self._xlsx_archive is None else xlsx_xml.get_active_sheet_index(self._xlsx_archive)
        names.sort(key=lambda name: name not in self._workbook.sheet_names[active_index:][:1])
        sheets = (sheet for sheet in map(self.load_sheet, names) if sheet.grid)
        selected = next(sheets, Worksheet(names[0], [], []))
        if _is_cover(selected.grid):
            min_row_count = 3 * len(selected.grid)
            if tables := [
                sheet.name for sheet in sheets if not _is_cover(sheet.grid) or len(sheet.grid) > min_row_count
            ]:
                raise InputError(
                    f"The workbook opens on the sheet {selected.name!r}, which looks like a cover. "
                    f"Name the table's sheet with --sheet, from: {format_list(map(repr, tables))}."
                )
        return selected


def _trim_rows(rows: Sequence[Sequence[Cell | CellError]], required_addresses: list[tuple[int, int]]) -> Grid:
    """Return the rectangle from A1 that covers every non-blank cell and `required_addresses`."""
    row_count = max((row + 1 for row, _ in required_addresses), default=0)
    column_count = max((column + 1 for _, column in required_addresses), default=0)
    for index in reversed(range(len(rows))):
        can_extend = index >= row_count or len(rows[index]) > column_count
        if can_extend and (width := _measure_width(rows[index])):
            row_count, column_count = max(row_count, index + 1), max(column_count, width)
    require_read_memory(_BYTES_PER_CELL * row_count * column_count)
    if CellError in set(map(type, chain.from_iterable(rows))):
        rows = [[ErrorCell(cell.value) if isinstance(cell, CellError) else cell for cell in row] for row in rows]
    grid = cast(Grid, [*rows[:row_count], *[[]] * (row_count - len(rows))])
    return [row if len(row) == column_count else [*row, *[""] * column_count][:column_count] for row in grid]


def _measure_width(row: Sequence[Cell | CellError]) -> int:
    if row[-1:] == [""] and row.count("") == len(row):
        return 0
    return next((index + 1 for index in reversed(range(len(row))) if str(row[index]).strip()), 0)


def _is_cover(grid: Grid) -> bool:
    """Whether few rows of `grid` have a number, and the rows are few or short."""
    cell_counts = [cell_count for row in grid if (cell_count := len(row) - row.count(""))]
    if len(cell_counts) >= 3 and median(cell_counts) > 2:
        return False
    return sum(any(map(is_number, row)) for row in grid) < max(2, len(cell_counts) / 2)
