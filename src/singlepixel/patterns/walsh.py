"""Walsh functions and the fast Walsh-Hadamard transform."""

from functools import cache

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, Selection, flatten_batch
from singlepixel.validation import Shape

_MAX_FACTOR_BITS = 5


def round_up_to_power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()


def is_dyadic(shape: Shape) -> bool:
    """Return whether both sides are powers of two."""
    return all(side == round_up_to_power_of_two(side) for side in shape)


def compute_natural_indices(length: int) -> NDArray:
    """Return the row of Sylvester's Hadamard matrix of order `length` for each sequency: the bit-reversed Gray code."""
    sequency = np.arange(length)
    gray_code = sequency ^ (sequency >> 1)
    bit_count = length.bit_length() - 1
    reversed_bits = (((gray_code >> bit) & 1) << (bit_count - 1 - bit) for bit in range(bit_count))
    return sum(reversed_bits, np.zeros_like(gray_code))


def compute_sample_points(side: int) -> NDArray:
    """Return the index at which each of `side` pixels samples the Walsh functions of the next power-of-two length."""
    return (2 * np.arange(side) + 1) * round_up_to_power_of_two(side) // (2 * side)


def _build_sylvester_matrix(rows: NDArray, columns: NDArray) -> NDArray:
    """Return the submatrix of Sylvester's Hadamard matrix at the indices `rows` and `columns`."""
    return 1.0 - 2.0 * (np.bitwise_count(rows[:, None] & columns) % 2)


def build_walsh_matrix(side: int) -> NDArray:
    """Return the first `side` Walsh functions in sequency order, as a (side, side) matrix of +1 and -1."""
    rows = compute_natural_indices(round_up_to_power_of_two(side))[:side]
    return _build_sylvester_matrix(rows, compute_sample_points(side))


@cache
def _get_kronecker_factors(length: int) -> list[Constant]:
    """Return small Hadamard matrices of nearly equal order whose Kronecker product has order `length`."""
    bit_count = length.bit_length() - 1
    factor_count = -(-bit_count // _MAX_FACTOR_BITS)
    sides = [1 << (bit_count + index) // factor_count for index in range(factor_count)]
    return [Constant(_build_sylvester_matrix(np.arange(side), np.arange(side))) for side in sides]


def apply_hadamard_transform(vectors: Array) -> Array:
    """Apply the unnormalized Walsh-Hadamard transform, in natural order, to each row of (batch, 2^k) `vectors`."""
    batch_size, length = vectors.shape
    for factor in _get_kronecker_factors(length):
        # Each product also moves its axis to the end, so the axes finish in their original order.
        vectors = vectors.reshape(batch_size, len(factor.value), -1).mT @ factor.cast_like(vectors)
    return vectors.reshape(batch_size, length)


class WalshTransform:
    """The `PatternTransform` of Walsh patterns with (K, 2) sequencies `indices`: one flat power-of-two transform."""

    def __init__(self, shape: Shape, indices: NDArray, permutation: NDArray | None) -> None:
        height, width = map(round_up_to_power_of_two, shape)
        vertical, horizontal = indices[:, 0], indices[:, 1]
        rows = compute_natural_indices(height)[vertical] * width + compute_natural_indices(width)[horizontal]
        self._shape, self._rows, self._columns = shape, Selection(rows, height * width), None
        if permutation is not None or (height, width) != shape:
            columns = (compute_sample_points(shape[0])[:, None] * width + compute_sample_points(shape[1])).ravel()
            self._columns = Selection(columns if permutation is None else columns[permutation], height * width)

    def analyze_images(self, images: Array) -> Array:
        vectors = self._columns.scatter_add(flatten_batch(images)) if self._columns else flatten_batch(images)
        return self._rows.gather_values(apply_hadamard_transform(vectors))

    def synthesize_images(self, weights: Array) -> Array:
        vectors = apply_hadamard_transform(self._rows.scatter_add(weights))
        return (self._columns.gather_values(vectors) if self._columns else vectors).reshape(-1, *self._shape)
