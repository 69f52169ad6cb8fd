"""Sort the rows of a table into groups, and explain them.

Each name is imported on first use, so `import klados` loads no heavy library.
"""

lazy from klados.core.dissimilarity import Dissimilarity
lazy from klados.core.partition import Partition
lazy from klados.data.value_checks import allow_unusual_values
lazy from klados.errors import InputError, ReadWarning, TooLargeError, UnseenLevelsWarning
lazy from klados.evaluation.agreement import adjusted_rand
lazy from klados.evaluation.bootstrap import stability
lazy from klados.evaluation.describe import describe
lazy from klados.evaluation.description import Description
lazy from klados.evaluation.indval import indval
lazy from klados.evaluation.refitting import compare_k
lazy from klados.evaluation.synoptic import SynopticTable
lazy from klados.evaluation.typing_tool.fit import fit_typing_tool
lazy from klados.evaluation.typing_tool.result import TypingTool
lazy from klados.evaluation.validity import calinski_harabasz, plot_silhouette, silhouette
lazy from klados.io.reading import read
lazy from klados.methods.breaks.fisher import fisher
lazy from klados.methods.breaks.result import Breaks
lazy from klados.methods.dissimilarity import dissimilarity
lazy from klados.methods.hierarchy.agglomerate import agglomerate
lazy from klados.methods.hierarchy.approximate import approximate_ward
lazy from klados.methods.hierarchy.cut import Cut
lazy from klados.methods.hierarchy.support.estimate import estimate_support
lazy from klados.methods.hierarchy.tree import Tree
lazy from klados.methods.medoids.kmedoids import kmedoids
lazy from klados.methods.medoids.result import Medoids
lazy from klados.methods.mixture.mixture import fit_mixture
lazy from klados.methods.mixture.result import Mixture
lazy from klados.methods.ordination.environment import EnvironmentFit
lazy from klados.methods.ordination.ordinate import ordinate
lazy from klados.methods.ordination.result import Ordination
lazy from klados.methods.prototypes.kmodes import all_modes, kmodes, kprototypes
lazy from klados.methods.prototypes.result import Prototypes
lazy from klados.methods.segmentation.result import Runs
lazy from klados.methods.segmentation.segment import segment
lazy from klados.persistence.load import load
lazy from klados.persistence.write import write
lazy from klados.plot.clustermap import ClusterMap, clustermap
lazy from klados.runtime.jobs import progress

__version__ = "0.2.0"
__all__ = [
    "Breaks",
    "ClusterMap",
    "Cut",
    "Description",
    "Dissimilarity",
    "EnvironmentFit",
    "InputError",
    "Medoids",
    "Mixture",
    "Ordination",
    "Partition",
    "Prototypes",
    "ReadWarning",
    "Runs",
    "SynopticTable",
    "TooLargeError",
    "Tree",
    "TypingTool",
    "UnseenLevelsWarning",
    "adjusted_rand",
    "agglomerate",
    "all_modes",
    "allow_unusual_values",
    "approximate_ward",
    "calinski_harabasz",
    "clustermap",
    "compare_k",
    "describe",
    "dissimilarity",
    "estimate_support",
    "fisher",
    "fit_mixture",
    "fit_typing_tool",
    "indval",
    "kmedoids",
    "kmodes",
    "kprototypes",
    "load",
    "ordinate",
    "plot_silhouette",
    "progress",
    "read",
    "segment",
    "silhouette",
    "stability",
    "write",
]
