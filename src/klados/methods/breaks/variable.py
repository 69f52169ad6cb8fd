"""`Variable`: the validated input of `fisher`, from an array of any shape, a series or columns of a table."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from klados.data.adapters.cells import as_array, encode_column
from klados.data.adapters.sources import Data, is_frame
from klados.data.column import Column
from klados.data.column_selection import ColumnSelection
from klados.data.columns import Block, Columns
from klados.data.coverage import RowCoverage, apply_coverage
from klados.data.inference.missing_codes import FILL_VALUES, check_undeclared_codes
from klados.data.inference.selection import normalize_names
from klados.data.name_patterns import expand_names
from klados.data.roles import Roles
from klados.data.rows import RowIndex
from klados.data.schema import Schema
from klados.data.table import Table, prepare_table
from klados.data.transform import TransformedData
from klados.data.value_limits import InputColumns
from klados.data.weights import Weights, validate_weights
from klados.errors import InputError, format_list, resolve_option
from klados.methods.breaks.sample_sort import sort_valid_values
from klados.methods.breaks.sorted_values import SortedValues
from klados.runtime.arrays import Array, find_first_true
from klados.runtime.reductions import map_row_chunks

_MAX_RANGE = 1e150  # the square of a wider range may overflow


class Variable(NamedTuple):
    """Values of any shape. `schema` has one column, whose name is None for unnamed values."""

    schema: Schema
    values: Array
    weights: Array | None
    rows: RowIndex
    pooled_columns: tuple[Hashable, ...] = ()  # the names along the last axis, if several columns share the breaks
    coverage: RowCoverage | None = None  # for an axis, on which `weights` is 0 for a low-coverage row
    is_declared: bool = False  # whether the user declared the values numeric, so that none is a missing code
    is_from_frame: bool = False

    @property
    def name(self) -> Hashable | None:
        return self.schema.names[0]

    def fit_schema(self) -> Schema:
        """Return `schema` with the limits of the values. Those of an axis are in its ordination."""
        if self.schema.transform is not None:
            return self.schema
        values = self.values.ravel()
        is_time = values.dtype.kind in "mM"
        columns = Columns([Column(self.name, "numeric", values)]) if is_time else Block([self.name], values[:, None])
        input_columns = InputColumns(columns, [self.name] if self.is_declared else [], self.is_from_frame)
        return replace(self.schema, value_limits=input_columns.limits)

    def format_cell(self, flat_index: int) -> str:
        """Return the location of a value, for an error message."""
        if self.values.ndim > 1:
            return f"Cell {tuple(map(int, np.unravel_index(flat_index, self.values.shape)))}"
        return f"Row {self.rows.format_row(flat_index)}" + ("" if self.name is None else f" of column {self.name!r}")

    def check_no_infinities(self) -> None:
        if self.values.dtype.kind == "f" and (is_infinite := np.isinf(self.values)).any():
            raise InputError(
                f"{self.format_cell(find_first_true(is_infinite))} is infinite. "
                "Replace it with a number or a missing value."
            )

    def sort_values(self, floats: Array) -> SortedValues:
        """Sort and validate the values. `floats` is their encoding by a `ValueCodec`."""
        flat_values = floats.ravel()
        values, weights = sort_valid_values(flat_values, self.weights)
        if len(values) and not float(values[-1]) - float(values[0]) <= _MAX_RANGE:
            self.check_no_infinities()
        check_range(values, lambda extreme: self.format_cell(find_first_true(flat_values == extreme)))
        return SortedValues(values, weights)


def check_range(sorted_values: Array, format_location: Callable[[float], str]) -> None:
    """Raise InputError if `sorted_values` is empty, or if its range exceeds `_MAX_RANGE`."""
    if not len(sorted_values):
        raise InputError("There are no values to classify: all are missing or have weight 0.")
    if not float(sorted_values[-1]) - float(sorted_values[0]) <= _MAX_RANGE:
        extreme = sorted_values[0] if -sorted_values[0] > sorted_values[-1] else sorted_values[-1]
        raise InputError(
            f"{format_location(extreme)} is {extreme:g}, so the range exceeds {_MAX_RANGE:g} and "
            "its square would overflow. Rescale the values, or mark a no-data value as missing."
        )


def prepare_variable(data: Data, selection: ColumnSelection) -> Variable:
    """Return the one variable of in-memory `data`, which may be a table or an array of any shape."""
    column_names = normalize_names(selection.columns)
    if isinstance(data, TransformedData):
        return _select_axis(prepare_table(data, ColumnSelection(weights=selection.weights)), column_names)
    if isinstance(data, Table) and data.transform is not None:
        return _select_axis(data, [])
    if is_frame(data) or isinstance(data, Table) or selection.list_set_fields("weights", "types"):
        table = prepare_table(data, selection)
        variable = _convert_table(table, column_names)
        declared_names = table.input_columns.declared_names if table.input_columns else ()
        numeric_names = table.columns.select_numeric().names
        is_declared = any(name in declared_names for name in numeric_names)
        return variable._replace(is_declared=is_declared, is_from_frame=table.has_column_names)
    return _convert_array(data, selection)


def _convert_table(table: Table, column_names: list[Hashable]) -> Variable:
    """Return the only numeric column of `table`, or all of them as one variable if `column_names` lists them."""
    candidates = [column for column in table.columns if column.kind == "numeric"] or list(table.columns)
    if len(candidates) > 1:
        if len(expand_names(column_names, table.names)) == len(candidates):
            return _stack_columns(table)
        raise InputError(
            "Breaks take one column. Choose it with column=, from "
            f"{format_list(column.name for column in candidates)}. "
            "For one set of breaks over several, list them in columns=."
        )
    selected = candidates[0]
    name = selected.name if table.has_column_names and selected.name not in (0, "") else None
    exclusion_reasons = {column.name: "not numeric" for column in table.columns if column is not selected}
    roles = Roles(
        {**table.roles.exclusion_reasons, **exclusion_reasons},
        {name: derivation} if (derivation := table.roles.derivations.get(name)) else {},
        titles=table.roles.titles,
        missing_codes=table.roles.missing_codes,
    )
    return Variable(create_variable_schema(name, roles), selected.as_kind("numeric").values, table.weights, table.rows)


def _convert_array(data: Data, selection: ColumnSelection) -> Variable:
    array, weights = as_array(data), selection.weights
    if not array.size:
        raise InputError(f"There are no values to classify: the shape is {array.shape}. Give at least one.")
    if array.dtype.kind not in "iufmM":
        array = encode_column("values", array.ravel()).as_kind("numeric").values.reshape(array.shape)
    weights = None if weights is None else validate_weights(_broadcast_weights(weights, data, array.shape), array.size)
    variable = Variable(
        create_variable_schema(None), array, weights, RowIndex(array.size), is_declared=selection.types is not None
    )
    if not variable.is_declared and array.dtype.kind in "if" and _has_fill_range_value(array):
        check_undeclared_codes([Column(None, "numeric", array.ravel())], FILL_VALUES, variable.format_cell)
    return variable


def _has_fill_range_value(array: Array) -> bool:
    """Return True if any value is as low as a raster's fill values."""
    values, limit = array.ravel(order="K"), max(FILL_VALUES)
    return any(map_row_chunks(lambda rows: np.fmin.reduce(values[rows]) <= limit, len(values), 1))


