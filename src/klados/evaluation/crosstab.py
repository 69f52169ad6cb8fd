"""The crosstab of variables by clusters: one row per level or numeric column, with each cluster's share or mean."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from klados.core.summary import format_distinct_values
from klados.data.column import restore_from_floats
from klados.data.derived_columns import CheckboxEncoding, MultiSelectEncoding
from klados.data.ratings import RatingScale
from klados.data.schema import Schema
from klados.evaluation import significance
from klados.evaluation.batteries import split_stems
from klados.evaluation.sums import ClusterSums, LevelCounts
from klados.runtime.arrays import Array

MISSING, TICKED, NOT_TICKED = "missing", "ticked", "not ticked"
EFFECT_THRESHOLDS = 0.2, 0.5, 0.8  # of the three shades: Cohen's small, medium and large
ABOVE_COLORS, BELOW_COLORS = ("#fde3d0", "#f9bd94", "#f2935c"), ("#dbe9f6", "#aecfe9", "#7fb1d9")
_MAX_DISTINCTIVE_ROWS = 6
_FREQUENCY_WORD_PATTERN = re.compile("often|never|always|sometimes|rarely|seldom", re.IGNORECASE)
_ITEM_NUMBER_PATTERN = re.compile(r"(\d+|(?<=[\d_])[A-Za-z])$")  # as in Q2_1 or Q41a
_MIN_SHARE_DIFFERENCE, _MIN_STANDARDIZED_DIFFERENCE = 0.05, 0.1
_MIN_BOX_SCALE_LENGTH = 4  # on a shorter scale, the top and bottom boxes would overlap
_MIN_DOUBLED_SHARE = 0.02  # 1% against 0% is no finding
_MAX_DECIMALS_DIFFERENCE = 1  # columns whose precisions differ by more have different units


class RatingRows(NamedTuple):
    """The distribution of a rating: a row for each point in scale order, and for the top-2 and bottom-2 boxes.

    The top box is at the positive end, which has the lowest scores if `scale.is_descending`.
    """

    scale: RatingScale
    points: list[CrosstabRow]
    top_box: CrosstabRow | None
    bottom_box: CrosstabRow | None


class CrosstabRow(NamedTuple):
    """One level of a categorical column, or one numeric column.

    Attributes:
        column: The name of the column.
        heading: The display name of the column.
        level: The level as text, or None for a numeric column.
        values: The share or mean in each cluster, followed by the overall value.
        v_tests: The v-test of each cluster against the overall value.
        deviation: The standard deviation over all rows.
        is_illustrative: Whether the column was not used in clustering.
        dtype: The dtype of a numeric column, whose means may be dates.
        decimals: The precision of a mean. None for a share, a time, or an extreme scale.
        stem: The text that the column shares with the rest of its battery, or empty.
        item: `heading` without `stem`.
        rating: The distribution behind the mean of a rating.
        is_single_row: For each of `values`, whether exactly one row has the level. None for a numeric column.
    """

    column: Hashable
    heading: str
    level: str | None
    values: Array
    v_tests: Array
    deviation: float
    is_illustrative: bool
    dtype: str = "float64"
    decimals: int | None = None
    stem: str = ""
    item: str = ""
    rating: RatingRows | None = None
    is_single_row: Array | None = None

    @property
    def is_significant(self) -> Array:
        """Whether each cluster differs from the overall value at the 5% level."""
        is_significant: Array = abs(self.v_tests) > significance.CRITICAL_Z
        return is_significant

    @property
    def polarity(self) -> int:
        """−1 for the mean of a rating whose lowest score is its positive end, and otherwise 1."""
        return -1 if self.rating is not None and self.rating.scale.is_descending else 1

    def has_single_row(self, cluster: int = -1) -> bool:
        """Whether the level is that of one row of `cluster`, or by default of one row of the whole table."""
        return self.is_single_row is not None and bool(self.is_single_row[cluster])

    def format_values(self) -> list[str]:
        """Format `values` as percentages, numbers or dates."""
        if self.level is not None:
            return ["" if np.isnan(share) else f"{share:.0%}" for share in self.values]
        means = restore_from_floats(self.values, self.dtype)
        if means.dtype.kind != "f":
            is_in_days = self.deviation > 10 * 86_400 or not self.deviation
            return format_distinct_values(means.astype(f"{means.dtype.kind}8[{'D' if is_in_days else 's'}]"))
        if self.decimals is None:
            return format_distinct_values(means, 4)
        separator = "," if (abs(means) >= 10_000).any() else ""
        return ["" if np.isnan(mean) else f"{mean:z{separator}.{self.decimals}f}" for mean in means]

    def compute_effect_sizes(self) -> Array:
        """Return each cluster's difference from the overall value: in standard deviations, or as Cohen's h."""
        values = self.values / (self.deviation or np.inf) if self.level is None else 2 * np.arcsin(np.sqrt(self.values))
        effects: Array = np.nan_to_num(values[:-1] - values[-1])
        return effects

    def get_shade_colors(self) -> list[str | None]:
        """Return each cluster's colour by effect size: orange above the overall value, and blue below it.

        For a rating's mean, above is towards its positive end. A difference that is not significant, or is below the
        first of `EFFECT_THRESHOLDS`, has None.
        """
        effects = self.polarity * self.compute_effect_sizes()
        shade_levels = np.searchsorted(EFFECT_THRESHOLDS, abs(effects), "right") * self.is_significant
        return [
            (ABOVE_COLORS if effect > 0 else BELOW_COLORS)[shade_level - 1] if shade_level else None
            for effect, shade_level in zip(effects, shade_levels)
        ]

    def has_large_effect(self, cluster: int) -> bool:
        """Return True if the difference between `cluster` and the overall value is large enough to report."""
        value, overall = self.values[cluster], self.values[-1]
        if self.level is None:
            return bool(abs(value - overall) >= _MIN_STANDARDIZED_DIFFERENCE * self.deviation)
        is_doubled = value >= max(2 * overall, _MIN_DOUBLED_SHARE)
        return bool(abs(value - overall) >= _MIN_SHARE_DIFFERENCE or is_doubled)

    def format_direction(self, cluster: int) -> str:
        """Return how the mean of `cluster` differs from the overall one: by a rating's end label, if it has one."""
        is_above = bool(self.v_tests[cluster] > 0)
        if self.rating is None or not any((scale := self.rating.scale).end_labels):
            return "higher" if is_above else "lower"
        is_high_end = self._refers_to_high_end(scale, cluster)
        return f'{"closer to" if is_high_end == is_above else "further from"} "{scale.end_labels[is_high_end]}"'

    def _refers_to_high_end(self, scale: RatingScale, cluster: int) -> bool:
        """Whether the sentence on `cluster` refers to the high end of `scale`, and not to the low one."""
        is_above = bool(self.v_tests[cluster] > 0)
        near_label, far_label = reversed(scale.end_labels) if is_above else scale.end_labels
        # "Closer to" would be misread as absolute if the mean lies in the other half of the scale.
        is_in_near_half = (2 * self.values[cluster] > scale.scores[0] + scale.scores[-1]) == is_above
        return is_above if not far_label or (near_label and is_in_near_half) else not is_above

    def format_comparison(self, cluster: int) -> str:
        """Return the value of `cluster` beside the overall one. A rating adds the box at the end that it refers to."""
        texts = self.format_values()
        comparison = f"{texts[cluster]}, against {texts[-1]} overall"
        if self.rating is None:
            return comparison
        scores = self.rating.scale.scores
        comparison = f"{texts[cluster]} on {scores[0]} to {scores[-1]}, against {texts[-1]} overall"
        is_top = self._refers_to_high_end(self.rating.scale, cluster) != self.rating.scale.is_descending
        if (box := self.rating.top_box if is_top else self.rating.bottom_box) is None:
            return comparison
        shares = box.format_values()
        return f"{comparison}; {shares[cluster]} answer {box.level}, against {shares[-1]}"

    def format_sentence(self, cluster: int, has_stem: bool = True) -> str:
        subject, comparison = self.heading if has_stem else self.item, self.format_comparison(cluster)
        if self.level is None:
            return f"{subject} is {self.format_direction(cluster)}: mean {comparison}"
        # Quote frequency words, to avoid "more often never".
        level = f'"{self.level}"' if _FREQUENCY_WORD_PATTERN.search(self.level) else self.level
        return f"{subject} is {'more' if self.v_tests[cluster] > 0 else 'less'} often {level}: {comparison}"


