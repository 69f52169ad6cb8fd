"""`BranchSupport`: the table of `estimate_support`, validated against a tree."""

import math
from typing import NamedTuple

import numpy as np

from klados.data.rows import Frame
from klados.errors import InputError
from klados.methods.hierarchy.structure import TreeLayout
from klados.runtime.arrays import Array

DEFAULT_RESAMPLE_COUNT = 1000  # at each scale
MIN_SIGNIFICANT_AU = 0.95


class BranchSupport(NamedTuple):
    """The AU and BP of each merge, or NaN where they are undefined."""

    au: Array
    bp: Array

    @classmethod
    def from_frame(cls, support: Frame, layout: TreeLayout) -> BranchSupport:
        """Raise InputError unless `support` has a row for each merge of `layout`, in order."""
        names = set(map(str, getattr(support, "column_names", getattr(support, "columns", ()))))
        if not {"au", "bp"} <= names:
            raise InputError(
                f"support must be a table with the columns au and bp, got {type(support).__name__}. "
                "Pass the result of estimate_support(data, tree)."
            )
        au, bp = (np.asarray(support[name], np.float64) for name in cls._fields)
        sizes = layout.size[len(layout.order) :]
        if len(au) != len(sizes) or ("size" in names and not np.array_equal(support["size"], sizes)):
            raise InputError(
                f"The {len(au):,} rows of support do not match the {len(sizes):,} merges of this tree. "
                "Pass the result of estimate_support for this tree, neither sorted nor filtered."
            )
        return cls(au, bp)

    def format_labels(self) -> list[str]:
        """Return "AU/BP" in percent for each merge, or "" if undefined. Rounding is down, so 95 is significant."""
        percentages = np.floor(100 * np.column_stack(self) + 1e-9).tolist()
        return ["" if math.isnan(au + bp) else f"{au:.0f}/{bp:.0f}" for au, bp in percentages]
