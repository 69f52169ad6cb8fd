"""Write a layer through GDAL into a staging directory, and read it back to verify that no cell changed."""

import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import polars as pl
lazy import pyarrow as pa
lazy import pyogrio
lazy import shapely

from klados.data.spatial.geometry import check_geo_extra
from klados.errors import InputError, format_list
from klados.io.formats.layers.geojson import GEOJSON_ID
from klados.io.formats.layers.layer import Layer, find_unused_name
from klados.io.formats.layers.reader import load_layer
from klados.io.formats.layers.wkb import has_curves, read_type_codes
from klados.io.sidecars import DRIVERS, list_dataset_paths
from klados.io.writing.layer_verification import find_changed_row, prepare_fields
from klados.runtime.files import FileTransaction

_MAX_SHAPEFILE_NAME_BYTES = 10
_LOCK_TIMEOUT_SECONDS = 5
_APPLICATION_ID_PREFIX = int.from_bytes(b"GP")  # of GPKG, GP10 and GP11


def write_layer(layer: Layer, target: Path, staged_path: Path, transaction: FileTransaction) -> None:
    """Stage `layer` as the GeoPackage, shapefile or GeoJSON file `target`."""
    check_geo_extra(f"Writing {target.suffix}")
    if target.suffix.lower() == ".shp":
        _write_shapefile(layer, staged_path)
    elif target.suffix.lower() == ".geojson":
        _write_geojson(layer, staged_path, layer.name or target.stem)
    elif target.is_file() and target.stat().st_size:
        _update_geopackage(layer, target, transaction)
        return
    else:
        _write_geopackage(layer, staged_path)
    transaction.remove(list_dataset_paths(target)[1:])


def _write_shapefile(layer: Layer, path: Path) -> None:
    field_names = [name for name in layer.table.column_names if name != layer.geometry_column]
    if long_names := [name for name in field_names if len(name.encode()) > _MAX_SHAPEFILE_NAME_BYTES]:
        raise InputError(f"A shapefile would cut the names {format_list(long_names)} short. Write a .gpkg instead.")
    if has_curves(read_type_codes(layer.table[layer.geometry_column])):
        raise InputError("A shapefile cannot hold the layer's curved geometries. Write a .gpkg instead.")
    lowercase_path = path.with_suffix(".shp")  # GDAL writes no other case
    written_layer = _write_and_verify(layer, lowercase_path, None, {})
    _verify_vertices(layer, written_layer)
    lowercase_path.replace(path)


def _verify_vertices(layer: Layer, written_layer: Layer) -> None:
    """A shapefile may reverse rings and unwrap single parts, but must keep every vertex and dimension."""
    expected, actual = (
        shapely.from_wkb(version.table[version.geometry_column].to_pylist()) for version in (layer, written_layer)
    )
    for get_property in shapely.get_num_coordinates, shapely.has_z, shapely.has_m:
        if (is_changed := get_property(expected) > get_property(actual)).any():
            raise InputError(f"A shapefile cannot hold the shape of row {is_changed.argmax()}. Write a .gpkg instead.")


def _write_geojson(layer: Layer, path: Path, name: str) -> None:
    options = {"SIGNIFICANT_FIGURES": "17"}  # by default, GDAL rounds coordinates to 15 decimals
    if layer.fid_column == GEOJSON_ID and GEOJSON_ID in layer.table.column_names:
        options["ID_FIELD"] = GEOJSON_ID
    _write_and_verify(layer, path, name, options)


def _write_geopackage(layer: Layer, path: Path) -> None:
    fid_column = layer.fid_column or find_unused_name("fid", layer.table.column_names)
    options = {"GEOMETRY_NAME": layer.geometry_column, "FID": fid_column}
    _write_and_verify(layer, path, layer.name or path.stem, options)


def _write_and_verify(layer: Layer, path: Path, name: str | None, options: dict[str, str]) -> Layer:
    """Return the layer as it reads back. GDAL truncates or rounds what a format cannot hold, and only warns."""
    suffix = path.suffix.lower()
    hint = "Write .parquet instead." if suffix == ".gpkg" else "Write .gpkg or .parquet instead."
    table = prepare_fields(layer.table)
    try:
        with warnings.catch_warnings(action="ignore"):
            pyogrio.write_arrow(
                table,
                path,
                layer=name,
                driver=DRIVERS[suffix],
                geometry_name=layer.geometry_column,
                geometry_type=layer.geometry_type,
                crs=layer.crs,
                layer_metadata=layer.metadata,
                layer_options=options,
            )
            written_layer = load_layer(path, name)
    except (RuntimeError, pa.ArrowInvalid) as error:
        raise InputError(f"{path.name} cannot hold this table: {error}. {hint}") from None
    for field_name in table.drop_columns([layer.geometry_column]).column_names:
        if field_name not in written_layer.table.column_names:
            raise InputError(f"{path.name} cannot hold the column {field_name!r}. {hint}")
        if (row := find_changed_row(table[field_name], written_layer.table[field_name])) is not None:
            value = f"{pl.Series(table[field_name])[row]!s:.40}"
            raise InputError(f"{path.name} cannot hold {value!r}, in row {row} of column {field_name!r}. {hint}")
    return written_layer


def _update_geopackage(layer: Layer, target: Path, transaction: FileTransaction) -> None:
    """Add or replace one layer of a GeoPackage that another program may have open.

    pyogrio replaces a layer in several transactions, and deletes a file that it cannot open. So it writes to a
    snapshot, which SQLite's backup API copies back in one transaction, respecting locks and the write-ahead log.
    """
    with _explain_sqlite_errors(target):
        connection = transaction.enter_context(closing(sqlite3.connect(target, timeout=_LOCK_TIMEOUT_SECONDS)))
        if _read_pragma(connection, "application_id") >> 16 != _APPLICATION_ID_PREFIX:
            raise InputError(f"{target} exists, and is not a GeoPackage. Choose another name.")
        data_version = _read_pragma(connection, "data_version")
        snapshot_path = transaction.create_directory_beside(target.resolve()) / target.name
        with closing(sqlite3.connect(snapshot_path)) as snapshot:
            connection.backup(snapshot, progress=_raise_if_locked)
            table_names = _list_tables(snapshot)
    _write_geopackage(layer, snapshot_path)
    transaction.update_in_place(
        partial(_restore_snapshot, snapshot_path, connection, target, data_version, table_names)
    )


def _restore_snapshot(
    snapshot_path: Path, connection: sqlite3.Connection, target: Path, data_version: int, table_names: set[str]
) -> None:
    with _explain_sqlite_errors(target), closing(sqlite3.connect(snapshot_path)) as snapshot:
        if not table_names <= _list_tables(snapshot):
            raise InputError(f"GDAL cannot add a layer to {target} and keep its other tables. Choose another name.")
        if _read_pragma(connection, "data_version") != data_version:
            raise InputError(f"Another program changed {target} while the layer was written. Run the command again.")
        snapshot.backup(connection, progress=_raise_if_locked)


def _list_tables(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT table_name FROM gpkg_contents")}


def _read_pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _raise_if_locked(status: int, *_: int) -> None:
    """Without this callback, `Connection.backup` retries forever."""
    if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        raise sqlite3.OperationalError("database is locked")


@contextmanager
def _explain_sqlite_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise InputError(
            f"{target} cannot be updated: {error}. Close any program that edits it, or choose another name."
        ) from None
