"""Resolve the `size_weights` argument of a cut: a value for each row, or the name of a column of the tree's input."""

from copy import copy

import numpy as np

from klados.data.adapters.cells import as_array, encode_column, get_library
from klados.data.adapters.sources import Data, is_frame
from klados.data.table import extract_column
from klados.data.weights import Weights
from klados.errors import InputError, format_list, is_real
from klados.runtime.arrays import Array, find_first_true
lazy from klados.methods.hierarchy.tree import Tree

_MAX_SIZE = 1e100


class InputReference:
    """A shallow copy of a tree's input table. It is neither pickled nor saved, as it has the excluded columns too."""

    def __init__(self, frame: Data = None) -> None:
        self.frame = frame

    def __reduce__(self) -> tuple[object, ...]:
        return InputReference, ()


def create_input_reference(data: Data) -> InputReference | None:
    """Return a reference to `data`, or None unless it is a table with column names."""
    if not is_frame(data):
        return None
    return InputReference(data.copy(deep=False) if get_library(data) == "pandas" else copy(data))


def resolve_size_weights(tree: Tree, size_weights: Weights) -> Array:
    """Return a new array with the size of each input row of `tree`, and 0 for a row that is not a leaf."""
    values, is_leaf = _convert_to_floats(tree, size_weights), tree.get_coverage().is_known
    if len(values) != tree.rows.count:
        raise InputError(f"size_weights has {len(values):,} values for {tree.rows.count:,} rows. Give one for each.")
    sizes = np.where(is_leaf, values, 0.0)
    if len(missing_rows := np.flatnonzero(np.isnan(sizes))):
        column = f" (column {size_weights!r})" if isinstance(size_weights, str) else ""
        rows = f"row{'s' * (len(missing_rows) > 1)} {format_list(map(tree.rows.format_row, missing_rows.tolist()))}"
        raise InputError(
            f"size_weights{column} is missing in {rows}. Fill in a size, which may be 0, or drop such rows "
            "(--drop-missing)."
        )
    if not (is_valid := (sizes >= 0) & (sizes <= _MAX_SIZE)).all():
        row = find_first_true(~is_valid)
        raise InputError(
            f"size_weights is {sizes[row]} in row {tree.rows.format_row(row)}. Give a number from 0 to {_MAX_SIZE:g}."
        )
    return sizes


def _convert_to_floats(tree: Tree, size_weights: Weights) -> Array:
    if isinstance(size_weights, str):
        if tree.input_reference is None or tree.input_reference.frame is None:
            raise InputError(
                f"size_weights={size_weights!r} names a column, but this tree has no input table. "
                "Pass the column's values."
            )
        return extract_column(tree.input_reference.frame, size_weights).as_kind("numeric").to_floats()
    if is_real(size_weights):
        return np.full(tree.rows.count, size_weights, np.float64)
    if tree.raster is not None:
        sizes = np.zeros(tree.rows.count)
        sizes[tree.raster.mask.ravel()] = tree.raster.gather_cell_values(size_weights)
        return sizes
    tree.rows.check_index_order(getattr(size_weights, "index", None), "size_weights")
    values = size_weights if is_frame(size_weights) else as_array(size_weights).ravel()
    return encode_column("size_weights", values).as_kind("numeric").to_floats()
