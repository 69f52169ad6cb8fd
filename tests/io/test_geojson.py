"""Reading and writing GeoJSON."""

import io
import json
from pathlib import Path

import pyogrio
import pytest

import klados as kl
from klados.io.formats.layers.geojson import inspect_geojson

FEATURES = [
    {
        "type": "Feature",
        "properties": {"town": town, "rate": rate},
        "geometry": {"type": "Point", "coordinates": [rate / 7, 1e-9 / 3]},
    }
    for town, rate in [("Århus", 1.5), ("Łódź", 2.25), ("Nice", 90.125), ("Köln", 91.5)]
]
LAYER = {"type": "FeatureCollection", "features": FEATURES}


@pytest.mark.parametrize("sort_keys", [False, True])
def test_output_keeps_properties_and_coordinates(cli, sort_keys):
    Path("in.json").write_text(json.dumps(LAYER, sort_keys=sort_keys, ensure_ascii=False), "utf-8")
    cli("breaks", "in.json", "-k", 2, "-o", "out.geojson")
    written = json.loads(Path("out.geojson").read_text("utf-8"))["features"]
    assert [feature["properties"].pop("cluster") for feature in written] == [0, 0, 1, 1]
    assert written == FEATURES


@pytest.mark.parametrize("ids", [[7, 3, 9, 5], [0, 1, 2, 3], [1, 2, 3, 4], ["d", "c", "b", "a"]])
@pytest.mark.parametrize("is_property", [False, True])
def test_output_keeps_feature_ids(cli, ids, is_property):
    features = [
        feature | ({"properties": feature["properties"] | {"id": key}} if is_property else {"id": key})
        for feature, key in zip(FEATURES, ids)
    ]
    Path("in.geojson").write_text(json.dumps(LAYER | {"features": features}), "utf-8")
    cli("breaks", "in.geojson", "-k", 2, "-o", "out.geojson")
    written = json.loads(Path("out.geojson").read_text("utf-8"))["features"]
    assert [feature.get("id", feature["properties"].get("id")) for feature in written] == ids


def test_read_accepts_a_stream():
    assert kl.read(io.StringIO(json.dumps(LAYER)))["town"].to_list() == ["Århus", "Łódź", "Nice", "Köln"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(LAYER)[:-9], "invalid at line 1"),
        (json.dumps(LAYER).replace('"Feature"', '"feature"', 1), "Feature 0 .* has the type 'feature'"),
        (json.dumps({"layers": [LAYER]}), "not a GeoJSON layer"),
        (json.dumps(LAYER | {"crs": {"type": "link", "properties": {"href": "data.crs"}}}), "crs is a link"),
    ],
)
def test_read_rejects_invalid_geojson(text, message):
    with pytest.raises(kl.InputError, match=message):
        kl.read(io.StringIO(text))


@pytest.mark.parametrize("members", [{}, {"name": "towns", "description": "Rates"}, {"name": 3, "Description": "x"}])
def test_inspect_geojson_agrees_with_gdal(tmp_path, members):
    path = tmp_path / "in.2024.geojson"
    path.write_text(json.dumps(LAYER | members), "utf-8")
    expected = pyogrio.read_info(path)
    info = inspect_geojson(path.read_bytes(), path.stem)
    assert info[:3] == (expected["layer_name"], expected["features"], expected["layer_metadata"])
