"""The outputs of `klados tree --support`."""

import numpy as np

from klados.cli.command_result import CommandResult
from klados.core.summary import Summary, SummaryTable, format_percentages
from klados.data.rows import Frame
from klados.errors import format_count
from klados.methods.hierarchy.support.table import MIN_SIGNIFICANT_AU, BranchSupport
lazy from klados.methods.hierarchy.cut import Cut


def add_support(result: CommandResult, cut: Cut, support: Frame, n_resamples: int) -> CommandResult:
    """Return `result` with `support` in its printout, its plot and its JSON record."""
    estimates = BranchSupport.from_frame(support, cut.tree.layout)
    return result._replace(
        build_record=lambda: {**result.build_record(), **estimates._asdict()},
        plot_options={"support": support},
        summaries=[_summarize_support(cut, estimates, n_resamples)],
    )


def _summarize_support(cut: Cut, support: BranchSupport, n_resamples: int) -> Summary:
    """List the support of each cluster of `cut` that is exactly one merge, and count the significant merges."""
    tree, layout = cut.tree, cut.tree.layout
    intervals = zip(layout.start[len(tree) :].tolist(), layout.size[len(tree) :].tolist())
    merge_by_interval = {interval: merge for merge, interval in enumerate(intervals)}
    estimates = np.full((2, cut.k), np.nan)
    for cluster in range(cut.k):
        positions = np.flatnonzero(cut.leaf_labels[layout.order] == cluster)
        is_interval = len(positions) and positions[-1] - positions[0] + 1 == len(positions)
        if is_interval and (merge := merge_by_interval.get((int(positions[0]), len(positions)))) is not None:
            estimates[:, cluster] = support.au[merge], support.bp[merge]
    columns = {
        "cluster": cut.cluster_names,
        "AU": format_percentages(estimates[0]),
        "BP": format_percentages(estimates[1]),
    }
    significant_count = np.count_nonzero(support.au[:-1] >= MIN_SIGNIFICANT_AU)
    notes = [
        f"AU is at least {MIN_SIGNIFICANT_AU:.0%} for {significant_count:,} of the "
        f"{format_count(len(support.au[:-1]), 'merge')} below the root."
    ]
    if np.isnan(estimates).any():
        notes.append("A cluster that is a single row, or is not a branch of the tree, has no support value.")
    title = f"Branch support, from {n_resamples:,} resamples of the columns at each of 10 scales"
    return Summary(title, notes, [SummaryTable("", columns)])
