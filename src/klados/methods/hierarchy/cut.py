"""`Cut`: a partition taken from a tree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self, TypedDict

import numpy as np
lazy from matplotlib.axes import Axes

from klados.core.disclosure import make_omitted_error
from klados.core.dissimilarity import Dissimilarity
from klados.core.nearest_center import NearestCenterClassifier
from klados.core.partition import DEFAULT_MAX_K, Partition, Predictor, ReportFigure
from klados.core.partition_summary import build_size_columns, list_separation_notes
from klados.core.summary import Summary, SummaryTable
from klados.data.adapters.sources import Data
from klados.data.spatial.rasters import flatten_raster
from klados.errors import InputError, check_invariant, format_count, resolve_option
from klados.methods.hierarchy.centers import (
    consolidate_around_centers,
    consolidate_around_medoids,
    has_centers,
)
from klados.methods.hierarchy.cut_classifier import (
    CENTER_KINDS,
    build_classifier,
    get_default_classifier,
    order_rows_by_cluster,
    require_metric,
)
from klados.methods.hierarchy.density.cutting import has_noise_rule
from klados.methods.hierarchy.min_size import SizeConstraint
from klados.methods.hierarchy.redaction import redact_cut_tree
from klados.methods.hierarchy.regions.search import consolidate_regions
from klados.methods.hierarchy.select_k import is_partition_separated
from klados.methods.hierarchy.summary import (
    build_merge_tables,
    describe_cut_rule,
    format_agreement,
    is_mostly_singletons,
    list_tree_notes,
    summarize_duplicates,
)
from klados.methods.hierarchy.tree_plots import plot_cut
from klados.methods.medoids.search import find_medoid_index
from klados.model_selection.suggestion import Suggestion
from klados.runtime.arrays import Array, as_readonly, has_shape
from klados.runtime.deferred import Deferred
lazy from klados.methods.hierarchy.tree import Tree
lazy from klados.plot.map_colors import separate_neighbor_colors

_MIN_PLOTTED_MERGES = 40


class CutRule(TypedDict, total=False):
    """The arguments of a cut that is not at one level. `size_weights` is a column's name, or None for values."""

    min_size: float
    size_weights: str | None
    deep_split: int
    join: bool
    noise: bool
    nodes: list[int]


