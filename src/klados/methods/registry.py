"""The clustering methods. docs/architecture.md shows how to add one."""

from klados.core.method_spec import MethodSpec
from klados.errors import resolve_option
from klados.methods.breaks.fisher import fisher
from klados.methods.breaks.result import Breaks
from klados.methods.hierarchy.agglomerate import agglomerate
from klados.methods.hierarchy.approximate import approximate_ward
from klados.methods.hierarchy.approximate_result import ApproximateCut
from klados.methods.hierarchy.cut import Cut
from klados.methods.medoids.kmedoids import kmedoids
from klados.methods.medoids.result import Medoids
from klados.methods.mixture.mixture import fit_mixture
from klados.methods.mixture.result import Mixture
from klados.methods.prototypes.kmodes import kmodes, kprototypes
from klados.methods.prototypes.result import Prototypes
from klados.methods.segmentation.result import Runs
from klados.methods.segmentation.segment import segment

METHODS = (
    MethodSpec(fisher, ("breaks",), Breaks, ("table", "scores", "dask"), is_univariate=True, has_factor_map=False),
    MethodSpec(
        agglomerate, ("tree",), Cut, ("table", "scores", "sparse", "precomputed"), builds_tree=True, takes_metric=True
    ),
    MethodSpec(approximate_ward, (), ApproximateCut, ("table", "scores", "dask"), builds_tree=True, takes_metric=True),
    MethodSpec(
        kmodes,
        ("modes",),
        Prototypes,
        ("table", "scores", "dask"),
        has_random_starts=True,
        single_use_options=("has_initial_centers",),
    ),
    MethodSpec(
        kprototypes,
        ("prototypes",),
        Prototypes,
        ("table", "scores", "sparse", "dask"),
        has_random_starts=True,
        single_use_options=("has_initial_centers",),
    ),
    MethodSpec(
        kmedoids,
        ("medoids",),
        Medoids,
        ("table", "scores", "sparse", "precomputed"),
        takes_metric=True,
        has_random_starts=True,
        single_use_options=("init",),
    ),
    MethodSpec(
        fit_mixture,
        ("mixture",),
        Mixture,
        ("table", "scores", "dask"),
        has_random_starts=True,
        single_use_options=("has_initial_centers",),
    ),
    MethodSpec(segment, (), Runs, ("table", "scores"), takes_metric=True, has_factor_map=False),
)


def get_method(name: str) -> MethodSpec:
    """Return the method with this name or alias."""
    return resolve_option("method", name, {key: method for method in METHODS for key in (method.name, *method.aliases)})
