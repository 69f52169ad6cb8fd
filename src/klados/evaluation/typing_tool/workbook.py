"""Lay out the scoring workbook. Every sheet is written from top to bottom, since XlsxWriter spools its rows."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.utility import xl_rowcol_to_cell

from klados.errors import format_count
from klados.evaluation.typing_tool.formulas import FIRST_POINTS_COLUMN, ROW_PLACEHOLDER, FormulaColumn, RowFormulas
from klados.evaluation.typing_tool.guide import list_guide_sections
from klados.evaluation.typing_tool.questions import (
    FIRST_TABLE_ROW,
    LookupRow,
    PointsRow,
    Question,
    SheetRows,
    build_questions,
)
from klados.io.writing.xlsx import DATE_FORMATS, create_workbook, write_cell
lazy from klados.evaluation.typing_tool.result import TypingTool

type Style = frozendict[str, object]  # XlsxWriter's format properties

_DARK_COLOR, _LIGHT_COLOR, _INPUT_COLOR, _LINE_COLOR = "#1f3864", "#ddebf7", "#fff9e5", "#d0d0d0"
_TITLE: Style = frozendict(bold=True, font_size=16, font_color=_DARK_COLOR)
_SUBTITLE: Style = frozendict(font_color="#555555")
_SECTION: Style = frozendict(bold=True, font_size=12, font_color=_DARK_COLOR)
_CELL: Style = frozendict(bottom=1, bottom_color=_LINE_COLOR, valign="vcenter", align="center")
_TEXT: Style = _CELL | {"align": "left", "text_wrap": True}
_PERCENT: Style = _CELL | {"num_format": "0%"}
_HEADER: Style = _TEXT | {"bold": True, "font_color": "white", "bg_color": _DARK_COLOR, "align": "center"}
_HIGHLIGHT: Style = frozendict(bold=True, bg_color=_LIGHT_COLOR)
_LINE_HEIGHT, _ROW_PADDING, _MAX_ROW_HEIGHT = 15, 5, 409  # points
_PRINTED_WORKINGS_COUNT = 20  # rows
_HEADER_ROW = FIRST_TABLE_ROW - 2  # 0-based


class _Sheet:
    """A worksheet with a title, to which rows are appended. `row` is the 0-based index of the next row."""

    def __init__(self, workbook: Workbook, name: str, title: str, subtitle: str, widths: Sequence[float]) -> None:
        self.worksheet, self.row = workbook.add_worksheet(name), 0
        self._workbook, self._formats, self._widths = workbook, dict[Style, Format](), widths
        self.worksheet.hide_gridlines(2)
        self.worksheet.set_landscape()
        self.worksheet.fit_to_pages(1, 0)
        self.worksheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        for column, width in enumerate(widths):
            self.worksheet.set_column(column, column, width)
        self.append_row([title], [_TITLE])
        self.append_row([subtitle], [_SUBTITLE])

    def get_format(self, style: Style) -> Format:
        if style not in self._formats:
            self._formats[style] = self._workbook.add_format(dict(style))
        return self._formats[style]

    def append_row(self, cells: Iterable[object], styles: Sequence[Style]) -> None:
        """Append a row of values, none of which is a formula. The last of `styles` applies to the remaining cells."""
        line_count = 1
        for column, cell in enumerate(cells):
            style = styles[min(column, len(styles) - 1)]
            if isinstance(cell, str) and "text_wrap" in style:
                line_count = max(line_count, _count_lines(cell, self._widths[column]))
            if type(cell) in DATE_FORMATS:
                style |= {"num_format": DATE_FORMATS[type(cell)]}
            if cell is None or cell == "" or cell != cell:
                self.worksheet.write_blank(self.row, column, None, self.get_format(style))
            else:
                write_cell(self.worksheet, self.row, column, cell, self.get_format(style))
        # LibreOffice does not fit a row to its wrapped text on opening.
        self.worksheet.set_row(self.row, min(_LINE_HEIGHT * line_count + _ROW_PADDING, _MAX_ROW_HEIGHT))
        self.row += 1

    def append_section(self, heading: str) -> None:
        self.row += 1
        self.append_row([heading], [_SECTION])

    def append_header(self, headings: Iterable[object], frozen_column_count: int = 0) -> None:
        """Append the header of the sheet's only table, and keep it visible on screen and in print."""
        self.row = _HEADER_ROW
        self.append_row(headings, [_HEADER])
        self.worksheet.freeze_panes(self.row, frozen_column_count)
        self.worksheet.repeat_rows(_HEADER_ROW)

    def append_formulas(
        self, input_styles: Sequence[Style], columns: Sequence[FormulaColumn], styles: Sequence[Style], row_count: int
    ) -> None:
        """Append rows of empty input cells followed by formulas, whose cached value is that of an unused row."""
        input_formats, formats = list(map(self.get_format, input_styles)), list(map(self.get_format, styles))
        for row in range(self.row, self.row + row_count):
            for column, cell_format in enumerate(input_formats):
                self.worksheet.write_blank(row, column, None, cell_format)
            for column, ((_, formula), cell_format) in enumerate(zip(columns, formats), len(input_formats)):
                self.worksheet.write_formula(
                    row, column, formula.replace(ROW_PLACEHOLDER, str(row + 1)), cell_format, ""
                )
        self.row += row_count


