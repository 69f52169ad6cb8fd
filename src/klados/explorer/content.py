"""`Explorer`: the top of a tree with the content that the front end receives, as `frontend/types.d.ts` declares it."""

import gzip
import json
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, TypedDict, cast

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from klados.core.disclosure import MIN_GROUP_SIZE
from klados.core.dissimilarity import Dissimilarity
from klados.core.partition import Partition
from klados.core.summary import escape_control_characters
from klados.data.adapters.sources import Data
from klados.data.adapters.sparse import is_sparse
from klados.data.inference.selection import Names
from klados.errors import InputError, format_count
from klados.evaluation.describe import describe
from klados.explorer.factor_map import build_factor_map
from klados.explorer.profiles import Describer, build_profiles
from klados.explorer.reproduction import build_tree_command, build_tree_script, get_placeholder_name, insert_read_call
from klados.explorer.shapes import build_choropleth
from klados.explorer.top import TreeTop
from klados.methods.hierarchy.tree import Tree
from klados.plot.style import PALETTE
from klados.report.findings import has_row_labels
from klados.runtime.arrays import Array

_LUMA_WEIGHTS, _MIN_DARK_SCHEME_LUMA = (0.299, 0.587, 0.114), 0.44


class Selection(TypedDict):
    """A cut: the index of each cluster's node, and its name, or None for one that only has its number."""

    nodes: list[int]
    names: list[str | None]


class Explorer(NamedTuple):
    top: TreeTop
    title: str
    content: dict[str, object]

    @classmethod
    def from_tree(cls, tree: Tree, data: Data, illustrative: Names, title: str | None, row_names: bool) -> Explorer:
        """Return the explorer that `Tree.write_explorer` documents."""
        describer = partial(describe, data, illustrative=illustrative)
        explorer = cls.from_describer(tree, data, describer, title or "Clusters", row_names)
        command = build_tree_command(explorer.top.tip_cut, data)
        return explorer.update(command=command, placeholderName=command and get_placeholder_name(data))

    @classmethod
    def from_describer(cls, tree: Tree, data: Data, describer: Describer, title: str, row_names: bool) -> Explorer:
        """Return an explorer without a command, which opens at the suggested k."""
        top = TreeTop.from_tree(tree, 2 if row_names else MIN_GROUP_SIZE)
        has_columns = has_row_labels(top.tip_cut) and not (isinstance(data, Dissimilarity) or is_sparse(data))
        if isinstance(data, Dissimilarity) and len(data) != tree.rows.count:
            raise InputError(f"data has {len(data):,} rows, and the tree {tree.rows.count:,}. Pass what was clustered.")
        profiles = build_profiles(top, describer if has_columns else None, tree.get_coverage().weights, row_names)
        suggested_k = tree.suggest_k()
        content: dict[str, object] = {
            "title": escape_control_characters(title),
            "subtitle": _format_subtitle(tree),
            "palette": [f"light-dark({color}, {_lighten_color(color)})" for color in PALETTE],
            "isWeighted": tree.fit_parameters.is_weighted,
            "ids": top.ids.tolist(),
            "sizes": top.sizes.tolist(),
            "children": top.children,
            "heights": top.heights.tolist(),
            "minK": tree.islands,
            "maxK": top.max_k,
            "suggestedK": suggested_k,
            "isSuggestionClear": tree.suggestion.is_clear,
            "selection": Selection(nodes=top.list_level_nodes(k := min(suggested_k, top.max_k)), names=[None] * k),
            "lines": profiles.lines,
            "profiles": profiles.by_node,
            "notes": profiles.notes,
            "factorMap": build_factor_map(top, data, profiles.disclosure, row_names),
            "choropleth": build_choropleth(top, data, profiles.disclosure),
            "rowTips": top.row_tips.tolist(),
            "rowNames": list(map(str, tree.names)) if row_names and tree.names is not None else None,
            "script": build_tree_script(top.tip_cut, data),
            "command": None,
            "placeholderName": None,
        }
        return cls(top, title, content)

    def update(self, **fields: object) -> Explorer:
        return self._replace(content=self.content | fields)

    def add_read_call(self, file_name: str, arguments: Mapping[str, object]) -> Explorer:
        """Make the script read `data` from `file_name`, with the keyword `arguments` of `read`."""
        return self.update(script=insert_read_call(str(self.content["script"]), file_name, arguments))

    def expand_rows(self, positions: Array) -> Explorer:
        """Number the rows as in a larger table. `positions` has each one's index in the tree's input, or −1."""
        names = cast("list[str] | None", self.content["rowNames"])
        return self.update(
            rowTips=np.append(self.top.row_tips, -1)[positions].tolist(),
            rowNames=names and np.array([*names, ""], object)[positions].tolist(),
        )

    def find_selection(self, result: Partition) -> Selection:
        """Return the selection that shows `result`. Raise InputError if the top has none."""
        names = [None if name == str(cluster) else name for cluster, name in enumerate(result.cluster_names)]
        return Selection(nodes=self.top.find_cluster_nodes(result), names=names)

    def build_result(self, selection: Selection) -> Partition:
        cut = self.top.cut_nodes(selection["nodes"])
        names: dict[int | str, object] = {
            cluster: name for cluster, name in enumerate(selection["names"]) if name is not None
        }
        return cut.named(names) if names else cut

    def compress_content(self) -> bytes:
        return gzip.compress(json.dumps(self.content, allow_nan=False, separators=(",", ":")).encode(), 6, mtime=0)


def _lighten_color(color: str) -> str:
    """Return `color` with enough white to be seen on a dark background."""
    rgb = np.array(to_rgb(color))
    luma = rgb @ _LUMA_WEIGHTS
    return to_hex(tuple(rgb + (1 - rgb) * max(_MIN_DARK_SCHEME_LUMA - luma, 0) / (1 - luma)))


def _format_subtitle(tree: Tree) -> str:
    parts = (
        format_count(len(tree), "row"),
        tree.linkage and f"{tree.linkage} linkage",
        tree.metric and f"{tree.metric} metric",
    )
    return " · ".join(filter(None, [*parts, "weighted" if tree.fit_parameters.is_weighted else None]))