@dataclass(frozen=True, eq=False, repr=False)
class Cut(Partition):
    """The clusters of a tree at one level, numbered along the leaves.

    Attributes:
        tree: The tree that was cut.
        moved: How many rows `consolidate` moved, or None if it has not run.
        rule: The arguments of a cut that is not at one level: with a minimum size, dynamic, at nodes, or by density.
        totals: Each cluster's total of `size_weights`, if the cut had any. A default file omits that of a single row.
        size_weights: The size of each of the input's rows, if the cut had any. A default file omits them.
    """

    kind: ClassVar[str] = "cut"
    _no_curve_message: ClassVar[str] = "A cut has no cost curve. Use cut.tree.heights or cut.tree.plot_heights()."
    tree: Tree
    cluster_weights: Array | None  # the cluster weights, if the rows have weights
    classifier: Deferred[NearestCenterClassifier | None]  # None if the tree has no rows to measure new ones against
    moved: int | None = None
    rule: CutRule | None = None
    totals: Array | None = None
    size_weights: Array | None = None

    @classmethod
    def from_labels(
        cls,
        tree: Tree,
        labels: Array,
        moved_count: int | None = None,
        rule: CutRule | None = None,
        size_weights: Array | None = None,
    ) -> Cut:
        """Return the cut of `tree` that has `labels`, one for each leaf."""
        sizes = np.bincount(labels + 1)[1:]
        options = ({} if moved_count is None else {"consolidate": True}) | ({} if rule is None else {"cut": rule})
        row_labels, fit_parameters = tree.get_coverage().expand_values(labels, -1), tree.fit_parameters
        return cls(
            k=len(sizes),
            labels=row_labels if tree.raster is None else tree.raster.reshape_labels(row_labels),
            sizes=sizes,
            rows=tree.rows,
            schema=None if tree.fitted_metric is None else tree.fitted_metric.schema,
            fit_parameters=replace(fit_parameters, options={**fit_parameters.options, **options}),
            is_separated=Deferred(partial(is_partition_separated, tree, labels)),
            tree=tree,
            cluster_weights=np.bincount(labels + 1, tree.weights)[1:] if fit_parameters.is_weighted else None,
            classifier=Deferred(partial(get_default_classifier, tree, labels)),
            moved=moved_count,
            rule=rule,
            totals=None if size_weights is None else np.bincount(labels, size_weights[tree.leaf_rows]),
            size_weights=size_weights,
        )

    @property
    def suggestion(self) -> Suggestion:
        """The tree's suggested `k`, whether it `is_clear`, and some `others`."""
        return self.tree.suggestion

    @property
    def metric(self) -> str | None:
        """The metric's name, or None for precomputed dissimilarities."""
        return self.tree.metric

    @property
    def colors(self) -> list[str]:
        """The colour of each cluster, as `"#rrggbb"`. With connectivity, adjacent clusters never share one."""
        colors, edges = super().colors, self.tree.edges
        if edges is None or len(set(colors)) == self.k:
            return colors
        return separate_neighbor_colors(colors, np.ravel(self.labels)[edges])

    @property
    def leaf_labels(self) -> Array:
        """The label of each of the tree's leaves. These are `labels`, without the rows that have no usable values."""
        labels: Array = np.asarray(self.labels).ravel()[self.tree.leaf_rows]
        return labels

    @property
    def level(self) -> int:
        """The number of merges made."""
        return len(self.tree) - self.k

    @property
    def height(self) -> float:
        """The greatest height among the merges made."""
        if 0 < self.level <= self.tree.pruned_level:
            raise make_omitted_error("the heights of the merges within its clusters")
        return float(self.tree.heights[: self.level].max(initial=0))

    def sort_rows_by_label(self) -> Array:
        order = order_rows_by_cluster(self.tree, self.leaf_labels)
        return np.append(np.flatnonzero(~self.tree.get_coverage().is_known), self.tree.leaf_rows[order])

    def predict(self, new: Data, *, by: str | None = None) -> Array:
        """Assign new rows to the clusters, as `Partition.predict` does, with a choice of centres.

        Args:
            new: A table with the fitted columns, in memory or in Dask, or a raster if one was clustered.
            by: The centres, of which the nearest decides. By default `"classes"`: the means of small subclusters of the
                tree, which give nearly every fitted row its own label back. `"centers"` is one centre for each
                cluster, and `"rows"` the fitted rows themselves. These two need a tree that has its rows.

        Returns:
            Each row's cluster, or −1 if it has only missing values and unseen levels.

        Examples:
            >>> kl.agglomerate([[0], [1], [9], [10]]).cut(k=2).predict([[2], [8]])
            array([0, 1])
        """
        if by is None or not self.k:
            return super().predict(new)
        return replace(self, classifier=Deferred.from_value(self._get_classifier(by))).predict(new)

    def _build_predictor(self) -> Predictor:
        metric = require_metric(self.tree)
        if not self.k:
            raise InputError("The cut has no cluster to predict. Lower min_size, or cut the tree at a given k.")
        return partial(self._get_classifier().label_table, metric)

    def _label_input(self, new: Data) -> Array:
        raster, band_count = self.tree.raster, len(require_metric(self.tree).schema.names)
        is_dask_frame = hasattr(new, "map_partitions")  # its shape is lazy
        if raster is None or is_dask_frame or not raster.is_image(new, band_count):
            return super()._label_input(new)
        cells, new_raster = flatten_raster(new, band_count, raster.variables)
        return new_raster.scatter_labels(self._predictor(cells))

    def _get_classifier(self, by: str | None = None) -> NearestCenterClassifier:
        classifier = self.classifier.get() if by is None else None
        return classifier or build_classifier(
            self.tree, self.leaf_labels, resolve_option("way to predict", by or "classes", CENTER_KINDS)
        )

    def transform(self, new: Data) -> Array:
        """Measure new rows against each cluster, at its nearest small subcluster. `predict` takes the minimum.

        Args:
            new: A table with the fitted columns.

        Returns:
            The dissimilarities, by row and cluster. With categories they are Euclidean, with a column for each level.

        Examples:
            >>> kl.agglomerate([[0], [1], [9], [10]]).cut(k=2).transform([[2]])
            array([[1.5, 7.5]])
        """
        metric = require_metric(self.tree)
        return self._get_classifier().compute_distances(metric, new)

    def consolidate(self, dissimilarity: Dissimilarity | None = None) -> Cut:
        """Move rows to other clusters while that brings them nearer to their centres, as FactoMineR's HCPC does.

        Where clusters have no mean, median or mode, the centres are medoids, and are improved by swaps. With
        connectivity, rows move across boundaries to lower the sum of squares, and each cluster stays connected and
        keeps its `min_size`.

        Args:
            dissimilarity: The dissimilarities of a tree that does not have its rows.

        Returns:
            A cut with the same k, whose `moved` counts the rows that changed cluster.

        Examples:
            >>> kl.agglomerate([0, 3, 4.5, 8, 8.5], "single").cut(k=2).consolidate().moved
            0
        """
        tree, old_labels = self.tree, self.leaf_labels
        if tree.edges is not None:
            space = tree.get_space(dissimilarity)
            tree.require_level(0)
            sizes = np.ones(len(tree)) if self.size_weights is None else self.size_weights[tree.leaf_rows]
            constraint = SizeConstraint.from_sizes(sizes, self.rule.get("min_size", 1) if self.rule else 1)
            labels = consolidate_regions(tree, space, old_labels, constraint)
        elif self.rule is not None and "nodes" not in self.rule:
            raise InputError("Consolidating would undo the constraint on these clusters. Use the cut as it is.")
        elif has_centers(tree.fitted_metric):
            labels = consolidate_around_centers(require_metric(tree), tree.get_space(), old_labels, tree.weights)
        else:
            labels = consolidate_around_medoids(tree.get_space(dissimilarity), old_labels, tree.weights)
        moved_count = int(np.count_nonzero(labels != old_labels)) + (self.moved or 0)
        return replace(Cut.from_labels(tree, labels, moved_count, self.rule, self.size_weights), titles=self.titles)

    @cached_property
    def representatives(self) -> Array:
        """For each cluster, the index of its most central row: the one to keep when the others are its duplicates.

        That row has the minimum total dissimilarity to the others, and is the first among ties. In a tree that does not
        have its rows, it is the cluster's first row.
        """
        order = np.argsort(self.leaf_labels, kind="stable")
        starts = len(order) - np.cumsum(self.sizes[::-1])[::-1]  # rows in no cluster come first
        representatives: Array = order[starts]
        weights = self.tree.weights
        if self.tree.points is not None:
            space = self.tree.get_space()
            for cluster in np.flatnonzero(self.sizes > (2 if weights is None else 1)):
                rows = order[starts[cluster] :][: self.sizes[cluster]]
                rows = rows if weights is None or not weights[rows].any() else rows[weights[rows] > 0]
                representatives[cluster] = rows[
                    find_medoid_index(space.take(rows), np.ones(len(rows)) if weights is None else weights[rows])
                ]
        return as_readonly(self.tree.leaf_rows[representatives])

    def plot(self, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the dendrogram with these clusters in colour, or the condensed tree for those of `cut_density`.

        Args:
            ax: The axes to draw on. By default, those of a new figure.
            **options: Those of `Tree.plot` or, for the condensed tree, of `Axes.set`.

        Returns:
            The axes.

        Examples:
            >>> ax = kl.agglomerate([0, 2, 7]).cut(k=2).plot(title="Two clusters")
        """
        return plot_cut(self, ax, options)

    def _list_method_figures(self) -> Sequence[ReportFigure]:
        if has_noise_rule(self.rule):
            caption = "The condensed tree, with the clusters in colour. A branch's width is its size."
            return [] if self.tree.spanning_tree is None else [(caption, self.plot)]
        if self.tree.edges is not None and self.rule is not None:  # regions need not be branches of the tree
            return []
        caption = "The tree, with the groups in colour. If it is truncated, a circle holds the size of its branch."
        if self.moved:
            caption += " These sizes are from before consolidation, so they differ from the final ones in the table."
        elif self.rule is not None and self.tree.spanning_tree is None:
            caption += " It has the colour of most of that branch, so the circles need not add up to a group's size."
        dendrogram = partial(self.plot, names=self.rows.names is not None)  # a row number identifies a row too
        heights = partial(self.tree.plot_heights, last=max(_MIN_PLOTTED_MERGES, 2 * self.k))
        return [
            (caption, dendrogram),
            ("The heights of the last merges. A jump that is large for its height is a good place to cut.", heights),
        ]

    def summary(self) -> Summary:
        notes = [*list_tree_notes(self.tree), *describe_cut_rule(self)]
        if self.moved is not None:
            notes.append(f"Consolidated: {format_count(self.moved, 'row')} moved")
        if is_mostly_singletons(self):
            return summarize_duplicates(self, notes)
        if 0 < self.k <= DEFAULT_MAX_K:  # the test of more clusters would take longer than the tree
            notes += list_separation_notes(self, None if self.rule else self.tree.suggestion)
        # Connected clusters need not differ in their values, so their agreement is not reported.
        # The agreement of a tree's saved classifier is that of its finest cut.
        has_agreement = self.classifier.is_computed and self.tree.edges is None and self.tree.classifier is None
        classifier = self.classifier.get() if has_agreement else None
        if classifier is not None and classifier.agreement is not None:
            notes.append(format_agreement(self, classifier, classifier.agreement))
        title = f"Hierarchical clustering: {format_count(len(self.tree), 'row')} in {format_count(self.k, 'cluster')}"
        merge_tables = build_merge_tables(self.tree, self.k) if self.rule is None else []
        size_columns = build_size_columns(self, self.cluster_weights, self.totals)
        return Summary(title, notes, [SummaryTable("", size_columns), *merge_tables])

    def _prepare_for_saving(self, rows: bool) -> Self:
        return replace(super()._prepare_for_saving(rows), tree=self.tree.prepare_for_saving())

    def _redact_fields(self) -> Self:
        is_level_cut = not self.moved and (self.rule == {} if self.tree.spanning_tree else self.rule is None)
        tree = redact_cut_tree(self.tree, self.leaf_labels, self.k, is_level_cut)
        redacted = super()._redact_fields()
        options = dict(self.fit_parameters.options) | ({} if tree.edges is None else {"connectivity": tree.edges})
        fit_parameters = replace(redacted.fit_parameters, options=options)
        schema = None if tree.fitted_metric is None else tree.fitted_metric.schema
        totals = None if self.totals is None else np.where(self.sizes > 1, self.totals, np.nan)
        return replace(
            redacted, tree=tree, schema=schema, fit_parameters=fit_parameters, totals=totals, size_weights=None
        )

    def drop_row_names(self) -> Self:
        """Remove the rows' names, from the tree too."""
        tree = replace(
            self.tree, rows=self.tree.rows.prepare_for_saving(names=False), saved_suggestion=self.tree.suggestion
        )
        return replace(super().drop_row_names(), tree=tree)

    def validate_fields(self) -> None:
        super().validate_fields()
        check_invariant(
            self.labels.shape == ((self.tree.rows.count,) if self.tree.raster is None else self.tree.raster.mask.shape)
        )
        check_invariant(
            len(np.unique(self.labels[self.labels >= 0])) == self.k and isinstance(self.rule, Mapping | None)
        )
        check_invariant(self.totals is None or has_shape(self.totals, np.float64, self.k))
        check_invariant(self.size_weights is None or has_shape(self.size_weights, np.float64, self.tree.rows.count))
        if (classifier := self.classifier.get()) is not None:
            classifier.validate_against(require_metric(self.tree), self.k)
