"""Constrained clustering: connectivity on a raster, segmentation of a sequence, and minimum cluster sizes."""

from importlib import import_module

import numpy as np

import klados as kl
from benchmarks.harness import Case
from benchmarks.wide import generate_topic_embeddings

COUNTY_FEATURES, MIN_POPULATION = ["HR8893", "RDAC90"], 440_000


def generate_raster(rng, side_length, band_count=5):
    """Return smooth random fields plus noise, with shape (band_count, side_length, side_length)."""
    fields = import_module("scipy.ndimage").gaussian_filter(
        rng.normal(size=(band_count, side_length, side_length)), (0, 10, 10)
    )
    return fields / fields.std() + 0.3 * rng.normal(size=fields.shape)


def prepare_higra_ward(raster):
    higra = import_module("higra")
    pixels = np.ascontiguousarray(raster.reshape(len(raster), -1).T)
    return lambda: higra.binary_partition_tree_ward_linkage(higra.get_4_adjacency_graph(raster.shape[1:]), pixels)


def generate_piecewise_constant(rng, row_count=20_000, column_count=10, segment_count=10):
    starts = np.sort(rng.choice(row_count, segment_count - 1, replace=False))
    means = rng.normal(size=(segment_count, column_count))
    return means[np.searchsorted(starts, np.arange(row_count))] + rng.normal(size=(row_count, column_count))


def prepare_klados_segmentation(x):
    return lambda: kl.segment(x, 10), lambda runs: np.cumsum(runs.sizes)


def prepare_ruptures_segmentation(x):
    return lambda: import_module("ruptures").KernelCPD("linear", min_size=1).fit(x).predict(9), list


def prepare_dynamic_cut(x):
    tree = kl.agglomerate(x, "average")
    return lambda: tree.cut_dynamic(min_size=20)


def load_st_louis_counties(_):
    """Return libpysal's 78 counties around St. Louis, with standardized features, and their queen contiguity."""
    libpysal = import_module("libpysal")
    counties = import_module("geopandas").read_file(libpysal.examples.get_path("stl_hom.shp"))
    features = counties[COUNTY_FEATURES]
    counties[COUNTY_FEATURES] = (features - features.mean()) / features.std()
    return counties, libpysal.weights.Queen.from_dataframe(counties, use_index=False)


def prepare_klados_max_p(layer):
    counties, graph = layer

    def find_regions():
        tree = kl.agglomerate(counties, columns=COUNTY_FEATURES, metric="euclidean", connectivity=graph.sparse)
        return tree.cut(min_size=MIN_POPULATION, size_weights="PO8893")

    return find_regions, lambda cut: cut.k


def prepare_spopt_max_p(layer):
    heuristic = import_module("spopt.region").MaxPHeuristic(*layer, COUNTY_FEATURES, "PO8893", MIN_POPULATION)

    def find_regions():
        np.random.seed(0)  # noqa: NPY002, since spopt has no seed parameter
        heuristic.solve()
        return heuristic.p

    return find_regions, int


def prepare_raster_max_p(raster):
    tree = kl.agglomerate(raster, connectivity="grid")
    return lambda: tree.cut(min_size=50, size_weights=np.exp(raster[0]))


Case(
    "constraints max-p on 78 counties",
    load_st_louis_counties,
    {"klados": prepare_klados_max_p, "spopt": prepare_spopt_max_p},
    20,
    is_acceptable=lambda klados_count, spopt_count: klados_count >= spopt_count,
)

for side_length in 200, 400:
    Case(
        f"constraints max-p on a grid of {side_length}x{side_length}x5",
        lambda rng, side_length=side_length: generate_raster(rng, side_length),
        {"klados": prepare_raster_max_p},
    )

for side_length in 300, 1000:
    Case(
        f"constraints Ward on a grid of {side_length:,}x{side_length:,}x5",
        lambda rng, side_length=side_length: generate_raster(rng, side_length),
        {"klados": lambda raster: lambda: kl.agglomerate(raster, connectivity="grid"), "higra": prepare_higra_ward},
        5,
    )

for name, generate_input in {
    "in runs": generate_piecewise_constant,
    "noise": lambda rng: rng.normal(size=(20_000, 10)),
}.items():
    Case(
        f"constraints segment 20,000x10 {name} k=10",
        generate_input,
        {"klados": prepare_klados_segmentation, "ruptures": prepare_ruptures_segmentation},
        10,
    )

for min_size in 10, 20_000:
    Case(
        f"constraints breaks 1,000,000 lognormal k=10 min_size={min_size:,}",
        lambda rng: rng.lognormal(size=1_000_000),
        {
            "klados": lambda x, min_size=min_size: lambda: kl.fisher(x, 10, min_size=min_size),
            "no least size": lambda x: lambda: kl.fisher(x, 10),
        },
        0.33,
    )

for column_count in 10, 100:
    Case(
        f"constraints dynamic cut 10,000x{column_count}",
        lambda rng, column_count=column_count: generate_topic_embeddings(rng, 10_000, column_count),
        {"klados": prepare_dynamic_cut, "its tree": lambda x: lambda: kl.agglomerate(x, "average")},
        1,
    )

Case(
    "constraints segment 100,000x3 noise without k",
    lambda rng: rng.normal(size=(100_000, 3)),
    {"klados": lambda x: lambda: kl.segment(x)},
)


def prepare_cut_summary(x):
    tree = kl.agglomerate(x)
    return lambda: str(tree.cut(k=8_000))


Case(
    "constraints print a cut 80,000x3 k=8,000",
    lambda rng: rng.normal(size=(80_000, 3)),
    {"klados": prepare_cut_summary, "its tree": lambda x: lambda: kl.agglomerate(x)},
    2,
)
