"""Each input column of a scorecard as a workbook presents it: its rows of points, and the formulas that read a cell.

No formula contains a user's text. Text is compared with `EXACT` or `FIND`, which have no wildcards and respect case.
A question's *answer* is its input cell, or "" if that is missing. Its *states* are derived from the answer, one for
each term: a number, or the code of a row of points, with 0 for an unlisted level.
"""

import datetime as dt
import math
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from klados.core.summary import format_value
from klados.data.column import restore_from_floats
from klados.data.cover import CoverEncoding
from klados.data.derived_columns import UNCHECKED_WORDS, MultiSelectEncoding
from klados.data.ratings import RatingScale
from klados.data.schema import Schema, match_levels
from klados.errors import format_list
from klados.evaluation.typing_tool.scorecard import SECONDS_PER_DAY, Scorecard, Term
from klados.runtime.arrays import Array

FIRST_TABLE_ROW = 5  # on every sheet, the 1-based row below the title and the header
_EPOCH = dt.datetime(1899, 12, 30)  # day 0 of a spreadsheet
_UNIX_EPOCH_DAY = (dt.datetime(1970, 1, 1) - _EPOCH).days
_BLANK_LABEL = "(blank)"
_MAX_DISPLAYED_LEVELS = 15


class PointsRow(NamedTuple):
    question: str
    answer: object
    code: int | None
    points: Array


class LookupRow(NamedTuple):
    question: str
    key: object
    code: int | None = None


class SheetRows[Row]:
    """The rows of a table on the sheet `name`, which are collected before the sheet is written."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.rows: list[Row] = []

    def append_rows(self, rows: Iterable[Row]) -> range:
        """Append `rows`, and return their 1-based row numbers."""
        start = len(self.rows)
        self.rows += rows
        return range(FIRST_TABLE_ROW + start, FIRST_TABLE_ROW + len(self.rows))

    def format_range(self, column: str, rows: range) -> str:
        end = f":${column}${rows[-1]}" if len(rows) > 1 else ""
        return f"{self.name}!${column}${rows[0]}{end}"


class Question:
    """An input column. The constructor appends its rows to `points` and `lookup`.

    Attributes:
        hint: The accepted answers, in words.
        number_format: The format of the input cells.
        validation: XlsxWriter's options for the data validation of the input cells, if any.
    """

    hint: str
    number_format = "General"
    validation: dict[str, object] | None = None

    def __init__(
        self, scorecard: Scorecard, name: Hashable, points: SheetRows[PointsRow], lookup: SheetRows[LookupRow]
    ) -> None:
        schema = scorecard.schema
        indices = [index for index, source in enumerate(schema.roles.get_source_names(schema.names)) if source == name]
        self.name = str(name) if schema.has_column_names else f"Column {name}"
        self.title = schema.roles.titles.get(name, "")
        self.terms = [scorecard.terms[index] for index in indices]
        self._points, self._lookup = points, lookup
        self._missing_rows = self._append_keys((code, None) for code in schema.roles.missing_codes.get(name, ()))
        self._point_rows = [points.append_rows(rows) for rows in self._prepare_rows(schema, name, indices[0])]

    def _prepare_rows(self, schema: Schema, name: Hashable, index: int) -> list[list[PointsRow]]:
        """Read column `index` of `schema` into the attributes, and return the rows of points of each term."""
        raise NotImplementedError

    def _append_keys(self, keys: Iterable[tuple[object, int | None]]) -> range:
        return self._lookup.append_rows(LookupRow(self.name, key, code) for key, code in keys)

    def format_answer(self, cell: str) -> str:
        is_missing = f"LEN(TRIM({cell}))=0"
        if self._missing_rows:
            codes = self._lookup.format_range("B", self._missing_rows)
            is_missing = f"OR({is_missing},SUMPRODUCT(--EXACT({cell},{codes}))>0)"
        return f'IF({is_missing},"",{cell})'

    def format_states(self, cell: str, answer: str) -> list[str]:
        raise NotImplementedError

    def format_points(self, states: Sequence[str], column: str) -> list[str]:
        """Return each term's points for the cluster in `column` of the points sheet."""
        return [
            f"SUMIF({self._points.format_range('C', rows)},{state},{self._points.format_range(column, rows)})"
            for state, rows in zip(states, self._point_rows)
        ]

    def format_is_known(self, states: Sequence[str]) -> str:
        raise NotImplementedError

    def format_is_suspect(self, state: str) -> str | None:
        """Return the condition under which the user is asked to check the answer."""
        return None

    def format_is_invalid(self, state: str) -> str | None:
        """Return the condition under which `predict` would raise an error, so that the row gets no cluster."""
        return None


