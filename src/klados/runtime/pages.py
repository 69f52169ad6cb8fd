"""Page faults on threads. The first write to a page of a new array makes the operating system zero that page."""

import mmap

from klados.runtime.arrays import Array
from klados.runtime.jobs import Job, split_for_threads

_MIN_BYTES_PER_PART = 1 << 22  # two huge pages


def prefault_pages(array: Array) -> Array:
    """Write to each page of a new, contiguous `array`, and return it.

    If every part of a job writes all over its output, the first part would otherwise take all the page faults.
    """
    page_starts = array.ravel()[:: mmap.PAGESIZE // array.itemsize]
    parts = split_for_threads(len(page_starts), _MIN_BYTES_PER_PART // mmap.PAGESIZE)
    Job("Allocating memory", array.size if len(parts) > 1 else 0).map(lambda part: page_starts[part].fill(0), parts)
    return array
