"""Trees in other programs' formats: SciPy's linkage matrix, and Newick."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from klados.core.summary import escape_control_characters
from klados.errors import InputError
from klados.runtime.arrays import Array, find_first_true

_PLAIN_NAME = re.compile(r"[A-Za-z0-9.+-]+")  # without quotes, an underscore would be read as a space


def parse_linkage_matrix(matrix: ArrayLike) -> tuple[Array, Array]:
    """Return the validated children and heights, sorted so that a merge precedes a lower one only as its descendant."""
    rows = np.array(matrix, np.float64)
    if rows.ndim != 2 or rows.shape[1] != 4:
        raise InputError(f"A linkage matrix has 4 columns and a row for each merge, not shape {rows.shape}.")
    children, heights, leaf_count = validate_children(rows[:, :2], rows[:, 2]), rows[:, 2], len(rows) + 1
    if np.all(heights[1:] >= heights[:-1]):
        return children, heights.copy()
    max_heights = [0.0] * leaf_count
    for (left, right), height in zip(children.tolist(), heights.tolist()):
        max_heights.append(max(height, max_heights[left], max_heights[right]))
    order = np.argsort(max_heights[leaf_count:], kind="stable")
    new_nodes = np.append(np.arange(leaf_count), leaf_count + np.argsort(order))
    return new_nodes[children[order]], heights[order]


def validate_children(children: Array, heights: Array) -> Array:
    """Return `children` as int64. Raise InputError unless they form a tree and `heights` are finite."""
    merge_nodes = np.arange(len(children))[:, None] + len(children) + 1
    is_invalid = ~((children >= 0) & (children < merge_nodes) & (children == np.rint(children)))
    if not is_invalid.any():
        is_invalid = np.bincount(children.astype(np.int64).ravel())[children.astype(np.int64)] > 1
    if is_invalid.any():
        raise InputError(
            f"Merge {find_first_true(is_invalid) // 2} joins a cluster that does not exist or is joined twice. "
            "Correct it."
        )
    if not np.isfinite(heights).all():
        raise InputError(f"The height of merge {find_first_true(~np.isfinite(heights))} is not finite. Correct it.")
    return np.ascontiguousarray(children, np.int64)


def format_newick(
    children: Array, heights: Array, names: Sequence[object], merge_labels: Sequence[str] | None = None
) -> str:
    leaf_count, pairs, node_heights = len(names), children.tolist(), [0.0] * len(names) + heights.tolist()
    pieces: list[str] = []
    stack: list[int | str] = [";", 2 * leaf_count - 2]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            pieces.append(item)
        elif item < leaf_count:
            name = escape_control_characters(names[item])
            pieces.append(name if _PLAIN_NAME.fullmatch(name) else "'" + name.replace("'", "''") + "'")
        else:
            left, right = pairs[item - leaf_count]
            label = merge_labels[item - leaf_count] if merge_labels else ""
            stack += [
                f":{node_heights[item] - node_heights[right]!r}){label}",
                right,
                f":{node_heights[item] - node_heights[left]!r},",
                left,
                "(",
            ]
    return "".join(pieces)
