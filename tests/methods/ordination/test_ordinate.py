import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from fixture_files import load_r_reference, read_reference_table
from naive import ordination as naive
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform
from sklearn.pipeline import make_pipeline

import klados as kl
from klados.estimators import Agglomerative, Ordinator

TABLES = {"pca": "numeric", "ca": "counts", "mca": "survey", "famd": "mixed"}
# R imputes a weighted table with unweighted means, and "missing_average" is a different method.
EXCLUDED_CASES = {("pca", "missing_weighted"), ("mca", "missing_average")}


def list_cases(name):
    return [(name, case) for case in load_r_reference(name)["cases"] if (name, case) not in EXCLUDED_CASES]


def ordinate_reference_table(method, case, n_axes):
    table = read_reference_table(TABLES[method] + ("_missing" if "missing" in case else ""))
    options = {"weights": "weight"} if "weighted" in case else {"ignore": "weight"}
    options |= {"standardize": "unscaled" not in case, "missing": "skip" if "excluded" in case else "level"}
    return kl.ordinate(table, n_axes, method="ca" if method == "ca" else None, **options)


def compute_axis_signs(actual, expected):
    return np.sign((np.asarray(actual) * expected).sum(axis=0))


def assert_same_axes(actual, expected, atol=1e-8):
    expected = np.asarray(expected)[:, : actual.shape[1]]
    assert_allclose(actual * compute_axis_signs(actual, expected), expected, atol=atol)


def select_axis_columns(table, name):
    return table.select(pl.col(f"^{name}_.*$")).to_numpy()


@pytest.mark.parametrize(("method", "case"), [pair for name in TABLES for pair in list_cases(name)])
def test_ordination_matches_factominer(method, case):
    expected, axes = load_r_reference(method)["cases"][case], ordinate_reference_table(method, case, 4)
    assert axes.method == method
    eigenvalue_count = len(expected["eigenvalues"]) if case == "missing_filled" else None
    assert_allclose(axes.eigenvalues[:eigenvalue_count], expected["eigenvalues"], rtol=1e-8)
    axis_signs = compute_axis_signs(axes.coordinates, expected["rows"]["coord"])
    assert_allclose(axes.coordinates * axis_signs, expected["rows"]["coord"], atol=1e-8)
    assert_allclose(100 * axes.contributions, expected["rows"]["contrib"], atol=1e-8)
    assert_allclose(axes.cos2, expected["rows"]["cos2"], atol=1e-8)
    if expected["new_rows"]:
        assert_allclose(
            axes.transform(read_reference_table(f"{TABLES[method]}_new")) * axis_signs, expected["new_rows"], atol=1e-8
        )

    names = [f"{c}.NA" if level == "(missing)" else level or c for c, level in axes.columns[:, :2].rows()]
    for part in filter(None, map(expected.get, ("columns", "levels", "numeric"))):
        actual = axes.columns[[names.index(name) for name in part["names"]]]
        assert_allclose(select_axis_columns(actual, "coordinate") * axis_signs, part["coord"], atol=1e-8)
        assert_allclose(100 * select_axis_columns(actual, "contribution"), part["contrib"], atol=1e-8)
        if "cos2" in part:
            assert_allclose(select_axis_columns(actual, "cos2"), part["cos2"], atol=1e-8)
    if "variables" in expected and "excluded" not in case:
        explained = expected["variables"].get("eta2") or expected["variables"]["coord"]
        assert_allclose(select_axis_columns(axes.variables, "r2"), explained, atol=1e-8)


@pytest.mark.parametrize("case", load_r_reference("pcoa")["cases"])
def test_pcoa_matches_cmdscale(case):
    expected = load_r_reference("pcoa")["cases"][case]
    name, metric = {"euclidean": ("numeric", "standardized"), "gower": ("mixed", "gower")}.get(
        case, ("counts", "bray_curtis")
    )
    table = read_reference_table(name)
    if case in ("bray_sqrt", "bray_cailliez"):
        condensed = kl.dissimilarity(table, metric, ignore="weight").condensed
        corrected = np.sqrt(condensed) if case == "bray_sqrt" else condensed + expected["constant"]
        axes = kl.ordinate(kl.Dissimilarity.from_condensed(corrected), 4)
    else:
        axes = kl.ordinate(table, 4, metric=metric, **{"weights" if "weighted" in case else "ignore": "weight"})
        assert_allclose(axes.transform(table), axes.coordinates, atol=1e-12)
    eigenvalues = np.array(expected["eigenvalues"]) / (1 if "weighted" in case else len(table))
    assert_allclose(axes.eigenvalues, eigenvalues[abs(eigenvalues) > 1e-11], atol=1e-10)
    assert_same_axes(axes.coordinates, expected["rows"])


