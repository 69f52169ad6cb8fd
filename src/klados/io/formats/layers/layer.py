"""`Layer`: a table with a geometry column, as its file holds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl
lazy import pyarrow as pa

from klados.data.rows import make_names_unique

# GDAL reads and writes a DateTime field as ISO text under this metadata, which keeps each cell's UTC offset.
DATETIME_METADATA = {b"GDAL:OGR:type": b"DateTime"}
_GEOMETRY_NAMES = "geometry", "geom", "wkb_geometry", "shape"
_UTC_OFFSET = r"(Z|[+-]\d\d:\d\d)$"

type ArrowTable = pa.Table  # a dataclass evaluates its annotations, and an alias keeps that from importing pyarrow


class LayerInfo(NamedTuple):
    """What is known of a layer before its features are read. `fid_column` is a GeoPackage's primary key."""

    name: str | None
    feature_count: int
    metadata: Mapping[str, str] | None
    is_geojson: bool
    fid_column: str | None = None


@dataclass(frozen=True)
class Layer:
    """A map layer.

    Attributes:
        table: The fields, and the geometries as WKB.
        geometry_column: The name of the WKB column.
        geometry_type: GDAL's name for it, such as `"MultiPolygon"`, or `"Unknown"`.
        crs: The coordinate reference system, in any form that PROJ reads.
        fid_column: A GeoPackage's primary key, which is in `table` unless it is 1, 2, ..., n, or GeoJSON's feature id.
    """

    table: ArrowTable
    geometry_column: str
    geometry_type: str
    crs: str | None
    name: str | None = None
    metadata: Mapping[str, str] | None = None
    fid_column: str | None = None

    def append_columns(self, columns: Sequence[pl.Series]) -> Layer:
        """Return the layer with more fields. GDAL ignores case in field names, so `cluster` yields to `CLUSTER`."""
        table = self.table
        for column in columns:
            name = find_unused_name(column.name, [*table.column_names, self.fid_column or ""])
            table = table.append_column(name, column.to_arrow(compat_level=pl.CompatLevel.oldest()))
        return replace(self, table=table)

    def reorder_rows(self, row_indices: pl.Series | None) -> Layer:
        """Return the rows in a new order. A GeoPackage is ordered by its key, so the old key becomes a plain field."""
        if row_indices is None:
            return self
        table = self.table
        if self.fid_column and self.fid_column not in table.column_names:
            table = table.add_column(0, self.fid_column, pa.array(range(1, len(table) + 1), pa.int64()))
        return replace(self, table=table.take(row_indices.to_numpy()), fid_column=None)


def find_unused_name(name: str, used_names: Sequence[str]) -> str:
    """Return `name`, with a suffix such as `_2` if it equals one of `used_names` apart from case."""
    lowercase_name = make_names_unique([*dict.fromkeys(map(str.lower, used_names)), name.lower()])[-1]
    return name + lowercase_name.removeprefix(name.lower())


def choose_geometry_name(field_names: Sequence[str]) -> str:
    """Return a name that `find_geometry_columns` recognizes, and that no field has."""
    used_names = set(map(str.lower, field_names))
    unused_names = (name for name in _GEOMETRY_NAMES if name not in used_names)
    return next(unused_names, find_unused_name(_GEOMETRY_NAMES[0], field_names))


def list_datetime_fields(table: pa.Table) -> list[str]:
    return [field.name for field in table.schema if DATETIME_METADATA.items() <= (field.metadata or {}).items()]


def parse_datetimes(cells: pl.Series) -> pl.Series:
    """Convert GDAL's ISO text to naive datetimes. A cell with an offset becomes its UTC time."""
    with_offsets = cells.str.replace("Z$", "+00:00")
    with_offsets = with_offsets.zip_with(cells.str.contains(_UTC_OFFSET).fill_null(True), cells + "+00:00")
    values = with_offsets.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%:z", time_unit="ms", strict=False)
    return values.dt.replace_time_zone(None)


def convert_datetime_fields(table: pa.Table) -> pa.Table:
    """Convert each DateTime field whose cells share one offset, or have none, to a timestamp. Others stay text."""
    for name in list_datetime_fields(table):
        cells = pl.Series(table[name])
        offsets = cells.drop_nulls().str.extract(_UTC_OFFSET).replace("Z", "UTC").unique()
        if len(offsets) == 1 and (values := parse_datetimes(cells)).count() == cells.count():
            timestamps = values.to_arrow().cast(pa.timestamp("ms", offsets[0]))
            table = table.set_column(table.column_names.index(name), name, timestamps)
    return table
