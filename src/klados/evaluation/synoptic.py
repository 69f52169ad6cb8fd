"""`SynopticTable`: each species' constancy and fidelity in each cluster, sorted by the cluster that it indicates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from klados.core.result import Result
from klados.core.summary import Summary, SummaryTable
from klados.data.column import to_object_array
from klados.data.rows import Frame, make_frame, make_names_unique
from klados.errors import InputError, format_count, is_real
from klados.evaluation.abundances import Abundances
from klados.evaluation.fidelity import Fidelity, compute_fidelity
from klados.evaluation.indicator_species import DEFAULT_PERMUTATIONS, IndicatorValues, compute_indicator_values
from klados.runtime.arrays import Array
from klados.runtime.files import PathLike, write_atomically
lazy from klados.evaluation.synoptic_workbook import write_synoptic_workbook

_MAX_PRINTED_SPECIES = 10  # for each cluster
_MAX_PRINTED_CLUSTERS = 20
_STAR_LEVELS = 0.05, 0.01, 0.001


class SpeciesGroup(NamedTuple):
    """The species that are diagnostic of `cluster`, or of no cluster if that is None, as indices in table order."""

    cluster: int | None
    species: list[int]


class Indicator(NamedTuple):
    species: str
    indval: float
    specificity: float
    fidelity: float
    p_value: float


@dataclass(frozen=True, eq=False, repr=False)
class SynopticTable(Result):
    """The constancy of each species in each cluster, with the diagnostic species first.

    Attributes:
        min_phi: The smallest phi coefficient of a diagnostic species.
        alpha: The significance level of Fisher's exact test, and of the indicator species.
    """

    abundances: Abundances
    species_labels: Sequence[str]
    is_survey: bool
    library: str
    min_phi: float = 0.25
    alpha: float = 0.05
    permutations: int = DEFAULT_PERMUTATIONS  # for the indicator species
    seed: int = 0

    @property
    def clusters(self) -> Sequence[object]:
        return self.abundances.clusters

    @property
    def sizes(self) -> Array:
        return np.bincount(self.abundances.labels)

    @cached_property
    def fidelity(self) -> Fidelity:
        return compute_fidelity(self.abundances, self.is_survey)

    @cached_property
    def means(self) -> Array:
        """The weighted mean abundance by cluster and species, with a last row for all clusters."""
        labels, weights = self.abundances.labels, self.abundances.weights / self.abundances.weights.sum()
        sums = self.abundances.sum_by_cluster(self.abundances.values, weights)
        return np.vstack([sums / np.bincount(labels, weights)[:, None], sums.sum(axis=0)])

    @cached_property
    def is_diagnostic(self) -> Array:
        """By cluster and species, whether the species reaches `min_phi` and is significant at `alpha`."""
        is_diagnostic: Array = (self.fidelity.phi >= self.min_phi - 1e-12) & (self.fidelity.p_value < self.alpha)
        return is_diagnostic

    @cached_property
    def groups(self) -> list[SpeciesGroup]:
        """Each cluster's diagnostic species by descending phi, and then the others by descending frequency.

        A species that is diagnostic of several clusters is listed where its phi is highest. An absent one is omitted.
        """
        phi = np.where(self.is_diagnostic, self.fidelity.phi, -1)
        best_clusters = np.where(self.is_diagnostic.any(axis=0), phi.argmax(axis=0), -1)
        order = np.lexsort([-self.fidelity.overall_constancy, -phi.max(axis=0)])
        order = order[self.fidelity.overall_constancy[order] > 0]
        groups = [SpeciesGroup(index, order[best_clusters[order] == index].tolist()) for index in range(len(phi))]
        return [*groups, SpeciesGroup(None, order[best_clusters[order] < 0].tolist())]

    @cached_property
    def _indicator_test(self) -> tuple[IndicatorValues, Array]:
        return compute_indicator_values(self.abundances, self.permutations, self.seed)

    def list_indicators(self, cluster: int) -> list[Indicator]:
        """Return the species whose indicator value is highest in `cluster` and significant, by descending value."""
        indicators, p_values = self._indicator_test
        columns = [matrix[cluster].tolist() for matrix in (indicators.value, *indicators, p_values)]
        is_listed = indicators.is_best[cluster] & (p_values[cluster] < self.alpha)
        rows = [Indicator(*row) for row in compress(zip(self.species_labels, *columns), is_listed)]
        return sorted(rows, key=lambda indicator: -indicator.indval)

    def with_thresholds(self, *, min_phi: float = 0.25, alpha: float = 0.05) -> SynopticTable:
        """Choose which species count as diagnostic.

        Args:
            min_phi: The smallest phi coefficient, from 0 to 1.
            alpha: The significance level.

        Returns:
            The table, sorted again.
        """
        if not (is_real(min_phi) and 0 <= min_phi <= 1):
            raise InputError(f"min_phi must be a number from 0 to 1, such as 0.25, got {min_phi!r}.")
        if not (is_real(alpha) and 0 < alpha <= 1):
            raise InputError(f"alpha must be a number above 0 and at most 1, such as 0.05, got {alpha!r}.")
        return replace(self, min_phi=min_phi, alpha=alpha)

    def to_frame(self) -> Frame:
        """Make a table with a row for each species and cluster, in the synoptic order.

        Returns:
            The `species`, the `cluster`, the `constancy` and `phi` from 0 to 1, Fisher's `p_value`, and
            `is_diagnostic`.
        """
        order = np.array([index for group in self.groups for index in group.species], int)
        species, cluster = order.repeat(len(self.clusters)), np.tile(np.arange(len(self.clusters)), len(order))
        names = {
            "species": to_object_array(self.abundances.species)[species],
            "cluster": to_object_array(self.clusters)[cluster],
        }
        constancy, phi, p_value, _ = self.fidelity
        matrices = {"constancy": constancy, "phi": phi, "p_value": p_value, "is_diagnostic": self.is_diagnostic}
        return make_frame(names | {name: matrix[cluster, species] for name, matrix in matrices.items()}, self.library)

    def to_xlsx(self, path: PathLike) -> None:
        """Write a workbook with three sheets: this table, the indicator species and the mean covers.

        Args:
            path: Where to write it.
        """
        with write_atomically(path) as temporary_path:
            write_synoptic_workbook(self, temporary_path)

    def format_constancy(self, cluster: int | None, species: int) -> str:
        """Return a percentage that is never rounded to 0, or a dot if absent. A `cluster` of None means all rows."""
        share = (self.fidelity.overall_constancy if cluster is None else self.fidelity.constancy[cluster])[species]
        return "." if share == 0 else "<1" if share < 0.005 else f"{int(100 * share + 0.5 + 1e-9)}"

    def format_stars(self, cluster: int, species: int) -> str:
        return "*" * sum(self.fidelity.p_value[cluster, species] < level for level in _STAR_LEVELS)

    @property
    def diagnostic_rule(self) -> str:
        return f"phi ≥ {self.min_phi:g} at equal cluster sizes, and p < {self.alpha:g} by Fisher's exact test"

    def summary(self) -> Summary:
        species = [index for group in self.groups[:-1] for index in group.species[:_MAX_PRINTED_SPECIES]]
        displayed_clusters = range(min(len(self.clusters), _MAX_PRINTED_CLUSTERS))

        def format_cell(cluster: int, index: int) -> str:
            phi = f" ({100 * self.fidelity.phi[cluster, index]:.0f})" if self.is_diagnostic[cluster, index] else ""
            return self.format_constancy(cluster, index) + phi

        cells = [[format_cell(cluster, index) for index in species] for cluster in displayed_clusters]
        labels = [self.species_labels[index] for index in species]
        columns = dict(zip(make_names_unique(["species", *self.clusters]), [labels, *cells]))
        diagnostic_count = int(np.count_nonzero(self.is_diagnostic.any(axis=0)))
        notes = [
            f"{diagnostic_count:,} diagnostic species: {self.diagnostic_rule}",
            f"Constancy in percent (and 100 × phi) of up to {_MAX_PRINTED_SPECIES} for each cluster; to_frame has all",
        ]
        title = f"Synoptic table of {format_count(int(self.sizes.sum()), 'row')} in {len(self.clusters):,} clusters"
        return Summary(title, notes, [SummaryTable("", columns)] if species else [])
