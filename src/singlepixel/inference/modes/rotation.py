"""Orthogonal transforms of the readings, which keep white noise white."""

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, flatten_batch, get_namespace


class Rotation:
    """An orthogonal transform whose first k coordinates are the singular vectors of the (k, len) `directions`.

    It is one block Householder reflection, ``I - 2 V V'``, and a k x k rotation. It therefore costs O(k len), and the
    other coordinates stay close to the readings. With `is_paired`, all pairs have the same sum, so the readings are
    first replaced by their total and the difference within each pair.
    """

    def __init__(self, directions: NDArray, is_paired: bool) -> None:
        self._is_paired = is_paired
        vectors = np.linalg.svd(self._combine_pairs(directions), full_matrices=False)[2]
        # Of all bases of the first k axes, this one is opposite to the vectors, so no reflector is ill-conditioned.
        square = vectors[:, : len(vectors)]
        left, _, right = np.linalg.svd(square)
        axes = -left @ right
        vectors[:, : len(vectors)] -= axes
        self._reflectors, self._axes = Constant(np.linalg.qr(vectors.T)[0]), Constant(axes)

    def __call__(self, readings: Array) -> Array:
        return _rotate_leading(self._apply_reflection(self._combine_pairs(readings)), self._axes.cast_like(readings).T)

    def apply_adjoint(self, coefficients: Array) -> Array:
        """Apply the adjoint, which is also the inverse for noiseless readings."""
        values = self._apply_reflection(_rotate_leading(coefficients, self._axes.cast_like(coefficients)))
        if not self._is_paired:
            return values
        mean, deviations = values[:, :1] / (2 * values.shape[1] - 2) ** 0.5, values[:, 1:] / 2**0.5
        return flatten_batch(get_namespace(values).stack([mean + deviations, mean - deviations], axis=2))

    def _combine_pairs(self, readings: Array) -> Array:
        """Return the normalized total and pair differences of `readings` if they are paired, and else `readings`."""
        if not self._is_paired:
            return readings
        total = readings.sum(axis=1, keepdims=True) / readings.shape[1] ** 0.5
        return get_namespace(readings).concat([total, (readings[:, 0::2] - readings[:, 1::2]) / 2**0.5], axis=1)

    def _apply_reflection(self, values: Array) -> Array:
        reflectors = self._reflectors.cast_like(values)
        return values - 2 * (values @ reflectors) @ reflectors.T


def _rotate_leading(values: Array, matrix: Array) -> Array:
    """Return `values` with their first k columns multiplied by the (k, k) `matrix`."""
    return get_namespace(values).concat([values[:, : len(matrix)] @ matrix, values[:, len(matrix) :]], axis=1)
