"""Profiles: rows divided by their size, which is their Euclidean norm or their total.

The cosine, correlation, chord, Hellinger and chi-square dissimilarities are sums of squares between profiles (see
Legendre and Gallagher, 2001). Near rows far from the origin differ only in the last digits of their profiles, so we
store each profile minus that of a reference row, which changes no distance. For a row x of size s near the reference r
of size t, that offset is taken without cancellation as

    x / s − r / t = ((x − r) − (r / t) (s − t)) / s,

with s − t itself summed from the differences x − r.
"""

import numpy as np

from klados.runtime.arrays import Array, as_contiguous
from klados.runtime.jit import inline, kernel
from klados.runtime.jobs import Job, split_into_slices

# The values of `divisor`. `CENTERED_NORM` first subtracts the row's mean, and `ROOT_OF_TOTAL` then takes square roots.
NORM, CENTERED_NORM, TOTAL, ROOT_OF_TOTAL = range(4)

_VALUES_PER_PART = 100_000
_NEAR_FRACTION = 0.25  # a row is near the reference within this fraction of the reference's size
# Squares of values outside this range could overflow or underflow. A power of two brings them inside, exactly.
_MIN_SAFE_MAGNITUDE, _MAX_SAFE_MAGNITUDE = 1e-90, 1e90
_RESCALING_FACTOR = 2.0**600


def compute_profiles(values: Array, reference: Array, weights: Array, divisor: int) -> Array:
    """Return each row's profile minus that of `reference`. `weights` are the column weights in a row's size."""
    values, reference, weights = as_contiguous(values), as_contiguous(reference), as_contiguous(weights)
    out = np.empty(values.shape)
    parts = split_into_slices(len(values), max(1, _VALUES_PER_PART // len(weights)))
    job = Job("Normalizing rows", values.size + out.size)
    job.map(lambda part: _fill_profiles(values[part], reference, weights, divisor, out[part]), parts)
    return out


@kernel
def _fill_profiles(values: Array, raw_reference: Array, weights: Array, divisor: int, out: Array) -> None:
    width = len(weights)
    reference = np.empty(width)
    reference_size = _prepare_row(raw_reference, weights, divisor, reference)
    reference_profile = np.empty(width)
    for j in range(width):
        reference_profile[j] = reference[j] / reference_size if reference_size else 0.0
    for i in range(len(values)):
        row = out[i]
        size = _prepare_row(values[i], weights, divisor, row)
        distance, size_difference = _compare_with_reference(row, size, reference, reference_size, weights, divisor)
        is_near = distance < _NEAR_FRACTION * reference_size
        inverse_size = 1 / size
        for j in range(width):
            profile = row[j] * inverse_size
            if is_near:
                offset = (row[j] - reference[j] - reference_profile[j] * size_difference) * inverse_size
            else:
                offset = profile - reference_profile[j]
            if divisor == ROOT_OF_TOTAL and offset != 0:  # √p − √q = (p − q) / (√p + √q)
                offset /= np.sqrt(profile) + np.sqrt(reference_profile[j])
            row[j] = offset


@inline
def _is_norm(divisor: int) -> bool:
    return divisor < TOTAL


@inline
def _compare_with_reference(
    row: Array, size: float, reference: Array, reference_size: float, weights: Array, divisor: int
) -> tuple[float, float]:
    """Return the distance from `row` to `reference`, and `size − reference_size` without cancellation."""
    distance = size_difference = 0.0
    if _is_norm(divisor):  # s − t = (s² − t²) / (s + t)
        for j in range(len(weights)):
            difference = row[j] - reference[j]
            distance += weights[j] * (difference * difference)
            size_difference += weights[j] * difference * (row[j] + reference[j])
        return np.sqrt(distance), size_difference / (size + reference_size)
    for j in range(len(weights)):
        difference = row[j] - reference[j]
        distance += weights[j] * abs(difference)
        size_difference += weights[j] * difference
    return distance, size_difference


@inline
def _prepare_row(row: Array, weights: Array, divisor: int, out: Array) -> float:
    """Copy `row` to `out`, rescaled to a safe range and centred if `divisor` requires it. Return the size of `out`."""
    origin = row[0] if divisor == CENTERED_NORM else 0.0  # this shift makes the mean more precise
    max_magnitude = 0.0
    for j in range(len(row)):
        out[j] = row[j] - origin
        max_magnitude = max(max_magnitude, abs(out[j]))
    scale = _choose_safe_scale(max_magnitude)
    mean = _compute_scaled_mean(out, scale, weights) if divisor == CENTERED_NORM else 0.0
    size = 0.0
    for j in range(len(row)):
        out[j] = out[j] * scale - mean
        size += weights[j] * (out[j] * out[j] if _is_norm(divisor) else out[j])
    return np.sqrt(size) if _is_norm(divisor) else size


@inline
def _choose_safe_scale(max_magnitude: float) -> float:
    if max_magnitude > _MAX_SAFE_MAGNITUDE:
        return 1 / _RESCALING_FACTOR
    return _RESCALING_FACTOR if max_magnitude < _MIN_SAFE_MAGNITUDE else 1.0


@inline
def _compute_scaled_mean(row: Array, scale: float, weights: Array) -> float:
    """Return the weighted mean of `row * scale`."""
    total = total_weight = 0.0
    for j in range(len(row)):
        total += weights[j] * (row[j] * scale)
        total_weight += weights[j]
    return total / total_weight
