"""The options of a reader. Each that is None is inferred from the file."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from klados.data.inference.selection import Types
from klados.data.name_patterns import expand_keys, get_matching_value
from klados.errors import InputError, create_unknown_name_error, validate_integer
from klados.io.parsing import patterns

type Code = str | float
type Codes = Code | Iterable[Code]
# Missing codes for every column, or by column. In a mapping, the key None stands for every column.
type Missing = Codes | Mapping[str, Codes] | Mapping[str | None, Codes] | None

NO_SEPARATOR = "\x1f"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "none": NO_SEPARATOR}


@dataclass(frozen=True)
class MissingCodes:
    """The codes that mark a missing value in one column.

    Attributes:
        texts: The codes as text.
        numbers: The numeric codes. They match by value, so that −9 also matches −9.0.
        includes_defaults: Whether the default markers, such as NA, are missing too.
        matched_values: The values that a reader has seen in the column and that equal a code.
    """

    texts: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
    includes_defaults: bool = True
    matched_values: set[object] = field(default_factory=set)

    @classmethod
    def from_codes(cls, codes: Iterable[Code]) -> MissingCodes:
        texts = [str(code).strip() for code in codes]
        numbers = []
        for text in texts:
            with suppress(ValueError):
                numbers.append(float(text.replace("−", "-")))
        non_nan_numbers = tuple(number for number in numbers if not math.isnan(number))
        return cls(tuple(filter(None, texts)), non_nan_numbers, "" not in texts)

    def record_matches(self, values: Iterable[object]) -> None:
        """Remember which of a column's distinct `values` are codes, so that a code with no match can be reported."""
        if self.texts:
            self.matched_values.update(value for value in values if value in self.texts or value in self.numbers)

    def mask_codes(self, values: pl.Series) -> pl.Series:
        """Return the typed `values` with null for each code."""
        if not self.texts:
            return values
        if values.dtype.is_numeric():
            # A code is rounded to the column's dtype, as its values were.
            dtype = values.dtype if values.dtype.is_float() else pl.Float64
            codes, cast_codes = self.numbers, pl.Series(self.numbers, dtype=pl.Float64).cast(dtype)
        elif values.dtype.base_type() in (pl.String, pl.Categorical, pl.Enum, pl.Date):
            codes, cast_codes = self.texts, pl.Series(self.texts, dtype=pl.String)  # type: ignore[assignment]
        else:
            return values
        for code, value in zip(codes, cast_codes):
            if (is_code := values.cast(cast_codes.dtype) == value).any():
                self.matched_values.add(code)
                values = mask_values(values, is_code)
        return values


def mask_values(values: pl.Series, is_missing: pl.Series) -> pl.Series:
    """Return `values` with null where `is_missing` is true."""
    if not is_missing.any():
        return values
    return values.zip_with(~is_missing.fill_null(False), values.clear(len(values)))


@dataclass
class ReadOptions:
    """The options of `read`, which documents them.

    Attributes:
        filter_names: Maps a file's column names to those that are required. A reader may leave the others unparsed.
    """

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    header_rows: int | None = None
    skip: int | None = None
    footer: int | None = None
    sheet: str | int | None = None
    na: Missing = None
    date_format: str | None = None
    bounds: bool = False
    transpose: bool = False
    types: Types = None
    filter_names: Callable[[Sequence[str]], Sequence[str]] = list

    def __post_init__(self) -> None:
        self.sep = _SEPARATOR_NAMES.get(self.sep or "", self.sep)
        if self.sep is not None and (len(self.sep.encode()) != 1 or self.sep in '"\r\n'):
            raise InputError(f"The separator must be one plain character, tab, space or none, not {self.sep!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        validate_integer("skip", self.skip or 0, 0)
        validate_integer("footer", self.footer or 0, 0)
        if self.header_rows is not None:
            self.header = validate_integer("header_rows", self.header_rows, 0, 100) > 0
        by_column = self.na.items() if isinstance(self.na, Mapping) else [(None, self.na)]
        code_lists = {name: _normalize_codes(codes) for name, codes in by_column}
        self._user_codes = {name: MissingCodes.from_codes(codes) for name, codes in code_lists.items()}
        shared_codes = code_lists.pop(None, [])
        self._default_codes = MissingCodes.from_codes(shared_codes)
        self._column_codes = {
            name: MissingCodes.from_codes([*shared_codes, *codes]) for name, codes in code_lists.items()
        }

    def has_declared_type(self, name: str, kind: str) -> bool:
        """Whether `types` declares the column `name` as `kind`."""
        if not self.types:
            return False
        declared_type = self.types if isinstance(self.types, str) else get_matching_value(self.types, name)
        return isinstance(declared_type, str) and declared_type.lower() == kind

    def get_missing_codes(self, names: Sequence[str]) -> dict[str, MissingCodes]:
        """Return the codes of each column in `names`. Raise InputError if `na` names another column."""
        column_codes = expand_keys(self._column_codes, names)
        for name in column_codes:
            if name not in names:
                raise create_unknown_name_error("column", name, names)
        return {name: column_codes.get(name, self._default_codes) for name in names}

    def mask_missing_codes(self, table: pl.DataFrame, names: Sequence[str] | None = None) -> pl.DataFrame:
        """Return a typed `table` with null for the missing codes. `names` lists the file's columns, if it has more."""
        if self.na is None:
            return table
        codes = self.get_missing_codes(names or table.columns)
        return pl.DataFrame([codes[column.name].mask_codes(column) for column in table])

    def list_unmatched_codes(self, column_names: Sequence[str]) -> list[str]:
        """Return a note for each code of `na` that matched no cell of the columns that were read."""
        notes = []
        for name, codes in self._user_codes.items():
            if name is not None and name not in column_names:
                continue
            searched = (
                [self._default_codes, *self._column_codes.values()] if name is None else [self._column_codes[name]]
            )
            matched = {value for column_codes in searched for value in column_codes.matched_values}
            for text in codes.texts:
                if text not in patterns.MISSING and matched.isdisjoint(
                    [text, *MissingCodes.from_codes([text]).numbers]
                ):
                    notes.append(f"The missing code {text!r} matches no cell" + (f" of {name}" if name else ""))
        return notes


def _normalize_codes(codes: Codes | None) -> list[Code]:
    if codes is None:
        return []
    return list(codes) if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]
