"""Every linkage on every code path, checked against the definitions."""

import sys
from pathlib import Path

import numpy as np
import pytest
from fixture_files import ROOT
from naive import is_same_partition
from naive import trees as naive
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import klados as kl
from klados.distance.kernels import products
from klados.distance.spaces import base
from klados.methods.hierarchy.linkage import (
    center_passes,
    center_store,
    dispatch,
    generic,
    matrix_rounds,
    matrix_store,
    passes,
    spanning_passes,
    tilings,
)
from klados.methods.hierarchy.linkage.linkages import LINKAGES
from klados.methods.hierarchy.linkage.merges import Merges
from klados.runtime import jobs

LINKAGE_NAMES = sorted(
    {linkage.name for linkage in LINKAGES.values() if not linkage.needs_spanning_tree} - {"flexible"}
)
CODE_PATHS = [
    *((name, "run_matrix_search") for name in LINKAGE_NAMES),
    *((name, "matrix_rounds") for name in LINKAGE_NAMES if LINKAGES[name].is_reducible and name != "single"),
    *((name, "run_center_search") for name in LINKAGE_NAMES if LINKAGES[name].is_center_based),
    *((name, "wide_centers") for name in ("ward", "centroid", "joint_variance")),
    *(
        (name, code_path)
        for name in ("ward", "average", "weighted", "complete")
        for code_path in ("run_neighbor_passes", "neighbor_products")
    ),
    ("single", "run_spanning_passes"),
    ("single", "spanning_products"),
    ("single", "run_prim"),
    ("single", "run_matrix_boruvka"),
    ("single", "run_boruvka"),
]


def update_joint_inertia(ca, cb, cc, dab, dac, dbc, fa, fb, fc):
    return ((ca + cc) * dac + (cb + cc) * dbc + (ca + cb) * dab - ca * fa - cb * fb - cc * fc) / (ca + cb + cc)


# Code path -> (algorithm in `dispatch`, module, name of a callable in that module that the path must call).
SPY_TARGETS = {
    "run_matrix_search": ("run_matrix_search", matrix_store, "merge_closest"),
    "matrix_rounds": ("run_matrix_search", matrix_rounds, "_plan_round"),
    "run_center_search": ("run_center_search", center_store, "CenterStore"),
    "wide_centers": ("run_center_search", center_store, "WideCenterStore"),
    "run_neighbor_passes": ("run_neighbor_passes", passes, "merge_from_lists"),
    "neighbor_products": ("run_neighbor_passes", products, "_copy_points"),
    "run_spanning_passes": ("run_spanning_passes", spanning_passes, "join_components"),
    "spanning_products": ("run_spanning_passes", products, "_copy_points"),
    "run_prim": ("run_prim", dispatch, "build_prim_tree"),
    "run_matrix_boruvka": ("run_matrix_boruvka", dispatch, "build_matrix_tree"),
    "run_boruvka": ("run_boruvka", dispatch, "build_boruvka_tree"),
}


def patch_dispatch(monkeypatch, code_path):
    """Patch thresholds so that small tables take `code_path`. Return a list that records each call of its spy."""
    algorithm, module, name = SPY_TARGETS[code_path]
    original, calls = getattr(module, name), []

    def record_call(*arguments):
        calls.append(code_path)
        return original(*arguments)

    monkeypatch.setattr(module, name, record_call)
    is_spanning = algorithm in ("run_prim", "run_matrix_boruvka", "run_boruvka", "run_spanning_passes")
    chooser = "choose_spanning_algorithm" if is_spanning else "choose_algorithm"
    monkeypatch.setattr(dispatch, chooser, lambda *_: getattr(dispatch, algorithm))
    monkeypatch.setattr(passes, "choose_neighbor_count", lambda *_: 3)
    monkeypatch.setattr(passes, "TARGET_CLUSTER_COUNT", 6)
    for name in "_MAX_UNLISTED_COUNT", "_MAX_CHEAP_PASS_COUNT", "_NEIGHBOR_COUNT":
        monkeypatch.setattr(center_passes, name, 2)
    monkeypatch.setattr(spanning_passes, "_NEIGHBOR_COUNT", 2)
    monkeypatch.setattr(base, "_MIN_TILE_SIZE", 19)
    monkeypatch.setattr(products, "_MIN_BLOCK_SIZE", 21)
    monkeypatch.setattr(tilings, "_MIN_MEAN_CLUSTER_SIZE", 2)
    monkeypatch.setattr(base, "MIN_PRODUCT_COLUMNS", 1 if code_path.endswith("products") else 1000)
    monkeypatch.setattr(center_store, "_MAX_LAST_STAGE_SIZE", 20)
    if code_path == "matrix_rounds":
        monkeypatch.setattr(matrix_rounds, "_ROUND_CLUSTER_THRESHOLD", 8)
    if code_path == "wide_centers":
        monkeypatch.setattr(center_store, "_MIN_BATCH_COLUMNS", 1)
    return calls


