"""`ColumnSelection`: the arguments with which every public function selects, types and weights a table's columns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TypedDict

from klados.data.inference.selection import Names, Types, normalize_names
from klados.data.weights import Weights


class SelectionArguments(TypedDict):
    columns: Names
    ignore: Names
    id: Hashable | None
    types: Types
    weights: Weights


class FitArguments(SelectionArguments):
    center_ratings: bool


@dataclass(frozen=True, eq=False)
class ColumnSelection:
    """A user's selection. None leaves a field to the inference rules.

    Attributes:
        columns: The columns to cluster.
        ignore: The columns to exclude.
        id: The column that names the rows, or False to exclude no column by rule.
        types: A column type for all columns, or a mapping from columns to types.
        weights: Row weights, or their column's name.
        missing_codes: The missing codes of an earlier fit, by column. No public function has this argument.
        center_ratings: Whether to remove each row's mean rating.
        labels_ratings: Whether ratings become ordinal columns of labels, for a method that models categories.
        keeps_context: Whether years and locations stay, which describe clusters but must not form them.
    """

    columns: Names = None
    ignore: Names = None
    id: Hashable | None = None
    types: Types = None
    weights: Weights = None
    missing_codes: Mapping[Hashable, tuple[Hashable, ...]] | None = None
    center_ratings: bool = False
    labels_ratings: bool = False
    keeps_context: bool = False

    def to_arguments(self) -> SelectionArguments:
        """Return the keyword arguments that pass this selection to a public function."""
        return {
            "columns": self.columns,
            "ignore": self.ignore,
            "id": self.id,
            "types": self.types,
            "weights": self.weights,
        }

    def to_fit_arguments(self) -> FitArguments:
        """Return `to_arguments` with `center_ratings`, which only the functions that fit or evaluate a method take."""
        return {**self.to_arguments(), "center_ratings": self.center_ratings}

    def list_set_fields(self, *ignored_fields: str) -> list[str]:
        """Return the names of the user's arguments that are set, other than `ignored_fields`."""
        values = vars(self) | {"center_ratings": self.center_ratings or None}
        ignored_fields += "labels_ratings", "keeps_context"
        return [name for name, value in values.items() if value is not None and name not in ignored_fields]

    def get_illustrative_types(self) -> Types:
        """Return `types` for the illustrative columns: without a rating or cover type that applies to all."""
        if isinstance(self.types, Mapping):
            return {name: kind for name, kind in self.types.items() if name != "*"}
        return None if self.types in ("rating", "cover") else self.types

    def add_ignored(self, names: Names) -> ColumnSelection:
        return replace(self, ignore=[*normalize_names(self.ignore), *normalize_names(names)] or None)


DEFAULT_SELECTION = ColumnSelection()
