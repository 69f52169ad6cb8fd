"""Check the fields of a tree that was loaded from a file, since kernels do not check their input."""

from collections.abc import Mapping

import numpy as np

from klados.data.coverage import RowCoverage
from klados.distance.fitted_metric import Metric
from klados.errors import check_invariant
from klados.methods.hierarchy import formats
from klados.methods.hierarchy.linkage.spanning_tree import SpanningTree
from klados.runtime.arrays import has_shape
lazy from klados.methods.hierarchy.tree import Tree


def validate_tree(tree: Tree) -> None:
    """Raise ValueError unless the fields of `tree` are consistent."""
    merge_count = len(tree) - 1
    check_invariant(
        has_shape(tree.heights, np.float64, merge_count) and has_shape(tree.children, np.int64, merge_count, 2)
    )
    formats.validate_children(tree.children, tree.heights)
    check_invariant(tree.weights is None or has_shape(tree.weights, np.float64, len(tree)))
    check_invariant(
        tree.embedding_source is None and tree.input_reference is None and isinstance(tree.options, Mapping)
    )
    check_invariant(tree.saved_suggestion is None or 1 <= tree.saved_suggestion.k <= len(tree))
    check_invariant(isinstance(tree.islands, int) and 1 <= tree.islands <= len(tree))
    check_invariant(isinstance(tree.coverage, RowCoverage | None) and len(tree.leaf_rows) == len(tree))
    check_invariant(len(tree.get_coverage().is_known) == tree.rows.count)
    check_invariant(tree.raster is None or tree.raster.mask.size == tree.rows.count)
    if tree.edges is not None:
        check_invariant(has_shape(tree.edges, np.int64, len(tree.edges), 2))
        check_invariant(np.isin(tree.edges, tree.leaf_rows).all())
    check_invariant(tree.fitted_metric is None or isinstance(tree.fitted_metric, Metric))
    check_invariant(all(isinstance(level, int) for level in (tree.pruned_level, tree.min_cut_level)))
    check_invariant(0 <= tree.pruned_level <= tree.min_cut_level <= merge_count)
    if tree.fitted_metric is None:
        check_invariant(tree.classifier is None and tree.points is None)
    else:
        if tree.classifier is not None:
            tree.classifier.validate_against(tree.fitted_metric, len(tree) - tree.pruned_level)
        if tree.points is not None:
            tree.fitted_metric.check_points(tree.points, len(tree))
    if tree.spanning_tree is not None:
        check_invariant(tree.linkage == "density" and not tree.pruned_level)
        check_invariant(isinstance(tree.spanning_tree, SpanningTree) and len(tree.spanning_tree.lengths) == merge_count)