@pytest.mark.parametrize(("name", "case"), [pair for name in TABLES for pair in list_cases(f"hcpc_{name}")])
def test_clustering_of_axes_matches_hcpc(name, case):
    expected = load_r_reference(name)["cases"][case]
    axes = ordinate_reference_table(name.removeprefix("hcpc_"), case, expected["axes"])
    tree = kl.agglomerate(axes, "inertia_increase")
    assert_allclose(tree.heights[::-1], expected["inertia_gain"], atol=1e-10)
    assert tree.suggest_k("inertia") == expected["suggested_k"]
    for k, expected_for_k in expected["by_k"].items():
        cut = kl.agglomerate(axes).cut(k=int(k))
        assert kl.adjusted_rand(cut, expected_for_k["cut"]) == 1
        labels = cut.consolidate().labels
        if expected["masses_equal"]:
            within = sum(
                np.var(members := axes.coordinates[labels == c], axis=0).sum() * len(members) for c in range(int(k))
            )
            assert within <= expected_for_k["consolidated_within_ss"] * (
                1 + 1e-9 if expected_for_k["consolidated_in_any_order"] else 1.03
            )


def generate_columns(rng, row_count, numeric_count, categorical_count):
    numeric_values = rng.normal(size=(row_count, numeric_count)) + rng.normal(size=(row_count, 1))
    numeric_values[rng.random(numeric_values.shape) < 0.05] = np.nan
    categorical_columns = [
        [None if x == "-" else str(x) for x in rng.choice(list("aabbc-"), row_count)] for _ in range(categorical_count)
    ]
    return numeric_values, categorical_columns


def build_frame(numeric_values, categorical_columns):
    return pd.DataFrame(
        {f"v{j}": column for j, column in enumerate(numeric_values.T)}
        | {f"q{j}": q for j, q in enumerate(categorical_columns)}
    )


@pytest.mark.parametrize(
    "shape", [(61, 4, 0), (61, 0, 5), (61, 3, 3), (13, 30, 0), (13, 0, 9), (13, 9, 4), (2500, 3, 3)]
)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-200, 0), (1e90, 0), (1, 1e7)])
def test_ordination_matches_definitions(shape, scale, offset, rng):
    numeric_values, categorical_columns = generate_columns(rng, *shape)
    weights = rng.uniform(0.2, 3, shape[0])
    frame = build_frame((numeric_values + offset) * scale, categorical_columns)
    axes = kl.ordinate(frame, 3, weights=weights)
    known_counts = frame.count(axis=1).to_numpy()
    weights = np.where(known_counts > np.median(known_counts) / 3, weights, 0)  # a low-coverage row has no weight
    eigenvalues, coordinates = naive.compute_factorial_axes(numeric_values, categorical_columns, weights, axes.method)
    assert_allclose(axes.eigenvalues, eigenvalues[eigenvalues > 1e-10], atol=1e-7)
    assert_allclose(axes.total_inertia, eigenvalues.sum())
    assert_same_axes(axes.coordinates, coordinates, 1e-6)


def test_integer_weights_equal_shuffled_repeated_rows(rng):
    frame = build_frame(*generate_columns(rng, 60, 2, 3)).assign(same=7.1)
    weights = rng.integers(3, size=60)
    axes = kl.ordinate(frame, weights=weights)
    row_indices = rng.permutation(np.arange(60).repeat(weights))
    assert_allclose(kl.ordinate(frame.iloc[row_indices]).coordinates, axes.coordinates[row_indices], atol=1e-10)
    assert_array_equal(axes.transform(frame[::-1])[::-1], axes.coordinates)


