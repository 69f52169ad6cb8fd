"""`Schema`: the column metadata that a fitted model stores, to prepare new rows like its training table."""

import unicodedata
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, partial

import numpy as np

from klados.data.adapters.cells import get_library
from klados.data.adapters.sources import Data, Source, open_source, wrap_single_row
from klados.data.adapters.sparse import is_sparse
from klados.data.column import KINDS, Column, Kind, Level, is_normalized_level, normalize_level, recode_values
from klados.data.columns import Levels
from klados.data.cover import CoverEncoding
from klados.data.derived_columns import Bins, CheckboxEncoding, MultiSelectEncoding, is_multi_select
from klados.data.inference.selection import ColumnType, Selection
from klados.data.name_patterns import expand_keys
from klados.data.new_numbers import check_new_numbers
from klados.data.new_ratings import check_rating_codes
from klados.data.observations import ObservationSampler
from klados.data.ratings import RatingScale
from klados.data.roles import CONSTANT, Roles
from klados.data.rows import RowIndex
from klados.data.short_rows import ShortRowReader
from klados.data.table import Table, build_raw_table, build_selected_table, build_sparse_table
from klados.data.transform import Transform
from klados.data.value_limits import ValueLimits
from klados.data.weights import WeightKind, Weights, validate_weights
from klados.errors import InputError, check_invariant, create_unknown_name_error, format_count, format_list
from klados.runtime.arrays import Array
lazy from klados.data.embedding import Embedding

_DERIVED_KINDS = {
    CheckboxEncoding: "tick box",
    MultiSelectEncoding: "multiple",
    Bins: "binned",
    RatingScale: "rating",
    CoverEncoding: "cover",
}
_DEFAULT_SERIES_NAMES = (None, 0, "")  # the names that pandas and polars give to an unnamed series
_NO_ROLES = Roles()
_MAX_LISTED_COLUMNS = 12
_MAX_INSPECTED_LEVELS = 1000


