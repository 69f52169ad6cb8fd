"""The script and the stylesheet of the front end, each as one text, since a page and a widget load no other file."""

import re
from graphlib import TopologicalSorter
from importlib.resources import files

_IMPORT_PATTERN = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)


def read_asset(name: str) -> str:
    return files("klados.explorer").joinpath("frontend", name).read_text("utf-8")


def link_modules(entry: str) -> str:
    """Return the module `entry` after all that it imports. They share one scope, so top-level names are unique."""
    sources: dict[str, str] = {}
    pending = {entry}
    while pending:
        sources |= {name: read_asset(name) for name in sorted(pending)}
        pending = {name for source in sources.values() for name in _IMPORT_PATTERN.findall(source)} - sources.keys()
    order = TopologicalSorter({name: _IMPORT_PATTERN.findall(source) for name, source in sources.items()})
    return "".join(_IMPORT_PATTERN.sub("", sources[name]) for name in order.static_order())


def read_stylesheet() -> str:
    """Return the report's stylesheet, followed by the explorer's."""
    return files("klados.report").joinpath("templates", "style.css").read_text("utf-8") + read_asset("explorer.css")
