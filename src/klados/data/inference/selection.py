"""Decide which columns are clustered, and as which type. Every interface uses `select_columns`."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from klados.data.adapters.sources import Source
from klados.data.column import KINDS, Column
from klados.data.cover import CoverEncoding, has_presence
from klados.data.derived_columns import CheckboxEncoding, Derivation, MultiSelectEncoding, find_checkbox_columns
from klados.data.inference import keys, metadata_columns, missing_codes
from klados.data.inference.abundances import check_no_error_cells, check_not_abundances, infer_cover
from klados.data.inference.constants import find_constant_columns
from klados.data.inference.context_columns import find_context_columns
from klados.data.inference.exporters import find_exporter_columns
from klados.data.inference.metadata_columns import Candidate
from klados.data.inference.rating_scales import create_listed_scale, fit_scales, infer_scales
from klados.data.name_patterns import expand_keys, expand_names, get_matching_value, is_pattern, may_expand
from klados.data.roles import CONSTANT, IGNORED, NOT_SELECTED, SURVEY_WEIGHT, WEIGHTS, Roles
from klados.errors import InputError, format_list, resolve_option
from klados.runtime.arrays import Array
from klados.runtime.jobs import Job
from klados.runtime.reductions import reduce_rows

type Names = Hashable | Iterable[Hashable] | None
type ColumnType = str | Sequence[object] | Mapping[str, Sequence[object]] | Derivation
type Types = Mapping[Any, ColumnType] | str | None

_ROW_ROLE_REASONS = "identifier", SURVEY_WEIGHT, WEIGHTS, IGNORED
_TYPE_NAMES = {name: name for name in (*KINDS, "multiple", "rating", "cover")}
_MAX_CACHED_NAMES = 1 << 15
_ORDER_SAMPLE_SIZE = 8
_BLANK_SAMPLE_SIZE, _MIN_SAMPLE_BLANK_FRACTION = 64, 0.1  # with fewer blanks, plain numbers are not cover
_MIN_NAME_TABLE_ROWS = 20
_DECIMAL_NUMBER = re.compile(r"\s*[-+]?\d*[.,]\d+\s*")
_INTEGER = re.compile(r"\s*[-+]?[1-9]\d*\s*")


@dataclass(frozen=True)
class Selection:
    """The role of each column of a table, by index. It applies to every partition of the table.

    Attributes:
        column_indices: The columns to cluster.
        types: The declared kind, or list of ordered levels, of some of them.
        id_index: The column that identifies the rows.
        weight_index: The column of sample weights.
    """

    column_indices: Sequence[int]
    types: Mapping[int, str | Sequence[object]]
    id_index: int | None
    weight_index: int | None
    roles: Roles

    def drop_unused_columns(self) -> tuple[list[int], Selection]:
        """Return the indices of the required columns, and the equivalent selection for a table of only those."""
        required_indices = list(
            dict.fromkeys(
                index for index in (*self.column_indices, self.id_index, self.weight_index) if index is not None
            )
        )
        new_indices: dict[int | None, int] = {
            old_index: new_index for new_index, old_index in enumerate(required_indices)
        }
        types = {new_indices[index]: kind for index, kind in self.types.items()}
        selected = [new_indices[index] for index in self.column_indices]
        return required_indices, Selection(
            selected, types, new_indices.get(self.id_index), new_indices.get(self.weight_index), self.roles
        )


def select_columns(
    source: Source,
    *,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
    types: Types = None,
    weights: object = None,
    keeps_context: bool = False,
) -> Selection:
    """Apply the user's arguments, and infer the rest.

    No rule excludes a column that `columns` or `types` names exactly. The rules do apply to the matches of a pattern.
    """
    id_index, weight_index = _resolve_id_and_weights(source, id, weights)
    all_indices, requested = range(len(source.names)), resolve_indices(source, columns)
    excluded = _collect_user_exclusions(source, ignore, id_index, weight_index)
    selected = _exclude_indices(all_indices if columns is None else requested, excluded)

    declared_types = {} if isinstance(types, str) else _resolve_types(source, types or {})
    applies_rules, exempt_indices = source.has_column_names and id is not False, set()
    if applies_rules:
        names = [*normalize_names(columns), *(() if isinstance(types, str) else types or ())]
        exact_names = [name for name in names if not is_pattern(name, source.index_by_name)]
        exempt_indices = {*resolve_indices(source, exact_names), *excluded}
        reasons = _find_metadata_columns(source, selected, exempt_indices)
        if remaining := _exclude_indices(selected, reasons):  # otherwise the rules would leave no column
            selected, excluded = remaining, excluded | reasons
            id_index = _find_id_column(source, reasons) if id_index is None else id_index
        else:
            _reject_table_of_names(source, selected, reasons)
    if not selected:
        raise InputError("No column is left to cluster. Choose some with `columns`, or ignore fewer.")
    if isinstance(types, str):
        declared_types = _resolve_types(source, {source.names[index]: types for index in selected})

    declared_types |= _infer_scored_columns(source, _exclude_indices(selected, declared_types))
    if applies_rules:
        exempt_indices |= _find_present_species(source, selected, declared_types)
        selected, reasons = _exclude_constant_columns(source, selected, exempt_indices)
        excluded |= reasons
        if not keeps_context:
            selected, reasons = _exclude_context_columns(source, selected, exempt_indices)
            excluded |= reasons
    _reject_ambiguous_columns(source, selected if weight_index is None else [*selected, weight_index], declared_types)
    derivations = _infer_untyped_columns(source, _exclude_indices(selected, declared_types))
    kinds, declared_derivations = _split_declared_types(source, selected, declared_types)
    if columns is not None:
        # Of the columns that were not requested, a summary lists only those that could name or weight the rows.
        listed = {index for index, reason in excluded.items() if reason in _ROW_ROLE_REASONS}
        excluded |= dict.fromkeys(_exclude_indices(all_indices, {*requested, *listed}), NOT_SELECTED)
    roles = _build_roles(source, selected, excluded, derivations | declared_derivations)
    check_no_error_cells(roles.select_derivations(CoverEncoding), source.codebook.error_columns)
    return Selection(selected, kinds, id_index, weight_index, roles)


def _resolve_id_and_weights(source: Source, id: Hashable | None, weights: object) -> tuple[int | None, int | None]:
    """Return the index of the column that each argument names, or None if it names no column."""
    id_index = None if id is None or id is False else source.find_column_index(id)
    return id_index, source.find_column_index(weights) if isinstance(weights, str | int) else None


def _collect_user_exclusions(
    source: Source, ignore: Names, id_index: int | None, weight_index: int | None
) -> dict[int, str]:
    """Return the reason for each column that the user's arguments exclude."""
    roles = (id_index, "identifier"), (weight_index, WEIGHTS)
    ignored = dict.fromkeys(resolve_indices(source, ignore), IGNORED)
    return ignored | {index: reason for index, reason in roles if index is not None}


