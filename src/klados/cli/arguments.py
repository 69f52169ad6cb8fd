"""Parse the text of options into arguments for the public functions."""

import re
from collections.abc import Collection, Hashable, Iterable, Sequence

from klados.data.inference.selection import ColumnType
from klados.errors import InputError, format_list

# Matches a list of codes such as 98,99, but not one number with a decimal comma (-999,0) or a digit group (9,999).
_CODE_LIST = re.compile(r"(?!-?\d{1,2},\d{3}$)-?[1-9]\d*(,-?[1-9]\d*)+")
_LISTED_SCALE = re.compile(r"rating:\s*(?:(-?\d{1,3})\.\.(-?\d{1,3})|(?P<labels>.*<.*))")
_MAX_K = 1000


def parse_names(items: Iterable[str] | None, columns: Collection[str]) -> list[str] | None:
    """Split each of `items` at its commas, unless it is itself a name in `columns`."""
    if items is None:
        return None
    return [name.strip() for item in items for name in ([item] if item in columns else item.split(","))]


def parse_pairs(items: Iterable[str] | None, option: str) -> dict[str, str]:
    """Parse `COLUMN=VALUE`, repeated or joined by commas."""
    values: dict[str, str] = {}
    for item in items or ():
        separator = "=" if "=" in item else ":"
        if separator not in item:
            raise InputError(f"{option} takes COLUMN=VALUE, not {item!r}.")
        has_several_pairs = item.count(separator) > 1 and "," in item
        pairs = (
            re.findall(f"(.*?){separator}([^,{separator}]*)(?:,|$)", item)
            if has_several_pairs
            else [item.rsplit(separator, 1)]
        )
        values |= {name.strip(): value.strip() for name, value in pairs}
    return values


def parse_types(items: Iterable[str] | None, columns: Collection[str] | None = None) -> dict[str, ColumnType]:
    """Parse `--types`. A type with no column gets the pattern `*`, which any other entry overrides.

    `a,b=numeric` applies to `a` and `b`, unless `a,b` is in `columns`. If `columns` is None, it applies to all three.
    """
    items = list(items or ())
    defaults = [item for item in items if "=" not in item and (":" not in item or _LISTED_SCALE.fullmatch(item))]
    pairs = parse_pairs([item for item in items if item not in defaults], "--types")
    return ({"*": _parse_type(defaults[-1])} if defaults else {}) | {
        name: _parse_type(kind)
        for names, kind in pairs.items()
        for name in [*(parse_names([names], columns or ()) or ()), *([names] if columns is None else [])]
    }


def _parse_type(text: str) -> ColumnType:
    """Parse the name of a type, ordered levels as in `low<high`, or a scale as in `rating:0..10` or `rating:no<yes`."""
    if match := _LISTED_SCALE.fullmatch(text):
        return {
            "rating": _split_levels(match["labels"]) if match["labels"] else range(int(match[1]), int(match[2]) + 1)
        }
    return _split_levels(text) if "<" in text else text


def _split_levels(text: str) -> list[str]:
    return [level.strip() for level in text.split("<")]


def parse_excluded_levels(items: Iterable[str] | None) -> dict[str, list[str]] | None:
    """Parse `--exclude COLUMN=LEVEL` into levels by column. A level may contain commas, so items are not split."""
    levels: dict[str, list[str]] = {}
    for item in items or ():
        name, equals, level = item.partition("=")
        if not equals:
            raise InputError(f"--exclude takes COLUMN=LEVEL, not {item!r}.")
        levels.setdefault(name.strip(), []).append(level.strip())
    return levels or None


def parse_annotation_colors(items: Iterable[str] | None) -> dict[Hashable, str | list[str] | dict[str, str]]:
    """Parse `--annotation-colors`: `NAME=LEVEL:COLOR,…`, `NAME=COLOR,…` or `NAME=COLORMAP`."""
    colors: dict[Hashable, str | list[str] | dict[str, str]] = {}
    for item in items or ():
        name, equals, text = (part.strip() for part in item.partition("="))
        if not equals:
            raise InputError(f"--annotation-colors takes NAME=LEVEL:COLOR,… or NAME=COLORMAP, not {item!r}.")
        # A level may contain commas and colons, and a colour such as tab:red has a colon of its own.
        if pairs := re.findall(r"(.+?)(?<!\btab):((?:tab:)?[^:,]+)(?:,|$)", text):
            colors[name] = {level.strip(): color.strip() for level, color in pairs}
        else:
            colors[name] = [color.strip() for color in text.split(",")] if "," in text else text
    return colors


def parse_column_weights(items: Iterable[str] | None) -> dict[str, float] | None:
    pairs = parse_pairs(items, "--column-weights")
    try:
        return {name: float(value) for name, value in pairs.items()} or None
    except ValueError:
        raise InputError(f"--column-weights takes numbers, not {format_list(list(pairs.values()))}.") from None


def parse_gamma(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def parse_transforms(items: Sequence[str] | None) -> str | dict[str, str]:
    """Parse `--transforms`: one name for all columns, or `COLUMN=NAME` pairs."""
    if not items:
        return "auto"
    return items[0] if len(items) == 1 and "=" not in items[0] else parse_pairs(items, "--transforms")


def parse_missing_codes(items: Iterable[str] | None) -> dict[str | None, list[str]] | None:
    """Parse `--na` into codes by column, as in `trust=98,99`. The key None holds the codes for all columns."""
    codes: dict[str | None, list[str]] = {}
    for item in items or ():
        name, _, code_list = item.rpartition("=")
        if name and not name.endswith(("<", ">")):
            codes.setdefault(name.strip(), []).extend(code.strip("'\"") for code in code_list.split(","))
        else:
            codes.setdefault(None, []).extend(item.split(",") if _CODE_LIST.fullmatch(item) else [item])
    return codes or None


def parse_k_values(text: str) -> list[int]:
    """Parse `--ks`, a list of integers and inclusive ranges such as `2-6,8`."""
    if not re.fullmatch(r"\d+(-\d+)?(,\d+(-\d+)?)*", text := text.replace(" ", "")):
        raise InputError(f"--ks takes numbers and ranges, as in 2-6,8, not {text!r}.")
    ranges = [[int(bound) for bound in part.split("-")] for part in text.split(",")]
    if (largest_k := max(map(max, ranges))) > _MAX_K:
        raise InputError(f"--ks goes up to {_MAX_K:,}, not {largest_k:,}. Give smaller numbers.")
    return [k for bounds in ranges for k in range(min(bounds), max(bounds) + 1)]


def parse_node_ids(text: str | None) -> list[int] | None:
    """Parse `--nodes`, a list of integers."""
    try:
        return None if text is None else list(map(int, text.split(",")))
    except ValueError:
        raise InputError(f"--nodes takes node ids, as in 61,66,67, not {text!r}.") from None
