"""The cell formats that the sheets of a description's workbook share."""

from collections.abc import Mapping

lazy from xlsxwriter import Workbook
lazy from xlsxwriter.format import Format

type Style = Mapping[str, object]  # XlsxWriter's format properties

A4_PAPER = 9
_CELL_STYLE: Style = {"font_name": "Arial", "font_size": 10, "valign": "vcenter"}
TITLE_STYLE: Style = {"bold": True, "font_size": 14, "font_color": "#1f3a56"}
HEADER_STYLE: Style = {
    "bold": True,
    "font_color": "#ffffff",
    "bg_color": "#1f3a56",
    "text_wrap": True,
    "align": "center",
}
HEADING_STYLE: Style = {"bold": True, "text_wrap": True, "bg_color": "#eef1f4"}
NOTE_STYLE: Style = {"font_color": "#5b646d", "font_size": 9, "text_wrap": True}


class WorkbookStyles:
    """Creates each distinct format of a workbook once."""

    def __init__(self, workbook: Workbook) -> None:
        self.workbook = workbook
        # The default font is the unit of column widths. Every system has one with the metrics of this one.
        workbook.formats[0].set_font_name(_CELL_STYLE["font_name"])
        workbook.formats[0].set_font_size(_CELL_STYLE["font_size"])
        workbook.formats[0].set_font_scheme("")
        self.formats: dict[frozenset[tuple[str, object]], Format] = {}

    def get_format(self, style: Style) -> Format:
        if (key := frozenset(style.items())) not in self.formats:
            self.formats[key] = self.workbook.add_format({**_CELL_STYLE, **style})
        return self.formats[key]
