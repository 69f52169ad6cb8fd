"""The metric registry is complete whichever module is imported first."""

import pytest
from fixture_files import ROOT

from klados.distance.metrics.registry import METRICS


@pytest.mark.parametrize("first_module", ["registry", "mixed", "numeric"])
def test_metric_registry_is_independent_of_import_order(first_module, python):
    script = f"""
import klados.distance.metrics.{first_module}
from klados.distance.metrics.registry import METRICS
print(*METRICS)
"""
    names = python(script).split()
    assert {"euclidean", "jaccard", "gower"} <= set(names)
    assert names == list(METRICS)


def test_metric_registry_imports_every_module_that_registers(python):
    script = """
import importlib, pkgutil, klados.distance.metrics
from klados.distance.metrics.definition import REGISTERED_DEFINITIONS
from klados.distance.metrics.registry import METRICS
for module in pkgutil.iter_modules(klados.distance.metrics.__path__, "klados.distance.metrics."):
    importlib.import_module(module.name)
print([definition.name for definition in REGISTERED_DEFINITIONS if definition.name not in METRICS])
"""
    assert python(script) == "[]"


@pytest.mark.parametrize(
    "statement",
    [
        f"import klados; print(klados.load({str(ROOT / 'tests/saved/tree.json')!r}).cut(k=2).k)",
        f"import klados; print(klados.load({str(ROOT / 'tests/saved/version_2/tree.json')!r}).cut(k=2).k)",
        "from klados.estimators import KMedoids; print(KMedoids(2, metric='dice').fit([[0, 1], [1, 0]]).labels_.size)",
        "from klados.compat import linkage; print(len(linkage([[0, 1], [1, 0], [1, 1]], 'average', 'jaccard')))",
    ],
    ids=["load_version_1", "load_version_2", "estimators", "compat"],
)
def test_entry_point_finds_metrics_in_fresh_process(statement, python):
    assert python(statement, KLADOS_COMPILE="") == "2"
