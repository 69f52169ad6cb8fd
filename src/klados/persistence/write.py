"""`write`: a table with a column of cluster labels, as the option `-o` writes it."""

from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
import polars as pl

from klados.core.labels import Labels, encode_labels
from klados.core.partition import Partition
from klados.data.adapters.cells import get_library
from klados.data.adapters.sources import Data
from klados.data.codebook import get_codebook
from klados.data.column import to_object_array
from klados.data.rows import RowIndex
from klados.errors import InputError, warn_caller
from klados.io.options import ReadOptions
from klados.io.parsed_table import ParsedTable
from klados.io.reading import read_table
from klados.io.sidecars import list_dataset_paths
from klados.io.writing.output import OutputTable, get_output_suffix
from klados.runtime.arrays import Array
from klados.runtime.files import FileTransaction, PathLike


class LayoutArguments(TypedDict, total=False):
    sep: str | None
    decimal: str | None
    encoding: str | None
    header: bool | None
    header_rows: int | None
    skip: int | None
    footer: int | None
    sheet: str | int | None
    date_format: str | None


def write(
    path: PathLike,
    source: PathLike | Data,
    *,
    labels: Labels,
    name: str = "cluster",
    **options: Unpack[LayoutArguments],
) -> Path:
    """Write a table with a column of cluster labels, in the format that the suffix of `path` names.

    Args:
        path: A .csv, .tsv, .xlsx, .parquet, .sav, .dta, .gpkg or .shp file. It is replaced atomically.
        source: The path of the file that was read, whose cells, codes and labels are kept. Or a data frame.
        labels: A clustering, or a label for each row, such as the result of `predict`.
        name: The name of the new column.
        **options: The arguments of `read` that locate the table in `source`, such as `sheet` and `encoding`.

    Returns:
        `path`, with `~` expanded.

    Examples:
        >>> segments = kl.kmodes(kl.read("examples/wave1.sav"), 3, columns=["sport", "cinema", "garden"])
        >>> kl.write("segments.sav", "examples/wave1.sav", labels=segments, name="segment").name
        'segments.sav'
    """
    target = Path(path).expanduser()
    suffix = get_output_suffix(target)
    parsed_table = _open_table(source, target, options)
    values, clusters = _decode_labels(labels, _build_row_index(parsed_table.table, labels))
    table = OutputTable(parsed_table, {name: values}, clusters={name: clusters})
    for note in table.validate_format(suffix):
        warn_caller(UserWarning(note))
    with FileTransaction() as transaction:
        table.stage_file(target, transaction)
    return target


def _open_table(source: Data, target: Path, options: LayoutArguments) -> ParsedTable:
    if isinstance(source, str) or hasattr(source, "__fspath__"):
        if not set(list_dataset_paths(target)).isdisjoint(list_dataset_paths(Path(source).expanduser())):
            raise InputError(f"path={str(target)!r} would overwrite source. Choose another name.")
        return read_table(source, ReadOptions(**options))
    if options:
        raise InputError(f"{next(iter(options))} applies to a file, but source is a data frame. Leave it out.")
    if not isinstance(source, pl.DataFrame) and get_library(source) not in ("pandas", "pyarrow"):
        raise InputError(f"source must be a path or a data frame, got {type(source).__name__}.")
    frame = pl.from_pandas(source, include_index=True) if get_library(source) == "pandas" else pl.DataFrame(source)
    return replace(ParsedTable.from_frame(frame), codebook=get_codebook(source))


def _build_row_index(table: pl.DataFrame, labels: Labels) -> RowIndex:
    """Return the rows of `table`, named by the column that holds the row names of the clustering `labels`, if any."""
    rows = RowIndex(table.height)
    if not isinstance(labels, Partition) or labels.rows.names is None or labels.schema is None:
        return rows
    schema, fitted_names = labels.schema.source_schema or labels.schema, set(labels.rows.names.tolist())
    identifiers = (table[name].to_list() for name in table.columns if name in schema.roles.exclusion_reasons)
    return rows.with_names(next((names for names in identifiers if set(names) == fitted_names), None))


def _decode_labels(labels: Labels, rows: RowIndex) -> tuple[Array, list[object]]:
    """Return each row's cluster, with −1 or None for no cluster, and the clusters in order."""
    column = encode_labels(labels, rows)
    clusters: list[object] = list(column.levels or ())
    if all(isinstance(cluster, int) for cluster in clusters):
        return np.array([-1, *clusters])[column.values], clusters
    names: list[object] = list(map(str, clusters))
    return to_object_array([None, *names])[column.values], names
