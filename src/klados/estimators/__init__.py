"""scikit-learn estimators that wrap the public functions. They require the `sklearn` extra.

`base.py` has the input validation and the base classes. `medoids.py`, `mixture.py`, `prototypes.py` and `trees.py`
have the clusterers, and `transformers.py` has the transformers for natural breaks and ordination.
`tree_conventions.py` adapts a `Tree` to scikit-learn's results.
"""

from klados.estimators.medoids import KMedoids
from klados.estimators.mixture import MixtureModel
from klados.estimators.prototypes import KModes, KPrototypes
from klados.estimators.transformers import FisherBreaks, Ordinator
from klados.estimators.trees import Agglomerative

__all__ = ["Agglomerative", "FisherBreaks", "KMedoids", "KModes", "KPrototypes", "MixtureModel", "Ordinator"]