class Crosstab(NamedTuple):
    """The rows of the clustered columns in table order, followed by those of the illustrative columns."""

    clusters: Sequence[object]
    sizes: Array
    shares: Array
    rows: list[CrosstabRow]

    @classmethod
    def from_sums(
        cls,
        clusters: Sequence[object],
        schema: Schema,
        sums: ClusterSums,
        skip_missing: bool,
        illustrative: Collection[Hashable] = (),
    ) -> Crosstab:
        illustrative_names, source_names = set(illustrative), schema.roles.get_source_names(schema.names)
        rows: list[CrosstabRow] = []
        mean_tests = significance.compute_mean_v_tests(sums.numbers)
        for is_illustrative in False, True:
            indices = [j for j, name in enumerate(schema.names) if (name in illustrative_names) == is_illustrative]
            for j, template in zip(indices, _build_row_templates(schema, source_names, indices, is_illustrative)):
                if j in sums.counts:
                    rows += _build_level_rows(template, schema, source_names[j], j, sums, skip_missing)
                else:
                    rows.append(_build_mean_row(template, schema, j, sums, mean_tests[j][0]))
        return cls(clusters, sums.sizes, sums.weights / sums.weights.sum(), list(_unify_precision(rows)))

    def find_distinctive_rows(self, cluster: int, is_illustrative: bool | None = None) -> list[CrosstabRow]:
        """Return the rows that most distinguish `cluster`, strongest first. `is_illustrative` is an optional filter."""
        rows = [row for row in self.rows if is_illustrative in (None, row.is_illustrative)]
        rows = [row for row in rows if abs(row.v_tests[cluster]) > significance.CRITICAL_Z]
        rows = [row for row in rows if row.v_tests[cluster] < 0 or not row.has_single_row(cluster)]
        # In a large table, 100% against 98% is significant but too small to report.
        rows = [row for row in rows if row.has_large_effect(cluster)] or rows
        # One level is under-represented mostly because another is over-represented, so prefer the latter.
        overrepresented_columns = {row.column for row in rows if row.v_tests[cluster] > 0}
        rows = [row for row in rows if row.v_tests[cluster] > 0 or row.column not in overrepresented_columns]
        return sorted(rows, key=lambda row: -abs(row.v_tests[cluster]))[:_MAX_DISTINCTIVE_ROWS]

    @staticmethod
    def group_by_stem(rows: Iterable[CrosstabRow]) -> dict[str, list[CrosstabRow]]:
        """Return `rows` by their stem, in order of first appearance, so that each stem is shown once."""
        rows_by_stem: dict[str, list[CrosstabRow]] = {}
        for row in rows:
            rows_by_stem.setdefault(row.stem, []).append(row)
        return rows_by_stem


