"""The variables of an SPSS or Stata output: copied from such a file, or built from typed columns."""

import datetime as dt
import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import polars as pl

from klados.data.categories import get_declared_levels
from klados.errors import InputError
from klados.io.formats.labelled import LabelledFile, Program, find_time_format
from klados.io.formats.labelled_variable import Code, format_code
from klados.io.formats.workbooks.cells import MAX_EXACT_INTEGER
from klados.io.writing.lossless_cast import flatten_column

type Measure = Literal["nominal", "ordinal", "scale", "unknown"]

_MAX_DISPLAYED_DECIMALS = 6
_TIME_FORMATS: dict[Program, dict[str, str]] = {
    "SPSS": {"date": "SDATE10", "datetime": "DATETIME20", "duration": "TIME11"},
    "Stata": {"date": "%td", "datetime": "%tc", "duration": "%tcHH:MM:SS"},
}


class MissingRange(NamedTuple):
    lo: Code
    hi: Code


@dataclass(frozen=True)
class Variable:
    """One variable, in the terms of the program that it is written for.

    Attributes:
        cells: Floats or text, named as the variable. With `missing_letters`, objects that are floats or those letters.
        missing_ranges: SPSS's user-missing codes.
        missing_letters: Stata's extended missing values that occur or have a label.
        display_format: Such as `F8.2` or `%td`. If empty, the program's default.
    """

    cells: pl.Series
    label: str = ""
    value_labels: Mapping[Code, str] = frozendict()
    missing_ranges: Sequence[MissingRange] = ()
    missing_letters: Sequence[str] = ()
    measure: Measure = "unknown"
    display_format: str = ""
    display_width: int = 0

    @property
    def name(self) -> str:
        return self.cells.name

    @property
    def is_text(self) -> bool:
        return self.cells.dtype == pl.String

    def recode(self, convert: Callable[[Code], Code], dtype: type[pl.DataType]) -> Variable:
        """Return the variable with `convert` applied to its cells and to the codes of its labels."""
        cells = [None if cell is None else convert(cell) for cell in self.cells.to_list()]
        value_labels = {convert(code): label for code, label in self.value_labels.items()}
        return replace(self, cells=pl.Series(self.name, cells, dtype), value_labels=value_labels)

    def is_missing_code(self, code: Code) -> bool:
        return code in self.missing_letters or any(lo <= code <= hi for lo, hi in self.missing_ranges)  # type: ignore[operator]


def copy_variable(file: LabelledFile, name: str, program: Program) -> Variable:
    """Return the variable `name` of `file`. For another `program`, its times and missing codes are translated."""
    metadata, cells = file.metadata, file.cells[name]
    value_labels: Mapping[Code, str] = metadata.variable_value_labels.get(name, {})
    is_text = metadata.readstat_variable_types[name] == "string"
    codes = () if is_text else (*metadata.missing_user_values.get(name, ()), *value_labels)
    letters = sorted({code for code in codes if isinstance(code, str)})
    if letters:
        cells = [float(cell) if isinstance(cell, int) else cell for cell in cells]
    variable = Variable(
        pl.Series(name, cells, pl.String if is_text else pl.Object if letters else pl.Float64),
        metadata.column_names_to_labels[name] or "",
        value_labels,
        [MissingRange(**bounds) for bounds in metadata.missing_ranges.get(name, ())],
        letters,
        metadata.variable_measure.get(name, "unknown"),
        metadata.original_variable_types[name] or "",
        metadata.variable_display_width.get(name, 0),
    )
    if program == file.program:
        return variable
    variable = _translate_times(variable, program)
    return _translate_to_spss(variable) if program == "SPSS" else _translate_to_stata(variable)


def _translate_times(variable: Variable, program: Program) -> Variable:
    """Return a time variable in the unit and epoch of `program`, and any other without its display format."""
    if (source := find_time_format(variable.display_format)) is None:
        return replace(variable, display_format="", display_width=0)
    display_format = _TIME_FORMATS[program][source.kind]
    target = find_time_format(display_format)
    assert target is not None
    offset = 0 if source.kind == "duration" else (source.epoch - target.epoch) / dt.timedelta(microseconds=1)

    def convert_time(code: Code) -> Code:
        if isinstance(code, str) or variable.is_missing_code(code):
            return code
        return (code * source.microseconds_per_unit + offset) / target.microseconds_per_unit

    dtype = pl.Object if variable.missing_letters else pl.Float64
    return replace(variable.recode(convert_time, dtype), display_format=display_format, display_width=0)


def _translate_to_spss(variable: Variable) -> Variable:
    """Replace `.a`, `.b`, ... by user-missing codes below every value, such as −101, −102, ..."""
    if letters := variable.missing_letters:
        numbers = [
            code for code in {*variable.cells.to_list(), *variable.value_labels} if isinstance(code, float | int)
        ]
        base = 10.0 ** max(2, len(f"{abs(min([0, *numbers])):.0f}"))
        codes: dict[Code, float] = {letter: -base - 1 - string.ascii_lowercase.index(letter) for letter in letters}
        labels: dict[Code, str] = {letter: f".{letter}" for letter in letters}
        variable = replace(
            replace(variable, value_labels={**labels, **variable.value_labels}).recode(
                lambda code: codes.get(code, code), pl.Float64
            ),
            missing_letters=(),
            missing_ranges=[MissingRange(min(codes.values()), max(codes.values()))],
        )
    measure: Measure = "nominal" if variable.is_text or _has_labelled_values(variable) else "scale"
    return replace(variable, measure=measure, display_format=variable.display_format or _infer_format(variable.cells))


