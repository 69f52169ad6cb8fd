"""Spaces: sets of points whose pairwise dissimilarities are computed a block at a time.

| module        | job                                                                       |
| ------------- | ------------------------------------------------------------------------- |
| `base`        | the `Space` interface, and its implementations for a formula and a matrix |
| `pairs`       | named tuples from which a kernel computes the dissimilarity of one pair   |
| `scaling`     | power-of-two scales that keep squared distances in floating-point range   |
| `sparse`      | sparse rows, through an inverted index                                    |
| `matching`    | simple matching on bit-packed rows                                        |
| `correlation` | Pearson's and Spearman's correlations between rows with missing values    |

The *points* of a space are rows after the metric's transform. *Queries* are the points from which dissimilarities are
requested, and a *block* is the matrix of dissimilarities from a slice of queries to a slice of points.
"""