def format_cluster_heading(cluster: object) -> str:
    """Return the name of `cluster`, or "Cluster n" if it is a number."""
    return cluster if isinstance(cluster, str) else f"Cluster {cluster}"


def _build_row_templates(
    schema: Schema, source_names: Sequence[Hashable], indices: Sequence[int], is_illustrative: bool
) -> Iterator[CrosstabRow]:
    """Yield a row without values for each of the columns `indices`, with its heading, stem and item."""
    roles, texts = schema.roles, []
    for j in indices:
        # The name of a multi-select column's indicator is that column's name, followed by the option.
        option = str(schema.names[j]).removeprefix(str(source_names[j]))
        texts.append(roles.get_question_text(source_names[j]) + option)
    for j, (stem, item) in zip(indices, split_stems(texts)):
        name, heading = schema.names[j], roles.format_heading(schema.names[j])
        item = heading if not stem else f"{item} [{name}]" if name in roles.titles else item
        yield CrosstabRow(name, heading, None, np.empty(0), np.empty(0), 0.0, is_illustrative, stem=stem, item=item)


def _build_level_rows(
    template: CrosstabRow,
    schema: Schema,
    source_name: Hashable,
    column_index: int,
    sums: ClusterSums,
    skip_missing: bool,
) -> list[CrosstabRow]:
    """Return the rows of a categorical column's observed levels. The missing level is last."""
    counts, levels = sums.counts[column_index], schema.levels[column_index] or ()
    is_checkbox = isinstance(schema.roles.derivations.get(source_name), CheckboxEncoding | MultiSelectEncoding)
    texts = [MISSING, *((TICKED if level else NOT_TICKED) if is_checkbox else str(level) for level in levels)]
    codes = [code for code in [*range(1, len(texts)), *([] if skip_missing else [0])] if counts[:, code].any()]
    observed_counts = LevelCounts(counts[:, codes], sums.variance_counts[column_index][:, codes])
    return _build_share_rows(template, [texts[code] for code in codes], observed_counts)