class NumericQuestion(Question):
    """Its state is a number, "" if it is missing, or "?" if it is other text."""

    def _prepare_rows(self, schema: Schema, name: Hashable, index: int) -> list[list[PointsRow]]:
        term, kind = self.terms[0], np.dtype(schema.dtypes[index]).kind
        assert term.center is not None
        self._origin = _UNIX_EPOCH_DAY if kind == "M" else 0
        self._rating_range = _get_rating_range(schema, name)
        self.hint = {"M": "A date", "m": "A duration, in days"}.get(kind, "A number")
        self.number_format = "yyyy-mm-dd" if kind == "M" else "General"
        if self._rating_range:
            low, high = self._rating_range
            self.hint += f", from {low} to {high} in the study"
            self.validation = {"validate": "decimal", "criteria": "between", "minimum": low, "maximum": high}
        center = format_value(term.center, 12)
        labels = [f"Per {'day' if kind in 'mM' else 'unit'} above {center}"]
        if kind == "M":
            date = restore_from_floats(np.array([term.center * SECONDS_PER_DAY]), "M8[us]")[0]
            labels = [f"Per day after {format_value(date)}"]
        if term.log_offset is not None:
            offset = format_value(term.log_offset)
            labels.append(f"Times LN((answer + {offset}) / ({center} + {offset}))")
        labelled_points = zip([*labels, _BLANK_LABEL], np.roll(term.points, -1, axis=0))
        return [[PointsRow(self.name, label, None, points) for label, points in labelled_points]]

    def format_states(self, cell: str, answer: str) -> list[str]:
        return [f'IF({answer}="","",IF(ISTEXT({answer}),IFERROR(VALUE({answer}),"?"),{answer}*1))']

    def format_points(self, states: Sequence[str], column: str) -> list[str]:
        (term,), (rows,) = self.terms, self._point_rows
        value = f"({states[0]}-{self._origin})" if self._origin else states[0]
        center, offset = repr(term.center).upper(), repr(term.log_offset).upper()
        factors = [f"({value}-({center}))", f"LN((MAX({value},0)+{offset})/({center}+{offset}))"]
        *slopes, blank = (self._points.format_range(column, range(row, row + 1)) for row in rows)
        return [f"IF(ISNUMBER({states[0]}),{'+'.join(map('{}*{}'.format, factors, slopes))},{blank})"]

    def format_is_known(self, states: Sequence[str]) -> str:
        return f"ISNUMBER({states[0]})"

    def format_is_suspect(self, state: str) -> str:
        if self._rating_range is None:
            return self.format_is_invalid(state)
        low, high = self._rating_range
        return f"IF(ISNUMBER({state}),OR({state}<{low},{state}>{high}),{self.format_is_invalid(state)})"

    def format_is_invalid(self, state: str) -> str:
        return f'{state}="?"'


class ScoredQuestion(NumericQuestion):
    """A rating or a cover value. Its state is the number that the column's derivation gives the answer."""

    def _prepare_rows(self, schema: Schema, name: Hashable, index: int) -> list[list[PointsRow]]:
        rows = super()._prepare_rows(schema, name, index)
        derivation = schema.roles.derivations[name]
        assert isinstance(derivation, RatingScale | CoverEncoding)
        numbers = derivation.list_known_values()
        self._missing_keys = self._append_keys((key, None) for key, number in numbers.items() if number is None)
        self._keys = self._append_keys((key, number) for key, number in numbers.items() if number is not None)
        self._blank_state = '""' if isinstance(derivation, RatingScale) else "0"
        self._takes_amounts = derivation == CoverEncoding(is_coded=False)
        self.number_format = "General" if self._takes_amounts else "@"  # so that a typed + stays text
        if isinstance(derivation, RatingScale):
            self.hint = f"A label or a score, from {derivation.format_range()}"
        else:
            self.hint = f"{'An amount' if self._takes_amounts else 'A Braun-Blanquet code'}, or blank if absent"
        return rows

    def format_states(self, cell: str, answer: str) -> list[str]:
        state = f'IFERROR(IF(VALUE({answer})<0,"?",VALUE({answer})),"?")' if self._takes_amounts else '"?"'
        for rows, has_numbers in (self._missing_keys, False), (self._keys, True):
            if rows:
                matches = f"EXACT(LOWER(TRIM({answer})),LOWER({self._lookup.format_range('B', rows)}))"
                number = f"SUMPRODUCT({matches}*{self._lookup.format_range('C', rows)})" if has_numbers else '""'
                state = f"IF(SUMPRODUCT(--{matches})>0,{number},{state})"
        return [f'IF({answer}="",{self._blank_state},{state})']