def test_mostly_missing_and_mostly_constant_columns_match_definition(rng):
    numeric_values = rng.normal(size=(3000, 3))
    numeric_values[:, 1] = np.where(np.arange(3000) % 1500 == 1, numeric_values[:, 1] + 1e6, np.nan)
    numeric_values[:, 2] = np.arange(3000) == 2
    assert_allclose(
        kl.ordinate(numeric_values).eigenvalues,
        naive.compute_factorial_axes(numeric_values, [], np.ones(3000), "pca")[0],
        atol=1e-8,
    )


@pytest.mark.large
@pytest.mark.parametrize("kind", ["bray", "line", "simplex", "lattice"])
def test_iterative_solver_matches_dense_eigendecomposition(kind, rng):
    size = 1089
    condensed = {
        "bray": lambda: pdist(rng.random((size, 9)), "braycurtis"),
        "line": lambda: pdist(rng.random((size, 1))),
        "simplex": lambda: np.ones(size * (size - 1) // 2),
        "lattice": lambda: pdist(np.indices((33, 33)).reshape(2, -1).T, "cityblock"),
    }[kind]()
    weights = rng.integers(3, size=size) * 1.0 if kind == "bray" else np.ones(size)
    axes = kl.ordinate(kl.Dissimilarity.from_condensed(condensed), weights=weights)
    with np.errstate(all="ignore"):
        eigenvalues, coordinates = naive.compute_principal_coordinates(squareform(condensed), weights)
    assert_allclose(axes.eigenvalues, eigenvalues[: 1 if kind == "line" else 5], rtol=1e-10)
    assert_allclose(axes.transform(squareform(condensed)[:9]), axes.coordinates[:9], atol=1e-9)
    if kind in ("bray", "line"):
        assert_same_axes(axes.coordinates, coordinates)


@pytest.mark.large
@pytest.mark.parametrize("shape", [(1100, 1200), (1200, 1100)])
def test_leading_axes_of_large_table_match_svd(shape, rng):
    numeric_values = rng.normal(size=shape)
    assert_same_axes(
        kl.ordinate(numeric_values).coordinates,
        naive.compute_factorial_axes(numeric_values, [], np.ones(shape[0]), "pca")[1],
        1e-7,
    )


def test_signs_follow_the_largest_contribution():
    axes = ordinate_reference_table("famd", "plain", 5)
    largest = select_axis_columns(axes.columns, "contribution").argmax(axis=0)
    assert (select_axis_columns(axes.columns, "coordinate")[largest, range(5)] > 0).all()


def test_benzecri_shares_match_formula():
    axes = ordinate_reference_table("mca", "plain", 2)
    excess = (12 / 11 * np.maximum(axes.eigenvalues - 1 / 12, 0)) ** 2
    assert_allclose(axes.benzecri_shares, excess / excess.sum())


def test_illustrative_columns_are_projected_without_changing_axes():
    table = read_reference_table("mixed_missing")
    axes = kl.ordinate(table, 3, weights="weight", illustrative=["v1", "q1"])
    assert_array_equal(axes.coordinates, kl.ordinate(table, 3, weights="weight", ignore=["v1", "q1"]).coordinates)
    illustrative = axes.columns.filter(role="illustrative")
    weights, is_a = table["weight"].to_numpy(), (table["q1"] == "q1a").fill_null(False).to_numpy()
    mean = np.average(axes.coordinates[is_a], 0, weights[is_a])
    assert_allclose(select_axis_columns(illustrative.filter(level="q1a"), "coordinate")[0], mean)
    is_observed = table["v1"].is_not_null().to_numpy()
    v1 = table["v1"].fill_null(np.average(table["v1"].drop_nulls(), weights=weights[is_observed]))
    covariance = np.cov(v1, axes.coordinates[:, 0], aweights=weights)
    assert_allclose(illustrative["coordinate_1"][0], covariance[0, 1] / np.sqrt(covariance.diagonal().prod()))


def test_rare_levels_are_reported_and_can_be_excluded():
    is_rare = pl.int_range(120) < 2
    table = read_reference_table("survey").drop("weight")
    table = table.with_columns(
        pl.when(is_rare).then(pl.lit("odd")).otherwise(q).alias(q) for q in ("q1", "q2", "q3", "q4")
    )
    assert "q1: odd (1.7%)" in str(axes := kl.ordinate(table))
    assert "of axis 1" in str(axes)
    specific = kl.ordinate(table, exclude=dict.fromkeys(["q1", "q2", "q3", "q4"], "odd"))
    assert abs(specific.coordinates[:2]).max() < 1.5 < abs(axes.coordinates[:2]).max()
    assert_allclose(kl.ordinate(table, rare=0.02).coordinates, specific.coordinates)
    assert specific.columns.filter(role="left out")["level"].to_list() == ["odd"] * 4


def test_missing_counts_are_imputed_with_weighted_mean():
    table = read_reference_table("counts")
    incomplete = table.with_columns(sp1=pl.when(pl.int_range(45) > 0).then("sp1"))
    mean = np.average(table["sp1"][1:], weights=table["weight"][1:])
    for options in {"method": "ca"}, {"metric": "bray_curtis"}, {"metric": "hellinger"}:
        axes = kl.ordinate(incomplete, weights="weight", **options)
        expected = kl.ordinate(incomplete.with_columns(pl.col("sp1").fill_null(mean)), weights="weight", **options)
        assert_allclose(axes.coordinates, expected.coordinates, atol=1e-10)
        assert_allclose(axes.transform(incomplete[:1]), axes.coordinates[:1], atol=1e-10)
        assert "1 missing number" in str(axes)


CLUSTERINGS = {
    "cut": lambda axes: kl.agglomerate(axes).cut(k=3).consolidate(),
    "kprototypes": lambda axes: kl.kprototypes(axes, 3),
    "kmodes": lambda axes: kl.kmodes(axes, 3),
    "approximate": lambda axes: kl.approximate_ward(axes, 30).cut(k=3),
    "fisher": lambda axes: kl.fisher(axes, 3, column="axis_2"),
}


@pytest.mark.parametrize("cluster", CLUSTERINGS)
@pytest.mark.parametrize(
    ("name", "options"),
    [("survey_missing", {}), ("mixed", {}), ("counts", {"method": "ca"}), ("counts", {"metric": "hellinger"})],
)
def test_clustering_of_axes_accepts_original_columns(cluster, name, options, tmp_path):
    table = read_reference_table(name)
    axes = kl.ordinate(table, weights="weight", **options)
    result = CLUSTERINGS[cluster](axes)
    assert (result.predict(table) == result.labels).mean() > 0.95
    assert_array_equal(result.predict(axes.coordinates), result.predict(table))
    result.save(tmp_path / "model.json")
    assert "r001" not in (tmp_path / "model.json").read_text()
    agreement = np.mean(kl.load(tmp_path / "model.json").predict(table) == result.predict(table))
    assert agreement >= (0.9 if cluster == "approximate" else 1)  # by default, save() averages small seeds
    assert_array_equal(pickle.loads(pickle.dumps(result)).predict(table), result.predict(table))
    assert str(kl.describe(table, result)) == str(kl.describe(table, result.labels, weights="weight"))
    assert_allclose(kl.silhouette(table, result), kl.silhouette(axes.coordinates, result.labels, weights=axes.weights))
    assert len(kl.stability(table, result, resamples=2)) == 3
    assert ("axis_2" if cluster == "fisher" else "On the first 5 axes") in str(result)


def test_predict_does_not_mistake_other_columns_for_axes():
    table = read_reference_table("numeric").drop("weight", "id")
    cut, other_axes = kl.agglomerate(kl.ordinate(table, 2)).cut(k=3), kl.ordinate(table, 2, standardize=False)
    assert_array_equal(cut.predict(table.hstack(other_axes.to_frame())), cut.predict(table))
    with pytest.raises(kl.InputError, match="not the axes"):
        cut.predict(other_axes)
    with pytest.raises(kl.InputError, match="have 2 columns"):
        kl.agglomerate(kl.ordinate(table.to_numpy(), 2)).cut(k=3).predict(table.to_numpy()[:, :2])


def test_transform_aligns_dissimilarities_by_name():
    square = kl.dissimilarity(read_reference_table("counts"), "bray_curtis", ignore="weight").to_frame()
    axes = kl.ordinate(kl.Dissimilarity.from_square(square), 20)
    assert_allclose(axes.transform(square[:, ::-1]), axes.coordinates, atol=1e-10)
    assert axes.shares[:20].sum() <= 1
    assert axes.cos2.sum(axis=1).max() <= 1 + 1e-12


def test_discrete_category_patterns_are_not_separated(rng):
    axes = kl.ordinate(rng.choice(list("abc"), (2000, 4)), 3)
    for result in kl.agglomerate(axes).cut(), kl.kprototypes(axes):
        assert result.k <= 10
        assert not result.is_clear


def test_axes_are_not_rescaled():
    axes = ordinate_reference_table("famd", "weighted", 4)
    expected = kl.kprototypes(axes.coordinates, 4, weights=axes.weights, standardize=False)
    assert_allclose(kl.kprototypes(axes, 4).cost, expected.cost)
    assert_allclose(kl.dissimilarity(axes).condensed, pdist(axes.coordinates))


def test_axes_round_trip_through_save(tmp_path):
    table, path = read_reference_table("mixed"), tmp_path / "axes.json"
    axes = kl.ordinate(table, weights="weight")
    axes.save(path)
    assert_array_equal(kl.load(path).transform(table), axes.coordinates)
    assert str(kl.load(path)) == str(axes)
    with pytest.raises(kl.InputError, match="rows=True"):
        kl.agglomerate(kl.load(path))
    axes.save(path, rows=True)
    assert_array_equal(kl.agglomerate(kl.load(path)).heights, kl.agglomerate(axes).heights)


def test_saving_pcoa_cut_requires_rows_option(tmp_path):
    table, path = read_reference_table("counts").drop("weight"), tmp_path / "cut.json"
    cut = kl.agglomerate(kl.ordinate(kl.dissimilarity(table, "bray_curtis"))).cut(k=3)
    with pytest.raises(kl.InputError, match="rows=True"):
        cut.save(path)
    cut.save(path, rows=True)
    assert_array_equal(kl.load(path).predict(table), cut.labels)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"a": [1, -2, 3], "b": [1, 2, 1]}, {"method": "ca"}, "Row 1 of column 'a' is negative"),
        ({"a": [0, 0, 0], "b": [0, 0, 0]}, {"method": "ca"}, "nothing to cluster"),
        ({"a": [1, 0, 3], "b": [1, 0, 1]}, {"n_axes": 3}, "only 2 axes"),
        ({"a": [1, 1, 1]}, {}, "do not differ"),
        ({"a": [1, np.inf, 3], "b": [1, 0, 1]}, {}, "Row 1 of column 'a' is beyond"),
        ({"a": [f"x{i % 1500}" for i in range(9000)]}, {"types": "nominal"}, "'a' has 1,500 levels"),
        ({"a": list("xyx"), "b": [1, 2, 4]}, {"method": "pca"}, "column 'a' holds categories"),
        ({"a": list("xyx")}, {"exclude": {"a": "z"}}, "no level of column 'a'"),
        ({"a": [1, 2, 4]}, {"method": "pca", "metric": "l1"}, "no metric"),
    ],
)
def test_invalid_input_raises_input_error(data, options, message):
    with pytest.raises(kl.InputError, match=message):
        kl.ordinate(data, **options)


