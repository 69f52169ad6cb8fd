"""Read Parquet as the frame that was saved, with pandas's index, categories and periods, and GeoParquet's shapes."""

from collections.abc import Sequence
from functools import partial

import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from klados.data.categories import create_nominal_dtype
from klados.data.codebook import Codebook
from klados.errors import InputError
from klados.io.contents import Contents, require_read_memory
from klados.io.formats.layers.geoparquet import GeoMetadata, convert_to_layer, convert_to_wkb
from klados.io.formats.layers.layer import Layer, choose_geometry_name
from klados.io.formats.pandas_metadata import PandasMetadata
from klados.io.options import ReadOptions
from klados.io.parsed_table import ParsedTable, RawTable

_BYTES_PER_VALUE = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8}  # by physical type
_BYTES_PER_VIEW = 16  # of text, beside its characters
_COPY_COUNT = 2  # the decoded pages, and the columns that they are gathered into


class ParquetSource:
    """One Parquet file. Polars decodes it, apart from the columns that only Arrow or pandas can."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._file = pq.ParquetFile(contents.path or contents.open_stream())
        self.schema = self._file.schema_arrow
        self.pandas_metadata = PandasMetadata.from_schema(self.schema)
        self.geo_metadata = GeoMetadata.from_schema(self.schema)

    def read_arrow(self, names: Sequence[str] | None = None) -> pa.Table:
        """Return columns with exactly the types that the file declares."""
        self._require_memory(names or self.schema.names)
        return self._file.read(names)

    def read_frame(self, names: Sequence[str]) -> pl.DataFrame:
        """Return the columns `names`, and a RangeIndex that identifies the rows."""
        self._require_memory(names)
        if any(map(_needs_arrow, self.schema)):
            frame = pl.DataFrame([self._read_column(name) for name in names])
        else:
            frame = pl.read_parquet(self._contents.polars_source, columns=list(names), glob=False)
        restored = [column for column in map(self._restore_column, frame) if column is not None]
        return frame.with_columns(*restored, *self.pandas_metadata.build_index_columns(frame.height))

    def read_layer(self) -> Layer | None:
        return self.geo_metadata and convert_to_layer(self.read_arrow(), self.geo_metadata)

    def _require_memory(self, names: Sequence[str]) -> None:
        """Run-length and dictionary encoding shrink even the uncompressed size, so count the values."""
        metadata, selected_names, byte_count = self._file.metadata, set(names), 0
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                if chunk.path_in_schema in selected_names or chunk.path_in_schema.partition(".")[0] in selected_names:
                    decoded_bytes = chunk.num_values * _BYTES_PER_VALUE.get(chunk.physical_type, _BYTES_PER_VIEW)
                    byte_count += max(decoded_bytes, chunk.total_uncompressed_size)
        require_read_memory(_COPY_COUNT * byte_count, "Read fewer --columns, or use --workers.")

    def _read_column(self, name: str) -> pl.Series:
        cells = self.read_arrow([name])[name]
        if _needs_arrow(self.schema.field(name)):
            cells = cells.cast(pa.timestamp(cells.type.unit, "UTC"))
        return pl.Series(name, cells)

    def _restore_column(self, column: pl.Series) -> pl.Series | None:
        """Return `column` with the type that the file's metadata gives it, or None if it has that type already."""
        name, is_ordered = column.name, self.pandas_metadata.categoricals.get(column.name)
        if self.geo_metadata and name in self.geo_metadata.encodings:
            return pl.Series(name, convert_to_wkb(self.read_arrow([name])[name], self.geo_metadata.encodings[name]))
        if name in self.pandas_metadata.extension_columns:
            return self._format_with_pandas(name)
        if isinstance(column.dtype, pl.Categorical) and getattr(self.schema.field(name).type, "ordered", False):
            levels = self.read_arrow([name])[name].combine_chunks().dictionary.to_pylist()
            return column.cast(pl.String).cast(pl.Enum(levels))
        if is_ordered is not None and column.dtype.is_numeric():
            # Parquet keeps no list of numeric categories, so they are taken in ascending order.
            levels = column.unique().drop_nulls().sort().cast(pl.String)
            return column.cast(pl.String).cast(pl.Enum(levels) if is_ordered else create_nominal_dtype(levels))
        return None

    def _format_with_pandas(self, name: str) -> pl.Series:
        """Periods and intervals are pandas extension types, and only it can format them."""
        try:
            import pandas as pd
        except ImportError:
            raise InputError(f"Column {name!r} holds periods or intervals, which need pandas. Install it.") from None
        frame = pd.read_parquet(self._contents.path or self._contents.open_stream(), columns=[name])
        values = frame[name] if name in frame else frame.index.get_level_values(-1)
        return pl.Series(name, [None if pd.isna(value) else str(value) for value in values], pl.String)


def _needs_arrow(field: pa.Field) -> bool:
    """Polars cannot open a file in which a time zone is a fixed offset, such as +05:30."""
    return (getattr(field.type, "tz", None) or "").startswith(("+", "-"))


def read_parquet(contents: Contents, options: ReadOptions) -> ParsedTable:
    try:
        source = ParquetSource(contents)
        geo, index_columns = source.geo_metadata, source.pandas_metadata.index_columns
        stored_names = [name for name in source.schema.names if not (geo and name in geo.bbox_columns)]
        required_names = {*options.filter_names(stored_names), *index_columns, geo and geo.primary_column}
        table = source.read_frame([name for name in stored_names if name in required_names])
    except InputError:
        raise
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, pa.ArrowException, OSError, ValueError, KeyError:
        raise InputError("The Parquet file is damaged or incomplete. Save it again.") from None
    names = list(dict.fromkeys([*stored_names, *table.columns]))
    raw_table = RawTable([names], partial(source.read_frame, stored_names), parquet=source, layer=source.read_layer)
    if geo is not None:
        geometry_name = choose_geometry_name([name for name in names if name != geo.primary_column])
        table = table.rename({geo.primary_column: geometry_name})
        names = [geometry_name if name == geo.primary_column else name for name in names]
    return ParsedTable(
        options.mask_missing_codes(table, names), names, raw_table, Codebook(index_columns=index_columns)
    )
