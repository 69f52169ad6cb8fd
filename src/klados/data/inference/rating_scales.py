"""Find the scale of each rating column, and the columns that are ratings by default.

Each column first becomes a `_RatingItem`, with points from a file's codes, the numbers in its labels, a declared order,
or its words. An item that lacks a point then takes the scale of its battery.
"""

import math
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile, pairwise

import numpy as np

from klados.data.answer_labels import is_nonanswer, normalize_label, split_label
from klados.data.codebook import Codebook
from klados.data.column import Column, Level
from klados.data.inference.scale_words import Vocabulary, has_intensified_ends, list_vocabularies
from klados.data.ratings import NONANSWER_CODES, RatingScale
from klados.errors import InputError, format_list

MAX_POINT_COUNT = 11  # of an inferred scale
_MAX_DECLARED_POINT_COUNT = 101
_MAX_LEVEL_COUNT = 24  # points and non-answers
_MIN_POINT_COUNT = 3
_MIN_BATTERY_SIZE = 3
_OPEN_END = re.compile(r"(?i)or more|or above|and over|\d\s*\+")  # as in a number of children
_ITEM_SUFFIX = re.compile(r"(?<=\S)(\s*\[.*\]|[_.][^_.\s]+|(?<=\d)[a-z]|\d+|\s-\s.+)$")

type Points = tuple[int, ...]


@dataclass(frozen=True)
class _RatingItem:
    """The evidence of one column for its scale.

    Attributes:
        labels: The label, or "", of each known point. A point is a score, or with a `vocabulary` a rank.
        is_evident: Whether the words alone show that the column is a rating.
        has_codes: False if the points only count the labels from 1.
    """

    name: Hashable
    labels: Mapping[int, str]
    nonanswers: tuple[Level, ...] = ()
    vocabulary: Vocabulary | None = None
    is_evident: bool = False
    has_codes: bool = True

    @property
    def vocabulary_name(self) -> str | None:
        return None if self.vocabulary is None else self.vocabulary.name

    @cached_property
    def points(self) -> Points:
        """The known points, and those that they imply."""
        if self.vocabulary is not None:
            mirrored = [-rank for rank in self.labels] if self.vocabulary.poles else []
            return tuple(sorted({*self.labels, *mirrored}))
        low, high = min(self.labels), max(self.labels)
        return tuple(range(min(low, 1 if low >= 0 else -high), max(high, -low, 2 if low > 0 else 1) + 1))


def create_listed_scale(points: Sequence[Level]) -> RatingScale:
    """Return the scale of a user's `points`: increasing integers, or labels that score 1, 2, 3 and so on."""
    numbers, words = zip(*map(split_label, points)) if points else ((), ())
    if len(set(zip(numbers, words))) < max(len(points), 2):
        raise InputError(f"A rating scale needs two or more different points, not {list(points)!r}.")
    scores = [number for number in numbers if number is not None]
    if len(scores) == len(points) and scores == sorted(set(scores)) and not any(words):
        return RatingScale(tuple(scores), ("",) * len(points))
    return RatingScale(tuple(range(1, len(points) + 1)), tuple(map(str, points)))


def fit_scales(columns: Sequence[Column], codebook: Codebook) -> dict[Hashable, RatingScale]:
    """Return the scales of columns that were declared ratings. Raise InputError if the order of one is unknown."""
    items = _collect_evidence(columns, codebook)
    return _share_scales([item or _reject_unordered_column(column) for column, item in zip(columns, items)])


def infer_scales(columns: Sequence[Column], codebook: Codebook) -> dict[Hashable, RatingScale]:
    """Return the scales of those `columns` that are ratings by their words, or by the labels of their ends.

    A file's "ordinal" measure is no evidence, since real files give it to languages and to reasons for refusal. But an
    ordinal column that holds a non-answer is scored too, since its ranks would put "Don't know" above every answer.
    """
    labelled = [
        column
        for column in columns
        if column.name in codebook.level_codes or 0 < len(column.levels or ()) <= _MAX_LEVEL_COUNT
    ]
    items = [item for item in _collect_evidence(labelled, codebook) if item and any(item.labels.values())]
    items = [item if item.vocabulary else _remove_off_scale_codes([item])[0] for item in items]
    evident_names = {item.vocabulary_name for item in items if item.is_evident} - {None}
    misranked_names = {column.name for column in labelled if _has_ranked_nonanswer(column)}

    def is_rating(item: _RatingItem) -> bool:
        if item.name in misranked_names:
            return True
        is_anchored = item.vocabulary is None and (has_anchors(item.labels) or _is_coded_bipolar(item))
        is_known = item.is_evident or item.vocabulary_name in evident_names or is_anchored
        return is_known and len(item.points) <= MAX_POINT_COUNT

    return _share_scales(list(filter(is_rating, items)))


