"""`klados methods`: list the registered metrics and linkages."""

from klados.core.summary import SummaryTable
from klados.distance.metrics.registry import METRICS
from klados.errors import format_list
from klados.methods.hierarchy.linkage.linkages import LINKAGES


def run_methods() -> None:
    # The registries also have a key for each alias.
    metrics = [
        (name, metric.input_kind, format_list(metric.aliases))
        for name, metric in METRICS.items()
        if name == metric.name
    ]
    linkages = [(name, format_list(linkage.aliases)) for name, linkage in LINKAGES.items() if name == linkage.name]
    print(SummaryTable("", dict(zip(["metric", "takes", "also called"], zip(*metrics)))).to_text(), end="\n\n")
    print(SummaryTable("", dict(zip(["linkage", "also called"], zip(*linkages)))).to_text())