def _split_declared_types(
    source: Source, selected: Sequence[int], declared_types: Mapping[int, ColumnType]
) -> tuple[dict[int, str | Sequence[object]], dict[Hashable, Derivation]]:
    """Return the plain kinds of the `selected` columns by index, and their derivations by name."""
    kinds: dict[int, str | Sequence[object]] = {}
    derivations: dict[Hashable, Derivation] = {}
    if not declared_types:
        return kinds, derivations
    scored_columns: dict[str, list[Column]] = {"rating": [], "cover": []}
    for index in selected:
        kind = declared_types.get(index)
        if kind == "multiple":
            derivations[source.names[index]] = MultiSelectEncoding.from_column(source.get_column(index))
        elif isinstance(kind, Derivation):
            derivations[source.names[index]] = kind
        elif kind in ("rating", "cover"):
            scored_columns[str(kind)].append(source.get_column(index))
        elif isinstance(kind, Sequence):
            kinds[index] = kind
    cover = CoverEncoding.from_columns(scored_columns["cover"])
    derivations |= {column.name: cover for column in scored_columns["cover"]}
    return kinds, derivations | fit_scales(scored_columns["rating"], source.codebook)


def _build_roles(
    source: Source, selected: Sequence[int], excluded: Mapping[int, str], derivations: dict[Hashable, Derivation]
) -> Roles:
    titles, missing = source.codebook.titles, source.codebook.missing_codes
    names = [source.names[index] for index in selected] if titles or missing else []
    return Roles(
        {source.names[index]: excluded[index] for index in sorted(excluded)}
        | dict.fromkeys(source.geometry_names, "geometry"),
        derivations,
        {name: titles[name] for name in names if name in titles},
        {name: missing[name] for name in names if name in missing},
    )


