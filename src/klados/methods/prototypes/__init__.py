"""k-modes and k-prototypes (Huang, 1998): partition the rows around k centres.

A centre has a mean for each numeric column and a mode for each categorical one. The cost of a row is its squared
distance to its centre over the numeric columns, plus gamma for each mismatch. So k-modes is the case with no numeric
column, and k-means the case with no categorical one. A *descent* alternates assigning rows and updating centres until
the total cost reaches a local minimum. The search descends from several starts, then repeatedly swaps a centre for a
row and descends again, and keeps the best result.

| module                  | job                                                           |
| ----------------------- | ------------------------------------------------------------- |
| `kmodes`                | the public functions                                          |
| `solver`, `dask_driver` | encode a table and fit it, in memory or by Dask partitions    |
| `cost`                  | the fitted cost function, which encodes rows as points        |
| `search`, `budgets`     | the starts and swaps, and the number of each                  |
| `initialization`        | the methods that select initial centres                       |
| `coreset`               | the weighted sample on which `init="coreset"` ranks starts    |
| `kernels/`              | the compiled descents                                         |
| `sparse/`               | k-means and spherical k-means on sparse rows                  |
| `online`                | the variant that updates the centres after every row          |
| `global_kmeans`         | the costs for k = 1, 2, 3 and so on, from which k is selected |
| `sampling`              | weighted samples, and the embedding for the separation test   |
| `result`, `modes`       | `Prototypes`, and its level frequencies and tied modes        |
| `redaction`             | removes levels that identify a row from a saved model         |

Terms:

- A *point* is an encoded row. After deduplication, one point carries the total weight of each set of equal rows.
- A *batch pass* assigns every row and then updates every centre. A *transfer* moves one row and updates two centres.
- A cluster's *sufficient statistics* are its level weights and numeric moments, which add up over partitions.
- An *unknown* row has no value that a centre could match. Its weight is 0 and its label is −1.
"""