def _count_lines(text: str, width: float) -> int:
    """Estimate the number of lines of `text` in a column of `width` characters."""
    return sum(len(textwrap.wrap(line, int(width))) for line in text.splitlines())


def write_scoring_workbook(tool: TypingTool, path: Path, title: str, respondent_count: int) -> None:
    points, lookup = SheetRows[PointsRow]("Points"), SheetRows[LookupRow]("Lookup")
    points.append_rows([PointsRow("Starting points", "Every respondent", None, tool.scorecard.intercepts)])
    questions = build_questions(tool.scorecard, points, lookup)
    headings = [cluster if isinstance(cluster, str) else f"Segment {cluster}" for cluster in tool.clusters]
    labels = lookup.append_rows(LookupRow("Segment", cluster, code) for code, cluster in enumerate(tool.clusters, 1))
    formulas = RowFormulas(questions, headings, lookup.format_range("B", labels))
    row_count = FIRST_TABLE_ROW + respondent_count
    with create_workbook(path, row_count, len(formulas.workings), "Lower max_columns.") as workbook:
        workbook.set_properties({"title": title})
        _write_guide(workbook, tool, title, questions, respondent_count)
        _write_score(workbook, questions, formulas, respondent_count)
        _write_accuracy(workbook, tool, headings)
        _write_points(workbook, points.rows, headings)
        _write_workings(workbook, formulas.workings, respondent_count)
        _write_lookup(workbook, lookup.rows)


def _write_guide(
    workbook: Workbook, tool: TypingTool, title: str, questions: Sequence[Question], respondent_count: int
) -> None:
    subtitle = f"Assigns a respondent to one of {tool.k} segments from {format_count(len(questions), 'question')}."
    sheet = _Sheet(workbook, "Guide", title, subtitle, [22, 100])
    sheet.worksheet.set_portrait()
    for heading, rows in list_guide_sections(tool, questions, respondent_count):
        sheet.append_section(heading)
        for row in rows:
            sheet.append_row(row, [_TEXT | {"bold": True}, _TEXT])


def _write_score(workbook: Workbook, questions: Sequence[Question], formulas: RowFormulas, row_count: int) -> None:
    subtitle = "Enter one respondent per row in the yellow cells. The sheet Guide lists the accepted answers."
    cluster_count, segment_column = len(formulas.results) - 2, len(questions) + 1
    widths = [14, *[18] * len(questions), 22, 18, *[15] * cluster_count]
    sheet = _Sheet(workbook, "Score", "Score respondents", subtitle, widths)
    captions = ["Optional", *(question.title for question in questions), "", "", *["Probability"] * cluster_count]
    sheet.append_row(captions, [_TEXT | _SUBTITLE | {"font_size": 9, "align": "center", "valign": "bottom"}])
    names = [question.name for question in questions]
    sheet.append_header(["Respondent", *names, *(column.heading for column in formulas.results)], 1)
    first_row, last_row = sheet.row, sheet.row + row_count - 1
    input_style = _CELL | {"bg_color": _INPUT_COLOR, "border": 1, "border_color": _LINE_COLOR}
    input_styles = [input_style, *(input_style | {"num_format": question.number_format} for question in questions)]
    styles = [_CELL | _HIGHLIGHT | {"shrink": True}, _CELL | {"shrink": True}, *[_PERCENT] * cluster_count]
    sheet.append_formulas(input_styles, formulas.results, styles, row_count)
    warning = {"error_type": "warning", "error_message": "This is not one of the answers that the sheet Guide lists."}
    for column, question in enumerate(questions, 1):
        if question.validation:
            sheet.worksheet.data_validation(first_row, column, last_row, column, question.validation | warning)
    check_column = segment_column + 1
    is_suspect = f'=LEFT({xl_rowcol_to_cell(first_row, check_column)},5)="Check"'
    rule = {"type": "formula", "criteria": is_suspect, "format": workbook.add_format({"font_color": "#c00000"})}
    sheet.worksheet.conditional_format(first_row, check_column, last_row, check_column, rule)


