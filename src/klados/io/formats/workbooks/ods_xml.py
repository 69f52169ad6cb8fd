"""Measure the sheets of an OpenDocument spreadsheet, in which a few bytes may stand for millions of repeated cells."""

import zipfile
from dataclasses import dataclass, field
from xml.etree import ElementTree

from klados.io.contents import require_read_memory
from klados.io.formats.workbooks.cells import CellRange

CONTENT_PART = "content.xml"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_MEMORY_PER_XML_BYTE = 4
_BYTES_PER_CELL = 100  # calamine keeps a value and a formula for each


@dataclass
class _SheetExtent:
    next_row: int = 0
    row_count: int = 0
    column_count: int = 0
    merged_ranges: list[CellRange] = field(default_factory=list)

    def add_row(self, element: ElementTree.Element) -> None:
        row, column = self.next_row, 0
        self.next_row += _get_count(element, "number-rows-repeated")
        for cell in element:
            last_row = row + _get_count(cell, "number-rows-spanned") - 1
            last_column = column + _get_count(cell, "number-columns-spanned") - 1
            if (last_row, last_column) != (row, column):
                self.merged_ranges.append(((row, column), (last_row, last_column)))
            column += _get_count(cell, "number-columns-repeated")
            if _VALUE_TYPE in cell.attrib:
                self.row_count, self.column_count = self.next_row, max(self.column_count, column)


def scan_sheets(archive: zipfile.ZipFile) -> dict[str, list[CellRange]]:
    """Return each sheet's merged ranges. Raise TooLargeError unless all fit, since calamine loads them at once."""
    require_read_memory(_MEMORY_PER_XML_BYTE * archive.getinfo(CONTENT_PART).file_size)
    extents: dict[str, _SheetExtent] = {}
    extent = _SheetExtent()
    for _, element in ElementTree.iterparse(archive.open(CONTENT_PART)):
        if element.tag == f"{_TABLE}table-row":
            extent.add_row(element)
            element.clear()
        elif element.tag == f"{_TABLE}table":
            extents[element.get(f"{_TABLE}name", "")], extent = extent, _SheetExtent()
    require_read_memory(_BYTES_PER_CELL * sum(sheet.row_count * sheet.column_count for sheet in extents.values()))
    return {name: sheet.merged_ranges for name, sheet in extents.items()}


def _get_count(element: ElementTree.Element, attribute: str) -> int:
    return int(element.get(_TABLE + attribute, 1))
