"""Parse the text of a survey answer: its number, and whether it is a non-answer."""

import re
import unicodedata

NONRESPONSE_LABEL = re.compile(
    r"(?i)\W*(don.?t know|do not know|dk|refus\w*|no answer|not (applicable|asked|answered|stated|ascertained|sure)"
    r"|n/?a|iap|inap\w*|missing|unknown|prefer not|can.?t choose|skipped|wei(ß|ss) nicht|keine angabe|verweigert"
    r"|ne sai[st] pas|nsp|sans réponse|no sabe|no contesta|ns/n[cr]|não sabe|non sa|weet niet)\b.*"
)
# These may be a level of a nominal column, but are no point of a scale.
_OFF_SCALE_LABEL = re.compile(
    r"(no (opinion|response)|unsure|can.?t say|cannot say|(does not|doesn.t) apply|rather not|declined?|not relevant"
    r"|n\.a|never heard|(have not|haven.t) (heard|used)|(it )?depends)\b.*|.*\(n/a\)"
)
_LEADING_NUMBER = re.compile(r"[(\[]?([-+]?\d+)(?:\.0+)?(?:[)\]]?$|(?:[)\].:=]\s*|\s*[-–=:]\s*|\s+)(?![\d\s])(.+))")
_TRAILING_NUMBER = re.compile(r"(\D+?)\s*(?:\(([-+]?\d+)\)|[-–=:]?\s(\d+))")


def normalize_label(label: object) -> str:
    """Return a key that ignores case, spacing and the form of apostrophes and minus signs."""
    text = unicodedata.normalize("NFKC", str(label)).casefold()
    return " ".join(text.replace("’", "'").replace("−", "-").split())


def split_label(label: object) -> tuple[int | None, str]:
    """Return the number and the normalized words of a label such as `5 - Very satisfied` or `Agree (4)`."""
    text = normalize_label(label)
    if match := _LEADING_NUMBER.fullmatch(text):
        return int(match[1]), (match[2] or "").strip("()")
    if match := _TRAILING_NUMBER.fullmatch(text):
        return int(match[2] or match[3]), match[1]
    return None, text


def is_nonanswer(label: object) -> bool:
    words = split_label(label)[1].removeprefix("i ").removeprefix("i'm ").removeprefix("would ")
    return bool(NONRESPONSE_LABEL.fullmatch(words) or _OFF_SCALE_LABEL.fullmatch(words))
