"""The summary of a tree, and the parts of it that the summary of a cut repeats."""

import numpy as np

from klados.core.nearest_center import NearestCenterClassifier
from klados.core.partition_summary import format_suggestion
from klados.core.summary import Summary, SummaryColumn, SummaryTable, format_value
from klados.data.coverage import format_coverage_notes
from klados.errors import format_count, format_list
from klados.methods.hierarchy.cut_classifier import require_metric, select_predictor_leaves
from klados.methods.hierarchy.density.cutting import has_noise_rule
from klados.methods.hierarchy.min_size import format_size
from klados.methods.hierarchy.regions.islands import can_link_islands
lazy from klados.methods.hierarchy.cut import Cut
lazy from klados.methods.hierarchy.tree import Tree

_DISPLAYED_MERGE_COUNT = 8
_MAX_LISTED_CLUSTERS = 40


def list_tree_notes(tree: Tree) -> list[str]:
    """Return the summary lines on the linkage, inversions, connectivity, metric and coverage."""
    notes = [f"Linkage: {tree.linkage}"] if tree.linkage else []
    if tree.spanning_tree is not None and tree.weights is not None and _has_only_heavy_rows(tree):
        notes.append('Every row weighs at least min_samples. If these are survey weights, give weight_kind="survey"')
    if inversions := int(np.count_nonzero(tree.heights[1:] < tree.heights[:-1])):
        notes.append(f"{format_count(inversions, 'inversion')}, where a merge is lower than the one before")
    if tree.edges is not None:
        islands = f", which leave {tree.islands:,} islands" if tree.islands > 1 else ""
        links = f": {format_count(len(tree.edges), 'link')}" if len(tree.edges) or not tree.pruned_level else ""
        notes.append(f"Only neighbours merge{links}{islands}")
    if tree.linked_island_count:
        notes.append(f"Linked to the nearest land: {format_count(tree.linked_island_count, 'island')}")
    notes += [] if tree.fitted_metric is None else tree.fitted_metric.format_notes()
    return notes + format_coverage_notes(tree.rows.count - len(tree), tree.get_coverage().low_coverage_count)


def _has_only_heavy_rows(tree: Tree) -> bool:
    """Return True if the weights make all core distances of a density tree 0, so that it is single linkage."""
    assert tree.spanning_tree is not None
    return tree.options.get("min_samples") != 1 and not tree.spanning_tree.core_distances.any()


def describe_cut_rule(cut: Cut) -> list[str]:
    """Return the summary lines on how `cut` was made."""
    rule = cut.rule
    if rule is None and 0 < cut.level <= cut.tree.pruned_level:
        return [f"Cut at level {cut.level:,}"]
    if rule is None:
        hints = ["No cluster spans two islands. min_size (--min-size) links small ones"] * can_link_islands(cut.tree)
        return [f"Cut at level {cut.level:,}, height {format_value(cut.height)}", *_list_tie_warnings(cut), *hints]
    if not rule:
        return ["Cut at long edges of the spanning tree that leave no tiny cluster"]
    if "nodes" in rule:
        return ["Cut at chosen nodes"]
    if "size_weights" in rule:
        quantity = rule["size_weights"] or "size"
        return [f"Cut into clusters whose {quantity} totals at least {format_size(rule['min_size'])}"]
    size_text = f"clusters of at least {format_count(int(rule['min_size']), 'row')}"
    unassigned_text = format_count(len(cut.tree) - int(cut.sizes.sum()), "row")
    if has_noise_rule(rule):
        return [f"Density cut into {size_text}; {unassigned_text} left as noise"]
    if "deep_split" in rule:
        return [
            f"Dynamic cut into {size_text}, with a deep split of {rule['deep_split']}; {unassigned_text} in no cluster"
        ]
    return [f"Cut into {size_text}; smaller branches joined the nearest"]


def _list_tie_warnings(cut: Cut) -> list[str]:
    """Return a warning if `cut` falls between merges of equal height, so that it is not unique."""
    tree = cut.tree
    if not tree.islands < cut.k <= len(tree):
        return []
    next_height = tree.heights[cut.level]
    if next_height == 0:
        return ["The cut splits identical rows, so choose a smaller k"]
    if cut.level and np.isclose(next_height, tree.heights[cut.level - 1], rtol=1e-12, atol=0):
        return ["The cut falls between tied merges, so another partition is just as good"]
    return []


