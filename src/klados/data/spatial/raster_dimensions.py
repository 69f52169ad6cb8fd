"""Find the two spatial dimensions of an xarray raster, and the variables of a Dataset that are its bands."""

from collections.abc import Hashable

lazy import xarray as xr

from klados.data.spatial.cf_decoding import list_data_variables
from klados.errors import InputError, format_list

_SPATIAL_NAMES = {
    *("x", "y", "lon", "lat", "longitude", "latitude", "rlon", "rlat", "easting", "northing"),
    *("row", "col", "rows", "cols", "column", "columns", "south_north", "west_east"),
}
_BAND_NAMES = {"band", "bands", "channel", "channels", "variable", "wavelength", "time", "year", "month", "level"}
# CF conventions, sections 4.1, 4.2 and 5.6
_SPATIAL_STANDARD_NAMES = {
    *("longitude", "latitude", "grid_longitude", "grid_latitude", "projection_x_coordinate", "projection_y_coordinate"),
    *("projection_x_angular_coordinate", "projection_y_angular_coordinate"),
}
_SPATIAL_UNITS = {
    prefix + direction for prefix in ("degree", "degrees") for direction in ("_north", "_n", "n", "_east", "_e", "e")
}


def find_spatial_dimensions(array: xr.DataArray) -> list[Hashable]:
    """Return the two spatial dimensions of `array`, ordered as in `dims`. Raise InputError if they are ambiguous."""
    declared = find_declared_dimensions(array)
    if len(declared) == 2:
        return declared
    candidates = list(array.dims)
    if len(candidates) > 2:
        candidates = [name for name in candidates if name in declared or not _is_band_dimension(array, name)]
    if len(candidates) == 3:
        # As for a NumPy array, the bands are the first or the last dimension, whichever is shorter.
        shortest, second, _ = sorted(candidates, key=array.sizes.get)
        if shortest not in (candidates[1], *declared) and array.sizes[shortest] < array.sizes[second]:
            candidates.remove(shortest)
    if len(candidates) != 2:
        raise InputError(
            f"Cannot identify two spatial dimensions among: {format_list(array.dims)}. Rename them to 'y' and 'x'."
        )
    return candidates


def find_declared_dimensions(array: xr.DataArray) -> list[Hashable]:
    """Return the dimensions that CF attributes mark as spatial or, unless those are two, that names do too."""
    coordinates = array.coords.values()
    by_attributes = {name for coordinate in coordinates if _is_spatial(coordinate) for name in coordinate.dims}
    named = [array[name] for name in (*array.dims, *array.coords) if str(name).lower() in _SPATIAL_NAMES]
    by_names = {name for coordinate in named for name in coordinate.dims}
    spatial = by_attributes if len(by_attributes) == 2 else by_attributes | by_names
    return [name for name in array.dims if name in spatial]


def list_band_variables(dataset: xr.Dataset) -> list[Hashable]:
    """Return the names of the raster variables, without quality flags and other ancillary ones unless all are such."""
    names = list_raster_variables(dataset)
    ancillary_names = {
        name for array in dataset.values() for name in str(array.attrs.get("ancillary_variables", "")).split()
    }
    return [name for name in names if name not in ancillary_names and not _is_quality_flag(dataset[name])] or names


def _is_quality_flag(array: xr.DataArray) -> bool:
    """CF conventions, section 3.5. `flag_values` alone also marks classes, such as land cover."""
    return "flag_masks" in array.attrs or str(array.attrs.get("standard_name")).endswith(
        ("status_flag", "quality_flag")
    )


def list_raster_variables(dataset: xr.Dataset) -> list[Hashable]:
    """Return the names of the data variables that have both spatial dimensions."""
    arrays = [dataset[name] for name in list_data_variables(dataset) if dataset[name].ndim >= 2]
    if not arrays:
        raise InputError(
            "The Dataset has no data variable with two dimensions. "
            f"Its variables: {format_list(dataset.data_vars) or 'none'}. Pass one that holds a raster."
        )
    grids = {frozenset(names) for names in map(find_declared_dimensions, arrays) if len(names) == 2}
    if len(grids) > 1:
        raise InputError(
            f"The Dataset's variables are on different grids: {format_list(array.name for array in arrays)}. "
            "Select those of one grid with dataset[[name, ...]]."
        )
    grid = grids.pop() if grids else frozenset(find_spatial_dimensions(max(arrays, key=lambda array: array.size)))
    return [array.name for array in arrays if grid <= set(array.dims)]


def _is_spatial(coordinate: xr.DataArray) -> bool:
    axis, standard_name, units = (str(coordinate.attrs.get(key)).lower() for key in ("axis", "standard_name", "units"))
    return axis in ("x", "y") or standard_name in _SPATIAL_STANDARD_NAMES or units in _SPATIAL_UNITS


def _is_band_dimension(array: xr.DataArray, name: Hashable) -> bool:
    """Return True for a time, vertical, spectral, labelled or length-1 dimension."""
    coordinate = array[name]
    attributes = coordinate.attrs
    is_time = attributes.get("axis") == "T" or " since " in str(attributes.get("units"))
    is_vertical = attributes.get("axis") == "Z" or "positive" in attributes
    is_numeric = coordinate.dtype.kind in "iuf"
    return is_time or is_vertical or not is_numeric or coordinate.size == 1 or str(name).lower() in _BAND_NAMES
