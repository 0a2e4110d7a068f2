"""Validation of numeric arguments, and the size limits of images and pattern sets.

Each function raises `InputError` for invalid input. A `name` parameter describes the argument in that message.
"""

import math
from numbers import Integral, Real

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError

Shape = tuple[int, int]
"""(height, width) in pixels."""

MAX_SIDE = 2048
MAX_DENSE_VALUES = 2**31
MAX_TWO_LEVEL_VALUES = 2**34
MAX_READINGS = 2**25


def validate_integer(value: object, name: str, minimum: int = 1) -> int:
    """Return `value` as an int, provided that it is an integer of at least `minimum`."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}")
    return int(value)


def validate_finite(value: object, name: str, lower_bound: float = -math.inf, inclusive: bool = False) -> float:
    """Return `value` as a float, provided that it is finite and above `lower_bound`, or equal to it if `inclusive`."""
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if float(value) < lower_bound or (value == lower_bound and not inclusive):
        raise InputError(f"{name} must be {'at least' if inclusive else 'above'} {lower_bound:g}, not {value}")
    return float(value)


def validate_shape(shape: int | Shape) -> Shape:
    """Return (height, width) from a pair, or from the side of a square."""
    sides = np.atleast_1d(shape).tolist() * (2 if np.ndim(shape) == 0 else 1)
    if len(sides) != 2:
        raise InputError(f"the size must be (height, width), not {shape!r}")
    height, width = (validate_integer(side, "each side") for side in sides)
    if max(height, width) > MAX_SIDE:
        raise InputError(f"the size {height}x{width} exceeds the limit of {MAX_SIDE} pixels per side")
    return height, width


def validate_rate(rate: object, max_rate: float) -> float:
    """Return a sampling rate in (0, `max_rate`]. `max_rate` is 1, or infinity where oversampling is possible."""
    if not isinstance(rate, Real) or not 0 < float(rate) < math.inf:
        raise InputError(f"the rate must be a number above 0 (0.1 is 10%), not {rate!r}")
    if float(rate) > max_rate:
        raise InputError(f"the rate {rate} is above 1 (0.1 is 10%); only bernoulli and custom patterns can exceed 1")
    return float(rate)


def resolve_count(pixel_count: int, rate: float | None, count: int | None, max_rate: float = 1) -> int:
    """Return the number of measurements that `rate` or `count` specifies, or `pixel_count` if both are None."""
    if count is None:
        return max(1, round(validate_rate(1 if rate is None else rate, max_rate) * pixel_count))
    if rate is not None:
        raise InputError(f"give either the rate ({rate}) or the count ({count}), not both")
    if validate_integer(count, "the count") > max_rate * pixel_count:
        raise InputError(f"the count {count} is more than the {pixel_count} patterns that exist at this size")
    return int(count)


def validate_integer_pairs(values: object, name: str) -> NDArray:
    """Return `values` as a non-empty (K, 2) int64 array."""
    pairs = np.asarray(values)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs) or pairs.dtype.kind not in "iuf":
        raise InputError(f"{name} must be a (K, 2) array of integers, not {pairs.dtype} of shape {pairs.shape}")
    if not (is_integer := np.isfinite(pairs) & (pairs == np.round(pairs))).all():
        raise InputError(f"{name} must be integers, not {pairs[~is_integer][0]}")
    return pairs.astype(np.int64)


def validate_indices(values: object, shape: Shape) -> NDArray:
    """Return `values` as (K, 2) row and column indices into an array of `shape`."""
    indices = validate_integer_pairs(values, "the indices")
    if out_of_range := indices[np.any((indices < 0) | (indices >= shape), axis=1)].tolist():
        raise InputError(f"the index {out_of_range[0]} is outside a {shape[0]}x{shape[1]} image (indices start at 0)")
    return indices


def select_prefix(items: NDArray, pixel_count: int, rate: float | None, count: int | None) -> NDArray:
    """Return the first `items` of a user's pattern list, as `rate` or `count` specifies, or all if both are None."""
    if rate is None and count is None:
        return items
    if (requested_count := resolve_count(pixel_count, rate, count, math.inf)) > len(items):
        raise InputError(f"{requested_count} patterns were requested, but only {len(items)} are listed")
    return items[:requested_count]


def check_reading_count(count: int) -> None:
    """Reject more than `MAX_READINGS` readings."""
    if count > MAX_READINGS:
        raise InputError(f"{count} readings exceed the limit of 2^25")


def check_mask_size(count: int, pixel_count: int, is_two_level: bool = False) -> None:
    """Reject `count` explicit masks if they are too large to store. Two-level masks take only one bit per pixel."""
    if count * pixel_count > (MAX_TWO_LEVEL_VALUES if is_two_level else MAX_DENSE_VALUES):
        raise InputError(
            f"{count} masks of {pixel_count} pixels exceed the limit of 2^34 values for masks of 0 and 1, or 2^31 for "
            'grey ones; Hadamard patterns with order="scrambled" are random at any size'
        )


def create_rng(seed: object) -> np.random.Generator:
    """Return a random generator for a non-negative integer `seed`."""
    return np.random.default_rng(validate_integer(seed, "the seed", minimum=0))
