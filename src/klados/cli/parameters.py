"""Declare Click's parameters by annotations: `seed: Annotated[int, Option(help="…")] = 0` becomes `--seed INTEGER`.

Typer does the same, but imports Pydantic, which takes longer than a command on a small table.
"""

from dataclasses import dataclass
from inspect import Parameter
from pathlib import Path
from types import NoneType, UnionType
from typing import get_args, get_origin

import click


@dataclass
class Argument:
    """A required positional parameter."""

    metavar: str
    help: str


class Option:
    """A named parameter. `flags` default to its name with hyphens, and `min` is the minimum of a number."""

    def __init__(self, *flags: str, help: str, metavar: str | None = None, min: int | None = None) -> None:
        self.flags, self.help, self.metavar, self.min = flags, help, metavar, min


def build_parameter(parameter: Parameter) -> click.Parameter:
    """Return the parameter for an annotated scalar or list of strings, either of which may be optional."""
    value_type, declaration = get_args(parameter.annotation)
    if isinstance(value_type, UnionType):
        (value_type,) = set(get_args(value_type)) - {NoneType}
    if isinstance(declaration, Argument):
        return click.Argument([parameter.name], type=_convert_type(value_type), **vars(declaration))
    is_list, is_required = get_origin(value_type) is list, parameter.default is Parameter.empty
    return click.Option(
        [parameter.name, *(declaration.flags or ["--" + parameter.name.replace("_", "-")])],
        type=_convert_type(str if is_list else value_type, declaration.min),
        required=is_required,
        is_flag=value_type is bool,
        multiple=is_list,
        callback=(lambda _context, _option, items: list(items or ()) or None) if is_list else None,
        metavar=declaration.metavar,
        help=declaration.help,
        show_default=value_type is not bool,
        **{} if is_required else {"default": parameter.default},
    )


def _convert_type(value_type: type, minimum: int | None = None) -> click.ParamType | type:
    if minimum is not None:
        return click.IntRange(minimum) if value_type is int else click.FloatRange(minimum)
    return click.Path(path_type=Path) if value_type is Path else value_type
