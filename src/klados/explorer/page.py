"""The explorer as one HTML file, whose content security policy allows only its own script and no request."""

from base64 import b64encode
from hashlib import sha256
from html import escape
from pathlib import Path
from string import Template

from klados.core.summary import escape_control_characters
from klados.data.adapters.sources import Data
from klados.data.inference.selection import Names
from klados.errors import InputError
from klados.explorer.assets import link_modules, read_asset, read_stylesheet
from klados.explorer.content import Explorer
from klados.methods.hierarchy.tree import Tree
from klados.runtime.files import PathLike, write_atomically


def write_explorer_page(
    path: PathLike, tree: Tree, data: Data, illustrative: Names, title: str | None, row_names: bool
) -> None:
    """Implement `Tree.write_explorer`."""
    validate_page_path(path)
    with write_atomically(path) as temporary_path:
        page = render_explorer_page(Explorer.from_tree(tree, data, illustrative, title, row_names))
        temporary_path.write_text(page, "utf-8")


def validate_page_path(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The explorer is a web page. Give a name that ends in .html, not {str(path)!r}.")


def render_explorer_page(explorer: Explorer) -> str:
    script = link_modules("page.js")
    return Template(read_asset("page.html")).substitute(
        title=escape(escape_control_characters(explorer.title)),
        stylesheet=read_stylesheet(),
        content=b64encode(explorer.compress_content()).decode(),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
