"""A polars frame that carries its file's codebook, and column operations that stay cheap for a wide frame."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import wraps
from itertools import batched

import numpy as np
import polars as pl

from klados.data.codebook import Codebook
from klados.runtime.arrays import Array

_BATCH_CELL_COUNT = 100_000
_SELECTION_METHODS = (
    *("__getitem__", "clone", "drop", "drop_nulls", "filter", "head", "remove", "sample"),
    *("select", "slice", "sort", "tail", "unique", "with_columns"),
)


class LabelledFrame(pl.DataFrame):
    """A frame with a `codebook`, which the methods in `_SELECTION_METHODS` propagate."""

    codebook = Codebook()


def iterate_columns(frame: pl.DataFrame) -> Iterator[pl.Series]:
    """Yield the columns lazily. Iterating over `frame` itself creates a Series for all of them first."""
    return map(frame.to_series, range(frame.width))


def select_columns(frame: pl.DataFrame, dtype: type[pl.DataType]) -> list[pl.Series]:
    """Return the columns of `dtype`, without creating a Series for the others."""
    return [frame.to_series(index) for index, column_dtype in enumerate(frame.dtypes) if type(column_dtype) is dtype]


def gather_values(values: pl.Series, indices: Array) -> pl.Series:
    """Return `values` at `indices`. `Series.gather` would plan a query."""
    return values[pl.Series(indices.astype(np.uint32))]


def replace_columns(frame: pl.DataFrame, columns: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Return `frame` with `columns` substituted by name. `with_columns` would plan a query over every column."""
    result = frame.clone()
    for index, name in enumerate(frame.columns if columns else ()):
        if name in columns:
            result.replace_column(index, columns[name].alias(name))
    return result


def map_text_cells(frame: pl.DataFrame, function: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    """Apply an elementwise `function` to the text columns.

    A polars operation has a fixed cost of about a thousand cells, so short columns are concatenated for it.
    """
    text_columns = select_columns(frame, pl.String)
    results, height = dict[str, pl.Series](), frame.height
    for batch in batched(text_columns, max(_BATCH_CELL_COUNT // max(height, 1), 1), strict=False):
        values = function(pl.concat(batch, rechunk=len(batch) > 1))
        results |= {column.name: values.slice(index * height, height) for index, column in enumerate(batch)}
    return replace_columns(frame, results)


def find_blank_rows(frame: pl.DataFrame) -> pl.Series | None:
    """Return a mask of the rows that hold only nulls and spaces, or None if there is none."""
    is_blank = [pl.exclude(pl.String).is_null(), pl.col(pl.String).str.strip_chars().fill_null("") == ""]
    for column_count in 1, 16, frame.width:  # the first columns usually suffice
        mask = frame[:, :column_count].select(pl.all_horizontal(*is_blank)).to_series()
        if not mask.any():
            return None
    return mask


def attach_codebook(frame: pl.DataFrame, codebook: Codebook) -> pl.DataFrame:
    """Return `frame` with `codebook` attached, or unchanged if `codebook` is empty."""
    if not any(vars(codebook).values()):
        return frame
    labelled = LabelledFrame(frame.get_columns())
    labelled.codebook = codebook
    return labelled


def _drop_resolved_ambiguities(frame: LabelledFrame, selected: pl.DataFrame) -> Codebook:
    """Return the codebook of `frame` for `selected`. A column that the caller has recoded is no longer ambiguous."""
    ambiguities = {
        name: message
        for name, message in frame.codebook.ambiguities.items()
        if name in selected.columns and not _is_recoded(frame.get_column(name), selected.get_column(name))
    }
    return replace(frame.codebook, ambiguities=ambiguities)


def _is_recoded(old: pl.Series, new: pl.Series) -> bool:
    """Whether `new` has as many rows as `old`, but other values in any order."""
    return len(old) == len(new) and not old.sort().equals(new.sort())


def _propagate_codebook(method: Callable[..., object]) -> Callable[..., object]:
    @wraps(method)
    def call_method(self: LabelledFrame, *arguments: object, **options: object) -> object:
        selected = method(self, *arguments, **options)
        if not isinstance(selected, pl.DataFrame):
            return selected
        return attach_codebook(selected, _drop_resolved_ambiguities(self, selected))

    return call_method


for _name in _SELECTION_METHODS:
    setattr(LabelledFrame, _name, _propagate_codebook(getattr(pl.DataFrame, _name)))