def check_ambiguous_columns(source: Source, types: Types, is_explicit: bool) -> None:
    """Raise InputError for a column of ambiguous type. Unless `is_explicit`, skip those that the rules exclude."""
    indices = [index for index, name in enumerate(source.names) if name in source.codebook.ambiguities]
    if not is_explicit:
        exporter_names = find_exporter_columns(source.names)
        indices = [index for index in indices if source.names[index] not in exporter_names]
        indices = [index for index in indices if not _find_exclusion_reason(Candidate(source, index), is_selected=True)]
    declared_types = dict.fromkeys(source.names, types) if isinstance(types, str) else types or {}
    kinds = {index: get_matching_value(declared_types, source.names[index]) for index in indices}
    resolved_types = {index: kind for index, kind in kinds.items() if kind is not None}
    if len(resolved_types) < len(indices):
        supported_indices = [index for index in range(len(source.names)) if not source.is_unsupported(index)]
        resolved_types = _infer_scored_columns(source, supported_indices) | resolved_types
    _reject_ambiguous_columns(source, indices, resolved_types)


def normalize_names(names: Names) -> list[Any]:
    """Return one name, an iterable of names or None as a list."""
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def resolve_indices(source: Source, names: Names) -> list[int]:
    if not (patterns := normalize_names(names)):
        return []
    if any(map(may_expand, patterns)):
        patterns = expand_names(patterns, source.index_by_name)
    return list(dict.fromkeys(map(source.find_column_index, patterns)))


def _exclude_indices(indices: Sequence[int], excluded: Mapping[int, object] | set[int]) -> Sequence[int]:
    """If `excluded` is empty, a range stays a range, so that an array's columns need not be copied."""
    return [index for index in indices if index not in excluded] if excluded else indices


def _resolve_types(source: Source, types: Mapping[Any, ColumnType]) -> dict[int, ColumnType]:
    def validate_type(kind: ColumnType) -> ColumnType:
        if isinstance(kind, str):
            return resolve_option("column type", kind, _TYPE_NAMES)
        if isinstance(kind, Mapping):
            if list(kind) != ["rating"]:
                raise InputError(
                    f"A mapping in types lists a scale, as in {{'rating': ['low', 'high']}}, not {kind!r}."
                )
            return create_listed_scale(list(kind["rating"]))
        return kind if isinstance(kind, Derivation) else list(kind)

    if not isinstance(types, Mapping):
        raise InputError(
            "types must map columns to kinds, as in {'region': 'nominal'}, or be one kind for all, "
            f"not a value of type {type(types).__name__}."
        )
    types = expand_keys(types, source.index_by_name) if types else types
    return {source.find_column_index(name): validate_type(kind) for name, kind in types.items()}


def _find_metadata_columns(source: Source, selected: Sequence[int], exempt_indices: set[int]) -> dict[int, str]:
    """Return the reason for each column that the rules exclude, or that could identify the rows."""
    block = source.get_block(selected) if len(selected) > 2 else None
    # A block holds only numbers, which can be metadata only by their name, their position or their order.
    suspects = (
        {*selected} if block is None else {selected[index] for index in _find_empty_or_increasing_columns(block.values)}
    )
    reasons = _apply_metadata_rules(source, selected, suspects | {0}, exempt_indices)
    if len(selected) > 1 and 0 in selected and 0 not in reasons and 0 not in exempt_indices:
        metadata_columns.check_unambiguous(Candidate(source, 0))
    return reasons


