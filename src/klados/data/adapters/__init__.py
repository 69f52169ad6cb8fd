"""Adapters from NumPy, SciPy, pandas, polars and Arrow containers to columns.

`sources` opens a table as a `Source`, which encodes its columns on demand. `cells` encodes one column of any library,
with `texts` as the fast path for long Arrow strings. `sparse` wraps a sparse matrix without densifying it,
and `sparse_sums` adds up its rows.

The adapters call each library directly. Narwhals is slower on wide frames, and its dtypes omit distinctions that the
encoding needs, such as ordered Arrow dictionaries and object columns of mixed types.
"""
