"""Regionalization: connected clusters, or *regions*, each with a total size of at least `min_size`.

A row's *size* is its entry in `size_weights`, such as its population, and a region's *total* is the sum of its sizes.
A partition is *feasible* if every total is at least `min_size`. Sizes are independent of the row weights, which only
enter the sum of squares.

| module          | job                                                                        |
| --------------- | -------------------------------------------------------------------------- |
| `search`        | finds a feasible partition from a tree, and lowers its sum of squares      |
| `islands`       | links small islands to the nearest land                                    |
| `problem`       | the graph, sizes and coordinates that the kernels read                     |
| `recombination` | partitions a few adjacent regions again, for more regions or a lower cost  |
| `transfers`     | moves single rows across boundaries                                        |
"""
