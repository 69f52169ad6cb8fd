"""Detect the aggregates in a table of countries, such as "World" and "High income".

They are often rates, and their members are not adjacent rows, so `subtotals` cannot find them by their values.
"""

from collections.abc import Iterable

import polars as pl

_MIN_KNOWN_COUNTRY_COUNT = 3
_KNOWN_COUNTRIES = "Brazil", "Canada", "China", "France", "Germany", "India", "Italy", "Japan", "Kenya", "Mexico"
_GROUP_NAME = (
    r"(?i)\b(world|africa|americas?|asia|australasia|caribbean|euro|europe|european|middle east|oceania|pacific"
    r"|countries|(arab|small) states|income|developing|development|dividend|fragile|not classified|ibrd|ida|oecd|sdi)\b"
)
_COUNTRY_NAME = (  # these match `_GROUP_NAME`
    r"(?i)^\s*(the )?((republic of )?(south|s\.) africa|united states of america|caribbean netherlands)\b"
)


def find_country_groups(label_columns: Iterable[pl.Series]) -> pl.Series | None:
    """Return a mask of the aggregate rows, or None unless one of `label_columns` lists countries and "World"."""
    for labels in label_columns:
        if labels.dtype == pl.String and _has_world_among_countries(labels):
            return (labels.str.contains(_GROUP_NAME) & ~labels.str.contains(_COUNTRY_NAME)).fill_null(False)
    return None


def _has_world_among_countries(labels: pl.Series) -> bool:
    return "World" in labels and sum(country in labels for country in _KNOWN_COUNTRIES) >= _MIN_KNOWN_COUNTRY_COUNT
