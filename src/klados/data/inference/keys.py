"""Distinguish a numeric or text key from a variable, by its name and its values.

Keys are assigned, so they are distinct and follow the row order. Measurements tie by chance: n draws from a span of s
integers have about n² / 2s ties. A sorted quantity therefore either has ties, or is too sparse to look assigned.
"""

import re
from collections.abc import Hashable
from functools import lru_cache

import numpy as np

from klados.runtime.arrays import Array

MAX_SCALE_LENGTH = 12  # an id with no more values may be a category, as party_id is
_MIN_ROW_COUNT = 20  # below which a variable may be distinct and consecutive by chance
_MIN_EXPECTED_TIES = 7  # whose absence has a probability under 0.001
_YEARS = range(1800, 2101)

_ENTITY_WORDS = "respondent|participant|subject|case|record|interview|user|customer|client|patient|household|person"
_ID_NAME = re.compile(
    r"(?i:|_*(id|uuid|guid|row|index|fid|key)_*|row[._ ]?(names?|index)|unnamed: 0|__index_level_\d+__"
    r"|id[._ ].*|.*[._ ]id_?|serial|no\.|#|n°"
    rf"|({_ENTITY_WORDS})([._ ]?(id|no\.?|nr|num|number))?"
    r"|(resp|response|hh|cust|subj|sample|site|plot|row|object|geo|session|student|employee|member|order|item|poly"
    r"|[fpsu])id)"
    r"|.*[a-z](I[Dd]|Number)|(?i:seqn|.*[._ ](number|nr))"
)
_GROUP_ID_NAME = re.compile(
    rf"(?i)({_ENTITY_WORDS}|study|site|plot|school|country|firm|company|station|store)[._ ]?(id|code)"
)
_CODE_NAME = re.compile(
    r"(?i)(?!.* of )((.*[^a-z])?((zip|post|postal|bar)?code|cod|codigo|código|zip|insee|plz|isbn|iso\d?|sku)|.*fips.*"
    r"|.*fip|.*(コード|番号|代码|代碼|编号|編號|编码|코드|번호)|(.*\W)?код(\W.*)?)\d*"
)
_WEAK_KEY_NAME = re.compile(r"(?i).*(id|no|nr|num|key|code|cd|index|idx|_|_i)\d*|(id|cod).*")
_QUANTITY_NAME = re.compile(
    r"(?i)(.*[^a-z])?(age|depth|time|days?|weeks?|months?|years?|dose|distance|height|length|size|weight"
    r"|income|salary|wage|price|cost|amount|paid|revenue|sales|population|score|value)([^a-z].*)?"
)
_FINAL_NUMBER = re.compile(r"[1-9]\d*$")
PHONE_NAME = re.compile(r"(?i)(.*[^a-z])?(tel|(tele)?phone|mobile|fax)([._ ]?(no|number))?")


def is_id_name(name: Hashable) -> bool:
    """Whether a name is like `id`, `site_id`, `respondent` or `row_names`."""
    return isinstance(name, str) and any(map(_ID_NAME.fullmatch, {name.strip(), name.strip(" .:")}))


def is_code_name(name: Hashable) -> bool:
    """Whether a name says that the column's digits are a label, as `zip` and `phone` do, and not an amount."""
    # The numbered columns of a wide table, such as `OTU_17` and `OTU_18`, share one cached result.
    return _match_code_name(_FINAL_NUMBER.sub("1", str(name)))


@lru_cache
def _match_code_name(name: str) -> bool:
    return is_id_name(name) or any(pattern.fullmatch(name) for pattern in (_CODE_NAME, PHONE_NAME))


def has_weak_key_name(name: Hashable) -> bool:
    """Whether a name may be a key's, as `CNTY_` and `NEIGNO` are, or a quantity's, as `acid` and `price_index` are."""
    return _WEAK_KEY_NAME.fullmatch(str(name)) is not None and not is_quantity_name(name)


def is_quantity_name(name: Hashable) -> bool:
    return _QUANTITY_NAME.fullmatch(str(name)) is not None


def is_repeated_key(name: Hashable, values: Array, is_text: bool) -> bool:
    """Whether repeated `values` under a key's name label groups of rows, and are not coded categories."""
    distinct = np.unique(values)
    has_id_suffix = str(name).lower().rstrip("_.").endswith("id")
    if len(distinct) < 2:
        return False
    if not (has_id_suffix or _CODE_NAME.fullmatch(str(name))):  # such as job_number, or child_number
        return not is_text and len(distinct) > MAX_SCALE_LENGTH and distinct[0] >= 1000
    is_group_name = _GROUP_ID_NAME.fullmatch(str(name)) is not None
    if has_id_suffix:
        return is_group_name or count_blocks(values) > 2 or len(distinct) > MAX_SCALE_LENGTH
    # Repeated text codes are categories like any other, but the size of a numeric code means nothing.
    is_numbered_name = str(name)[-1].isdecimal()  # such as CODE1, CODE2, which may name any variables
    return not (is_text or is_numbered_name) and (is_group_name or distinct[-1] > MAX_SCALE_LENGTH)


def count_blocks(values: Array) -> int:
    """Return the number of distinct values if the rows of each are consecutive, and else 0."""
    block_count = int(np.count_nonzero(np.diff(values))) + 1
    return block_count if block_count == len(np.unique(values)) else 0


def is_block_counter(integers: Array) -> bool:
    """Whether `integers` give many blocks of consecutive rows the numbers 1, 2, 3, ..."""
    return count_blocks(integers) >= _MIN_ROW_COUNT and is_counter(np.unique(integers))


def is_improbably_distinct(integers: Array) -> bool:
    """Whether `integers` have no ties, where measurements that lie so densely would have many."""
    ordered = np.sort(integers).astype(np.float64)
    if len(ordered) < _MIN_ROW_COUNT or not np.diff(ordered).all():
        return False
    window = _MIN_ROW_COUNT // 4  # over which the local density is estimated
    expected_ties = np.sum(window / (ordered[window:] - ordered[:-window])) / 2
    return bool(expected_ties >= _MIN_EXPECTED_TIES or np.ptp(ordered) < 2 * len(ordered))


def is_increasing(values: Array) -> bool:
    return bool(np.all(values[1:] > values[:-1]))


def is_counter(integers: Array) -> bool:
    """Whether `integers` rise by 1 from most rows to the next, and are not years."""
    if len(integers) < _MIN_ROW_COUNT or not is_increasing(integers) or is_year_range(integers):
        return False
    return bool(np.mean(np.diff(integers) == 1) >= 0.75)


def is_year_range(integers: Array) -> bool:
    return int(integers.max()) in _YEARS
