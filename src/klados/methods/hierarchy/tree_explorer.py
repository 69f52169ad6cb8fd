"""The explorer methods of `Tree`, which delegate to `klados.explorer`."""

from importlib.util import find_spec
from typing import cast

from klados.data.adapters.sources import Data
from klados.data.inference.selection import Names
from klados.errors import InputError
from klados.runtime.files import PathLike
lazy from klados.explorer.content import Explorer
lazy from klados.explorer.page import write_explorer_page
lazy from klados.explorer.widget import ExplorerWidget
lazy from klados.methods.hierarchy.tree import Tree


class TreeExplorerMixin:
    """The explorer methods of `Tree`, its only subclass."""

    def write_explorer(
        self,
        path: PathLike,
        data: Data,
        *,
        illustrative: Names = None,
        title: str | None = None,
        row_names: bool = False,
    ) -> None:
        """Write a web page in which the cut is changed by hand, and the clusters' profiles and maps follow.

        Args:
            path: An HTML file, which loads nothing else.
            data: The table that was clustered. If it has shapes, the page has their map.
            illustrative: More columns to describe, beside those that made the tree, or `"all"`.
            title: The page's heading.
            row_names: Include the rows' names, and the figures that rest on fewer than five rows.

        Examples:
            >>> students = kl.read("examples/students.csv")
            >>> kl.agglomerate(students).write_explorer("explore.html", students)
        """
        write_explorer_page(path, cast("Tree", self), data, illustrative, title, row_names)

    def show_explorer(
        self, data: Data, *, illustrative: Names = None, title: str | None = None, row_names: bool = False
    ) -> ExplorerWidget:
        """Make the page of `write_explorer` as a notebook widget. It needs the `notebook` extra.

        Args:
            data: The table that was clustered. If it has shapes, the widget has their map.
            illustrative: More columns to describe, beside those that made the tree, or `"all"`.
            title: The widget's heading.
            row_names: Include the rows' names, and the figures that rest on fewer than five rows.

        Returns:
            The widget. Its `result` is the `Cut` that it shows, and setting that updates the view.

        Examples:
            >>> students = kl.read("examples/students.csv")
            >>> tree = kl.agglomerate(students)
            >>> widget = tree.show_explorer(students)
            >>> widget.result = tree.cut(k=2)
        """
        if find_spec("anywidget") is None:
            raise InputError(
                "show_explorer needs the notebook extra. In Klados's source directory, run: pip install '.[notebook]'"
            )
        return ExplorerWidget(Explorer.from_tree(cast("Tree", self), data, illustrative, title, row_names))
