"""What all methods share: their prepared input, their specification, their results and the codec that saves them.

A method prepares a `Dataset` and returns a `Partition`, which assigns each row a cluster label from 0 to k − 1, or −1
for an unassigned row. Start with `dataset`, then `partition`.

Input:
    `dataset`, `dissimilarity`: the rows to cluster, as columns or as a precomputed matrix.
    `labels`: the labels argument of public functions.
    `fit_parameters`, `inheritance`: the arguments of a fit, and their reuse in later calls.
    `method_spec`: a method's entry in the registry.

Results:
    `result`, `partition`, `summary`: the base classes, and their printed form.
    `partition_summary`: the tables and notes that the summaries of clusterings share.
    `nearest_center`: the classifier for new rows.
    `saving`, `codec`, `disclosure`: the saved format, and the limits on the data that it contains.
"""
