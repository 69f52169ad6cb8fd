"""The `pandas` metadata of a Parquet file, which holds what Parquet's types cannot."""

import json
from typing import NamedTuple

import numpy as np
import polars as pl
lazy import pyarrow as pa

_UNNAMED_INDEX = "__index_level_0__"


class PandasMetadata(NamedTuple):
    """The parts of the metadata that Klados uses.

    Attributes:
        stored_index_columns: The stored columns that hold the index.
        categoricals: For each categorical column, whether it is ordered.
        extension_columns: The columns of periods or intervals.
        range_index: A RangeIndex, which is stored as its bounds and not as a column.
    """

    stored_index_columns: list[str]
    categoricals: dict[str, bool]
    extension_columns: list[str]
    range_index: range | None
    range_index_name: str | None

    @classmethod
    def from_schema(cls, schema: pa.Schema) -> PandasMetadata:
        metadata = schema.pandas_metadata or {}
        columns, index = metadata.get("columns", []), metadata.get("index_columns", [])
        bounds = next((level for level in index if isinstance(level, dict)), None)
        return cls(
            [level for level in index if isinstance(level, str)],
            {
                column["field_name"]: bool(column["metadata"]["ordered"])
                for column in columns
                if column["pandas_type"] == "categorical"
            },
            [column["field_name"] for column in columns if column["numpy_type"].startswith(("period", "interval"))],
            None if bounds is None else range(bounds["start"], bounds["stop"], bounds["step"]),
            None if bounds is None or bounds["name"] is None else str(bounds["name"]),
        )

    @property
    def index_columns(self) -> list[str]:
        """The columns that identify the rows. The default index 0, 1, ... is not one."""
        index = self.range_index
        is_default = index is None or (self.range_index_name is None and index == range(len(index)))
        return self.stored_index_columns if is_default else [self.range_index_name or _UNNAMED_INDEX]

    def build_index_columns(self, row_count: int) -> list[pl.Series]:
        """Return the RangeIndex as a column, if it is among `index_columns` and still fits the table."""
        if self.range_index is None or len(self.range_index) != row_count:
            return []
        return [pl.Series(name, self.range_index) for name in self.index_columns]


def materialize_range_index(table: pa.Table) -> pa.Table:
    """Return `table` with its RangeIndex as a stored index column, which stays with its rows when they are sorted."""
    parsed = PandasMetadata.from_schema(table.schema)
    if (index := parsed.range_index) is None or len(index) != len(table):
        return table
    name, metadata = parsed.range_index_name, table.schema.pandas_metadata
    field_name = _UNNAMED_INDEX if name is None or name in table.column_names else name
    column = {"name": name, "field_name": field_name, "pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    metadata |= {"index_columns": [field_name], "columns": [*metadata["columns"], column]}
    table = table.append_column(field_name, pa.array(np.arange(index.start, index.stop, index.step)))
    return table.replace_schema_metadata(table.schema.metadata | {b"pandas": json.dumps(metadata)})
