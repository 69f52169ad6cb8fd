"""Choose a report's figures, and encode them for the page."""

import io
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from klados.core.dissimilarity import Dissimilarity
from klados.core.partition import Partition, ReportFigure
from klados.data.adapters.sources import Data
from klados.data.partitioned.partitions import is_dask
from klados.data.spatial.geometry import has_shapes
from klados.data.spatial.rasters import unwrap_dask_array
from klados.errors import InputError
from klados.evaluation.terms.description import TermDescription
from klados.methods.breaks.result import Breaks
from klados.methods.mixture.result import Mixture
from klados.methods.prototypes.result import Prototypes
from klados.methods.registry import get_method
from klados.plot.export import DOTS_PER_INCH, save_plot
from klados.plot.location_map import draw_location_map, find_locations
from klados.plot.map_axes import FACTORIAL_METRICS, compute_map_axes
from klados.plot.style import PALETTE
from klados.report.findings import is_training_data
from klados.report.subject import ReportSubject
from klados.report.terms import list_topic_maps

_MAX_PCOA_ROWS = 10_000
_CSS_PIXELS_PER_INCH = 96
_PNG_WIDTH_BYTES = slice(16, 20)  # in the header, which has the size after cropping


class EncodedFigure(NamedTuple):
    caption: str
    png: str  # base64
    width: int  # CSS pixels


def list_report_figures(subject: ReportSubject) -> list[ReportFigure]:
    """Return the maps and the factor map, if the data has them, followed by the figures of the result."""
    result = subject.result if subject.row_names else subject.result.drop_row_names()
    return [*_list_maps(subject), *_list_factor_maps(subject, result), *_list_result_figures(subject, result)]


def _list_result_figures(subject: ReportSubject, result: Partition) -> list[ReportFigure]:
    """A profile is drawn from the description, so that it has the bases and scales of the cards and the crosstab."""
    figures = list(result.list_figures())
    if (description := subject.description) is None or not isinstance(result, Prototypes | Mixture):
        return figures
    return [(caption, description.plot if draw == result.plot else draw) for caption, draw in figures]


def _list_maps(subject: ReportSubject) -> list[ReportFigure]:
    """Return the choropleth of a layer or of a raster in memory, or one for each column of pooled breaks."""
    result, shapes = subject.result, subject.data if has_shapes(subject.data) else None
    if isinstance(result, Breaks) and result.pooled:
        columns = () if shapes is None else result.pooled
        return [(f"The classes of {name}.", partial(result.plot_choropleth, shapes, column=name)) for name in columns]
    is_raster = np.ndim(result.labels) > 1 and not is_dask(unwrap_dask_array(result.labels))
    if shapes is None and not is_raster:
        return []
    return [("The groups on the map.", partial(result.plot_choropleth, shapes))]


def _list_factor_maps(subject: ReportSubject, result: Partition) -> list[ReportFigure]:
    if isinstance(subject.description, TermDescription):
        return list_topic_maps(subject.description, subject.unit)
    data = subject.data
    is_fitted = subject.environment is None and is_training_data(data, subject.result)
    if is_fitted and (locations := find_locations(data, subject.result)):
        caption = f"The {subject.unit} by {' and '.join(locations.names)}. Any in no group are grey."
        return [(caption, partial(draw_location_map, locations))]
    # With many clusters the colours repeat, and a map of the shapes shows more.
    if not has_factor_map(result, data) or (result.k > len(PALETTE) and has_shapes(data)):
        return []
    caption = f"The {subject.unit} on the two axes along which they differ most. Those close together are alike."
    return [(caption, partial(_plot_factor_map, subject, result))]


def has_factor_map(result: Partition, data: Data) -> bool:
    """Whether `result` suits a factor map, and `data` allows one at a moderate cost."""
    metric = result.fit_parameters.metric_arguments.get("metric")
    needs_matrix = metric not in FACTORIAL_METRICS or isinstance(data, Dissimilarity)
    is_too_large = is_dask(data) or (needs_matrix and result.rows.count > _MAX_PCOA_ROWS)
    is_suited = get_method(result.fit_parameters.method).has_factor_map
    return is_suited and not is_too_large and is_training_data(data, result)


def _plot_factor_map(subject: ReportSubject, result: Partition) -> Axes:
    ordination, environment = compute_map_axes(subject.data, result), subject.environment
    if not subject.row_names:
        environment = environment and environment.drop_unique_levels()
        ordination = replace(ordination, rows=ordination.rows.prepare_for_saving(names=False))
    return ordination.plot(result, hulls=subject.has_species, environment=environment)


def encode_figures(figures: Sequence[ReportFigure]) -> Iterator[EncodedFigure]:
    for caption, draw_figure in figures:
        with suppress(InputError):  # such as a map of data that has only one axis
            ax, png = draw_figure(), io.BytesIO()
            save_plot(ax, png, "png")
            width = round(int.from_bytes(png.getvalue()[_PNG_WIDTH_BYTES]) * _CSS_PIXELS_PER_INCH / DOTS_PER_INCH)
            yield EncodedFigure(caption, Markup(b64encode(png.getvalue()).decode()), width)
