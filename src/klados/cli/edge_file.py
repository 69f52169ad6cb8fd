"""Read the edge list or adjacency matrix passed to `--connectivity`."""

from contextlib import suppress
from pathlib import Path

import polars as pl

import klados as kl
from klados.data.rows import RowIndex
from klados.data.spatial.edge_lists import is_header
from klados.errors import InputError

_MAX_EDGE_FILE_WIDTH = 3


def read_edge_file(path: Path, rows: RowIndex) -> pl.DataFrame:
    """Return the edge list or adjacency matrix in `path`. Its first line is a header unless it refers to `rows`."""
    separator = _detect_separator(path)
    lines = _read_ids(path, separator, has_header=False)
    if lines.width > _MAX_EDGE_FILE_WIDTH:
        has_header = lines.shape != (rows.count, rows.count)
    else:
        first_pair, *other_pairs = lines[:, :2].rows()
        has_header = is_header(list(first_pair), [value for pair in other_pairs for value in pair], rows)
    return _read_ids(path, separator, has_header=True) if has_header else lines


def _detect_separator(path: Path) -> str | None:
    """Return a `sep` that gives several columns. With `sep=None`, `read` can parse `1,2` or `a b` as one cell."""
    for separator in None, ",", "space":
        with suppress(InputError):
            if _read_ids(path, separator, has_header=False).width > 1:
                return separator
    return None


def _read_ids(path: Path, separator: str | None, has_header: bool) -> pl.DataFrame:
    # The cells are ids: the last line is not a total, and `NA` can name a row.
    return kl.read(path, sep=separator, header=has_header, footer=0, na=[""], types="nominal")