class CategoricalQuestion(Question):
    """The listed levels have the codes 1 to n, and a missing value has n + 1."""

    def _prepare_rows(self, schema: Schema, name: Hashable, index: int) -> list[list[PointsRow]]:
        points = self.terms[0].points
        self._levels = levels = (schema.levels[index] or ())[: len(points) - 1]
        self._is_ordinal = schema.kinds[index] == "ordinal"
        texts = dict.fromkeys(text for level in levels for text in _list_texts(level))
        numbers = dict.fromkeys(number for level in levels if (number := _parse_number(level)) is not None)
        serials = [(_to_serial(level), code) for code, level in enumerate(levels, 1) if _is_time(level)]
        self._text_rows = self._append_keys(self._resolve_keys(texts))
        self._number_rows = self._append_keys([*self._resolve_keys(numbers), *serials])
        labels = [str(level).upper() if isinstance(level, bool) else level for level in levels]
        quoted_labels = [f'"{label}"' if "," in str(label) else label for label in labels]
        self.hint = f"One of: {format_list(quoted_labels, _MAX_DISPLAYED_LEVELS)}"
        if any(isinstance(level, str) for level in levels):
            self.number_format = "@"  # so that a typed 007, 1-2 or =a stays text
        start = FIRST_TABLE_ROW + len(self._points.rows)
        self.validation = {
            "validate": "list",
            "source": f"={self._points.format_range('B', range(start, start + len(levels)))}",
        }
        answers = enumerate(zip([*labels, _BLANK_LABEL], np.roll(points, -1, axis=0)), 1)
        return [[PointsRow(self.name, answer, code, answer_points) for code, (answer, answer_points) in answers]]

    def _resolve_keys(self, keys: Iterable[Hashable]) -> list[tuple[object, int]]:
        """Return each of `keys` that `predict` matches with a listed level, and that level's code."""
        code_by_level = {level: code for code, level in enumerate(self._levels, 1)}
        keys = tuple(keys)
        normalized = tuple(unicodedata.normalize("NFC", key) if isinstance(key, str) else key for key in keys)
        matches = zip(keys, match_levels(normalized, self._levels))
        return [(key, code_by_level[level]) for key, level in matches if level in code_by_level]

    def format_states(self, cell: str, answer: str) -> list[str]:
        boolean_codes = dict(self._resolve_keys([True, False]))
        boolean_code = f"IF({cell},{boolean_codes.get(True, 0)},{boolean_codes.get(False, 0)})"
        text_code = self._format_lookup(f"EXACT({answer},{{}})", self._text_rows)
        if all(type(level) in (int, float) for level in self._levels):
            text_code = f"IFERROR({self._format_lookup(f'(VALUE({answer})={{}})', self._number_rows)},0)"
        number_code = self._format_lookup(f"({answer}={{}})", self._number_rows)
        code = f"IF(ISLOGICAL({cell}),{boolean_code},IF(ISTEXT({answer}),{text_code},{number_code}))"
        return [f'IF({answer}="",{len(self._levels) + 1},{code})']

    def _format_lookup(self, comparison: str, rows: range) -> str:
        """Return the code of the key in `rows` for which `comparison`, with the keys in place of {}, is true."""
        if not rows:
            return "0"
        keys, codes = (self._lookup.format_range(column, rows) for column in "BC")
        return f"SUMPRODUCT({comparison.format(keys)}*{codes})"

    def format_is_known(self, states: Sequence[str]) -> str:
        return f"AND({states[0]}>0,{states[0]}<={len(self._levels)})"

    def format_is_suspect(self, state: str) -> str:
        return f"{state}=0"

    def format_is_invalid(self, state: str) -> str | None:
        return self.format_is_suspect(state) if self._is_ordinal else None


