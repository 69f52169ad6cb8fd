"""The limits on what a default saved file may contain. docs/saving.md specifies them."""

from klados.errors import InputError

MIN_GROUP_SIZE = 5  # rows behind a saved statistic, unless the cluster itself is smaller
_MAX_OMITTED_SHARE = 0.01


def get_unique_level_share(row_count: int, is_weighted: bool) -> float:
    """Return the share of the total weight below which a level is treated as that of a single row."""
    # Only the weight of a level is recorded, and one row may weigh several times the mean.
    return (MIN_GROUP_SIZE if is_weighted else 1.5) / row_count


def get_omitted_level_share(row_count: int, is_weighted: bool) -> float:
    """Return the share below which such a level is omitted. A heavier one is hashed, so that it still predicts."""
    # In a small table of frequencies, a level of under five average rows may be a common one.
    unique_share = get_unique_level_share(row_count, is_weighted)
    return min(unique_share, _MAX_OMITTED_SHARE) if is_weighted else unique_share


def require_saved[T](value: T | None, description: str) -> T:
    """Return `value`, or raise InputError if it is None because the model was saved without its rows."""
    if value is None:
        raise make_omitted_error(description)
    return value


def make_omitted_error(description: str) -> InputError:
    """Return the error for an operation that needs `description`, which a default file omits."""
    return InputError(
        f"The model was saved without {description}. Save the fitted model with rows=True (--save-rows), or fit again."
    )
