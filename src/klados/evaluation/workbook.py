"""Write the banner table as an Excel workbook that is laid out for the screen and for print."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy from xlsxwriter import Workbook
lazy from xlsxwriter.worksheet import Worksheet

from klados.evaluation.banner import ILLUSTRATIVE_HEADING, SMALL_BASE, Banner, BannerLine, Block
from klados.evaluation.crosstab import CrosstabRow, format_cluster_heading
from klados.evaluation.synoptic import SynopticTable
from klados.evaluation.synoptic_workbook import add_synoptic_sheets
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
from klados.runtime.arrays import Array

_LABEL_WIDTH, _MIN_VALUE_WIDTH = 46, 7  # characters
_POINTS_PER_CHARACTER, _LINE_HEIGHT, _ROW_PADDING, _MAX_ROW_HEIGHT = 5.7, 13, 2, 409
_PAGE_SIZES = {False: (520, 680), True: (715, 490)}  # by is_landscape: the points that both A4 and Letter can print
_MAX_PORTRAIT_WIDTH = 740  # points, before scaling
_MIN_PRINT_SCALE = 0.55  # a wider table continues on further pages
_HEADER_ROW_COUNT = 3

_LINE: Style = {"bottom": 1, "bottom_color": "#e3e7eb"}
_ROLE: Style = {**HEADER_STYLE, "align": "left", "bg_color": "#5b646d"}
_STEM: Style = {"bold": True, "text_wrap": True, "bg_color": "#d5dbe1"}
_TOTAL: Style = {"align": "right", "indent": 1}
_LETTERS: Style = {"font_size": 8, "bold": True, "align": "left", "indent": 1}


class _Cell(NamedTuple):
    value: object
    style: Style
    span: int = 1


type _Row = list[_Cell]


def write_banner(banner: Banner, path: Path, title: str, synoptic: SynopticTable | None) -> None:
    """Write the sheets of `synoptic`, then Clusters, Ratings (if there are any), and Indices (for percentages)."""
    k, row_count = len(banner.letters), sum(len(block.lines) + 5 for block in banner.list_blocks()) + 12
    if synoptic is not None:  # the species have their own sheets
        species = set(synoptic.abundances.species)
        banner = banner._replace(
            questions=[item for item in banner.questions if item.lines[0].row.column not in species]
        )
    blocks = banner.list_blocks()
    with create_workbook(path, row_count, 2 * k + 2, "Describe fewer columns or clusters.") as workbook:
        styles = WorkbookStyles(workbook)
        if synoptic is not None:
            add_synoptic_sheets(styles, synoptic, title)
        if blocks or synoptic is None:
            _Sheet(banner, blocks).write(workbook, styles, "Clusters", title)
        if rating_blocks := list(_summarize_ratings(blocks)):
            _Sheet(banner, rating_blocks).write(workbook, styles, "Ratings", f"{title}: summary of ratings")
        if share_blocks := list(_select_shares(blocks)):
            _Sheet(banner, share_blocks, True).write(workbook, styles, "Indices", f"{title}: indices (total = 100)")


def _select_shares(blocks: Sequence[Block]) -> Iterator[Block]:
    for block in blocks:
        if lines := [line for line in block.lines if line.statistic != "mean"]:
            yield block._replace(lines=lines)


def _summarize_ratings(blocks: Sequence[Block]) -> Iterator[Block]:
    """Yield, for each run of ratings on one scale, a block of their means and one for each box. They have no bases."""
    ratings = [block for block in blocks if block.lines[-1].row.rating]
    for _, group in groupby(ratings, lambda block: (block.is_illustrative, block.stem, block.lines[-1].label)):
        battery = list(group)
        for statistic in "mean", "top-2 box", "bottom-2 box":
            lines = [line for block in battery for line in block.lines if line.statistic == statistic]
            for heading, same_points in groupby(lines, lambda line: line.label):
                items = [line._replace(label=line.row.item) for line in same_points]
                yield battery[0]._replace(heading=heading, lines=items, bases=np.empty(0))


class _Sheet:
    """The layout of one sheet: a column of labels, the total, and for each cluster its figures and its letters."""

    def __init__(self, banner: Banner, blocks: Sequence[Block], shows_indices: bool = False) -> None:
        self.banner, self.blocks, self.shows_indices = banner, blocks, shows_indices
        self.names = list(map(format_cluster_heading, banner.crosstab.clusters))
        lines = [line for block in blocks for line in block.lines]
        texts = [f"{banner.crosstab.sizes.sum():,}", *(text for line in lines for text in line.row.format_values())]
        texts += [] if banner.size_totals is None else [f"{banner.size_totals.totals.sum():,.0f}"]
        value_width = max(_MIN_VALUE_WIDTH, *(len(text) + 1.5 for text in texts))
        letter_width = max((1.1 * len(letters) for line in lines for letters in line.letters), default=0) + 2
        longest_word = min(max((len(word) for name in self.names for word in name.split()), default=0), 24)
        letter_width = max(letter_width, 1.15 * longest_word + 1 - value_width, 4)
        self.widths = [_LABEL_WIDTH, value_width + 2, *[value_width, letter_width] * len(self.names)]

    def write(self, workbook: Workbook, styles: WorkbookStyles, name: str, title: str) -> None:
        sheet = workbook.add_worksheet(name)
        for column, width in enumerate(self.widths):
            sheet.set_column(column, column, width)
        groups = [self._build_header(title), *self._iterate_row_groups()]
        heights = [list(map(self._compute_height, rows)) for rows in groups]
        for row, (cells, height) in enumerate(zip(chain(*groups), chain(*heights))):
            sheet.set_row(row, height)
            _write_row(sheet, row, cells, styles)
        sheet.freeze_panes(_HEADER_ROW_COUNT, 1)
        sheet.hide_gridlines(2)
        self._set_up_pages(sheet, heights)

    def _set_up_pages(self, sheet: Worksheet, heights: Sequence[Sequence[float]]) -> None:
        """Set the print layout. `heights` has those of the header's rows, and then of each group of rows."""
        table_width = _POINTS_PER_CHARACTER * sum(self.widths)
        page_width, page_height = _PAGE_SIZES[is_landscape := table_width > _MAX_PORTRAIT_WIDTH]
        scale = float(np.clip(page_width / table_width, _MIN_PRINT_SCALE, 1))
        sheet.set_paper(A4_PAPER)
        if is_landscape:
            sheet.set_landscape()
        sheet.set_margins(0.5, 0.5, 0.6, 0.7)
        sheet.set_h_pagebreaks(list(_find_page_breaks(heights, page_height / scale)))
        if (cluster_count := self._count_clusters_per_page(page_width / scale)) < len(self.names):
            sheet.set_v_pagebreaks(list(range(2 + 2 * cluster_count, len(self.widths), 2 * cluster_count)))
            sheet.set_print_scale(int(100 * scale))
        else:
            sheet.fit_to_pages(1, 0)
        sheet.repeat_rows(1, _HEADER_ROW_COUNT - 1)
        sheet.repeat_columns(0, 1)
        sheet.set_footer("&L&8&A&R&8Page &P of &N")

    def _count_clusters_per_page(self, page_width: float) -> int:
        free_width = page_width / _POINTS_PER_CHARACTER - sum(self.widths[:2])
        return max(int(free_width / sum(self.widths[2:4]) + 1e-6), 1)

    def _compute_height(self, cells: _Row) -> float:
        """Return the height that the wrapped text of `cells` needs. Spreadsheets do not fit rows to merged cells."""
        height, column = float(_LINE_HEIGHT), 0
        for value, style, span in cells:
            font_scale = float(str(style.get("font_size", 10))) / 10
            if isinstance(value, str) and style.get("text_wrap"):
                line_count = len(
                    textwrap.wrap(value, max(int(sum(self.widths[column : column + span]) / font_scale), 1))
                )
                height = max(height, line_count * _LINE_HEIGHT * font_scale)
            column += span
        return min(height + _ROW_PADDING, _MAX_ROW_HEIGHT)

    def _build_band(self, text: str, style: Style) -> _Row:
        """Return a row of one text: across the table, or if that is wider than a page, in the repeated columns."""
        fits_on_page = self._count_clusters_per_page(_PAGE_SIZES[True][0] / _MIN_PRINT_SCALE) >= len(self.names)
        span = len(self.widths) if fits_on_page else 2
        return [_Cell(text, style, span), *[_Cell("", style)] * (len(self.widths) - span)]

    def _build_header(self, title: str) -> list[_Row]:
        names = [_Cell(name, HEADER_STYLE, 2) for name in self.names]
        letters = [_Cell(letter and f"({letter})", HEADER_STYLE, 2) for letter in self.banner.letters]
        return [
            self._build_band(title, {**TITLE_STYLE, "text_wrap": True}),
            [_Cell("", HEADER_STYLE), _Cell("Total", {**HEADER_STYLE, **_TOTAL}), *names],
            [_Cell("", HEADER_STYLE), _Cell("", HEADER_STYLE), *letters],
        ]

    def _iterate_row_groups(self) -> Iterator[list[_Row]]:
        """Yield the rows below the header, in groups that a page break should not divide."""
        crosstab = self.banner.crosstab
        size_label = "Size (unweighted)" if self.banner.has_effective_bases else "Size"
        yield [
            self._build_counts(size_label, np.append(crosstab.sizes, crosstab.sizes.sum()), {"num_format": "#,##0"}),
            self._build_counts("Share", np.append(crosstab.shares, 1), {"num_format": "0%", "bold": True}),
            *self._build_size_totals(),
        ]
        is_illustrative, stem = False, ""
        for block in self.blocks:
            rows: list[_Row] = [[]]
            if block.is_illustrative and not is_illustrative:
                rows.append(self._build_band(ILLUSTRATIVE_HEADING, _ROLE))
            if block.stem and block.stem != stem:
                rows.append(self._build_band(block.stem, _STEM))
            if block.heading:
                rows.append(self._build_band(block.heading, HEADING_STYLE if block.stem else _STEM))
            is_illustrative, stem = block.is_illustrative, block.stem
            yield [*rows, *map(self._build_line, block.lines), *self._build_bases(block)]
        yield [[], *(self._build_band(sentence, NOTE_STYLE) for sentence in self.banner.format_legend())]

    def _build_line(self, line: BannerLine) -> _Row:
        row = line.row
        style = {**_LINE, "bold": line.is_summary and line.label != row.item}
        figures = list(_iterate_figures(row, style))
        cells = [
            _Cell(line.label, {**style, "text_wrap": True, "indent": 1}),
            _Cell(figures[-1].value, {**figures[-1].style, **_TOTAL}),
        ]
        if self.shows_indices:
            figures = [_Cell("" if np.isnan(index) else index, {**style, "num_format": "0"}) for index in line.indices]
        for figure, letters, color in zip(figures, line.letters, row.get_shade_colors()):
            shade = {"bg_color": color} if color else {}
            cells += [figure._replace(style={**figure.style, **shade}), _Cell(letters, {**_LINE, **_LETTERS, **shade})]
        return cells

    def _build_bases(self, block: Block) -> list[_Row]:
        if not len(block.bases):
            return []
        style, is_small = {**NOTE_STYLE, "italic": True, "num_format": "#,##0"}, block.effective_bases < SMALL_BASE
        if not self.banner.has_effective_bases:
            return [self._build_counts("Base", block.bases, style, is_small)]
        return [
            self._build_counts("Base (unweighted)", block.bases, style),
            self._build_counts("Effective base", block.effective_bases, style, is_small),
        ]

    def _build_size_totals(self) -> list[_Row]:
        if self.banner.size_totals is None:
            return []
        name, totals = self.banner.size_totals
        style = {"num_format": "#,##0" if totals.min() >= 1000 else "General"}
        return [self._build_counts(f"Total {name}", np.append(totals, totals.sum()), style)]

    def _build_counts(self, label: str, values: Array, style: Style, is_small: Array | None = None) -> _Row:
        """Return a row of `values`, whose last is the total. `is_small` gives the clusters that get an asterisk."""
        *counts, total = values.tolist()
        cells = [_Cell(label, {**style, "indent": 1}), _Cell(total, {**style, **_TOTAL})]
        for cluster, count in enumerate(counts):
            cells += [_Cell(count, style), _Cell("*" if is_small is not None and is_small[cluster] else "", NOTE_STYLE)]
        return cells


