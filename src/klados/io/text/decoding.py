"""Decode bytes to text."""

import io
import re
from itertools import islice
from typing import NamedTuple

lazy import chardet

from klados.errors import InputError

# Other single-byte code pages cannot be told from cp1252, so they need an explicit encoding.
_CANDIDATE_ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "cp1252", "cp932", "cp949", "gb18030", "big5"
_NON_ASCII_CELL = re.compile(r'[^,;|\t\r\n"]{0,20}[^\x00-\x7f][^,;|\t\r\n"]{0,20}')
_WESTERN_MOJIBAKE = re.compile(r"(?!(.)\1)[\xc0-\xff]{5,20}")  # no Western word has five accented letters in a row
_MAX_SAMPLE_LINES = 5000
_CODE_PAGES = "cp1250 (Central European), cp1251 (Cyrillic), cp1253 (Greek) or cp1256 (Arabic)"


class DecodedText(NamedTuple):
    """Text and its encoding. `notes` asks the user to check an encoding that was detected statistically."""

    text: str
    encoding: str
    notes: list[str]


def decode_text(data: bytes, encoding: str | None) -> DecodedText:
    """Decode `data` with `encoding`, or with the detected one if that is None."""
    name = encoding or ("utf-8" if data.isascii() else _detect_encoding(data))
    try:
        text = data.decode(name).strip("\ufeff\x1a\0")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"The file is not text in {name}: {error}. If it is text, name its --encoding.") from None
    if "\0" in text:
        raise InputError(f"The file is not text in {name}. If it is text, name its --encoding, such as utf-16-le.")
    if encoding or name.startswith("utf") or text.isascii():
        return DecodedText(text, name, [])
    if match := _WESTERN_MOJIBAKE.search(text):
        raise InputError(f"Read as {name}, the file holds {match[0]!r}. Name its --encoding, such as {_CODE_PAGES}.")
    cells = (match[0].strip() for match in _NON_ASCII_CELL.finditer(text))
    example = next((cell for cell in cells if not cell.isascii()), None)
    if example is None:  # the only non-ASCII characters are whitespace, such as no-break spaces
        return DecodedText(text, name, [])
    return DecodedText(
        text,
        name,
        [f"Decoded as {name}, giving {example!r}. If that is garbled, name the --encoding, such as cp1250 or cp1252"],
    )


def _detect_encoding(data: bytes) -> str:
    sample = data if b"\0" in data else _extract_words(data)  # UTF-16 cannot be split into lines as bytes
    detection = chardet.detect(
        sample, max_bytes=len(sample), include_encodings=_CANDIDATE_ENCODINGS, compat_names=False
    )
    return detection["encoding"] or "utf-8"


def _extract_words(data: bytes) -> bytes:
    """Return the distinct non-ASCII cells. Numbers and repeated levels mislead a detector that was trained on prose."""
    lines = islice((line for line in io.BytesIO(data) if not line.isascii()), _MAX_SAMPLE_LINES)
    return b" ".join(
        dict.fromkeys(cell for line in lines for cell in re.split(rb'[,;\t\r\n"]', line) if not cell.isascii())
    )
