import datetime as dt
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from fixture_files import ROOT
from naive import breaks as naive
from numpy.testing import assert_allclose, assert_array_equal

import klados as kl

DISTRIBUTIONS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "offset": lambda rng, n: 1e12 + rng.integers(0, 40, n) + rng.random(n),
    "distant clusters": lambda rng, n: rng.choice([0, 5, 9, 1e10, 1e10 + 4, -1e13], n) + rng.normal(size=n) * 0.01,
    "outliers": lambda rng, n: np.append(rng.normal(size=n - 2), [-1e100, 1e90]),
    "ties": lambda rng, n: rng.integers(0, 12, n) * 1.0,
    "even": lambda rng, n: np.arange(n) * 0.1,
    "geometric": lambda rng, n: 2.0 ** np.linspace(-300, 300, n),
    "tiny": lambda rng, n: rng.random(n) * 1e-140,
    "skewed": lambda rng, n: rng.lognormal(0, 3, n),
}
WEIGHT_GENERATORS = {
    "none": lambda rng, n: None,
    "wide": lambda rng, n: 10.0 ** rng.uniform(-15, 15, n),
    "zeros": lambda rng, n: rng.integers(0, 3, n) * 1.0,
}


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("weighting", WEIGHT_GENERATORS)
def test_cost_matches_exact_rational_optimum(distribution, weighting, rng):
    for k in 2, 3, 6:
        values, weights = DISTRIBUTIONS[distribution](rng, 70), WEIGHT_GENERATORS[weighting](rng, 70)
        reference_weights = np.ones(70) if weights is None else weights
        breaks, optimum = (
            kl.fisher(values, k, weights=weights),
            naive.compute_exact_optimum(values, reference_weights, k),
        )
        assert naive.compute_exact_cost(values, reference_weights, breaks.labels) <= optimum * (1 + Fraction(1, 10**9))
        assert breaks.within == pytest.approx(float(optimum), rel=1e-9, abs=0)


@pytest.mark.parametrize("distribution", ["normal", "offset", "distant clusters", "outliers", "even", "skewed"])
@pytest.mark.parametrize("k", [2, 7, 40])
def test_bracketing_matches_quadratic_dynamic_programming(distribution, k, rng):
    values, weights = DISTRIBUTIONS[distribution](rng, 2500), rng.uniform(0.1, 5, 2500)
    assert kl.fisher(values, k, weights=weights).within == pytest.approx(
        naive.compute_dp_optimum(values, weights, k), rel=1e-9
    )


def test_olympics_example_matches_known_values():
    times = kl.read(ROOT / "examples" / "olympics.csv")["time"]
    breaks = kl.fisher(times, weights=np.full(16, 0.0725), rule="ratio")
    assert (breaks.minima.tolist(), breaks.maxima.tolist()) == ([100, 104, 108, 120], [103, 106, 110, 120])
    expected_within = [24.051875, 9.164, 1.70375, 0.882083, 0.473667, 0.232, 0.090625, 0.03625, 0]
    assert_allclose(breaks.curve["inertia"] * 16 * 0.0725, expected_within, atol=1e-6)
    assert_allclose(breaks.curve["ratio"][1:8], [0.6190, 0.5011, 0.1101, 0.4971, 0.5917, 0.5850, 0.3846], atol=1e-4)
    assert kl.fisher(times).k == 4


def test_students_example_matches_known_values(students):
    breaks = kl.fisher(students, column="income")
    assert breaks.sizes.tolist() == [26, 6, 3]
    assert breaks.inertia == pytest.approx(3344.765201)
    assert breaks.legend() == ["30 – 200", "250 – 481", "740 – 900"]
    assert breaks.suggestions["ratio"] == 3


@pytest.mark.parametrize("name", ["breaks_a", "breaks_b", "breaks_c"])
def test_breaks_match_classint(name, shared):
    reference, values = shared.read_reference(name), shared.read_input(name)["value"]
    for k in range(3, 8):
        breaks, expected = kl.fisher(values, k), reference["fisher"][str(k)]
        assert_allclose(breaks.edges, expected["breaks"])
        assert_allclose(breaks.maxima, reference["jenks"][str(k)]["breaks"][1:])
        assert_allclose(breaks.means, expected["means"])
        assert_allclose([breaks.within, breaks.explained], [expected["within_ss"], expected["gvf"]])


