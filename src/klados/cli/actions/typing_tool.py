"""`klados typing-tool`: select the few columns that recover a clustering, and write their scoring workbook."""

from functools import partial
from pathlib import Path
from typing import TypedDict, Unpack

import klados as kl
from klados.cli.actions.refitting import load_clustering
from klados.cli.command_result import get_attributes
from klados.cli.options import ColumnOptions, InputOptions, OutputOptions
from klados.cli.output_writer import OutputWriter, validate_workbook_path
from klados.cli.printout import Printout
from klados.cli.source import open_source
from klados.core.labels import Labels
from klados.errors import InputError

_JSON_FIELDS = (
    *("k", "clusters", "columns", "accuracy", "standard_error", "baseline"),
    *("curve", "by_cluster", "confusion"),
)


class TypingArguments(TypedDict):
    max_columns: int
    min_columns: int
    folds: int
    seed: int


def run_typing_tool(
    input_options: InputOptions,
    column_options: ColumnOptions,
    output_options: OutputOptions,
    by: str | None,
    model_path: Path | None,
    workbook_path: Path | None,
    respondent_count: int,
    **arguments: Unpack[TypingArguments],
) -> None:
    validate_workbook_path("-o", workbook_path)
    writer = OutputWriter(output_options, [input_options.file, *filter(None, [model_path])], workbook_path)
    labels = _resolve_labels(by, model_path)
    with open_source(input_options, column_options) as source:
        selection = source.resolve_selection(column_options)
        tool = kl.fit_typing_tool(source.require_in_memory(), labels, **selection.to_arguments(), **arguments)
    write_workbook = partial(tool.to_xlsx, respondents=respondent_count)
    title = output_options.title
    writer.add_file(workbook_path, partial(write_workbook, title=title) if title else write_workbook)
    writer.add_file(output_options.save, tool.save)
    writer.add_figure(output_options.plot, tool.plot)
    writer.write_outputs(Printout(source, [tool.schema], [tool]), lambda: get_attributes(tool, *_JSON_FIELDS))


def _resolve_labels(by: str | None, model_path: Path | None) -> Labels:
    if (by is None) == (model_path is None):
        raise InputError("Give either --by, the column of labels, or --model, a saved clustering of these rows.")
    if model_path is None:
        return by
    model = load_clustering(model_path)
    return model.cut() if isinstance(model, kl.Tree) else model
