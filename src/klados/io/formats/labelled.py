"""Read SPSS and Stata files, whose numbers may be codes with value labels."""

import datetime as dt
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

lazy import pyreadstat

from klados.data.codebook import Codebook
from klados.errors import InputError, format_list
from klados.io.contents import Contents, require_read_memory
from klados.io.formats.labelled_settings import find_weight_variable, has_characteristics, has_custom_attributes
from klados.io.formats.labelled_variable import Code, LabelledVariable, ParsedVariable, TimeFormat, format_code
from klados.io.options import ReadOptions
from klados.io.parsed_table import ParsedTable, RawTable, build_frame
from klados.runtime.jobs import Job

type Program = Literal["SPSS", "Stata"]
type _Metadata = pyreadstat.metadata_container
type _FileData = tuple[Mapping[str, Sequence[Code | None]], _Metadata]

_BYTES_PER_CELL = 100  # a Python object, in several lists
_SPSS_EPOCH, _STATA_EPOCH = dt.datetime(1582, 10, 14), dt.datetime(1960, 1, 1)
_TIME_FORMATS = {  # by a pattern for the display format
    r"([AEJS]?DATE|QYR|MOYR|WKYR)\d*": TimeFormat("date", 1e6, _SPSS_EPOCH),
    r"(DATETIME|YMDHMS)[\d.]*": TimeFormat("datetime", 1e6, _SPSS_EPOCH),
    r"[DM]?TIME[\d.]*": TimeFormat("duration", 1e6, _SPSS_EPOCH),
    r"%-?t?d.*": TimeFormat("date", 86_400e6, _STATA_EPOCH),
    r"%-?t[cC].*": TimeFormat("datetime", 1e3, _STATA_EPOCH),
}


class LabelledFile(NamedTuple):
    """The cells and the dictionary of a file, as pyreadstat returns them.

    Attributes:
        weight_name: The variable of SPSS's `WEIGHT BY` setting.
        has_attributes: Whether the file has SPSS's custom attributes, or Stata's characteristics.
    """

    program: Program
    cells: Mapping[str, Sequence[Code | None]]
    metadata: _Metadata
    weight_name: str | None
    has_attributes: bool


def read_labelled(contents: Contents, options: ReadOptions) -> ParsedTable:
    file = _load_file(contents, options)
    variables, titles = _build_variables(file)
    names = list(variables)
    codes = options.get_missing_codes(names)

    def parse_variable(name: str) -> ParsedVariable:
        return variables[name].parse_column(codes[name], options.has_declared_type(name, "numeric"))

    selected_names = options.filter_names(names)
    job = Job("Reading the columns", sum(len(variables[name].cells) for name in selected_names))
    parsed = dict(zip(selected_names, job.map(parse_variable, selected_names)))
    ambiguous = {name: column.ambiguous_labels for name, column in parsed.items() if column.ambiguous_labels}
    codebook = Codebook(
        titles=titles,
        missing_codes={name: column.missing_values for name, column in parsed.items() if column.missing_values},
        ambiguities={name: _explain_ambiguous_labels(name, ambiguous) for name in ambiguous},
        weight_columns=[file.weight_name] if file.weight_name else (),
        level_codes={name: column.level_codes for name, column in parsed.items() if column.level_codes},
    )
    notes = [
        f"Non-answers in {name}, taken as missing: {format_list(column.nonresponse_labels)}"
        for name, column in parsed.items()
        if column.nonresponse_labels
    ]
    raw_table = RawTable(
        [names], lambda: build_frame({name: variables[name].format_cells() for name in names}), labelled=file
    )
    return ParsedTable(
        build_frame({name: column.values for name, column in parsed.items()}),
        names,
        raw_table,
        codebook,
        warnings=notes,
    )


def _load_file(contents: Contents, options: ReadOptions) -> LabelledFile:
    program: Program = "SPSS" if contents.format == "spss" else "Stata"
    read_file = pyreadstat.read_sav if program == "SPSS" else pyreadstat.read_dta

    def load_data(**arguments: object) -> _FileData:
        # pyreadstat would convert declared missing dates too, and wrap durations at 24 hours.
        common_arguments = {"encoding": options.encoding, "output_format": "dict", "disable_datetime_conversion": True}
        data: _FileData = read_file(contents.open_stream(), user_missing=True, **common_arguments, **arguments)
        return data

    try:
        _require_memory(load_data)
        cells, metadata = load_data()
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"The {program} file cannot be read: {error}. Save it again, or name its --encoding."
        ) from None
    if program == "Stata":
        return LabelledFile(program, cells, metadata, None, has_characteristics(contents.data))
    numeric_names = [name for name in metadata.column_names if metadata.readstat_variable_types[name] != "string"]
    weight_name = find_weight_variable(contents.data, numeric_names)
    return LabelledFile(program, cells, metadata, weight_name, has_custom_attributes(contents.data))


def _build_variables(file: LabelledFile) -> tuple[dict[str, LabelledVariable], dict[str, str]]:
    """Return the variables by name, and their variable labels."""
    cells, metadata = file.cells, file.metadata
    variables = {
        name: LabelledVariable(
            cells[name],
            metadata.variable_value_labels.get(name, {}),
            [(bounds["lo"], bounds["hi"]) for bounds in metadata.missing_ranges.get(name, [])],
            missing_letters=metadata.missing_user_values.get(name, ()),
            is_text=metadata.readstat_variable_types[name] == "string",
            # "Scale" is only SPSS's default measure, and Stata has none, so neither says that labels are ordered.
            is_ordinal=metadata.variable_measure.get(name) == "ordinal",
            time_format=find_time_format(metadata.original_variable_types[name] or ""),
        )
        for name in metadata.column_names
    }
    titles = {name: label for name, label in metadata.column_names_to_labels.items() if label and label != name}
    return variables, titles


def _require_memory(load_data: Callable[..., _FileData]) -> None:
    """A .zsav is compressed, so the estimate comes from the header. A header may omit the row count."""
    _, metadata = load_data(metadataonly=True)
    row_count = metadata.number_rows
    if row_count is None or row_count < 0:
        row_count = load_data(usecols=metadata.column_names[:1])[1].number_rows
    widths = metadata.variable_storage_width
    require_read_memory(row_count * sum(_BYTES_PER_CELL + min(width, _BYTES_PER_CELL) for width in widths.values()))


def find_time_format(display_format: str) -> TimeFormat | None:
    return next((value for pattern, value in _TIME_FORMATS.items() if re.fullmatch(pattern, display_format)), None)


def _explain_ambiguous_labels(name: str, labels_by_column: Mapping[str, Mapping[float, str]]) -> str:
    labels = labels_by_column[name]
    code, label = next(iter(labels.items()))
    message = (
        f"Column {name!r} holds {format_code(code)}, labelled {label!r}, among its numbers. If that is missing, "
        f"give --na '{name}={','.join(map(format_code, labels))}'"
    )
    if len(labels_by_column) > 1:
        all_labels = dict.fromkeys(label for labels in labels_by_column.values() for label in labels.values())
        arguments = " ".join(f"--na={shlex.quote(label)}" for label in all_labels)
        message += f", or for all {len(labels_by_column)} such columns {arguments}"
    return f"{message} (na= in read). If it is a real value, give --na '{name}='."
