"""Write variables as an SPSS or Stata file, within that program's limits on names, labels and values."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyreadstat

from klados.errors import InputError, format_list
from klados.io.formats.labelled import LabelledFile, Program
from klados.io.formats.labelled_settings import set_weight_variable
from klados.io.formats.labelled_variable import Code
from klados.io.writing.variables import Variable

_MAX_STATA_INTEGER = 2_147_483_620  # of the type `long`, and of a labelled code
_MAX_STATA_LABEL_CHARACTERS = 80
_STATA_VERSION = 14  # the oldest with Unicode, whose files every later edition opens
_MAX_SPSS_FILE_LABEL_LENGTH = 64
_NOTE_WIDTH = 80  # bytes in a line of an SPSS document


class _Limits(NamedTuple):
    """What a program can hold. Lengths are in bytes of UTF-8."""

    illegal_characters: str
    reserved_names: str
    max_name_length: int
    max_label_length: int
    max_value_label_length: int
    max_text_length: int
    max_magnitude: float
    max_variable_count: int


_LIMITS: dict[Program, _Limits] = {
    "SPSS": _Limits(
        illegal_characters=r"[^\w.@#$]+|\.$",
        reserved_names="(?i)all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with",
        max_name_length=64,
        max_label_length=256,
        max_value_label_length=120,
        max_text_length=32_767,
        max_magnitude=1.79e308,
        max_variable_count=2**31 - 1,
    ),
    "Stata": _Limits(
        illegal_characters=r"\W+",
        reserved_names=r"_(all|b|coef|cons|n|N|pi|pred|rc|skip)|byte|double|float|if|in|int|long|str(L|\d+)|using|with",
        max_name_length=32,
        max_label_length=320,
        max_value_label_length=32_000,
        max_text_length=2_000_000_000,
        max_magnitude=8.98e307,
        max_variable_count=32_767,
    ),
}


@dataclass(frozen=True)
class LabelledOutput:
    """The contents of an SPSS or Stata file.

    Attributes:
        source: The input, if it is such a file. Its file label, notes and weighting are copied.
    """

    program: Program
    variables: Sequence[Variable]
    source: LabelledFile | None

    def validate(self) -> list[str]:
        """Raise InputError if the program cannot hold a value, and return notes on the metadata that it cannot hold."""
        limits = _LIMITS[self.program]
        if len(self.variables) > limits.max_variable_count:
            raise InputError(
                f"{self.program} holds {limits.max_variable_count:,} variables, not {len(self.variables):,}. "
                "Write .csv or .parquet."
            )
        for variable in self.variables:
            _check_cells(variable, self.program)
        return list(self._list_losses())

    def _list_losses(self) -> Iterator[str]:
        pairs = list(zip(self.variables, self._fit_variables()))
        losses = {
            "Renamed": [f"{old.name} to {new.name}" for old, new in pairs if old.name != new.name and old.label],
            "Variable labels shortened": [old.name for old, new in pairs if not new.label.startswith(old.label)],
            "Value labels shortened or left out": [
                old.name for old, new in pairs if old.value_labels != new.value_labels
            ],
            "Missing codes of text left out": [
                old.name for old, new in pairs if old.missing_ranges != new.missing_ranges
            ],
            "Multiple response sets left out": list(self.source.metadata.mr_sets) if self.source else [],
            "Settings left out": list(self._list_lost_settings()),
            "Notes left out": self.source.metadata.notes if self.source and self.program == "Stata" else [],
        }
        for loss, names in losses.items():
            if names:
                yield f"{loss} in the {self.program} output: {format_list(names)}"

    def _list_lost_settings(self) -> Iterator[str]:
        if self.source and self.source.weight_name and self.program == "Stata":
            yield f"WEIGHT BY {self.source.weight_name}"
        if self.source and self.source.has_attributes:
            yield "custom attributes" if self.source.program == "SPSS" else "characteristics, such as those of svyset"

    def _copy_weighting(self, path: Path) -> None:
        if self.source and self.source.weight_name and self.program == "SPSS":
            numeric_names = [variable.name for variable in self.variables if not variable.is_text]
            set_weight_variable(path, numeric_names.index(self.source.weight_name))

    def _fit_variables(self) -> list[Variable]:
        names = _make_names_legal([variable.name for variable in self.variables], self.program)
        return [_fit_variable(variable, name, self.program) for variable, name in zip(self.variables, names)]

    def write(self, path: Path, row_order: pl.Series | None) -> None:
        variables = self._fit_variables()
        if row_order is not None:
            variables = [replace(variable, cells=variable.cells.gather(row_order)) for variable in variables]
        file_label = (self.source and self.source.metadata.file_label) or ""
        try:
            if self.program == "SPSS":
                _write_sav(variables, path, file_label, self.source.metadata.notes if self.source else [])
            else:
                _write_dta(variables, path, file_label)
            if path.is_file():  # a pipe cannot be read back
                # pyreadstat ignores a failed write, but its reader raises an error if bytes are missing.
                read_file = pyreadstat.read_sav if self.program == "SPSS" else pyreadstat.read_dta
                read_file(path, usecols=[variables[-1].name], output_format="dict")
                self._copy_weighting(path)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
            raise InputError(f"{path.name} cannot be written: {error}. Write .csv or .parquet.") from None


def _check_cells(variable: Variable, program: Program) -> None:
    cells, limits = variable.cells, _LIMITS[program]
    if variable.is_text:
        is_invalid = (cells.str.len_bytes() > limits.max_text_length) | cells.str.contains("\0", literal=True)
        problem = f"text with a NUL character, or of over {limits.max_text_length:,} bytes"
    elif variable.missing_letters:
        return
    else:
        is_invalid, problem = cells.abs() > limits.max_magnitude, f"a number beyond ±{limits.max_magnitude:g}"
    if is_invalid.any():
        raise InputError(
            f"Row {is_invalid.arg_true()[0]} of column {variable.name!r} holds {problem}, which {program} cannot "
            "store. Write .csv or .parquet."
        )


def _make_names_legal(names: Sequence[str], program: Program) -> list[str]:
    """Return unique names that `program` accepts. A name that is legal already has priority over a converted one."""
    limits = _LIMITS[program]
    normalize = str.casefold if program == "SPSS" else str
    candidates = [_convert_name(name, program) for name in names]
    used_names, legal_names = set[str](), {}
    for index in sorted(range(len(names)), key=lambda index: candidates[index] != names[index]):
        for suffix in (f"_{number}" if number > 1 else "" for number in count(1)):
            name = _truncate_text(candidates[index], limits.max_name_length - len(suffix)).rstrip(".") + suffix
            if normalize(name) not in used_names:
                break
        used_names.add(normalize(name))
        legal_names[index] = name
    return [legal_names[index] for index in range(len(names))]


def _convert_name(name: str, program: Program) -> str:
    limits = _LIMITS[program]
    if re.search(limits.illegal_characters, name):
        name = re.sub(limits.illegal_characters, "_", name).strip("_")
    has_legal_start = name[:1].isalpha() or (program == "Stata" and name.startswith("_"))
    name = name if has_legal_start else f"v{name}"
    return f"{name}_" if re.fullmatch(limits.reserved_names, name) else name


def _truncate_text(text: str, byte_count: int) -> str:
    return text.encode()[:byte_count].decode(errors="ignore")


def _fit_variable(variable: Variable, name: str, program: Program) -> Variable:
    """Return `variable` as `name`, with the labels that `program` can hold. A changed name is the default label."""
    limits = _LIMITS[program]
    label = variable.label or (variable.name if name != variable.name else "")
    label = label if program == "SPSS" else label[:_MAX_STATA_LABEL_CHARACTERS]
    value_labels = {
        code: _truncate_text(text, limits.max_value_label_length)
        for code, text in variable.value_labels.items()
        if program == "SPSS" or code in variable.missing_letters or _is_stata_integer(code)
    }
    return replace(
        variable,
        cells=variable.cells.alias(name),
        label=_truncate_text(label, limits.max_label_length),
        value_labels=value_labels,
        missing_ranges=variable.missing_ranges if program == "SPSS" or not variable.missing_ranges else (),
    )


def _is_stata_integer(code: Code) -> bool:
    return not isinstance(code, str) and abs(code) <= _MAX_STATA_INTEGER and code == int(code)


def _write_sav(variables: Sequence[Variable], path: Path, file_label: str, notes: Sequence[str]) -> None:
    pyreadstat.write_sav(
        pl.DataFrame([_pad_text(variable) if variable.is_text else variable.cells for variable in variables]),
        path,
        _truncate_text(file_label, _MAX_SPSS_FILE_LABEL_LENGTH),
        [variable.label or None for variable in variables],
        row_compress=True,
        note=[line for note in notes for line in _wrap_note(note)],
        variable_value_labels={variable.name: dict(variable.value_labels) for variable in variables},
        missing_ranges={
            variable.name: [bounds._asdict() for bounds in variable.missing_ranges] for variable in variables
        },
        variable_display_width={variable.name: variable.display_width for variable in variables},
        variable_measure={variable.name: variable.measure for variable in variables},
        variable_format={variable.name: variable.display_format for variable in variables if not variable.is_text},
    )


def _pad_text(variable: Variable) -> pl.Series:
    """Return the cells with the first padded to the declared width, since pyreadstat takes the longest as the width."""
    cells, match = variable.cells.fill_null(""), re.fullmatch(r"A(\d+)", variable.display_format)
    if match is None or cells.is_empty():
        return cells
    return cells.scatter(0, cells[0] + " " * (int(match[1]) - len(cells[0].encode())))


def _wrap_note(note: str) -> list[str]:
    if len(note.encode()) <= _NOTE_WIDTH:
        return [note]
    return textwrap.wrap(note, _NOTE_WIDTH // max(len(character.encode()) for character in note))


def _write_dta(variables: Sequence[Variable], path: Path, file_label: str) -> None:
    pyreadstat.write_dta(
        pl.DataFrame(list(map(_convert_for_stata, variables))),
        path,
        file_label,
        [variable.label or None for variable in variables],
        _STATA_VERSION,
        variable_value_labels={
            variable.name: {
                code if isinstance(code, str) else int(code): label for code, label in variable.value_labels.items()
            }
            for variable in variables
        },
        missing_user_values={variable.name: list(variable.missing_letters) for variable in variables},
        variable_format={variable.name: variable.display_format for variable in variables},
    )


def _convert_for_stata(variable: Variable) -> pl.Series:
    """Return integers as the type `long`, and missing text as empty, which pyreadstat would write as "None"."""
    cells = variable.cells
    if variable.is_text or variable.missing_letters:
        return cells.fill_null("") if variable.is_text else cells
    is_integer = ((cells == cells.round()) & (cells.abs() <= _MAX_STATA_INTEGER)).all()
    return cells.cast(pl.Int32) if is_integer and not variable.display_format.startswith(("%tc", "%tC")) else cells
