"""Peer wrappers for `sweep.py`. Each accepts any input format, and converts it as the peer's users would."""

from functools import cache
from importlib import import_module

import numpy as np

from benchmarks.breaks import LABEL_FUNCTIONS
from benchmarks.modes import fit_model


@cache
def import_object(dotted_name):
    module, _, name = dotted_name.rpartition(".")
    return getattr(import_module(module), name)


def convert_to_floats(data):
    return np.ascontiguousarray(data, np.float64)


def convert_to_codes(data):
    """Return `data` as uint8 codes. A numeric array is cast, and any other input is factorized by column."""
    if isinstance(data, np.ndarray) and data.dtype.kind != "U" and data.dtype != object:
        return np.ascontiguousarray(data, np.uint8)
    frame = data.to_pandas() if hasattr(data, "to_pandas") else import_object("pandas.DataFrame")(data)
    return np.column_stack([column.factorize()[0] for _, column in frame.items()]).astype(np.uint8)


def run_linkage(data, method, **options):
    return import_object("fastcluster.linkage")(convert_to_floats(data), method, **options)


def run_linkage_vector(data, method):
    return import_object("fastcluster.linkage_vector")(convert_to_floats(data), method)


def import_hierarchy_function(name):
    return import_object(f"scipy.cluster.hierarchy.{name}")


def run_pdist(*arguments):
    return import_object("scipy.spatial.distance.pdist")(*arguments)


def run_ckmeans(values, k):
    return LABEL_FUNCTIONS["ckmeans"](convert_to_floats(values), k)


def fit_kluster_fudge(data):
    return fit_model(import_object("kluster_fudge.KModes")(6, random_state=0), convert_to_codes(data))


def fit_faster_prototypes(data):
    table = np.column_stack(
        [convert_to_floats(data[data.columns[:6]]), convert_to_codes(data[data.columns[6:]])]
    ).astype(np.float32)
    import_object("FasterKModes.FasterKPrototypes")(6, gamma=1.0, random_state=0, print_log=False).fit(
        table, [*range(6, 12)]
    )


def describe_with_pandas(data, labels):
    frame = data.to_pandas() if hasattr(data, "to_pandas") else data
    moments = frame.select_dtypes("number").groupby(labels).agg(["mean", "std"])
    return moments, [
        import_object("pandas.crosstab")(labels, frame[name]) for name in frame.select_dtypes(exclude="number")
    ]
