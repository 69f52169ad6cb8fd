"""The part of a banner table that fits in a report."""

from typing import NamedTuple

from klados.errors import format_count
from klados.evaluation.banner import ILLUSTRATIVE_HEADING, SMALL_BASE, Banner, BannerLine, Block

_MAX_CLUSTERS = 26  # as many as have letters
_MAX_LINES = 800
_MAX_UNDIVIDED_LINES = 30  # a block of at most this many lines is shown whole, or not at all


class BannerView(NamedTuple):
    """What `crosstab.html` displays: the first `cluster_count` clusters of `blocks`."""

    banner: Banner
    blocks: list[Block]
    cluster_count: int
    legend: list[str]
    illustrative_heading: str = ILLUSTRATIVE_HEADING
    small_base: int = SMALL_BASE

    @classmethod
    def from_banner(cls, banner: Banner, row_names: bool) -> BannerView:
        """Return the view of `banner`. A level of one row singles that row out, so it needs `row_names`."""
        blocks, legend, k = banner.list_blocks(), banner.format_legend(), len(banner.letters)
        blocks, omitted_count = (blocks, 0) if row_names else _drop_single_row_levels(blocks)
        if omitted_count:
            legend.append(f"Not shown: {format_count(omitted_count, 'level')} with a count of 1.")
        if (line_count := sum(len(block.lines) for block in blocks)) > _MAX_LINES:
            blocks = _select_strongest_lines(blocks)
            shown_count = sum(len(block.lines) for block in blocks)
            legend.append(f"Only the {shown_count:,} most telling of {line_count:,} lines are shown.")
        if k > _MAX_CLUSTERS:
            legend.append(f"Only the first {_MAX_CLUSTERS} of {k:,} groups are shown.")
        return cls(banner, blocks, min(k, _MAX_CLUSTERS), legend)


def _drop_single_row_levels(blocks: list[Block]) -> tuple[list[Block], int]:
    """Return `blocks` without the categories that only one row has, and their number. A rating keeps its scale."""

    def is_kept(line: BannerLine) -> bool:
        return not (line.row.has_single_row() and line.row.column not in rating_columns)

    rating_columns = {line.row.column for block in blocks for line in block.lines if line.row.rating}
    filtered_blocks = [block._replace(lines=list(filter(is_kept, block.lines))) for block in blocks]
    omitted_count = sum(len(block.lines) for block in blocks) - sum(len(block.lines) for block in filtered_blocks)
    return [block for block in filtered_blocks if block.lines], omitted_count


def _select_strongest_lines(blocks: list[Block]) -> list[Block]:
    """Return `blocks` with at most _MAX_LINES lines, which are those with the largest absolute v-tests."""
    parts: list[list[BannerLine]] = []
    for block in blocks:
        parts += [block.lines] if len(block.lines) <= _MAX_UNDIVIDED_LINES else [[line] for line in block.lines]
    selected_ids = set[int]()
    for lines in sorted(parts, key=lambda lines: -max(abs(line.row.v_tests).max() for line in lines)):
        if len(selected_ids) + len(lines) > _MAX_LINES:
            break
        selected_ids.update(map(id, lines))
    blocks = [block._replace(lines=[line for line in block.lines if id(line) in selected_ids]) for block in blocks]
    return [block for block in blocks if block.lines]
