"""k-means on sparse rows, in memory that is linear in the non-zeros plus k × columns.

Short texts share few terms, so the mean of unrelated ones is short, and is the nearest centre to most of them. Even
the optimum of k-means then has one cluster with most rows. *Spherical* k-means (Dhillon and Modha, 2001) scales every
row and centre to length 1, which removes that advantage. Both minimize the squared distances to the centres.

| module      | job                                                          |
| ----------- | ------------------------------------------------------------ |
| `cost`      | the fitted cost function, which encodes rows                 |
| `solver`    | encodes a table, selects k and builds the result             |
| `search`    | the starts, the swaps, and the costs for k = 1, 2, 3, …      |
| `seeding`   | the choice of rows for new centres                           |
| `transfers` | the compiled descent                                         |
| `groups`    | moves of all the rows of a cluster that share a column       |
| `points`    | the weighted rows, and their distances to centres            |
"""
