"""Dictionary-encode a long Arrow string column directly from its bytes.

A categorical column has few levels, so a hash of a cell's length and three of its bytes nearly always identifies the
level, and one comparison confirms it. This is over twice as fast as `pyarrow.compute.dictionary_encode`, unless many
levels have the same hash.
"""

import numpy as np
lazy import pyarrow as pa

from klados.runtime.arrays import Array, as_readonly, signed, unsigned
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.simd import load, pack_mask

_LANE_COUNT = 32  # bytes
_MAX_LEVELS = 100
_SLOT_COUNT = 1 << 10
_OFFSET_TYPES = {"string": np.int32, "large_string": np.int64}


def factorize_strings(cells: pa.Array | pa.ChunkedArray) -> tuple[Array, list[str | None]] | None:
    """Return each cell's index among the distinct values, and those values. Return None for too many, or non-text."""
    if (offset_type := _OFFSET_TYPES.get(str(cells.type))) is None:
        return None
    chunks = getattr(cells, "chunks", [cells])
    cells = chunks[0] if len(chunks) == 1 else cells.combine_chunks()
    _, offsets, data = cells.buffers()
    starts = np.frombuffer(offsets, offset_type)[cells.offset :][: len(cells) + 1].astype(np.int64, copy=False)
    text = np.append(np.frombuffer(data, np.uint8)[starts[0] : starts[-1]], np.zeros(_LANE_COUNT, np.uint8))
    codes, extents = np.empty(len(cells), np.uint8), np.empty((_MAX_LEVELS, 2), np.int64)
    level_count = _assign_codes(text, as_readonly(starts), np.full(_SLOT_COUNT, -1, np.int8), extents, codes)
    if level_count > _MAX_LEVELS:
        return None
    levels = [bytes(text[start : start + length]).decode() for start, length in extents[:level_count]]
    if not cells.null_count:
        return codes, list(levels)
    codes[np.asarray(cells.is_null())] = level_count
    is_used = np.bincount(codes, minlength=level_count) > 0  # the bytes under a null may be anything
    return codes, [*(level if is_level_used else None for level, is_level_used in zip(levels, is_used)), None]


@lean_kernel
def _assign_codes(text: Array, starts: Array, slots: Array, extents: Array, codes: Array) -> int:
    """Fill `codes`, and `extents` with each level's start and length. Return the level count, or capacity + 1."""
    level_count, origin = 0, starts[0]
    for row in range(unsigned(0), unsigned(len(codes))):
        start, length = starts[row] - origin, starts[row + unsigned(1)] - starts[row]
        slot = _hash_string(text, start, length)
        code = signed(slots[unsigned(slot)])
        while code >= 0 and not _is_level(text, start, length, extents, code):
            slot = (slot + 1) % _SLOT_COUNT
            code = signed(slots[slot])
        if code < 0:
            if level_count == len(extents):
                return level_count + 1
            code = level_count
            slots[slot] = level_count
            extents[level_count, 0], extents[level_count, 1] = start, length
            level_count += 1
        codes[row] = code
    return level_count


@inline
def _hash_string(text: Array, start: int, length: int) -> int:
    head = signed(text[unsigned(start)])
    middle = signed(text[unsigned(start + (length >> 1))])
    tail = signed(text[unsigned(start + max(length - 1, 0))])
    return (length * 61 + (head * 251 + middle * 37 + tail) * (length > 0)) & (_SLOT_COUNT - 1)


@inline
def _is_level(text: Array, start: int, length: int, extents: Array, code: int) -> bool:
    other_start = extents[unsigned(code), 0]
    if extents[unsigned(code), 1] != length:
        return False
    mismatch_mask = _compare_bytes(text, start, other_start, length)
    if length > _LANE_COUNT:
        for offset in range(_LANE_COUNT, length, _LANE_COUNT):
            mismatch_mask |= _compare_bytes(text, start + offset, other_start + offset, length - offset)
    return mismatch_mask == 0


@inline
def _compare_bytes(text: Array, start: int, other_start: int, length: int) -> int:
    """Return a bit mask of the bytes that differ within the first `min(length, _LANE_COUNT)` of two strings."""
    return pack_mask(load(text, start, _LANE_COUNT) != load(text, other_start, _LANE_COUNT)) & (
        (1 << min(length, _LANE_COUNT)) - 1
    )
