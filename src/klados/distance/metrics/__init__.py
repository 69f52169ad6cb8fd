"""The metric definitions, and their registry.

A metric is a function, registered with `@metric`, that takes the data to fit on and returns a row transform and a
formula. To add one, write that function in the module for its kind of column.

| module       | job                                                                   |
| ------------ | --------------------------------------------------------------------- |
| `definition` | the types and the decorator that define a metric                      |
| `registry`   | `METRICS`, which maps every name and alias to its definition          |
| `numeric`    | metrics for numeric columns                                           |
| `binary`     | metrics for presence and absence                                      |
| `mixed`      | the default metric of a table with categories or missing values       |
| `gower`      | Gower's dissimilarity and simple matching                             |
| `geographic` | the distance between points given by longitude and latitude           |
| `custom`     | a user-defined function as a metric                                   |
| `sparse`     | the transforms and statistics that differ for sparse rows             |
| `statistics` | the column statistics that metrics learn when they are fitted         |
| `profiles`   | rows divided by their norm or their sum, without cancellation         |
| `checks`     | preconditions on the data, such as non-negative values                |
| `counts`     | detection of abundance tables, and their conversion to presence flags |
"""
