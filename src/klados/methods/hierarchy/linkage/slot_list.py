"""A list of slots sorted by descending creation step, so that the clusters newer than any cluster form a prefix."""

from typing import NamedTuple

import numpy as np

from klados.distance.kernels.tiles import LANES
from klados.runtime.arrays import Array, unsigned
from klados.runtime.bits import find_lowest_bit
from klados.runtime.jit import inline
from klados.runtime.simd import load, pack_mask

PREFETCH_DISTANCE = 64  # entries of padding, so that prefetching may read past the end of a list


class SlotList(NamedTuple):
    slots: Array  # entries past `length` are arbitrary but valid slots
    length: Array  # a one-element array, so that kernels can modify it

    @classmethod
    def from_slots(cls, initial_slots: Array, capacity: int) -> SlotList:
        """Create a list that contains `initial_slots`, and can hold `capacity` slots."""
        slots = np.zeros(capacity + PREFETCH_DISTANCE, np.int32)
        slots[: len(initial_slots)] = initial_slots
        return cls(slots, np.array([len(initial_slots)]))


@inline
def count_newer_slots(slot_list: SlotList, creation_step: Array, threshold: float) -> int:
    """Count the slots whose `creation_step` exceeds `threshold`, by branch-free binary search."""
    count = 0
    search_length = slot_list.length[0] + 1
    while search_length > 1:
        half = search_length >> 1
        is_newer = creation_step[unsigned(slot_list.slots[unsigned(count + half - 1)])] > threshold
        count += half * is_newer
        search_length -= half
    return count


@inline
def remove_slot(slot_list: SlotList, slot: int) -> None:
    """Remove `slot`, which must be in the list."""
    start = 0
    while not pack_mask(load(slot_list.slots, start, LANES) == slot):
        start += LANES
    position = start + find_lowest_bit(pack_mask(load(slot_list.slots, start, LANES) == slot))
    tail = slot_list.slots[position : slot_list.length[0]]
    for index in range(len(tail) - 1):
        tail[index] = tail[index + 1]
    slot_list.length[0] -= 1


@inline
def prepend_slot(slot_list: SlotList, slot: int) -> None:
    """Add the slot of the newest cluster."""
    for index in range(slot_list.length[0], 0, -1):
        slot_list.slots[unsigned(index)] = slot_list.slots[unsigned(index - 1)]
    slot_list.slots[0] = slot
    slot_list.length[0] += 1
