"""Row transforms: the geometry of abundances, locations and profiles, in the methods that have no metric."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import klados as kl

CENTER_METHODS = kl.kprototypes, kl.fit_mixture
ALL_METHODS = (*CENTER_METHODS, kl.kmedoids, lambda data, k, **options: kl.agglomerate(data, **options).cut(k=k))
GROUPS = np.arange(60) // 30


@pytest.fixture
def species(rng):
    """Two communities whose totals vary a hundredfold, and one species that has only 0 and 1."""
    is_present = (GROUPS[:, None] == np.arange(24) // 12) & (rng.random((60, 24)) < 0.8)
    counts = (1 + rng.poisson(3, (60, 24))) * is_present * rng.choice([1, 100], (60, 1))
    return pd.DataFrame(counts).add_prefix("species_").assign(rare=(np.arange(60) < 3).astype(int))


@pytest.fixture
def genes(rng):
    trends = np.where(GROUPS[:, None], 1, -1) * np.linspace(-0.5, 0.5, 10)
    return pd.DataFrame(np.exp(rng.normal(6, 2, (60, 1)) + trends + rng.normal(0, 0.1, (60, 10)))).add_prefix("sample_")


def test_kmeans_of_species_minimizes_hellinger_cost(species):
    counts = species.to_numpy()
    roots = np.sqrt(counts / counts.sum(axis=1, keepdims=True))
    result = kl.kprototypes(species, 2)
    assert result.cost == pytest.approx(sum(30 * roots[group == GROUPS].var(axis=0).sum() for group in (0, 1)))
    assert_allclose(result.centers.sum(axis=1), 1)
    assert result.fit_parameters.metric_arguments == {"metric": "hellinger"}


@pytest.mark.parametrize("fit", CENTER_METHODS)
def test_species_model_predicts_by_composition(fit, species, tmp_path):
    result = fit(species, 2)
    assert adjusted_rand_score(GROUPS, result.labels) == 1
    result.save(tmp_path / "model.json")
    model = kl.load(tmp_path / "model.json")
    assert_array_equal(model.predict(species * 2), result.labels)
    assert model.predict(species[:1] * 0).tolist() == [-1]
    with pytest.raises(kl.InputError, match="Row 0 of column 'rare'"):
        model.predict(species[:1].assign(rare=-3))
    assert "Hellinger" in str(fit(dd.from_pandas(species, npartitions=2), 2).summary())
    assert "Hellinger" not in str(fit(species, 2, transforms=None).summary())


@pytest.mark.parametrize("fit", CENTER_METHODS)
def test_antipodal_locations_cluster_across_antimeridian(fit, rng, tmp_path):
    is_pacific = np.arange(60) < 12
    longitudes = (np.where(is_pacific, 180, 0) + rng.normal(0, 1, 60) + 180) % 360 - 180
    places = pd.DataFrame({"lat": np.where(is_pacific, -40, 40) + rng.normal(0, 1, 60), "lon": longitudes})
    result = fit(places, 2)
    assert_array_equal(result.labels, is_pacific)
    result.save(tmp_path / "model.json")
    assert_array_equal(kl.load(tmp_path / "model.json").predict(places), result.labels)


def test_location_cost_is_in_square_kilometres():
    result = kl.kprototypes({"longitude": [9.0, 11.0], "latitude": [60.0, 60.0]}, 1)
    assert result.cost == pytest.approx(2 * 55.6**2, rel=1e-3)
    assert_allclose(result.centers.row(0), [10, 60], atol=0.01)


@pytest.mark.parametrize("fit", ALL_METHODS)
def test_row_z_scores_cluster_by_profile(fit, genes):
    result = fit(genes, 2, transforms="row_z")
    assert adjusted_rand_score(GROUPS, result.labels) == 1
    assert_array_equal(result.predict(genes * 3), result.labels)


def test_row_z_distance_is_correlation(genes):
    distances = kl.dissimilarity(genes, transforms="row_z").square()
    assert_allclose(distances**2 / 18, 1 - np.corrcoef(genes), atol=1e-12)


def test_summary_suggests_row_z_only_if_magnitude_dominates(genes):
    assert "--transforms row_z" in str(kl.agglomerate(genes).cut(k=2).summary())
    assert "row_z" not in str(kl.agglomerate(genes * 10.0 ** np.arange(10)).cut(k=2).summary())


def test_row_transform_rejects_categories():
    with pytest.raises(kl.InputError, match="'kind' is nominal"):
        kl.kprototypes({"x": [1, 2, 4], "kind": ["a", "b", "a"]}, 2, transforms="row_z")
