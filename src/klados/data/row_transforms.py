"""Maps of whole rows, for numeric columns that form one measurement. `row_transform_selection` chooses them.

Their output columns share a unit, and so are not standardized.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from klados.data.columns import Block
from klados.data.table import Table
from klados.errors import InputError, check_invariant
from klados.runtime.arrays import Array

EARTH_RADIUS_KM = 6371.0088  # the mean radius


@dataclass(frozen=True, eq=False)
class RowTransform:
    """The base class. A missing value stays NaN.

    Attributes:
        name: The value of `transforms` that selects it.
        metric: The metric that measures raw rows as Euclidean distance does the transformed ones, if there is one.
        note: Its sentence in a summary and a report.
    """

    name: ClassVar[str]
    metric: ClassVar[str | None] = None
    note: ClassVar[str]

    def apply(self, values: Array) -> Array:
        raise NotImplementedError

    def invert(self, values: Array) -> Array:
        """Return centres in the form in which they are shown."""
        return values

    def find_undefined_rows(self, values: Array) -> Array:
        return np.zeros(len(values), bool)

    def check_values(self, values: Array, table: Table) -> None:
        """Raise InputError for a cell of `table` outside the domain."""

    def apply_to_table(self, table: Table) -> Table:
        values = table.columns.to_float64_matrix()
        if np.isinf(values).any():  # the caller rejects it, naming the cell
            return table
        self.check_values(values, table)
        return table.with_columns(Block(table.names, self.apply(values)))


@dataclass(frozen=True, eq=False)
class HellingerTransform(RowTransform):
    """The square root of each value's share of its row's total. A row of zeros stays one."""

    name: ClassVar[str] = "hellinger"
    metric: ClassVar[str] = "hellinger"
    note: ClassVar[str] = "Rows are compared by their composition (the Hellinger transform), and centres are shares."

    def apply(self, values: Array) -> Array:
        roots: Array = np.sqrt(_divide_rows(values, np.nansum(values, axis=1)))
        return roots

    def invert(self, values: Array) -> Array:
        squares = np.maximum(values, 0) ** 2
        return _divide_rows(squares, np.nansum(squares, axis=1))

    def find_undefined_rows(self, values: Array) -> Array:
        is_undefined: Array = ~(values > 0).any(axis=1)
        return is_undefined

    def check_values(self, values: Array, table: Table) -> None:
        _reject_cells(values < 0, table, "is negative, so it is not an abundance")


@dataclass(frozen=True, eq=False)
class RowZScoreTransform(RowTransform):
    """Each row's z-scores, whose squared distances are proportional to 1 − correlation. A constant row becomes 0."""

    name: ClassVar[str] = "row_z"
    note: ClassVar[str] = "Rows are compared by their profiles (z-scores within each row), and so are centres shown."

    def apply(self, values: Array) -> Array:
        counts = np.count_nonzero(~np.isnan(values), axis=1)
        offsets = values - np.fmin.reduce(values, axis=1, keepdims=True)  # so that a constant row is exactly 0
        offsets = _divide_rows(offsets, np.fmax.reduce(offsets, axis=1))  # so that the squares cannot overflow
        deviations = offsets - _divide_rows(np.nansum(offsets, axis=1, keepdims=True), counts)
        return _divide_rows(deviations, np.sqrt(np.nansum(deviations**2, axis=1) / np.maximum(counts - 1, 1)))


@dataclass(frozen=True, eq=False)
class AzimuthalTransform(RowTransform):
    """The azimuthal equidistant projection of a longitude and a latitude, to kilometres east and north of an origin.

    Attributes:
        longitude, latitude: The origin, in degrees.
        latitude_index: The column of the latitude, which becomes the northing.
    """

    name: ClassVar[str] = "azimuthal"
    metric: ClassVar[str] = "geographic"
    note: ClassVar[str] = "Locations are compared in kilometres, on an azimuthal equidistant projection."
    longitude: float
    latitude: float
    latitude_index: int

    @property
    def _column_order(self) -> list[int]:
        return [1 - self.latitude_index, self.latitude_index]

    @property
    def _basis(self) -> Array:
        """The unit vectors that point east, north and up at the origin."""
        directions = (self.longitude + 90, 0), (self.longitude, self.latitude + 90), (self.longitude, self.latitude)
        return to_unit_vectors(np.array(directions))

    def apply(self, values: Array) -> Array:
        east, north, up = np.einsum("ij,kj->ki", to_unit_vectors(values[:, self._column_order]), self._basis)
        distances, bearings = EARTH_RADIUS_KM * np.arctan2(np.hypot(east, north), up), np.arctan2(east, north)
        return np.column_stack([distances * np.sin(bearings), distances * np.cos(bearings)])[:, self._column_order]

    def invert(self, values: Array) -> Array:
        east, north = values[:, self._column_order].T / EARTH_RADIUS_KM
        angles = np.hypot(east, north)
        scales = np.sinc(angles / np.pi)
        vectors = np.einsum("ki,kj->ij", [east * scales, north * scales, np.cos(angles)], self._basis)
        return to_degrees(vectors)[:, self._column_order]

    def find_undefined_rows(self, values: Array) -> Array:
        is_undefined: Array = np.isnan(values).any(axis=1)
        return is_undefined

    def check_values(self, values: Array, table: Table) -> None:
        _reject_cells(mark_invalid_degrees(values, self.latitude_index), table, "is out of range for degrees")

    def validate_fields(self) -> None:
        check_invariant(abs(self.longitude) <= 180 and abs(self.latitude) <= 90 and self.latitude_index in (0, 1))


def to_unit_vectors(degrees: Array) -> Array:
    """Return the point on the unit sphere for each row of a longitude and a latitude."""
    longitudes, latitudes = np.radians(degrees).T
    radii = np.cos(latitudes)
    return np.column_stack([radii * np.cos(longitudes), radii * np.sin(longitudes), np.sin(latitudes)])


def to_degrees(vectors: Array) -> Array:
    """Invert `to_unit_vectors`, for vectors of any length."""
    x, y, z = vectors.T
    degrees: Array = np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))
    return degrees


def mark_invalid_degrees(values: Array, latitude_index: int | None) -> Array:
    """Return a mask of the cells that are out of range. The latitude is the second column unless its index is 0."""
    is_invalid: Array = abs(values) > ([90, 360] if latitude_index == 0 else [360, 90])
    return is_invalid


def _divide_rows(values: Array, divisors: Array) -> Array:
    quotients: Array = values / np.where(divisors > 0, divisors, 1)[:, None]
    return quotients


def _reject_cells(is_invalid: Array, table: Table, problem: str) -> None:
    if is_invalid.any():
        row, column = np.argwhere(is_invalid)[0].tolist()
        raise InputError(f"{table.format_cell(row, column)} {problem}. Correct it, or declare it as a missing code.")
