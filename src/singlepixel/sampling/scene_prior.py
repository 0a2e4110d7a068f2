"""A nonstationary, oriented Gaussian prior, fitted to a reconstruction and its error map, for designing masks."""

import numpy as np

from singlepixel.arrays import NDArray, flatten_batch
from singlepixel.inference.prior import compute_prior_spectrum
from singlepixel.patterns.dct import apply_dct_filter
from singlepixel.validation import Shape

# Chosen on the validation photos.
_ERROR_EXPONENT = 1.1
_NOISY_EXPONENT, _HALF_EXPONENT_RATIO = 0.6, 0.01
"""In noise, more even weights are better, so they are raised to a power. It is midway to 1 at this ratio."""
_ORIENTATION_COUNT = 4
"""With more, the masks follow the edges so closely that the network cannot resolve what lies between them."""
_MIN_ORIENTATION_ENERGY = 0.1
"""Added to each orientation's energy, relative to their mean."""
_SMOOTHING_WIDTH = 0.45
"""The standard deviation of the window that measures the energies, in sample spacings."""
_MAX_RELATIVE_POWER = 15.0
"""Relative to the cutoff. Coarser power is already measured, and the weights would spread it to finer frequencies."""
_CHUNK_SIZE = 2**17
"""In values. The temporary arrays then fit in a CPU's cache."""


def _compute_angular_windows(shape: Shape) -> NDArray:
    """Return one steerable window for each orientation, on the grid of ``rfft2``. The windows sum to 1."""
    angles = np.arctan2(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
    orientations = np.linspace(0, np.pi, _ORIENTATION_COUNT, endpoint=False)
    windows = np.cos(angles - orientations[:, None, None]) ** (2 * _ORIENTATION_COUNT - 2)
    return windows / windows.sum(axis=0)


def _resample_to_fft_grid(spectrum: NDArray) -> NDArray:
    """Return the (H, W) DCT `spectrum` at the frequencies of ``rfft2``."""
    height, width = spectrum.shape
    rows, columns = np.minimum(np.arange(height), height - np.arange(height)), np.arange(width // 2 + 1)
    return spectrum[np.ix_(np.minimum(2 * rows, height - 1), np.minimum(2 * columns, width - 1))]


def _compute_orientation_weights(detail: NDArray, windows: NDArray, smoothing_std: float) -> NDArray:
    """Return the (orientations, H, W) local energies of the (H, W) `detail`, divided by their mean at each pixel."""
    from scipy.ndimage import gaussian_filter

    bands = np.fft.irfft2(np.fft.rfft2(detail) * np.sqrt(windows), detail.shape)
    energies = gaussian_filter(bands**2, smoothing_std, axes=(1, 2))
    energies += _MIN_ORIENTATION_ENERGY * energies.mean(axis=0) + np.finfo(float).tiny
    return energies / energies.mean(axis=0)


class ScenePrior:
    """The covariance of ``error^g * sum_k(w_k t_k)``, where t_k is a stationary, periodic field of orientation k.

    The (H, W) `error` map sets the local variance. The weights w divide it among the orientations as the finest detail
    of the (H, W) `image` is divided. Beyond the cutoff, which is the frequency that `mode_count` coarse-to-fine modes
    reach, the mean spectrum is that of the stationary prior. `relative_ratio` is the noise-to-signal ratio of the
    median mode.
    """

    def __init__(self, image: NDArray, error: NDArray, mode_count: int, relative_ratio: float = 0.0) -> None:
        self._shape = shape = (image.shape[0], image.shape[1])
        spectrum, windows = compute_prior_spectrum(shape), _compute_angular_windows(shape)
        relative_power = spectrum / np.sort(spectrum, axis=None)[-mode_count]
        limited_spectrum = spectrum / (1 + relative_power / _MAX_RELATIVE_POWER)
        self._spectra = (windows * _resample_to_fft_grid(limited_spectrum)).astype(np.float32)

        detail, spacing = apply_dct_filter(image, 1 / (1 + relative_power)), np.sqrt(image.size / mode_count)
        orientation_weights = _compute_orientation_weights(detail, windows, _SMOOTHING_WIDTH * spacing)
        exponent = _NOISY_EXPONENT + (1 - _NOISY_EXPONENT) / (1 + relative_ratio / _HALF_EXPONENT_RATIO)
        variances = (error ** (2 * _ERROR_EXPONENT) * orientation_weights) ** exponent
        self._weights = np.sqrt(variances / (variances.mean() or 1.0)).astype(np.float32)

    def apply_covariance(self, rows: NDArray) -> NDArray:
        """Multiply each of the (n, pixels) float32 `rows` by the covariance."""
        from scipy import fft  # faster than NumPy's in float32

        images = rows.reshape(-1, *self._shape)
        result, step = np.empty_like(images), max(1, _CHUNK_SIZE // self._weights.size)
        for start in range(0, len(rows), step):
            spectra = fft.rfft2(self._weights * images[start : start + step, None])
            spectra *= self._spectra
            fields = fft.irfft2(spectra, self._shape, overwrite_x=True)
            result[start : start + step] = np.einsum("nkhw,khw->nhw", fields, self._weights)
        return flatten_batch(result)
