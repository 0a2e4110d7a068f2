"""Estimation of the low-dimensional spectral subspace of a scene's channels, by noise-whitened PCA.

The readings of channel c are ``y_c = A x_c + sigma_c n``, and the cube is close to ``x_c = sigma_c sum_k V[c, k] u_k``
for K orthonormal spectra V and images u. Then ``V' (y / sigma)`` are readings of the u_k with unit noise: K problems
instead of C, each with the light of all channels. V holds the leading eigenvectors of the whitened channels'
covariance, which is weighted towards the coarse modes, where a faint image is detectable first. K is the number of
eigenvalues above the Marchenko-Pastur edge, the largest that noise alone produces.
"""

from dataclasses import dataclass

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.inference.modes import Modes

_MIN_CHANNELS_TO_TRUNCATE = 16
"""Fewer channels give too few eigenvalues to locate the noise edge, and are cheap to reconstruct in full."""
_COARSE_MODE_FRACTION = 0.1
"""The fraction of the modes whose weight in the covariance is at least 1/2."""
_MAX_SAMPLED_VALUES = 2**22
"""In channels times modes."""
_MAX_ITERATIONS = 8
_NOISE_TOLERANCE = 0.05
"""The relative error of a channel's noise level. With many modes, it exceeds the spread of the noise eigenvalues."""
_MIN_RELATIVE_NOISE = 1e-7
"""Relative to the readings, because the solvers work in float32."""


class WhitenedModes:
    """`modes` scaled to unit noise variance, with the scene's mean and the detector's offset projected out."""

    def __init__(self, modes: Modes) -> None:
        self.modes, self._whitening = modes, modes.noise_variance.value**-0.5
        uniform, offset = modes.uniform_response.value * modes.is_mean_observable, modes.offset_response.value
        # An offset that differs from a uniform scene only by rounding error counts as brightness.
        residual = offset - uniform * (uniform @ offset) / (uniform @ uniform + 1e-300)
        is_offset_identifiable = np.abs(residual).max() > 1e-5 * np.abs(offset).max()
        self._design = np.stack([uniform, offset * is_offset_identifiable]) * self._whitening
        self._design_inverse = np.linalg.pinv(self._design)

    def _center_coefficients(self, coefficients: NDArray) -> NDArray:
        whitened = coefficients * self._whitening
        return whitened - whitened @ self._design_inverse @ self._design

    def decode_readings(self, readings: NDArray) -> NDArray:
        """Return the (batch, rank) centered coefficients of (batch, len) `readings`."""
        return self._center_coefficients(self.modes.decode_readings(readings))

    def analyze_images(self, images: NDArray) -> NDArray:
        """Return the (batch, rank) centered coefficients of (batch, H, W) `images`."""
        return self._center_coefficients(self.modes.analyze_images(images))

    def apply_adjoint(self, centered: NDArray) -> NDArray:
        """Apply the adjoint of `analyze_images` to coefficients that are already `centered`."""
        return self.modes.apply_adjoint((centered * self._whitening).astype(centered.dtype))


@dataclass(frozen=True)
class SpectralSubspace:
    """K spectra that span the signal of C channels."""

    sigma: NDArray
    """The (C,) noise standard deviations. Unless `is_calibrated`, they are known only up to a common factor."""
    vectors: NDArray
    """V, as (C, K), in order of decreasing eigenvalue."""
    weights: NDArray
    """The (K,) shrinkage factors: the fraction of each component that is signal, rather than fitted noise."""
    is_calibrated: bool

    def project_channels(self, channels: NDArray) -> NDArray:
        """Whiten (..., C, n) `channels` and project them to (..., K, n) components."""
        return (self.vectors / self.sigma[:, None]).T @ channels

    @property
    def mixing_matrix(self) -> NDArray:
        """The (C, K) spectra in the readings' units."""
        return self.sigma[:, None] * self.vectors


