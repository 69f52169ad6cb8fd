"""Describe the clusters of a partition, and measure their validity and stability.

- `describe.py` aggregates a table by cluster (`sums.py`, `typical.py`, and `dask_description.py` for Dask) into a
  `Description` (`description.py`). Its tests are in `significance.py`, and its table of variables by clusters is in
  `crosstab.py`, with the stems of `batteries.py`. `banner.py` adds bases, letters and indices, and
  `workbook.py` lays it out.
- `terms/` describes sparse rows by their top terms.
- `indval.py` finds indicator species, with the statistics in `indicator_species.py`. A description of species
  keeps their `abundances.py`, from which `synoptic.py` builds its table (`fidelity.py`, `synoptic_workbook.py`).
- `validity.py` has the silhouette and the Calinski-Harabasz index, with the kernels in `separation.py`.
- `refitting.py` refits a method for a range of k, and `bootstrap.py` on bootstrap samples, to judge its stability.
  `agreement.py` compares two partitions.
- `typing_tool/` selects the few columns that recover a partition, and writes a workbook that scores new rows.

An *active* column was used in the clustering, and an *illustrative* column is only described. A *v-test* is a
p-value expressed as a signed standard normal quantile.
"""
