"""Read a layer of a GeoPackage, a shapefile or a GeoJSON file, through GDAL."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
lazy import pyarrow as pa
lazy import pyogrio

from klados.data.inference.keys import MAX_SCALE_LENGTH, is_code_name
from klados.data.spatial.geometry import check_geo_extra
from klados.errors import InputError, create_unknown_name_error, format_list
from klados.io.contents import Contents, require_read_memory
from klados.io.formats.layers.geojson import GEOJSON_ID, has_zero_id, inspect_geojson
from klados.io.formats.layers.layer import Layer, LayerInfo, choose_geometry_name, list_datetime_fields, parse_datetimes
from klados.io.formats.layers.wkb import get_geometry_type, has_curves, read_type_codes
from klados.io.options import ReadOptions
from klados.io.parsed_table import ParsedTable, RawTable
from klados.io.sidecars import find_sidecar
from klados.io.text.decoding import decode_text

_PLAIN_NUMBER = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?$"  # a leading zero marks a code
_COPY_COUNT = 4  # of the stored bytes: GDAL's, Arrow's, polars's and the output's
_BYTES_PER_CELL = 40
_UNSPECIFIED_LANGUAGE_DRIVERS = (0x00, 0x57)  # none, and "the current ANSI code page"
_LANGUAGE_DRIVER_OFFSET, _DBF_FIELD_SIZE, _DBF_NAME_SIZE = 29, 32, 11


def read_layer(contents: Contents, options: ReadOptions) -> ParsedTable:
    check_geo_extra("Reading a map layer")
    source = contents.origin or contents.data[:]
    try:
        with warnings.catch_warnings(action="ignore"):  # about the names of in-memory files
            info, stored_bytes = _inspect_layer(contents, source, options.sheet)
            encoding, notes = _detect_dbf_encoding(contents, options)
            layer = load_layer(source, info, encoding, stored_bytes)
            geometries = _read_linear_geometries(source, layer)
    except UnicodeError, pa.ArrowInvalid:
        raise InputError("The layer's text is not in the encoding that it declares. Name its --encoding.") from None
    except RuntimeError:
        raise InputError(
            "The file is not a complete GeoPackage or shapefile, or valid GeoJSON. "
            "A shapefile needs its .shx and .dbf beside it."
        ) from None

    fields = pl.DataFrame(layer.table.drop_columns([layer.geometry_column]))
    geometry_name = choose_geometry_name(fields.columns)
    cells = fields.with_columns(pl.Series(geometry_name, layer.table[layer.geometry_column]))
    datetimes = [parse_datetimes(cells[name]) for name in list_datetime_fields(layer.table)]
    numbers = [_parse_number_field(field, options) for field in fields.select(pl.col(pl.String))]
    table = cells.with_columns(*numbers).with_columns(*datetimes, geometries.alias(geometry_name))
    raw_table = RawTable([cells.columns], lambda: cells, layer=lambda: layer)
    parsed_table = ParsedTable(options.mask_missing_codes(table), cells.columns, raw_table, warnings=notes)
    return replace(
        parsed_table, codebook=replace(parsed_table.codebook, index_columns={layer.fid_column} & set(cells.columns))
    )


def _parse_number_field(field: pl.Series, options: ReadOptions) -> pl.Series:
    """Return a text field as numbers if it holds quantities, as official layers often do, and else unchanged."""
    texts = field.drop_nulls()
    is_code = is_code_name(field.name) or options.has_declared_type(field.name, "nominal")
    if is_code or texts.n_unique() <= MAX_SCALE_LENGTH or not texts.str.contains(_PLAIN_NUMBER).all():
        return field
    # Integers of one width are codes, such as those of municipalities.
    has_code_width = texts.str.len_bytes().n_unique() == 1 and not texts.str.contains(".", literal=True).any()
    return field if has_code_width else field.cast(pl.Float64)


def read_layer_info(source: Path | bytes, name: str | None) -> LayerInfo:
    info = pyogrio.read_info(source, layer=name, force_feature_count=True)
    if info["geometry_type"] is None:
        raise InputError(f"The layer {name} has no shapes. Save it as CSV or Parquet.")
    is_geojson = info["driver"] == "GeoJSON"
    return LayerInfo(name, info["features"], info["layer_metadata"], is_geojson, info["fid_column"] or None)


def load_layer(source: Path | bytes, info: LayerInfo, encoding: str | None = None, stored_bytes: int = 0) -> Layer:
    """Return a layer's fields and geometries exactly as they are stored, in `stored_bytes` if that is known."""
    is_geojson, fid_column = info.is_geojson, info.fid_column
    with pyogrio.open_arrow(
        source,
        layer=None if is_geojson else info.name,
        encoding=encoding,
        return_fids=is_geojson or bool(fid_column),
        datetime_as_string=True,
        use_pyarrow=True,
    ) as (meta, reader):
        # A null takes no space in a GeoPackage, so the cell count matters as well as the stored size.
        require_read_memory(
            _COPY_COUNT * stored_bytes + _BYTES_PER_CELL * info.feature_count * (len(meta["fields"]) + 1)
        )
        table = reader.read_all()
    if is_geojson:  # GDAL makes a field of a text id, and a FID of an integer one
        fid_column = None if GEOJSON_ID in map(str.lower, meta["fields"]) else GEOJSON_ID
        table = table if fid_column else table.remove_column(0)
    table.validate(full=True)  # GDAL does not check that its text is UTF-8
    stored_geometries, table = table.columns[-1], table.remove_column(table.num_columns - 1)
    geometries = pa.chunked_array([getattr(chunk, "storage", chunk) for chunk in stored_geometries.chunks], pa.binary())
    if fid_column:
        table = table.rename_columns([fid_column, *table.column_names[1:]])
        is_row_number = np.array_equal(table[fid_column], np.arange(len(table)) + (0 if is_geojson else 1))
        if is_row_number and not (is_geojson and has_zero_id(source)):
            table, fid_column = table.drop_columns([fid_column]), None if is_geojson else fid_column

    geometry_column = meta["geometry_name"] or choose_geometry_name(table.column_names)
    # A shapefile declares Polygon for multipolygons too, and pyogrio declares it for curves.
    geometry_type = get_geometry_type(read_type_codes(geometries))
    table = table.append_column(geometry_column, geometries)
    return Layer(table, geometry_column, geometry_type, meta["crs"], info.name, info.metadata, fid_column)