def _has_ranked_nonanswer(column: Column) -> bool:
    if column.kind != "ordinal":
        return False
    answers = _select_answers(column, {})
    codes = [code for code, level in enumerate(column.levels or (), 1) if level not in answers]
    return bool(codes) and bool(np.isin(column.values, codes).any())


def _is_coded_bipolar(item: _RatingItem) -> bool:
    """Whether a file's codes order the labels between two extremes, such as `Definitely changing` and its opposite."""
    words = [split_label(label)[1] for label in item.labels.values()]
    return item.has_codes and len(words) == len(item.points) and has_intensified_ends(words)


def _reject_unordered_column(column: Column) -> _RatingItem:
    levels = column.to_categorical().levels or ()
    if column.levels is None or not levels:
        raise InputError(
            f"The {column.title} holds {format_list(levels) or 'no value'}, not the integers of a rating scale. "
            f"Leave it out, or give --types '{column.name}=numeric' (types= in Python)."
        )
    answers = [level for level in levels if not is_nonanswer(level)]
    raise InputError(
        f"The answers in {column.title} have no known order: {format_list(answers, MAX_POINT_COUNT)}. List them from "
        f"lowest to highest, as in types={{{column.name!r}: {{'rating': ['low', 'medium', 'high']}}}} or "
        f"--types '{column.name}=rating:low<medium<high'. If it is no rating, give it the type 'nominal'."
    )


def _collect_evidence(columns: Sequence[Column], codebook: Codebook) -> list[_RatingItem | None]:
    """Return what the values of each column show of its scale, or None if they have no known order."""
    codes = [codebook.level_codes.get(column.name, {}) for column in columns]
    answers = list(map(_select_distinct_answers, columns, codes))
    candidates = [
        list_vocabularies(tuple(split_label(level)[1] for level in levels)) if levels else [] for levels in answers
    ]
    # "Likely" and "Very likely" fit two vocabularies, of which the other columns decide.
    usage = Counter(vocabulary.name for vocabularies in candidates for vocabulary in vocabularies)
    vocabularies = [max(options, key=lambda option: usage[option.name], default=None) for options in candidates]
    return list(map(_collect_column_evidence, columns, codes, answers, vocabularies))


