"""Selection of the sparsest among images with equal readings.

Under ordered bases, the columns of a few pixels can be linearly dependent. The l1 norm of a nonnegative image is its
measured flux, so it cannot choose between the true emitters and a mixture of them with spurious ones.
"""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.inference.modes import Modes

_MAX_SUPPORT_SIZE = 128
"""Each pixel costs one product with the masks, and the search is cubic in their number."""
_ZERO_TOLERANCE = 1e-5
"""The relative rounding error of eigenvalues, projectors and pixels, which derive from float32 values."""


def _compute_gram_matrix(modes: Modes, indices: NDArray) -> NDArray:
    """Return the inner products of the coefficients of the pixels at the flat `indices`."""
    columns = []
    for index in indices:
        impulse = np.zeros((1, *modes.patterns.shape))
        impulse.flat[index] = 1
        columns.append(modes.analyze_images(impulse)[0])
    matrix = np.stack(columns)
    return matrix @ matrix.T


def _find_sparser_values(gram: NDArray, values: NDArray, threshold: float) -> NDArray | None:
    """Return `values` after the step in the null space of `gram` that zeroes the most of them, or None.

    Any step can zero one value, so only one that zeroes several is evidence. No value may change its sign.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    null_basis = eigenvectors[:, eigenvalues < _ZERO_TOLERANCE * eigenvalues[-1]]
    projector, best_values, best_count = null_basis @ null_basis.T, None, 1
    for direction in projector:
        pivots = np.flatnonzero(abs(direction) > _ZERO_TOLERANCE)
        candidates = values - np.outer(values[pivots] / direction[pivots], direction)
        is_feasible = np.all(candidates * np.sign(values) > -threshold, axis=1)
        counts = is_feasible * np.sum(abs(candidates) < threshold, axis=1)
        if counts.size and counts.max() > best_count:
            best_values, best_count = candidates[counts.argmax()], counts.max()
    return best_values


def prune_support(modes: Modes, image: NDArray, threshold: float) -> NDArray:
    """Return the (H, W) support of the sparsest image that a greedy search finds with the readings of `image`.

    Pixels of magnitude below `threshold` count as 0.
    """
    threshold = max(threshold, _ZERO_TOLERANCE * abs(image).max())
    indices = np.flatnonzero(abs(image) > threshold)
    if not modes.is_scrambled and 0 < len(indices) <= _MAX_SUPPORT_SIZE:  # random columns are independent
        gram, values = _compute_gram_matrix(modes, indices), image.flat[indices]
        while (sparser := _find_sparser_values(gram, values, threshold)) is not None:
            is_kept = abs(sparser) >= threshold
            gram, values, indices = gram[np.ix_(is_kept, is_kept)], sparser[is_kept], indices[is_kept]
    support = np.zeros(image.shape, bool)
    support.flat[indices] = True
    return support
