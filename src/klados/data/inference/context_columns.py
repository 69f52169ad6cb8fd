"""Rules for the columns that say where or when a row was observed, and not what it is like.

Clustered along with the other columns, they divide a map into strips and a panel into periods.
"""

import re
from collections.abc import Hashable, Sequence

import numpy as np

from klados.data.adapters.sources import Source
from klados.data.inference.metadata_columns import Candidate

_MIN_ATTRIBUTE_COUNT = 5  # beside fewer other columns, a table's longitude and latitude are likely its subject
_MIN_ROW_COUNT = 20
_MIN_YEAR, _MAX_YEAR = 1800, 2100

_PREFIX = r"(?i)((centroid|center|centre|pop|site|decimal|intpt|geo|g)[._ ]?)?"
_SUFFIX = r"([._ ]?\(?(dd|deg|degrees|wgs84)\)?)?"
_LONGITUDE_NAME = re.compile(rf"{_PREFIX}(lon|long|lng|longitud|longitude){_SUFFIX}")
_LATITUDE_NAME = re.compile(rf"{_PREFIX}(lat|latitud|latitude){_SUFFIX}")
_PROJECTED_NAME = re.compile(
    r"(?i)((point|coord|centroid|label|utm)[._ ]?)?[xy]([._ ]?(k?m|utm|coord\w*|cent\w*|shift))?|easting|northing"
)
_SHAPE_MEASURE_NAME = re.compile(r"AREA|PERIMETER|ACRES|HECTARES|(?i:shape_+(st)?(area|len\w*))")  # as a GIS adds them
_YEAR_NAME = re.compile(r"(?i)((survey|interview|report|calendar|fiscal)[._ ]?)?(year|yr|année|annee|jahr|año|anno)")


def find_context_columns(source: Source, indices: Sequence[int]) -> dict[int, str]:
    """Return the reason for each of `indices` that is a year or a location, unless no other column would remain."""
    if source.total_row_count < _MIN_ROW_COUNT:
        return {}
    reasons = dict.fromkeys(_find_years(source, indices), "year")
    if source.geometry_names:
        patterns = _LONGITUDE_NAME, _LATITUDE_NAME, _PROJECTED_NAME, _SHAPE_MEASURE_NAME
        matches = [index for pattern in patterns for index in _find_numeric_matches(source, indices, pattern)]
        reasons |= dict.fromkeys(matches, "derived from the geometry")
    elif len(indices) - len(reasons) >= _MIN_ATTRIBUTE_COUNT + 2:
        longitudes = _find_numeric_matches(source, indices, _LONGITUDE_NAME)
        latitudes = _find_numeric_matches(source, indices, _LATITUDE_NAME)
        reasons |= dict.fromkeys([*longitudes, *latitudes] if longitudes and latitudes else [], "coordinate")
    return reasons if len(reasons) < len(indices) else {}


def find_latitude_index(names: Sequence[Hashable]) -> int | None:
    """Return the index of the latitude, if `names` are those of one longitude and one latitude, in either order."""
    if len(names) != 2:
        return None
    for index in 0, 1:
        if _LATITUDE_NAME.fullmatch(str(names[index])) and _LONGITUDE_NAME.fullmatch(str(names[1 - index])):
            return index
    return None


def _find_years(source: Source, indices: Sequence[int]) -> list[int]:
    """A qualified name, such as `year_built`, is an attribute of the row."""
    years = {index: Candidate(source, index).get_integers() for index in _find_matches(source, indices, _YEAR_NAME)}
    return [
        index
        for index, values in years.items()
        if values is not None and np.all((values >= _MIN_YEAR) & (values <= _MAX_YEAR))
    ]


def _find_numeric_matches(source: Source, indices: Sequence[int], pattern: re.Pattern[str]) -> list[int]:
    return [index for index in _find_matches(source, indices, pattern) if source.get_column_head(index).levels is None]


def _find_matches(source: Source, indices: Sequence[int], pattern: re.Pattern[str]) -> list[int]:
    return [index for index in indices if pattern.fullmatch(str(source.names[index]))]