@dataclass(frozen=True, eq=False)
class Schema:
    """The names, kinds and levels of the clustered columns, and their derivation from the input columns.

    A rating is a numeric column of scores, with NaN for a non-answer. `rating_scales` maps its name to its
    `RatingScale`, which has `scores`, `point_labels`, `end_labels`, and `to_levels` for counting the points. The tables
    that `describe` prepares hold the raw scores. Those of a fit may be centred or labelled, as `roles` records.

    A cover column is a numeric one with 0 for absent and no missing value. `cover_names` lists them. Its derivation, a
    `CoverEncoding`, tells whether the values are Braun-Blanquet codes on the scale from 1 to 9.
    """

    names: Sequence[Hashable]
    kinds: Sequence[Kind]
    levels: Sequence[Levels | None]
    dtypes: Sequence[str | None]  # None for a categorical column, or if unknown
    has_column_names: bool
    roles: Roles = field(default_factory=Roles)
    transform: Transform | None = None  # set if the columns are the axes of an ordination
    value_limits: ValueLimits | None = None  # None for sparse rows, for axes, and in file formats 1 and 2

    @classmethod
    def from_table(cls, table: Table) -> Schema:
        columns = table.columns
        provenance = table.has_column_names, table.roles, table.transform
        limits = None if table.input_columns is None else table.input_columns.limits
        return cls(columns.names, columns.kinds, columns.levels, columns.dtypes, *provenance, limits)

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # without the cached properties

    @property
    def input_names(self) -> Sequence[Hashable]:
        """The names of the input columns from which the clustered columns are derived."""
        return self.roles.get_input_names(self.names)

    @property
    def source_schema(self) -> Schema | None:
        """The schema of the user's columns: the input schema of `transform` if there is one, or else this schema."""
        return self if self.transform is None else self.transform.source

    @property
    def rating_scales(self) -> dict[Hashable, RatingScale]:
        """The scale of each rating column."""
        scales = self.roles.select_derivations(RatingScale)
        return {name: scales[name] for name in self.names if name in scales} if scales else {}

    @property
    def cover_names(self) -> list[Hashable]:
        """The names of the cover columns."""
        encodings = self.roles.select_derivations(CoverEncoding)
        return [name for name in self.names if name in encodings] if encodings else []

    @property
    def is_cover_table(self) -> bool:
        """Whether every column is a cover column."""
        return len(self.cover_names) == len(self.names)

    def validate_fields(self) -> None:
        check_invariant(0 < len(self.names) == len(self.kinds) == len(self.levels) == len(self.dtypes))
        check_invariant(len(set(self.names)) == len(self.names))  # after the length, since a range may be huge
        check_invariant(set(self.kinds) <= set(KINDS) and isinstance(self.roles, Roles))
        check_invariant(
            all(
                levels is None or (isinstance(levels, tuple) and len(set(levels)) == len(levels))
                for levels in self.levels
            )
        )
        check_invariant(isinstance(self.value_limits, ValueLimits | None))
        check_invariant(self.transform is None or set(self.names) <= set(self.transform.names))
        check_invariant(all(dtype is None or np.dtype(dtype).kind in "iufmM" for dtype in self.dtypes))

    def resolve_limits(self) -> Schema:
        """Compute the deferred `value_limits`, which releases their copy of the rows, and return this schema."""
        if self.value_limits is not None:
            self.value_limits.records.get()
        return self

    def create_sampler(self, weight_kind: WeightKind | None) -> ObservationSampler:
        """Return the sampler of observations, which for the output of `transform` counts those of its input."""
        return ObservationSampler(
            weight_kind, None if self.transform is None else self.transform.mean_observation_count
        )

    def add_jitter(self, embedding: Embedding) -> Embedding:
        """Return `embedding` with the jitter of `transform`, so that discrete inputs do not look like clusters."""
        return embedding if self.transform is None else self.transform.add_jitter(embedding, self.names)

    def list_numeric_names(self) -> list[Hashable]:
        return [name for name, levels in zip(self.names, self.levels) if levels is None]

    def get_input_kinds(self) -> dict[Hashable, str]:
        """Return the kind of each clustered input column, or the name of its derivation."""
        kinds: dict[Hashable, str] = dict(zip(self.roles.get_source_names(self.names), self.kinds))
        derived = {name: _DERIVED_KINDS[type(derivation)] for name, derivation in self.roles.derivations.items()}
        return {name: derived.get(name, kind) for name, kind in kinds.items()}

    def get_column_types(self) -> dict[Hashable, ColumnType]:
        """Return the `types` argument that reproduces these kinds and derivations."""
        types: dict[Hashable, ColumnType] = {}
        for name, kind, levels in zip(self.roles.get_source_names(self.names), self.kinds, self.levels):
            types[name] = self.roles.derivations.get(name) or (list(levels or ()) if kind == "ordinal" else kind)
        return types

    @cached_property
    def _short_row_reader(self) -> ShortRowReader | None:
        """The reader of new rows, if the input columns are the clustered ones and none holds dates."""
        has_dates = any(dtype and _describe_dtype(dtype) != "numbers" for dtype in set(self.dtypes))
        return None if has_dates or self.roles.derivations else ShortRowReader(self.kinds, self.levels)

    def select_fitted_columns(
        self, data: Data, checks_numbers: bool = False, reader: ShortRowReader | None = None
    ) -> Table:
        """Return the model's columns of new `data`: by name if both have column names, or else by index.

        With `checks_numbers`, raise InputError if they hold an undeclared missing code or have another scale. For
        `reader`, see `build_selected_table`.
        """
        if self.transform is not None:
            axes = self.transform.transform_rows(data)
            if list(axes.names) == list(self.names):
                return axes
            return axes.with_columns([column for column in axes.columns if column.name in self.names])
        if is_sparse(data):
            if data.shape[-1] != len(self.names):
                raise InputError(
                    f"The new rows have {data.shape[-1]:,} columns, but the model uses {len(self.names):,}."
                )
            return build_sparse_table(data)
        input_names = self.input_names
        source = open_source(wrap_single_row(data, input_names))
        if input_names is not self.names and set(self.names) <= set(source.names):
            return build_raw_table(source, self.names)  # the columns are derived already, as in a table of centres
        selection = Selection(self._find_input_indices(source, input_names), {}, None, None, _NO_ROLES)
        table = build_selected_table(source, selection, reader=reader)
        if ambiguities := source.codebook.ambiguities:
            self._check_unambiguous(ambiguities, input_names, table.names)
        if checks_numbers and (scales := self.roles.select_derivations(RatingScale)):
            ratings = [(column, scales[name]) for name, column in zip(input_names, table.columns) if name in scales]
            check_rating_codes(ratings, source.codebook)
        table = self._mask_missing_codes(self._restore_numbers(table, source, input_names), input_names)
        if checks_numbers:
            check_new_numbers(self.value_limits, table.columns, input_names, partial(_format_cell, table.rows))
        return self._apply_derivations(table, input_names)

    def _find_input_indices(self, source: Source, input_names: Sequence[Hashable]) -> Sequence[int]:
        """Return the index in `source` of each of `input_names`."""
        if source.names == input_names or (not source.has_column_names and len(source.names) == len(input_names)):
            return range(len(input_names))
        index_by_text = {str(name): index for index, name in enumerate(source.names)}
        missing_names = [name for name in input_names if str(name) not in index_by_text]
        # A bare array of another width is accepted only if the model was fitted on a subset of an array's columns.
        if not missing_names and (source.has_column_names or not isinstance(input_names, range)):
            return [index_by_text[str(name)] for name in input_names]
        is_single_column = len(input_names) == len(source.names) == 1
        is_unnamed_series = is_single_column and not {input_names[0], source.names[0]}.isdisjoint(_DEFAULT_SERIES_NAMES)
        if self.has_column_names and source.has_column_names and not is_unnamed_series:
            raise InputError(f"The new rows lack column {missing_names[0]!r}, which the model uses. Add it.")
        if len(source.names) != len(input_names):
            raise InputError(
                f"The new rows have {format_count(len(source.names), 'column')}, but the model uses "
                f"{len(input_names)}: {format_list(input_names)}. Give a list of rows with those columns."
            )
        return range(len(input_names))

    def _check_unambiguous(
        self, ambiguities: Mapping[Hashable, str], input_names: Sequence[Hashable], new_names: Sequence[Hashable]
    ) -> None:
        """Raise InputError if a column that was fitted as numeric, with no missing codes, has a parse ambiguity."""
        for name, new_name in zip(input_names, new_names):
            is_plain = name not in self.roles.missing_codes and name not in self.roles.derivations
            if new_name in ambiguities and name in self.list_numeric_names() and is_plain:
                raise InputError(ambiguities[new_name])

    def _restore_numbers(self, table: Table, source: Source, input_names: Sequence[Hashable]) -> Table:
        """Return `table` with value labels replaced by their codes, in the columns that were fitted as numbers."""
        if not (level_codes := source.codebook.level_codes):
            return table
        numeric_names = {*self.list_numeric_names(), *(self.value_limits.names if self.value_limits else ())}
        numeric_names |= self.rating_scales.keys()
        numeric_names -= {name for name, scale in self.rating_scales.items() if all(scale.labels)}
        return table.with_columns(
            [
                _convert_to_codes(column, level_codes[column.name])
                if name in numeric_names and column.name in level_codes
                else column
                for name, column in zip(input_names, table.columns)
            ]
        )

    def _mask_missing_codes(self, table: Table, input_names: Sequence[Hashable]) -> Table:
        """Apply the fitted missing codes to `table`, whose columns correspond to `input_names`."""
        if missing_codes := self.roles.missing_codes:
            columns = zip(input_names, table.columns)
            table = table.with_columns(
                [column.mask_missing_codes(missing_codes.get(name, ())) for name, column in columns]
            )
        return table

    def _apply_derivations(self, table: Table, input_names: Sequence[Hashable]) -> Table:
        if derivations := self.roles.derivations:
            table = table.apply_derivations(
                {new_name: derivations[name] for name, new_name in zip(input_names, table.names) if name in derivations}
            )
        return table.convert_ratings(self.roles.centers_ratings, self.roles.labels_ratings)

    def conform(self, data: Data, checks_numbers: bool = False) -> Table:
        """Return new `data` with the model's columns, kinds and codes."""
        table = self.select_fitted_columns(data, checks_numbers, self._short_row_reader)
        for name, dtype, new_dtype in zip(self.names, self.dtypes, table.columns.dtypes):
            if dtype and new_dtype and dtype != new_dtype and _describe_dtype(dtype) != _describe_dtype(new_dtype):
                raise InputError(
                    f"The model was fitted on {_describe_dtype(dtype)} in column {name!r}, but the new rows hold "
                    f"{_describe_dtype(new_dtype)}. Convert them."
                )
        return self.recode(table)

    def recode(self, table: Table) -> Table:
        """Return `table` with the model's kinds and codes. Unseen levels get codes above the fitted ones."""
        if (block := table.columns.recode_as_block(self.levels)) is not None:
            return table.with_columns(block)
        return table.with_columns(
            [
                column.as_kind("numeric") if levels is None else _recode_column(column, kind, levels)
                for column, kind, levels in zip(table.columns, self.kinds, self.levels)
            ]
        )

    def resolve_column_weights(self, user_weights: Weights) -> Array | None:
        """Return a weight for each clustered column, or None if all are 1.

        `user_weights` refers to input columns: a list, or a mapping in which the default is 1. The indicator columns of
        a multi-select column share its weight equally.
        """
        source_names, input_names = self.roles.get_source_names(self.names), self.input_names
        if user_weights is None and source_names is self.names:
            return None
        input_weights = validate_weights(
            _order_weights(user_weights, input_names, self.roles), len(input_names), "column"
        )
        weight_by_name = dict(zip(input_names, input_weights.tolist()))
        column_counts = Counter(source_names)
        return np.array([weight_by_name[name] / column_counts[name] for name in source_names])

    def format_notes(self) -> list[str]:
        """Return the lines of a summary that list the columns by kind, and the excluded columns."""
        if self.transform is not None:
            return self.transform.format_notes()
        if not self.has_column_names and not self.roles.derivations:
            return []
        names_by_kind: dict[str, list[Hashable]] = {}
        for name, kind in self.get_input_kinds().items():
            names_by_kind.setdefault(kind.replace("_", " ").capitalize(), []).append(name)
        notes = [f"{kind}: {format_list(names, _MAX_LISTED_COLUMNS)}" for kind, names in names_by_kind.items()]
        notes += [f"  {self.roles.format_heading(name)}" for name in list(self.roles.titles)[:_MAX_LISTED_COLUMNS]]
        return notes + self._format_score_notes() + self.roles.format_notes() + self._format_level_warnings()

    def _format_score_notes(self) -> list[str]:
        names_by_range: dict[str, list[Hashable]] = {}
        for name, scale in self.rating_scales.items():
            names_by_range.setdefault(scale.format_range(), []).append(name)
        notes = [f"Scored from {text}: {format_list(names)}" for text, names in names_by_range.items()]
        notes = notes[:_MAX_LISTED_COLUMNS]
        if self.roles.centers_ratings:
            notes.append("Ratings are centred: each row's mean is shifted to the midpoint of the scale")
        if self.roles.centers_ratings and self.roles.labels_ratings:
            notes.append("Each level is the point nearest to a centred score, not the answer that was given")
        if (count := self.roles.straight_liner_count) is not None:
            notes.append(f"Straight-liners, who give every item of a scale the same rating: {count:,}")
        if any(encoding.is_coded for encoding in self.roles.select_derivations(CoverEncoding).values()):
            notes.append("Braun-Blanquet codes r + 1 2m 2a 2b 3 4 5 are scored 1 to 9, and a plain 2 as 5")
        elif self.cover_names:
            notes.append("A blank cover counts as absent. If blanks are missing values, give the type 'numeric'")
        return notes

    def _format_level_warnings(self) -> list[str]:
        notes = []
        if names := [name for name, levels in zip(self.names, self.levels) if _has_multi_select_levels(levels or ())]:
            notes.append(f"Lists of answers, taken whole (the type 'multiple' splits them): {format_list(names)}")
        for name, levels in zip(self.names, self.levels):
            if pair := _find_near_duplicates(levels or ()):
                notes.append(f"In {name}, {pair[0]!r} and {pair[1]!r} are different levels, though spelt alike")
        return notes


