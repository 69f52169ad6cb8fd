"""Write the synoptic table, the indicator species and the mean covers as sheets of an Excel workbook."""

from collections.abc import Callable
from functools import cached_property
from itertools import accumulate
from math import ceil
from pathlib import Path
from textwrap import wrap

lazy from xlsxwriter.format import Format
lazy from xlsxwriter.worksheet import Worksheet

from klados.errors import format_count
from klados.evaluation.crosstab import format_cluster_heading
from klados.evaluation.workbook_styles import (
    A4_PAPER,
    HEADER_STYLE,
    HEADING_STYLE,
    NOTE_STYLE,
    TITLE_STYLE,
    Style,
    WorkbookStyles,
)
from klados.io.writing.xlsx import create_workbook, write_cell
lazy from klados.evaluation.synoptic import SpeciesGroup, SynopticTable

_HIGH_PHI = 0.5
_DIAGNOSTIC_COLOR, _HIGHLY_DIAGNOSTIC_COLOR = "#dcebd2", "#a9cf93"
_RULE_COLOR, _MUTED_COLOR = "#c5ccd3", "#5b646d"
_HEADER_ROW = 3
_MIN_NAME_WIDTH, _MAX_NAME_WIDTH = 16, 40  # characters, as are the following widths
_CONSTANCY_WIDTH, _PHI_WIDTH, _TOTAL_WIDTH = 4.2, 4.6, 7
_COLUMN_PADDING = 0.75  # which a spreadsheet adds to each width
_PORTRAIT_WIDTH, _LANDSCAPE_WIDTH = 94, 140  # of an A4 page within its margins
_MIN_PRINT_SCALE = 0.75
_LINE_HEIGHT = 13  # points


def get_shade_color(phi: float) -> str:
    return _HIGHLY_DIAGNOSTIC_COLOR if phi >= _HIGH_PHI - 1e-12 else _DIAGNOSTIC_COLOR


def format_synoptic_legend(table: SynopticTable) -> str:
    return (
        "Each cell has the constancy: the percentage of the cluster in which the species occurs. A shaded species is "
        f"diagnostic ({table.diagnostic_rule}), and darker from phi {_HIGH_PHI:g}. The small number is 100 × phi, "
        "with * for p < 0.05, ** for p < 0.01 and *** for p < 0.001."
    )


def format_indicator_legend(table: SynopticTable) -> str:
    return (
        "IndVal (Dufrêne and Legendre, 1997) is specificity × fidelity, from 0 to 1: the cluster's share of the "
        "species' mean abundances, times the share of the cluster in which it occurs. A species is listed where its "
        f"IndVal is highest, if p < {table.alpha:g} in {table.permutations:,} permutations."
    )


def format_group_heading(table: SynopticTable, group: SpeciesGroup) -> str:
    if group.cluster is None:
        return "Other species"
    name = format_cluster_heading(table.clusters[group.cluster])
    if not table.is_diagnostic[group.cluster].any():
        return f"No diagnostic species for {name}"
    return f"Diagnostic species of {name}{'' if group.species else ': see the other clusters'}"


def write_synoptic_workbook(table: SynopticTable, path: Path) -> None:
    cluster_count = len(table.clusters)
    row_count = len(table.species_labels) + cluster_count + 6
    with create_workbook(path, row_count, 2 * cluster_count + 2, "Describe fewer species or clusters.") as workbook:
        add_synoptic_sheets(WorkbookStyles(workbook), table)


def add_synoptic_sheets(styles: WorkbookStyles, table: SynopticTable, title: str = "") -> None:
    writer = _SheetWriter(styles, table, title)
    writer.write_synoptic_sheet()
    writer.write_indicator_sheet()
    writer.write_mean_sheet()


