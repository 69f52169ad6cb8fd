"""Check that the numbers in the rating columns of new rows have the meaning that they had in the fit."""

from collections.abc import Mapping, Sequence

from klados.data.answer_labels import is_nonanswer, split_label
from klados.data.codebook import Codebook
from klados.data.column import Column
from klados.data.ratings import RatingScale
from klados.data.value_checks import OVERRIDE_HINT, are_unusual_values_allowed
from klados.errors import InputError


def check_rating_codes(ratings: Sequence[tuple[Column, RatingScale]], codebook: Codebook) -> None:
    """Raise InputError for codes whose value labels contradict the scale, or for bare codes where the fit had words."""
    if are_unusual_values_allowed():
        return
    bare_ratings = []
    for column, scale in ratings:
        code_by_point = _match_value_labels(scale, codebook.level_codes.get(column.name, {}))
        if code_by_point and (column.levels is None or not all(scale.labels)):  # otherwise the labels are matched
            _check_same_codes(column, scale, code_by_point)
        if scale.is_worded and not code_by_point and (numbers := _list_bare_numbers(column)):
            bare_ratings.append((column, scale, numbers))
    # A fraction shows that the numbers are scores, as in a table of centres.
    if bare_ratings and all(float(number).is_integer() for *_, numbers in bare_ratings for number in numbers):
        column, scale, _ = bare_ratings[0]
        raise InputError(
            f"The {column.title} holds bare codes, but the model was fitted on its labels, so the coding is unknown. "
            f"Give the labels. If the codes of every rating are its scores, here {scale.format_range()}, "
            f"{OVERRIDE_HINT}."
        )


def _match_value_labels(scale: RatingScale, level_codes: Mapping[str, float]) -> dict[int, float]:
    """Return the new file's code for each index of a point whose label it has."""
    code_by_words = {split_label(label)[1]: code for label, code in level_codes.items() if code == code}
    point_words = [split_label(label)[1] for label in scale.labels]
    return {index: code_by_words[words] for index, words in enumerate(point_words) if words and words in code_by_words}


def _check_same_codes(column: Column, scale: RatingScale, code_by_point: Mapping[int, float]) -> None:
    for index, code in code_by_point.items():
        if code != scale.scores[index]:
            raise InputError(
                f"The {column.title} has the code {code:g} for {scale.labels[index]!r}, but the model's scale is "
                f"{scale.format_range()}. Recode the column as it was when fitted."
            )


def _list_bare_numbers(column: Column) -> list[float]:
    """Return the distinct answers of `column` if all are numbers, or text that is only a number."""
    levels = column.to_categorical().levels or ()
    parts = [
        (level, "") if isinstance(level, int | float) else split_label(level)
        for level in levels
        if not is_nonanswer(level)
    ]
    return [] if any(words for _, words in parts) else [number for number, _ in parts if number is not None]
