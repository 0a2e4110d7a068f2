"""The eigendecomposition of the readings' covariance under the Gaussian prior, for a stack of masks."""

import numpy as np

from singlepixel.arrays import Constant, NDArray, flatten_batch
from singlepixel.inference.prior import BAND_COUNT, compute_band_weights, compute_prior_spectrum
from singlepixel.patterns.dct import apply_dct

_RANK_TOLERANCE = 1e-14
_MAX_FLOAT64_SIZE = 2**19
_MAX_FLOAT32_CONDITION = 1e7
"""The largest ratio of eigenvalues for which rounding the strongest mode leaves the weakest mode accurate."""
_CHUNK_SIZE = 2**17


class Eigensystem:
    """``A C A' = U diag(eigenvalues) U'`` for (count, H, W) `masks` A: one decomposition for all noise levels.

    `eigenvectors` is U. The rows of the (rank, H * W) matrices `analysis` and `synthesis` are dual bases; a mode is a
    row of `analysis` times the root of its eigenvalue. `is_whole_image` is False if the masks cover only one tile.
    The other attributes are as in `Modes`.
    """

    def __init__(self, masks: NDArray, is_whole_image: bool, use_identity_prior: bool) -> None:
        shape = (masks.shape[1], masks.shape[2])
        if use_identity_prior:
            whitened, prior_std = flatten_batch(masks).astype(float), None
        else:
            whitened, prior_std = _whiten_masks(masks, is_whole_image)
        is_wide = whitened.shape[0] <= whitened.shape[1]
        values, vectors = np.linalg.eigh(whitened @ whitened.T if is_wide else whitened.T @ whitened)
        indices = np.flatnonzero(values > _RANK_TOLERANCE * values[-1] * len(values) ** 0.5)[::-1]
        self.eigenvalues, vectors = values[indices], vectors[:, indices]
        singular_values = np.sqrt(self.eigenvalues)
        self.eigenvectors = Constant(vectors if is_wide else whitened @ vectors / singular_values)

        dtype = np.float64 if use_identity_prior or whitened.size <= _MAX_FLOAT64_SIZE else np.float32
        if is_wide and self.eigenvalues[0] < _MAX_FLOAT32_CONDITION * self.eigenvalues[-1]:
            whitened = whitened.astype(dtype, copy=False)
        right_vectors = (vectors / singular_values).T.astype(whitened.dtype) @ whitened if is_wide else vectors.T
        right_vectors = right_vectors.astype(dtype, copy=False)
        del whitened

        if prior_std is None:
            self.analysis = self.synthesis = Constant(right_vectors)
            # Only the network reads these, and it never uses the identity prior.
            self.band_fractions = np.zeros((len(indices), BAND_COUNT))
        else:
            self.analysis, self.synthesis = (
                Constant(_apply_chunked_dct(right_vectors.reshape(-1, *shape), scale.astype(dtype), inverse=True))
                for scale in (1 / prior_std, prior_std)
            )
            weights = flatten_batch(compute_band_weights(shape)).T.astype(dtype)
            self.band_fractions = np.square(right_vectors, out=right_vectors) @ weights
        self.squared_norms = self.eigenvalues * np.einsum("kp,kp->k", self.analysis.value, self.analysis.value)
        self.leverage = np.einsum("kp,kp->p", self.analysis.value, self.synthesis.value).reshape(shape)


def _apply_chunked_dct(images: NDArray, scale: NDArray, inverse: bool = False) -> NDArray:
    """Return the flattened DCTs of ``images * scale``, computed in chunks to avoid large temporary arrays."""
    result, step = np.empty(images.shape, scale.dtype), max(1, _CHUNK_SIZE // images[0].size)
    for start in range(0, len(images), step):
        result[start : start + step] = apply_dct(images[start : start + step] * scale, inverse)
    return flatten_batch(result)


def _whiten_masks(masks: NDArray, is_whole_image: bool) -> tuple[NDArray, NDArray]:
    """Return ``A C^(1/2)`` in the DCT basis, and the (H, W) prior standard deviations of the DCT coefficients."""
    spectra, variances = _apply_chunked_dct(masks, np.ones(masks.shape[1:])), compute_prior_spectrum(masks[0].shape)
    power = np.einsum("kf,kf->f", spectra, spectra) * variances.ravel()
    if is_whole_image and power[0] > power[1:].max(initial=0) > 1e-9 * power[0]:
        # Under 0/1 masks, the mean would push the weakest modes below rounding error. It is fitted separately anyway.
        variances[0, 0] *= power[1:].max() / power[0]
    spectra *= np.sqrt(variances).ravel()
    return spectra, np.sqrt(variances)
