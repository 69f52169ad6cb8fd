"""Read Parquet through Dask, for a directory of files or a table that is larger than memory."""

import logging
from contextlib import ExitStack
from pathlib import Path

lazy import dask
lazy import pandas as pd
lazy import pyarrow.dataset

from klados.cli.options import InputOptions
from klados.data.adapters.sources import Data
from klados.errors import InputError
from klados.io.formats.pandas_metadata import PandasMetadata
from klados.io.options import ReadOptions


def read_dask_frame(input_options: InputOptions, stack: ExitStack) -> Data:
    """Return the input as a Dask frame. The client and any local cluster are closed when `stack` exits."""
    try:
        import dask.dataframe as dd
        from distributed import Client, LocalCluster
    except ImportError:
        raise InputError(
            "A directory as FILE, --workers and --scheduler need Dask. Install Klados with its dask extra."
        ) from None
    if input_options.workers and input_options.scheduler:
        raise InputError(
            f"Give --workers {input_options.workers} for a local cluster or --scheduler {input_options.scheduler} "
            "for an existing one, not both."
        )
    if input_options.transpose:
        raise InputError(
            "--transpose needs one file in memory. Leave out --workers and --scheduler, and name the file."
        )
    path = Path(input_options.file).expanduser()
    try:
        frame = dd.read_parquet(path)
    except ValueError:
        raise InputError(
            f"{input_options.file} is not Parquet, which Dask needs. Convert it, or name one file."
        ) from None
    if not len(frame.columns):
        raise InputError(f"{input_options.file} holds no .parquet files. Name a directory that does, or one file.")
    if input_options.workers:
        cluster = LocalCluster(
            n_workers=input_options.workers,
            threads_per_worker=1,
            silence_logs=logging.CRITICAL,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        )
        stack.enter_context(Client(stack.enter_context(cluster)))
    elif input_options.scheduler:
        stack.enter_context(Client(input_options.scheduler))
    return frame


def apply_read_options(frame: Data, input_options: InputOptions, read_options: ReadOptions) -> Data:
    """Return `frame` with its missing codes masked, and its numeric categoricals restored from the pandas metadata."""
    dataset = pyarrow.dataset.dataset(Path(input_options.file).expanduser(), partitioning="hive")
    categoricals = PandasMetadata.from_schema(dataset.schema).categoricals
    codes = read_options.get_missing_codes(list(frame.columns))
    matched_codes = {}
    for name, dtype in frame.dtypes.items():
        if codes[name].texts:
            is_code = frame[name].isin(codes[name].numbers if dtype.kind in "iuf" else codes[name].texts)
            matched_codes[name] = frame[name][is_code].unique()
            frame = frame.assign(**{name: frame[name].mask(is_code)})
        is_partition_key = dtype.name == "category" and name not in categoricals and dtype.categories.dtype.kind in "iu"
        if is_partition_key:  # a Hive key such as year=2020 is numeric, as it is in a single file
            frame = frame.astype({name: "int64"})
        elif name in categoricals and dtype.kind in "iuf":
            frame = frame.assign(**{name: _convert_to_categorical(frame[name], categoricals[name])})
    for name, values in dask.compute(matched_codes)[0].items():
        codes[name].record_matches(values)
    return frame


def _convert_to_categorical(column: Data, is_ordered: bool) -> Data:
    return column.astype(pd.CategoricalDtype(sorted(column.dropna().unique().compute()), is_ordered))