def build_merge_tables(tree: Tree, around_k: int = 0) -> list[SummaryTable]:
    """Return a table of the last merges, or of those near a large `around_k`. A tree without any gives no table."""
    first_k = max(2 if around_k <= _DISPLAYED_MERGE_COUNT else around_k - _DISPLAYED_MERGE_COUNT // 2, tree.islands + 1)
    ks = np.arange(first_k, min(first_k + _DISPLAYED_MERGE_COUNT, len(tree) + 1))
    ks = ks[ks < len(tree) - tree.pruned_level] if tree.pruned_level else ks
    heights = np.append(0.0, tree.heights)  # by level
    levels = len(tree) - ks
    jumps = heights[levels + 1] - heights[levels]
    columns = {"k": ks, "level": levels, "height": heights[levels], "jump to the next": jumps}
    return (
        [SummaryTable("The last merges" if first_k == 2 else "The merges around the cut", columns)] if len(ks) else []
    )


def summarize_tree(tree: Tree) -> Summary:
    notes = [*list_tree_notes(tree), format_suggestion(tree.suggestion)]
    if tree.pruned_level:
        notes.append(f"Saved without its rows, down to {format_count(len(tree) - tree.pruned_level, 'cluster')}")
    return Summary(f"Tree of {format_count(len(tree), 'row')}", notes, build_merge_tables(tree, tree.suggestion.k))


def format_agreement(cut: Cut, classifier: NearestCenterClassifier, agreement: float) -> str:
    """Return the summary line on `predict`. `agreement` omits the rows of weight 0, so they are labelled here."""
    tree, labels, detail = cut.tree, cut.leaf_labels, ""
    if tree.weights is not None and tree.points is not None:
        assigned_rows, predictor_rows = np.flatnonzero(labels >= 0), select_predictor_leaves(tree, labels)
        if len(rows := np.setdiff1d(assigned_rows, predictor_rows, assume_unique=True)):
            predicted = classifier.label_queries(require_metric(tree), tree.get_space().take(rows))
            changed_count = int(np.count_nonzero(predicted != labels[rows]))
            agreement = (agreement * len(predictor_rows) + len(rows) - changed_count) / len(assigned_rows)
            if changed_count:
                detail = f". It changes the label of {changed_count:,} of the {len(rows):,} with weight 0"
    if has_noise_rule(cut.rule):
        detail += ". That excludes the noise rows, to which it gives the nearest cluster"
    return f"Predicting gives {agreement:.1%} of these rows their own cluster back{detail}"


def is_mostly_singletons(cut: Cut) -> bool:
    """Whether `cut` has many clusters, most of one row, as in a search for duplicates."""
    return cut.totals is None and cut.k > _MAX_LISTED_CLUSTERS and 2 * int(np.count_nonzero(cut.sizes == 1)) > cut.k


def summarize_duplicates(cut: Cut, notes: list[str]) -> Summary:
    """Return a summary that lists only the clusters of several rows, for a cut that is mostly singletons."""
    groups = np.flatnonzero(cut.sizes > 1)
    groups = groups[np.argsort(-cut.sizes[groups], kind="stable")]
    singleton_count = cut.k - len(groups)
    title = (
        f"{format_count(len(groups), 'group')} of more than one row, and {format_count(singleton_count, 'row')} alone"
    )
    notes.append(f"Keeping the representatives leaves {cut.k:,} of {format_count(len(cut.tree), 'row')}")
    members = [
        format_list(cut.rows.get_names_or_indices(np.flatnonzero(cut.labels == group)), 5)
        for group in groups[:_MAX_LISTED_CLUSTERS]
    ]
    table: dict[str, SummaryColumn] = {
        "cluster": cut.map_labels_to_names(groups),
        "count": cut.sizes[groups],
        "members": members + [""] * (len(groups) - len(members)),
    }
    return Summary(title, notes, [SummaryTable("The groups, from the largest", table)] if len(groups) else [])
