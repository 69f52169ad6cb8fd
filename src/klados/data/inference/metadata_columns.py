"""Rules that detect identifiers, timestamps and other metadata columns, which are excluded from a clustering.

`RULES` lists them in order of precedence. Rules on the distinctness of a column's values inspect only its head, the
first 10,000 rows, so that in-memory and partitioned tables get the same result.
"""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from klados.data.adapters.sources import Source
from klados.data.column import Column
from klados.data.derived_columns import is_multi_select
from klados.data.inference import keys
from klados.data.roles import SURVEY_WEIGHT
from klados.errors import InputError
from klados.runtime.arrays import Array

# In fewer rows than these, an ordinary column is often all distinct, or consecutive, by chance.
_MIN_NAME_COUNT = 5
_MIN_ROW_NUMBER_COUNT = 8
_MIN_UNIQUE_COUNT = 20
_MIN_DISTINCT_FRACTION = 0.95  # real lists of names hold a few duplicates
_MAX_DELETED_FRACTION = 0.5  # of a range of row numbers
_MIN_LOCALITY_COUNT = 50  # fewer towns or countries may be a category
_MAX_CODE_LEVEL_COUNT = 100
_MATCH_SAMPLE_SIZE = 50
_MEAN_WEIGHT_TOLERANCE = 0.05

_WEIGHT_NAME = re.compile(
    r"(?i)(\w*[._ ])?(weights?|wgts?|wght|wt|gewicht|poids|peso|pond\w*)([._ ]?\w*)?|\w*(wgt|wght|wt)(_\w+)?"
)
_SURVEY_WEIGHT_NAME = re.compile(r"(?i)(p|d|an|survey[._ ]?|sampling[._ ]?|design[._ ]?)weights?|pspwght|wtssall")
_NAME_HEADING = re.compile(r"(?i)(.*[\W_])?((first|last|sur|vor|nach)?name|(pr[eé])?nom|nombre|имя|фамилия)([\W_].*)?")
_LOCALITY_HEADING = re.compile(r"(?i)(area|place|town|city|county|district|country|state)(name|[._ ]?code)?|entity")
_IDENTIFIER_TITLE = re.compile(r"(?i)([\w-]+ ){1,3}(id|identifier|identification|codes?)( number)?")
_FIELDWORK_DATE_TITLE = re.compile(r"(?i).*\b(date|day) of (\w+ )?(interview|survey|call)|(interview|survey) date")
_PARADATA_TITLE = re.compile(
    r"(?i)(\S*\d\S*\s+)?(interviewer(.s (?!.*respondent).*| (id|number|code|name|age|gender|sex|rural or urban)\b.*)"
    r"|(length|duration|(start |end )?time) of (the )?interview\b.*|time interview (started|ended)"
    r"|interview (length|duration)\b.*)"
)
_SURVEY_WEIGHT_TITLE = re.compile(r"(?i).*\b(analysis|design|final|post-?stratification|sampl(e|ing)|survey)\b.*")
_DATE_NAME = re.compile(r"(?i)(.*[^a-z])?(date|datum|fecha)")
_COMMENT_NAME = re.compile(r"(?i).*(_TEXT|\[(other|comment)\]|open-ended response|\(please specify\))")
_OTHER_NAME = re.compile(r"(?i).+([._ ]|\d[a-z]?)(other|specify)")
_FLAG_NAME = re.compile(r"OBS_FLAG|.* \(flag\)")
_DEFAULT_NAME = re.compile(r"column_\d+")
_FOOTNOTE_MARKS = re.compile(r"[a-z]{1,2}(, ?[a-z]{1,2})*|\*+")
_TIMESTAMP_NAME = re.compile(
    r"(?i)time ?stamp|horodateur|zeitstempel|marca temporal"
    r"|date[ _]?submitted|submi(tted|ssion)[ _]?(at|on|date|time)|(start|completion) time"
)

_TIMESTAMP = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4},?[ T]\d{1,2}[:.]\d{2}.*")
_DATE = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d")
_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.\w+|\d{1,3}(\.\d{1,3}){3}|https?://\S+")
_WELL_KNOWN_TEXT = re.compile(r"(SRID=\d+;)?(MULTI)?(POINT|LINESTRING|POLYGON) ?[ZM]* ?\(.*", re.DOTALL)


