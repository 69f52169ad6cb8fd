"""`dissimilarity`: the matrix of pairwise distances between rows."""

from collections.abc import Callable, Hashable

from klados.core.dataset import TableDataset
from klados.core.dissimilarity import Dissimilarity
from klados.data.adapters.sources import Data
from klados.data.column_selection import ColumnSelection
from klados.data.inference.selection import Names, Types
from klados.data.table import prepare_table
from klados.data.transform_selection import Transforms
from klados.data.weights import Weights
from klados.distance.metric_options import MetricOptions

_MEMORY_HINT = "Pass the table itself to agglomerate or silhouette, which need less memory."


def dissimilarity(
    data: Data,
    metric: str | Callable[..., float] | None = None,
    *,
    transforms: Transforms = "auto",
    weights: Weights = None,
    column_weights: Weights = None,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
    types: Types = None,
    center_ratings: bool = False,
    **metric_parameters: object,
) -> Dissimilarity:
    """Compute the dissimilarity between every pair of rows.

    Args:
        data: An array, nested lists, or a pandas, polars or Arrow table.
        metric: A name, or a custom function of two rows. By default, Euclidean: for a bare array on its numbers, and
            for a table on z-scores and an indicator for each level, with missing values imputed.
        transforms: `"auto"` takes the logarithm of a strongly skewed column, pulls in far outliers, and weighs a rare
            flag as a category. It needs column names and the default metric. Or None, `"log"`, `"log1p"`,
            `"rank"`, or a mapping from column names to these.
        weights: Row weights, or the name of their column. They affect fitted statistics, such as variances.
        column_weights: A weight for each column, or a mapping from column names to weights.
        columns: The columns to use. By default, all except identifier and metadata columns.
        ignore: Columns to exclude.
        id: The column of row names, or False to disable the automatic exclusion of columns.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.
        **metric_parameters: Parameters of the metric, such as `p` (Minkowski), `ddof` or `present` (binary labels).

    Returns:
        The dissimilarities, which `agglomerate` and `silhouette` accept instead of the table.

    Examples:
        >>> kl.dissimilarity([[0, 0], [3, 4], [3, 0]]).condensed
        array([5., 3., 4.])
    """
    dataset = TableDataset(
        prepare_table(data, ColumnSelection(columns, ignore, id, types, weights, center_ratings=center_ratings))
    )
    options = MetricOptions(metric, column_weights, metric_parameters, transforms, is_strict=True)
    fitted_metric, space, points = dataset.fit_metric(options)
    return Dissimilarity(
        space.compute_condensed(_MEMORY_HINT), dataset.rows, dataset.copy_weights(), fitted_metric, points
    )
