"""Time-of-flight depth and intensity from a cube of time bins, for a scene with one surface per pixel."""

import numpy as np

from singlepixel.arrays import NDArray

SPEED_OF_LIGHT = 299_792_458.0
_PULSE_SAMPLE_COUNT = 64
_MIN_FILTER_SIGMA = 0.7
"""In bins. With a narrower filter, a peak has too few nonzero neighbors for sub-bin interpolation."""


def _estimate_pulse_sigma(cube: NDArray) -> float:
    """Return the sigma, in bins, of a Gaussian with the median FWHM of the brightest pixels' echoes."""
    echoes = np.moveaxis(cube, -3, -1).reshape(-1, cube.shape[-3])
    ranking = np.argsort(-echoes.max(axis=1))
    echoes = echoes[ranking[:_PULSE_SAMPLE_COUNT]]
    return float(np.median(np.sum(echoes > echoes.max(axis=1, keepdims=True) / 2, axis=1))) / 2.355


def locate_echoes(cube: NDArray) -> tuple[NDArray, NDArray]:
    """Return each pixel's arrival time, in bins from 0, and its background-subtracted intensity.

    `cube` is (..., bins, H, W). A Gaussian matched filter finds the peak, and a parabola through the logarithms of
    the three highest bins refines it, which is exact for a Gaussian pulse.
    """
    from scipy.ndimage import gaussian_filter1d

    cube, bin_count = cube - np.median(cube, axis=-3, keepdims=True), cube.shape[-3]
    sigma = max(_estimate_pulse_sigma(cube), _MIN_FILTER_SIGMA)
    filtered = gaussian_filter1d(cube, sigma, axis=-3, mode="constant")
    peak_index = filtered.argmax(axis=-3, keepdims=True)
    neighbors = [(peak_index + shift).clip(0, bin_count - 1) for shift in (-1, 0, 1)]
    samples = [np.take_along_axis(filtered, indices, -3) for indices in neighbors]
    floor = 1e-3 * samples[1].clip(0) + 1e-300
    floored = [np.maximum(sample, floor) for sample in samples]
    before, center, after = (np.log(sample) for sample in floored)
    arrival = peak_index + ((before - after) / (2 * (before + after - 2 * center) - 1e-12)).clip(-0.5, 0.5)
    window = np.abs(np.arange(bin_count)[:, None, None] - arrival) <= 3 * sigma
    return arrival[..., 0, :, :], np.sum(cube * window, axis=-3)


def estimate_depth_and_intensity(cube: NDArray, times: NDArray) -> tuple[NDArray, NDArray]:
    """Return the (..., H, W) depth in meters and the intensity. `times` are the bins' round-trip times in seconds."""
    arrival, intensity = locate_echoes(cube)
    return np.interp(arrival, np.arange(len(times)), times) * SPEED_OF_LIGHT / 2, intensity