def _write_row(sheet: Worksheet, row: int, cells: _Row, styles: WorkbookStyles) -> None:
    column = 0
    for value, style, span in cells:
        cell_format = styles.get_format(style)
        if span > 1:
            sheet.merge_range(row, column, row, column + span - 1, "", cell_format)
        if value == "":
            sheet.write_blank(row, column, None, cell_format)
        else:
            write_cell(sheet, row, column, value, cell_format)
        column += span


def _find_page_breaks(heights: Sequence[Sequence[float]], page_height: float) -> Iterator[int]:
    """Yield the first row of each group that would otherwise cross a page. The first group is the header."""
    header_heights, *group_heights = heights
    row, used_height = len(header_heights), sum(header_heights)
    for group in group_heights:
        if used_height + sum(group) > page_height:
            yield row
            used_height = sum(header_heights[1:])  # the title is not repeated
        used_height = (used_height + sum(group)) % page_height
        row += len(group)


def _iterate_figures(row: CrosstabRow, style: Style) -> Iterator[_Cell]:
    """Yield the values of `row` as numbers that display as `format_values` does, or as text if they are times."""
    for value, text in zip(row.values.tolist(), row.format_values()):
        if np.dtype(row.dtype).kind in "mM" or np.isnan(value):
            yield _Cell(text, {**style, "align": "right"})
        else:
            yield _Cell(value, {**style, "num_format": _get_number_format(row, text)})


def _get_number_format(row: CrosstabRow, text: str) -> str:
    """Return the Excel number format that displays a value of `row` as `text`."""
    if row.level is not None:
        return "0%"
    decimals = text.partition(".")[2]
    return "General" if "e" in text else ("#,##0" if "," in text else "0") + f".{'0' * len(decimals)}".rstrip(".")
