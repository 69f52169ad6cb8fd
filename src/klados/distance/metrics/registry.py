"""All built-in metrics. This module imports those that define them, so `METRICS` is complete in any import order."""

from typing import get_args

from klados.distance.metrics import binary, geographic, gower, mixed, numeric  # noqa: F401
from klados.distance.metrics.definition import REGISTERED_DEFINITIONS, InputKind, MetricDefinition

# By name and by alias. Sorting by column kind and module makes the key order independent of the import order too.
METRICS: dict[str, MetricDefinition] = {
    name: definition
    for definition in sorted(
        REGISTERED_DEFINITIONS,
        key=lambda definition: (get_args(InputKind).index(definition.input_kind), definition.fit.__module__),
    )
    for name in (definition.name, *definition.aliases)
}
