"""Dissimilarities between rows.

A *metric* is fitted to a table. It then gives a transform, which is applied once to each row, and a *formula*, which
is applied to each pair of transformed rows. The transformed rows are the *points* of a `Space`, and the clustering
algorithms read every dissimilarity from a `Space`.

| module             | job                                                                 |
| ------------------ | ------------------------------------------------------------------- |
| `metrics/`         | the definition of each named metric, and the registry               |
| `metric_options`   | the arguments with which a public function selects a metric         |
| `metric_selection` | chooses the metric and the column transforms for a table            |
| `fitted_metric`    | a fitted metric, which builds the `Space` of a table's rows         |
| `spaces/`          | the `Space` interface and its implementations                       |
| `kernels/`         | the formulas, and the compiled loops that evaluate them             |
| `precomputed`      | validates a dissimilarity matrix that the user supplies             |
| `deduplication`    | combines equal rows into weighted points                            |
| `embedding`        | a Euclidean embedding of rows under any metric, for selecting k     |
| `indicators`       | a one-hot embedding of rows under a categorical metric              |
| `redaction`        | removes the levels of single rows from a fitted metric              |
| `resampling`       | the dissimilarities under bootstrap resamples of the columns        |
"""
