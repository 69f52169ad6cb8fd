"""The options and help text of each command. A function's docstring is its help text, and `actions` implements it."""

import click

from klados import __version__
from klados.cli.commands import clustering, evaluation, exploration, utilities
from klados.cli.commands.group import CommandGroup


@click.group(
    cls=CommandGroup,
    commands=clustering.app.commands | exploration.app.commands | evaluation.app.commands | utilities.app.commands,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="klados %(version)s", help="Show the version.")
def app() -> None:
    """Sort the rows of a table into groups, and explain them."""
