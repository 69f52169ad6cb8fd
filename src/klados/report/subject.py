"""`ReportSubject`, from which a report is built, and `ExtraSection`, which a module can add to it."""

from collections.abc import Mapping
from typing import NamedTuple

from markupsafe import Markup

from klados.core.partition import Partition
from klados.data.adapters.sources import Data
from klados.evaluation.description import Description
from klados.methods.ordination.environment import EnvironmentFit
from klados.report.rendering import render_template


class ReportSubject(NamedTuple):
    """One clustering, with the data and the options of its report.

    Attributes:
        description: None if `data` has no columns to describe.
        unit: The plural noun for the rows, such as "respondents". No sentence needs the singular.
        row_names: Whether the report may name single rows. `result` has its row names in either case.
        environment: The variables of a second table, fitted to the axes of the factor map.
    """

    result: Partition
    data: Data
    description: Description | None
    unit: str
    row_names: bool
    environment: EnvironmentFit | None = None

    @property
    def has_species(self) -> bool:
        return self.description is not None and self.description.has_species


class ExtraSection(NamedTuple):
    """A section that only some data has. `page.py` lists the functions that build them.

    Attributes:
        template: A file in `templates/`, which starts with an `<h2>`. It receives `context` and `unit`.
        is_appendix: Whether it goes with the long tables at the end, instead of directly after the findings.
    """

    template: str
    context: Mapping[str, object]
    is_appendix: bool = False

    def render(self, unit: str) -> Markup:
        return render_template(self.template, {"unit": unit, **self.context})
