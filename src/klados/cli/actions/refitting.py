"""`klados compare-k` and `klados stability`: evaluate a method by refitting it for each k, or on resamples."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from pathlib import Path
from typing import NamedTuple

import polars as pl

import klados as kl
from klados.cli.metric_input import MetricInput, open_metric_input
from klados.cli.options import ColumnOptions, DistanceOptions, InputOptions, OutputOptions, RefitOptions
from klados.cli.ordination import OrdinationOptions
from klados.cli.output_writer import OutputWriter
from klados.cli.printout import Printout
from klados.core.summary import Summary, SummaryTable
from klados.data.adapters.sources import Data
from klados.data.column_selection import ColumnSelection
from klados.distance.metric_options import MetricOptions
from klados.errors import InputError, format_list
from klados.evaluation.agreement import MIN_STABLE_JACCARD
from klados.methods.registry import get_method

type _Method = str | kl.Partition | kl.Tree  # a method's name, or a model whose fit is repeated


class RefitJob(NamedTuple):
    """The options that both commands take."""

    input_options: InputOptions
    column_options: ColumnOptions
    distance_options: DistanceOptions
    refit_options: RefitOptions
    ordination_options: OrdinationOptions
    output_options: OutputOptions


def run_compare_k(job: RefitJob, ks: list[int]) -> None:
    note = "Higher is better for both. A silhouette under 0.25 marks a division, more than separate groups."
    _run_job(job, partial(kl.compare_k, ks=ks), "The clusters for each k", lambda _: [note])


def run_stability(job: RefitJob, *, k: int | None, resamples: int, seed: int) -> None:
    evaluate = partial(kl.stability, k=k, resamples=resamples, seed=seed)
    _run_job(job, evaluate, "How well each cluster comes back in resamples", _format_stability_notes)


def _format_stability_notes(table: pl.DataFrame) -> list[str]:
    """Return the definition of `is_stable`, and the clusters that fail each of its two conditions."""
    notes = [
        f"A cluster is stable if its mean Jaccard similarity is at least {MIN_STABLE_JACCARD}, "
        "and it is separated by more than data with no structure would give."
    ]
    is_recovered = pl.col("jaccard").fill_nan(None).fill_null(0) >= MIN_STABLE_JACCARD
    failures = {
        f"jaccard is below {MIN_STABLE_JACCARD}": ~is_recovered,
        "the separation test fails, although jaccard is high enough": is_recovered & ~pl.col("is_stable"),
    }
    for reason, has_failed in failures.items():
        if clusters := table.filter(has_failed)["cluster"].to_list():
            notes.append(f"Not stable because {reason}: {format_list(clusters)}")
    return notes


def _run_job(
    job: RefitJob, evaluate: Callable[..., Data], title: str, format_notes: Callable[[pl.DataFrame], list[str]]
) -> None:
    """Call `evaluate(data, method, **arguments)`, and write the table that it returns."""
    writer = OutputWriter(job.output_options, [job.input_options.file, *filter(None, [job.refit_options.model])])
    method = _resolve_method(job)
    with open_metric_input(job.input_options, job.column_options, job.distance_options) as metric_input:
        metric_input = _select_fitted_rows(metric_input, method)
        source = metric_input.source
        if isinstance(method, str):
            _validate_method_options(method, job, metric_input.metric_options)
        source.require_in_memory()
        data, selection, metric_options = job.ordination_options.prepare_input(metric_input)
        options = {**selection.to_fit_arguments(), "linkage": job.refit_options.linkage}
        arguments = {name: value for name, value in options.items() if value}
        table = pl.DataFrame(evaluate(data, method, **arguments, **metric_options.to_arguments()))
    writer.add_frame(lambda: table)
    rounded_columns = table.with_columns(pl.col(pl.Float64).round(3)).to_dict(as_series=False)
    summary = Summary(title, format_notes(table), [SummaryTable("", rounded_columns)])
    writer.write_outputs(Printout(source, [], [summary]), lambda: table.to_dict(as_series=False), is_table=True)


def _select_fitted_rows(metric_input: MetricInput, method: _Method) -> MetricInput:
    """Drop the rows that the command of the fit dropped with --drop-missing."""
    if isinstance(method, str):
        return metric_input
    schema = (method.cut(k=method.islands) if isinstance(method, kl.Tree) else method).source_schema
    if schema is None or method.rows.count == len(metric_input.source.require_in_memory()):
        return metric_input
    selection = ColumnSelection(schema.input_names, id=False, missing_codes=schema.roles.missing_codes or None)
    source = metric_input.source.drop_incomplete_rows(selection)
    return metric_input._replace(source=source) if len(source.data) == method.rows.count else metric_input


def _resolve_method(job: RefitJob) -> _Method:
    options = job.refit_options
    if not options.model:
        return options.method or "tree"
    if options.method or options.linkage or job.ordination_options.is_requested:
        raise InputError(
            f"--model {options.model} sets the method and its options. Leave out --method, --linkage and --axes."
        )
    return load_clustering(options.model)


def load_clustering(path: Path) -> kl.Partition | kl.Tree:
    """Return the saved clustering or tree that `--model` names."""
    model = kl.load(path)
    if isinstance(model, kl.Ordination):
        raise InputError(f"--model {path} holds axes, and no clusters. Save a clustering.")
    if isinstance(model, kl.TypingTool):
        raise InputError(f"--model {path} holds a typing tool. Give the clustering that it was fitted to.")
    return model if isinstance(model, kl.Partition | kl.Tree) else model.cut()


def _validate_method_options(method: str, job: RefitJob, metric_options: MetricOptions) -> None:
    spec = get_method(method)
    has_metric = metric_options.metric is not None or bool(metric_options.parameters)
    if has_metric and not (spec.takes_metric or job.ordination_options.is_requested):
        raise InputError(f"--method {method} takes no metric. Leave it out, or use tree or medoids.")
    if job.refit_options.linkage and "linkage" not in signature(spec.function).parameters:
        raise InputError(f"--method {method} takes no linkage. Leave --linkage out.")
