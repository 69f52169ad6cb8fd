"""The commands that apply a saved model, list the registries and compile the kernels."""

from pathlib import Path
from typing import Annotated

from klados.cli.commands.group import CommandGroup
from klados.cli.options import (
    InputOptions,
    JsonFlag,
    OutputOptions,
    OutputPath,
    Probabilities,
)
from klados.cli.parameters import Argument, Option
lazy from klados.cli.actions.compile import run_compile
lazy from klados.cli.actions.methods import run_methods
lazy from klados.cli.actions.predict import run_predict

app = CommandGroup()


@app.command("predict")
def predict_labels(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file that --save wrote.")],
    input_options: InputOptions,
    output: OutputPath = None,
    json: JsonFlag = False,
    allow_unusual_values: Annotated[
        bool, Option("--allow-unusual-values", help="Take apparent missing codes, scales and unseen levels as real.")
    ] = False,
    probabilities: Probabilities = False,
) -> None:
    """Label new rows with a saved model. Without -o or --json, print them."""
    output_options = OutputOptions(output or (None if json else Path("-")), json=json)
    run_predict(model, input_options, output_options, allow_unusual_values, probabilities)


@app.command("methods")
def list_methods() -> None:
    """List the metrics and the linkages."""
    run_methods()


@app.command("compile")
def compile_kernels() -> None:
    """Compile the default kernels for this CPU. First runs then start at once."""
    run_compile()
