"""k-medoids: partition the rows around k of them, under any dissimilarity.

The cost is the weighted sum of dissimilarities from each row to its nearest medoid. FasterPAM (Schubert and Rousseeuw,
2021) swaps a medoid for another point while that reduces the cost. The search runs it from several starts and
perturbations with a limited pool of candidates, and finally with every point as a candidate, so no single swap improves
the result. Dissimilarities are computed in blocks, and the full matrix is not needed.

| module       | job                                                      |
| ------------ | -------------------------------------------------------- |
| `kmedoids`   | the public function                                      |
| `search`     | the starts, the perturbations and the final scans        |
| `candidates` | the selection of the points to try as medoids            |
| `fasterpam`  | the kernels that score and apply swaps                   |
| `full_scan`  | the scores of all points as candidates                   |
| `select_k`   | the selection of k, from approximate medoids on a sample |
| `result`     | `Medoids`                                                |

Terms:

- A *point* is a distinct row of positive weight, and a *medoid* is the point that is the centre of a cluster.
- A *candidate* is a point that is scored as a replacement for each medoid.
- A *pool* is a set of candidates with their stored dissimilarities to all points.
"""