def _apply_metadata_rules(
    source: Source, selected: Sequence[int], suspects: set[int], exempt_indices: set[int]
) -> dict[int, str]:
    """Values are inspected only for `suspects`, and for columns with a name that suggests metadata."""
    exporter_names = find_exporter_columns(source.names)
    reasons = {}
    for index, name in enumerate(source.names):
        if index in exempt_indices:
            continue
        if name in source.codebook.index_columns:
            reasons[index] = "identifier"
        elif name in exporter_names:
            reasons[index] = "identifier" if keys.is_id_name(name) else f"added by {exporter_names[name]}"
        elif index in suspects or _has_metadata_name(name) or name in source.codebook.titles:
            reason = _find_exclusion_reason(Candidate(source, index), is_selected=index in selected)
            reasons |= {index: reason} if reason else {}
    return reasons


def _find_empty_or_increasing_columns(block: Array) -> list[int]:
    head = block[:_ORDER_SAMPLE_SIZE]
    return np.flatnonzero(
        np.isnan(head[0]) | ((head[1:] > head[:-1]).all(axis=0) & (len(head) == _ORDER_SAMPLE_SIZE))
    ).tolist()


@lru_cache(maxsize=_MAX_CACHED_NAMES, typed=True)  # refits and descriptions select from the same table again
def _has_metadata_name(name: Hashable) -> bool:
    return keys.is_code_name(name) or keys.has_weak_key_name(name) or metadata_columns.has_weight_name(name)


def _find_exclusion_reason(column: Candidate, is_selected: bool) -> str | None:
    if not is_selected and column.source.is_unsupported(column.position):
        return None
    rule = next((rule for rule in metadata_columns.RULES if rule.predicate(column)), None)
    if rule is None:
        return None
    if not rule.overrides_ambiguity:
        if column.name in column.source.codebook.ambiguities:
            return None
        if is_selected:
            _reject_numbers_as_text(column)
    return rule.reason


def _reject_numbers_as_text(column: Candidate) -> None:
    """Raise InputError for quantities stored as text, which are all distinct but are not names."""
    if column.has_majority_match(_DECIMAL_NUMBER) or column.has_majority_match(_INTEGER):
        column.head.as_kind("numeric")  # raises an error that names the invalid cell, if there is one
    if column.has_majority_match(_DECIMAL_NUMBER):
        raise InputError(
            f"The {column.head.title} holds numbers as text. Take it as numbers with "
            f"types={{{column.name!r}: 'numeric'}}, or leave it out."
        )


def _find_present_species(source: Source, selected: Sequence[int], types: Mapping[int, ColumnType]) -> set[int]:
    """Return the cover columns with a presence. Even one value, beside blanks or in every row, counts in a profile."""
    indices = (
        [index for index in selected if types.get(index) == "cover" or isinstance(types.get(index), CoverEncoding)]
        if types
        else []
    )
    return {index for index in indices if has_presence(source.get_column(index))}


def _exclude_constant_columns(
    source: Source, selected: Sequence[int], exempt_indices: set[int]
) -> tuple[Sequence[int], dict[int, str]]:
    """Return the remaining indices, and the reason for each constant column. If all are constant, all remain."""
    constant_indices = [] if exempt_indices.issuperset(selected) else find_constant_columns(source, selected)
    reasons = {index: CONSTANT for index in constant_indices if index not in exempt_indices}
    return (_exclude_indices(selected, reasons), reasons) if len(reasons) < len(selected) else (selected, {})


def _exclude_context_columns(
    source: Source, selected: Sequence[int], exempt_indices: set[int]
) -> tuple[Sequence[int], dict[int, str]]:
    """Return the remaining indices, and the reason for each year or location."""
    reasons = find_context_columns(source, selected)
    reasons = {index: reason for index, reason in reasons.items() if index not in exempt_indices}
    return _exclude_indices(selected, reasons), reasons


