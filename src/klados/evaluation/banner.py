"""The banner table: the crosstab by question, with bases, column letters and indices.

The data frame, the workbook and the report are views of one `Banner`.
"""

import string
from collections.abc import Iterator, Sequence
from itertools import compress, groupby
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np

from klados.data.rows import make_names_unique
from klados.data.schema import Schema
from klados.evaluation import significance
from klados.evaluation.crosstab import EFFECT_THRESHOLDS, NOT_TICKED, TICKED, Crosstab, CrosstabRow
from klados.evaluation.sums import ClusterSums
from klados.runtime.arrays import Array

type Statistic = Literal["%", "top-2 box", "bottom-2 box", "mean"]

SMALL_BASE = 30
ILLUSTRATIVE_HEADING = "Illustrative columns, which had no part in making the groups"


class BannerLine(NamedTuple):
    """A row of the crosstab, or of a rating's distribution.

    Attributes:
        letters: For each cluster, the letters of those whose value it significantly exceeds.
    """

    row: CrosstabRow
    statistic: Statistic
    label: str
    letters: Sequence[str]

    @property
    def indices(self) -> Array:
        """Each cluster's share as a percentage of the total's, or NaN for a mean."""
        values = self.row.values
        indices: Array = 100 * values[:-1] / (values[-1] if self.statistic != "mean" and values[-1] else np.nan)
        return indices

    @property
    def is_summary(self) -> bool:
        """Whether the line summarizes the distribution of a rating."""
        return self.row.rating is not None or self.statistic.endswith("box")


class Question(NamedTuple):
    """The lines of one column.

    Attributes:
        bases: The number of rows behind the figures of each cluster, followed by the total.
        effective_bases: Likewise, Kish's effective sizes.
    """

    lines: list[BannerLine]
    bases: Array
    effective_bases: Array


class Block(NamedTuple):
    """Lines that are displayed together, above their bases.

    Attributes:
        stem: The stem of the block's battery, or empty.
        heading: The question's text without `stem`. Empty if each line is a question, and is labelled by its text.
    """

    is_illustrative: bool
    stem: str
    heading: str
    lines: list[BannerLine]
    bases: Array
    effective_bases: Array


class SizeTotals(NamedTuple):
    """Each cluster's total of the `size_weights` of a cut, such as its population."""

    name: str
    totals: Array


class Banner(NamedTuple):
    """The questions of a crosstab, in its order.

    Attributes:
        letters: The letter of each cluster. They are empty if the alphabet has too few.
        has_effective_bases: Whether survey weights make the effective bases differ from the bases.
    """

    crosstab: Crosstab
    letters: Sequence[str]
    questions: list[Question]
    has_effective_bases: bool
    size_totals: SizeTotals | None = None

    @classmethod
    def from_crosstab(cls, crosstab: Crosstab, schema: Schema, sums: ClusterSums, skip_missing: bool) -> Banner:
        k = len(crosstab.clusters)
        letters = list(string.ascii_uppercase[:k]) if k <= len(string.ascii_uppercase) else [""] * k
        index_by_name = {name: index for index, name in enumerate(schema.names)}
        questions = [
            _build_question(list(rows), sums, index_by_name[name], skip_missing, letters)
            for name, rows in groupby(crosstab.rows, attrgetter("column"))
        ]
        return cls(crosstab, letters, questions, sums.survey_sizes is not None)

    def list_blocks(self) -> list[Block]:
        """Return the layout for display. Adjacent questions of one line share a block if they have the same bases."""
        blocks: list[Block] = []
        for lines, bases, effective_bases in self.questions:
            row = lines[0].row
            lines = [line for line in lines if line.row.level != NOT_TICKED] or lines
            if len(lines) > 1 or lines[0].row.level not in (None, TICKED):
                blocks.append(Block(row.is_illustrative, row.stem, row.item, lines, bases, effective_bases))
                continue
            line = lines[0]._replace(label=f"{row.item} (mean)" if row.level is None else row.item)
            block = Block(row.is_illustrative, row.stem, "", [line], bases, effective_bases)
            if blocks and _can_merge_blocks(blocks[-1], block):
                blocks[-1].lines.append(line)
            else:
                blocks.append(block)
        return blocks

    def format_legend(self) -> list[str]:
        """Return the sentences that explain the figures, the letters and the shades."""
        sizes = "effective bases" if self.has_effective_bases else "bases"
        small, medium, large = EFFECT_THRESHOLDS
        base = (
            "Percentages and means are weighted. A base is the unweighted number behind a question's figures, "
            "and the effective base is Kish's."
            if self.has_effective_bases
            else "A base is the number behind a question's percentages or mean."
        )
        letters = f"A letter names a group whose figure this one exceeds (two-sided test at 5%, on the {sizes})."
        polarity = "Where a scale starts at its positive end, a lower mean is the more positive one, and is orange."
        return [
            f"{base} An asterisk marks {sizes} under {SMALL_BASE}.",
            *([letters] if any(self.letters) else []),
            "An index is a group's percentage over the total's, times 100.",
            "Orange is significantly above the total, and blue below it. "
            f"The shades are effect sizes from {small}, {medium} and {large}.",
            *([polarity] if any(row.polarity < 0 for row in self.crosstab.rows) else []),
        ]

    def build_frame_columns(self) -> dict[str, object]:
        """Return the columns of a data frame, with shares as percentages and the cluster shares in the first row."""
        crosstab, k = self.crosstab, len(self.letters)
        first = _FrameRow(None, None, "%", 100 * np.append(crosstab.shares, 1))
        rows = [first, *(row for question in self.questions for row in _iterate_frame_rows(question))]
        text_columns: dict[str, object] = {
            "question": ["All rows" if row.source is None else row.source.heading for row in rows],
            "answer": [row.answer for row in rows],
            "statistic": [row.statistic for row in rows],
        }
        stem_columns: dict[str, object] = {
            "stem": ["" if row.source is None else row.source.stem for row in rows],
            "item": ["" if row.source is None else row.source.item for row in rows],
        }
        fixed_names = [*text_columns, *stem_columns, "total"]
        names = make_names_unique([*fixed_names, *crosstab.clusters])[len(fixed_names) :]
        columns = text_columns | dict(zip([*names, "total"], np.array([row.values for row in rows]).T)) | stem_columns
        indices = np.array([row.line.indices if row.line else np.full(k, np.nan) for row in rows]).T
        letters = zip(*(row.line.letters if row.line else [""] * k for row in rows))
        extra_columns: dict[str, object] = {f"{name} index": values for name, values in zip(names, indices)}
        extra_columns |= {
            f"{name} letters ({letter})": list(values)
            for name, letter, values in zip(names, self.letters, letters)
            if letter
        }
        return dict(zip(make_names_unique([*columns, *extra_columns]), [*columns.values(), *extra_columns.values()]))