@pytest.fixture
def force_code_path(monkeypatch):
    calls_by_path = {}
    yield lambda code_path: calls_by_path.update({code_path: patch_dispatch(monkeypatch, code_path)})
    assert calls_by_path, "no code path was forced"
    for code_path, calls in calls_by_path.items():
        assert calls, f"{code_path} was never executed"


@pytest.mark.parametrize(("linkage", "code_path"), CODE_PATHS)
def test_merges_match_definitions(linkage, code_path, force_code_path, rng):
    force_code_path(code_path)
    tables = [rng.normal(size=(70, 3)), rng.integers(0, 4, (80, 3)) * 1.0, np.arange(40.0)[:, None] + 1e9]
    for table, weights in zip(tables, [rng.uniform(0.1, 9, 70), rng.integers(1, 3, 80), None]):
        tree = kl.agglomerate(table, linkage, weights=weights)
        naive.assert_valid_merges(tree.to_scipy(), squareform(pdist(table)), linkage, weights)


@pytest.mark.parametrize(("linkage", "code_path"), CODE_PATHS)
def test_tree_is_invariant_to_row_order(linkage, code_path, force_code_path, rng):
    force_code_path(code_path)
    table, order = rng.integers(0, 4, (150, 4)), rng.permutation(150)
    expected, actual = (kl.agglomerate(rows, linkage, metric="standardized") for rows in (table, table[order]))
    assert_array_equal(expected.heights, actual.heights)
    assert_array_equal(expected.cophenetic().square()[np.ix_(order, order)], actual.cophenetic().square())


