"""Replace levels by digests, so that a saved model can match a level in new rows without storing its text."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from hashlib import sha256

from klados.data.schema import Schema
from klados.data.table import Table
from klados.runtime.arrays import Array

type LevelMasks = Mapping[Hashable, Array]  # for each column name, a boolean for each level

_PREFIX = "sha256:"
_DIGEST_LENGTH = 12
_MAX_FLAG_LEVELS = 2


def hash_levels(schema: Schema, masks: LevelMasks) -> Schema:
    """Return `schema` with the levels that `masks` selects replaced by their digests."""
    hashed_levels = [
        tuple(_compute_digest(name, level) if is_masked else level for level, is_masked in zip(fitted, masks[name]))
        if fitted is not None and name in masks
        else fitted
        for name, fitted in zip(schema.names, schema.levels)
    ]
    return replace(schema, levels=hashed_levels)


def get_hashable_columns(schema: Schema) -> dict[int, int]:
    """Return the level count by column index, for the nominal columns other than flags."""
    return {
        index: len(levels)
        for index, (kind, levels) in enumerate(zip(schema.kinds, schema.levels))
        if kind == "nominal" and levels is not None and len(levels) > _MAX_FLAG_LEVELS
    }


def resolve_digests(schema: Schema, table: Table) -> Table:
    """Return `table`, which `schema` has conformed, with each hashed level under its fitted code."""
    resolved_levels = list(schema.levels)
    for index, (name, fitted, current) in enumerate(zip(schema.names, schema.levels, table.columns.levels)):
        if fitted and current and len(current) > len(fitted) and any(map(_is_digest, fitted)):
            unseen_levels = current[len(fitted) :]
            level_by_digest: dict[Hashable, Hashable] = {_compute_digest(name, level): level for level in unseen_levels}
            resolved_levels[index] = tuple(level_by_digest.get(level, level) for level in fitted)
    if resolved_levels == list(schema.levels):
        return table
    return replace(schema, levels=resolved_levels).recode(table)


def _is_digest(level: object) -> bool:
    return isinstance(level, str) and level.startswith(_PREFIX) and len(level) == len(_PREFIX) + _DIGEST_LENGTH


def _compute_digest(column_name: Hashable, level: object) -> str:
    if _is_digest(level):  # a loaded model is being saved again
        return str(level)
    if isinstance(level, float) and level.is_integer():  # a missing value turns a column of integers into floats
        level = int(level)
    text = repr((str(column_name), level if isinstance(level, str) else f"\0{level}"))
    return _PREFIX + sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]
