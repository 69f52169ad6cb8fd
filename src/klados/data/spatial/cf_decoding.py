"""Decode xarray objects by the CF conventions, lazily if they are backed by Dask.

`xarray.decode_cf` applies `_FillValue`, `missing_value`, `_Unsigned`, `scale_factor` and `add_offset`. This module adds
the masks that it omits: GDAL's `nodata` and CF's valid range.
"""

import warnings
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
lazy import xarray as xr

from klados.errors import InputError
from klados.runtime.arrays import Array

type Attributes = Mapping[Hashable, object]

_SCALING = "scale_factor", "add_offset"
_PACKING = *_SCALING, "_Unsigned"
_ENCODING = *_PACKING, "_FillValue", "missing_value"
_MASKING = "nodata", "valid_range", "valid_min", "valid_max"


def decode_array(array: xr.DataArray) -> xr.DataArray:
    """Return `array` in physical units, with NaN for missing values. The result has no attributes left to decode."""
    attributes = _select_attributes(array.attrs, _ENCODING + _MASKING)
    if not attributes or array.dtype.kind not in "iuf":
        return array
    with _translate_errors():
        decoded = array.copy(deep=False, data=_decode_values(array.data, _select_attributes(attributes, _ENCODING)))
        decoded.attrs, decoded.encoding = {}, {}
        for nodata in _decode_constants(array, attributes.get("nodata", ())):
            decoded = decoded.where(decoded != nodata)
        minimum, maximum = _get_valid_range(array)
    if minimum.size:
        decoded = decoded.where(decoded >= minimum[0])
    if maximum.size:
        decoded = decoded.where(decoded <= maximum[0])
    return decoded


def list_data_variables(dataset: xr.Dataset) -> list[Hashable]:
    """Return the variable names of `dataset`, except CF coordinates, bounds, grid mappings and cell measures."""
    with _translate_errors():
        decoded = xr.decode_cf(
            dataset, mask_and_scale=False, decode_times=False, decode_timedelta=False, decode_coords="all"
        )
    return list(decoded.data_vars)


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Raise InputError for malformed attributes."""
    try:
        # xarray warns of harmless cases, such as two fill values or a grid mapping that a selection has dropped.
        with warnings.catch_warnings(action="ignore"):
            yield
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"The raster has an invalid CF attribute: {error}. Correct or delete it in .attrs.") from error


def _select_attributes(attributes: Attributes, names: tuple[str, ...]) -> dict[Hashable, object]:
    return {name: attributes[name] for name in names if attributes.get(name) is not None}


def _decode_values(values: Array, attributes: Attributes) -> Array:
    variable = xr.DataArray(values, attrs=attributes)
    for name in _SCALING:
        # xarray unpacks to the type of these attributes, which must be able to hold NaN.
        if name in attributes and np.asarray(attributes[name]).dtype.kind != "f":
            variable.attrs[name] = np.asarray(attributes[name], float).item()
    decoded: Array = xr.decode_cf(variable.to_dataset(name="band"))["band"].data
    return decoded


def _get_packing(array: xr.DataArray) -> Attributes:
    """Return the packing attributes of `array`. xarray moves them to `encoding` when it decodes a file."""
    return _select_attributes({**array.encoding, **array.attrs}, _PACKING)


def _get_stored_dtype(array: xr.DataArray) -> np.dtype:
    dtype: np.dtype = np.dtype(array.encoding.get("dtype", array.dtype))
    return dtype


def _decode_constants(array: xr.DataArray, constants: object) -> Array:
    """Convert `constants` from the stored units of `array` to physical units. Drop those that its dtype cannot hold."""
    packing, values = _get_packing(array), np.ravel(np.asarray(constants))
    values = values.astype(float) if values.dtype.kind in "US" else values
    stored = values.astype(_get_stored_dtype(array))
    if stored.dtype.kind != "f":
        is_representable = stored == values
        if "_Unsigned" in packing:
            is_representable |= stored.astype(f"u{stored.itemsize}") == values
        stored = stored[is_representable]
    return _decode_values(stored, packing)


def _get_valid_range(array: xr.DataArray) -> tuple[Array, Array]:
    """Return the minimum and maximum valid value in physical units, each as an array that is empty if undeclared."""
    # Arithmetic keeps `attrs` but drops `encoding`, so the range of a derived array may be in other units.
    is_as_stored = "dtype" in array.encoding or array.dtype.kind != "f" or _select_attributes(array.attrs, _ENCODING)
    attributes = array.attrs if is_as_stored else {}
    limits = attributes.get("valid_range", [attributes.get("valid_min"), attributes.get("valid_max")])
    minimum, maximum = (_decode_limit(array, limit) for limit in (limits if np.shape(limits) == (2,) else [None] * 2))
    is_reversed = np.asarray(_get_packing(array).get("scale_factor", 1), float) < 0
    return (maximum, minimum) if is_reversed else (minimum, maximum)


def _decode_limit(array: xr.DataArray, limit: object) -> Array:
    packing = _get_packing(array)
    is_scaled = packing.get("scale_factor", 1) != 1 or packing.get("add_offset", 0) != 0
    # CF requires the packed type. Files with a float limit on packed integers give it in either unit.
    has_unknown_unit = is_scaled and np.asarray(limit).dtype.kind not in "iu" and _get_stored_dtype(array).kind != "f"
    return _decode_constants(array, () if limit is None or has_unknown_unit else limit)
