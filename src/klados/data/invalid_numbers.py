"""Read columns of numbers that have a few other cells, such as `4.07?`, in a table that is not clustered."""

import re
from collections.abc import Collection, Hashable
from dataclasses import replace

import numpy as np

from klados.data.adapters.sources import Source
from klados.data.column import Column
from klados.runtime.arrays import Array

# A comma before exactly three digits may separate thousands, so such a cell is invalid.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|\d+,(?!\d{3}$)\d+)(e[-+]?\d{1,2})?", re.IGNORECASE)
_MAX_CLASS_COUNT = 5  # so few repeated integers may be the codes of classes, such as 1, 2, 2a and 3


def mask_invalid_numbers(source: Source, exempt_names: Collection[Hashable]) -> tuple[Source, dict[Hashable, int]]:
    """Return `source` with its text columns of mostly numbers parsed, and each one's count of cells made missing.

    Any other column of ambiguous type becomes categorical.
    """
    numbers: dict[int, Array] = {}
    invalid_counts: dict[Hashable, int] = {}
    for index, name in enumerate(source.names):
        if name in exempt_names or source.is_unsupported(index):
            continue
        column = source.get_column(index)
        if (values := _parse_numbers(column)) is None:
            continue
        invalid_count = int(np.count_nonzero(np.isnan(values) & ~column.is_missing()))
        if invalid_count or name in source.codebook.ambiguities:
            numbers[index], invalid_counts[name] = values, invalid_count
    masked = replace(
        source,
        get_native_column=lambda index: numbers[index] if index in numbers else source.get_native_column(index),
        extract_block=lambda _: None,
        codebook=replace(source.codebook, ambiguities={}),
    )
    return masked, {name: count for name, count in invalid_counts.items() if count}


def _parse_numbers(column: Column) -> Array | None:
    """Return the numbers of a text column, with NaN for other cells, or None if they are a minority or codes."""
    if column.levels is None or column.kind == "ordinal":
        return None
    texts = [str(level).strip() for level in column.levels]
    numbers = np.array(
        [np.nan, *(float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else np.nan for text in texts)]
    )
    values: Array = numbers[column.values]
    known_count, distinct_numbers = np.count_nonzero(column.values), numbers[~np.isnan(numbers)]
    if 2 * np.count_nonzero(~np.isnan(values)) <= known_count:
        return None
    has_few_integers = len(distinct_numbers) <= _MAX_CLASS_COUNT and not (distinct_numbers % 1).any()
    return None if has_few_integers and known_count > 2 * len(texts) else values
