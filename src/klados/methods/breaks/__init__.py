"""Natural breaks: Fisher's optimal partition of one variable into k classes with the minimum sum of squares.

Optimal classes are contiguous ranges of the sorted values. The search summarizes ranges as *blocks*, and uses lower and
upper bounds on the cost to discard the blocks that cannot contain an optimal *break* (a boundary between classes). It
subdivides only the remaining, *open* blocks. Start with `fisher`, then `bracket`.

Interface:
    `fisher`, `result`: the public function and its result.
    `variable`, `value_codec`: input preparation, and conversion of dates and large integers to floats.
    `select_k`: the partitions for each k, and the selection of k.
    `classify`, `binning`: labels for values, and binned columns.

Search:
    `bracket`: the bounding loop. `min_size` is its variant with a minimum class size.
    `lagrangian`, `least_weight`: the optimal k classes of weighted points, by a search over a penalty per class.
    `sparse_table`: the sum of squares of any range of points in constant time.

Blocks:
    `blocks`, `summation`: the block record, and its numerically stable computation.
    `sample_sort`: the sort of the values, on threads.
    `sorted_values`, `dask_driver`: sources of blocks, in memory and on Dask.
"""
