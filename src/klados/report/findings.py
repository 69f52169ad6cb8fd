"""The overview text and bootstrap stability of one clustering. The text is for non-specialist readers."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from klados.core.dissimilarity import Dissimilarity
from klados.core.inheritance import has_fitted_columns
from klados.core.partition import Partition
from klados.data.adapters.sources import Data
from klados.data.partitioned.partitions import is_dask
from klados.errors import InputError, format_count, format_list, validate_integer
from klados.evaluation.agreement import MIN_STABLE_JACCARD
from klados.evaluation.bootstrap import stability
from klados.evaluation.crosstab import format_cluster_heading
from klados.runtime.arrays import Array

_MAX_NAMED_CLUSTERS = 4
_DEFAULT_RESAMPLE_COUNTS = (5_000, 20), (50_000, 5)  # (maximum row count, resamples); larger data gets none


class BootstrapStability(NamedTuple):
    """The columns `jaccard` and `is_stable` of `stability`, over `resamples` bootstrap samples.

    Regions need not differ in their values, so with `has_regions` only their Jaccard similarity is reported.
    """

    jaccards: Array
    is_stable: Array
    resamples: int
    has_regions: bool = False

    @classmethod
    def from_result(cls, result: Partition, data: Data, resamples: int | None) -> BootstrapStability | None:
        """Return None if the number of resamples is 0, or if `result` cannot be refitted on `data`."""
        if resamples is None:
            resamples = next(
                (count for max_rows, count in _DEFAULT_RESAMPLE_COUNTS if result.rows.count <= max_rows), 0
            )
        can_refit = not is_dask(data) and is_training_data(data, result)
        if not (validate_integer("resamples", resamples, 0) and can_refit and result.k > 1):
            return None
        try:
            table = stability(data, result, resamples=resamples)
        except InputError:  # the resamples have too few distinct rows, or make the metric undefined
            return None
        return cls(np.asarray(table["jaccard"]), np.asarray(table["is_stable"]), resamples, has_regions(result))

    def format_rating(self, cluster: int) -> str:
        jaccard = np.floor(100 * self.jaccards[cluster] + 1e-9) / 100  # 0.749 is unstable, so it must not print as 0.75
        if np.isnan(jaccard):
            return "unstable"
        if self.has_regions:
            return f"{'recovered' if jaccard >= MIN_STABLE_JACCARD else 'unstable'} ({jaccard:.2f})"
        if self.is_stable[cluster]:
            return f"stable ({jaccard:.2f})"
        return f"{'reproducible, not separated' if jaccard >= MIN_STABLE_JACCARD else 'unstable'} ({jaccard:.2f})"


def has_regions(result: Partition) -> bool:
    """Whether the clusters of `result` had to be connected."""
    return "connectivity" in result.fit_parameters.options


def has_row_labels(result: Partition) -> bool:
    """Whether `result` has one label per table row, rather than per raster cell or per value of several columns."""
    return result.k > 0 and np.ndim(result.labels) == 1


def is_training_data(data: Data, result: Partition) -> bool:
    """Whether `result` was fitted on `data`, rather than on other columns of the same rows."""
    return has_row_labels(result) and (isinstance(data, Dissimilarity) or has_fitted_columns(data, result))


def format_overview(result: Partition, shares: Array, bootstrap: BootstrapStability | None, unit: str) -> list[str]:
    """Return paragraphs on the number and sizes of the clusters, and on their separation and stability."""
    if not result.k:
        return [f"The {result.rows.count:,} {unit} make no group."]
    if result.k == 1:
        return [f"The {int(result.sizes.sum()):,} {unit} make one group.{_format_coverage(result, unit)}"]
    names = [format_cluster_heading(name) for name in result.map_labels_to_names(np.arange(result.k)).tolist()]
    return [
        _format_sizes(result, shares, names, unit) + _format_coverage(result, unit),
        f"{_format_separation(result, bootstrap, unit)} {_format_stability(bootstrap, names, unit)}",
    ]


def format_share(share: float) -> str:
    return "under 1%" if share < 0.005 else f"{share:.0%}"


def _format_sizes(result: Partition, shares: Array, names: list[str], unit: str) -> str:
    total = "the weighted total" if result.fit_parameters.is_weighted else "them"
    largest, smallest = format_share(shares.max()), format_share(shares.min())
    text = f"The {int(result.sizes.sum()):,} {unit} fall into {result.k:,} groups. "
    if largest == smallest:
        return f"{text}Each holds {largest} of {total}."
    text += f"The largest, {names[shares.argmax()]}, holds {largest} of {total}, "
    return f"{text}and the smallest, {names[shares.argmin()]}, {smallest}."


def _format_coverage(result: Partition, unit: str) -> str:
    text = ""
    if unassigned_count := result.rows.count - int(result.sizes.sum()):
        others = (
            f"the remaining one of the {unit}" if unassigned_count == 1 else f"the other {unassigned_count:,} {unit}"
        )
        text += f" No group holds {others}."
    if low_coverage_count := result.fit_parameters.low_coverage_count:
        text += f" With few known values, {low_coverage_count:,} of the {unit} had no part in forming the groups."
    return text


def _format_separation(result: Partition, bootstrap: BootstrapStability | None, unit: str) -> str:
    """Return the verdict on the whole partition, worded so that the verdicts on single clusters can differ from it."""
    if has_regions(result):
        return f"Each group is made of neighbouring {unit} that are alike."
    if not result.is_clear:
        return f"Not all the groups stand clearly apart, so some {unit} could as well be in another."
    scope = "The" if bootstrap is None or bootstrap.is_stable.all() else "Taken together, the"
    return f"{scope} groups are clear: fewer {unit} lie between them than chance would give."


def _format_stability(bootstrap: BootstrapStability | None, names: list[str], unit: str) -> str:
    """Return one sentence for each rating, so that each cluster is in exactly one."""
    if bootstrap is None:
        return "Their stability was not measured."
    is_recovered = bootstrap.jaccards >= MIN_STABLE_JACCARD
    verdicts = [
        (bootstrap.is_stable, "{verb} stable, and came back with much the same members"),
        (is_recovered & ~bootstrap.is_stable, "came back, but that is weak evidence: so would arbitrary divisions"),
    ]
    if bootstrap.has_regions:
        verdicts = [(is_recovered, "came back with much the same members")]
    verdicts.append((~is_recovered, "changed from sample to sample, and should be taken as provisional"))
    sentences = [f"The {unit} were resampled and clustered again, {format_count(bootstrap.resamples, 'time')}."]
    for has_rating, verdict in verdicts:
        if has_rating.any():
            predicate = verdict.format(verb="is" if has_rating.sum() == 1 else "are")
            sentences.append(f"{_format_groups(names, has_rating, is_first=len(sentences) == 1)} {predicate}.")
    return " ".join(sentences)


def _format_groups(names: list[str], is_selected: Array, is_first: bool) -> str:
    """Return the subject of a sentence on the selected clusters."""
    if is_selected.all():
        return "All the groups"
    selected_names = list(compress(names, is_selected))
    if len(selected_names) > _MAX_NAMED_CLUSTERS:
        return f"{f'Of the {len(names):,} groups,' if is_first else 'Another'} {len(selected_names):,}"
    return join_words(selected_names)


def join_words(words: Sequence[str], max_count: int = 8) -> str:
    """Return `words` as "a, b and c". Those after `max_count` are only counted."""
    if not 1 < len(words) <= max_count:
        return format_list(words, max_count)
    return f"{', '.join(words[:-1])} and {words[-1]}"
