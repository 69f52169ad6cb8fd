"""The kernels of k-means, k-modes and k-prototypes, which are one local search on one cost function.

`prototypes.search` drives the search: it chooses the starts and the swaps, and passes them to `working_set`.
`consolidation` uses the same steps to improve the cut of a tree.

| module             | job                                                                      |
| ------------------ | ------------------------------------------------------------------------ |
| `points`           | rows, centres, the cost between them, and each cluster's sums            |
| `lloyd`            | batch passes: assign every row, then update every centre                 |
| `hartigan`         | transfers of single rows                                                 |
| `local_search`     | descents that alternate the two, from several starts or after swaps      |
| `momentum`         | extrapolation of the means between batch passes                          |
| `working_set`      | descents on large tables, which mostly visit the rows near a boundary    |
| `bounds`           | float32 lower bounds on the costs of numeric rows                        |
| `bounded_pass`     | batch passes by those bounds                                             |
| `move_queue`       | the sums of the rows that such a pass moves                              |
| `parts`, `subsets` | parallel passes over consecutive panels, and copies of selected rows     |
| `kmeans_plus_plus` | the choice of rows for new centres                                       |
| `empty_clusters`   | rows for the clusters that a search left empty                           |
| `wide`             | k-means by matrix products, for many clusters and many numeric columns   |
| `consolidation`    | k-means from an existing partition                                       |

Shared terms:

- A *level* is a value of a categorical column, and its *code* is the integer that represents it.
- The *weight* of a cluster, or of a level in a cluster, is the sum of the weights of its rows.
- A mode's *margin* is its weight minus that of the runner-up level in the cluster.
- A *panel* is 64 consecutive rows stored column by column, with one row in each SIMD lane.
"""
