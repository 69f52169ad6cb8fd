"""Select the number of clusters k, and test whether a partition's clusters are separated in the data.

Selecting k:
    `k_selection`: the cost curve and suggested k that a result stores.
    `suggestion`: the default rule, which ranks candidates for k by their gains and tests the best ones.
    `gain_rules`, `height_rules`, `segmentation_rule`: rules for cost curves, tree heights and sequences.
    `splits`: the top merges of a tree, in reverse order.
    `segments`: approximate classes of one variable for every k.

Testing a partition:
    `separation_test`: the test behind `is_clear`.
    `bimodality`: the evidence for a density minimum between two clusters.
    `discrete`: corrections for rounded and categorical columns.
    `outliers`: the size threshold for outlier clusters.

Terms:
    gain: The cost reduction from k − 1 to k clusters.
    valley: A minimum of the density of rows on the line between two cluster centres.
    group: A cluster that is too large to be a set of outliers.
    clear: A partition is clear if it passes the separation test.
"""
