"""Agglomerative hierarchical clustering: build a tree of merges, then cut it into clusters.

Each row starts as a cluster, and the two closest clusters are merged until one remains. The *linkage* defines the
distance between clusters, and a merge's *height* is the distance at which it occurs. A *cut* derives a partition from
the tree, at one level or at different heights in different branches.

A tree of n rows has n − 1 merges. *Level* l is the partition after l merges, which has n − l clusters. An *island* is a
connected component of the connectivity graph. An *inversion* is a merge that is lower than an earlier one.

| modules                                        | job                                                         |
| ---------------------------------------------- | ----------------------------------------------------------- |
| `agglomerate`, `linkage/`                      | the public function, and the algorithms that find merges    |
| `density/`                                     | the density and Genie trees, and the cuts of the former     |
| `support/`                                     | the AU and BP of each merge, by resampling the columns      |
| `approximate`, `approximate_result`            | Ward's tree of weighted centres, for very many rows         |
| `tree`, `node`, `tree_plots`, `summary`        | the `Tree` result                                           |
| `structure`, `ordering`, `cophenetic`          | leaf positions, optimal leaf order and cophenetic distances |
| `select_k`, `cutting`, `min_size`, `dynamic`   | the selection of k, and the cutting rules                   |
| `node_cut`, `tree_explorer`                    | the cut at chosen nodes, and the explorer that chooses them |
| `regions/`, `size_weights`                     | connected clusters with a minimum total, and the row sizes  |
| `joining`                                      | assigns the rows that a cutting rule left unassigned        |
| `cut`, `centers`                               | the `Cut` result, and its consolidation                     |
| `cut_classifier`, `prediction`                 | the classifier of a cut, and the fit of its subclusters     |
| `formats`, `pruning`, `redaction`              | SciPy and Newick formats, and redaction before saving       |
| `validation`                                   | the checks on a loaded tree                                 |
"""
