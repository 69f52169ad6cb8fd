"""`MethodSpec`: what the rest of Klados needs to know about a clustering method."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import signature
from typing import Any

from klados.core.dataset import InputKind
from klados.core.partition import Partition
from klados.errors import InputError


@dataclass(frozen=True)
class MethodSpec:
    """A method's entry in `methods.registry`. Refitting, reports, factor maps and the contract tests read it.

    Attributes:
        function: The public function. It takes the data, then `k` unless `builds_tree`, then keyword arguments.
        aliases: Other names that `get_method` accepts.
        result_type: The class of its clusterings.
        input_kinds: The kinds of `Dataset` that it accepts.
        builds_tree: Whether `function` returns a tree, whose `cut(k=k)` is the clustering.
        takes_metric: Whether it accepts `metric`.
        has_random_starts: Whether a refit passes its `seed` on.
        is_univariate: Whether it clusters one column.
        has_factor_map: Whether a report draws its clusters on two axes.
        single_use_options: The saved arguments that suit neither another k nor a resample.
    """

    function: Callable[..., Any]
    aliases: tuple[str, ...]
    result_type: type[Partition]
    input_kinds: tuple[InputKind, ...]
    builds_tree: bool = False
    takes_metric: bool = False
    has_random_starts: bool = False
    is_univariate: bool = False
    has_factor_map: bool = True
    single_use_options: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The function's name, which saved models record."""
        return self.function.__name__

    def check_option_names(self, names: Iterable[str]) -> None:
        """Raise InputError if `function` lacks one of these keyword parameters. A metric checks its own."""
        parameters = signature(self.function).parameters
        takes_metric_parameters = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        for name in names:
            if name not in parameters and not takes_metric_parameters:
                raise InputError(f"method={self.name!r} takes no {name}. Leave it out, or use a method that does.")
