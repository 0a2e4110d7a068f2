"""Sequential Bayesian design of binary masks, under a prior that changes from batch to batch."""

import numpy as np

from singlepixel.arrays import NDArray, flatten_batch
from singlepixel.sampling.scene_prior import ScenePrior

_RANK_TOLERANCE = 1e-7
_SUBSPACE_ITERATION_COUNT, _REFINEMENT_COUNT = 2, 1
_MIN_RATIO_PER_PIXEL = 1e-5
"""A noise floor above float32 rounding error, so that a mask that repeats earlier ones has no gain."""


def _compute_whitening(covariance: NDArray, floor: float) -> NDArray:
    """Return the float32 matrix T with ``T covariance T' = I``, after raising the eigenvalues to `floor`."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance.astype(float))
    return (eigenvectors / np.sqrt(eigenvalues.clip(floor, None))).T.astype(np.float32)


def select_greedily(covariance: NDArray, products: NDArray, ratio: float, count: int) -> list[int]:
    """Return the indices of `count` candidates, each the one that then lowers the mean squared error most.

    For candidate rows M and the error covariance S, `covariance` is ``M S M'`` and `products` is ``M S S M'``. `ratio`
    is the noise variance. An index repeats if measuring a mask again gains more than any other.
    """
    # After k steps the matrices are ``covariance - F' F`` and ``products - F' G - G' F``, with k rows in F and G.
    factors, cross_factors = np.zeros((2, count, len(covariance)))
    variances, energies, indices = covariance.diagonal().astype(float), products.diagonal().astype(float), []
    for step in range(count):
        index = int(np.argmax(energies / (variances.clip(0, None) + ratio)))
        f, g, std = factors[:step], cross_factors[:step], np.sqrt(max(variances[index], 0) + ratio)
        factor = (covariance[index] - f[:, index] @ f) / std
        cross = (products[index] - f[:, index] @ g - g[:, index] @ f) / std - factor * energies[index] / (2 * std**2)
        factors[step], cross_factors[step] = factor, cross
        variances -= factor**2
        energies -= 2 * factor * cross
        indices.append(index)
    return indices


class MaskDesigner:
    """A Kalman filter's factorization for the masks so far, and the design of masks that lower its error most.

    With the masks A and their readings y, the rows of ``mixing @ y`` are whitened innovations, ``innovations`` is
    ``mixing @ A``, and the estimate is ``gains' mixing y``. A batch appends rows to each and leaves the earlier rows
    as they are, so that it costs O(batch * masks * pixels). The earlier gains thus belong to earlier priors. The error
    covariance is computed in Joseph's form, which is exact for any gains.

    With `is_signed`, a mask is measured as +1 and -1, by a pair of frames. Call `add_masks` before `design_masks`.
    """

    _prior: ScenePrior
    _ratio: float

    def __init__(self, pixel_count: int, is_signed: bool) -> None:
        self._is_signed, self._min_ratio = is_signed, _MIN_RATIO_PER_PIXEL * pixel_count
        self._innovations = self._gains = np.zeros((0, pixel_count), np.float32)
        self._mixing = np.zeros((0, 0), np.float32)

    def _to_rows(self, masks: NDArray) -> NDArray:
        rows = masks.reshape(len(masks), -1).astype(np.float32)
        return 2 * rows - 1 if self._is_signed else rows

    def _apply_covariance(self, rows: NDArray) -> NDArray:
        """Multiply each of the (n, pixels) `rows` by the covariance of the estimate's error."""
        weights = rows @ self._gains.T
        scene_part = self._prior.apply_covariance(rows - weights @ self._innovations)
        noise_part = -self._ratio * weights @ self._mixing
        return scene_part - (scene_part @ self._innovations.T + noise_part @ self._mixing.T) @ self._gains

    def _whiten_readings(self, rows: NDArray, cross_covariance: NDArray) -> NDArray:
        """Return the matrix that whitens the innovations of `rows`, given their product with the error covariance."""
        return _compute_whitening(cross_covariance @ rows.T + self._ratio * np.eye(len(rows)), self._ratio)

    def add_masks(self, masks: NDArray, prior: ScenePrior, ratio: float) -> None:
        """Adopt `prior` and the noise variance `ratio` in its units, and condition on the (n, H, W) 0/1 `masks`."""
        self._prior, self._ratio = prior, float(ratio) + self._min_ratio
        rows, identity = self._to_rows(masks), np.eye(len(masks), dtype=np.float32)
        weights, cross_covariance = rows @ self._gains.T, self._apply_covariance(rows)
        whitening = self._whiten_readings(rows, cross_covariance)
        self._innovations = np.concat([self._innovations, whitening @ (rows - weights @ self._innovations)])
        self._gains = np.concat([self._gains, whitening @ cross_covariance])
        new_mixing = whitening @ np.hstack([-weights @ self._mixing, identity])
        self._mixing = np.concat([np.pad(self._mixing, ((0, 0), (0, len(masks)))), new_mixing])

    def _compute_eigenvectors(self, products: NDArray) -> NDArray:
        """Approximate the error covariance's leading eigenvectors by subspace iteration, from its first `products`."""
        for _ in range(_SUBSPACE_ITERATION_COUNT):
            gram = products @ products.T
            basis = _compute_whitening(gram, _RANK_TOLERANCE * gram.trace() + np.finfo(np.float32).tiny) @ products
            products = self._apply_covariance(basis)
        return np.linalg.eigh(products @ basis.T).eigenvectors.T @ products

    def design_masks(self, fixed_masks: NDArray) -> tuple[NDArray, NDArray]:
        """Return as many boolean masks as the (n, H, W) `fixed_masks`, and whether each of those is among them.

        The candidates are `fixed_masks`, the error covariance's eigenvectors thresholded at 0, and refinements of
        those that have more signal. The noise level decides among them.
        """
        count, groups = len(fixed_masks), [flatten_batch(fixed_masks) > 0]
        cross_covariances = [self._apply_covariance(self._to_rows(groups[0]))]
        vectors = self._compute_eigenvectors(cross_covariances[0])
        for step in range(1 + _REFINEMENT_COUNT):
            if step:  # the gradient of the information gain ``log det(M S M' + ratio)``; its sign is a Frank-Wolfe step
                whitening = self._whiten_readings(self._to_rows(groups[-1]), cross_covariances[-1])
                vectors = whitening.T @ whitening @ cross_covariances[-1]
            groups.append(vectors > 0)
            cross_covariances.append(self._apply_covariance(self._to_rows(groups[-1])))
        candidates, cross_covariance = np.concat(groups), np.concat(cross_covariances)
        covariance, products = cross_covariance @ self._to_rows(candidates).T, cross_covariance @ cross_covariance.T
        indices = select_greedily(covariance, products, self._ratio, count)
        return candidates[indices].reshape(fixed_masks.shape), np.isin(np.arange(count), indices)
