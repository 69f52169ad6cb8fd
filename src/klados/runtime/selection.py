"""Selection inside a kernel, where NumPy's `partition` would allocate."""

from klados.runtime.arrays import Array, signed, unsigned
from klados.runtime.jit import inline

# The linear congruential generator of the C standard, which has 31 bits.
_MULTIPLIER, _INCREMENT, _RANDOM_BITS = 1103515245, 12345, 31


@inline
def quickselect(keys: Array, order: Array, start: int, stop: int, middle: int) -> None:
    """Permute `keys` and `order` so that no key in [start, middle) exceeds one in [middle, stop) (Hoare, 1961)."""
    rng_state = _INCREMENT
    while start < middle < stop:
        rng_state = (rng_state * _MULTIPLIER + _INCREMENT) & ((1 << _RANDOM_BITS) - 1)
        random_index = start + (rng_state * (stop - start) >> _RANDOM_BITS)
        x, y, z = keys[random_index], keys[middle], keys[(start + middle) >> 1]
        pivot = max(min(x, y), min(max(x, y), z))  # the median of the three
        split = _partition_keys(keys, order, start, stop, pivot, False)
        if split == start:  # the pivot is the minimum, so move the keys equal to it to make progress
            split = _partition_keys(keys, order, start, stop, pivot, True)
            if split >= middle:
                return
        if split > middle:
            stop = split
        else:
            start = split


@inline
def _partition_keys(keys: Array, order: Array, start: int, stop: int, pivot: float, includes_equal: bool) -> int:
    """Move the keys below `pivot` to the front, and return their end index. Always swapping avoids a branch."""
    split = unsigned(start)
    for index in range(unsigned(start), unsigned(stop)):
        key, point = keys[index], order[index]
        keys[index], order[index] = keys[split], order[split]
        keys[split], order[split] = key, point
        split += unsigned(key <= pivot if includes_equal else key < pivot)
    return signed(split)
