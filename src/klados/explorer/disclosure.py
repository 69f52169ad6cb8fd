"""The figures that a default explorer withholds.

The page holds each row's tip, so the figures of a node of one row would be that row's values. Withholding them is not
enough, since they are also the difference between those of its parent and its sibling. As in official statistics, some
complementary figures are therefore withheld too, until every difference spans MIN_GROUP_SIZE rows.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from klados.core.disclosure import MIN_GROUP_SIZE
from klados.data.hashed_levels import get_hashable_columns
from klados.evaluation.crosstab import CrosstabRow
from klados.evaluation.description import Description
from klados.explorer.top import TreeTop
from klados.runtime.arrays import Array

_MIN_ROUNDED_SIZE = 1000  # in a node of this many rows, a few rows are lost in the rounding of its figures
_MIN_OUTLIER_PARENT_SIZE = 20  # a few rows that branch off from this many could be recognized on a map


class Disclosure(NamedTuple):
    """What may be shown.

    Attributes:
        is_node_shown: For each node, whether it has figures.
        has_few_values: By the name of a column, the nodes in which only a few rows have a value.
        rare_levels: The column and the text of each level that so few rows have that it may be a name.
    """

    is_node_shown: Array
    has_few_values: dict[Hashable, Array]
    rare_levels: set[tuple[Hashable, str]]

    @classmethod
    def allow_all(cls, top: TreeTop) -> Disclosure:
        return cls(np.ones(len(top.ids), bool), {}, set())

    @classmethod
    def from_counts(cls, top: TreeTop, counts: Description | None) -> Disclosure:
        """`counts` describes the tips, with a weight of 1 for each row that counts."""
        if counts is None:
            return cls(find_shown_nodes(top, top.sizes), {}, set())
        schema, sums = counts.schema, counts.sums
        known_counts = {j: numbers.moments.weight for j, numbers in sums.numbers.items()}
        known_counts |= {j: level_counts[:, 1:].sum(axis=1) for j, level_counts in sums.counts.items()}
        by_node = top.sum_by_node(np.column_stack(list(known_counts.values())))
        has_few_values = (by_node > 0) & (by_node < MIN_GROUP_SIZE)
        rare_levels = {
            (schema.names[j], str(level))
            for j in get_hashable_columns(schema)
            for level, count in zip(schema.levels[j] or (), sums.counts[j][:, 1:].sum(axis=0))
            if count < MIN_GROUP_SIZE
        }
        names = [schema.names[j] for j in known_counts]
        return cls(
            find_shown_nodes(top, top.sum_by_node(sums.weights)), dict(zip(names, has_few_values.T)), rare_levels
        )

    def find_point_nodes(self, top: TreeTop) -> Array:
        """Return for each tip the node that a map assigns its points to, or −1 if they are omitted.

        That is its lowest shown ancestor, so that a point could be any of MIN_GROUP_SIZE rows.
        """
        is_shown, sizes, tips = self.is_node_shown, top.sizes, slice(top.split_count, None)
        nodes = np.where(is_shown, np.arange(len(sizes)), -1)
        for split, children in enumerate(top.children):
            is_outlying = (sizes[children] < MIN_GROUP_SIZE) & (sizes[split] >= _MIN_OUTLIER_PARENT_SIZE)
            nodes[children] = np.select([is_shown[children], is_outlying], [children, -1], nodes[split])
        row_counts = np.bincount(nodes[tips] + 1, sizes[tips])[nodes[tips] + 1]
        return np.where(is_shown[tips] | (row_counts >= MIN_GROUP_SIZE), nodes[tips], -1)

    def is_line_shown(self, row: CrosstabRow) -> bool:
        return (row.column, row.level) not in self.rare_levels

    def is_cell_shown(self, row: CrosstabRow, node: int) -> bool:
        return row.column not in self.has_few_values or not self.has_few_values[row.column][node]


def find_shown_nodes(top: TreeTop, sizes: Array) -> Array:
    """Return a mask of the nodes whose figures, and the differences between them, each span MIN_GROUP_SIZE rows."""
    is_shown = sizes >= MIN_GROUP_SIZE
    # For a withheld node, the rows that its figures would isolate from those of the nearest shown ancestor.
    exposed_counts = np.zeros(len(sizes))
    for split, children in enumerate(top.children):
        smaller, larger = sorted(children, key=sizes.item)
        if sizes[smaller] >= MIN_GROUP_SIZE:
            complement, exposed_count = smaller, exposed_counts[split]
        else:
            complement, exposed_count = larger, exposed_counts[split] + sizes[smaller]
        if 0 < exposed_count < MIN_GROUP_SIZE and sizes[split] < _MIN_ROUNDED_SIZE:
            is_shown[complement], exposed_counts[complement] = False, exposed_count
    return is_shown
