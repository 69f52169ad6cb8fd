"""One directory for each method, with its public function, result class, algorithms and Dask driver.

| directory      | functions                         | method                                        |
| -------------- | --------------------------------- | --------------------------------------------- |
| `breaks`       | `fisher`                          | optimal natural breaks of one variable        |
| `hierarchy`    | `agglomerate`, `approximate_ward` | agglomerative clustering, and cuts of a tree  |
| `medoids`      | `kmedoids`                        | k-medoids, for any metric                     |
| `mixture`      | `fit_mixture`                     | latent classes and Gaussian mixtures          |
| `prototypes`   | `kmodes`, `kprototypes`           | k-means for categorical and mixed columns     |
| `segmentation` | `segment`                         | optimal contiguous segments of ordered rows   |
| `ordination`   | `ordinate`                        | principal axes, whose scores can be clustered |

`dissimilarity` computes a matrix of pairwise distances. `registry` lists the clustering methods, and
docs/architecture.md shows how to add one. A *Dask driver* runs a method in passes over the partitions of a collection.
"""