class CheckboxQuestion(Question):
    """Each state is 1 for checked, and 0 for unchecked."""

    hint = "Yes, 1 or x if ticked. No, 0 or blank if not"

    def _prepare_rows(self, schema: Schema, name: Hashable, index: int) -> list[list[PointsRow]]:
        return [self._list_rows(self.terms[0], "Not ticked", "Ticked")]

    def _list_rows(self, term: Term, *labels: str) -> list[PointsRow]:
        return [PointsRow(self.name, label, code, term.points[code + 1]) for code, label in enumerate(labels)]

    def format_states(self, cell: str, answer: str) -> list[str]:
        words = ",".join(f'"{word}"' for word in ["", *sorted(UNCHECKED_WORDS)])
        return [f"IF(ISLOGICAL({cell}),{cell}*1,1-SUMPRODUCT(--EXACT(LOWER(TRIM({answer})),{{{words}}})))"]

    def format_is_known(self, states: Sequence[str]) -> str:
        return f"SUM({states[0]}:{states[-1]})>0"


class MultiSelectQuestion(CheckboxQuestion):
    """A list of options in one cell, with a checkbox's state for each option."""

    number_format = "@"

    def _prepare_rows(self, schema: Schema, name: Hashable, index: int) -> list[list[PointsRow]]:
        encoding = schema.roles.derivations[name]
        assert isinstance(encoding, MultiSelectEncoding)
        self._separator, options = encoding.separator, encoding.options
        self._option_rows = self._append_keys((option, None) for option in options)
        self.hint = f'Any of these, separated by "{self._separator}": {format_list(options, _MAX_DISPLAYED_LEVELS)}'
        return [
            self._list_rows(term, f"{option}: not chosen", f"{option}: chosen")
            for term, option in zip(self.terms, options)
        ]

    def format_states(self, cell: str, answer: str) -> list[str]:
        separator = f'"{self._separator}"'
        items = f'SUBSTITUTE(SUBSTITUTE(TRIM({answer})," "&{separator},{separator}),{separator}&" ",{separator})'
        options = (self._lookup.format_range("B", range(row, row + 1)) for row in self._option_rows)
        return [
            f"IF(ISNUMBER(FIND({separator}&TRIM({option})&{separator},{separator}&{items}&{separator})),1,0)"
            for option in options
        ]


def build_questions(scorecard: Scorecard, points: SheetRows[PointsRow], lookup: SheetRows[LookupRow]) -> list[Question]:
    """Return the question of each input column, and append their rows to `points` and `lookup`."""
    types = {"numeric": NumericQuestion, "tick box": CheckboxQuestion, "multiple": MultiSelectQuestion}
    types |= {"rating": ScoredQuestion, "cover": ScoredQuestion}
    return [
        types.get(kind, CategoricalQuestion)(scorecard, name, points, lookup)
        for name, kind in scorecard.schema.get_input_kinds().items()
    ]


def _get_rating_range(schema: Schema, name: Hashable) -> tuple[int, int] | None:
    """Return the ends of the scale, if the fitted column `name` held small non-negative integers."""
    limits = schema.value_limits
    if limits is None or name not in limits.index_by_name:
        return None
    record = limits.records.get()[limits.index_by_name[name]]
    return (int(record["min_rating"]), int(record["max_rating"])) if np.isfinite(record["min_rating"]) else None


def _list_texts(level: object) -> list[str]:
    """Return the texts that may stand for `level` in a cell."""
    text = str(level)
    return [text, unicodedata.normalize("NFD", text)] if isinstance(level, str) else [text, text.upper(), text.lower()]


def _parse_number(level: object) -> float | None:
    with suppress(ValueError):
        if isinstance(level, str | int | float) and math.isfinite(number := float(level)):
            return number
    return None


def _is_time(level: object) -> bool:
    return isinstance(level, dt.date | dt.timedelta)


def _to_serial(level: object) -> float:
    """Return a date or a duration as the number of days that a spreadsheet stores."""
    if not isinstance(level, dt.timedelta):
        level = dt.datetime.fromisoformat(str(level)).replace(tzinfo=None) - _EPOCH
    return level / dt.timedelta(days=1)
