"""The entry point: resolve the `linkage` argument, and compute the merges of a space of weighted rows."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from klados.distance.spaces.base import Space
from klados.errors import InputError, is_real, resolve_option, validate_integer
from klados.methods.hierarchy.linkage import custom_linkage
from klados.methods.hierarchy.linkage.dispatch import merge_points
from klados.methods.hierarchy.linkage.linkages import LINKAGES, Flexible, Linkage
from klados.methods.hierarchy.linkage.merges import Merges
from klados.runtime.arrays import Array, allocate_filled


class ResolvedLinkage(NamedTuple):
    """A validated `linkage` argument."""

    linkage: Linkage
    # Takes the row count, and returns a context manager that yields `linkage` with a recurrence that kernels can call.
    open_linkage: Callable[[int], AbstractContextManager[Linkage]]


def resolve_linkage(
    name_or_function: str | Callable[..., float],
    beta: float | None = None,
    min_samples: int | None = None,
    gini_threshold: float | None = None,
) -> ResolvedLinkage:
    """Resolve a linkage name or a user-defined function, and validate its parameters."""
    if str(name_or_function).lower() == "ward.d":
        raise InputError(
            "R's ward.D does not square the dissimilarities, so it is Ward's method only if they are squares already. "
            "Use 'ward', which is R's ward.D2. To repeat ward.D, give 'ward' the square roots, and square its heights."
        )
    if callable(name_or_function):
        linkage = custom_linkage.define_linkage(name_or_function)
    else:
        linkage = resolve_option("linkage", name_or_function, LINKAGES)
    if beta is not None:
        if linkage is not LINKAGES["flexible"]:
            raise InputError(f"beta={beta!r} requires linkage='flexible', got linkage={linkage.name!r}. Omit beta.")
        if not (is_real(beta) and -1 <= beta < 1):
            raise InputError(f"beta must be a number from −1 up to but excluding 1, not {beta!r}.")
        linkage = replace(linkage, recurrence=Flexible(float(beta)))
    linkage = _set_spanning_parameters(linkage, min_samples, gini_threshold)
    if callable(name_or_function):
        return ResolvedLinkage(linkage, partial(_open_custom_linkage, linkage, name_or_function))
    return ResolvedLinkage(linkage, lambda row_count: nullcontext(linkage))


@contextmanager
def _open_custom_linkage(linkage: Linkage, function: Callable[..., float], row_count: int) -> Iterator[Linkage]:
    with custom_linkage.open_callback(function, row_count) as recurrence:
        yield replace(linkage, recurrence=recurrence)


def _set_spanning_parameters(linkage: Linkage, min_samples: int | None, gini_threshold: float | None) -> Linkage:
    if min_samples is not None:
        if not linkage.needs_spanning_tree:
            raise InputError(
                f"min_samples={min_samples!r} requires linkage='density' or 'genie', got linkage={linkage.name!r}. "
                "Omit min_samples."
            )
        linkage = replace(linkage, min_samples=validate_integer("min_samples", min_samples))
    if gini_threshold is not None:
        if linkage.gini_threshold is None:
            raise InputError(
                f"gini_threshold={gini_threshold!r} requires linkage='genie', got linkage={linkage.name!r}. "
                "Omit gini_threshold."
            )
        if not (is_real(gini_threshold) and 0 <= gini_threshold <= 1):
            raise InputError(f"gini_threshold must be a number in [0, 1], got {gini_threshold!r}.")
        linkage = replace(linkage, gini_threshold=float(gini_threshold))
    return linkage


def merge_rows(space: Space, weights: Array | None, method: ResolvedLinkage) -> Merges:
    """Return the merges in order, as pairs of `space.row_numbers`.

    A row of weight 0 first merges with the nearest row of positive weight, at height 0, and affects no other merge.
    """
    if weights is None or weights.min() > 0:
        with method.open_linkage(len(space)) as linkage:
            merges = merge_points(space, allocate_filled(len(space), 1.0) if weights is None else weights, linkage)
        return merges.map_indices(space.row_numbers)
    weighted_space, pairs = attach_weightless_rows(space, weights)
    zero_weight_merges = Merges(pairs, np.zeros(len(pairs)))
    return Merges.from_batches([zero_weight_merges, merge_rows(weighted_space, weights[weights > 0], method)])


def attach_weightless_rows(space: Space, weights: Array) -> tuple[Space, Array]:
    """Return the space of the rows of positive weight, and a (nearest such row, row) pair for each other row."""
    if weights.min() > 0:
        return space, np.empty((0, 2), np.int64)
    zero_weight_space = space.take(np.flatnonzero(weights == 0))
    weighted_space = space.take(np.flatnonzero(weights))
    nearest_rows = weighted_space.row_numbers[weighted_space.find_nearest(zero_weight_space)]
    return weighted_space, np.column_stack([nearest_rows, zero_weight_space.row_numbers])
