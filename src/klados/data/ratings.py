"""`RatingScale`, the derivation of a rating column, and the operations on a table's scores."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from klados.data.answer_labels import is_nonanswer, normalize_label, split_label
from klados.data.column import Column, Level, get_code_dtype
from klados.data.inference.missing_codes import CODES, SCALE_CODES
from klados.data.inference.scale_words import starts_at_positive_end
from klados.errors import InputError, check_invariant
from klados.runtime.arrays import Array, find_first_true

NONANSWER_CODES = CODES | SCALE_CODES | {-6, -5, 55, 66, 89, 90, 95, 96}  # if they lie off the scale
_COMMON_NONANSWERS = "Don't know", "Refused", "N/A", "Not applicable", -9, -8, -1, 7, 8, 9, 77, 88, 97, 98, 99, 999
_MIN_STRAIGHT_LINE_LENGTH = 5


@dataclass(frozen=True)
class RatingScale:
    """A scale of ordered points. It converts a column of codes or labels to scores, with NaN for a non-answer.

    Attributes:
        scores: The score of each point, in increasing order.
        labels: The label of each point, or "" if it has none.
        nonanswers: The labels and codes of the column's non-answers, beyond those that are recognized in any column.
        is_worded: Whether the fitted column held the labels, which state no codes.
    """

    scores: tuple[int, ...]
    labels: tuple[str, ...]
    nonanswers: tuple[Level, ...] = ()
    is_worded: bool = field(default=False, compare=False)

    @property
    def point_labels(self) -> tuple[str, ...]:
        """The label of each point, or its score as text if it has none."""
        return tuple(label or str(score) for score, label in zip(self.scores, self.labels))

    @property
    def end_labels(self) -> tuple[str, str]:
        """The labels of the lowest and the highest point. Either is "" if it has none."""
        return self.labels[0], self.labels[-1]

    @cached_property
    def is_descending(self) -> bool:
        """Whether the lowest score is the positive end, as in 1 = Strongly agree."""
        return starts_at_positive_end(*(split_label(label)[1] for label in self.end_labels))

    def record_wording(self, column: Column) -> RatingScale:
        """Return the scale with `is_worded` set for the input `column`."""
        has_plain_labels = all(label and split_label(label)[0] is None for label in self.labels)
        levels = set(map(normalize_label, column.levels or ())) if has_plain_labels else set()
        return replace(self, is_worded=True) if levels.intersection(map(normalize_label, self.labels)) else self

    def format_range(self) -> str:
        """Return the ends of the scale, as in `1 = Never to 5 = Always` or `0 to 10`."""
        return f"{self.format_point(0)} to {self.format_point(-1)}"

    def format_point(self, index: int) -> str:
        """Return the score of a point with its label, as in `1 = Never`."""
        score, label = self.scores[index], self.labels[index]
        return label if split_label(label)[0] == score else f"{score} = {label}" if label else str(score)

    def validate_fields(self) -> None:
        check_invariant(len(self.labels) == len(self.scores) > 1 and list(self.scores) == sorted(set(self.scores)))
        check_invariant(all(isinstance(label, str) for label in self.labels) and isinstance(self.nonanswers, tuple))

    def apply(self, column: Column) -> list[Column]:
        categorical = column.to_categorical()
        scores = [np.nan, *map(self._find_score, categorical.levels or ())]
        if None in scores and (is_invalid := np.array([score is None for score in scores])[categorical.values]).any():
            row = find_first_true(is_invalid)
            level = categorical.decode_values()[row]
            raise InputError(
                f"Row {row} of {column.title} holds {level!r}, which is not a point of its rating scale, "
                f'{self.format_range()}. If it is a non-answer, give --na "{column.name}={level}" (na= in read). '
                "Otherwise correct it, or fit with a scale that has it."
            )
        return [Column(column.name, "numeric", np.array(scores, float).take(categorical.values))]

    def to_levels(self, column: Column) -> Column:
        """Return a column of scores as an ordinal one, whose levels are `point_labels`."""
        codes = (~column.is_missing()).astype(get_code_dtype(len(self.scores)))
        for low, high in pairwise(self.scores):  # these vectorized passes are faster than a binary search
            codes += column.values > (low + high) / 2
        return Column.from_codes(column.name, codes, self.point_labels if any(self.labels) else self.scores, True)

    def list_known_values(self) -> dict[str, int | None]:
        """Return the score of each point's label and number, and None for common non-answers, by lower-case text."""
        nonanswers = *self.nonanswers, *_COMMON_NONANSWERS
        return (
            {str(level).lower().removesuffix(".0"): None for level in nonanswers}
            | {str(score): score for score in self.scores if score not in self.nonanswers}
            | {label.strip().lower(): score for label, score in zip(self.labels, self.scores) if label}
        )

    @cached_property
    def _score_by_label(self) -> dict[str, float]:
        points = [(label, score) for label, score in zip(self.labels, self.scores) if label]
        return (
            {normalize_label(level): np.nan for level in self.nonanswers}
            | {split_label(label)[1]: score for label, score in points}
            | {normalize_label(label): score for label, score in points}
        )

    def _find_score(self, level: Level) -> float | None:
        """Return the score of `level`, NaN for a non-answer, or None if it is neither."""
        if (score := self._score_by_label.get(normalize_label(level))) is not None:
            return score
        if is_nonanswer(level):
            return np.nan
        number, words = (level, "") if isinstance(level, int | float) else split_label(level)
        if words and words in self._score_by_label:
            return self._score_by_label[words]
        if number is not None and self.scores[0] <= number <= self.scores[-1]:
            return number  # a table of centres holds means, which lie between the points
        return np.nan if number in NONANSWER_CODES else None


