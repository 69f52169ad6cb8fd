"""The class and field names in saved files, which stay fixed when the Python names change.

To rename a class, change only the value of its entry. To rename a field, map its saved name to the new attribute name.
"""

from klados.core.codec import Record, SavedClass, SavedClasses
from klados.core.fit_parameters import FitParameters
from klados.core.nearest_center import NearestCenterClassifier
from klados.data.column_transforms import FlagTransform, Log1pTransform, LogTransform, RankTransform, TailTransform
from klados.data.cover import CoverEncoding
from klados.data.coverage import RowCoverage
from klados.data.derived_columns import Bins, CheckboxEncoding, MultiSelectEncoding
from klados.data.encoder import Encoder
from klados.data.one_hot import OneHotEmbedding
from klados.data.ratings import RatingScale
from klados.data.roles import Roles
from klados.data.row_transforms import AzimuthalTransform, HellingerTransform, RowZScoreTransform
from klados.data.rows import RowIndex
from klados.data.schema import Schema
from klados.data.spatial.rasters import Raster
from klados.data.value_limits import ValueLimits
from klados.distance.fitted_metric import Metric
from klados.evaluation.typing_tool.result import CrossValidation, TypingTool
from klados.evaluation.typing_tool.scorecard import Scorecard, Term
from klados.methods.breaks.result import Breaks
from klados.methods.breaks.value_codec import ValueCodec
from klados.methods.hierarchy.approximate_result import ApproximateCut, ApproximateTree
from klados.methods.hierarchy.cut import Cut
from klados.methods.hierarchy.linkage.spanning_tree import SpanningTree
from klados.methods.hierarchy.tree import Tree
from klados.methods.medoids.result import Medoids
from klados.methods.mixture.parameters import Parameters
from klados.methods.mixture.result import FitStatistics, Mixture
from klados.methods.ordination.loadings import Loadings
from klados.methods.ordination.placement import VariableCoordinates
from klados.methods.ordination.projection import Jitter, Projection
from klados.methods.ordination.result import Ordination
from klados.methods.prototypes.cost import PrototypeCost
from klados.methods.prototypes.kernels.points import Centers, SufficientStatistics
from klados.methods.prototypes.result import Prototypes
from klados.methods.prototypes.sparse.cost import SparseCost
from klados.methods.segmentation.result import Runs
from klados.model_selection.k_selection import KSelection
from klados.model_selection.suggestion import Suggestion
from klados.runtime.deferred import Deferred


def _migrate_jitter(fields: Record) -> Record:
    """Collect the separate fields in which an older file describes the jitter of a `Projection`."""
    fields = dict(fields)
    scale, is_independent = fields.pop("grain", None), fields.pop("is_by_chance", None)
    jitter = Jitter(scale, bool(is_independent and is_independent.get()), fields.pop("mean_observation_count", None))
    return {"jitter": Deferred.from_value(jitter)} | fields


SAVED_CLASSES: SavedClasses = {
    "ApproximateCut": SavedClass(ApproximateCut, {"fitting": "fit_parameters", "clarity": "is_separated"}),
    "ApproximateTree": SavedClass(ApproximateTree, {"fitting": "fit_parameters"}),
    "Axis": SavedClass(ValueCodec),
    "AzimuthalTransform": SavedClass(AzimuthalTransform),
    "Bins": SavedClass(Bins),
    "Breaks": SavedClass(
        Breaks,
        {
            "fitting": "fit_parameters",
            "clarity": "is_separated",
            "rounded": "has_round_edges",
            "axis": "value_codec",
            "mass_unit": "weight_unit",
            "rivals": "baseline_scores",
        },
    ),
    "Centers": SavedClass(Centers),
    "Classifier": SavedClass(NearestCenterClassifier),
    "Cost": SavedClass(PrototypeCost, {"on_unit_rows": "normalize_rows"}),
    "Cover": SavedClass(CoverEncoding),
    "Coverage": SavedClass(RowCoverage),
    "Cut": SavedClass(Cut, {"fitting": "fit_parameters", "clarity": "is_separated", "masses": "cluster_weights"}),
    "Encoder": SavedClass(Encoder, {"learned": "statistics"}),
    "Fitting": SavedClass(FitParameters, {"measure": "metric_arguments"}),
    "FlagTransform": SavedClass(FlagTransform),
    "HellingerTransform": SavedClass(HellingerTransform),
    "Indicators": SavedClass(OneHotEmbedding, {"usual": "mean"}),
    "KSelection": SavedClass(KSelection),
    "Jitter": SavedClass(Jitter),
    "Loadings": SavedClass(Loadings, {"lookups": "slot_coordinates"}),
    "Log1pTransform": SavedClass(Log1pTransform),
    "LogTransform": SavedClass(LogTransform),
    "Medoids": SavedClass(
        Medoids,
        {
            "fitting": "fit_parameters",
            "clarity": "is_separated",
            "row_costs": "stored_row_costs",
            "margins": "stored_margins",
            "masses": "cluster_weights",
            "precedence": "tie_break_order",
            "fitted": "fitted_metric",
            "cells": "medoid_values",
        },
    ),
    "Metric": SavedClass(Metric, {"choice": "name_or_function"}),
    "Mixture": SavedClass(Mixture),
    "MixtureParameters": SavedClass(Parameters),
    "MixtureStatistics": SavedClass(FitStatistics),
    "Multiple": SavedClass(MultiSelectEncoding, {"answers": "options"}),
    "Ordination": SavedClass(Ordination, {"gaps": "missing_count", "lazy": "dask_source"}),
    "Placed": SavedClass(VariableCoordinates),
    "Projection": SavedClass(
        Projection,
        {
            "placed": "variables",
            "anchors": "reference_points",
            "anchor_names": "reference_names",
        },
        _migrate_jitter,
    ),
    "Prototypes": SavedClass(
        Prototypes,
        {
            "fitting": "fit_parameters",
            "clarity": "is_separated",
            "tally": "statistics",
            "precedence": "tie_break_order",
            "row_costs": "stored_row_costs",
        },
    ),
    "RankTransform": SavedClass(RankTransform),
    "RowZScoreTransform": SavedClass(RowZScoreTransform),
    "Raster": SavedClass(Raster, {"like": "template"}),
    "RatingScale": SavedClass(RatingScale),
    "Roles": SavedClass(Roles, {"left_out": "exclusion_reasons", "derived": "derivations", "missing": "missing_codes"}),
    "Rows": SavedClass(RowIndex),
    "Runs": SavedClass(
        Runs,
        {
            "fitting": "fit_parameters",
            "clarity": "is_separated",
            "fitted": "fitted_metric",
            "centers": "mean_matrix",
            "masses": "cluster_weights",
        },
    ),
    "Schema": SavedClass(Schema, {"named": "has_column_names", "projection": "transform"}),
    "SpanningTree": SavedClass(SpanningTree),
    "SparseCost": SavedClass(SparseCost),
    "Suggestion": SavedClass(Suggestion),
    "TailTransform": SavedClass(TailTransform),
    "Tally": SavedClass(SufficientStatistics, {"mass": "cluster_weights", "levels": "level_weights"}),
    "TickBox": SavedClass(CheckboxEncoding),
    "Tree": SavedClass(Tree, {"fitted": "fitted_metric", "landmarks": "embedding_source"}),
    "TypingScorecard": SavedClass(Scorecard),
    "TypingTerm": SavedClass(Term),
    "TypingTool": SavedClass(TypingTool),
    "TypingValidation": SavedClass(CrossValidation),
    "ValueLimits": SavedClass(ValueLimits),
}
