"""A grid of dendrograms, one for each subtree of a cut."""

import math
from typing import Any

from matplotlib.figure import Figure

from klados.errors import InputError, format_count
from klados.plot.dendrogram import dendrogram
from klados.plot.style import PALETTE, create_figure, get_cluster_color
lazy from klados.methods.hierarchy.tree import Tree

_MAX_PANELS = 64
_MAX_EXPANDED_LEAVES = 30


def plot_subtree_grid(
    tree: Tree,
    k: int | None = None,
    height: float | None = None,
    level: int | None = None,
    figure: Figure | None = None,
    **options: Any,
) -> Figure:
    """Draw the subtrees on a common height scale. `options` are passed to `dendrogram`."""
    level = tree.resolve_level(k=k, height=height, level=level)
    if len(tree) - level > _MAX_PANELS:
        raise InputError(f"A grid of {len(tree) - level:,} subtrees could not be read. Cut into at most {_MAX_PANELS}.")
    subtrees, colors = tree.subtrees(level=level), options.pop("colors", PALETTE)
    column_count = len(subtrees) if len(subtrees) <= 3 else math.ceil(len(subtrees) ** 0.5)
    row_count = -(-len(subtrees) // column_count)
    figure = create_figure(3.8 * column_count, 3 * row_count) if figure is None else figure
    max_height = float(tree.heights[:level].max(initial=0)) or 1.0
    is_horizontal = options.get("orientation", "top") in ("top", "bottom", "row")
    for cluster, subtree in enumerate(subtrees):
        title, ax = (
            f"Cluster {cluster}: {format_count(len(subtree), 'row')}",
            figure.add_subplot(row_count, column_count, cluster + 1),
        )
        lowest_level = len(subtree) - 10 if len(subtree) > _MAX_EXPANDED_LEAVES else 0
        dendrogram(
            subtree,
            ax,
            k=1,
            level=lowest_level,
            colors=[get_cluster_color(cluster, colors)],
            legend=False,
            title=title,
            **options,
        )
        (ax.set_ybound if is_horizontal else ax.set_xbound)(
            -options.get("label_gap", 0.05) * max_height, 1.04 * max_height
        )
    return figure
