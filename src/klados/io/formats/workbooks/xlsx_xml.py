"""Inspect the XML of an xlsx worksheet before calamine allocates a dense array over its bounding box."""

import html
import io
import posixpath
import re
import zipfile
from xml.etree import ElementTree

lazy from xlsxwriter.utility import xl_cell_to_rowcol, xl_col_to_name, xl_rowcol_to_cell

from klados.errors import InputError
from klados.io.contents import require_read_memory
from klados.io.formats.workbooks.cells import Address, UncomputedFormula

WORKBOOK_PART = "xl/workbook.xml"
_SHARED_STRINGS_PART = "xl/sharedStrings.xml"
_MEMORY_PER_XML_BYTE = 12
_SMALL_AREA = 1_000_000  # cells, which calamine allocates in milliseconds
_MAX_AREA_PER_VALUE = 200

_CELL = re.compile(
    rb'<(?:\w+:)?c (?P<attributes>[^>]*?\br="(?P<address>\w+)"[^>]*)(?<!/)>(?P<body>.*?)</(?:\w+:)?c>', re.S
)
_UNCOMPUTED_BODY = re.compile(
    rb"<(?:\w+:)?f\b[^>]*?(?:/>|>([^<]*)</(?:\w+:)?f>)\s*(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></[\w:]+>)?\s*"
)
_EMPTY_RESULT = re.compile(rb"f>\s*(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></|</)")
_TAG = re.compile(rb"<[^>]*>")


def get_active_sheet_index(archive: zipfile.ZipFile) -> int:
    match = re.search(rb'activeTab="(\d+)"', archive.read(WORKBOOK_PART))
    return int(match[1]) if match else 0


def require_shared_memory(archive: zipfile.ZipFile) -> None:
    """Calamine loads the shared strings and the styles when it opens the workbook."""
    shared_parts = [info for info in archive.infolist() if posixpath.dirname(info.filename) == "xl"]
    require_read_memory(4 * sum(info.file_size for info in shared_parts))


class WorksheetXml:
    """The XML of one worksheet."""

    def __init__(self, archive: zipfile.ZipFile, sheet_name: str) -> None:
        self._archive, self._part = archive, _find_worksheet_part(archive, sheet_name)
        require_read_memory(_MEMORY_PER_XML_BYTE * archive.getinfo(self._part).file_size)
        self._xml = archive.read(self._part)

    def find_uncomputed_formulas(self) -> list[UncomputedFormula]:
        formulas = []
        for cell in _CELL.finditer(self._xml) if _EMPTY_RESULT.search(self._xml) else ():
            if (match := _UNCOMPUTED_BODY.fullmatch(cell["body"])) and b't="str"' not in cell["attributes"]:
                formula = UncomputedFormula("=" + html.unescape((match[1] or b"").decode()))
                formula.address = _parse_address(cell)
                formulas.append(formula)
        return formulas

    def build_compact_workbook(self) -> io.BytesIO | None:
        """Return the workbook without the blank cells that inflate this sheet's bounding box, or None if none does."""
        if not self._may_exceed_area(max(_SMALL_AREA, len(self._xml) // 4)):
            return None
        blank_strings = self._find_blank_shared_strings()
        addresses = [_parse_address(cell) for cell in _CELL.finditer(self._xml) if not _is_blank(cell, blank_strings)]
        last_row, last_column = map(max, zip((0, 0), *addresses)) if addresses else (0, 0)
        if (last_row + 1) * (last_column + 1) > max(_SMALL_AREA, _MAX_AREA_PER_VALUE * len(addresses)):
            address = xl_rowcol_to_cell(*max(addresses, key=sum))
            raise InputError(f"Cell {address} holds a value, far from the table. Delete it, or move the table.")

        def remove_if_outside(cell: re.Match[bytes]) -> bytes:
            row, column = _parse_address(cell)
            return cell[0] if row <= last_row and column <= last_column else b""

        return self._replace_part(re.sub(rb"<(?:\w+:)?dimension [^>]*/>", b"", _CELL.sub(remove_if_outside, self._xml)))

    def _may_exceed_area(self, max_area: int) -> bool:
        """Whether the bounding box is larger than `max_area` if cells that hold only a style count too."""
        last_row = re.match(rb' r="[A-Z]*(\d+)', self._xml[self._xml.rfind(b' r="') :])
        if last_row is None:
            return False
        max_width = max_area // max(int(last_row[1]), 1)
        return re.search(_build_column_pattern(max_width), self._xml) is not None

    def _find_blank_shared_strings(self) -> set[bytes]:
        has_strings = _SHARED_STRINGS_PART in self._archive.namelist()
        items = ElementTree.fromstring(self._archive.read(_SHARED_STRINGS_PART)) if has_strings else ()
        return {b"%d" % index for index, item in enumerate(items) if not "".join(item.itertext()).strip()}

    def _replace_part(self, xml: bytes) -> io.BytesIO:
        """Other worksheets are left out, since calamine loads a sheet only on request."""
        workbook = io.BytesIO()
        with zipfile.ZipFile(workbook, "w") as archive:
            archive.writestr(self._part, xml)
            for name in self._archive.namelist():
                if posixpath.dirname(name) in ("", "_rels", "xl", "xl/_rels") and name != self._part:
                    archive.writestr(name, self._archive.read(name))
        workbook.seek(0)
        return workbook


def _build_column_pattern(min_index: int) -> bytes:
    """Return a pattern for the address of a cell in the column `min_index` or a later one."""
    name = xl_col_to_name(min_index)
    later_names = [
        f"{name[:index]}(?!{letter})[{letter}-Z][A-Z]{{{len(name) - index - 1}}}" for index, letter in enumerate(name)
    ]
    return f' r="(?=[A-Z]{{{len(name)}}})(?:{name}|{"|".join(later_names)}|[A-Z]{{{len(name) + 1}}})'.encode()


def _find_worksheet_part(archive: zipfile.ZipFile, sheet_name: str) -> str:
    sheets = ElementTree.fromstring(archive.read(WORKBOOK_PART)).iterfind(".//{*}sheet")
    attributes = {sheet.get("name"): sheet.attrib for sheet in sheets}[sheet_name]
    relationship_id = [value for name, value in attributes.items() if name.endswith("}id")][0]  # noqa: RUF015
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {relationship.get("Id"): relationship.attrib["Target"] for relationship in relationships}[relationship_id]
    part = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")
    return {name.lower(): name for name in archive.namelist()}[part.lower()]


def _parse_address(cell: re.Match[bytes]) -> Address:
    row, column = xl_cell_to_rowcol(cell["address"].decode())
    return row, column


def _is_blank(cell: re.Match[bytes], blank_strings: set[bytes]) -> bool:
    text = _TAG.sub(b"", cell["body"]).strip()
    return text in blank_strings if b't="s"' in cell["attributes"] else not html.unescape(text.decode()).strip()
