"""`load`: open a saved model."""

from typing import cast

from klados.core.codec import Json, decode_json
from klados.core.partition import Partition
from klados.core.saving import read_model
from klados.errors import InputError, check_invariant
from klados.evaluation.typing_tool.result import TypingTool
from klados.methods.hierarchy.approximate_result import ApproximateTree
from klados.methods.hierarchy.tree import Tree
from klados.methods.ordination.result import Ordination
from klados.persistence.saved_names import SAVED_CLASSES
from klados.persistence.version_1 import migrate_version_1
from klados.persistence.version_2 import migrate_version_2
from klados.runtime.files import PathLike


def load(path: PathLike) -> Partition | Tree | ApproximateTree | Ordination | TypingTool:
    """Open a file that a result's `save` wrote. No code in it is ever run.

    Args:
        path: The file, from this or any earlier version of Klados.

    Returns:
        The result that was saved.

    Examples:
        >>> kl.fisher([1, 9, 2], 2).save("breaks.json")
        >>> kl.load("breaks.json").predict([0, 10])
        array([0, 1])
    """
    try:
        model = _build_model(*read_model(path))
        check_invariant(isinstance(model, Partition | Tree | ApproximateTree | Ordination | TypingTool))
        return cast(Partition | Tree | ApproximateTree | Ordination | TypingTool, model)
    except InputError:
        raise
    except ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError:
        raise InputError(f"{path} is not a Klados model, or it is damaged or edited. Save the model again.") from None


def _build_model(version: int, kind: str, saved: Json) -> object:
    if version == 1:
        return migrate_version_1(kind, decode_json(saved, {}))
    return migrate_version_2(saved) if version == 2 else decode_json(saved, SAVED_CLASSES)
