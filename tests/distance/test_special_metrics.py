"""The default metrics of coordinates and of species abundances, and the logarithms of comparable columns."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import haversine_distances

import klados as kl

EARTH_RADIUS_KM = 6371.0088


@pytest.fixture
def species(rng):
    counts = rng.poisson(5, (40, 24)) * (rng.random((40, 24)) < 0.35)
    return pl.DataFrame(counts, schema=[f"species_{index}" for index in range(24)])


def test_geographic_is_chord_of_great_circle(rng):
    longitudes, latitudes = rng.uniform(-180, 180, 30), rng.uniform(-90, 90, 30)
    angles = haversine_distances(np.radians(np.column_stack([latitudes, longitudes])))
    expected = 2 * EARTH_RADIUS_KM * np.sin(angles / 2)
    assert_allclose(kl.dissimilarity(np.column_stack([longitudes, latitudes]), "geographic").square(), expected)
    assert_allclose(kl.dissimilarity({"lat": latitudes, "lng": longitudes}).square(), expected)


@pytest.mark.parametrize("fit", [lambda data: kl.agglomerate(data).cut(k=2), lambda data: kl.kmedoids(data, 2)])
def test_locations_cluster_across_antimeridian(fit, rng, tmp_path):
    longitudes = np.repeat([179.5, -179.5, 10, 11], 10) + rng.uniform(-0.4, 0.4, 40)
    places = pl.DataFrame({"longitude": longitudes, "latitude": rng.uniform(0, 5, 40)})
    result = fit(places)
    assert_array_equal(result.labels == result.labels[0], np.arange(40) < 20)
    result.save(tmp_path / "model.json")
    assert_array_equal(kl.load(tmp_path / "model.json").predict(places), result.labels)
    result.report(tmp_path / "report.html", places)


@pytest.mark.parametrize(
    ("data", "message"), [([[0, 95], [1, 2]], "out of range"), ([[0, 1, 2], [1, 2, 3]], "not 3 columns")]
)
def test_geographic_rejects_invalid_coordinates(data, message):
    with pytest.raises(kl.InputError, match=message):
        kl.dissimilarity(data, "geographic")


def test_species_table_gets_hellinger(species):
    result = kl.dissimilarity(species)
    assert result.metric == "hellinger"
    assert_array_equal(result.condensed, kl.dissimilarity(species, "hellinger").condensed)


def test_other_sparse_tables_keep_z_scores(species):
    for table in [
        species.with_columns(income=pl.Series([0, *range(5000, 5039)]).shuffle(0)),
        species.with_columns(pl.all().sign()),
        species.with_columns(pl.all() * (pl.int_range(40) > 0)),
        species[:, :10],
    ]:
        assert kl.dissimilarity(table).metric in ("standardized", "mixed")
    assert kl.dissimilarity(species, transforms=None).metric == "standardized"


def test_skewed_column_is_logged_if_most_columns_are(rng):
    samples = {f"sample_{index}": rng.lognormal(size=400) for index in range(6)}
    others = {"mild": rng.gamma(2, size=400), "symmetric": rng.normal(9, size=400)}
    assert list(kl.dissimilarity(samples | others).fitted_metric.encoder.transforms) == [*samples, "mild"]
    assert "Logarithm" not in str(kl.dissimilarity(others))