def _order_weights(user_weights: Weights, input_names: Sequence[Hashable], roles: Roles) -> Weights:
    """Return weights that are keyed by column name as a list in the order of `input_names`, and others unchanged."""
    constant_names = [name for name, reason in roles.exclusion_reasons.items() if reason == CONSTANT]
    known_names = dict.fromkeys([*input_names, *constant_names]).keys()
    if get_library(user_weights) == "pandas" and set(user_weights.index) <= known_names:
        user_weights = user_weights.to_dict()
    if user_weights is not None and not isinstance(user_weights, Mapping):
        return user_weights
    weight_by_name = expand_keys(user_weights or {}, known_names, "clustered column")
    if unknown_names := [name for name in weight_by_name if name not in known_names]:
        raise create_unknown_name_error("clustered column", unknown_names[0], input_names)
    return [weight_by_name.get(name, 1.0) for name in input_names]


def _format_cell(rows: RowIndex, row: int, column: Column) -> str:
    return f"Row {rows.format_row(row)} of {column.title}"


def _convert_to_codes(column: Column, code_by_level: Mapping[Level, float]) -> Column:
    """Return a categorical `column` as numbers, or unchanged if `code_by_level` lacks one of its levels."""
    if column.levels is None or not code_by_level.keys() >= set(column.levels):
        return column
    return Column(column.name, "numeric", np.array([np.nan, *map(code_by_level.get, column.levels)])[column.values])


