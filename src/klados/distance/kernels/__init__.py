"""The compiled kernels that compute dissimilarities.

| module            | job                                                                       |
| ----------------- | ------------------------------------------------------------------------- |
| `formulas`        | each dissimilarity as a fold over the columns of two rows                 |
| `tiles`           | the cache-blocked SIMD loop that evaluates any formula on many pairs      |
| `products`        | squared Euclidean distances by matrix products, with error bounds         |
| `sparse_products` | the same distances for one-hot and other mostly constant columns          |
| `column_sums`     | a formula's totals under many column weights, as one matrix product       |
| `condensed`       | indexing and allocation of a condensed (upper triangular) distance matrix |
| `triangle`        | a lock-free parallel schedule over all pairs of blocks of points          |
| `neighbors`       | each point's nearest neighbours, from one pass over all pairs             |
| `components`      | reduces a tile to the closest pairs across the components of a forest     |

Kernels that write many distances share one *output layout*: the distance from query q to point j goes to
`out[origins[q] + j]`, for `starts[q] <= j < stop`. Depending on `origins` and `starts`, that fills a rectangular block
or some rows of a condensed matrix.
"""