@pytest.mark.parametrize(
    ("values", "k", "labels", "within"),
    [
        ([-40, 3, 4, 6], 2, [0, 1, 1, 1], 14 / 3),
        ([2, 2, 2, 50, 51, 90], 3, [0, 0, 0, 1, 1, 2], 0.5),
        ([1, 2, 8, 9, 20], 3, [0, 0, 1, 1, 2], 1),
        (1e12 + np.array([0, 1, 2, 10, 11, 12]), 2, [0, 0, 0, 1, 1, 1], 4),
        ([0, 1, *(1e12 + np.array([0, 1, 2, 10, 11, 12]))], 3, [0, 0, 1, 1, 1, 2, 2, 2], 4.5),
        ([3, 7, 7, 7, 7, 8], 3, [0, 1, 1, 1, 1, 2], 0),
        ([5, 5], 1, [0, 0], 0),
        ([5, 5], None, [0, 0], 0),
        ([1, np.nan, 2, 30], 2, [0, -1, 0, 1], 0.5),
        (2**60 + np.array([0, 1, 10, 11]), 2, [0, 0, 1, 1], 1),
    ],
)
def test_labels_and_cost_match_known_values(values, k, labels, within):
    breaks = kl.fisher(values, k)
    assert breaks.labels.tolist() == breaks.predict(values).tolist() == labels
    assert breaks.within == pytest.approx(within)
    assert "nan" not in str(breaks).lower()
    assert ("1 row left out" in str(breaks)) == (-1 in labels)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([-1e200, 0, 1, 1e200], {"k": 3}, "range"),
        ([4, 5, np.inf, 6], {}, "Row 2"),
        ([0, 0, 0, 6], {"k": 3}, "2 distinct values"),
        ([1, 2, 3], {"k": 0}, "k must be"),
        ([1, 2, 3], {"weights": [1, -1, 1]}, "row 1"),
        ([1, 2, 3], {"rule": "bics"}, "'bic'"),
        (["1", "two"], {}, "'two'"),
        ([], {}, "no values"),
    ],
)
def test_invalid_input_raises_value_error(values, options, message):
    with pytest.raises(ValueError, match=message):
        kl.fisher(values, **options)


@pytest.mark.parametrize("cluster_count", range(2, 10))
@pytest.mark.parametrize("is_evenly_spaced", [True, False])
def test_default_rule_finds_separated_clusters(cluster_count, is_evenly_spaced, rng):
    centers = np.cumsum(np.full(cluster_count, 30.0) if is_evenly_spaced else rng.uniform(25, 300, cluster_count))
    assert kl.fisher(np.repeat(centers, rng.integers(20, 80, cluster_count)) + rng.normal(size=1)).k == cluster_count
    values = np.repeat(centers, rng.integers(20, 80, cluster_count))
    assert kl.fisher(values + rng.normal(size=len(values))).k == cluster_count


def test_default_rule_handles_one_distant_cluster(rng):
    assert kl.fisher(np.repeat([0, 20, 40, 1000], 25) + rng.normal(size=100) * 0.5).k == 4
    assert kl.fisher(np.repeat([0, 20, 40, 1000], 25)).k == 4
    assert kl.fisher(np.repeat([0, 1, 2, 50, 51, 52], 25)).k == 2


def test_round_edges_preserves_labels(rng):
    assert kl.fisher([1, 2, 93, 97, 230, 260], 3, round_edges=True).edges.tolist() == [1, 50, 200, 260]
    values = rng.lognormal(size=500)
    assert_array_equal(kl.fisher(values, 8, round_edges=True).labels, kl.fisher(values, 8).labels)


def test_raster_labels_preserve_shape_and_mask(rng):
    raster = np.ma.masked_greater(rng.random((6, 5, 4)).astype(np.float32), 0.9)
    breaks = kl.fisher(raster, 3)
    assert_array_equal(breaks.labels == -1, raster.mask)
    assert breaks.predict([[-5, 5], [np.nan, 0]]).tolist() == [[0, 2], [-1, 0]]


def test_dates_and_durations_are_supported():
    days = pd.Series(pd.to_datetime(["2020-01-01", "2020-01-03", None, "2021-06-01"]), index=list("abcd"))
    breaks = kl.fisher(days, 2, round_edges=True)
    assert breaks.members() == [["a", "b"], ["d"]]
    assert breaks.edges[1] == np.datetime64("2021-01-01")
    assert breaks.predict([dt.date(2019, 1, 1), dt.date(2030, 1, 1)]).tolist() == [0, 1]
    assert kl.fisher(np.array([1, 2, 60], "m8[m]"), 2).within == pytest.approx(1800)


def test_results_are_immutable():
    breaks = kl.fisher([1, 2, 9], 2)
    with pytest.raises(ValueError, match="read-only"):
        breaks.labels[0] = 1
    with pytest.raises(AttributeError):
        breaks.k = 3


EXACT_RESULTS_SCRIPT = """
import numpy as np
import klados as kl

rng = np.random.default_rng(1)
outliers = np.append(rng.normal(size=90), [-1e100, 1e90, np.nan])
for values in rng.lognormal(0, 2, 300), np.arange(64) * 0.1, outliers, rng.normal(size=40_000):
    for weights in None, 10 ** rng.uniform(-3, 3, len(values)):
        for k in (2,) if len(values) > 1000 else (None, 1, 7, 40):
            breaks = kl.fisher(values, k, weights=weights)
            print(breaks.edges.tolist(), breaks.means.tolist(), breaks.within, breaks.labels[-300:].tolist())
"""


@pytest.mark.large
def test_compiled_and_uncompiled_breaks_are_identical(python):
    compiled = python(EXACT_RESULTS_SCRIPT, NUMBA_DISABLE_JIT="0", KLADOS_COMPILE="1").splitlines()
    assert len(compiled) == 26
    assert python(EXACT_RESULTS_SCRIPT, NUMBA_DISABLE_JIT="1").splitlines() == compiled


def test_small_table_does_not_import_numba(python, students_file, tmp_path):
    script = f"""
import sys
import klados as kl

print(kl.fisher(kl.read({str(students_file)!r}), column="income").k, "numba" in sys.modules)
"""
    assert python(script, KLADOS_COMPILE="0", NUMBA_DISABLE_JIT="0", NUMBA_CACHE_DIR=str(tmp_path)) == "3 False"
