"""Check a GeoJSON file before GDAL opens it, and describe its layer, since GDAL parses the file each time it opens."""

import json
import re
from pathlib import Path

from klados.errors import InputError
from klados.io.formats.layers.layer import LayerInfo

GEOJSON_ID = "id"  # the member of a feature that identifies it
_ZERO_ID = re.compile(rb'"id"\s*:\s*0\s*[,}]')


def inspect_geojson(data: bytes, default_name: str | None) -> LayerInfo:
    """Describe a GeoJSON feature or feature collection. Raise InputError if it is invalid, or refers to a resource."""
    root_members: list[tuple[str, object]] = []

    def parse_object(members: list[tuple[str, object]]) -> str:
        nonlocal root_members
        root_members = members  # the root is the last object to end
        return _get_checked_type(members)

    try:
        file_type = json.loads(data, object_pairs_hook=parse_object, parse_float=len, strict=False)  # skips conversion
    except json.JSONDecodeError as error:
        raise InputError(f"The GeoJSON file is invalid at line {error.lineno}: {error.msg}. Export it again.") from None
    except UnicodeError, RecursionError:
        raise InputError("The GeoJSON file is not UTF-8, or is nested too deeply. Export it again.") from None
    if file_type not in ("Feature", "FeatureCollection"):
        raise InputError(
            f"The file is JSON, but not a GeoJSON layer: its type is {file_type!r}. Save the table as CSV or Parquet."
        )
    if file_type == "Feature":
        return LayerInfo(default_name, 1, None, is_geojson=True)
    name, description, features = map(dict(root_members).get, ["name", "description", "features"])
    return LayerInfo(
        name if isinstance(name, str) else default_name,
        len(features) if isinstance(features, list) else 0,
        {"DESCRIPTION": description} if isinstance(description, str) else None,
        is_geojson=True,
    )


def has_zero_id(source: Path | bytes) -> bool:
    """Whether the file states the id 0. GDAL also numbers the features from 0 if they have no id."""
    return _ZERO_ID.search(source if isinstance(source, bytes) else source.read_bytes()) is not None


def _get_checked_type(members: list[tuple[str, object]]) -> str:
    """Return the `type` of a JSON object, which replaces the object so that no geometry stays in memory."""
    object_type = ""
    for name, value in reversed(members):  # the first type applies
        match name.lower():
            case "type":
                object_type = str(value)
            case "crs" if str(value).lower().startswith(("link", "url")):
                raise InputError("The GeoJSON file's crs is a link, which GDAL would download. Replace it with a name.")
    features = dict(members).get("features") if object_type == "FeatureCollection" else None
    for index, feature_type in enumerate(features if isinstance(features, list) else ()):
        if feature_type != "Feature":  # GDAL would skip it
            raise InputError(f"Feature {index} of the GeoJSON file has the type {feature_type!r}. Set it to 'Feature'.")
    return object_type