def _compute_principal_components(data: NDArray) -> tuple[NDArray, NDArray]:
    """Return the eigenvalues and eigenvectors of ``data @ data.T``, largest first, using the smaller Gram matrix."""
    if len(data) <= data.shape[1]:
        eigenvalues, vectors = np.linalg.eigh(data @ data.T)
    else:
        eigenvalues, right_vectors = np.linalg.eigh(data.T @ data)
        vectors = data @ right_vectors / np.sqrt(np.abs(eigenvalues) + 1e-300)
    return eigenvalues[::-1], vectors[:, ::-1]


def _select_components(whitened: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Return the spectra above the noise edge, and the squared cosine between each and the true spectrum.

    `whitened` is (C, n) and `weights` is (n,). The cosines follow from the spiked covariance model (Paul, Statistica
    Sinica 17, 2007).
    """
    eigenvalues, vectors = _compute_principal_components(whitened * weights**0.5)
    beta = len(whitened) * np.sum(weights**2) / weights.sum() ** 2  # the aspect ratio: channels per effective mode
    excess = eigenvalues / weights.sum() - 1 - beta
    rank = max(1, np.sum(excess > max(2 * beta**0.5, 2 * _NOISE_TOLERANCE)))
    excess = excess[:rank]
    discriminant = np.maximum(excess**2 - 4 * beta, 0)
    spikes = (excess + np.sqrt(discriminant)).clip(1e-300) / 2
    return vectors[:, : len(excess)], ((spikes - beta / spikes) / (spikes + beta)).clip(0, 1)


def estimate_subspace(centered: NDArray, snr: NDArray, sigma: NDArray | None, is_complex: bool) -> SpectralSubspace:
    """Estimate the subspace from the (C, n) whitened `centered` coefficients of any number of frames.

    `snr` is the (n,) prior signal-to-noise ratio of the modes. `sigma` is the (C,) noise level, or None to estimate
    it. With `is_complex`, the second half of the channels are the imaginary parts of the first half.
    """
    order = np.argsort(-snr, kind="stable")
    rank = int(_COARSE_MODE_FRACTION * len(snr))
    weights = snr / (snr + snr[order[rank]])
    # The power in a channel's finest modes is an upper bound on its noise.
    fine_modes = order[len(order) // 2 :]
    fine_power = np.mean(centered[:, fine_modes] ** 2, axis=1)
    max_noise = np.sqrt(fine_power)
    if is_complex:
        max_noise = np.tile(max_noise.reshape(2, -1).min(axis=0), 2)
    min_noise = _MIN_RELATIVE_NOISE * np.sqrt(np.mean(centered**2)) + 1e-150
    sample, channel_count = order[:: 1 + centered.size // _MAX_SAMPLED_VALUES], len(centered)
    centered, weights = centered[:, sample], weights[sample]
    noise = np.maximum(max_noise if sigma is None else sigma, min_noise)
    if channel_count < _MIN_CHANNELS_TO_TRUNCATE:
        vectors = _compute_principal_components(centered / noise[:, None] * weights**0.5)[1]
        vectors = np.linalg.qr(np.hstack([vectors, np.eye(channel_count)]))[0]  # a full basis, even from few modes
        return SpectralSubspace(noise, vectors, np.ones(channel_count), sigma is not None)
    for _ in range(_MAX_ITERATIONS):
        whitened = centered / noise[:, None]
        vectors, shrinkage = _select_components(whitened, weights)
        if sigma is not None:
            break
        # The residual is noise, except in a channel that makes up most of a component.
        leverage, residual = np.sum(vectors**2, axis=1), whitened - vectors @ (vectors.T @ whitened)
        degrees_of_freedom = np.maximum(1 - leverage, 0.5) * max(1, residual.shape[1] - vectors.shape[1])
        factor = np.where(leverage < 0.5, np.sqrt(np.sum(residual**2, axis=1) / degrees_of_freedom), 1)
        if np.abs(factor - 1).max() < _NOISE_TOLERANCE:
            break
        noise = np.maximum(noise * factor, min_noise)
    return SpectralSubspace(noise, vectors, shrinkage, True)
