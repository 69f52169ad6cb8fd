"""`Printout`: a command's notes on how its input was read, followed by its results."""

from collections.abc import Sequence
from typing import NamedTuple

from klados.cli.source import InputSource
from klados.core.result import Result
from klados.core.summary import Summary, escape_control_characters
from klados.data.schema import Schema


class Printout(NamedTuple):
    """The text that a command prints. `--json` includes the same notes.

    Attributes:
        schemas: For each result, the types that it assigned to the columns of `source`.
        notes: Additional notes from the command.
    """

    source: InputSource
    schemas: Sequence[Schema | None]
    results: Sequence[Result | Summary]
    notes: Sequence[str] = ()

    def list_input_notes(self) -> list[str]:
        """Return the notes on the input. A blank checkbox or cover value means "no", so it is not missing."""
        kinds = {name: kind for schema in self.schemas if schema for name, kind in schema.get_input_kinds().items()}
        counted_names = [name for name, kind in kinds.items() if kind not in ("tick box", "multiple", "cover")]
        return [*self.source.list_notes(counted_names), *self.notes]

    def list_all_notes(self) -> list[str]:
        summaries = (result if isinstance(result, Summary) else result.summary() for result in self.results)
        return [*self.list_input_notes(), *(note for summary in summaries for note in summary.notes)]

    def format_text(self) -> str:
        return "\n\n".join(
            ["\n".join(map(escape_control_characters, self.list_input_notes())), *map(str, self.results)]
        )
