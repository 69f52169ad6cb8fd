import datetime as dt
import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from naive import metrics as naive
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist

import klados as kl
from klados.distance.metrics.registry import METRICS

METRIC_NAMES = sorted({definition.name for definition in METRICS.values()} - {"geographic"})  # see test_special_metrics
BINARY_METRIC_NAMES = [name for name in METRIC_NAMES if METRICS[name].input_kind == "binary"]


def generate_table(name, rng, rows=37, columns=70):
    if name in BINARY_METRIC_NAMES:
        table = rng.random((rows, columns)) < rng.random((rows, 1))
        table[-2:] = [[False], [True]]
    else:
        table = rng.integers(0, 5, (rows, 6)) + (rng.random((rows, 6)) if name != "matching" else 0)
    table[5] = table[3]
    return table


@pytest.mark.parametrize("name", METRIC_NAMES)
def test_metric_matches_formula_and_axioms(name, rng):
    table = generate_table(name, rng)
    result = kl.dissimilarity(table, name)
    assert_allclose(result.condensed, naive.compute_condensed(table, name), rtol=1e-11, atol=1e-14)
    square = result.square()
    assert square.min() == 0
    assert (square[3, 5] == 0) == METRICS[name].equal_rows_at_zero
    if METRICS[name].obeys_triangle:
        assert np.all(square[:, None] <= square[:, :, None] + square[None] + 1e-12)
    off_diagonal = ~np.eye(len(table), dtype=bool)[:9]
    assert_allclose(result.measure(table[:9])[off_diagonal], square[:9][off_diagonal], atol=1e-14)


TABLE_CONSTRUCTORS = [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame]


@pytest.mark.parametrize("name", ["matching", "gower", "euclidean", "jaccard"])
@pytest.mark.parametrize(("dtype", "new_dtype"), list(itertools.product([bool, np.int8, float], repeat=2)))
def test_measure_is_independent_of_container_and_dtype(name, dtype, new_dtype, rng):
    table = rng.random((9, 4)) < 0.5
    expected = kl.dissimilarity(table.astype(float), name).square()
    for create_fitted_table, create_new_table in [
        *itertools.product(TABLE_CONSTRUCTORS, TABLE_CONSTRUCTORS[:2]),
        *zip(TABLE_CONSTRUCTORS[2:], TABLE_CONSTRUCTORS[2:]),
    ]:
        result = kl.dissimilarity(create_fitted_table(table.astype(dtype)), name)
        assert_allclose(result.measure(create_new_table(table.astype(new_dtype))), expected)


def test_matching_distinguishes_large_integer_codes():
    codes = np.array([[2**60, 1], [2**60 + 1, 1]])
    for table in codes, pl.DataFrame(codes), pl.DataFrame(codes).cast(pl.Int128):
        assert kl.dissimilarity(table, "matching").measure(table).tolist() == [[0, 0.5], [0.5, 0]]


@pytest.mark.parametrize("levels", [[0, 1], [-3, 0, 1, 2, 9], [0, 1, 1.5], [0, 50], [2.0**53, 2.0**53 + 2]])
@pytest.mark.large
def test_matching_handles_missing_values_and_unseen_levels(levels, rng):
    table, new_rows = rng.choice([*levels, np.nan], (450, 70)), rng.choice([*levels, 7, 0.5, np.nan], (5, 70))

    def compute_expected(rows):
        is_observed = ~np.isnan(rows[:, None] - table)
        return (is_observed & (rows[:, None] != table)).sum(axis=2) / is_observed.sum(axis=2)

    result = kl.dissimilarity(table, "matching")
    assert_array_equal(result.square(), compute_expected(table))
    with kl.allow_unusual_values():
        assert_array_equal(result.measure(new_rows), compute_expected(new_rows))


