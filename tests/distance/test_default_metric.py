"""The default dissimilarity of a table, and the transforms of its columns, through every method that shares them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from scipy.stats import kurtosis, rankdata, skew

import klados as kl
from klados.data.distribution import Shapes

METHODS = {
    "tree": lambda table, k, **options: kl.agglomerate(table, **options).cut(k=k),
    "medoids": kl.kmedoids,
    "prototypes": kl.kprototypes,
}
GROUPS = np.arange(150) % 3


@pytest.fixture(params=METHODS)
def fit(request):
    return METHODS[request.param]


@pytest.fixture
def planted(rng):
    return pd.DataFrame(rng.normal(size=(150, 4)) + 7 * np.eye(3, 4)[GROUPS] + 30, columns=[*"abcd"])


@pytest.fixture
def skewed(rng):
    return pd.DataFrame(np.exp(0.9 * rng.normal(size=(150, 3)) + 3.5 * GROUPS[:, None]), columns=[*"abc"])


def test_default_metric_equals_standardized_on_complete_numbers(planted):
    expected = pdist(planted, "seuclidean")
    assert kl.dissimilarity(planted).metric == "standardized"
    assert_allclose(kl.dissimilarity(planted).condensed, expected)
    assert_allclose(kl.dissimilarity(planted, "mixed").condensed, expected)


def test_single_category_mismatch_equals_sqrt_two():
    for levels in "aab", "abc":
        expected = [2**0.5 * (levels[i] != levels[j]) for i, j in ((0, 1), (0, 2), (1, 2))]
        assert_allclose(kl.dissimilarity({"level": [*levels]}).condensed, expected)


@pytest.mark.parametrize("row_count", [6, 60])
def test_categorical_dissimilarities_match_definition(row_count, rng):
    levels = rng.permutation(np.arange(row_count) % 7)
    table = {
        "x": levels + rng.normal(size=row_count),
        "related": levels.astype(str),
        "coin": np.arange(row_count) % 2 > 0,
    }
    blocks = [
        (table["x"] / table["x"].std(ddof=1))[:, None],
        *((table[name][:, None] == np.unique(table[name])) * 1.0 for name in ("related", "coin")),
    ]
    blocks = [block - block.mean(axis=0) for block in blocks]
    weighted_blocks = blocks[:1]
    for block in blocks[1:]:
        others = np.hstack([other for other in blocks if other is not block])
        squares = ((block.T @ others / row_count) ** 2).sum() / block.var(axis=0).sum()
        association = max(squares - others.var(axis=0).sum() / row_count, 0)
        weighted_blocks.append(block * (0.25 + 1.25 * association / (association + 0.05)) ** 0.5)
    assert_allclose(kl.dissimilarity(table, id=False).condensed, pdist(np.hstack(weighted_blocks)))


def test_missing_cell_barely_changes_other_dissimilarities(skewed):
    expected = kl.dissimilarity(skewed).square()
    skewed.iloc[0, 0] = np.nan
    actual = kl.dissimilarity(skewed).square()
    assert_allclose(actual[1:, 1:], expected[1:, 1:], rtol=0.01)
    assert abs(actual[0] - expected[0]).max() < 0.7  # the column's mean would be off by 1.2


def test_row_with_one_known_value_is_labelled_by_it(fit, rng):
    table = pd.DataFrame(rng.normal(size=(150, 5)) + 9 * GROUPS[:, None], columns=[*"abcde"])
    table.iloc[:12, 1:] = np.nan
    assert kl.adjusted_rand(fit(table, 3).labels, GROUPS) == 1


def test_coin_flips_and_rare_flags_do_not_decide(fit, planted, rng):
    coins = {name: rng.choice(["heads", "tails"], 150) for name in ("first", "second")}
    table = planted.assign(**coins, complained=(np.arange(150) % 70 == 0).astype(int))
    assert kl.adjusted_rand(fit(table, 3).labels, GROUPS) > 0.95


def test_flag_weight_is_independent_of_dtype(planted):
    flags = np.arange(150) % 50 == 0
    expected = kl.dissimilarity(planted.assign(flag=flags)).condensed
    for column in flags * 1000 + 1, np.where(flags, "yes", "no"):
        assert_allclose(kl.dissimilarity(planted.assign(flag=column)).condensed, expected)


@pytest.mark.parametrize(("counts", "expected"), [([141, 8, 1], "Weighed as a category: item"), ([125, 15, 6, 4], "")])
def test_auto_transform_flags_nearly_binary_counts_but_not_ratings(counts, expected, planted):
    notes = str(kl.agglomerate(planted.assign(item=np.arange(len(counts)).repeat(counts)))).splitlines()
    assert [note for note in notes if note.endswith(": item")] == ([expected] if expected else [])


def test_auto_transform_prevents_outlier_clusters(fit, planted):
    planted.iloc[:2] += np.array([[900, -700, 800, 500], [-900, 600, -800, -500]])
    result = fit(planted, 3)
    assert kl.adjusted_rand(result.labels[2:], GROUPS[2:]) == 1
    assert "Outliers pulled in: a, b, c, d" in str(result)


@pytest.mark.parametrize("transforms", ["auto", "rank", {"a": "log1p", "b": "log_tails"}], ids=str)
def test_saved_model_applies_its_transforms(fit, skewed, transforms, tmp_path):
    result = fit(skewed, 3, transforms=transforms)
    result.save(tmp_path / "model.json")
    assert kl.adjusted_rand(result.labels, GROUPS) > 0.9
    assert np.mean(kl.load(tmp_path / "model.json").predict(skewed) == result.labels) > 0.99


def test_default_file_does_not_hold_ranked_values(skewed, tmp_path):
    kl.kprototypes(skewed, 3, transforms="rank").save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert not any(repr(value) in text for value in skewed.to_numpy().ravel().tolist())


def test_logarithm_is_named_and_inherited(fit, skewed):
    result = fit(skewed, 3)
    assert "Logarithm: a, b, c" in str(result)
    assert_allclose(kl.silhouette(skewed, result), kl.silhouette(np.log(skewed), result.labels, metric="standardized"))
    assert result.predict(skewed[:3].assign(a=[0, np.nan, skewed["a"][2]])).tolist() == result.labels[:3].tolist()


def test_log_transformed_centers_are_geometric_means(skewed):
    result = kl.kprototypes(skewed, 3)
    assert_allclose(result.centers, np.exp(np.log(skewed).groupby(result.labels).mean()))
    assert_array_equal(result.predict(result.centers), range(3))


def test_named_metrics_and_bare_arrays_get_no_automatic_transform(skewed):
    assert_allclose(kl.dissimilarity(skewed, "standardized").condensed, pdist(skewed, "seuclidean"))
    assert_allclose(kl.dissimilarity(skewed, transforms=None).condensed, pdist(skewed, "seuclidean"))
    assert_allclose(kl.dissimilarity(skewed.to_numpy()).condensed, pdist(skewed))
    for result in kl.kprototypes(skewed, 2, standardize=False), kl.kprototypes(skewed.to_numpy(), 2):
        assert_allclose(result.centers, skewed.groupby(result.labels).mean())


def test_named_transforms_match_their_formulas(skewed):
    counts = skewed.round() - skewed.round().min()
    assert_allclose(
        kl.dissimilarity(counts, transforms="rank").condensed, pdist(rankdata(counts, axis=0), "seuclidean")
    )
    assert_allclose(
        kl.dissimilarity(counts + 1, "bray_curtis", transforms="log1p").condensed,
        pdist(np.log1p(counts + 1), "braycurtis"),
    )


@pytest.mark.parametrize("factor", [1e-90, 1000, 1e90])
def test_units_row_order_and_copies_do_not_matter(factor, skewed, rng):
    table = skewed.assign(b=skewed["b"].round(), level=rng.choice([*"xyz"], 150)).mask(rng.random((150, 4)) < 0.04)
    weights, order = rng.integers(1, 4, 150), rng.permutation(150)
    expected = kl.dissimilarity(table, weights=weights).square()[np.ix_(order, order)]
    copies = table.iloc[order.repeat(weights[order])].assign(a=lambda t: t["a"] * factor, b=lambda t: t["b"] * factor)
    first_copies = np.cumsum(weights[order]) - 1
    assert_allclose(kl.dissimilarity(copies).square()[np.ix_(first_copies, first_copies)], expected, atol=1e-9)


def test_dask_transforms_match_in_memory_transforms(skewed):
    table = skewed.sort_values("a", ignore_index=True)
    expected, actual = kl.kprototypes(table, 3), kl.kprototypes(dd.from_pandas(table, 4), 3)
    assert_allclose(actual.centers.sort_values("a"), expected.centers.sort_values("a"))


def test_merged_partition_shapes_match_unpartitioned_shapes(skewed):
    values = np.sort(skewed.to_numpy(), axis=0)
    shapes = Shapes.from_partitions([Shapes.from_matrix(part, None) for part in np.split(values, [7, 100])])
    assert_allclose(shapes[1:], [skew(values), kurtosis(values, fisher=False)])


@pytest.mark.parametrize(
    ("transforms", "message"),
    [("log", "'a' holds -1, which has no logarithm"), ("sqrt", "transform 'sqrt'"), ({"z": "log"}, "'z'")],
)
def test_invalid_transforms_are_rejected(transforms, message):
    with pytest.raises(kl.InputError, match=message):
        kl.agglomerate({"a": [-1, 2, 5], "b": [1, 2, 4]}, transforms=transforms)


@pytest.mark.parametrize("command", ["tree", "medoids", "modes"])
def test_commands_take_transforms(command, skewed, cli):
    skewed.to_csv("table.csv", index=False)
    assert "Logarithm" not in cli(command, "table.csv", "-k", 3, "--transforms", "none").out
    assert "Ranks: a\nLogarithm: b, c" in cli(command, "table.csv", "-k", 3, "--transforms", "a=rank").out