@pytest.mark.parametrize("name", ["numeric_missing", "survey_missing", "mixed_missing", "counts"])
def test_dask_dataframe_matches_pandas_and_supports_approximate_ward(name):
    frame = read_reference_table(name).to_pandas().assign(extra=lambda table: np.arange(len(table)) % 3 == 0)
    options = {"weights": "weight", "illustrative": "extra", "method": "ca" if name == "counts" else None}
    dask_frame = dd.from_pandas(frame, 7)
    axes, expected = kl.ordinate(dask_frame, **options), kl.ordinate(frame, **options)
    assert_allclose(axes.eigenvalues, expected.eigenvalues)
    assert_allclose(axes.coordinates.compute(), expected.coordinates, atol=1e-10)
    pd.testing.assert_frame_equal(axes.columns, expected.columns)
    cut = kl.approximate_ward(axes).cut(k=3)
    assert kl.adjusted_rand(cut.labels.compute(), kl.agglomerate(expected).cut(k=3)) == 1
    assert "v" in str(kl.describe(dask_frame, cut))


def test_dask_array_matches_numpy(rng):
    numeric_values = rng.normal(size=(90, 4))
    assert_allclose(
        kl.ordinate(da.from_array(numeric_values, (20, 2))).coordinates, kl.ordinate(numeric_values).coordinates
    )


