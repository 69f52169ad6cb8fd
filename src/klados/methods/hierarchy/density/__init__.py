"""Hierarchies for clusters of any shape, which are built and cut on the minimum spanning tree of the rows.

`linkage.spanning_tree` defines core distance, reachability and edge order. A tree's merge m adds edge m of its spanning
tree, so another order of the same edges gives another hierarchy. Sizes are *frequencies*: a row counts as many times as
its weight, after survey weights are scaled to a mean of 1.

| module       | job                                                                        |
| ------------ | -------------------------------------------------------------------------- |
| `building`   | the spanning tree of all rows, including duplicates and those of weight 0  |
| `genie`      | the edge order of the Genie linkage                                        |
| `lumbermark` | the edges that `cut(k)` removes from a density tree                        |
| `condensed`  | the condensed tree, and HDBSCAN's selection of clusters from it            |
| `reordering` | the trees whose levels are those cuts, for plots, files and prediction     |
| `separation` | the suggested k, and the test of a cut's clusters                          |
| `cutting`    | the two cuts of a density tree                                             |
"""
