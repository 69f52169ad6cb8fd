"""Render the Jinja templates in `templates/`, which escape all text."""

from collections.abc import Mapping
from functools import cache

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from klados.core.summary import escape_control_characters


def render_template(name: str, context: Mapping[str, object]) -> Markup:
    """Return the text of `templates/<name>`, filled from `context`."""
    return Markup(_create_environment().get_template(name).render(context))


@cache
def _create_environment() -> Environment:
    loader = PackageLoader("klados.report")
    return Environment(loader=loader, autoescape=True, finalize=_escape_text, trim_blocks=True, lstrip_blocks=True)


def _escape_text(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return "\n".join(map(escape_control_characters, str(value).split("\n"))) if is_text else value