def test_ordinator_in_pipeline_matches_functions():
    frame = read_reference_table("mixed").drop("weight").to_pandas()
    pipeline = make_pipeline(Ordinator(3), Agglomerative(4)).set_output(transform="pandas")
    assert kl.adjusted_rand(pipeline.fit_predict(frame), kl.agglomerate(kl.ordinate(frame, 3)).cut(k=4)) == 1


@pytest.mark.large
@pytest.mark.parametrize("rows", [40, 30_000])
def test_map_labels_do_not_overlap(rows, rng):
    frame = build_frame(*generate_columns(rng, rows, 3, 12)).rename(columns={"q0": "$x^$"})
    ax = kl.kprototypes(frame, 4, missing="level").plot_map(frame, n_labels=30)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts if len(text.get_text()) > 1]
    assert len(boxes) > 10
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert {"0", "1", "2", "3"} <= {text.get_text() for text in ax.texts}


def test_cli_axes_matches_api(cli, tmp_path):
    table = read_reference_table("survey_missing")
    table.write_csv("wave.csv")
    axes = kl.ordinate(table, 3, weights="weight", missing="skip")
    input_arguments = "wave.csv", "--weights", "weight", "--axes", 3, "--skip-missing"
    plot_arguments = "--plot", "map.png", "--scree", "scree.svg"
    assert (
        "MCA of 120 rows" in cli("axes", *input_arguments, *plot_arguments, "-o", "out.csv", "--save", "axes.json").out
    )
    assert_allclose(kl.read("out.csv")[:, -3:], axes.coordinates)
    assert_allclose(cli("predict", "axes.json", "wave.csv", "--json").json["coordinates"], axes.coordinates)
    for command, expected in ("tree", kl.agglomerate(axes).cut(k=4)), ("modes", kl.kprototypes(axes, 4)):
        result = cli(
            command, *input_arguments, "-k", 4, "--save", "m.json", "--map", "m.png", "--report", "r.html", "--json"
        ).json
        assert result["labels"] == expected.labels.tolist()
        assert result["columns"]["q1"] == "nominal"
        assert cli("predict", "m.json", "wave.csv", "--json").json["labels"] == expected.predict(table).tolist()
    assert "Add --axes" in cli("tree", "wave.csv", "--rare", 0.1).err


