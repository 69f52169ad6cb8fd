"""The Python statements and the command that build a tree. The front end adds the cut and the names."""

from collections.abc import Mapping

import klados as kl
from klados.data.adapters.sources import Data
from klados.data.codebook import get_codebook
from klados.data.spatial.geometry import has_shapes
from klados.report.reproduction_script import Variable, build_reproduction_script, infer_fit_arguments, omit_defaults

_OPTION_NAMES = {"n_axes": "axes", "method": "ordination"}
_ITEM_SEPARATORS = {"types": "<", "na": ","}  # between the items of one column's value
_FLAGS = {"standardize": "--unscaled", "missing": "--skip-missing"}  # each has only one value besides its default


def _is_reproducible(tree: kl.Tree) -> bool:
    """Whether `agglomerate` built `tree`, rather than SciPy, or a cut that linked its islands."""
    return tree.linkage is not None and not tree.linked_island_count


def build_tree_script(cut: kl.Cut, data: Data) -> str:
    """Return the statements that assign the tree of the unnamed `cut` to `tree`."""
    if not _is_reproducible(cut.tree):
        return "# tree is the tree that was explored"
    return build_reproduction_script(cut, data).rpartition("\n")[0]


def insert_read_call(script: str, file_name: str, arguments: Mapping[str, object]) -> str:
    """Return `script` with a call of `read` instead of the comments that ask the user to define `data`."""
    keywords = [f"{name}={value!r}" for name, value in omit_defaults(kl.read, arguments).items()]
    import_statement, *statements = (line for line in script.split("\n") if not line.startswith("#"))
    return "\n".join([import_statement, f"data = kl.read({', '.join([repr(file_name), *keywords])})", *statements])


def get_placeholder_name(data: Data) -> str:
    """Return the command's name for the file of `data`, in a format that keeps its shapes or value labels."""
    if has_shapes(data):
        return "table.gpkg"
    return "table.sav" if get_codebook(data).level_codes else "table.csv"


def build_tree_command(cut: kl.Cut, data: Data) -> list[str] | None:
    """Return the words of the command without a cut, or None if an argument, such as a function, has no text."""
    if not _is_reproducible(cut.tree) or cut.tree.raster is not None:
        return None
    ordination_arguments, arguments = infer_fit_arguments(cut, data)
    arguments = omit_defaults(kl.agglomerate, {name: value for name, value in arguments.items() if name != "cut"})
    if ordination_arguments is not None:
        # The command gives its metric options to the ordination, and clusters the axes with the default ones.
        if cut.fit_parameters.metric_arguments != {"metric": "euclidean"}:
            return None
        del arguments["metric"]
        arguments |= omit_defaults(kl.ordinate, ordination_arguments)
    schema = cut.source_schema
    if schema is None:
        arguments["matrix"] = True
    elif schema.roles.missing_codes:
        arguments["na"] = {name: list(dict.fromkeys(codes)) for name, codes in schema.roles.missing_codes.items()}
    words = ["klados", "tree", get_placeholder_name(data)]
    for name, value in arguments.items():
        option = "--" + _OPTION_NAMES.get(name, name).replace("_", "-")
        if name in _FLAGS or value is True:
            words.append(_FLAGS.get(name, option))
            continue
        if (texts := _list_option_values(name, value)) is None:
            return None
        words += [word for text in texts for word in (option, text)]
    return words


def _list_option_values(name: str, value: object) -> list[str] | None:
    """Return the text for each repetition of the option `name`, or None if `value` has none."""
    if isinstance(value, Mapping):
        texts = []
        for column, item in value.items():
            if (item_texts := _list_option_values(name, item)) is None:
                return None
            texts.append(f"{column}={_ITEM_SEPARATORS.get(name, '').join(item_texts)}")
        return texts
    items = value if isinstance(value, list | tuple) else [value]
    has_text = all(isinstance(item, str | int | float) and not isinstance(item, Variable) for item in items)
    return list(map(str, items)) if has_text else None
