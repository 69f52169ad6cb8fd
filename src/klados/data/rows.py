"""The identity of a table's rows, and the construction of result frames in the caller's library."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import polars as pl

from klados.errors import InputError, check_invariant
from klados.runtime.arrays import Array

type Frame = Any  # a pandas, polars or Arrow table, in the library of the caller's input
type PandasIndex = Any
type RowName = Any  # a value from a user's data
type FrameColumns = Mapping[Any, Any]  # an array or a list for each column name


@dataclass(frozen=True, eq=False)
class RowIndex:
    """The row count, the row names, and the frame library and pandas index of the input."""

    count: int
    names: Array | None = None
    library: str = "polars"
    index: PandasIndex = None

    def with_names(self, names: Sequence[RowName] | Array | None) -> RowIndex:
        if names is None:
            return self
        if len(names) != self.count:
            raise InputError(f"There are {len(names):,} names for {self.count:,} rows. Give one for each.")
        return replace(self, names=np.fromiter(names.tolist() if isinstance(names, np.ndarray) else names, object))

    def prepare_for_saving(self, names: bool) -> RowIndex:
        """Return a copy without the pandas index, and without the row names unless `names` is true."""
        return RowIndex(self.count, self.names if names else None, self.library)

    def validate_fields(self) -> None:
        check_invariant(isinstance(self.count, int) and self.count > 0 and self.index is None)
        check_invariant(self.names is None or self.names.shape == (self.count,))

    def check_index_order(self, index: PandasIndex, noun: str) -> None:
        """Raise InputError if `index` is a permutation of the pandas index, since values are matched by position."""
        is_comparable = self.index is not None and hasattr(index, "isin") and len(index) == self.count
        if is_comparable and not index.equals(self.index) and index.isin(self.index).all():
            raise InputError(
                f"The {noun} have the table's index in another order. Reindex them like the table, "
                "or pass a plain array to go by position."
            )

    def check_same_names(self, fitted_rows: RowIndex) -> None:
        """Raise InputError if the row names differ from those in `fitted_rows`, as labels are matched by position."""
        names, fitted_names = self.names, fitted_rows.names
        if (
            names is None
            or fitted_names is None
            or len(names) != len(fitted_names)
            or np.array_equal(names, fitted_names)
        ):
            return
        row = int(np.argmax(names != fitted_names))
        name, fitted_name = (
            self.get_names_or_indices(np.array([row]))[0],
            fitted_rows.get_names_or_indices(np.array([row]))[0],
        )
        if type(name) is type(fitted_name) and not np.array_equal(names.astype(str), fitted_names.astype(str)):
            raise InputError(
                f"Row {row} is {name!r} here, but was {fitted_name!r} when clustered. "
                "Pass the same rows in the same order. For new rows, use predict. "
                "To go by position anyway, pass the result's labels."
            )

    def find_indices_in(self, other: RowIndex) -> Array:
        """Return the index of each row in `other`. Rows are matched by name if both have names, or else by position."""
        if self.count != other.count:
            raise InputError(f"One has {self.count:,} rows, and the other {other.count:,}. Give both the same rows.")
        names, other_names = self.list_names(), other.list_names()
        if names is None or other_names is None or names == other_names:
            return np.arange(self.count)
        index_by_name = {name: index for index, name in enumerate(other_names)}
        if unmatched_names := [name for name in names if name not in index_by_name]:
            raise InputError(f"Row {unmatched_names[0]!r} is in only one of the two. Give both the same rows.")
        if len(set(names)) < self.count:
            raise InputError(
                f"Rows with duplicate names, such as {Counter(names).most_common(1)[0][0]!r}, cannot be matched. "
                "Put both in the same order."
            )
        return np.array([index_by_name[name] for name in names])

    def get_names_or_indices(self, indices: Array) -> list[RowName]:
        """Return the names of the rows at `indices`, or the indices if the rows have no names."""
        labels: list[RowName] = (indices if self.names is None else self.names[indices]).tolist()
        return labels

    def list_names(self) -> list[RowName] | None:
        return None if self.names is None else list(self.names.tolist())

    def format_row(self, row_index: int) -> str:
        """Return the row's index and name, for an error message."""
        name = self.get_names_or_indices(np.array([row_index]))[0]
        return f"{row_index}" if name == row_index else f"{row_index} ({name!r})"

    def take(self, indices: Array) -> RowIndex:
        """Return the rows at `indices`. Unnamed rows get their original indices as names."""
        names = indices if self.names is None else self.names[indices]
        return RowIndex(len(indices), names, self.library, None if self.index is None else self.index[indices])

    def build_frame(self, columns: FrameColumns) -> Frame:
        return make_frame(columns, self.library)

    def build_row_frame(self, columns: FrameColumns) -> Frame:
        """Return a frame of the row names and `columns`, with the pandas index if there is one."""
        frame = self.build_frame({**({} if self.names is None else {"name": self.names}), **columns})
        return frame if self.index is None else frame.set_axis(self.index)


def make_names_unique(names: Iterable[object]) -> list[str]:
    """Return `names` as text, with _2, _3, ... appended to duplicates."""
    unique_names: dict[str, None] = {}
    for name in map(str, names):
        candidate, number = name, 1
        while candidate in unique_names:
            number += 1
            candidate = f"{name}_{number}"
        unique_names[candidate] = None
    return list(unique_names)


def make_frame(columns: FrameColumns, library: str) -> Frame:
    """Return `columns` as a frame of `library`: pandas, pyarrow or polars."""
    converted = {
        name: values.tolist() if isinstance(values, np.ndarray) and values.dtype == object else values
        for name, values in columns.items()
    }
    if library == "pandas":
        return pd.DataFrame(converted)
    frame = pl.DataFrame([_create_polars_series(str(name), values) for name, values in converted.items()])
    return frame.to_arrow() if library == "pyarrow" else frame


def _create_polars_series(name: str, values: Array | Sequence[object]) -> pl.Series:
    if isinstance(values, np.ndarray):
        has_unsupported_unit = values.dtype.kind in "mM" and values.dtype.str[1:] not in ("M8[D]", "M8[ns]", "m8[ns]")
        return pl.Series(
            name, values.astype(f"{values.dtype.kind}8[us]") if has_unsupported_unit else values, nan_to_null=True
        )
    value_types = {type(value) for value in values} - {type(None)}
    if len(value_types) > 1 and not value_types <= {int, float}:
        values = [None if value is None else str(value) for value in values]
    return pl.Series(name, values, strict=False)