@pytest.mark.parametrize(("linkage", "code_path"), CODE_PATHS)
def test_heights_scale_with_extreme_input_scales(linkage, code_path, force_code_path, rng):
    force_code_path(code_path)
    table, power = rng.random((60, 2)), LINKAGES[linkage].power
    for scale in 2.0 ** (-900 // power), 2.0 ** (900 // power):
        assert_allclose(
            kl.agglomerate(table * scale, linkage).heights, kl.agglomerate(table, linkage).heights * scale**power, 1e-12
        )


@pytest.mark.parametrize("linkage", LINKAGE_NAMES)
def test_precomputed_matrices_with_ties_match_definitions(linkage, rng):
    for dtype in np.float64, np.float32:
        condensed = pdist(rng.integers(0, 3, (45, 6)), "cityblock").astype(dtype)
        original = condensed.copy()
        tree = kl.agglomerate(kl.Dissimilarity.from_condensed(condensed), linkage)
        naive.assert_valid_merges(tree.to_scipy(), squareform(condensed).astype(float), linkage)
        assert_array_equal(condensed, original)


@pytest.mark.parametrize("linkage", LINKAGE_NAMES)
def test_integer_weights_equal_repeated_rows(linkage, rng):
    table, weights = rng.normal(size=(25, 3)), rng.integers(0, 4, 25)
    weighted = kl.agglomerate(table, linkage, metric="standardized", weights=weights)
    repeated = kl.agglomerate(table.repeat(weights, axis=0), linkage, metric="standardized")
    assert_allclose(weighted.heights[weighted.heights > 0], repeated.heights[repeated.heights > 0])
    assert is_same_partition(weighted.cut(k=4).labels.repeat(weights), repeated.cut(k=4).labels)


@pytest.mark.large
@pytest.mark.parametrize("linkage", ["single", "complete", "average", "weighted", "ward", "centroid", "median"])
@pytest.mark.parametrize(("rows", "columns"), [(4500, 2), (4500, 13), (1500, 30)])
def test_default_algorithm_matches_scipy(linkage, rows, columns, rng):
    table = rng.normal(size=(rows, columns)) + 4 * rng.integers(0, 3, (rows, 1))
    assert_allclose(kl.agglomerate(table, linkage).to_scipy(), hierarchy.linkage(table, linkage), rtol=1e-10)


@pytest.mark.large
@pytest.mark.parametrize("linkage", ["single", "centroid", "joint_variance", update_joint_inertia])
def test_tree_is_independent_of_thread_count(linkage, monkeypatch, rng):
    tied_distances, trees = kl.dissimilarity(rng.integers(0, 9, (3700, 5))), []
    for threads in "1", "2", "3":
        monkeypatch.setenv("KLADOS_THREADS", threads)
        trees.append(kl.agglomerate(tied_distances, linkage).to_scipy())
    assert_array_equal(trees[0], trees[1])
    assert_array_equal(trees[0], trees[2])


@pytest.mark.large
@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_parallel_rounds_are_independent_of_thread_count(linkage, monkeypatch, rng):
    monkeypatch.setattr(jobs, "MAX_SMALL_JOB_SIZE", 0)
    monkeypatch.setattr(generic, "_PAIRS_PER_PART", 50)
    monkeypatch.setattr(matrix_rounds, "_ROUND_CLUSTER_THRESHOLD", 500)
    tied_rows, trees = rng.integers(0, 9, (3700, 5)), []
    for threads in "1", "5":
        monkeypatch.setenv("KLADOS_THREADS", threads)
        trees.append(kl.agglomerate(tied_rows, linkage).to_scipy())
    assert_array_equal(*trees)


@pytest.mark.large
@pytest.mark.parametrize("linkage", ["single", "average", "ward", "centroid"])
def test_large_precomputed_matrix_matches_scipy(linkage, rng):
    condensed = pdist(rng.normal(size=(3100, 6)))
    tree = kl.agglomerate(kl.Dissimilarity.from_condensed(condensed), linkage)
    assert_allclose(tree.to_scipy(), hierarchy.linkage(condensed, linkage), rtol=1e-10)


@pytest.mark.parametrize(
    ("linkage", "code_path"),
    [("single", "run_prim"), ("average", "run_neighbor_passes"), ("ward", "run_neighbor_passes")],
)
@pytest.mark.parametrize("metric", ["gower", "jaccard"])
def test_matrix_free_gower_and_jaccard_match_definitions(linkage, code_path, metric, force_code_path, rng):
    force_code_path(code_path)
    table = rng.integers(0, 2, (60, 9))
    naive.assert_valid_merges(
        kl.agglomerate(table, linkage, metric=metric).to_scipy(), kl.dissimilarity(table, metric).square(), linkage
    )


def generate_adversarial_table(kind, rng):
    noise = rng.normal(size=(70, 30))
    return {
        "near duplicates": noise[:5].repeat(14, axis=0) + 1e-7 * noise,
        "ties": np.append(rng.integers(0, 2, (70, 7)), np.full((70, 23), [2, *[0] * 22]), axis=1),
        "hubs": np.diag(1 + rng.random(70) * 9),
        "large offsets": noise + 1e8 * rng.integers(1, 3, (70, 1)),
        "outliers": noise[:, :2].repeat(9, axis=1) ** 3 + noise[:, 2:20] * rng.choice([0.01, 0.01, 2], (70, 1)),
    }[kind]


@pytest.mark.parametrize("kind", ["near duplicates", "ties", "hubs", "large offsets", "outliers"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "standardized"])
@pytest.mark.parametrize("linkage", ["ward", "average", "complete", "single"])
def test_dot_product_path_matches_precomputed_matrix(linkage, metric, kind, force_code_path, monkeypatch, rng):
    table, weights = generate_adversarial_table(kind, rng), rng.integers(1, 4, 70)
    matrix = kl.dissimilarity(table, metric, weights=weights)
    expected = kl.agglomerate(matrix, linkage)
    force_code_path("spanning_products" if linkage == "single" else "neighbor_products")
    monkeypatch.setattr(base, "center_on_modes", lambda _: None)  # or mostly constant columns take sparse products
    tree = kl.agglomerate(table, linkage, metric=metric, weights=weights)
    naive.assert_valid_merges(tree.to_scipy(), matrix.square(), linkage, weights)
    if kind not in ("ties", "hubs"):
        assert_allclose(
            tree.cophenetic().condensed, expected.cophenetic().condensed, 1e-7 if metric == "cosine" else 1e-9
        )


def test_stalled_passes_fall_back_to_center_search(force_code_path, monkeypatch, rng):
    table = generate_adversarial_table("hubs", rng)
    force_code_path("neighbor_products")
    monkeypatch.setattr(dispatch, "_MAX_MATRIX_CENTERS", 3)
    monkeypatch.setattr(center_passes, "MIN_MERGED_FRACTION", 0.9)
    assert_allclose(kl.agglomerate(table).to_scipy(), hierarchy.linkage(table, "ward"))


@pytest.mark.large
def test_nested_ring_and_zero_weight_rows(rng):
    angles = rng.random(1500) * 2 * np.pi
    table = np.vstack([np.column_stack([np.cos(angles), np.sin(angles)]), 1e-4 * rng.normal(size=(1500, 2))])
    assert_allclose(kl.agglomerate(table, "single").to_scipy(), hierarchy.linkage(table, "single"))
    table, weights = rng.random((24_000, 2)), np.arange(24_000) % 2
    labels = kl.agglomerate(table, weights=weights).cut(k=12_000).labels
    nearest = np.square(table[:200:2, None] - table[1::2]).sum(axis=2).argmin(axis=1)
    assert_array_equal(labels[:200:2], labels[1::2][nearest])


def test_matrix_free_custom_metric_matches_scipy(force_code_path, rng):
    force_code_path("run_prim")
    table = rng.random((30, 2))
    tree = kl.agglomerate(table, "single", metric=lambda x, y: np.abs(x - y).sum())
    assert_allclose(tree.heights, hierarchy.linkage(table, "single", "cityblock")[:, 2])


def test_prim_distances_are_finite_without_shared_columns(force_code_path):
    force_code_path("run_prim")
    heights = kl.agglomerate([[1, None], [None, "a"], [3, "b"], [2, "a"]], "single", metric="gower").heights
    assert_allclose(heights, [0, 4 / 9, 0.75])  # in each column, two random rows differ by 4/9


@pytest.mark.parametrize("rows", [30, 310])
@pytest.mark.parametrize("function", [update_joint_inertia, lambda *arguments: update_joint_inertia(*arguments)])
def test_custom_linkage_matches_builtin(function, rows, rng):
    table = rng.normal(size=(rows, 2))
    half_squared_distances = kl.Dissimilarity.from_condensed(pdist(table, "sqeuclidean") / 2)
    assert_allclose(
        kl.agglomerate(half_squared_distances, function).heights / rows, kl.agglomerate(table, "joint_inertia").heights
    )


def test_flexible_and_weighted_custom_linkages_match_recurrence(rng):
    table, weights = rng.normal(size=(25, 2)), rng.uniform(1, 3, 25)
    square = squareform(pdist(table))
    expected = naive.compute_recurrence_heights(
        square, lambda ca, cb, cc, dab, dac, dbc, *_: 0.7 * (dac + dbc) - 0.4 * dab
    )
    assert_allclose(kl.agglomerate(table, "flexible", beta=-0.4).heights, expected)
    assert_allclose(
        kl.agglomerate(table, update_joint_inertia, weights=weights).heights,
        naive.compute_recurrence_heights(square, update_joint_inertia, weights),
    )


@pytest.mark.parametrize("rows", [50, pytest.param(1600, marks=pytest.mark.large)])
def test_custom_linkage_exception_propagates(rows, rng):
    def update_or_raise(ca, cb, cc, dab, dac, dbc, fa, fb, fc):
        if ca + cb == 2 and cc == 2:
            raise ArithmeticError("user error")
        return max(dac, dbc)

    with pytest.raises(ArithmeticError, match="user error"):
        kl.agglomerate(rng.normal(size=(rows, 3)), update_or_raise)
    with pytest.raises(IndexError):
        kl.agglomerate(rng.normal(size=(rows, 3)), lambda ca, cb, cc, dab, dac, dbc, fa, fb, fc: [dac, dbc][int(ca)])


def test_invalid_custom_linkage_raises():
    table = [[0], [1], [5], [7]]
    with pytest.raises(KeyError):
        kl.agglomerate(table, lambda *arguments: {}[0])
    with pytest.raises(kl.InputError, match="finite"):
        kl.agglomerate(table, lambda *arguments: np.nan)
    with pytest.raises(kl.InputError, match="nine"):
        kl.agglomerate(table, lambda a, b: a)


@pytest.mark.parametrize("linkage", ["ward", "median", "joint_variance"])
def test_center_search_preserves_precision_for_tight_clusters(linkage, force_code_path, rng):
    table = rng.normal(size=(5, 3)).repeat(20, axis=0) + 1e-9 * rng.normal(size=(100, 3))
    expected = kl.agglomerate(table, linkage).heights
    force_code_path("run_center_search")
    assert_allclose(kl.agglomerate(table, linkage).heights, expected, rtol=1e-11)


# The script imports this module, which imports `naive` from tests/.
IMPORT_DIRECTORIES = [str(Path(__file__).parent), str(ROOT / "tests")]
CODE_PATHS_SCRIPT = f"""
import sys
sys.path[:0] = {IMPORT_DIRECTORIES!r}
import numpy as np, pytest
import klados as kl
from test_linkages import patch_dispatch, update_joint_inertia
rng = np.random.default_rng(0)
tables = rng.normal(size=(70, 3)), rng.integers(0, 5, (300, 4))
for linkage, code_path in [
    ("ward", "run_matrix_search"), (update_joint_inertia, "run_matrix_search"), ("ward", "matrix_rounds"),
    ("ward", "run_center_search"), ("ward", "wide_centers"), ("average", "run_neighbor_passes"),
    ("ward", "neighbor_products"), ("single", "run_prim"), ("single", "run_matrix_boruvka"),
    ("single", "run_boruvka"),
]:
    with pytest.MonkeyPatch.context() as patch:
        calls = patch_dispatch(patch, code_path)
        for table in tables:
            print(code_path, kl.agglomerate(table[:90] if callable(linkage) else table, linkage).to_scipy().tolist())
        assert calls
"""


@pytest.mark.large
def test_compiled_and_uncompiled_trees_are_identical(python):
    compiled = python(CODE_PATHS_SCRIPT, NUMBA_DISABLE_JIT="0", KLADOS_COMPILE="1")
    assert python(CODE_PATHS_SCRIPT, NUMBA_DISABLE_JIT="1").splitlines() == compiled.splitlines()


def test_small_trees_do_not_import_numba(python, students_file, tmp_path):
    script = f"""
import sys
import klados as kl
table = kl.read({str(students_file)!r})
for linkage in "single", "average", "ward", "centroid", lambda *arguments: max(arguments[4:6]):
    kl.agglomerate(table, linkage)
print("numba" in sys.modules)
"""
    assert python(script, KLADOS_COMPILE="0", NUMBA_CACHE_DIR=str(tmp_path / "cache")) == "False"


def test_edge_sort_is_stable(rng):
    lengths = rng.integers(0, 9, 5000) * 1.0
    edges = Merges(np.arange(10_000).reshape(-1, 2), lengths)
    assert_array_equal(edges.sort_by_height().pairs, edges.pairs[np.argsort(lengths, kind="stable")])


@pytest.mark.large
def test_tied_single_linkage_is_independent_of_cpu_features(python):
    script = """
import numpy as np
import klados as kl
for side in 15, 40:
    steps = np.cumsum(np.arange(side) % 3 + 1)
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    print(kl.agglomerate(grid, "single").to_scipy().tolist())
"""
    cpu_features = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    assert python(script, NPY_DISABLE_CPU_FEATURES=cpu_features).splitlines() == python(script).splitlines()


@pytest.mark.large
@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_sigint_interrupts_slow_custom_linkage(python):
    script = """
import gc, os, signal, threading, time
import numpy as np
import klados as kl
signal.signal(signal.SIGINT, signal.default_int_handler)
calls = []

def update_slowly(*arguments):
    calls.append(time.monotonic())
    if len(calls) == 20:
        os.kill(os.getpid(), signal.SIGINT)
    time.sleep(0.01)  # so one merge takes 50 s
    return max(arguments[4:6])

try:
    kl.agglomerate(np.random.default_rng(0).normal(size=(5000, 2)), update_slowly)
except KeyboardInterrupt:
    latency, count = time.monotonic() - calls[19], len(calls)
gc.collect()
time.sleep(0.3)
print(latency < 5, len(calls) == count, threading.active_count())
"""
    assert python(script) == "True True 1"


@pytest.mark.large
@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
@pytest.mark.parametrize("linkage", ["ward", "centroid", "average"])
def test_row_count_suggested_by_too_large_error_fits_in_memory(linkage, python):
    script = f"""
import re, resource
import numpy as np, psutil
import klados as kl
table = np.random.default_rng(0).normal(size=(20_000, 30))
kl.agglomerate(table[:3000], {linkage!r}, metric="manhattan")
limit = psutil.Process().memory_info().vms + (700 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
try:
    kl.agglomerate(table, {linkage!r}, metric="manhattan")
except kl.TooLargeError as error:
    rows = int(re.search("About (.*) rows would fit", str(error))[1].replace(",", ""))
print(len(kl.agglomerate(table[:rows], {linkage!r}, metric="manhattan")))
"""
    assert int(python(script)) > 5000


def assert_tree_matches_r(tree, expected, power=1):
    assert_allclose(tree.heights**power, expected["height"], rtol=1e-9)
    assert all(is_same_partition(tree.cut(k=int(k)).labels, labels) for k, labels in expected["cutree"].items())


@pytest.mark.parametrize(
    ("key", "linkage", "power"),
    [
        *((name, name, 1) for name in ("single", "complete", "average", "mcquitty", "ward.D2")),
        ("centroid_squared", "centroid", 2),
        ("centroid_squared", "gravity_center", 1),
        ("median_squared", "median", 2),
    ],
)
def test_tree_matches_hclust(key, linkage, power, shared):
    expected, tree = (
        shared.read_reference("hclust")["methods"][key],
        kl.agglomerate(shared.read_input("numeric"), linkage),
    )
    assert_tree_matches_r(tree, expected, power)
    if linkage != "gravity_center":
        assert tree.cophenetic_correlation() == pytest.approx(expected["cophenetic_correlation"])


def test_tree_matches_weighted_hclust_and_agnes(shared):
    distances, weights = kl.dissimilarity(shared.read_input("numeric")), shared.read_input("numeric_weights")["weight"]
    for key, linkage in ("average", "average"), ("centroid_squared", "gravity_center"), ("ward.D2_weighted", "ward"):
        assert_tree_matches_r(
            kl.agglomerate(distances, linkage, weights=weights),
            shared.read_reference("hclust_weighted")["methods"][key],
        )
    for beta in -0.25, -0.5, 0.25:
        assert_tree_matches_r(
            kl.agglomerate(distances, "flexible", beta=beta),
            shared.read_reference("agnes")["methods"][f"flexible_beta_{beta}"],
        )


def test_tree_matches_hcpc(shared):
    expected, tree = (
        shared.read_reference("hcpc"),
        kl.agglomerate(shared.read_input("numeric"), "inertia_increase", ddof=0),
    )
    assert_allclose(tree.heights[::-1], expected["inertia_gain"])
    assert tree.suggest_k() == tree.suggest_k("inertia") == expected["suggested_k"]
    assert is_same_partition(tree.cut().labels, expected["cut"]["labels"])
    assert is_same_partition(tree.cut().consolidate().labels, expected["consolidated"]["labels"])
    counts, expected = shared.read_input("contingency"), shared.read_reference("contingency")
    tree = kl.agglomerate(kl.dissimilarity(counts, "chi_square"), "inertia_increase", weights=expected["row_mass"])
    assert_tree_matches_r(tree, expected["ward"])
    assert tree.suggest_k("inertia") == expected["hcpc_suggested_k"]
