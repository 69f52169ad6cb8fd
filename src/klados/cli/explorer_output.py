"""`klados tree --explorer`: the page of the tree, which opens at the command's cut."""

from argparse import ArgumentParser
from dataclasses import fields
from functools import partial
from pathlib import Path

import numpy as np

import klados as kl
from klados.cli.command_result import CommandResult, apply_names, describe_source, get_title, list_public_arguments
from klados.cli.options import OutputOptions
from klados.cli.source import STANDARD_INPUT_NAME, InputSource
from klados.io.options import ReadOptions
lazy from klados.explorer.content import Explorer
lazy from klados.explorer.page import render_explorer_page

# Besides `OutputOptions`, these choose the cut or an output, so the page's command replaces or omits them.
_CUT_OPTIONS = "-k", "--k", "--height", "--level", "--nodes"
_OMITTED_OPTIONS = *_CUT_OPTIONS, "-o", "--explorer", "--newick", "--support-resamples"


def write_explorer(
    path: Path,
    tree: kl.Tree,
    source: InputSource,
    read_options: ReadOptions,
    result: CommandResult,
    options: OutputOptions,
    has_chosen_cut: bool,
) -> None:
    """Write the page. Without `has_chosen_cut` or names, it opens as near to the suggested k as it can."""
    data = result.clustered_data if result.is_precomputed else source.require_in_memory()
    describer = partial(describe_source, source, result.selection, options.illustrative)
    title = get_title(source, options)
    explorer = Explorer.from_describer(tree, data, describer, title, options.row_names)
    if has_chosen_cut or options.names:
        cut = apply_names(result.partitions["cluster"], options.names)
        explorer = explorer.update(selection=explorer.find_selection(cut))
    if not result.is_precomputed and source.row_mask is None and source.name != STANDARD_INPUT_NAME:
        explorer = explorer.add_read_call(source.name, _build_read_arguments(source, read_options))
    explorer = explorer.expand_rows(source.expand_labels(np.arange(tree.rows.count)))
    path.write_text(render_explorer_page(explorer.update(command=_list_tree_arguments())), "utf-8")


def _build_read_arguments(source: InputSource, options: ReadOptions) -> dict[str, object]:
    """Return the keyword arguments with which `read` gives the data of `source`."""
    arguments = {field.name: getattr(options, field.name) for field in fields(options) if field.name != "filter_names"}
    has_all_columns = len(source.data.columns) == len(source.column_names)
    return arguments | {"types": options.types or None, "columns": None if has_all_columns else source.data.columns}


def _list_tree_arguments() -> list[str]:
    """Return the words of this command that read the table and build the tree."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument(*_OMITTED_OPTIONS, nargs="?", dest="omitted")
    parser.add_argument("--support", action="store_true")
    for field in fields(OutputOptions):
        option = "--" + field.name.replace("_", "-")
        if field.default is False:
            parser.add_argument(option, action="store_true")
        else:
            parser.add_argument(option, nargs="?")
    return parser.parse_known_args(list_public_arguments())[1]
