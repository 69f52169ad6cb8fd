"""`--environment`: a second table whose variables are fitted to the factor map."""

import klados as kl
from klados.cli.options import InputOptions, OutputOptions
from klados.cli.source import open_source
from klados.errors import InputError


def fit_environment_file(
    ordination: kl.Ordination, options: OutputOptions, permutations: int = 999, seed: int = 0
) -> kl.EnvironmentFit | None:
    """Fit the table that `--environment` names, if there is one."""
    if options.environment is None:
        return None
    try:
        with open_source(InputOptions(str(options.environment), sheet=options.environment_sheet)) as source:
            frame, columns = source.require_in_memory(), source.resolve_names(options.environment_columns)
        return ordination.fit_environment(frame, columns=columns, permutations=permutations, seed=seed)
    except InputError as error:
        raise InputError(
            f"In --environment {options.environment.name}: {error} "
            "The only options that apply to this file are --environment-columns and --environment-sheet."
        ) from None