def _collect_column_evidence(
    column: Column, codes: Mapping[str, float], answers: Sequence[Level], vocabulary: Vocabulary | None
) -> _RatingItem | None:
    if column.levels is None:
        return _collect_numeric_evidence(column, codes)
    if not answers:
        return None
    numbers, words = zip(*map(split_label, answers))
    ranks = [vocabulary.get_rank(text) or 0 for text in words] if vocabulary else []
    all_answers = _select_answers(column, codes)
    nonanswers = tuple(level for level in column.declared_levels or column.levels if level not in all_answers)
    item = _RatingItem(column.name, {}, nonanswers, is_evident=len(ranks) >= _MIN_POINT_COUNT)
    is_coded = all(level in codes for level in answers)
    scores = (
        _validate_scores([codes[level] for level in answers]) if is_coded else _read_scores(numbers, _has_order(column))
    )
    if scores and _is_monotonic([rank for _, rank in sorted(zip(scores, ranks))]):
        labels = [str(level) if text else "" for level, text in zip(answers, words)]
        if len(words) % 2 and "neither" in words[-1].split():  # a midpoint that was coded after the two sides
            labels.insert(len(labels) // 2, labels.pop())
        return replace(item, labels=dict(sorted(zip(scores, labels))))
    if vocabulary is not None:
        return replace(item, labels=dict(zip(ranks, map(str, answers))), vocabulary=vocabulary)
    return replace(item, labels=dict(enumerate(map(str, answers), 1)), has_codes=False) if _has_order(column) else None


def _has_order(column: Column) -> bool:
    return column.kind == "ordinal" or column.declared_levels is not None


def _collect_numeric_evidence(column: Column, codes: Mapping[str, float]) -> _RatingItem | None:
    """`codes` are those of the value labels, if some of the column's numbers have one."""
    values = column.to_categorical().levels or ()
    labels = {code: label for label, code in codes.items() if not math.isnan(code) and not is_nonanswer(label)}
    nonanswers = tuple(code for label, code in codes.items() if is_nonanswer(label))
    scores = _validate_scores([value for value in {*values, *labels} if value not in nonanswers])
    if column.values.dtype.kind not in "iuf" or not scores:
        return None
    points = {score: labels.get(score, "") for score in sorted(scores)}
    return _RatingItem(column.name, points, nonanswers)


def _select_answers(column: Column, codes: Mapping[str, float]) -> list[Level]:
    """Return the levels other than non-answers. In a declared order, "Not sure" at the centre is the midpoint."""
    levels = column.declared_levels or column.levels or ()
    answers = [level for level in levels if not is_nonanswer(level) and not math.isnan(codes.get(level, 0))]
    if _has_order(column) and len(answers) > 1:
        span = levels[levels.index(answers[0]) : levels.index(answers[-1]) + 1]
        if len(span) == len(answers) + 1 and len(span) % 2 and span[len(span) // 2] not in answers:
            return list(span)
    return answers


def _select_distinct_answers(column: Column, codes: Mapping[str, float]) -> list[Level]:
    """Without codes or a declared order, labels that differ only in case or spacing are one point."""
    answers = _select_answers(column, codes)
    return answers if codes or _has_order(column) else list({normalize_label(text): text for text in answers}.values())


def _read_scores(numbers: Sequence[int | None], has_order: bool) -> list[int] | None:
    """Return the numbers in a column's labels. In a declared order, the labelled ends continue the others' count."""
    known_numbers = [number for number in numbers if number is not None]
    if len(known_numbers) == len(numbers):
        return _validate_scores(known_numbers)
    offsets = {number - index for index, number in enumerate(numbers) if number is not None}
    if has_order and len(known_numbers) > 1 and len(offsets) == 1:
        return [index + min(offsets) for index in range(len(numbers))]
    return None


def _validate_scores(numbers: Sequence[Level]) -> list[int] | None:
    """Return `numbers` as integers, or None unless they are distinct integers in a short range."""
    if not all(isinstance(number, int | float) and float(number).is_integer() for number in numbers):
        return None
    is_short = all(abs(number) < _MAX_DECLARED_POINT_COUNT or number in NONANSWER_CODES for number in numbers)
    return list(map(int, numbers)) if is_short and len(set(numbers)) == len(numbers) else None


def _is_monotonic(ranks: Sequence[int]) -> bool:
    return list(ranks) in (sorted(ranks), sorted(ranks, reverse=True))


def has_anchors(labels: Mapping[int, str]) -> bool:
    """Whether both ends of a scale from 0 or 1, or about 0, have labels, and some points between have none."""
    low, high = min(labels), max(labels)
    is_scale = low in (0, 1, -high) and _MIN_POINT_COUNT <= high - low < MAX_POINT_COUNT
    is_scale &= not _OPEN_END.search(labels[high])
    return is_scale and bool(labels[low] and labels[high]) and not all(labels.values())


def _share_scales(all_items: Sequence[_RatingItem]) -> dict[Hashable, RatingScale]:
    """Return the scale of each item. A battery is the columns with one stem in their names, or all the others."""
    stems = {item.name: _ITEM_SUFFIX.sub("", str(item.name), count=1) for item in all_items}
    stem_counts = Counter(stems.values())
    batteries: dict[tuple[str | None, str | None], list[_RatingItem]] = {}
    for item in all_items:
        stem = stems[item.name] if stem_counts[stems[item.name]] > 1 else None
        batteries.setdefault((stem, item.vocabulary_name), []).append(item)
    scales: dict[Hashable, RatingScale] = {}
    for (stem, vocabulary_name), battery in batteries.items():
        if vocabulary_name is None:
            battery = _remove_off_scale_codes(battery)
            scales |= _share_labels([item for item in battery if all(item.labels.values())])
        items = [item for item in battery if item.name not in scales]
        points = _select_shared_points(Counter(item.points for item in items), has_stem=stem is not None)
        labelled_items = _select_distinct_labels(items)
        scales |= {item.name: _build_scale(item, points, labelled_items) for item in items}
    return {item.name: scales[item.name] for item in all_items}


def _select_distinct_labels(items: Sequence[_RatingItem]) -> list[_RatingItem]:
    """Return the first item with each set of labels, so that a long battery is not compared pair by pair."""
    first_items: dict[tuple[tuple[int, str], ...], _RatingItem] = {}
    for item in items:
        first_items.setdefault(tuple(item.labels.items()), item)
    return list(first_items.values())


def _share_labels(items: Sequence[_RatingItem]) -> dict[Hashable, RatingScale]:
    """Return the scales of items whose points all have labels: each takes the longest scale that continues its own."""
    scales, labelled_items = {}, _select_distinct_labels(items)
    for item in items:
        labels = max((other.labels for other in labelled_items if _continues_labels(other, item)), key=len)
        points = replace(item, labels=labels).points if min(labels) >= 0 else tuple(labels)
        scales[item.name] = RatingScale(points, tuple(labels.get(point, "") for point in points), item.nonanswers)
    return scales


def _continues_labels(other: _RatingItem, item: _RatingItem) -> bool:
    if item.has_codes:
        return item.labels.items() <= other.labels.items()
    texts, other_texts = list(item.labels.values()), list(other.labels.values())
    return any(other_texts[start : start + len(texts)] == texts for start in range(len(other_texts)))


def _remove_off_scale_codes(battery: Sequence[_RatingItem]) -> list[_RatingItem]:
    """Return the items without the codes, such as 9 or −1, that lie apart from the battery's other numbers."""
    usage = Counter(score for item in battery for score in item.labels)
    common_scores = {score for score, count in usage.items() if 2 * count >= len(battery)}
    items = []
    for item in battery:
        scores = sorted(item.labels)
        high_codes = _find_high_codes(scores, common_scores)
        scores = [score for score in scores if score not in high_codes]
        is_symmetric = -scores[-1] in usage or (0 in usage and scores[-1] <= _MIN_POINT_COUNT)
        floor = -_MIN_POINT_COUNT - max(scores[-1] - _MIN_POINT_COUNT, 0) if is_symmetric else 0
        scores = list(dropwhile(lambda score: score < floor and score in NONANSWER_CODES, scores)) or scores  # noqa: B023
        removed_labels = [label for score, label in item.labels.items() if label and score not in scores]
        labels = {score: item.labels[score] for score in scores}
        items.append(replace(item, labels=labels, nonanswers=(*item.nonanswers, *removed_labels)))
    return items


def _find_high_codes(scores: Sequence[int], common_scores: set[int]) -> Sequence[int]:
    """Return the last of the sorted `scores` that are all codes, and follow scores that the battery does not use."""
    for index, (previous, score) in enumerate(pairwise(scores), 1):
        skipped_scores = set(range(previous + 1, min(score, previous + MAX_POINT_COUNT)))
        is_apart = 0 < previous <= MAX_POINT_COUNT and bool(skipped_scores - common_scores)
        if is_apart and NONANSWER_CODES.issuperset(scores[index:]):
            return scores[index:]
    return []


def _select_shared_points(item_counts: Mapping[Points, int], has_stem: bool) -> dict[Points, Points]:
    """Map the points of each item to those of its scale: its own, or the smallest superset that it may belong to."""
    shared: dict[Points, Points] = {}
    for points in sorted(item_counts, key=lambda points: (-len(points), points)):
        superset = min((other for other in shared.values() if set(points) < set(other)), key=len, default=points)
        missing_count, item_count = len(superset) - len(points), item_counts[points]
        is_item_of_superset = (
            (len(points) <= _MIN_POINT_COUNT and item_count < item_counts[superset])
            or (missing_count == 1 and (has_stem or item_count < _MIN_BATTERY_SIZE))
            or (missing_count == 2 and item_count == 1 < item_counts[superset])
        )  # fmt: skip
        shared[points] = superset if is_item_of_superset else points
    return shared


def _build_scale(
    item: _RatingItem, shared_points: Mapping[Points, Points], battery: Sequence[_RatingItem]
) -> RatingScale:
    """A point that `item` lacks takes its label from an item with the same labels, or from the opposite point."""
    points, labels = shared_points[item.points], dict(item.labels)
    for other in battery if item.vocabulary or any(labels.values()) else ():
        has_same_labels = item.labels.items() & other.labels.items() == {
            (point, label) for point, label in item.labels.items() if point in other.labels
        }
        if shared_points[other.points] == points and (item.vocabulary or has_same_labels):
            labels = {**other.labels, **labels}
    if (vocabulary := item.vocabulary) is None:
        return RatingScale(points, tuple(labels.get(point, "") for point in points), item.nonanswers)
    texts = [labels.get(rank) or vocabulary.mirror_label(split_label(labels[-rank])[1]) for rank in points]
    return RatingScale(tuple(range(1, len(points) + 1)), tuple(texts), item.nonanswers)
