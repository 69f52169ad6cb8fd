"""`KSelection`: the outcome of choosing the number of clusters, in the same form for every method."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from klados.errors import check_invariant
from klados.model_selection import gain_rules
from klados.model_selection.suggestion import Suggestion
from klados.runtime.arrays import Array, has_shape


@dataclass(frozen=True, eq=False)
class KSelection:
    """The suggested k and the cost curve behind it. It holds no data of any row.

    Attributes:
        suggestion: The suggested k, or None in a file of format 1, which did not record it.
        curve: Columns with an entry for k = 1, 2, ... The first is `k`, and the second is the method's cost.
        k_by_rule: The k that each named rule selects, for a method that has several rules.
    """

    suggestion: Suggestion | None
    curve: Mapping[str, Array]
    k_by_rule: Mapping[str, int] = frozendict()

    @classmethod
    def from_costs(cls, costs: Array, suggestion: Suggestion | None) -> KSelection:
        """Return a selection whose curve has the columns `k`, `cost` and `gain`."""
        return cls(suggestion, gain_rules.build_curve_columns(costs))

    @classmethod
    def from_sums_of_squares(cls, within: Array, suggestion: Suggestion) -> KSelection:
        """Return a selection whose curve has the columns `k`, `within`, `gain` and `explained`."""
        explained = 1 - within / within[0] if within[0] else np.ones(len(within))
        ks = np.arange(1, len(within) + 1)
        return cls(
            suggestion, {"k": ks, "within": within, "gain": gain_rules.compute_gains(within), "explained": explained}
        )

    @property
    def costs(self) -> Array:
        """The cost for k = 1, 2, ..."""
        return list(self.curve.values())[1]

    def validate_fields(self) -> None:
        check_invariant(isinstance(self.suggestion, Suggestion | None) and isinstance(self.k_by_rule, Mapping))
        k_count = len(self.curve["k"])
        check_invariant(has_shape(self.costs, np.float64, k_count))
        check_invariant(all(column.shape == (k_count,) for column in self.curve.values()))
