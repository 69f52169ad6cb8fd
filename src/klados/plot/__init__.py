"""Plots of results. No other package imports matplotlib at load time.

Plots:
    `dendrogram`, `panels`, `tanglegram`: one tree, a grid of subtrees, and two trees compared.
    `clustermap`, `heatmap`: a table or a dissimilarity matrix as a heatmap with dendrograms.
    `factor_map`: rows and variables on two ordination axes.
    `curves`, `silhouettes`, `profiles`: cost and scree curves, silhouette widths, and cluster profiles.
    `breaks`, `runs`, `choropleth`: natural breaks, the segments of a sequence, and clusters on a map.

Helpers:
    `style`: colours, axes, legends and tick labels.
    `strips`: the annotation strips of a heatmap.
    `side_labels`: the names of a heatmap's rows and columns.
    `map_variables`: the arrows and markers of a factor map.
    `labelling`: labels that do not overlap.
    `export`: saving a plot to a file.

A *pitch* is the distance between adjacent ticks or lines of text.
"""
