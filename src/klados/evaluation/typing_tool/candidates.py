"""Encode the input columns as features. No label is read here, so all folds of a cross-validation share the result.

A candidate's terms hold a basis in place of points, and so map its column to features. Multiplying a basis by the
fitted coefficients gives the points. Features are centred, so that 0 points is the contribution of an average row.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from klados.core.disclosure import MIN_GROUP_SIZE
from klados.data.column import Column
from klados.data.columns import Columns
from klados.data.derived_columns import MultiSelectEncoding
from klados.data.roles import Roles
from klados.data.schema import Schema
from klados.data.table import Table
from klados.evaluation.typing_tool.scorecard import POINTS_PER_LOGIT, Scorecard, Term, read_numbers
from klados.runtime.arrays import Array

_MIN_LEVEL_SIZE = 2  # a level of one row would disclose that row's value
_MAX_LISTED_LEVELS = 100
_MAX_SCALE_LENGTH = 20  # an ordinal column with more levels than this, all numbers, is a quantity
_MIN_LOG_SKEWNESS = 1
_MIN_DEVIATION = 1e-150
_SLOPE_DIGITS = 5


class Candidate(NamedTuple):
    """An input column. A multi-select column has an item in `columns` and `terms` for each option, and others one."""

    name: Hashable
    columns: list[Column]
    terms: list[Term]

    @property
    def feature_count(self) -> int:
        return sum(term.points.shape[1] for term in self.terms)

    def compute_features(self) -> Array:
        return np.hstack([term.compute_points(column) for term, column in zip(self.terms, self.columns)])


def list_candidates(table: Table, weights: Array) -> list[Candidate]:
    """Return the input columns of `table` that vary, in order."""
    candidates: dict[Hashable, Candidate] = {}
    for name, column in zip(table.roles.get_source_names(table.names), table.columns):
        is_option = name != column.name
        if is_option and np.count_nonzero(column.to_presence()) < _MIN_LEVEL_SIZE:
            continue
        column = column.as_kind("numeric") if _is_quantity(column) else column
        if column.levels is None:
            term = _create_numeric_term(read_numbers(column), weights)
        else:
            column, listed_count = _move_listed_levels_first(column.order_as_declared())
            term = _create_categorical_term(column, listed_count, weights)
        if term is not None:
            candidate = candidates.setdefault(name, Candidate(name, [], []))
            candidate.columns.append(column)
            candidate.terms.append(term)
    return list(candidates.values())


def _is_quantity(column: Column) -> bool:
    levels = column.levels or ()
    is_long_scale = column.kind == "ordinal" and len(levels) > _MAX_SCALE_LENGTH
    return is_long_scale and all(isinstance(level, int | float) for level in levels)


def _move_listed_levels_first(column: Column) -> tuple[Column, int]:
    """Return `column` with its listed levels first, and their number. A scale or a flag lists all its levels."""
    levels = column.levels or ()
    if column.kind == "ordinal" or column.is_boolean:
        return column, len(levels)
    counts = np.bincount(column.values, minlength=len(levels) + 1)[1:]
    most_frequent = np.argsort(-counts, kind="stable")[:_MAX_LISTED_LEVELS]
    listed = [levels[index] for index in sorted(most_frequent) if counts[index] >= _MIN_LEVEL_SIZE]
    return column.recode_levels(listed), len(listed)


def _create_categorical_term(column: Column, listed_count: int, weights: Array) -> Term | None:
    level_weights = np.bincount(column.values, weights, listed_count + 1)[1 : listed_count + 1]
    has_missing_feature = int(np.count_nonzero(column.values == 0)) >= MIN_GROUP_SIZE
    if not level_weights.any() or np.count_nonzero(level_weights) + has_missing_feature < 2:
        return None
    shares = level_weights / level_weights.sum()
    basis = np.eye(listed_count) - shares
    if column.kind == "ordinal" and np.count_nonzero(shares) > 2:  # a trend, towards which the levels are shrunk
        ranks = basis @ np.arange(listed_count)
        basis = np.column_stack([basis, ranks / np.sqrt(shares @ ranks**2)])
    return Term(_add_missing_row(basis, has_missing_feature))


def _create_numeric_term(values: Array, weights: Array) -> Term | None:
    is_known = ~np.isnan(values)
    known, known_weights = values[is_known], weights[is_known]
    if len(known) < MIN_GROUP_SIZE or known.min() == known.max():
        return None
    mean, deviation = _compute_moments(known, known_weights)
    if deviation < _MIN_DEVIATION:
        return None
    deviations, log_offset = [deviation], None
    skewness = np.average(((known - mean) / deviation) ** 3, weights=known_weights)
    if known.min() >= 0 and skewness > _MIN_LOG_SKEWNESS and len(np.unique(known)) > 2:
        log_offset = 10.0 ** (math.floor(math.log10(np.median(known[known > 0]))) - 1)
        deviations.append(_compute_moments(np.log(known + log_offset), known_weights)[1])
    basis = _add_missing_row(np.diag(1 / np.array(deviations)), len(values) - len(known) >= MIN_GROUP_SIZE)
    return Term(basis, round(mean, _count_decimals(deviation, 1)), log_offset)


def _compute_moments(values: Array, weights: Array) -> tuple[float, float]:
    """Return the mean and the standard deviation."""
    mean = float(np.average(values, weights=weights))
    return mean, math.sqrt(np.average((values - mean) ** 2, weights=weights))


def _count_decimals(magnitude: float, digit_count: int) -> int:
    """Return the argument of `round` that keeps `digit_count` significant digits of `magnitude`."""
    return digit_count - 1 - math.floor(math.log10(magnitude or 1))


def _add_missing_row(basis: Array, has_missing_feature: bool) -> Array:
    padded = np.pad(basis, [(1, 0), (int(has_missing_feature), 0)])
    padded[0, 0] = has_missing_feature
    return padded


def build_schema(table: Table, candidates: Sequence[Candidate]) -> Schema:
    """Return the schema of `candidates`, which has nothing about the other columns of `table`."""
    columns = [column for candidate in candidates for column in candidate.columns]
    names = {candidate.name for candidate in candidates}

    def select_entries[T](mapping: Mapping[Hashable, T]) -> dict[Hashable, T]:
        return {name: value for name, value in mapping.items() if name in names}

    derivations, column_names = select_entries(table.roles.derivations), {column.name for column in columns}
    for name, derivation in derivations.items():
        if isinstance(derivation, MultiSelectEncoding):
            indicators = zip(derivation.options, derivation.get_indicator_names(name))
            options = tuple(option for option, indicator in indicators if indicator in column_names)
            derivations[name] = replace(derivation, options=options)
    roles = Roles({}, derivations, select_entries(table.roles.titles), select_entries(table.roles.missing_codes))
    input_columns = table.input_columns and replace(
        table.input_columns, columns=Columns([column for column in table.input_columns.columns if column.name in names])
    )
    return Schema.from_table(replace(table, columns=Columns(columns), roles=roles, input_columns=input_columns))


def build_scorecard(table: Table, candidates: Sequence[Candidate], coefficients: Sequence[Array]) -> Scorecard:
    """Return the rounded scorecard. `coefficients` has the row of intercepts, and then a block for each candidate."""
    intercepts, *blocks = (block * POINTS_PER_LOGIT for block in coefficients)
    bases = [term for candidate in candidates for term in candidate.terms]
    term_blocks = np.split(np.vstack(blocks), np.cumsum([term.points.shape[1] for term in bases])[:-1])
    terms = [_round_points(replace(term, points=term.points @ block)) for term, block in zip(bases, term_blocks)]
    return Scorecard(build_schema(table, candidates).resolve_limits(), terms, intercepts[0].round() + 0.0)


def _round_points(term: Term) -> Term:
    """Round the points to integers, and the slopes to `_SLOPE_DIGITS` significant digits."""
    points = term.points.round()
    if term.center is not None:
        for index, slopes in enumerate(term.points[1:].tolist(), 1):
            decimal_count = _count_decimals(max(map(abs, slopes)), _SLOPE_DIGITS)
            points[index] = [round(slope, decimal_count) for slope in slopes]
    return replace(term, points=points + 0.0)  # the sum turns −0 into 0