def _reject_table_of_names(source: Source, selected: Sequence[int], reasons: Mapping[int, str]) -> None:
    """Raise InputError if the rules exclude all `selected` columns and several are names, which no two rows share."""
    name_indices = [index for index in selected if reasons[index] == "identifier" and Candidate(source, index).texts]
    if len(name_indices) > 1 and source.row_count >= _MIN_NAME_TABLE_ROWS:
        raise InputError(
            f"No column is left to cluster, since these only identify the rows: "
            f"{format_list(source.names[index] for index in selected)}. "
            "Check that it is the right table or sheet, or name the columns to use with `columns`."
        )


def _find_id_column(source: Source, reasons: Mapping[int, str]) -> int | None:
    """Return the first identifier that is column 0, an index, or named like an id. Others may hold personal data."""
    for index, reason in reasons.items():
        name = source.names[index]
        if reason == "identifier" and (index == 0 or keys.is_id_name(name) or name in source.codebook.index_columns):
            return index
    return None


def _reject_ambiguous_columns(
    source: Source, used_indices: Sequence[int], declared_types: Mapping[int, ColumnType]
) -> None:
    """An ambiguous column is stored as text, which is an error unless `declared_types` gives it a non-numeric type."""
    if ambiguities := source.codebook.ambiguities:
        for index in used_indices:
            if source.names[index] in ambiguities and declared_types.get(index, "numeric") == "numeric":
                raise InputError(ambiguities[source.names[index]])


def _infer_scored_columns(source: Source, untyped_indices: Sequence[int]) -> dict[int, ColumnType]:
    """Return the derivations of the columns that are ratings or cover, by their labels or their blanks."""
    if not (source.has_column_names and untyped_indices):
        return {}
    block = None if source.codebook.level_codes else source.get_block(untyped_indices)
    if block is not None and not np.isnan(block.values[:_BLANK_SAMPLE_SIZE]).mean() > _MIN_SAMPLE_BLANK_FRACTION:
        return {}
    columns = Job("Encoding columns", source.row_count * len(untyped_indices)).map(source.get_column, untyped_indices)
    derivations: dict[Hashable, Derivation] = {**infer_scales(columns, source.codebook), **infer_cover(columns)}
    return {source.find_column_index(name): derivation for name, derivation in derivations.items()}


def _infer_untyped_columns(source: Source, untyped_indices: Sequence[int]) -> dict[Hashable, Derivation]:
    """Raise InputError for undeclared missing codes, and return the derivations of the checkbox columns."""
    codes = missing_codes.CODES if source.has_column_names else missing_codes.FILL_VALUES
    if not (columns := _load_columns_to_check(source, untyped_indices, codes)):
        return {}
    missing_codes.check_undeclared_codes(columns, codes, source=source)
    columns = [column for column in columns if column.name not in source.codebook.error_columns]
    checkboxes = find_checkbox_columns(columns) if source.has_column_names else []
    check_not_abundances(columns, checkboxes)
    return {checkbox.name: CheckboxEncoding() for checkbox in checkboxes}


def _load_columns_to_check(source: Source, untyped_indices: Sequence[int], codes: frozenset[float]) -> list[Column]:
    """Return the untyped columns. Of a numeric block, return only those with a NaN or a code at an extreme."""
    block = source.get_block(untyped_indices) if untyped_indices else None
    if block is None:
        return Job("Encoding columns", source.row_count * len(untyped_indices)).map(source.get_column, untyped_indices)
    values = block.values
    if not source.has_column_names and (
        values.dtype.kind in "bu" or values.itemsize == 1 or block.value_range[0] > max(codes)
    ):
        return []
    codes = codes | missing_codes.SCALE_CODES if source.has_column_names else codes
    extremes = zip(untyped_indices, reduce_rows(np.minimum, values).tolist(), reduce_rows(np.maximum, values).tolist())
    return [source.get_column(index) for index, low, high in extremes if low != low or low in codes or high in codes]
