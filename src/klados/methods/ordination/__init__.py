"""Ordination: the few axes along which the rows of a table vary most.

PCA, CA, MCA and FAMD are one computation (Escofier and Pagès, 2008). A table is encoded as *features*: a number stays
a number, and a category becomes an indicator for each *slot* (missing, each level, unseen). Centring and scaling the
features gives the design matrix Z, and the axes are the eigenvectors of its weighted covariance. The methods differ
only in the scales and in the row weights.

| module                  | job                                                                  |
| ----------------------- | -------------------------------------------------------------------- |
| `ordinate`              | the public function                                                  |
| `fitting`               | the input that each method accepts, and how it scales the features   |
| `design`                | the design matrix in chunks of rows, with indicators stored as codes |
| `covariance`            | its means and covariances, as sums that add up over partitions       |
| `column_pairs`          | categorical columns merged in pairs, which is faster to cross        |
| `eigen`                 | all eigenpairs of a small matrix, or the first few of a large one    |
| `factorial`             | the axes of PCA, CA, MCA and FAMD                                    |
| `sparse`                | their moments and eigenvectors, for sparse rows                      |
| `principal_coordinates` | the axes of PCoA, from dissimilarities                               |
| `loadings`              | the linear map from features to coordinates                          |
| `placement`             | the coordinates of columns and levels                                |
| `jitter`                | the step of discrete columns on each axis, for the separation test   |
| `projection`            | the fitted model, which maps raw rows to the axes                    |
| `redaction`             | removes levels that identify a row from a saved model                |
| `result`, `summary`     | `Ordination`, a projection with its rows, and its printed form       |
| `environment`           | `EnvironmentFit`, the variables of a second table on two axes        |
| `vector_fitting`        | their arrows, centroids, r² and permutation test                     |
| `dask_driver`           | a common schema for the partitions of a Dask table                   |
"""
