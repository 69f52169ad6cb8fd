"""Convert the cells of a raster to rows, and row labels back to the raster's shape and xarray coordinates."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
lazy import xarray as xr

from klados.data.adapters.cells import as_array, get_library
from klados.data.adapters.sources import Data
from klados.data.spatial.cf_decoding import decode_array
from klados.data.spatial.raster_dimensions import (
    find_declared_dimensions,
    find_spatial_dimensions,
    list_band_variables,
    list_raster_variables,
)
from klados.errors import InputError, check_invariant, format_list
from klados.runtime.arrays import Array, has_shape


def is_xarray(data: object) -> bool:
    return get_library(data) == "xarray"


def is_raster_dataset(data: object) -> bool:
    """Return True for an xarray Dataset with a variable of two or more dimensions. Any other Dataset is a table."""
    return is_xarray(data) and isinstance(data, xr.Dataset) and any(array.ndim >= 2 for array in data.values())


def select_band(dataset: xr.Dataset, names: Sequence[Hashable], ignore: Sequence[Hashable] = ()) -> xr.DataArray:
    """Return the one variable of `dataset` that `names` lists or, if `names` is empty, its only band."""
    names = [name for name in names or list_band_variables(dataset) if name not in ignore]
    if len(names) != 1 or names[0] not in dataset:
        raise InputError(
            "Breaks take one variable of a Dataset. "
            f"Pass dataset[name], from: {format_list(list_band_variables(dataset))}."
        )
    return dataset[names[0]]


def unwrap_dask_array(data: Data) -> Data:
    """Return the decoded Dask array inside an xarray object. Return any other `data` unchanged."""
    if not is_xarray(data) or get_library(getattr(data, "data", None)) != "dask":
        return data
    return decode_array(data).data


def attach_coordinates(data: Data, labels: Data) -> Data:
    """Return `labels` with the dimensions and coordinates of `data` if that is an xarray object, or else unchanged."""
    return xr.DataArray(labels, data.coords, data.dims, "cluster") if is_xarray(data) else labels


class Raster(NamedTuple):
    """The mapping between the rows of a table and the cells of an image.

    Attributes:
        mask: By row and column of the image, whether the cell has a value in every band, and so is in the table.
        template: One band of the xarray input, if any, for its coordinates. It is not saved.
        variables: The names of the Dataset variables that the bands came from, in order.
    """

    mask: Array
    template: Data = None  # NamedTuple evaluates annotations, so `xr.DataArray` here would import xarray
    variables: tuple[str, ...] = ()

    def validate_fields(self) -> None:
        check_invariant(self.mask.ndim == 2 and has_shape(self.mask, bool, *self.mask.shape) and self.template is None)

    def is_image(self, data: Data, band_count: int) -> bool:
        """Return True if `data` is a raster, and not a table with a column for each of `band_count` bands."""
        if is_raster_dataset(data):
            return True
        if is_xarray(data):
            if isinstance(data, xr.Dataset):
                return False
            if data.ndim == 2 and (len(find_declared_dimensions(data)) == 2 or band_count == 1 < data.shape[1]):
                return True
        return bool(np.ndim(data) >= 3 or np.shape(data) == self.mask.shape)

    def scatter_labels(self, labels: Array) -> Array:
        """Return the row `labels` in the image's shape, with −1 for a masked cell."""
        image = np.full(self.mask.shape, -1)
        image[self.mask] = labels
        return self.reshape_labels(image)

    def reshape_labels(self, cell_labels: Array) -> Array:
        """Return a label for every cell, masked or not, in the image's shape and with its coordinates."""
        image = cell_labels.reshape(self.mask.shape)
        return image if self.template is None else attach_coordinates(self.template, image)

    def gather_cell_values(self, values: Data) -> Array:
        """Return the elements of `values`, such as a weight for each cell, that belong to unmasked cells."""
        if is_xarray(values) and self.template is not None and set(values.dims) <= set(self.template.dims):
            values = (
                decode_array(values)
                .reindex_like(self.template)
                .broadcast_like(self.template)
                .transpose(*self.template.dims)
            )
        array = as_array(values)
        if array.size != self.mask.size or (array.squeeze().ndim > 1 and array.squeeze().shape != self.mask.shape):
            raise InputError(f"Weights of shape {array.shape} do not fit a raster of {self.mask.shape}. Reshape them.")
        return array.reshape(self.mask.shape)[self.mask]

    def find_adjacent_pairs(self) -> Array:
        """Return the pairs of rows whose cells share a side."""
        row_indices = np.where(self.mask, np.cumsum(self.mask).reshape(self.mask.shape) - 1, -1)
        sides = (row_indices[:, :-1], row_indices[:, 1:]), (row_indices[:-1], row_indices[1:])
        pairs = np.vstack([np.column_stack([first.ravel(), second.ravel()]) for first, second in sides])
        return pairs if self.mask.all() else pairs[pairs.min(axis=1) >= 0]