def _inspect_layer(contents: Contents, source: Path | bytes, selection: str | int | None) -> tuple[LayerInfo, int]:
    """Return the selected layer, and the bytes that it occupies, or 0 if its file has other layers too."""
    if contents.is_geojson:
        info = inspect_geojson(contents.data[:], contents.origin.stem if contents.origin else None)
        _select_layer([info.name or ""], selection)
        return info, len(contents.data)
    names = [str(name) for name, _ in pyogrio.list_layers(source)]
    info = read_layer_info(source, _select_layer([name for name in names if name != "layer_styles"], selection))
    dbf_path = contents.origin and find_sidecar(contents.origin, ".dbf")
    return info, len(contents.data) + (dbf_path.stat().st_size if dbf_path else 0) if len(names) == 1 else 0


def _select_layer(names: list[str], selection: str | int | None) -> str:
    if selection is None and len(names) != 1:
        raise InputError(f"The file has the layers {format_list(names)}. Name one with --sheet.")
    names_by_key = {str(index): name for index, name in enumerate(names)} | {name: name for name in names}
    if str(selection or 0) not in names_by_key:
        raise create_unknown_name_error("layer", selection, names)
    return names_by_key[str(selection or 0)]


def _detect_dbf_encoding(contents: Contents, options: ReadOptions) -> tuple[str | None, list[str]]:
    """Return the encoding of a shapefile that declares none, and a note about it. GDAL reads a declared one."""
    dbf_path = contents.origin and find_sidecar(contents.origin, ".dbf")
    if dbf_path is None:
        return None, []
    if options.encoding or find_sidecar(dbf_path.with_suffix(".shp"), ".cpg"):
        return options.encoding, []
    data = dbf_path.read_bytes()
    if len(data) < _DBF_FIELD_SIZE or data[_LANGUAGE_DRIVER_OFFSET] not in _UNSPECIFIED_LANGUAGE_DRIVERS:
        return None, []
    header_size = int.from_bytes(data[8:10], "little")
    field_offsets = range(_DBF_FIELD_SIZE, header_size - _DBF_FIELD_SIZE, _DBF_FIELD_SIZE)
    names = [data[offset : offset + _DBF_NAME_SIZE].partition(b"\0")[0] for offset in field_offsets]
    tokens = dict.fromkeys([*names, *data[header_size:].replace(b"\0", b" ").rstrip(b"\x1a").split()])
    decoded = decode_text(b"\n".join(token for token in tokens if not token.isascii()), None)
    return decoded.encoding.upper(), decoded.notes


def _read_linear_geometries(source: Path | bytes, layer: Layer) -> pl.Series:
    """Return WKB that shapely can parse. pyogrio's non-Arrow reader approximates curves by line segments."""
    geometries = layer.table[layer.geometry_column]
    if has_curves(read_type_codes(geometries)):
        return pl.Series(pyogrio.raw.read(source, layer=layer.name, columns=[])[2].tolist(), dtype=pl.Binary)
    return pl.Series(geometries)