def _group_by_scale(scales: Mapping[Hashable, RatingScale]) -> list[list[Hashable]]:
    """Return the names of the columns that share their scores with another, in a list for each range of scores."""
    names_by_range: dict[tuple[int, int], list[Hashable]] = {}
    for name, scale in scales.items():
        names_by_range.setdefault((scale.scores[0], scale.scores[-1]), []).append(name)
    return [names for names in names_by_range.values() if len(names) > 1]


def center_scores(columns: Sequence[Column], scales: Mapping[Hashable, RatingScale]) -> list[Column]:
    """Shift each row's scores on a scale, so that their mean is its midpoint.

    With the midpoint in place of 0, a table of centres holds valid scores, which a second shift does not change.
    """
    column_by_name = {column.name: column for column in columns}
    if not (groups := _group_by_scale(scales)):
        raise InputError(
            "center_ratings needs two or more rating columns on one scale. Declare them, as in "
            "types={'Q2_*': 'rating'} or --types 'Q2_*=rating'."
        )
    for names in groups:
        scores = np.array([column_by_name[name].values for name in names])
        counts = np.maximum(np.count_nonzero(scores == scores, axis=0), 1)
        # One division of exact integers gives equal values to rows that differ by a constant.
        centered = (scores * counts - np.nansum(scores, axis=0)) / counts
        centered += (scales[names[0]].scores[0] + scales[names[0]].scores[-1]) / 2
        column_by_name |= {name: replace(column_by_name[name], values=row) for name, row in zip(names, centered)}
    return list(column_by_name.values())


def label_scores(columns: Sequence[Column], scales: Mapping[Hashable, RatingScale]) -> list[Column]:
    return [scales[column.name].to_levels(column) if column.name in scales else column for column in columns]


def count_straight_liners(columns: Sequence[Column], scales: Mapping[Hashable, RatingScale]) -> int | None:
    """Count the rows that give one score to every answered item of each long battery. None if there is no such one."""
    column_by_name = {column.name: column for column in columns}
    batteries = [names for names in _group_by_scale(scales) if len(names) >= _MIN_STRAIGHT_LINE_LENGTH]
    if not batteries:
        return None
    has_variation: Array = np.zeros(len(columns[0].values), bool)
    has_enough_answers = has_variation.copy()
    for names in batteries:
        scores = np.array([column_by_name[name].values for name in names])
        has_variation |= np.fmax.reduce(scores) > np.fmin.reduce(scores)
        has_enough_answers |= np.count_nonzero(scores == scores, axis=0) >= _MIN_STRAIGHT_LINE_LENGTH
    return int(np.count_nonzero(has_enough_answers & ~has_variation))