def _has_labelled_values(variable: Variable) -> bool:
    return bool(variable.value_labels) and set(variable.cells.drop_nulls().unique()) <= variable.value_labels.keys()


def _translate_to_stata(variable: Variable) -> Variable:
    """Replace the user-missing codes by `.a`, `.b`, ... in ascending order. A code is its own default label."""
    if variable.is_text or not variable.missing_ranges:
        return variable
    codes = sorted(filter(variable.is_missing_code, {*variable.cells.drop_nulls().unique(), *variable.value_labels}))
    if len(codes) > len(string.ascii_lowercase):
        raise InputError(
            f"Column {variable.name!r} has {len(codes):,} user-missing codes, but Stata has only .a to .z. "
            "Write a .sav instead."
        )
    letters = dict(zip(codes, string.ascii_lowercase))
    labelled = replace(variable, value_labels={code: format_code(code) for code in codes} | {**variable.value_labels})
    recoded = labelled.recode(lambda code: letters.get(code, code), pl.Object if letters else pl.Float64)
    return replace(recoded, missing_ranges=(), missing_letters=list(letters.values()))


def build_variable(values: pl.Series, label: str, program: Program) -> Variable:
    """Return a typed column as a variable. Categories become labelled codes from 1, and inexact numbers text."""
    if isinstance(values.dtype, pl.Enum):
        return _build_coded_variable(values, dict(enumerate(values.dtype.categories, 1)), label, program)
    if values.dtype == pl.Categorical:
        observed_levels = sorted(values.drop_nulls().unique().cast(pl.String))
        levels = dict.fromkeys([*(get_declared_levels(values.dtype) or ()), *observed_levels])
        return _build_coded_variable(values, dict(enumerate(levels, 1)), label, program)
    if values.dtype == pl.Boolean:
        return _build_coded_variable(values, {0: "false", 1: "true"}, label, program)
    if values.dtype.is_temporal():
        return _build_time_variable(values, label, program)
    if not (values.dtype.is_numeric() and _fits_in_floats(values)):
        return Variable(flatten_column(values).cast(pl.String), label, measure="nominal")
    numbers = values.cast(pl.Float64).fill_nan(None)
    return Variable(numbers, label, measure="scale", display_format=_infer_format(numbers) if program == "SPSS" else "")


def build_cluster_variable(labels: pl.Series, clusters: Sequence[object], program: Program) -> Variable:
    """Return `labels` as a variable. A cluster's code is its number, or else its index in `clusters`. −1 is missing."""
    title = labels.name.replace("_", " ").capitalize()
    if labels.dtype == pl.String:
        return _build_coded_variable(labels, dict(enumerate(map(str, clusters))), title, program)
    value_labels: dict[Code, str] = {cluster: f"Cluster {cluster}" for cluster in clusters if isinstance(cluster, int)}
    return replace(
        build_variable(labels.replace(-1, None), title, program), value_labels=value_labels, measure="nominal"
    )


def _build_coded_variable(values: pl.Series, levels: Mapping[Code, str], label: str, program: Program) -> Variable:
    """Return `values`, which are among `levels`, as the labelled codes of those levels."""
    codes = values.cast(pl.String).replace_strict(list(levels.values()), list(levels), return_dtype=pl.Int64)
    measure: Measure = "ordinal" if values.dtype == pl.Enum else "nominal"
    return replace(build_variable(codes, label, program), value_labels=levels, measure=measure)


def _build_time_variable(values: pl.Series, label: str, program: Program) -> Variable:
    kind = "date" if values.dtype == pl.Date else "datetime" if values.dtype == pl.Datetime else "duration"
    display_format = _TIME_FORMATS[program][kind]
    time_format = find_time_format(display_format)
    assert time_format is not None
    if kind == "duration":
        microseconds = values.cast(pl.Duration("us")).to_physical()
    else:
        microseconds = values.dt.epoch("us") + (dt.datetime(1970, 1, 1) - time_format.epoch) // dt.timedelta(
            microseconds=1
        )
    # The quotient and the remainder are converted separately, since microseconds since 1582 exceed a float's precision.
    unit = int(time_format.microseconds_per_unit)
    numbers = microseconds // unit + microseconds % unit / unit
    return Variable(numbers, label, measure="scale", display_format=display_format)


def _fits_in_floats(values: pl.Series) -> bool:
    if values.dtype.is_decimal():
        return bool((values.cast(pl.Float64).cast(pl.String).cast(values.dtype, strict=False).eq_missing(values)).all())
    return values.dtype.is_float() or bool((values.cast(pl.Float64).abs() < MAX_EXACT_INTEGER).all())


def _infer_format(numbers: pl.Series) -> str:
    """Return the SPSS format that displays `numbers` with the decimals that they have, or nothing for text."""
    if numbers.dtype == pl.String:
        return ""
    counts = range(_MAX_DISPLAYED_DECIMALS)
    decimals = next((count for count in counts if (numbers.round(count) == numbers).all()), _MAX_DISPLAYED_DECIMALS)
    width = len(f"{numbers.abs().max() or 0:.{decimals}f}") + 1  # type: ignore[str-bytes-safe]
    return f"F{min(max(width, 8), 40)}.{decimals}"
