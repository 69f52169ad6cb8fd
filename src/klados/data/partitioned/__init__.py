"""Tables as sequences of partitions, in memory or in Dask.

A *partition* is a contiguous range of rows that fits in memory. An algorithm maps a *task* over the partitions and
combines the results. Each `collect` is one *pass* over the data. An *auxiliary input* is a second collection with
one value for each row, such as weights or labels.

`partitions` defines the protocol and its in-memory implementation, and `dask_partitions` implements it for Dask.
`digest` infers the column selection from a few rows. `tables` applies that selection to every partition, and merges
their schemas. `lazy_labels` builds per-row outputs as lazy Dask collections.
"""
