"""A polars dtype for nominal levels that have a declared order, such as the value labels of an SPSS variable.

`pl.Enum` means an ordinal scale to Klados and to pandas. `pl.Categorical` does not, but keeps no order, so the order
is stored in the name of its categories. It then survives every operation that preserves the dtype.
"""

import json
from collections.abc import Iterable

lazy import polars as pl

_NAMESPACE = "klados"


def create_nominal_dtype(levels: Iterable[str]) -> pl.Categorical:
    return pl.Categorical(pl.Categories(json.dumps(list(levels), ensure_ascii=False), _NAMESPACE))


def get_declared_levels(dtype: pl.DataType) -> tuple[str, ...] | None:
    """Return the levels passed to `create_nominal_dtype`, or None for any other dtype."""
    if isinstance(dtype, pl.Categorical) and dtype.categories.namespace() == _NAMESPACE:
        return tuple(json.loads(dtype.categories.name()))
    return None