def flatten_raster(image: Data, band_count: int | None = None, variables: tuple[str, ...] = ()) -> tuple[Array, Raster]:
    """Return a matrix with a row for each unmasked cell of `image` and a column for each band, and its `Raster`.

    An array's bands are its last axis, or its first if that is shorter. A fitted model passes `band_count`,
    and the names of the Dataset variables that it was fitted on as `variables`.
    """
    template = None
    if is_xarray(image):
        arrays = _select_variables(image, variables) if isinstance(image, xr.Dataset) else [image]
        variables = tuple(str(array.name) for array in arrays) if isinstance(image, xr.Dataset) else ()
        values, template = _stack_bands(arrays)
    else:
        values = as_array(image)
        if values.ndim not in (2, 3):
            raise InputError(f"A raster has rows, columns and perhaps bands, not {values.ndim} dimensions. Reshape it.")
        values = values[:, :, None] if values.ndim == 2 else values
        are_bands_first = values.shape[0] < values.shape[2] if band_count is None else values.shape[2] != band_count
        values = np.moveaxis(values, 0, 2) if are_bands_first and np.ndim(image) == 3 else values
        _validate_dtype(values, "A raster")
    mask = ~np.isnan(values).any(axis=2)
    if not mask.any():
        raise InputError("Every cell of the raster is masked or missing in some band. Leave the empty bands out.")
    return values[mask], Raster(mask, template, variables)


def _select_variables(dataset: xr.Dataset, names: tuple[str, ...]) -> list[xr.DataArray]:
    """Return the variables of `dataset` that `names` lists, in that order, or its bands if `names` is empty."""
    if not names:
        return [dataset[name] for name in list_band_variables(dataset)]
    arrays = {str(name): dataset[name] for name in list_raster_variables(dataset)}
    if absent_names := [name for name in names if name not in arrays]:
        raise InputError(f"The Dataset lacks the fitted variable {absent_names[0]!r}. Add it, or rename another.")
    return [arrays[name] for name in names]


def _stack_bands(arrays: list[xr.DataArray]) -> tuple[Array, xr.DataArray]:
    """Return the decoded values of `arrays` by row, column and band, and one band as a template for labels."""
    largest = max(arrays, key=lambda array: array.size)
    dimensions = find_spatial_dimensions(largest)
    template = largest.isel({name: 0 for name in largest.dims if name not in dimensions}, drop=True)
    blocks = [as_array(array.transpose(*dimensions, ...)).reshape(*template.shape, -1) for array in arrays]
    for array, block in zip(arrays, blocks):
        _validate_dtype(block, "A raster" if array.name is None else f"Raster variable {array.name!r}")
    return np.concatenate(blocks, axis=2), template


def _validate_dtype(values: Array, subject: str) -> None:
    if values.dtype.kind not in "biuf":
        raise InputError(f"{subject} must hold numbers, not {values.dtype}. Convert it, or leave it out.")