def _write_accuracy(workbook: Workbook, tool: TypingTool, headings: Sequence[str]) -> None:
    validation = tool.validation
    subtitle = f"Cross-validated{' and weighted' if validation.is_weighted else ''}. Respondent counts are unweighted."
    sheet = _Sheet(workbook, "Accuracy", "Accuracy", subtitle, [48, *[18] * max(tool.k + 1, 4)])
    sheet.worksheet.fit_to_pages(1, 1)
    header_styles = [_HEADER | {"align": "left"}, _HEADER]
    sheet.append_section("By segment")
    columns = ["Segment", "Respondents", "Share", "Members assigned correctly", "Assignments that are correct"]
    sheet.append_row(columns, header_styles)
    styles = [_TEXT, _CELL | {"num_format": "#,##0"}, _PERCENT]
    rates = np.column_stack(list(tool.compute_cluster_rates().values())).tolist()
    for heading, size, cluster_rates in zip(headings, validation.sizes.tolist(), rates):
        sheet.append_row([heading, size, *cluster_rates], styles)
    totals = ["All respondents", int(validation.sizes.sum()), 1, tool.accuracy, None]
    sheet.append_row(totals, [style | _HIGHLIGHT for style in styles])

    sheet.append_section("Where each segment's members are assigned")
    confusion = tool.compute_confusion_rates()
    confusion = confusion if confusion[:, -1].any() else confusion[:, :-1]
    sheet.append_row(["True segment", *[*headings, "No segment"][: confusion.shape[1]]], header_styles)
    for cluster, (heading, shares) in enumerate(zip(headings, confusion.tolist())):
        sheet.append_row([heading, *shares], [_TEXT, *[_PERCENT] * cluster, _PERCENT | _HIGHLIGHT, _PERCENT])

    sheet.append_section("By number of questions")
    sheet.append_row(["Question added", "Questions", "Accuracy", "In this tool"], header_styles)
    column_count, styles = len(tool.columns), [_TEXT, _CELL, _PERCENT]
    for count, (heading, accuracy) in enumerate(zip(validation.headings, validation.accuracies.tolist()), 1):
        cells = [heading, count, accuracy, "Yes" if count <= column_count else "No"]
        sheet.append_row(cells, [style | _HIGHLIGHT for style in styles] if count == column_count else styles)


def _write_points(workbook: Workbook, rows: Sequence[PointsRow], headings: Sequence[str]) -> None:
    subtitle = "A segment's score is its starting points plus the points of each answer."
    sheet = _Sheet(workbook, "Points", "Points", subtitle, [24, 44, 7, *[15] * len(headings)])
    sheet.append_header(["Question", "Answer", "Code", *headings], FIRST_POINTS_COLUMN - 1)
    sheet.worksheet.set_column("C:C", None, None, {"hidden": True})  # a reader would take these for the survey's codes
    previous_question = None
    for question, answer, code, points in rows:
        is_first = question != previous_question
        styles = [_TEXT | {"bold": True}, _TEXT, _CELL | _SUBTITLE, _CELL]
        styles = [style | {"top": int(is_first), "bottom": 0} for style in styles]
        sheet.append_row([question if is_first else None, answer, code, *points.tolist()], styles)
        previous_question = question


def _write_workings(workbook: Workbook, columns: Sequence[FormulaColumn], row_count: int) -> None:
    subtitle = "Each row scores the same row of the sheet Score. Please do not edit."
    sheet = _Sheet(workbook, "Workings", "Workings", subtitle, [15] * len(columns))
    sheet.append_header(column.heading for column in columns)
    sheet.append_formulas([], columns, [_CELL] * len(columns), row_count)
    sheet.worksheet.print_area(0, 0, _HEADER_ROW + min(row_count, _PRINTED_WORKINGS_COUNT), len(columns) - 1)


def _write_lookup(workbook: Workbook, rows: Sequence[LookupRow]) -> None:
    subtitle = "The values that the formulas recognise. Please do not edit."
    sheet = _Sheet(workbook, "Lookup", "Lookup", subtitle, [24, 44, 10])
    sheet.append_header(["Question", "Value", "Code"])
    for row in rows:
        sheet.append_row(row, [_TEXT, _TEXT, _CELL])
