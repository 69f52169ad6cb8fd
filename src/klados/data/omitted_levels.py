"""Omit the levels of single rows from a saved model. A digest would not hide them, since it confirms a guess.

A placeholder keeps the code of each omitted level. It matches no value, so in new rows that level is an unseen one.
"""

import re
from dataclasses import replace

import numpy as np

from klados.data.columns import Columns, Levels
from klados.data.hashed_levels import LevelMasks, get_hashable_columns
from klados.data.schema import Schema

_PLACEHOLDER_PATTERN = re.compile(r"\(omitted level \d+\)")


def find_unique_levels(schema: Schema, columns: Columns) -> LevelMasks:
    """Return masks of the nominal levels that at most one row has, for those of `columns` that have such a level."""
    masks = {
        schema.names[index]: np.bincount(columns[index].values, minlength=level_count + 1)[1:] <= 1
        for index, level_count in get_hashable_columns(schema).items()
    }
    return {name: mask for name, mask in masks.items() if mask.any()}


def omit_levels(schema: Schema, masks: LevelMasks) -> Schema:
    """Return `schema` with the levels that `masks` selects replaced by placeholders."""
    kept_levels = [
        tuple(f"(omitted level {index})" if masks[name][index] else level for index, level in enumerate(levels))
        if levels is not None and name in masks
        else levels
        for name, levels in zip(schema.names, schema.levels)
    ]
    return replace(schema, levels=kept_levels)


def count_omitted_levels(levels: Levels) -> int:
    return sum(isinstance(level, str) and bool(_PLACEHOLDER_PATTERN.fullmatch(level)) for level in levels)
