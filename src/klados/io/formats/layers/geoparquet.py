"""Convert between a `Layer` and GeoParquet, whose `geo` metadata names and describes the geometry columns."""

import json
from typing import NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy import pyproj
lazy import shapely

from klados.data.spatial.geometry import check_geo_extra
from klados.io.formats.layers.layer import Layer, convert_datetime_fields
from klados.io.formats.layers.wkb import get_geometry_type, read_type_codes


class GeoMetadata(NamedTuple):
    """The `geo` metadata of a file.

    Attributes:
        encodings: For each geometry column, `"WKB"` or a GeoArrow type such as `"multipolygon"`.
        bbox_columns: The columns that only index the geometries.
    """

    primary_column: str
    encodings: dict[str, str]
    bbox_columns: list[str]
    crs: str | None

    @classmethod
    def from_schema(cls, schema: pa.Schema) -> GeoMetadata | None:
        metadata = json.loads((schema.metadata or {}).get(b"geo", "{}"))
        if metadata.get("primary_column") not in schema.names:
            return None
        columns = {name: column for name, column in metadata["columns"].items() if name in schema.names}
        coverings = [column.get("covering", {}).get("bbox", {}) for column in columns.values()]
        bbox_names = {path[0] for covering in coverings for path in covering.values()}
        crs = columns[metadata["primary_column"]].get("crs", "OGC:CRS84")
        return cls(
            metadata["primary_column"],
            {name: column["encoding"] for name, column in columns.items()},
            [name for name in schema.names if name in bbox_names],
            json.dumps(crs) if isinstance(crs, dict) else crs,
        )


def convert_to_wkb(geometries: pa.ChunkedArray, encoding: str) -> pa.Array:
    """Return a geometry column as plain WKB. GeoArrow nests lists of coordinates, which are shapely's ragged arrays."""
    array = geometries.combine_chunks()
    array = getattr(array, "storage", array)
    if encoding.upper() == "WKB":
        return array.cast(pa.large_binary())
    check_geo_extra("Reading GeoArrow geometries")
    is_null, offsets = np.asarray(array.is_null()), list[np.ndarray]()
    while not pa.types.is_struct(array.type):
        offsets.insert(0, array.offsets.to_numpy())
        array = array.values
    coordinates = np.column_stack([axis.to_numpy(zero_copy_only=False) for axis in array.flatten()])
    shapes = shapely.from_ragged_array(shapely.GeometryType[encoding.upper()], coordinates, tuple(offsets) or None)
    return pa.array(shapely.to_wkb(shapes, flavor="iso"), pa.large_binary(), mask=is_null)


def convert_to_layer(table: pa.Table, metadata: GeoMetadata) -> Layer:
    table = table.drop_columns(metadata.bbox_columns)
    for name, encoding in metadata.encodings.items():
        table = table.set_column(table.column_names.index(name), name, convert_to_wkb(table[name], encoding))
    geometry_type = get_geometry_type(read_type_codes(table[metadata.primary_column]))
    return Layer(table, metadata.primary_column, geometry_type, metadata.crs)


def convert_to_geoparquet(layer: Layer) -> pa.Table:
    crs = None if layer.crs is None else pyproj.CRS(layer.crs).to_json_dict()
    column: dict[str, object] = {"encoding": "WKB", "geometry_types": [], "crs": crs}
    metadata = {"version": "1.0.0", "primary_column": layer.geometry_column, "columns": {layer.geometry_column: column}}
    return convert_datetime_fields(layer.table).replace_schema_metadata({"geo": json.dumps(metadata)})
