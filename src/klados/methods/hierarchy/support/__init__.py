"""Branch support by the multiscale bootstrap (Shimodaira, 2004), as in R's pvclust.

- `estimate.py` holds `estimate_support`, which validates its input and runs the resamples in batches.
- `recovery.py` rebuilds the tree of one resample, and finds the merges that it recovers.
- `multiscale.py` fits AU and BP to the recovery counts.
- `table.py` reads the resulting table, for plots and Newick.

A merge is *recovered* if its rows are exactly a cluster of the resample's tree. A *scale* is the number of drawn
columns over the number of columns. `distance/resampling.py` computes the distances of a resample.
"""
