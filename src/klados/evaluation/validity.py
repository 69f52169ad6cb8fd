"""Internal validity indices of a partition, by default under the metric, columns and weights of its fit."""

from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes

from klados.core.dataset import Dataset, TableDataset
from klados.core.inheritance import inherit_metric_options, prepare_dataset_like, split_arguments
from klados.core.labels import Labels, encode_labels, resolve_label_column
from klados.data.adapters.sources import Data
from klados.data.column import Column
from klados.data.weights import as_frequencies
from klados.distance.metric_options import MetricArgument, MetricOptions
from klados.distance.spaces.base import Space
from klados.errors import InputError
from klados.evaluation import separation
from klados.runtime.arrays import Array
lazy from klados.plot.silhouettes import plot_silhouette_widths


class LabeledSpace(NamedTuple):
    """The space, labels and weights of the rows that have a label.

    Attributes:
        labels: Consecutive integers from 0.
        metric: The metric's name, or None for precomputed dissimilarities.
    """

    space: Space
    labels: Array
    weights: Array | None
    metric: str | None

    def compute_silhouette_widths(self) -> Array:
        return separation.compute_silhouette_widths(self.space, self.labels, self.weights)

    def compute_calinski_harabasz(self) -> float:
        counts = None if self.weights is None else as_frequencies(self.weights)
        return separation.compute_calinski_harabasz(self.space, self.labels, counts)


def silhouette(data: Data, labels: Labels, *, metric: MetricArgument | None = None, **options: object) -> Array:
    """Measure how much nearer each row is to its own cluster than to the nearest other one (Rousseeuw, 1987).

    Args:
        data: A table, or a `Dissimilarity`.
        labels: A clustering, a label for each row, or the name of a column. A clustering supplies the
            defaults for the metric, columns, types and weights.
        metric: A name, or a custom function of two rows.
        **options: `columns`, `ignore`, `id`, `types`, `weights` (False for none), `column_weights`, and the
            metric's parameters.

    Returns:
        Each row's width, from −1 to 1. It is 0 in a singleton cluster, and NaN for a row with no label.

    Examples:
        >>> kl.silhouette([0, 1, 4, 5], [0, 0, 1, 1]).round(2)
        array([0.78, 0.71, 0.71, 0.78])
    """
    return _compute_row_widths(*_prepare_labeled_space(data, labels, options | {"metric": metric}))


def plot_silhouette(data: Data, labels: Labels, *, ax: Axes | None = None, **options: object) -> Axes:
    """Draw each cluster's silhouette widths, in descending order.

    Args:
        data: A table, or a `Dissimilarity`.
        labels: A clustering, a label for each row, or the name of a column.
        ax: The axes to draw on. By default, those of a new figure.
        **options: `metric`, and the other options of `silhouette`.

    Returns:
        The axes.

    Examples:
        >>> kl.plot_silhouette([0, 1, 4, 5], [0, 0, 1, 1]).get_xlabel()
        'Silhouette width under euclidean (mean 0.75)'
    """
    clusters, labeled_space = _prepare_labeled_space(data, labels, options)
    return plot_silhouette_widths(
        _compute_row_widths(clusters, labeled_space), clusters, labeled_space.metric, labeled_space.weights, ax
    )


def calinski_harabasz(data: Data, labels: Labels, *, metric: MetricArgument | None = None, **options: object) -> float:
    """Compute the ratio of between-cluster to within-cluster variance (Caliński and Harabasz, 1974).

    Args:
        data: A table, or a `Dissimilarity`.
        labels: A clustering, a label for each row, or the name of a column. A clustering supplies the
            defaults for the metric, columns, types and weights.
        metric: A name, or a custom function of two rows.
        **options: `columns`, `ignore`, `id`, `types`, `weights` (False for none), `column_weights`, and the
            metric's parameters.

    Returns:
        The index. Higher is better.

    Examples:
        >>> kl.calinski_harabasz([0, 1, 4, 5], [0, 0, 1, 1])
        32.0
    """
    return _prepare_labeled_space(data, labels, options | {"metric": metric})[1].compute_calinski_harabasz()


def _compute_row_widths(clusters: Column, labeled_space: LabeledSpace) -> Array:
    """Return the silhouette width of each row, with NaN for the rows that have no label."""
    widths = np.full(len(clusters.values), np.nan)
    widths[clusters.values > 0] = labeled_space.compute_silhouette_widths()
    return widths


def _prepare_labeled_space(data: Data, labels: Labels, arguments: dict[str, object]) -> tuple[Column, LabeledSpace]:
    selection, metric_arguments = split_arguments(arguments)
    labels, selection = resolve_label_column(data, labels, selection)
    options = MetricOptions.from_arguments(metric_arguments)
    dataset = prepare_dataset_like(data, labels, selection, options)
    clusters = encode_labels(labels, dataset.rows)
    return clusters, build_labeled_space(dataset, clusters, inherit_metric_options(data, labels, selection, options))


def build_labeled_space(dataset: Dataset, clusters: Column, options: MetricOptions) -> LabeledSpace:
    """Return the rows that have a cluster, under the metric of `options`."""
    cluster_count = len(clusters.levels or ())
    if cluster_count < 2:
        raise InputError(f"labels must have at least 2 clusters for a validity index, got {cluster_count}.")
    has_label = clusters.values > 0
    if isinstance(dataset, TableDataset):
        dataset = TableDataset(dataset.table.drop_value_limits())
    metric, space, _ = dataset.fit_metric(options, None if has_label.all() else np.flatnonzero(has_label))
    weights = None if dataset.weights is None else dataset.weights[has_label]
    return LabeledSpace(
        space, clusters.values[has_label].astype(np.int64) - 1, weights, None if metric is None else metric.name
    )
