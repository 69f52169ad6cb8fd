"""The geometry types of WKB cells, read from their headers, since shapely cannot parse curves."""

lazy import pyarrow as pa

_LINEAR_TYPES = "Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"
_TYPE_NAMES = dict(enumerate(_LINEAR_TYPES, 1))
_DIMENSION_SUFFIXES = {0: "", 1: " Z"}  # by the thousands of an ISO type code. 2 and 3 have a measure.


def read_type_codes(geometries: pa.ChunkedArray) -> set[int]:
    """Return the distinct ISO type codes."""
    headers = {cell[:5] for chunk in geometries.chunks for cell in chunk.to_pylist() if cell}
    return {int.from_bytes(header[1:], "little" if header[0] else "big") for header in headers}


def has_curves(type_codes: set[int]) -> bool:
    return any(code < 4000 and code % 1000 not in _TYPE_NAMES for code in type_codes)


def get_geometry_type(type_codes: set[int]) -> str:
    """Return pyogrio's name for the one type in `type_codes`, or `"Unknown"`, which admits every type."""
    dimension, base_code = divmod(max(type_codes, default=0), 1000)
    if len(type_codes) != 1 or base_code not in _TYPE_NAMES or dimension not in _DIMENSION_SUFFIXES:
        return "Unknown"
    return _TYPE_NAMES[base_code] + _DIMENSION_SUFFIXES[dimension]