def _build_share_rows(template: CrosstabRow, levels: Sequence[str], counts: LevelCounts) -> list[CrosstabRow]:
    with_total = np.vstack([counts.weights, counts.weights.sum(axis=0)])
    with np.errstate(invalid="ignore"):
        shares = with_total / with_total.sum(axis=1, keepdims=True)
    all_v_tests, _ = significance.compute_level_v_tests(*counts)
    # The squared sum of the weights equals the sum of their squares only for one row.
    variances = np.vstack([counts.variance_weights, counts.variance_weights.sum(axis=0)])
    are_single = (with_total > 0) & np.isclose(np.square(with_total), variances, rtol=1e-9, atol=0)
    deviations = np.sqrt(shares[-1] * (1 - shares[-1]))
    return [
        template._replace(level=level, values=values, v_tests=v_tests, deviation=deviation, is_single_row=is_single)
        for level, values, v_tests, deviation, is_single in zip(
            levels, shares.T, all_v_tests.T, deviations, are_single.T
        )
    ]


def _build_mean_row(
    template: CrosstabRow, schema: Schema, column_index: int, sums: ClusterSums, v_tests: Array
) -> CrosstabRow:
    statistics, scale = sums.numbers[column_index], schema.roles.derivations.get(template.column)
    moments, overall, deviation = statistics.moments, statistics.overall, float(statistics.overall.deviation)
    row = template._replace(
        values=np.where(np.append(moments.weight, overall.weight) > 0, np.append(moments.mean, overall.mean), np.nan),
        v_tests=v_tests,
        deviation=deviation,
        dtype=schema.dtypes[column_index] or "float64",
        decimals=max(0, 1 - int(np.floor(np.log10(deviation)))) if 1e-4 < deviation < 1e15 else None,  # two digits
    )
    if not isinstance(scale, RatingScale):
        return row
    rating = _build_rating_rows(template, scale, sums.rating_counts.get(column_index))
    return row._replace(decimals=2 if scale.scores[-1] - scale.scores[0] < 9 else 1, rating=rating)


def _build_rating_rows(template: CrosstabRow, scale: RatingScale, counts: LevelCounts | None) -> RatingRows:
    """Return the distribution on `scale`, which is empty without `counts`."""
    if counts is None:
        return RatingRows(scale, [], None, None)
    points = _build_share_rows(template, list(map(scale.format_point, range(len(scale.scores)))), counts)
    if len(points) < _MIN_BOX_SCALE_LENGTH:
        return RatingRows(scale, points, None, None)

    texts = [f'"{label}"' if label else str(score) for score, label in zip(scale.scores, scale.labels)]
    high, low, middle = slice(-2, None), slice(2), slice(2, -2)
    top, bottom = (low, high) if scale.is_descending else (high, low)
    box_counts = LevelCounts(
        *(np.column_stack([table[:, box].sum(axis=1) for box in (top, bottom, middle)]) for table in counts)
    )
    top_box, bottom_box = _build_share_rows(template, [" or ".join(texts[top]), " or ".join(texts[bottom])], box_counts)
    return RatingRows(scale, points, top_box, bottom_box)


def _unify_precision(rows: Iterable[CrosstabRow]) -> Iterator[CrosstabRow]:
    """Give the means of a battery the same decimals. Adjacent columns that are numbered like Q2_1 are one too."""
    for _, group in groupby(rows, lambda row: row.stem or _ITEM_NUMBER_PATTERN.sub("", str(row.column))):
        battery = list(group)
        if decimals := [row.decimals for row in battery if row.decimals is not None]:
            shared = min(max(decimals), min(decimals) + _MAX_DECIMALS_DIFFERENCE)
            battery = [
                row if row.decimals is None else row._replace(decimals=max(shared, row.decimals)) for row in battery
            ]
        yield from battery
