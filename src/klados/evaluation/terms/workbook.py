"""Write the top terms as an Excel workbook: by cluster, with their statistics, and across all clusters."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
lazy from xlsxwriter import Workbook
lazy from xlsxwriter.worksheet import Worksheet

from klados.evaluation.terms.description import TERMS_LEGEND, TermDescription, format_term
from klados.io.writing.xlsx import create_workbook, write_cell
from klados.runtime.arrays import Array

type _Values = Sequence[Sequence[object] | Array]  # by column
type _Column = tuple[str, int, str]  # the heading, the width, and the number format or "" for text

_STATISTICS_COLUMNS: Sequence[_Column] = (
    ("Cluster", 18, ""),
    ("Rank", 7, "0"),
    ("Term", 24, ""),
    ("Keyness", 11, "#,##0.0"),
    ("Rows with the term, in the cluster", 21, "0.0%"),
    ("Rows with the term, overall", 21, "0.0%"),
    ("Mean in the cluster", 12, "0.0000"),
    ("Overall mean", 12, "0.0000"),
)
_MAX_TITLE_LENGTH = 125  # a page header holds 255 characters, after escaping
_TEXT_STYLE = {"text_wrap": True, "align": "left", "indent": 1}
_SHADING = {
    "type": "2_color_scale",
    "min_color": "#ffffff",
    "max_color": "#f2935c",
    "max_type": "percentile",
    "max_value": 97,
}


def write_term_workbook(description: TermDescription, path: Path, title: str) -> None:
    statistics, headings = description.term_statistics, description.cluster_headings
    term_lists = [", ".join(description.list_term_names(cluster)) for cluster in range(len(headings))]
    clusters, ranks, terms, *numbers = description.build_term_columns().values()
    names = list(map(format_term, description.schema.names))
    row_count, column_count = max(len(ranks), len(names), len(headings)) + 3, len(headings) + len(_STATISTICS_COLUMNS)
    with create_workbook(path, row_count, column_count, "Lower n_terms, or describe fewer clusters.") as workbook:
        share_heading = "Weighted share" if description.is_weighted else "Share"
        columns = [("Cluster", 18, ""), ("Rows", 10, "#,##0"), (share_heading, 10, "0.0%"), ("Top terms", 110, "")]
        values: _Values = [headings, description.sums.sizes, description.cluster_shares, term_lists]
        _write_sheet(workbook, "Top terms", columns, values).write_string(len(headings) + 2, 0, TERMS_LEGEND)

        values = [np.array(headings, object)[np.asarray(clusters)], ranks, list(map(format_term, terms)), *numbers]
        _write_sheet(workbook, "Statistics", _STATISTICS_COLUMNS, values)

        columns = [("Rows with the term", 24, ""), *((heading, 11, "0.0%") for heading in [*headings, "Total"])]
        sheet = _write_sheet(
            workbook, "Terms by cluster", columns, [names, *statistics.shares, statistics.overall_shares]
        )
        sheet.conditional_format(1, 1, max(len(names), 1), len(headings), _SHADING)
        for sheet in workbook.worksheets():
            sheet.set_header("&L" + title[:_MAX_TITLE_LENGTH].replace("&", "&&"))  # & starts a code


def _write_sheet(workbook: Workbook, name: str, columns: Sequence[_Column], values: _Values) -> Worksheet:
    sheet, formats = workbook.add_worksheet(name), []
    sheet.freeze_panes(1, 1)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    sheet.repeat_rows(0)
    for index, (heading, width, number_format) in enumerate(columns):
        style = {"num_format": number_format, "align": "right"} if number_format else _TEXT_STYLE
        formats.append(workbook.add_format({"valign": "top"} | style))
        sheet.set_column(index, index, width)
        header_format = workbook.add_format(style | {"bold": True, "text_wrap": True, "bottom": 1})
        write_cell(sheet, 0, index, heading, header_format)
    for row, cells in enumerate(zip(*values), 1):
        for index, cell in enumerate(cells):
            if isinstance(cell, str):
                write_cell(sheet, row, index, cell, formats[index])
            elif np.isfinite(cell):
                sheet.write_number(row, index, cell, formats[index])
    return sheet