def _describe_dtype(dtype: str) -> str:
    return {"M": "dates", "m": "durations"}.get(np.dtype(dtype).kind, "numbers")


def _find_near_duplicates(levels: Sequence[Level]) -> tuple[str, str] | None:
    """Return two levels that differ only in case, whitespace, apostrophes or Unicode form, if any."""
    level_by_key: dict[str, str] = {}
    for level in levels[:_MAX_INSPECTED_LEVELS]:
        if isinstance(level, str) and len(level) > 1:  # single letters may be case-sensitive codes
            key = "".join(unicodedata.normalize("NFKC", level).casefold().replace("’", "'").split())
            if level_by_key.setdefault(key, level) != level:
                return level_by_key[key], level
    return None


def _has_multi_select_levels(levels: Sequence[Level]) -> bool:
    are_strings = 0 < len(levels) <= _MAX_INSPECTED_LEVELS and all(isinstance(level, str) for level in levels)
    return are_strings and is_multi_select(levels)


def _recode_column(column: Column, kind: Kind, levels: tuple[Level, ...]) -> Column:
    """Return `column` coded by the fitted `levels`, matching a string with the value that it represents.

    One non-numeric cell makes a file's column text, so 2.5 or True in one file may be "2.50" or "true" in another.
    """
    categorical = column.to_categorical()
    new_levels = categorical.levels or ()
    if not set(new_levels).issubset(levels):
        new_levels = match_levels(new_levels, levels)
    return Column(column.name, kind, *recode_values(categorical.values, new_levels, levels))


def match_levels(new_levels: tuple[Level, ...], levels: tuple[Level, ...]) -> tuple[Level, ...]:
    """Return `new_levels`, with each one that is another representation of one of `levels` replaced by it."""
    fitted_levels = set(levels)
    aliases = {(_parse_level(level), isinstance(level, str)): level for level in levels}
    # Models saved by older versions may have levels that are not normalized.
    aliases |= {(_parse_level(level), False): level for level in levels if not is_normalized_level(level)}
    return tuple(
        level if level in fitted_levels else aliases.get((_parse_level(level), not isinstance(level, str)), level)
        for level in new_levels
    )


def _parse_level(level: Level) -> float | str:
    """Return a key that is equal for a value and its text representation."""
    try:
        return float(str(level))
    except ValueError:
        return str(normalize_level(level)).lower().removesuffix(" 00:00:00")
