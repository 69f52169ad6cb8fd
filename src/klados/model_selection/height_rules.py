"""The named rules that select k for a tree from its merge heights alone."""

from collections.abc import Callable

import numpy as np

from klados.errors import InputError
from klados.runtime.arrays import Array

HEIGHT_TO_GAIN_EXPONENT: dict[str | None, int] = {"ward": 2, "inertia_increase": 1}


def compute_inertias(heights: Array, linkage: str | None) -> Array:
    """Return the within-cluster inertia of a Ward tree for k = 1, 2, ..., n, up to a constant factor."""
    if linkage not in HEIGHT_TO_GAIN_EXPONENT:
        raise InputError(
            f"The inertia rule needs a ward or inertia_increase tree, got linkage={linkage!r}. Use the jump rule."
        )
    return np.append(np.cumsum((heights / heights.max()) ** HEIGHT_TO_GAIN_EXPONENT[linkage])[::-1], 0)


def select_k_by_inertia(heights: Array, linkage: str | None, max_k: int) -> int:
    """Return the k ≥ 3 that minimizes inertia(k) / inertia(k − 1), as in HCPC (Husson, Josse and Pagès, 2010)."""
    within = compute_inertias(heights, linkage)[:max_k]
    within = within[: np.count_nonzero(within) + 1]
    return 3 + int(np.argmin(within[2:] / within[1:-1])) if len(within) > 2 else len(within)


def select_k_by_jump(heights: Array, linkage: str | None, max_k: int) -> int:
    """Return the k that maximizes the height of the next merge divided by that of the previous merge."""
    top_heights = np.append(np.maximum.accumulate(heights)[::-1], 0)[:max_k]
    top_heights = top_heights[: np.count_nonzero(top_heights > 0) + 1]
    return 2 + int(np.argmin(top_heights[1:] / top_heights[:-1])) if len(top_heights) > 1 else 1


RULES: dict[str, Callable[[Array, str | None, int], int] | None] = {
    "auto": None,
    "inertia": select_k_by_inertia,
    "jump": select_k_by_jump,
}
