"""Patterns for numbers, dates and missing values, valid in both Python's `re` and polars."""

import re

MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", "#N/A", "<NA>", "NaT")

ERROR_VALUES = "#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"
FULL_WIDTH_CHARACTERS = dict(zip("０１２３４５６７８９．，－＋％", "0123456789.,-+%"))

_FLAG = "[bcdefnprsuz]{1,3}"  # Eurostat's letters after a number: p for provisional, e for estimated, ...
# These may be valid categories in a text column, but not among numbers or dates.
NO_VALUE_MARK = (
    r"(?i)^([.…–—-]{1,3}|\.[a-z]|#(div/0|null|num|value|ref|spill|calc)!|#name\?"
    r"|:( ?[a-z]{1,3})?|\(x\)|\[[a-z]{1,3}\]|\*{2,5})$"
)
NO_VALUE = (
    rf"{NO_VALUE_MARK}|^(na|n/a|n\.a\.|nan|null|none|missing|nd|n\.d\.|s/o"
    r"|unknown|no data|not (known|available|applicable|recorded|reported))$"
)

GROUPING = " \u00a0\u202f'’"
CURRENCY = "(?:[A-Z]{1,2}\\$|[$¢£¤¥฿\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|kr\\.?|zł|Kč|Rs\\.?)"
_UNIT = "(?:%|‰|°[CF]?|[kmµ]g|[kcmµ]m|[kc]?m[²³]|m[lL]|km/h|ha|lbs?|min|ppm|kWh)"
_SPACE = "[ \u00a0\u202f]?"


def _build_number_pattern(decimal_mark: str, grouping_mark: str) -> str:
    thousands = "|".join(f"[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}})+" for marks in (grouping_mark, GROUPING))
    lakhs = f"[1-9][0-9]?(?:[{grouping_mark}][0-9]{{2}})+[{grouping_mark}][0-9]{{3}}"
    digits = f"(?:(?:{thousands}|{lakhs}|[0-9]+)(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    return (
        f"^(?P<opening>\\()?(?P<sign>[+±−–-])?(?:(?P<prefix>{CURRENCY}){_SPACE}(?P<inner_sign>[−-])?)?"
        f"(?P<digits>{digits}|[iI]nf(?:inity)?)"
        f"(?:{_SPACE}(?P<suffix>{CURRENCY}|{_UNIT}))?(?P<closing>[)-])?(?: (?P<flag>{_FLAG})|\\*{{1,3}})?$"
    )


NUMBER = {".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}  # by decimal mark
BOUND_MARKS = r"^[<>≤≥]=? ?|\+$"  # as in <0.1 and 250,000+

DATE_LIKE = (
    r"^([0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}"
    r"|[0-9]{1,2}[ -][A-Za-z]{3,9}[ -][0-9]{2,4}"
    r"|[A-Za-z]{3,9} [0-9]{1,2}, [0-9]{4})([ T]|$)"
)

_POINT_NUMBER, _COMMA_NUMBER = re.compile(NUMBER["."]), re.compile(NUMBER[","])
_DATE = re.compile(DATE_LIKE + r"([0-9]{1,2}[:.][0-9]{2}[^,;|\t]*)?$")  # with or without a time of day
_NO_VALUE = re.compile(NO_VALUE)
_TO_ASCII = str.maketrans(FULL_WIDTH_CHARACTERS)


def is_number(cell: str) -> bool:
    text = cell.strip() if cell.isascii() else cell.strip().translate(_TO_ASCII)
    return bool(_POINT_NUMBER.match(text) or _COMMA_NUMBER.match(text))


def is_value(cell: str) -> bool:
    """Whether `cell` is a number or a date, and so unlikely to be a column name."""
    return is_number(cell) or _DATE.match(cell.strip()) is not None


def is_blank(cell: str) -> bool:
    """Whether a cell is empty, or could stand for a missing number."""
    text = cell.strip()
    return not text or text in MISSING or _NO_VALUE.match(text) is not None


def is_word(cell: str) -> bool:
    """Whether a cell is text, and neither a value nor a missing one."""
    return not is_blank(cell) and not is_value(cell)


def is_year(cell: str) -> bool:
    """Whether `cell` is a year, optionally followed by footnote asterisks."""
    digits = cell.rstrip("*")
    return len(digits) == 4 and digits.isdecimal() and 1800 <= int(digits) <= 2200
