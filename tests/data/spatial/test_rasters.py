"""Rasters in xarray: spatial dimensions and CF attributes, in memory and in Dask."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import klados as kl

STORED = np.random.default_rng(0).permutation(np.arange(192, 256))[:48].reshape(6, 8)
STORED[0, :3] = 241, 255, 0
IMAGE = np.random.default_rng(1).normal(size=(6, 8, 3))


@pytest.fixture(params=["memory", "dask"])
def to_backend(request):
    return lambda raster: raster.chunk(4) if request.param == "dask" else raster


def cut_grid(raster, **options):
    return kl.agglomerate(raster, connectivity="grid", **options).cut(k=3)


def assert_same_tree(raster, expected_values):
    cut, expected = cut_grid(raster), cut_grid(expected_values)
    assert_allclose(cut.tree.heights, expected.tree.heights)
    assert_array_equal(cut.labels, expected.labels)
    assert_array_equal(cut.predict(raster), expected.predict(expected_values))


def assert_same_results(array, expected_values):
    expected = kl.fisher(expected_values, 3, types="numeric")
    for raster in array, array.to_dataset(name="height"):
        breaks = kl.fisher(raster, 3)
        assert_allclose(breaks.edges, expected.edges)
        assert_array_equal(breaks.labels, expected.labels)
        assert_array_equal(expected.predict(raster), expected.labels)
        assert_array_equal(breaks.predict(raster), expected.labels)
        assert_same_tree(raster, expected_values)


@pytest.mark.parametrize(
    ("dtype", "attributes"),
    [
        ("i2", {"scale_factor": 0.1, "add_offset": 273.15, "_FillValue": 255}),
        ("i2", {"scale_factor": np.float32(-0.5)}),
        ("i2", {"_FillValue": 255, "missing_value": 0}),
        ("i1", {"_Unsigned": "true", "_FillValue": np.int8(-1), "scale_factor": 2.0}),
        ("u1", {"_FillValue": -9999}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*multiple fill values:xarray.SerializationWarning:test_rasters")
def test_cf_attributes_match_decode_cf(dtype, attributes, to_backend):
    array = xr.DataArray(STORED.astype(dtype), dims=("y", "x"), attrs=attributes)
    decoded = xr.decode_cf(array.to_dataset(name="height"))["height"]
    assert_same_results(to_backend(array), decoded.to_numpy())
    assert_same_results(to_backend(decoded), decoded.to_numpy())
    assert array.attrs == attributes


@pytest.mark.parametrize(
    ("dtype", "attributes", "is_valid"),
    [
        ("u1", {"nodata": -9999}, STORED >= 0),
        ("u1", {"nodata": np.nan}, STORED >= 0),
        ("u1", {"nodata": 255, "scale_factor": 0.1}, STORED != 255),
        ("u1", {"nodata": 0, "_FillValue": 255}, (STORED > 0) & (STORED < 255)),
        ("i2", {"valid_range": np.int16([1, 241]), "scale_factor": np.float32(0.1)}, (STORED > 0) & (STORED <= 241)),
        ("i2", {"valid_max": 241, "scale_factor": -0.1}, STORED <= 241),
        ("i1", {"valid_range": np.int8([0, -15]), "_Unsigned": "true"}, STORED <= 241),
        ("f4", {"valid_min": 1.0, "_FillValue": np.nan}, STORED > 0),
        ("i2", {"valid_range": [0.0, 30.0], "scale_factor": 0.1}, STORED >= 0),
    ],
)
def test_nodata_and_valid_range_are_in_stored_units(dtype, attributes, is_valid, to_backend):
    array = xr.DataArray(STORED.astype(dtype), dims=("y", "x"), attrs=attributes)
    decoded = xr.decode_cf(array.to_dataset(name="height"))["height"]
    for raster in array, decoded:
        assert_same_results(to_backend(raster), np.where(is_valid, decoded, np.nan))


def test_valid_range_is_ignored_after_arithmetic():
    kelvin = xr.DataArray(STORED + 50.0, dims=("y", "x"), attrs={"valid_range": [0.0, 400.0]})
    kelvin.encoding["dtype"] = "f8"
    with xr.set_options(keep_attrs=True):
        assert kl.fisher(kelvin - 273.15, 3).sizes.sum() == 48


def test_integer_scale_factor_allows_fill_value():
    array = xr.DataArray(STORED, dims=("y", "x"), attrs={"scale_factor": 2, "_FillValue": 255})
    assert_same_results(array, np.where(STORED == 255, np.nan, 2 * STORED))


def test_invalid_attribute_raises_input_error():
    with pytest.raises(kl.InputError, match="invalid CF attribute"):
        kl.fisher(xr.DataArray(STORED, attrs={"scale_factor": "tenth"}), 3)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (0, 2, 1)])
@pytest.mark.parametrize(
    ("dimensions", "coordinates"),
    [
        (("northing", "easting", "band"), {}),
        (("j", "i", "time"), {}),
        (("j", "i", "k"), {"k": ["red", "green", "blue"]}),
        (("j", "i", "x"), {"j": ("j", range(6), {"axis": "Y"}), "i": ("i", range(8), {"axis": "X"})}),
        (
            ("j", "i", "k"),
            {"j": ("j", range(6), {"standard_name": "grid_latitude"}), "i": ("i", range(8), {"units": "degrees_E"})},
        ),
        (("j", "i", "k"), {"nav_lat": (("j", "i"), STORED, {"standard_name": "latitude"})}),
    ],
)
def test_spatial_dimensions_are_found_in_any_order(dimensions, coordinates, order, to_backend):
    array = xr.DataArray(IMAGE, coordinates, dimensions).transpose(*(dimensions[axis] for axis in order))
    assert cut_grid(array).labels.dims == dimensions[:2]
    assert_same_tree(to_backend(array), IMAGE)
    assert_same_tree(to_backend(array.to_dataset(name="height")), IMAGE)


def test_unnamed_dimensions_follow_array_rule_or_raise():
    assert_same_tree(xr.DataArray(IMAGE), IMAGE)
    assert_same_tree(xr.DataArray(np.moveaxis(IMAGE, 2, 0)), IMAGE)
    ambiguous = xr.DataArray(np.moveaxis(IMAGE, 2, 1), dims=("a", "b", "c"))
    with pytest.raises(kl.InputError, match="Rename them to 'y' and 'x'"):
        cut_grid(ambiguous)
    assert_same_tree(ambiguous.rename(a="y", c="x"), IMAGE)


@pytest.fixture
def dataset():
    height_attributes = {"grid_mapping": "spatial_ref", "cell_measures": "area: area", "coordinates": "lat"}
    variables = {
        "x_bnds": (("x", "nv"), np.arange(16.0).reshape(8, 2)),
        "spatial_ref": ((), 0),
        "area": (("y", "x"), STORED),
        "lat": (("y", "x"), STORED, {"bounds": "lat_bnds"}),
        "lat_bnds": (("y", "x", "corner"), np.ones((6, 8, 4)).cumsum(axis=0)),
        "rain": (("time", "y", "x"), np.moveaxis(IMAGE[:, :, :2], 2, 0)),
        "height": (("x", "y"), IMAGE[:, :, 2].T / 4, height_attributes | {"scale_factor": 4.0}),
    }
    return xr.Dataset(variables, {"x": ("x", np.arange(8.0), {"bounds": "x_bnds"})})


def test_dataset_bands_exclude_cf_metadata_variables(dataset, to_backend):
    original = dataset.copy(deep=True)
    assert_same_tree(to_backend(dataset), IMAGE)
    assert dataset.identical(original)


def test_dataset_bands_exclude_quality_flags(dataset):
    dataset["bits"] = ("y", "x"), STORED, {"flag_masks": [1, 2]}
    dataset["status"] = ("y", "x"), STORED, {"standard_name": "rainfall_amount status_flag"}
    dataset["error"] = ("y", "x"), STORED
    dataset["rain"].attrs["ancillary_variables"] = "error absent"
    assert_same_tree(dataset, IMAGE)
    assert_same_tree(dataset[["bits"]], STORED)
    assert kl.fisher(dataset[["height", "bits"]], 2).within == kl.fisher(dataset["height"], 2).within


def test_predict_matches_dataset_variables_by_name(dataset, tmp_path):
    cut = cut_grid(dataset)
    cut.save(tmp_path / "cut.json")
    for model in cut, kl.load(tmp_path / "cut.json"):
        assert_array_equal(model.predict(dataset[["height", "area", "rain"]]), cut_grid(IMAGE).predict(IMAGE))
        with pytest.raises(kl.InputError, match="lacks the fitted variable 'rain'"):
            model.predict(dataset.drop_vars("rain"))


def test_predict_accepts_single_band_of_another_shape():
    band = xr.DataArray(IMAGE[:, :, 0], dims=("y", "x"))
    cut = cut_grid(band)
    assert cut.predict(band[:4, :5].T).equals(cut.predict(band)[:4, :5].T)


def test_variables_on_different_grids_raise():
    staggered = xr.Dataset({"u": (("y", "x"), STORED), "v": (("lat", "lon"), STORED)})
    with pytest.raises(kl.InputError, match="different grids"):
        cut_grid(staggered)
    assert_same_tree(staggered[["u"]], STORED)


def test_fisher_selects_dataset_variable(dataset, to_backend):
    dataset = to_backend(dataset)
    with pytest.raises(kl.InputError, match="from: rain, height"):
        kl.fisher(dataset, 3)
    breaks = kl.fisher(dataset, 3, column="height", weights="area")
    expected = kl.fisher(IMAGE[:, :, 2].T, 3, weights=STORED.T)
    assert_allclose(breaks.within, expected.within)
    assert_array_equal(breaks.predict(dataset), expected.labels)


def test_weights_are_decoded_and_aligned_by_dimension(to_backend):
    band = to_backend(xr.DataArray(IMAGE[:, :, 0], dims=("y", "x")))
    weights = to_backend(xr.DataArray(STORED.T, dims=("x", "y"), attrs={"add_offset": 100.0}))
    expected_heights = cut_grid(IMAGE[:, :, 0], weights=STORED + 100).tree.heights
    assert_allclose(cut_grid(band, weights=weights).tree.heights, expected_heights)
    assert_allclose(
        kl.fisher(band, 3, weights=weights).within, kl.fisher(IMAGE[:, :, 0], 3, weights=STORED + 100).within
    )
    with pytest.raises(kl.InputError, match="do not fit"):
        cut_grid(band, weights=STORED.T)
