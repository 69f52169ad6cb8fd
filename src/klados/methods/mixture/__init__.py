"""Finite mixtures for any table, fitted by expectation-maximization (Dempster, Laird and Rubin, 1977).

Within a class, categorical columns are independent (Lazarsfeld and Henry, 1968), and numeric ones are jointly normal.
Rows are encoded as for k-prototypes, by its solver, which also supplies the first start.

| module               | job                                                             |
| -------------------- | --------------------------------------------------------------- |
| `mixture`            | the public function                                             |
| `binary_columns`     | the numeric columns that are modelled as categories             |
| `problem`            | the encoded table, in memory or in Dask, and its sample size    |
| `select_k`           | the information criteria for k = 1, 2, ..., and the choice of k |
| `search`             | the starts, and the choice of covariance structure              |
| `em`                 | iterates a batch of runs to convergence                         |
| `parameters`         | the parameters, their prior, and the M-step                     |
| `passes`, `kernels`  | the E-step, fused with the sums that the M-step needs           |
| `result`, `profiles` | `Mixture`, and its parameters in the data's own terms           |

Terms:

- A *run* is the sequence of iterations from one start. A *batch* of runs advances together, and its arrays have the
  run as their first axis.
- A *pass* reads every row once, and returns the sufficient statistics of each run.
- A *slot* is the index of a level among those of all categorical columns, as in `data.encoder`.
- A covariance has shape (d, d), or (d, 1) if it is diagonal.
"""