@pytest.mark.parametrize("name", sorted(set(METRIC_NAMES) - {"mahalanobis"}))
def test_integer_column_weights_equal_repeated_columns(name, rng):
    table = generate_table(name, rng)
    weights = np.resize([2, 0, 1, 3], table.shape[1])
    repeated = kl.dissimilarity(table.repeat(weights, axis=1), name).condensed
    assert_allclose(kl.dissimilarity(table, name, column_weights=weights).condensed, repeated, rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize("name", ["standardized", "mahalanobis", "chi_square"])
def test_integer_row_weights_equal_repeated_rows(name, rng):
    table, weights = rng.random((12, 3)), rng.integers(1, 4, 12)
    row_indices = np.cumsum(weights) - 1
    repeated = kl.dissimilarity(table.repeat(weights, axis=0), name).square()[np.ix_(row_indices, row_indices)]
    assert_allclose(kl.dissimilarity(table, name, weights=weights).square(), repeated)
    assert_allclose(*(kl.dissimilarity(table, name, weights=weights * scale).condensed for scale in (0.013, 0.7)))


@pytest.mark.parametrize("p", [0.3, 1, 1.7, 2.5, 3, 40])
def test_minkowski_matches_formula(p, rng):
    table = rng.normal(size=(20, 4))
    assert_allclose(
        kl.dissimilarity(table, "minkowski", p=p).condensed, naive.compute_condensed(table, "minkowski", p=p), 1e-12
    )


@pytest.mark.parametrize(
    "name", ["seuclidean", "cityblock", "braycurtis", "hamming", "sokalsneath", "russellrao", "rogerstanimoto", "yule"]
)
def test_scipy_metric_aliases_match_scipy(name, rng):
    table = rng.random((15, 20)) < 0.5
    assert_allclose(kl.dissimilarity(table, name).condensed, pdist(table * 1.0, name))


@pytest.mark.parametrize("name", ["euclidean", "standardized", "mahalanobis", "manhattan", "gower"])
@pytest.mark.parametrize(("offset", "scale"), [(2.0**30, 1), (0, 2.0**600), (0, 2.0**-600)])
def test_extreme_offsets_and_scales_preserve_precision(name, offset, scale, rng):
    table = rng.integers(0, 2**20, (20, 3)) / 2**20
    expected_scale = scale if name in ("euclidean", "manhattan") else 1
    assert_allclose(
        kl.dissimilarity(table * scale + offset, name).condensed,
        naive.compute_condensed(table, name) * expected_scale,
        1e-12,
    )


def test_cosine_is_accurate_for_nearly_parallel_rows():
    x, y = [10**9, 10**9 + 3, 10**9 - 1], [10**9 + 1, 10**9, 10**9 + 2]
    dot = sum(a * b for a, b in zip(x, y))
    sine_squared = 1 - Fraction(dot * dot, sum(a * a for a in x) * sum(b * b for b in y))
    assert kl.dissimilarity([x, y], "cosine").condensed[0] == pytest.approx(float(sine_squared) / 2, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("table", "name", "expected"),
    [
        ([[1, 1, 1, 0, 0, 0], [1, 0, 0, 1, 0, 0]], "sokal_michener", [1 / 2]),
        ([[1, 1, 1, 0, 0, 0], [1, 0, 0, 1, 0, 0]], "Rogers-Tanimoto", [2 / 3]),
        ([[2, 2, 2], [4, 4, 4]], "cosine", [0]),
        (np.array([[3], [250]], np.uint8), None, [247]),
        ([[1e9], [1e9 + 1]], None, [1]),
        ([[1, 7], [3, 7], [5, 7]], "standardized", [1, 2, 1]),
        ({"a": ["yes", "no", "yes"], "b": ["Y", "Y", "N"]}, "jaccard", [1 / 2, 1 / 2, 1]),
        ({"day": [dt.date(2020, 1, 1), dt.date(2020, 1, 2), dt.date(2020, 1, 5)]}, "gower", [1 / 4, 1, 3 / 4]),
        (
            pl.DataFrame({"a": pl.Series(["low", "high", "mid"], dtype=pl.Enum(["low", "mid", "high"]))}),
            "gower",
            [1, 0.5, 0.5],
        ),
    ],
)
def test_metrics_match_known_values(table, name, expected):
    assert_allclose(kl.dissimilarity(table, name).condensed, expected, rtol=1e-15, atol=1e-30)


@pytest.mark.parametrize("numeric_dtype", ["int64", "Int64", "float32"])
@pytest.mark.parametrize("string_dtype", [object, "string", "category"])
def test_gower_is_independent_of_dtype(numeric_dtype, string_dtype):
    frame = pd.DataFrame({"n": pd.array([1, 3, 5], numeric_dtype), "s": pd.array(["u", "u", "v"], string_dtype)})
    assert kl.dissimilarity(frame, "gower").condensed.tolist() == [0.25, 1, 0.75]
    assert kl.dissimilarity(frame[["s"]], "gower").condensed.tolist() == [0, 1, 1]


def test_present_parameter_selects_positive_level():
    table = {"a": ["wet", "dry", "wet"], "b": ["dry", "dry", "wet"]}
    assert kl.dissimilarity(table, "jaccard", present="wet").condensed.tolist() == [1, 0.5, 1]


@pytest.mark.parametrize(
    ("table", "name", "message"),
    [
        ([[3, 0, 1], [1, 0, 1]], "dice", "column 0"),
        ({"a": ["wet", "dry"]}, "jaccard", "present="),
        ([[1, None], [None, "a"], [3, "b"]], "gower", "Rows 0 and 1 share no column"),
        ([[4, 4, 4], [1, 2, 3], [3, 1, 2]], "correlation", "row 0 is constant"),
        ([[1, 2], [0, 0]], "chi_square", "row 1"),
        ([[1, 2], [2, 4], [3, 6], [5, 10]], "mahalanobis", "singular"),
        ([[1, np.nan], [2, 3]], "euclidean", "Row 0 of column 1 is missing"),
        ({"x": [1, 2], "colour": ["r", "g"]}, "manhattan", "'colour'"),
        ([[1], [2]], "euclidian", "Did you mean 'euclidean'"),
        ([[0, 2, 9], [2, 0, 7], [9, 7, 0]], None, "from_square"),
        ([[18, 0, 2, 9], [15, 2, 0, 7], [24, 9, 7, 0]], None, "from_square"),
    ],
)
def test_invalid_table_raises_input_error(table, name, message):
    with pytest.raises(kl.InputError, match=message):
        kl.dissimilarity(table, name)


def test_default_metric_depends_on_column_types():
    numeric, categorical = {"a": [1.5, 2, 4], "b": [3, 1, 9]}, {"c": ["x", "y", "x"]}
    tables = [np.eye(3)[:, :2], numeric, categorical, numeric | categorical, {"a": [1, None, 2], "b": [3, 1, 9]}]
    assert [kl.dissimilarity(table).metric for table in tables] == [
        "euclidean",
        "standardized",
        *["mixed"] * 3,
    ]


def test_measure_uses_fitted_scales(rng):
    fitted_rows, new_rows = rng.normal(size=(20, 3)), rng.normal(size=(4, 3)) * 50
    expected = cdist(new_rows, fitted_rows, "seuclidean", V=fitted_rows.var(axis=0, ddof=1))
    assert_allclose(kl.dissimilarity(fitted_rows, "standardized").measure(new_rows), expected)


@pytest.mark.parametrize("row_count", [10, 210])
def test_custom_metric_function(row_count, rng):
    table, factors = rng.random((row_count, 3)), {"x": 2}

    def compute_scaled_manhattan(x, y, factor=1.0):
        return factor * np.abs(x - y).sum()

    assert_allclose(
        kl.dissimilarity(table, compute_scaled_manhattan, factor=2.0).condensed, 2 * pdist(table, "cityblock")
    )
    assert_allclose(
        kl.dissimilarity(table, lambda x, y: factors["x"] * max(x - y, key=abs) ** 2).condensed,
        2 * pdist(table, "chebyshev") ** 2,
    )
    with pytest.raises(kl.InputError, match="Rows 0 and 1"):
        kl.dissimilarity(table, lambda x, y: np.nan)


def test_precomputed_matrices_are_validated():
    nearly_symmetric = [[1e-17, 0.3, 2], [0.1 + 0.2, 0, 1], [2, 1, 0]]
    frame = pd.DataFrame(nearly_symmetric, list("abc"), list("abc"))
    assert kl.Dissimilarity.from_square(frame).names == list("abc")
    assert kl.Dissimilarity.from_square(frame[list("cab")]).condensed.tolist() == [0.3, 2, 1]
    assert kl.Dissimilarity.from_square(np.float32(nearly_symmetric)).square().dtype == np.float32
    assert kl.Dissimilarity.from_condensed([-1e-17, 1, 2]).condensed.tolist() == [0, 1, 2]
    with pytest.raises(kl.InputError, match=r"\(0, 1\)"):
        kl.Dissimilarity.from_square([[0, 0.3], [0.4, 0]])
    with pytest.raises(kl.InputError, match=r"\(0, 2\)"):
        kl.Dissimilarity.from_condensed([2, np.nan, 5])


def test_binary_metrics_match_r(shared):
    table, expected = shared.read_input("binary"), shared.read_reference("binary")["sqrt_one_minus_s"]
    keys = {"simple_matching": "sokal_michener", "sokal_sneath_s5": "sokal_sneath_2"}
    for key in ["jaccard", "rogers_tanimoto", "dice", "ochiai", "russell_rao", *keys]:
        assert_allclose(kl.dissimilarity(table, keys.get(key, key)).condensed, np.square(expected[key]), atol=1e-14)


@pytest.mark.parametrize(
    ("source", "table", "key", "name", "options"),
    [
        *(("abundance", "abundance", name, name, {}) for name in ("bray_curtis", "hellinger", "chord", "chi_square")),
        ("contingency", "contingency", "chi_square_rows", "chi_square", {}),
        ("numeric_distances", "numeric", "euclidean_standardized", None, {}),
        ("numeric_distances", "numeric", "mahalanobis_sample", "mahalanobis", {}),
        ("numeric_distances", "numeric", "mahalanobis_population", "mahalanobis", {"ddof": 0}),
        ("numeric_distances", "numeric", "canberra", "canberra", {}),
    ],
)
def test_numeric_metrics_match_r(source, table, key, name, options, shared):
    assert_allclose(
        kl.dissimilarity(shared.read_input(table), name, **options).condensed, shared.read_reference(source)[key], 1e-10
    )


@pytest.mark.parametrize("name", ["gower_complete", "gower_missing"])
def test_gower_matches_r(name, shared):
    table, reference = shared.read_input(name), shared.read_reference(name)
    types = reference["types"] | (reference["ordinal_levels"] or {})
    weights = reference["column_weights"]
    assert_allclose(kl.dissimilarity(table, "gower", types=types).condensed, reference["gower"], atol=1e-14)
    assert_allclose(
        kl.dissimilarity(table, "gower", types=types, column_weights=weights).condensed,
        reference["gower_weighted"],
        atol=1e-14,
    )


@pytest.mark.large
def test_dissimilarities_are_independent_of_thread_count(monkeypatch, rng):
    table, results = rng.normal(size=(1500, 9)), []
    for threads in "1", "3":
        monkeypatch.setenv("KLADOS_THREADS", threads)
        results.append(kl.dissimilarity(table, "mahalanobis").condensed)
    assert_array_equal(*results)


EXACT_RESULTS_SCRIPT = f"""
import numpy as np
import klados as kl

rng = np.random.default_rng(1)
for name in {METRIC_NAMES}:
    table = rng.random((19, 70)) < 0.4 if name in {BINARY_METRIC_NAMES} else rng.random((19, 3)) + [0, 5, 9]
    table = table.round() if name == "matching" else table
    weights = None if name == "mahalanobis" else np.resize([0.3, 1.7, 1], table.shape[1])
    print(name, kl.dissimilarity(table, name, column_weights=weights).condensed.tolist())
table = rng.normal(size=(19, 3))
print(kl.dissimilarity(table).condensed.tolist())
for p in 0.3, 2.5, 3, 40:
    print(p, kl.dissimilarity(table, "minkowski", p=p).condensed.tolist())
print(kl.dissimilarity(rng.choice([0, 1, 2], (400, 3)), "matching").condensed[::97].tolist())
table[[1, 4], [0, 2]] = np.nan
square = kl.dissimilarity(table, "gower").square().astype(np.float32)
square[2, 2] = 1e-8
print(kl.Dissimilarity.from_square(square).square().tolist())
"""


@pytest.mark.large
def test_compiled_and_uncompiled_distances_are_identical(python):
    compiled = python(EXACT_RESULTS_SCRIPT, NUMBA_DISABLE_JIT="0", KLADOS_COMPILE="1").splitlines()
    assert len(compiled) > len(METRIC_NAMES)
    assert python(EXACT_RESULTS_SCRIPT, NUMBA_DISABLE_JIT="1").splitlines() == compiled
