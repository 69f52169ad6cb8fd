"""`geographic`: the distance in kilometres between two points that are given by longitude and latitude.

It is the chord through a spherical Earth. That is Euclidean, so Ward's linkage applies, and it ranks all pairs as the
great-circle distance does. The two differ by 0.1% at 1,000 km.
"""

from klados.data.inference.context_columns import find_latitude_index
from klados.data.row_transforms import EARTH_RADIUS_KM, mark_invalid_degrees, to_unit_vectors
from klados.data.table import Table
from klados.distance.kernels import formulas
from klados.distance.metrics.checks import check_cells
from klados.distance.metrics.definition import MetricFitContext, MetricKernel, metric
from klados.errors import InputError
from klados.runtime.arrays import Array

NAME = "geographic"


def _check_degrees(values: Array, table: Table, name: str) -> None:
    if values.shape[1] != 2:
        raise InputError(
            f"The metric {name} takes a longitude and a latitude, not {values.shape[1]} columns. Choose the two."
        )
    problem = f"is out of range for {name}. Give the longitude and then the latitude, in degrees."
    check_cells(mark_invalid_degrees(values, find_latitude_index(table.names)), table, problem)


@metric("numbers", checks=(_check_degrees,), obeys_triangle=True)
def geographic(context: MetricFitContext) -> MetricKernel:
    if context.column_weights is not None:
        raise InputError(
            "column_weights does not apply to geographic, whose two columns are one location. Leave it out."
        )
    columns = [1, 0] if find_latitude_index(context.names) == 0 else [0, 1]
    return MetricKernel(formulas.Squares(), lambda values: EARTH_RADIUS_KM * to_unit_vectors(values[:, columns]))
