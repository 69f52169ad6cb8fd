"""The explorer as a notebook widget. Importing this module requires the notebook extra."""

from collections.abc import Mapping
from typing import cast

from anywidget import AnyWidget
from traitlets import Bytes, Dict, Instance, Unicode, observe, validate

from klados.core.partition import Partition
from klados.explorer.assets import link_modules, read_stylesheet
from klados.explorer.content import Explorer, Selection


class ExplorerWidget(AnyWidget):
    """The widget of `Tree.show_explorer`.

    Attributes:
        result: The `Cut` that the view shows, with its names. Setting it updates the view, and `observe` follows it.
    """

    _esm = link_modules("widget.js")
    _stylesheet = Unicode(read_stylesheet()).tag(sync=True)  # not `_css`, which would style the whole notebook
    _content = Bytes().tag(sync=True)
    _selection = Dict().tag(sync=True)
    result = Instance(Partition)

    def __init__(self, explorer: Explorer) -> None:
        self._explorer = explorer
        super().__init__(_content=explorer.compress_content())
        self.result = explorer.build_result(cast(Selection, explorer.content["selection"]))

    def __repr__(self) -> str:
        return f"ExplorerWidget(k={self.result.k})"  # the default would print the content

    @validate("result")
    def _validate_result(self, proposal: Mapping[str, Partition]) -> Partition:
        self._result_selection = self._explorer.find_selection(proposal["value"])
        return proposal["value"]

    @observe("result")
    def _show_result(self, _: object) -> None:
        self._selection = dict(self._result_selection)

    @observe("_selection")
    def _rebuild_result(self, _: object) -> None:
        if self._selection != self._result_selection:
            self.result = self._explorer.build_result(cast(Selection, self._selection))
