"""The display order of nominal levels whose text has one: the words of a scale, or bands such as `$10,000–$19,999`."""

import re
from collections.abc import Sequence

from klados.data.answer_labels import is_nonanswer, normalize_label
from klados.data.inference.scale_words import list_vocabularies

_MAX_LEVEL_COUNT = 40
_AMOUNT = re.compile(r"([1-9]\d{0,2}(?:[,. ]\d{3})+(?!\d)|\d+(?:[.,]\d+)?)\s?(k\b|m\b|million)?")
_GROUP_SEPARATOR = re.compile(r"[,. ](?=\d{3}(?!\d))")
_MINUS_SIGN = re.compile(r"-[$€£]?$")
_BELOW = re.compile(
    r"^(<|≤|less|under|below|up to|fewer|younger|moins|menos|unter|bis)|\bor (less|under|fewer|younger)"
)
_ABOVE = re.compile(r"^(>|more|over|above|greater|older|plus|más|über)")
_ZERO_LABELS = {"none", "no income", "nothing", "never"}
_TIME_UNITS = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}  # in days


def sort_by_meaning(levels: Sequence[object]) -> tuple[str, ...] | None:
    """Return `levels` from lowest to highest, with non-answers last, or None if their text has no order."""
    texts = [level for level in levels[: _MAX_LEVEL_COUNT + 1] if isinstance(level, str)]
    answers = [text for text in texts if not is_nonanswer(text)]
    if not 1 < len(answers) <= len(texts) == len(levels) <= _MAX_LEVEL_COUNT:
        return None
    words = list(map(normalize_label, answers))
    vocabulary = next(iter(list_vocabularies(tuple(words))), None)
    keys = [(vocabulary.get_rank(text) or 0, 0) if vocabulary else _locate_band(text) for text in words]
    key_by_answer = {answer: key for answer, key in zip(answers, keys) if key is not None}
    if len(key_by_answer) < len(answers):
        return None
    return (*sorted(answers, key=key_by_answer.__getitem__), *(text for text in texts if text not in key_by_answer))


def _locate_band(text: str) -> tuple[float, int] | None:
    """Return the first bound in `text`, and −1 or 1 if the band lies below or above it."""
    if text in _ZERO_LABELS:
        return 0, -1
    amounts = list(_AMOUNT.finditer(text))
    if not amounts or not (_BELOW.search(text) or _ABOVE.search(text) or re.match(r"(from |between |de )?\W*\d", text)):
        return None
    digits, suffix = amounts[0][1], amounts[0][2]
    if not digits.startswith("0"):
        digits = _GROUP_SEPARATOR.sub("", digits)
    bound = float(digits.replace(",", "."))
    if suffix is None and bound < 1000:  # as in 25-50k
        suffix = amounts[-1][2]
    bound *= {None: 1, "k": 1e3}.get(suffix, 1e6)
    if _MINUS_SIGN.search(text[: amounts[0].start()]):
        bound = -bound
    unit = re.search("|".join(_TIME_UNITS), text)
    return bound * (_TIME_UNITS[unit[0]] if unit else 1), -1 if _BELOW.search(text) else int(bool(_ABOVE.search(text)))