@dataclass
class Candidate:
    """A column that may be metadata. Its values are read only when a rule needs them."""

    source: Source
    position: int

    @property
    def name(self) -> Hashable:
        return self.source.names[self.position]

    @cached_property
    def head(self) -> Column:
        return self.source.get_column_head(self.position)

    @cached_property
    def counts(self) -> dict[object, int]:
        """The frequency of each level in `head`. Empty unless the column is nominal."""
        if self.head.kind != "nominal":
            return {}
        counts = np.bincount(self.head.values)[1:].tolist()
        return {level: count for level, count in zip(self.head.levels or (), counts) if count}

    @cached_property
    def texts(self) -> list[str]:
        """The levels among the first rows, if they are all text."""
        texts = [level for level in self.counts if isinstance(level, str)]
        return texts if len(texts) == len(self.counts) else []

    def has_name_like(self, pattern: re.Pattern[str]) -> bool:
        return pattern.fullmatch(str(self.name)) is not None

    def has_title_like(self, pattern: re.Pattern[str]) -> bool:
        return pattern.fullmatch(self.source.codebook.titles.get(self.name, "")) is not None

    def has_majority_match(self, pattern: re.Pattern[str]) -> bool:
        texts = self.texts[:: len(self.texts) // _MATCH_SAMPLE_SIZE + 1]
        return 2 * sum(pattern.fullmatch(text) is not None for text in texts) > len(texts)

    def is_nearly_distinct(self, min_count: int = 1) -> bool:
        """Whether `head` has at least `min_count` non-missing values, nearly all of them distinct."""
        present_values = self.head.values[~self.head.is_missing()]
        distinct_count = len(self.counts) if self.head.levels is not None else len(np.unique(present_values))
        return len(present_values) >= min_count and distinct_count >= _MIN_DISTINCT_FRACTION * len(present_values)

    def get_integers(self) -> Array | None:
        """Return the non-missing values of `head` if they are all integers, and else None."""
        if self.head.levels is not None or self.head.values.dtype.kind not in "iuf":
            return None
        present_values = self.head.values[~self.head.is_missing()]
        is_integer = np.isfinite(present_values) & (present_values == np.rint(present_values))
        return present_values if len(present_values) and is_integer.all() else None


def is_geometry(column: Candidate) -> bool:
    """Geometries as objects, as bytes or hexadecimal text, or as well-known text."""
    first_level = next(iter(column.counts), None)
    is_encoded = "geom" in str(column.name).lower() and bool(column.counts) and column.is_nearly_distinct()
    return is_encoded or hasattr(first_level, "geom_type") or column.has_majority_match(_WELL_KNOWN_TEXT)


def is_address(column: Candidate) -> bool:
    """Email addresses, IP addresses, URLs or telephone numbers."""
    is_phone = column.has_name_like(keys.PHONE_NAME) and column.is_nearly_distinct(_MIN_NAME_COUNT)
    is_mail = str(column.name).lower() in ("email", "e-mail") and list(column.texts) == ["anonymous"]
    return is_phone or is_mail or column.has_majority_match(_ADDRESS)


def is_timestamp(column: Candidate) -> bool:
    """Dates with a time of day that differ from row to row, or anything under a name like `timestamp`."""
    values = column.head.values
    if values.dtype.kind != "M":
        return column.has_majority_match(_TIMESTAMP) or column.has_name_like(_TIMESTAMP_NAME)
    has_times = np.any(values > values.astype("M8[D]"))
    distinct_fraction = len(np.unique(values)) / max(int(np.count_nonzero(~np.isnat(values))), 1)
    return column.has_name_like(_TIMESTAMP_NAME) or bool(has_times and distinct_fraction > 0.5)


def is_fieldwork_date(column: Candidate) -> bool:
    """Any column under a variable label such as "Date of interview". Its values may be codes such as 62708."""
    return column.has_title_like(_FIELDWORK_DATE_TITLE)


def is_paradata(column: Candidate) -> bool:
    """A column whose variable label is about the interviewer or the interview's timing, and not the respondent."""
    return column.has_title_like(_PARADATA_TITLE)


def is_date_key(column: Candidate) -> bool:
    """A first column of distinct dates in order, which indexes the rows of a time series."""
    values = column.head.values
    is_date = values.dtype.kind == "M" or (column.head.levels is None and column.has_name_like(_DATE_NAME))
    if column.position > 0 or not is_date or len(values) < _MIN_NAME_COUNT:
        return False
    return keys.is_increasing(values) or keys.is_increasing(values[::-1])


def is_date_text(column: Candidate) -> bool:
    """Dates that a frame holds as text. As categories, two adjacent days would differ as much as any two."""
    return column.has_majority_match(_DATE)


def has_weight_name(name: Hashable) -> bool:
    return any(pattern.fullmatch(str(name)) for pattern in (_WEIGHT_NAME, _SURVEY_WEIGHT_NAME))


def is_survey_weight(column: Candidate) -> bool:
    """Positive numbers named like a weight, whose mean is 1 or whose name or title cannot be a body's weight."""
    if column.name in column.source.codebook.weight_columns:
        return True
    if not has_weight_name(column.name) or column.head.levels is not None or column.head.values.dtype.kind not in "iuf":
        return False
    weights = column.head.values[~column.head.is_missing()]
    if weights.min() < 0:
        return False
    is_declared = column.has_name_like(_SURVEY_WEIGHT_NAME) or column.has_title_like(_SURVEY_WEIGHT_TITLE)
    return is_declared or bool(abs(weights.mean() - 1) <= _MEAN_WEIGHT_TOLERANCE)


def is_flag(column: Candidate) -> bool:
    """The letters with which a statistical office qualifies its values, named so or unnamed beside a named column."""
    if column.has_name_like(_DEFAULT_NAME) and column.position > 0:
        has_named_neighbor = not Candidate(column.source, column.position - 1).has_name_like(_DEFAULT_NAME)
        return has_named_neighbor and column.has_majority_match(_FOOTNOTE_MARKS)
    return column.has_name_like(_FLAG_NAME)


def is_named_identifier(column: Candidate) -> bool:
    """Text or integers that are nearly all distinct, under a name like `id` or `postcode`.

    A key may repeat where it labels groups of rows, as `study_id` does.
    """
    if not keys.is_code_name(column.name):
        return False
    if column.texts:
        codes = column.head.values[~column.head.is_missing()]
        is_distinct = column.is_nearly_distinct() or len(column.texts) > _MAX_CODE_LEVEL_COUNT
        return is_distinct or keys.is_repeated_key(column.name, codes, is_text=True)
    if (numbers := column.get_integers()) is None:
        return False
    has_one_repeat = len(numbers) >= _MIN_NAME_COUNT and len(np.unique(numbers)) == len(numbers) - 1
    return has_one_repeat or column.is_nearly_distinct() or keys.is_repeated_key(column.name, numbers, is_text=False)


def has_identifier_title(column: Candidate) -> bool:
    """Many different values under a variable label such as "Respondent identification" or "City code"."""
    return column.has_title_like(_IDENTIFIER_TITLE) and len(np.unique(column.head.values)) >= _MIN_UNIQUE_COUNT


def is_assigned_number(column: Candidate) -> bool:
    """Integers that count the rows or, under a name that may be a key's, are too dense to be distinct by chance."""
    first_values = column.head.values[:_MIN_ROW_NUMBER_COUNT]
    has_key_name = keys.has_weak_key_name(column.name)
    if keys.is_quantity_name(column.name) or not (has_key_name or keys.is_increasing(first_values)):
        return False
    if (numbers := column.get_integers()) is None:
        return False
    return keys.is_counter(numbers) or (
        has_key_name and (keys.is_improbably_distinct(numbers) or keys.is_block_counter(numbers))
    )


def check_unambiguous(column: Candidate) -> None:
    """Raise InputError for a first column that is as distinct and as ordered as a key, though nothing else says so."""
    numbers = None if keys.is_quantity_name(column.name) else column.get_integers()
    if numbers is None or not keys.is_increasing(numbers) or keys.is_year_range(numbers):
        return
    is_regular_grid = len(np.unique(np.diff(numbers))) == 1  # such as depths or wavelengths
    if keys.is_improbably_distinct(numbers) and not is_regular_grid:
        raise InputError(
            f"The {column.head.title} is distinct and rising, so it may be a key or a sorted quantity. For a key, give "
            f"--id '{column.name}'. For a quantity, give --types '{column.name}=numeric' (id= or types= in Python)."
        )


def is_row_number(column: Candidate) -> bool:
    """A first column that numbers the rows from about 1, or from a number like 1001, though some were deleted."""
    if column.position > 0 or keys.is_quantity_name(column.name) or (numbers := column.get_integers()) is None:
        return False
    if len(numbers) < _MIN_ROW_NUMBER_COUNT or len(np.unique(numbers)) < len(numbers):
        return False
    all_values = column.source.get_column(0).values
    low, high = float(np.nanmin(all_values)), float(np.nanmax(all_values))
    is_year = 1800 <= low <= 2100
    has_counter_start = low >= 0 and not is_year and (low <= 3 or low % 100 == 1 or low % 1000 == 0)
    deleted_count = high - low + 1 - column.source.total_row_count
    is_increasing = bool(np.all(numbers[1:] > numbers[:-1]))
    # If unsorted, only a nearly complete range can be distinguished from a variable that happens to have no ties.
    max_deleted_count = (
        _MAX_DELETED_FRACTION if is_increasing else 1 - _MIN_DISTINCT_FRACTION
    ) * column.source.total_row_count
    return has_counter_start and deleted_count <= max(max_deleted_count, 1)


def is_free_text(column: Candidate) -> bool:
    """Comments: a survey tool's open-ended field, or phrases of which most occur once."""
    if column.has_name_like(_COMMENT_NAME):
        return bool(column.texts)
    if column.has_name_like(_OTHER_NAME) and len(column.texts) >= _MIN_UNIQUE_COUNT:
        return True
    unique_texts = [text for text in column.texts if column.counts[text] == 1]
    if len(unique_texts) < max(_MIN_NAME_COUNT, sum(column.counts.values()) / 3) or column.position == 0:
        return False
    word_count = sum(len(text.split()) for text in unique_texts)
    return word_count >= 4 * len(unique_texts) and not is_multi_select(column.texts)


def is_name(column: Candidate) -> bool:
    """Text on which few rows can match: nearly all distinct, or with many values that each belong to one row."""
    if not column.texts:
        return False
    unique_count = sum(count == 1 for count in column.counts.values())
    is_mostly_unique = unique_count >= _MIN_UNIQUE_COUNT and 2 * unique_count > sum(column.counts.values())
    # First names repeat, as does each name in a panel, so under `name` or `town` many levels are enough.
    has_many_names = any(
        column.has_name_like(heading) and len(column.counts) >= min_count
        for heading, min_count in [(_NAME_HEADING, _MIN_UNIQUE_COUNT), (_LOCALITY_HEADING, _MIN_LOCALITY_COUNT)]
    )
    is_name_like = is_mostly_unique or has_many_names or column.is_nearly_distinct(_MIN_NAME_COUNT)
    return is_name_like and not is_multi_select(column.texts)


def is_empty(column: Candidate) -> bool:
    """No value in any row."""
    return bool(column.head.is_missing().all() and column.source.get_column(column.position).is_missing().all())


class Rule(NamedTuple):
    reason: str
    predicate: Callable[[Candidate], bool]
    overrides_ambiguity: bool = True  # False if a numeric column with a typo could match


RULES = (
    Rule("empty", is_empty),
    Rule("geometry", is_geometry),
    Rule("address", is_address),
    Rule("time stamp", is_timestamp),
    Rule("time stamp", is_fieldwork_date),
    Rule("time stamp", is_date_key),
    Rule("time stamp", is_date_text, overrides_ambiguity=False),
    Rule("flag", is_flag),
    Rule(SURVEY_WEIGHT, is_survey_weight),
    Rule("identifier", is_named_identifier),
    Rule("identifier", has_identifier_title),
    Rule("about the interview", is_paradata),
    Rule("identifier", is_row_number),
    Rule("identifier", is_assigned_number),
    Rule("free text", is_free_text),
    Rule("identifier", is_name, overrides_ambiguity=False),
)