def test_cli_axes_accepts_parquet_directory(cli):
    frame = read_reference_table("mixed").drop("weight").to_pandas()
    dd.from_pandas(frame, 3).to_parquet("parts", write_index=False)
    assert cli("axes", "parts", "--axes", 2, "-o", "coordinates").err == ""
    assert_allclose(pd.read_parquet("coordinates")[["axis_1", "axis_2"]], kl.ordinate(frame, 2).coordinates)
    assert sum(cli("tree", "parts", "--axes", 2, "--approximate", 50, "-k", 3, "--json").json["sizes"]) == 90


def test_independent_binary_columns_are_not_separated_on_axes(rng):
    table = rng.random((2000, 7)) < [0.01, 0.02, 0.11, 0.44, 0.43, 0.41, 0.36]
    tree = kl.agglomerate(kl.ordinate(table, 4, method="mca"))
    assert tree.suggest_k() <= 10
    assert not any(tree.cut(k=k).consolidate().is_clear for k in (2, 3, 4))


@pytest.mark.large
@pytest.mark.parametrize("row_count", [100, 1001])
def test_pcoa_summary_states_denominator_of_shares(row_count, rng):
    matrix = kl.dissimilarity(rng.random((row_count, 6)), "manhattan")
    axes, is_truncated = kl.ordinate(matrix, 2), row_count > 1000
    assert np.isclose(axes.total_inertia, np.square(matrix.condensed).sum() / row_count**2) == is_truncated
    assert ("shares are of the sum of all" in str(axes)) == is_truncated
