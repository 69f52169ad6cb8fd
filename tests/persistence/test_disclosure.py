"""Attempts to recover the fitted rows from a saved file, using only its JSON and none of Klados's code."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import klados as kl

ROW_COUNT = 240
CLUSTER_COUNT = 3


def create_table():
    """Return three groups, sorted by x. Every value, weight and name belongs to one row."""
    rng = np.random.default_rng(0)
    groups = np.arange(ROW_COUNT) * CLUSTER_COUNT // ROW_COUNT
    columns = {
        "x": np.sort(100 + 40 * groups + 30 * rng.random(ROW_COUNT)),
        "y": 500 - 40 * groups + 30 * rng.random(ROW_COUNT),
        "weight": 1 + rng.random(ROW_COUNT),
        "region": np.array(["north", "south", "west"])[groups],
        "email": [f"person{row:03}@example.org" for row in range(ROW_COUNT)],
    }
    return pd.DataFrame(columns, index=[f"person {row:03}" for row in range(ROW_COUNT)])


TABLE = create_table()
X, XY = TABLE[["x"]], TABLE[["x", "y"]]
WEIGHTS = TABLE["weight"].to_numpy()
WITH_EMAIL = TABLE[["x", "y", "region", "email"]]
EMAIL_AS_LEVELS = {"id": False, "types": {"email": "nominal"}}
SECRET_NUMBERS = TABLE[["x", "y", "weight"]].to_numpy()
CHAIN = np.column_stack([np.arange(1, ROW_COUNT), np.arange(ROW_COUNT - 1)])
GRAPH = np.vstack([CHAIN, [[0, 2]]])
IMAGE = X.to_numpy().reshape(12, 20)
SPARSE = sparse.csr_array(XY.to_numpy())

# For each kind: how to fit it, and the data to predict.
KINDS = {
    "breaks": (lambda: kl.fisher(X, 3, weights=WEIGHTS), X),
    "kmeans": (lambda: kl.kprototypes(X, 3), X),
    "kmeans_custom_init": (lambda: kl.kprototypes(X, init=X.iloc[[5, 100, 200]]), X),
    "kprototypes_unique_levels": (lambda: kl.kprototypes(WITH_EMAIL, 3, **EMAIL_AS_LEVELS), WITH_EMAIL),
    "kmodes_weighted": (lambda: kl.kmodes(WITH_EMAIL, 3, weights=WEIGHTS, **EMAIL_AS_LEVELS), WITH_EMAIL),
    "medoids": (lambda: kl.kmedoids(X, 3), X),
    "medoids_unique_levels": (lambda: kl.kmedoids(WITH_EMAIL, 3, **EMAIL_AS_LEVELS), WITH_EMAIL),
    "runs": (lambda: kl.segment(XY, 3, weights=WEIGHTS), XY),
    "cut": (lambda: kl.agglomerate(X, "ward").cut(k=3), X),
    "cut_weighted": (lambda: kl.agglomerate(XY, weights=WEIGHTS).cut(k=3), XY),
    "cut_consolidated": (lambda: kl.agglomerate(X, "ward").cut(k=7).consolidate(), X),
    "cut_dynamic": (lambda: kl.agglomerate(X, "ward").cut_dynamic(10), X),
    "cut_min_size": (lambda: kl.agglomerate(X, "single").cut(k=12, min_size=6), X),
    "cut_connected": (lambda: kl.agglomerate(X, "ward", connectivity=GRAPH).cut(k=3), X),
    "cut_raster": (lambda: kl.agglomerate(IMAGE, "ward", connectivity="grid").cut(k=3), IMAGE),
    "cut_sparse": (lambda: kl.agglomerate(SPARSE, "average", metric="euclidean").cut(k=3), SPARSE),
    "cut_unique_levels": (lambda: kl.agglomerate(WITH_EMAIL, **EMAIL_AS_LEVELS).cut(k=3), WITH_EMAIL),
    "cut_of_axes": (lambda: kl.agglomerate(kl.ordinate(XY, 2)).cut(k=3), XY),
    "approximate_cut": (lambda: kl.approximate_ward(XY).cut(k=3), XY),
    "approximate_cut_sampled": (lambda: kl.approximate_ward(XY, 120, weights=WEIGHTS).cut(k=3), XY),
    "approximate_tree": (lambda: kl.approximate_ward(XY), XY),
    "approximate_tree_sampled": (lambda: kl.approximate_ward(XY, 120, weights=WEIGHTS), XY),
    "tree": (lambda: kl.agglomerate(X, "ward"), X),
    "ordination": (lambda: kl.ordinate(XY, 2, weights=WEIGHTS), XY),
    "ordination_unique_levels": (lambda: kl.ordinate(WITH_EMAIL, 2, **EMAIL_AS_LEVELS), WITH_EMAIL),
}
# The medoids are rows, and the minimum and maximum of each class define natural breaks.
DISCLOSED_ROW_COUNTS = {"breaks": 2 * CLUSTER_COUNT, "medoids": CLUSTER_COUNT, "medoids_unique_levels": CLUSTER_COUNT}


def collect_arrays(node, key=""):
    """Yield every numeric array in the JSON, with the nearest key above it."""
    if isinstance(node, dict) and node.get("$") == "array":
        cells = [np.nan if isinstance(cell, dict) else cell for cell in node["value"]]
        yield key, np.array(cells, float).reshape(node["shape"])
    elif isinstance(node, dict):
        for name, child in node.items():
            yield from collect_arrays(child, key if name == "value" else name)
    elif isinstance(node, list):
        numbers = [item for item in node if isinstance(item, float)]
        if numbers:
            yield key, np.array(numbers)
        is_pair = len(node) == 2 and isinstance(node[0], str)
        for child in node:
            yield from collect_arrays(child, node[0] if is_pair else key)
    elif isinstance(node, float):
        yield key, np.array([node])


def invert_distances(arrays):
    """A row of one column is at its centre plus or minus its cost, or the square root of its cost."""
    labels = dict(arrays).get("labels", np.empty(0)).ravel().astype(int)
    costs = [array for _, array in arrays if array.shape == labels.shape]
    centers = [array.ravel() for _, array in arrays if array.size == CLUSTER_COUNT == labels.max(initial=0) + 1]
    for cost, center, power, sign in product(costs, centers, (1, 0.5), (1, -1)):
        yield center[labels] + sign * abs(cost) ** power


def invert_ward_heights(arrays):
    """A Ward height gives the distance between two class means. Suppose the mean is public and the table sorted."""
    by_key = dict(arrays)
    if len(by_key.get("heights", ())) != ROW_COUNT - 1:
        return
    children = by_key["children"].astype(int)
    sizes, first_rows = [1] * ROW_COUNT, list(range(ROW_COUNT))
    for left, right in children:
        sizes.append(sizes[left] + sizes[right])
        first_rows.append(min(first_rows[left], first_rows[right]))
    means = np.full(len(sizes), TABLE["x"].mean())
    for merge in reversed(range(ROW_COUNT - 1)):
        low, high = sorted(children[merge], key=first_rows.__getitem__)
        total = sizes[low] + sizes[high]
        distance = by_key["heights"][merge] * np.sqrt(total / (2 * sizes[low] * sizes[high]))
        means[low] = means[ROW_COUNT + merge] - distance * sizes[high] / total
        means[high] = means[low] + distance
    yield means


def invert_axes(arrays):
    """Coordinates on all the axes are a rotation of the standardized rows."""
    for (_, points), (key, vectors) in product(arrays, arrays):
        if key == "vectors" and points.ndim == 2 and points.shape[1] == vectors.shape[1]:
            yield points @ vectors.T


def undo_scaling(values, arrays):
    """Yield `values` under every combination of the shifts and scales in the file."""

    def select_numbers(*keys):
        return {number for key, array in arrays if key in keys and array.size <= 2 for number in array.flat}

    deviations = {unit * variance**0.5 for unit in select_numbers("units") for variance in select_numbers("variances")}
    scales = {
        1,
        *select_numbers("units", "ranges"),
        *deviations,
        *(1 / scale for scale in select_numbers("scale") if scale),
    }
    for scale, shift in product(scales, {0, *select_numbers("shift", "origin", "means")}):
        yield values * scale + shift


def count_recovered_rows(path):
    """Return the numbers of rows with a recovered number, and with a recovered name or email address."""
    text = path.read_text()
    arrays = list(collect_arrays(json.loads(text)["model"]))
    attacks = invert_distances, invert_ward_heights, invert_axes
    candidates = [array for _, array in arrays] + [array for attack in attacks for array in attack(arrays)]
    values = np.unique(np.concatenate([array.ravel() for array in candidates]))
    guesses = np.unique(np.concatenate([*undo_scaling(values, arrays)]))
    is_guessed = guesses.searchsorted(SECRET_NUMBERS - 1e-9) < guesses.searchsorted(SECRET_NUMBERS + 1e-9)
    name_count = sum(name in text or email in text for name, email in TABLE["email"].items())
    return int(is_guessed.any(axis=1).sum()), name_count


def predict_rows(model, data):
    if isinstance(model, kl.Ordination):
        return model.transform(data)
    return (model if isinstance(model, kl.Partition) else model.cut(k=3)).predict(data)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def save_and_load(model, path, **options):
    model.save(path, **options)
    return kl.load(path)


@pytest.mark.parametrize("kind", KINDS)
def test_rows_are_recovered_only_with_rows_true(kind, path):
    model = KINDS[kind][0]()
    with_rows = save_and_load(model, path, rows=True)
    number_count, name_count = count_recovered_rows(path)
    assert number_count == ROW_COUNT or (kind.endswith("unique_levels") and name_count == ROW_COUNT)
    for source in model, with_rows, save_and_load(model, path):
        source.save(path)
        assert max(count_recovered_rows(path)) <= DISCLOSED_ROW_COUNTS.get(kind, 0)


@pytest.mark.filterwarnings("ignore:Levels that the model has never seen")
@pytest.mark.parametrize("kind", KINDS)
def test_default_file_prints_plots_and_predicts(kind, path):
    fit, data = KINDS[kind]
    model = fit()
    loaded = save_and_load(model, path)
    assert str(loaded).splitlines()[0] == str(model).splitlines()[0]
    if isinstance(model, kl.Ordination):
        assert loaded.plot_scree().has_data()
    else:
        assert loaded.plot().has_data()
    if kind != "ordination_unique_levels":  # the loadings of the email addresses are omitted
        assert_array_equal(predict_rows(loaded, data), predict_rows(model, data))


UNIQUE_LEVEL_FITS = {
    "cut": lambda data: kl.agglomerate(data).cut(k=3),
    "gower_cut": lambda data: kl.agglomerate(data, "average", metric="gower").cut(k=3),
    "medoids": lambda data: kl.kmedoids(data, 3),
    "prototypes": lambda data: kl.kprototypes(data, 3),
    "weighted_mixture": lambda data: kl.fit_mixture(data, 3, weights=WEIGHTS),
    "cut_of_axes": lambda data: kl.agglomerate(kl.ordinate(data, 2)).cut(k=3),
    "cut_of_pcoa": lambda data: kl.agglomerate(kl.ordinate(data, 2, metric="mixed")).cut(k=3),
    "typing_tool": lambda data: kl.fit_typing_tool(data, TABLE["region"], columns=["diagnosis"]),
}


@pytest.mark.parametrize("kind", UNIQUE_LEVEL_FITS)
def test_default_file_cannot_confirm_guess_of_unique_level(kind, path):
    diagnoses = TABLE["region"].map({"north": "asthma", "south": "flu", "west": "gout"}).to_numpy(copy=True)
    diagnoses[1::40] = "migraine"  # a level that no medoid has
    texts = set()
    for secret in "rabies", "scurvy":
        diagnoses[0] = secret
        data = XY.assign(diagnosis=diagnoses)
        model = UNIQUE_LEVEL_FITS[kind](data)
        loaded = save_and_load(model, path)
        texts.add(path.read_text())
        with pytest.warns(UserWarning, match=r"never seen: diagnosis \(1\)"):
            assert_array_equal(loaded.predict(data)[1:], model.predict(data)[1:])
    assert len(texts) == 1


def test_recoded_column_with_omitted_level_raises(path):
    data = XY.assign(region=["moon", *TABLE["region"][1:]])
    loaded = save_and_load(kl.kprototypes(data, 3), path)
    with pytest.raises(kl.InputError, match="Recode the column"):
        loaded.predict(data.assign(region="NORTH"))


def test_frequency_table_keeps_predicting_its_light_levels(path):
    data = pd.DataFrame(product("abc", "xyz"), columns=["first", "second"])
    axes = kl.ordinate(data, 2, weights=[90, 20, 10, 15, 70, 12, 5, 8, 40])
    assert_array_equal(save_and_load(axes, path).transform(data), axes.transform(data))


def test_default_file_omits_invertible_ward_heights(path):
    kl.agglomerate(kl.Dissimilarity.from_square(abs(X.to_numpy() - X.to_numpy().T)), "ward").save(path, rows=True)
    assert count_recovered_rows(path)[0] == ROW_COUNT
    kl.load(path).save(path)
    assert count_recovered_rows(path)[0] == 0


def test_identifier_loadings_do_not_give_row_coordinates(path):
    axes = kl.ordinate(WITH_EMAIL, 2, **EMAIL_AS_LEVELS)
    for rows in True, False:
        axes.save(path, rows=rows)
        arrays = dict(collect_arrays(json.loads(path.read_text())["model"]["value"]["projection"]))
        email_loadings = arrays["lookups"][-ROW_COUNT - 1 : -1, 0]
        ratios = axes.coordinates[:, 0] / axes.coordinates[0, 0]
        assert np.allclose(email_loadings / (email_loadings[0] or 1), ratios) == rows
        assert (len(arrays["coordinates"]) > ROW_COUNT) == rows


@pytest.mark.parametrize("fit", [kl.agglomerate, kl.approximate_ward])
def test_row_order_within_clusters_is_not_saved(fit, path):
    values = X.to_numpy()
    shuffled = np.random.default_rng(1).permuted(values.reshape(CLUSTER_COUNT, -1), axis=1).reshape(-1, 1)
    for data in values, shuffled:
        cut = fit(data).cut(k=3)
        loaded = save_and_load(cut, path)
        if fit is kl.agglomerate:  # leaves of one cluster are in row order, whatever their values
            assert_array_equal(loaded.tree.layout.order, np.argsort(cut.labels, kind="stable"))
        else:  # seeds are in leaf order, not row order
            assert_array_equal(loaded.tree.layout.order, np.arange(ROW_COUNT))


def test_saved_approximate_cut_agrees_on_unclustered_data(path):
    values = np.random.default_rng(0).normal(size=(900, 4))
    cut = kl.approximate_ward(values).cut(k=4)
    assert np.mean(save_and_load(cut, path).predict(values) == cut.labels) > 0.97


def test_connectivity_graph_is_omitted(path):
    loaded = save_and_load(KINDS["cut_connected"][0](), path)
    arrays = collect_arrays(json.loads(path.read_text())["model"])
    assert [array.size for key, array in arrays if key in ("edges", "connectivity")] == [0, 0]
    with pytest.raises(kl.InputError, match="rows=True"):
        kl.stability(X, loaded, resamples=2)


def test_pruned_tree_preserves_top_merges(path):
    tree = kl.agglomerate(XY)
    loaded = save_and_load(tree, path)
    class_count = ROW_COUNT - loaded.pruned_level
    assert 10 <= class_count <= 24
    assert loaded.cut(k=class_count).sizes.min() >= 5
    assert loaded.plot_heights().has_data()
    for k in range(1, class_count + 1):
        assert_array_equal(loaded.cut(k=k).labels, tree.cut(k=k).labels)
        assert np.mean(loaded.cut(k=k).predict(XY) == tree.cut(k=k).labels) > 0.97
    assert_array_equal(loaded.cut(height=tree.heights[-4]).labels, tree.cut(k=4).labels)


def test_tiny_cluster_does_not_expose_other_rows(path):
    outlier = pd.DataFrame({"x": [1e4]}, ["outlier"])
    cut = kl.agglomerate(pd.concat([X, outlier]), "single").cut(k=2)
    loaded = save_and_load(cut, path)
    assert np.count_nonzero(loaded.tree.heights) == 1
    assert count_recovered_rows(path) == (0, 0)
    assert loaded.plot().has_data()


@pytest.mark.parametrize(
    ("kind", "operation"),
    [
        ("kmeans", lambda model: model.row_costs),
        ("medoids", lambda model: model.row_costs),
        ("medoids", lambda model: model.margins),
        ("ordination", lambda model: model.to_frame()),
        ("cut", lambda model: model.consolidate()),
        ("cut", lambda model: model.predict(X, by="rows")),
        ("cut", lambda model: model.tree.cut(k=4)),
        ("cut_consolidated", lambda model: model.tree.cut(k=7)),
        ("approximate_cut", lambda model: model.tree.cut(k=100)),
        ("tree", lambda model: model.cut(k=100)),
        ("tree", lambda model: model.cut(height=1e-3)),
        ("tree", lambda model: model.cut(k=3, min_size=10)),
        ("tree", lambda model: model.cut_dynamic()),
        ("tree", lambda model: model.order),
        ("tree", lambda model: model.node(1)),
        ("tree", lambda model: model.subtrees(k=2)),
        ("tree", lambda model: model.sorted()),
        ("tree", lambda model: model.cumulative()),
        ("tree", lambda model: model.cophenetic()),
        ("tree", lambda model: model.to_scipy()),
        ("tree", lambda model: model.to_newick()),
        ("tree", lambda model: model.plot(level=0)),
        ("tree", lambda model: model.plot_heatmap(X)),
    ],
)
def test_omitted_data_raises_error_naming_rows_true(kind, operation, path):
    model = KINDS[kind][0]()
    with pytest.raises(kl.InputError, match="rows=True"):
        operation(save_and_load(model, path))
    operation(save_and_load(model, path, rows=True))
