"""The settings of an SPSS or Stata file that pyreadstat neither reads nor writes.

A .sav header names its weight variable by a slot number. Each variable record is one slot of 8 bytes, so text takes
several. Numeric variables take one each, in their order, which identifies them without the records of long names.
"""

import mmap
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

type FileBytes = bytes | mmap.mmap

_LAYOUT_CODE_OFFSET, _WEIGHT_SLOT_OFFSET, _HEADER_LENGTH = 64, 76, 176  # bytes
_VARIABLE_RECORD_TYPE, _VARIABLE_RECORD_LENGTH = 2, 32
_EXTENSION_RECORD_TYPE, _ATTRIBUTE_SUBTYPES = 7, (17, 18)  # these hold text such as `age:Source('census'\n)`
_ATTRIBUTE_NAME = re.compile(rb"([^:/()\n]+)\('")
_CHARACTERISTICS = re.compile(rb"(?s)<characteristics>(.*?)</characteristics><data>")
_CHARACTERISTIC = re.compile(rb"(?s)<ch>.*?</ch>")
_NOTE_NAME = re.compile(rb"\0note\d+\0")


def find_weight_variable(data: FileBytes, numeric_names: Sequence[str]) -> str | None:
    """Return the variable that a .sav is weighted by. `numeric_names` are all its numeric variables, in order."""
    (weight_slot,) = struct.unpack_from(f"{_get_byte_order(data)}i", data, _WEIGHT_SLOT_OFFSET)
    return dict(zip(_iterate_numeric_slots(data), numeric_names)).get(weight_slot) if weight_slot else None


def set_weight_variable(path: Path, numeric_index: int) -> None:
    """Weight the .sav at `path` by the variable that has `numeric_index` among its numeric variables."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        weight_slot = list(_iterate_numeric_slots(data))[numeric_index]
        struct.pack_into(f"{_get_byte_order(data)}i", data, _WEIGHT_SLOT_OFFSET, weight_slot)


def has_custom_attributes(data: FileBytes) -> bool:
    """Whether a .sav has attributes other than the role, which SPSS gives to every variable."""
    record_format = f"{_get_byte_order(data)}3i"  # the type, the subtype, and the size of an element
    headers = (struct.pack(record_format, _EXTENSION_RECORD_TYPE, subtype, 1) for subtype in _ATTRIBUTE_SUBTYPES)
    records = [text for header in headers for text in re.findall(re.escape(header) + rb"(?s:.{4})([^\0]*)", data)]
    return any(name != b"$@Role" for text in records for name in _ATTRIBUTE_NAME.findall(text))


def has_characteristics(data: FileBytes) -> bool:
    """Whether a .dta of Stata 13 or later has characteristics other than notes."""
    section = _CHARACTERISTICS.search(data)
    return section is not None and not all(map(_NOTE_NAME.search, _CHARACTERISTIC.findall(section[1])))


def _get_byte_order(data: FileBytes) -> str:
    return "<" if data[_LAYOUT_CODE_OFFSET] else ">"  # the layout code is 2 or 3


def _iterate_numeric_slots(data: FileBytes) -> Iterator[int]:
    """Yield the slot number, from 1, of each numeric variable."""
    order, offset, slot = _get_byte_order(data), _HEADER_LENGTH, 1
    while struct.unpack_from(f"{order}i", data, offset)[0] == _VARIABLE_RECORD_TYPE:
        _, text_width, has_label, missing_count = struct.unpack_from(f"{order}4i", data, offset)
        if not text_width:
            yield slot
        offset += _VARIABLE_RECORD_LENGTH
        if has_label:
            (label_length,) = struct.unpack_from(f"{order}I", data, offset)
            offset += 4 + label_length + -label_length % 4
        offset, slot = offset + 8 * abs(missing_count), slot + 1