class _SheetWriter:
    def __init__(self, styles: WorkbookStyles, table: SynopticTable, title: str) -> None:
        self.styles, self.table, self.title = styles, table, title
        self.name_width = min(max(_MIN_NAME_WIDTH, *map(len, table.species_labels)), _MAX_NAME_WIDTH)

    @cached_property
    def mean_format(self) -> str:
        """The number format of all means. Absence is a dot, and no other mean is rounded to 0."""
        max_mean = self.table.means.max()
        decimal_count = 0 if max_mean >= 10_000 else 1 if max_mean >= 10 else 2
        return f'[=0]".";[<{0.5 * 0.1**decimal_count:g}]"<{0.1**decimal_count:g}";{0:.{decimal_count}f}'

    def get_format(self, **properties: object) -> Format:
        return self.styles.get_format(properties)

    def _add_sheet(self, name: str, legend: str, widths: list[float]) -> Worksheet:
        """Add a sheet with a title and a legend. `widths` are those of the columns after the species."""
        sheet = self.styles.workbook.add_worksheet(name)
        for column, width in enumerate([self.name_width, *widths]):
            sheet.set_column(column, column, width)
        sheet.hide_gridlines(2)
        sheet.set_paper(A4_PAPER)
        sheet.set_margins(0.6, 0.6, 0.7, 0.8)
        sheet.set_footer("&L&8&A&R&8Page &P of &N")
        write_cell(sheet, 0, 0, f"{self.title}: {name.lower()}" if self.title else name, self.get_format(**TITLE_STYLE))
        legend_widths = widths[: max(sum(end <= _PORTRAIT_WIDTH for end in accumulate(widths)), 1)]
        sheet.set_row(1, _LINE_HEIGHT * len(wrap(legend, int(self.name_width + sum(legend_widths)))))
        legend_format = self.get_format(**NOTE_STYLE, valign="top")
        sheet.merge_range(1, 0, 1, len(legend_widths), legend, legend_format)
        sheet.set_row(2, 6)
        sheet.write_blank(2, 0, None, self.get_format())  # a row without cells would lose its height
        return sheet

    def _write_band(self, sheet: Worksheet, row: int, text: str, column_count: int) -> None:
        band_format = self.styles.get_format({**HEADING_STYLE, "text_wrap": False})
        write_cell(sheet, row, 0, text, band_format)
        sheet.write_row(row, 1, [None] * (column_count - 1), band_format)

    def write_synoptic_sheet(self) -> None:
        legend, widths = format_synoptic_legend(self.table), [_CONSTANCY_WIDTH, _PHI_WIDTH]
        self._write_cluster_sheet("Synoptic table", legend, widths, self._write_constancies)

    def write_mean_sheet(self) -> None:
        legend = (
            "Each cell has the species' mean cover or abundance in all plots of the cluster, with 0 where it is "
            "absent. Braun-Blanquet codes count as their scores from 1 to 9. Diagnostic species are shaded."
        )
        self._write_cluster_sheet("Mean cover", legend, [_CONSTANCY_WIDTH + _PHI_WIDTH], self._write_means)

    def _write_cluster_sheet(
        self, name: str, legend: str, widths: list[float], write_values: Callable[[Worksheet, int, int], None]
    ) -> None:
        """Write the species in synoptic order. `widths` are those of one cluster's columns."""
        table, headings = self.table, list(map(format_cluster_heading, self.table.clusters))
        word_length = min(max(len(word) for heading in headings for word in heading.split() or [""]), 24)
        padding = max(word_length + 1.5 - sum(widths), 0) / len(widths)
        widths = [width + padding for width in widths]
        sheet = self._add_sheet(name, legend, [*widths * len(headings), _TOTAL_WIDTH])
        self._set_up_pages(sheet, widths)
        sheet.freeze_panes(_HEADER_ROW + 2, 1)

        line_count = max(len(wrap(heading, ceil(sum(widths)))) for heading in headings)
        sheet.set_row(_HEADER_ROW, _LINE_HEIGHT * line_count + 4)
        self._write_header(sheet, _HEADER_ROW, ["Species", *headings, "All"], HEADER_STYLE, len(widths))
        sizes = [*table.sizes.tolist(), int(table.sizes.sum())]
        self._write_header(sheet, _HEADER_ROW + 1, ["Number of plots", *sizes], {"bottom": 1}, len(widths))
        row, column_count = _HEADER_ROW + 1, len(widths) * len(headings) + 2
        for group in table.groups:
            if group.species or group.cluster is not None:
                self._write_band(sheet, row := row + 1, format_group_heading(table, group), column_count)
            for species in group.species:
                name_format = self.get_format(italic=True, text_wrap=True)
                write_cell(sheet, row := row + 1, 0, table.species_labels[species], name_format)
                write_values(sheet, row, species)

    def _set_up_pages(self, sheet: Worksheet, widths: list[float]) -> None:
        """Print at `_MIN_PRINT_SCALE` or larger, with the clusters divided evenly among pages if they do not fit."""
        cluster_count, cluster_width = len(self.table.clusters), sum(widths) + _COLUMN_PADDING * len(widths)
        fixed_width = self.name_width + _TOTAL_WIDTH + 2 * _COLUMN_PADDING
        if fixed_width + cluster_count * cluster_width > _PORTRAIT_WIDTH / _MIN_PRINT_SCALE:
            sheet.set_landscape()
        max_cluster_count = max(int((_LANDSCAPE_WIDTH / _MIN_PRINT_SCALE - fixed_width) / cluster_width), 1)
        if cluster_count <= max_cluster_count:
            sheet.fit_to_pages(1, 0)
        else:  # fit_to_pages would override the breaks, and may divide a cluster's columns
            clusters_per_page = ceil(cluster_count / ceil(cluster_count / max_cluster_count))
            first_clusters = range(clusters_per_page, cluster_count, clusters_per_page)
            sheet.set_v_pagebreaks([1 + len(widths) * cluster for cluster in first_clusters])
            sheet.set_print_scale(
                min(int(100 * _LANDSCAPE_WIDTH / (fixed_width + clusters_per_page * cluster_width)), 100)
            )
        sheet.repeat_rows(_HEADER_ROW, _HEADER_ROW + 1)
        sheet.repeat_columns(0)

    def _write_header(self, sheet: Worksheet, row: int, cells: list[str | int], style: Style, span: int) -> None:
        """Write a label, a cell across each cluster's `span` columns, and one for all clusters."""
        write_cell(sheet, row, 0, cells[0], self.styles.get_format({**style, "align": "left"}))
        cell_format = self.styles.get_format({**style, "align": "center", "left": 1, "left_color": _RULE_COLOR})
        for index, cell in enumerate(cells[1:]):
            column = 1 + span * index
            if span > 1 and index < len(self.table.clusters):
                sheet.merge_range(row, column, row, column + span - 1, "", cell_format)
            write_cell(sheet, row, column, cell, cell_format)

    def _write_means(self, sheet: Worksheet, row: int, species: int) -> None:
        table, means = self.table, self.table.means[:, species]
        style = {"num_format": self.mean_format, "align": "right", "indent": 1, "left": 1, "left_color": _RULE_COLOR}
        for cluster, mean in enumerate(means[:-1].tolist()):
            shade = {"bold": True, "bg_color": get_shade_color(table.fidelity.phi[cluster, species])}
            cell_style = style | shade if table.is_diagnostic[cluster, species] else style
            sheet.write_number(row, 1 + cluster, mean, self.styles.get_format(cell_style))
        sheet.write_number(row, len(means), means[-1], self.get_format(**style, font_color=_MUTED_COLOR))

    def _write_constancies(self, sheet: Worksheet, row: int, species: int) -> None:
        table, fidelity = self.table, self.table.fidelity
        for cluster, phi in enumerate(fidelity.phi[:, species].tolist()):
            column, constancy = 1 + 2 * cluster, fidelity.constancy[cluster, species]
            if not table.is_diagnostic[cluster, species]:
                self._write_constancy(sheet, row, column, constancy)
                continue
            color = get_shade_color(phi)
            self._write_constancy(sheet, row, column, constancy, bold=True, bg_color=color)
            number_format = f'0" {table.format_stars(cluster, species)}"'
            phi_format = self.get_format(num_format=number_format, align="left", font_size=7, bg_color=color)
            sheet.write_number(row, column + 1, 100 * phi, phi_format)
        column = 1 + 2 * len(table.clusters)
        self._write_constancy(
            sheet, row, column, fidelity.overall_constancy[species], font_color=_MUTED_COLOR, indent=1
        )

    def _write_constancy(self, sheet: Worksheet, row: int, column: int, share: float, **properties: object) -> None:
        number_format = '[=0]".";[<0.5]"<1";0'
        cell_format = self.get_format(
            num_format=number_format, align="right", left=1, left_color=_RULE_COLOR, **properties
        )
        sheet.write_number(row, column, 100 * share, cell_format)

    def write_indicator_sheet(self) -> None:
        table, headings = self.table, ["IndVal", "Specificity", "Fidelity", "p"]
        sheet = self._add_sheet("Indicator species", format_indicator_legend(table), [13] * len(headings))
        sheet.fit_to_pages(1, 0)
        sheet.repeat_rows(_HEADER_ROW)
        sheet.freeze_panes(_HEADER_ROW + 1, 0)
        write_cell(sheet, row := _HEADER_ROW, 0, "Species", self.styles.get_format({**HEADER_STYLE, "align": "left"}))
        sheet.write_row(row, 1, headings, self.styles.get_format({**HEADER_STYLE, "align": "right"}))
        for cluster, (name, size) in enumerate(zip(table.clusters, table.sizes.tolist())):
            indicators = table.list_indicators(cluster)
            heading = f"{format_cluster_heading(name)} ({format_count(size, 'plot')}){'' if indicators else ': none'}"
            self._write_band(sheet, row := row + 1, heading, len(headings) + 1)
            for species, *values, p_value in indicators:
                write_cell(sheet, row := row + 1, 0, species, self.get_format(italic=True, text_wrap=True))
                sheet.write_row(row, 1, values, self.get_format(num_format="0.00"))
                sheet.write_number(row, len(headings), p_value, self.get_format(num_format="0.000"))