def _stack_columns(table: Table) -> Variable:
    """Return all columns of `table` as one variable."""
    try:
        values = np.column_stack([column.as_kind("numeric").values for column in table.columns])
    except TypeError:
        raise InputError(
            f"Numbers, dates and durations cannot share breaks, but the columns {format_list(table.names)} mix them. "
            "Choose columns of one kind."
        ) from None
    weights = None if table.weights is None else table.weights.repeat(len(table.names))
    rows = RowIndex(values.size, library=table.rows.library)
    return Variable(
        create_variable_schema(
            None, Roles(derivations=table.roles.derivations, missing_codes=table.roles.missing_codes)
        ),
        values,
        weights,
        rows,
        tuple(table.names),
    )


def _select_axis(axes: Table, names: list[Hashable]) -> Variable:
    """Return the ordination axis `names[0]`, or the first axis if `names` is empty."""
    name = names[0] if names else axes.names[0]
    column = resolve_option("axis", name, {str(column.name): column for column in axes.columns})
    schema = replace(create_variable_schema(column.name), transform=axes.transform)
    axes, coverage = (axes, None) if axes.known_counts is None else apply_coverage(axes, axes.known_counts)
    return Variable(schema, column.values, axes.weights, axes.rows, coverage=coverage)


def _broadcast_weights(weights: Weights, data: Data, shape: tuple[int, ...]) -> Weights:
    """Return one weight for each element of `data`. xarray weights are aligned by dimension name."""
    if hasattr(weights, "broadcast_like") and hasattr(data, "dims"):
        return weights.reindex_like(data).broadcast_like(data).transpose(*data.dims).to_numpy()
    if len(shape) == 1 or np.shape(weights) == (math.prod(shape),):
        return weights
    try:
        return np.broadcast_to(as_array(weights), shape)
    except ValueError:
        raise InputError(
            f"Weights of shape {np.shape(weights)} do not fit values of shape {shape}. Transpose or reshape them."
        ) from None


def create_variable_schema(name: Hashable | None, roles: Roles | None = None) -> Schema:
    """Return the schema of a single numeric variable."""
    return Schema([name], ["numeric"], [None], [None], name is not None, roles or Roles())


def rename_variable(schema: Schema, name: Hashable) -> Schema:
    """Return the schema of the same variable under another `name`."""
    return replace(schema, names=[name], has_column_names=True)
