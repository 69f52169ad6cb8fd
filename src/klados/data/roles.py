"""The role of each input column in a fit, for summaries and for preparing new rows in the same way."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from klados.data.column import Column
from klados.data.derived_columns import Derivation, MultiSelectEncoding
from klados.errors import check_invariant, format_list

# The reasons for exclusions that the user requested, which a summary does not list.
IGNORED, NOT_SELECTED, WEIGHTS = "ignored", "not chosen", "weights"
SURVEY_WEIGHT, CONSTANT = "survey weight", "the same in every row"


@dataclass(frozen=True)
class Roles:
    """The role of each input column.

    Attributes:
        exclusion_reasons: The reason for each excluded column.
        derivations: The derivation of each column that is transformed before clustering.
        titles: The question texts or variable labels of the clustered columns.
        missing_codes: The codes that were declared missing in the clustered columns.
        centers_ratings: Whether each row's ratings are centred on the midpoint of their scale.
        labels_ratings: Whether the ratings are ordinal columns of their points' labels, and not numeric ones.
        straight_liner_count: The number of rows whose ratings do not vary, or None if there is no long battery.
    """

    exclusion_reasons: Mapping[Hashable, str] = field(default_factory=dict)
    derivations: Mapping[Hashable, Derivation] = field(default_factory=dict)
    titles: Mapping[Hashable, str] = field(default_factory=dict)
    missing_codes: Mapping[Hashable, tuple[Hashable, ...]] = field(default_factory=dict)
    centers_ratings: bool = False
    labels_ratings: bool = False
    straight_liner_count: int | None = None

    def validate_fields(self) -> None:
        check_invariant(
            all(isinstance(text, str) and text for text in (*self.exclusion_reasons.values(), *self.titles.values()))
        )
        check_invariant(all(isinstance(derivation, Derivation) for derivation in self.derivations.values()))
        check_invariant(all(isinstance(codes, tuple) for codes in self.missing_codes.values()))
        check_invariant(isinstance(self.centers_ratings, bool) and isinstance(self.labels_ratings, bool))
        check_invariant(isinstance(self.straight_liner_count, int | None))

    def select_derivations[T: Derivation](self, derivation_type: type[T]) -> dict[Hashable, T]:
        return {name: value for name, value in self.derivations.items() if isinstance(value, derivation_type)}

    def derive_columns(self, columns: Sequence[Column]) -> list[Column]:
        """Return the columns to cluster, with each derivation applied to its input column."""
        derived_columns = []
        for column in columns:
            derivation = self.derivations.get(column.name)
            derived_columns += [column] if derivation is None else derivation.apply(column)
        return derived_columns

    def get_source_names(self, names: Sequence[Hashable]) -> Sequence[Hashable]:
        """Return the name of the input column for each of the clustered columns `names`."""
        source_by_indicator: dict[Hashable, Hashable] = {
            indicator: source_column
            for source_column, derivation in self.derivations.items()
            if isinstance(derivation, MultiSelectEncoding)
            for indicator in derivation.get_indicator_names(source_column)
        }
        return [source_by_indicator.get(name, name) for name in names] if source_by_indicator else names

    def get_input_names(self, names: Sequence[Hashable]) -> Sequence[Hashable]:
        """Return the distinct names of the input columns for the clustered columns `names`."""
        source_names = self.get_source_names(names)
        return names if source_names is names else list(dict.fromkeys(source_names))

    def format_heading(self, name: Hashable) -> str:
        """Return the display name of a column: its title, if it has one, followed by `name`."""
        title = self.titles.get(name)
        if title is None:
            return str(name)
        is_named = title.startswith(f"{name} ") or self.get_question_text(name) != title
        return title if is_named else f"{title} [{name}]"

    def get_question_text(self, name: Hashable) -> str:
        """Return the title of a column without a leading question number such as `Q4a.`, or else its name."""
        title = self.titles.get(name, str(name))
        prefix = title[: len(str(name))]
        # Without punctuation, the name is a word of the title unless it has a digit.
        separator = r"(\s*[.:)–-]\s+|\s+)(?=\S)" if re.search(r"\d", prefix) else r"\.\s+(?=\S)"
        match = prefix.casefold() == str(name).casefold() and re.match(separator, title[len(prefix) :])
        return title[len(prefix) + match.end() :] if match else title

    def format_notes(self) -> list[str]:
        """Return a summary line for each reason for an automatic exclusion, and one for the weight column."""
        names_by_reason: dict[str, list[Hashable]] = {}
        for name, reason in self.exclusion_reasons.items():
            if reason not in (IGNORED, NOT_SELECTED, WEIGHTS):
                names_by_reason.setdefault(reason, []).append(name)
        notes = [
            f"{reason[0].upper()}{reason[1:]}, not clustered on: {format_list(names, 20)}"
            for reason, names in names_by_reason.items()
        ]
        weight_columns = [name for name, reason in self.exclusion_reasons.items() if reason == WEIGHTS]
        if SURVEY_WEIGHT in names_by_reason and not weight_columns:
            notes.append(f"To weight the rows, give --weights {names_by_reason[SURVEY_WEIGHT][0]} (weights= in Python)")
        return notes + [f"Weighted by {name}" for name in weight_columns]
