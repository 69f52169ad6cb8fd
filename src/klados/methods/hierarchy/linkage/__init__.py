"""Agglomerative clustering: the algorithms that repeatedly merge the two closest clusters.

The entry point is `building.merge_rows`. It takes a `Space` of points and a linkage, and returns `merges.Merges`, from
which `hierarchy` builds the tree. `linkages` defines the linkages, `custom_linkage` wraps a user-defined one, and
`dispatch` selects the algorithm. All algorithms give the same tree, except for ties.

| linkage                     | space                            | algorithm                                  |
| --------------------------- | -------------------------------- | ------------------------------------------ |
| single                      | Euclidean, few columns           | `boruvka`, on a `kdtree`                   |
| single                      | many columns and rows            | `spanning_passes` and `list_boruvka`       |
| single                      | a matrix                         | `matrix_boruvka`                           |
| single                      | any other                        | `prim`                                     |
| centre-based, such as Ward  | Euclidean, few columns           | `generic`, over a `center_store`           |
| Ward, average of squares    | many columns and rows            | `center_passes` and `list_rounds`          |
| Ward, average, complete     | any other formula, many rows     | `passes` and `list_rounds`, then a matrix  |
| any reducible one           | a large matrix                   | `matrix_rounds`, then a smaller matrix     |
| any                         | any, with a connectivity graph   | `generic`, over a `constrained` store      |
| any                         | a matrix                         | `generic`, over a `matrix_store`           |

The other modules support these:

- `generic` uses `store` (its interface to the distances), `clusters`, `reciprocal` and `tournament` (its queue).
- `spanning_tree` defines the tree that single linkage shares with `density` and `genie`, and `core_distances` serves
  `prim`. `boruvka` starts with `neighbor_edges`, which uses `kdtree_neighbors` and `spanning_forest`.
- `kdtree_search` and `batch_search` query the k-d tree, and `recomputation` corrects heights computed from centres.
- `cluster_distance`, `members` and `tilings` compute distances between clusters without a matrix.
- `listing` builds the neighbour lists of a pass, which `list_search` and `list_core_distances` read.
- `slot_list` and `argmin` serve the scans of matrix rows.

Terms:

- A *point* is a weighted row of the space. A *leaf* is a cluster of one point, and a *union* is a cluster created by
  merging two *children*. An algorithm that continues from another treats its input clusters as leaves.
- In a k-d tree, a *point* is a cluster's centre, and a *leaf* is a bucket of 16 points.
- The *distance* between two clusters is the stored value, and the *criterion* is the function of it that each merge
  minimizes. `linkages` defines both. *Nearest* and *closest* refer to the criterion.
- A merge's *height* is its criterion, until `dispatch` converts it to the output height. For Ward, the distance is the
  squared distance between centres, the criterion is the increase in the sum of squares, and the output height is √(2 ×
  increase).
- A *slot* is a cluster's index in the per-cluster arrays. In `generic`, a union reuses the slot of its heavier child.
- A cluster's *representative* is one of its points, as in union-find. It does not change when slots are renumbered.
- A linkage is *reducible* if the union of two reciprocal nearest neighbours is never nearer to a third cluster than
  both its children were. Merges can then be made out of height order, as `reciprocal` explains.
- *Lanes* are the elements of a SIMD vector. An *operation count* estimates work as the number of values read.
"""
