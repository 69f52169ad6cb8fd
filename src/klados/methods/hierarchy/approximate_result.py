"""The results of `approximate_ward`: the tree of the centres, and its cuts.

A *seed* is the mean of some sampled rows. Each row is assigned to its nearest seed, and the weighted mean of a seed's
rows is a *centre*, which is one leaf of the tree.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
lazy from matplotlib.axes import Axes

from klados.core.fit_parameters import FitParameters
from klados.core.partition import Partition, Predictor, ReportFigure
from klados.core.partition_summary import build_size_columns, list_coverage_notes, list_separation_notes
from klados.core.result import Result
from klados.core.saving import write_model
from klados.core.summary import Summary, SummaryTable, format_value
from klados.data.adapters.cells import get_library
from klados.data.coverage import format_coverage_notes
from klados.data.embedding import Embedding
from klados.data.partitioned.lazy_labels import map_labels
from klados.data.rows import RowIndex
from klados.data.schema import Schema
from klados.errors import check_invariant, format_count
from klados.methods.hierarchy import structure
from klados.methods.hierarchy.pruning import MAX_CLUSTER_COUNT
from klados.methods.hierarchy.redaction import find_saved_level, redact_seed_tree
from klados.methods.hierarchy.summary import build_merge_tables
from klados.methods.hierarchy.tree import Tree
from klados.methods.prototypes.cost import PrototypeCost
from klados.methods.prototypes.kernels.points import Centers
from klados.methods.prototypes.result import label_rows
from klados.model_selection.separation_test import has_separated_clusters
from klados.model_selection.suggestion import Suggestion
from klados.runtime.arrays import Array, has_shape
from klados.runtime.deferred import Deferred
from klados.runtime.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class ApproximateTree(Result):
    """An approximate Ward tree of many rows.

    Attributes:
        tree: The exact tree of the weighted centres.
    """

    tree: Tree
    rows: RowIndex
    fit_parameters: FitParameters
    model: PrototypeCost
    seeds: Centers
    seed_labels: Array  # each row's seed, or −1; lazy from Dask, and then empty in a file
    seed_row_counts: Array  # the rows assigned to each seed
    seed_sizes: Array | None  # the sampled rows that each seed is the mean of; None in a default file
    within_centers: float  # the sum of squares within the leaves, plus that of any pruned merges
    evaluation_sample: Deferred[tuple[Embedding, Array]] | None  # embedded rows and their seeds; None in a file
    is_separated_by_k: Mapping[int, bool] = frozendict()  # replaces `evaluation_sample` in a file

    @property
    def suggestion(self) -> Suggestion:
        """The suggested `k` for the tree of the centres, whether it `is_clear`, and some `others`."""
        return self.tree.suggestion

    def suggest_k(self, rule: str = "auto", *, max_k: int | None = None) -> int:
        """Suggest a number of clusters for the tree of the centres, as `Tree.suggest_k` does."""
        return self.tree.suggest_k(rule, max_k=max_k)

    def _is_separated(self, k: int) -> bool | None:
        """Return the result of the separation test for `k` clusters, or None if a file did not record it."""
        if self.evaluation_sample is None:
            return self.is_separated_by_k.get(k)
        embedding, sample_seeds = self.evaluation_sample.get()
        labels = structure.compute_level_labels(self.tree.layout, len(self.tree) - k)
        return has_separated_clusters(embedding, labels[sample_seeds])

    def cut(self, *, k: int | None = None, height: float | None = None, level: int | None = None) -> ApproximateCut:
        """Cut the tree of the centres as `Tree.cut` does, and label every row."""
        cut = self.tree.cut(k=k, height=height, level=level)
        return ApproximateCut(
            k=cut.k,
            labels=_map_labels(self.seed_labels, cut.labels),
            sizes=np.bincount(cut.labels, self.seed_row_counts).astype(np.int64),
            rows=self.rows,
            schema=self.model.schema,
            fit_parameters=self.fit_parameters,
            is_separated=Deferred(partial(self._is_separated, cut.k)),
            tree=self.tree,
            model=self.model,
            seeds=self.seeds,
            within=self._compute_within(cut.level),
            seed_sizes=self.seed_sizes,
        )

    def _compute_within(self, level: int) -> float:
        """Return the sum of squares within the clusters at `level`. A Ward merge adds half its squared height."""
        return self.within_centers + float(np.square(self.tree.heights[:level]).sum()) / 2

    def plot(self, k: int | None = None, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the dendrogram of the centres, as `Tree.plot` does."""
        return self.tree.plot(k, ax, **options)

    def summary(self) -> Summary:
        assigned_count = int(self.seed_row_counts.sum())
        rows, centers = format_count(assigned_count, "row"), format_count(len(self.tree), "centre")
        notes = format_coverage_notes(self.rows.count - assigned_count, self.fit_parameters.low_coverage_count)
        title = f"Approximate Ward tree of {rows}, by {centers}"
        return Summary(title, [*notes, f"Suggested k: {self.suggest_k()}"], build_merge_tables(self.tree))

    def save(self, path: PathLike, *, rows: bool = False) -> None:
        """Write a JSON file that `klados.load` opens.

        Args:
            path: Where to write it.
            rows: Keep every centre and the whole tree, with the rows' names and weights. By default the file has only
                the top of the tree, as that of `Tree.save` does, and centres of five sampled rows or more.

        Examples:
            >>> kl.approximate_ward([0, 1, 2, 50, 51, 52], centers=4).save("tree.json")
        """
        if self.model.schema.transform is not None:
            self.model.schema.transform.check_saving(rows)
        saved = replace(
            self,
            tree=_drop_centers(self.tree),
            rows=self.rows.prepare_for_saving(rows),
            seed_labels=np.empty(0, np.int64) if get_library(self.seed_labels) == "dask" else self.seed_labels,
            evaluation_sample=None,
        )
        saved = saved if rows else saved._redact_fields()
        # The sample is not saved, so the coarse cuts are tested now.
        ks = {*range(1, min(MAX_CLUSTER_COUNT, len(self.tree) - saved.tree.pruned_level) + 1), self.suggestion.k}
        is_separated_by_k = {k: result for k in sorted(ks) if (result := self._is_separated(k)) is not None}
        write_model(path, "approximate_tree", replace(saved, is_separated_by_k=is_separated_by_k))

    def _redact_fields(self) -> Self:
        """Return the tree as a default file holds it, which discloses what the file of its finest cut does."""
        model = replace(self.model, encoder=self.model.encoder.redact_transforms(self.rows.count))
        redacted = replace(
            self, model=model, fit_parameters=replace(self.fit_parameters, weights=None), seed_sizes=None
        )
        if self.seed_sizes is None:  # loaded from a default file
            return redacted
        level = find_saved_level(self.tree, self.suggestion.k)
        tree, means = redact_seed_tree(self.tree, len(self.tree) - level, self.seeds.means, self.seed_sizes)
        # A row's seed would locate it within its cluster, so all rows of a cluster move to its first leaf.
        cluster_starts = np.append(0, np.sort(self.tree.layout.split[level:]))
        first_leaves = cluster_starts[structure.compute_level_labels(self.tree.layout, level)]
        return replace(
            redacted,
            tree=tree,
            seeds=self.seeds._replace(means=means),
            seed_labels=_map_labels(self.seed_labels, first_leaves),
            seed_row_counts=np.bincount(first_leaves, self.seed_row_counts, len(tree)).astype(np.int64),
            within_centers=self._compute_within(level),
        )

    def validate_fields(self) -> None:
        _validate_seeds(self.tree, self.model, self.seeds, self.seed_sizes)
        labels, seed_count = self.seed_labels, len(self.tree)
        check_invariant(has_shape(labels, np.int64, len(labels)) and len(labels) in (0, self.rows.count))
        check_invariant(np.all((labels >= -1) & (labels < seed_count)))
        check_invariant(
            has_shape(self.seed_row_counts, np.int64, seed_count) and isinstance(self.within_centers, float)
        )
        check_invariant(self.evaluation_sample is None and isinstance(self.is_separated_by_k, Mapping))


