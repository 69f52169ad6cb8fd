"""`CommandGroup`: Click commands that take their parameters from the annotations of their functions."""

import signal
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cached_property
from inspect import signature
from typing import cast

import click

from klados.cli.options import AxesOptions, DistanceOptions, FitColumnOptions, InputOptions, OutputOptions
from klados.cli.parameters import build_parameter

_GROUPS = {
    "Input": InputOptions,
    "Columns": FitColumnOptions,
    "Scaling and metric": DistanceOptions,
    "Ordination": AxesOptions,
    "Output": OutputOptions,
}
_HEADING_BY_OPTION = {"ordination": "Ordination"} | {
    field.name: heading for heading, group in _GROUPS.items() for field in fields(group)
}


class AnnotatedCommand(click.Command):
    """A command with a parameter for each one of its callback. A dataclass is expanded to its fields."""

    callback: Callable[..., None]

    @cached_property
    def _option_groups(self) -> dict[str, type]:
        annotations = self.callback.__annotations__
        return {name: cast(type, annotation) for name, annotation in annotations.items() if is_dataclass(annotation)}

    @cached_property
    def _parameters(self) -> list[click.Parameter]:
        """Built on demand, since a process runs only one command."""
        signatures = map(signature, [self.callback, *self._option_groups.values()])
        parameters = [parameter for declared in signatures for parameter in declared.parameters.values()]
        return [build_parameter(parameter) for parameter in parameters if not is_dataclass(parameter.annotation)]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._parameters, *super().get_params(ctx)]

    def invoke(self, ctx: click.Context) -> None:
        arguments = dict(ctx.params)
        groups = {
            name: group(**{field.name: arguments.pop(field.name) for field in fields(group)})
            for name, group in self._option_groups.items()
        }
        try:
            self.callback(**arguments, **groups)
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)  # Click would exit with 1

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the shared options under the heading of their group."""
        sections: dict[str, list[tuple[str, str]]] = {heading: [] for heading in ("Options", *_GROUPS)}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option):
                heading = _HEADING_BY_OPTION.get(parameter.name, "Options")
                sections[heading] += filter(None, [parameter.get_help_record(ctx)])
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


class CommandGroup(click.Group):
    command_class = AnnotatedCommand

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the names in the order of their declaration, which Click would sort."""
        return list(self.commands)
