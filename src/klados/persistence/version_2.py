"""Migrate a file of format version 2, in which each method stored its selection of k in fields of its own."""

from typing import NamedTuple

import numpy as np

from klados.core.codec import Json, Record, SavedClass, decode_json
from klados.data.coverage import RowCoverage
from klados.data.rows import RowIndex
from klados.errors import check_invariant
from klados.model_selection.k_selection import KSelection
from klados.model_selection.suggestion import Suggestion
from klados.persistence.saved_names import SAVED_CLASSES
from klados.runtime.arrays import Array
from klados.runtime.deferred import Deferred


class _BreaksSelection(NamedTuple):
    """The selection of k of `Breaks`, with the histogram."""

    curve: dict[str, Array]
    suggestions: dict[str, int]
    histogram: tuple[Array, Array]
    suggestion: Suggestion | None = None


class _MedoidsSelection(NamedTuple):
    """The selection of k of `Medoids`."""

    suggestion: Suggestion
    costs: Array


def _migrate_encoder(fields: Record) -> Record:
    check_invariant("excludes_empty_rows" not in fields)  # else the version is damaged, which no checksum covers
    return fields | {"excludes_empty_rows": False}


def _migrate_tree(fields: Record) -> Record:
    """Keep a tree's unweighted predictions. Give that of a raster a row for every cell, and not only unmasked ones."""
    check_invariant("coverage" not in fields)
    if fields.get("predicts_by", "classes") == "classes":
        fields = fields | {"predicts_by": "unweighted_classes"}
    if (raster := fields.get("raster")) is None:
        return fields
    coverage = RowCoverage(np.ones(fields["rows"].count, bool), 0, fields["weights"]).expand_to(raster.mask.ravel())
    edges = coverage.known_rows[fields["edges"]]
    return fields | {"rows": RowIndex(raster.mask.size), "coverage": coverage, "edges": edges}


_CLASSES = {
    **SAVED_CLASSES,
    "Overview": SavedClass(_BreaksSelection),
    "Survey": SavedClass(_MedoidsSelection),
    "Encoder": SAVED_CLASSES["Encoder"]._replace(migrate=_migrate_encoder),
    "Tree": SAVED_CLASSES["Tree"]._replace(migrate=_migrate_tree),
}


def migrate_version_2(saved: Json) -> object:
    """Return the result that the JSON model `saved` holds."""
    class_name, fields = saved["$"], decode_json(saved["value"], _CLASSES)
    if (k_selection := _pop_k_selection(class_name, fields)) is not None:
        fields["k_selection"] = Deferred.from_value(k_selection)
    return _CLASSES[class_name].build_instance(fields)


def _pop_k_selection(class_name: str, fields: Record) -> KSelection | None:
    """Remove the selection of k from `fields` and return it. The histogram of breaks becomes a field."""
    match class_name:
        case "Breaks":
            selection = fields.pop("overview").get()
            fields["histogram"] = Deferred.from_value(selection.histogram)
            return KSelection(selection.suggestion, selection.curve, selection.suggestions)
        case "Runs":
            return KSelection.from_sums_of_squares(*fields.pop("overview").get())
        case "Medoids":
            selection = fields.pop("survey", None)
            return None if selection is None else KSelection.from_costs(selection.costs, selection.suggestion)
        case "Prototypes":
            costs, suggestion = fields.pop("costs_by_k", None), fields.pop("suggestion", None)
            return None if costs is None else KSelection.from_costs(costs, suggestion)
    return None