@dataclass(frozen=True, eq=False, repr=False)
class ApproximateCut(Partition):
    """A cut of an approximate Ward tree. A row has the cluster of its nearest centre.

    Attributes:
        tree: The tree of the weighted centres.
        within: The weighted sum of squares within the clusters, over all the rows.
    """

    kind: ClassVar[str] = "approximate_cut"
    _no_curve_message: ClassVar[str] = "A cut has no cost curve. Use cut.tree.heights or cut.tree.plot_heights()."
    schema: Schema
    tree: Tree
    model: PrototypeCost
    seeds: Centers
    within: float
    seed_sizes: Array | None = None  # the sampled rows behind each seed; None in default files and before version 3

    @property
    def suggestion(self) -> Suggestion:
        """The tree's suggested `k`, whether it `is_clear`, and some `others`."""
        return self.tree.suggestion

    def _build_predictor(self) -> Predictor:
        return partial(label_rows, self.model, self.seeds, self.tree.cut(k=self.k).labels)

    def plot(self, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the dendrogram of the centres."""
        return self.tree.plot(self.k, ax, **{"cluster_names": self.cluster_names} | options)

    def _list_method_figures(self) -> Sequence[ReportFigure]:
        return [("The tree of the centres, with the clusters in colour.", partial(self.plot, names=False))]

    def summary(self) -> Summary:
        rows = format_count(int(self.sizes.sum()), "row")
        title = f"Approximate Ward clustering: {rows} in {format_count(self.k, 'cluster')}"
        notes = [f"The tree is exact for {format_count(len(self.tree), 'weighted centre')}, not for the rows"]
        notes += [
            *self.model.encoder.format_notes(),
            f"Sum of squares within clusters: {format_value(self.within)}",
            *list_coverage_notes(self),
            *list_separation_notes(self, None),
        ]
        return Summary(
            title, notes, [SummaryTable("", build_size_columns(self, None)), *build_merge_tables(self.tree, self.k)]
        )

    def _prepare_for_saving(self, rows: bool) -> Self:
        return replace(super()._prepare_for_saving(rows), tree=_drop_centers(self.tree))

    def _redact_fields(self) -> Self:
        model = replace(self.model, encoder=self.model.encoder.redact_transforms(self.rows.count))
        redacted = replace(super()._redact_fields(), schema=model.schema, model=model, seed_sizes=None)
        if self.tree.pruned_level:  # loaded from a default file
            return redacted
        sizes = np.ones(len(self.tree), np.int64) if self.seed_sizes is None else self.seed_sizes
        tree, means = redact_seed_tree(self.tree, self.k, self.seeds.means, sizes)
        return replace(redacted, tree=tree, seeds=self.seeds._replace(means=means))

    def validate_fields(self) -> None:
        super().validate_fields()
        _validate_seeds(self.tree, self.model, self.seeds, self.seed_sizes)
        check_invariant(1 <= self.k <= len(self.tree))


def _map_labels(seed_labels: Array, label_by_seed: Array) -> Array:
    """Return `label_by_seed[seed_labels]` with −1 kept, lazily if `seed_labels` is in Dask."""
    labels: Array = map_labels(np.append(label_by_seed, -1).take, seed_labels, elementwise=True)
    return labels


def _drop_centers(tree: Tree) -> Tree:
    """Return `tree` as a file holds it. The seeds are saved, so the centres need not be."""
    return replace(tree.prepare_for_saving(), fitted_metric=None, points=None)


def _validate_seeds(tree: Tree, model: PrototypeCost, seeds: Centers, seed_sizes: Array | None) -> None:
    seed_count, column_count = len(tree), len(model.is_categorical)
    check_invariant(isinstance(tree, Tree) and not model.levels)
    check_invariant(seed_sizes is None or (has_shape(seed_sizes, np.int64, seed_count) and seed_sizes.min() > 0))
    check_invariant(has_shape(seeds.means, np.float64, seed_count, column_count))
    check_invariant(has_shape(seeds.modes, np.uint8, seed_count, 0))
