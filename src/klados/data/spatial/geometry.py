"""The geometries of a table's rows, from a GeoDataFrame or from the WKB column of a polars frame."""

import sys
from collections.abc import Hashable
from importlib.util import find_spec

import numpy as np
lazy import shapely

from klados.data.adapters.cells import get_library
from klados.data.rows import Frame
from klados.errors import InputError
from klados.runtime.arrays import Array, select_evenly_spaced

_WKB_NAMES = "geometry", "geom", "wkb_geometry", "shape"
_RELATIVE_TOLERANCE = 64 * np.finfo(float).eps  # the rounding error of a few dozen operations on a coordinate
_MAX_SAMPLED_EDGES = 500
_MIN_EDGES_FOR_MEAN = 10
_MAX_LENGTH_RATIO = 0.5


def check_geo_extra(purpose: str) -> None:
    """Raise InputError unless the packages of the geo extra are installed."""
    if not all(map(find_spec, ("shapely", "pyogrio", "pyproj"))):
        raise InputError(f"{purpose} needs the geo extra. In Klados's source directory, run: pip install '.[geo]'")


def find_geometry_columns(frame: Frame) -> list[Hashable]:
    """Return the names of the geometry columns of a pandas or polars frame. They are never clustered."""
    if get_library(frame) == "pandas":
        dtypes = frame.dtypes.to_numpy() if "geopandas" in sys.modules else ()  # which defines the dtype
        return [frame.columns[index] for index, dtype in enumerate(dtypes) if type(dtype).__name__ == "GeometryDtype"]
    return [name for name, dtype in zip(frame.columns, frame.dtypes) if _is_wkb_column(name, dtype)]


def _is_wkb_column(name: str, dtype: object) -> bool:
    if type(dtype).__name__ in ("Float64", "Int64", "String"):  # faster than formatting `dtype`
        return False
    return "geoarrow.wkb" in str(dtype) or (str(dtype) == "Binary" and name.lower() in _WKB_NAMES)


def has_shapes(data: object) -> bool:
    """Return True if `data` is a frame with a geometry column, and shapely is installed to read it."""
    is_table = get_library(data) in ("pandas", "polars") and hasattr(data, "columns")
    return is_table and bool(find_geometry_columns(data)) and find_spec("shapely") is not None


def extract_shapes(data: Frame) -> Array:
    """Return an object array with the shapely geometry of each row, or None for a row without one."""
    check_geo_extra("Working with shapes")
    if hasattr(data, "geometry") and get_library(data) == "pandas":
        return np.asarray(data.geometry)
    names = find_geometry_columns(data) if get_library(data) == "polars" and hasattr(data, "columns") else []
    if not names:
        raise InputError("The table has no shapes. Give a GeoDataFrame, or read a GeoPackage, shapefile or GeoParquet.")
    return np.asarray(shapely.from_wkb(data[names[0]].to_list()))


def find_touching_pairs(shapes: Array) -> Array:
    """Return the pairs of shapes that touch or overlap, even at one point, to within their rounding error."""
    pairs: Array = shapely.STRtree(shapes).query(shapes, "dwithin", _compute_tolerances(shapes)).T
    if len(shapes) > 1 and not (shapely.get_dimensions(shapes) > 0).any():
        raise InputError("The shapes are points, which do not touch. Give a graph of neighbours as connectivity.")
    return pairs


def find_side_sharing_pairs(shapes: Array) -> Array:
    """Return the pairs of shapes that touch along a line or overlap, to within their rounding error."""
    pairs = find_touching_pairs(shapes)
    if (shapely.get_dimensions(shapes) == 1).any():
        raise InputError("connectivity='rook' requires polygons, but some shapes are lines. Use 'queen'.")
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    shares_side = shapely.relate_pattern(*shapes[pairs.T], "****1****")
    # A vertex that lies on the other shape's side is rarely exactly on it, so snap the remaining pairs together.
    first, second = shapes[pairs[~shares_side].T]
    tolerances = np.maximum(_compute_tolerances(first), _compute_tolerances(second))
    first = shapely.snap(first, second, tolerances)
    second = shapely.snap(second, first, tolerances)
    has_common_line = shapely.relate_pattern(first, second, "****1****")
    shares_side[~shares_side] = has_common_line | shapely.relate_pattern(first, second, "2********")
    side_pairs: Array = pairs[shares_side]
    return side_pairs


CONTIGUITY_RULES = {"geometry": find_touching_pairs, "queen": find_touching_pairs, "rook": find_side_sharing_pairs}


def find_shortest_edge_set(shapes: Array, edge_sets: list[Array]) -> int | None:
    """Return the index of the edge set that links clearly closer `shapes` than all others, or None if none does."""
    if not all(map(len, edge_sets)):
        return None
    samples = [edges[select_evenly_spaced(len(edges), _MAX_SAMPLED_EDGES)] for edges in edge_sets]
    lengths = np.array([_compute_mean_distance(shapes[edges[:, 0]], shapes[edges[:, 1]]) for edges in samples])
    shortest, second_shortest = np.argsort(lengths)[:2]
    # A few edges can be short by chance, so they count only if all their shapes touch.
    is_reliable = lengths[shortest] == 0 or len(samples[shortest]) >= _MIN_EDGES_FOR_MEAN
    return int(shortest) if is_reliable and lengths[shortest] < _MAX_LENGTH_RATIO * lengths[second_shortest] else None


def _compute_mean_distance(shapes: Array, other_shapes: Array) -> float:
    """Return the mean distance between paired shapes, or NaN if every pair lacks a shape."""
    distances = shapely.distance(shapes, other_shapes)
    distances[distances <= _compute_tolerances(shapes)] = 0
    distances = distances[~np.isnan(distances)]
    return float(distances.mean()) if len(distances) else np.nan


def _compute_tolerances(shapes: Array) -> Array:
    """Return for each shape the largest distance that the rounding of its coordinates can explain."""
    magnitudes = np.abs(shapely.bounds(shapes)).max(axis=1)
    tolerances: Array = _RELATIVE_TOLERANCE * np.nan_to_num(magnitudes, posinf=0)
    return tolerances
