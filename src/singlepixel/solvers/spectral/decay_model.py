"""Model histograms of a fluorescence decay, ``a * (irf * exp(-t / tau)) + b``, on a logarithmic grid of lifetimes tau.

The parameters that all pixels share are fitted by iterative reconvolution of averaged decays: the delay and the
width of the instrument response function (IRF), and the excitation period. The amplitude a and the background b are
eliminated by variable projection (Golub and Pereyra, SIAM Journal on Numerical Analysis 10, 1973).
"""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError

_GRID_SIZE = 256
_MIN_LIFETIME_BINS, _MAX_LIFETIME_WINDOWS = 0.3, 2.0
_GROUP_COUNT = 32


def compute_lifetime_grid(bin_count: int) -> NDArray:
    """Return the lifetime of each template, in bins."""
    return np.geomspace(_MIN_LIFETIME_BINS, _MAX_LIFETIME_WINDOWS * bin_count, _GRID_SIZE)


def _compute_model_decays(irf: NDArray, window_fraction: float) -> NDArray:
    """Return the (grid, bins) decays excited by `irf`. The bins span `window_fraction` of the excitation period."""
    count = len(irf)
    lifetimes, lags = compute_lifetime_grid(count)[:, None], np.arange(-count, count)
    period = count / max(window_fraction, 1e-3)
    last_pulse = np.heaviside(lags, 0.5) * np.exp(-np.abs(lags) / lifetimes)
    earlier_pulses = np.exp(-(lags + period) / lifetimes) / -np.expm1(-period / lifetimes)
    spectra = np.fft.rfft(last_pulse + earlier_pulses) * np.fft.rfft(irf, 2 * count)
    return np.fft.irfft(spectra)[:, count:]


def whiten_decays(decays: NDArray, weights: NDArray) -> NDArray:
    """Subtract the best constant from (..., bins) `decays`, and scale them to equal noise in each bin."""
    return (decays - (decays @ weights / weights.sum())[..., None]) * weights**0.5


def normalize_rows(rows: NDArray) -> NDArray:
    return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-300)


def _normalize_irf(irf: object, bin_count: int) -> NDArray:
    """Return `irf` without its constant background, and with a peak of 1."""
    values = np.asarray(irf, float)
    if values.shape != (bin_count,):
        raise InputError(f"`irf=` needs one value for each of the {bin_count} time bins, got shape {values.shape}")
    if not np.isfinite(values).all() or values.max() <= (background := np.median(values)):
        raise InputError("`irf=` must be finite, and contain a pulse above its median")
    return (values - background) / (values.max() - background)


def _average_similar_decays(decays: NDArray) -> NDArray:
    """Group (pixels, bins) `decays` by mean arrival time, and return an intensity-weighted mean for each group."""
    intensity = decays.sum(axis=1).clip(1e-30)
    arrival_times = decays @ np.arange(decays.shape[1]) / intensity
    order = np.argsort(arrival_times)
    power = np.cumsum(intensity[order] ** 2)
    thresholds = power[-1] * np.arange(1, _GROUP_COUNT) / _GROUP_COUNT
    groups = np.split(order, np.searchsorted(power, thresholds))
    return np.stack([normalize_rows(intensity[group]) @ decays[group] for group in groups])


def _interpolate_maxima(scores: NDArray) -> NDArray:
    """Return the maximum of each column, from a parabola through three points, so that it varies smoothly."""
    index = scores.argmax(axis=0).clip(1, len(scores) - 2)
    before, center, after = (scores[index + shift, np.arange(len(index))] for shift in (-1, 0, 1))
    second_difference = before + after - 2 * center
    slope, curvature = (after - before) / 2, np.minimum(second_difference, -1e-30)
    step = (-slope / curvature).clip(-1, 1)
    return center + step * slope + step**2 * curvature / 2


def fit_templates(decays: NDArray, weights: NDArray, irf: object) -> NDArray:
    """Fit the parameters that all (pixels, bins) `decays` share, and return the whitened, normalized model decays."""
    from scipy.optimize import minimize
    from scipy.special import ndtr

    measured_irf = None if irf is None else _normalize_irf(irf, len(weights))
    groups, total = whiten_decays(_average_similar_decays(decays), weights), decays.sum(axis=0)
    bins, rise_index = np.arange(len(total)), int(np.argmax(total >= (total.max() + total.min()) / 2))
    scale = max(1.0, (total.argmax() - rise_index) / 2)  # roughly the IRF's standard deviation, in bins

    def create_templates(parameters: NDArray) -> NDArray:
        window_fraction, delay, width = 1 / (1 + parameters[0] ** 2), scale * parameters[1], parameters[2].clip(-3, 3)
        if measured_irf is None:  # the first bin also receives any part of the pulse that precedes it
            z_scores = (bins + 1 - rise_index - delay) / (scale * np.exp(width))
            response = np.diff(ndtr(z_scores), prepend=0)
        else:  # binning and interpolation broaden a measured pulse, which a second difference undoes
            response = np.interp(bins - delay, bins, measured_irf)
            response += width / 4 * np.diff(np.pad(response, 1, "edge"), 2)
        return normalize_rows(whiten_decays(_compute_model_decays(response, window_fraction), weights))

    def compute_residual(parameters: NDArray) -> float:
        amplitudes = _interpolate_maxima(create_templates(parameters) @ groups.T).clip(0)
        explained_energy, total_energy = np.sum(amplitudes**2), np.sum(groups**2)
        return float(1 - explained_energy / (total_energy + 1e-300))

    start = np.array([0.5, 0, 0])
    options = {"initial_simplex": [start, *(start - 0.4 * np.eye(3))], "xatol": 0.02, "fatol": 1e-6, "maxfev": 200}
    return create_templates(minimize(compute_residual, start, method="Nelder-Mead", options=options).x)