class _FrameRow(NamedTuple):
    source: CrosstabRow | None
    answer: str | None
    statistic: str
    values: Array
    line: BannerLine | None = None


def _iterate_frame_rows(question: Question) -> Iterator[_FrameRow]:
    for line in question.lines:
        row = line.row
        yield _FrameRow(row, row.level, line.statistic, row.values * (1 if row.level is None else 100), line)
    yield _FrameRow(question.lines[0].row, "Base", "base", question.bases)
    yield _FrameRow(question.lines[0].row, "Effective base", "effective base", question.effective_bases)


def _can_merge_blocks(block: Block, other: Block) -> bool:
    """Whether two blocks have the same role, stem, heading and bases."""
    has_same_bases = np.array_equal(block.bases, other.bases) and np.allclose(
        block.effective_bases, other.effective_bases
    )
    return has_same_bases and block[:3] == other[:3]


def _build_question(
    rows: list[CrosstabRow], sums: ClusterSums, column_index: int, skip_missing: bool, letters: Sequence[str]
) -> Question:
    bases, effective_bases = sums.compute_bases(column_index, skip_missing)

    def build_line(row: CrosstabRow, statistic: Statistic, label: str) -> BannerLine:
        if not any(letters):
            return BannerLine(row, statistic, label, letters)
        exceeds = (
            significance.compare_means(sums.numbers[column_index].moments, effective_bases[:-1])
            if statistic == "mean"
            else significance.compare_shares(row.values[:-1], effective_bases[:-1])
        )
        return BannerLine(row, statistic, label, ["".join(compress(letters, mask)) for mask in exceeds.tolist()])

    if rows[0].level is not None:
        return Question([build_line(row, "%", str(row.level)) for row in rows], bases, effective_bases)
    if (rating := rows[0].rating) is None:
        return Question([build_line(rows[0], "mean", "Mean")], bases, effective_bases)
    lines = [build_line(row, "%", str(row.level)) for row in rating.points]
    if rating.top_box and rating.bottom_box:
        lines.append(build_line(rating.top_box, "top-2 box", f"Top-2 box: {rating.top_box.level}"))
        lines.append(build_line(rating.bottom_box, "bottom-2 box", f"Bottom-2 box: {rating.bottom_box.level}"))
    lines.append(build_line(rows[0], "mean", f"Mean ({rating.scale.format_range()})"))
    return Question(lines, bases, effective_bases)
