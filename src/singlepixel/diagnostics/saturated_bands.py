"""Imputation of a spectrometer's saturated values by censored (Tobit) regression on its unsaturated bands.

A scene has few distinct spectra, so each band is nearly a linear combination of the others.
"""

from itertools import pairwise

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.report import Finding
from singlepixel.diagnostics.sample_index_map import SampleIndexMap
from singlepixel.patterns import Patterns

_GROUP_COUNT = 12
"""The regressors are the means of this many groups of bands: more than a scene's spectra, each with little noise."""
_STAGE_COUNT, _EM_ITERATIONS = 16, 10
_MIN_TIE_COUNT = 5
"""Fewer integer counts can share the maximum by chance."""
_NEIGHBOUR_COUNT = 8
"""The number of levels below the maximum whose counts show how many ties occur without saturation."""


def _detect_saturation(bands: NDArray) -> NDArray | None:
    """Return the mask of the (C, n) `bands` at their maximum, or None if chance explains that many ties."""
    is_max = bands == bands.max()
    if np.count_nonzero(is_max) < _MIN_TIE_COUNT or not bands.max():  # a dark scene reads 0 without clipping
        return None
    counts = np.unique(bands[is_max.any(axis=1)], return_counts=True)[1]
    is_excess = len(counts) > _NEIGHBOUR_COUNT and counts[-1] > 2 * counts[-1 - _NEIGHBOUR_COUNT : -1].max()
    return is_max if is_excess else None


def _fit_tobit(y: NDArray, is_censored: NDArray, regressors: NDArray, pseudoinverse: NDArray) -> NDArray:
    """Return estimates of the right-censored ``y[is_censored]``, by expectation-maximization.

    Each is the mean of a truncated Gaussian. Least squares would be biased low where noise alone causes saturation,
    which resembles dead time. `pseudoinverse` is that of the (n, k) `regressors`.
    """
    from scipy.special import erfcx

    y, level = y.copy(), y.max()
    fitted = regressors @ np.linalg.lstsq(regressors[~is_censored], y[~is_censored], rcond=1e-7)[0]
    variance = np.var((y - fitted)[~is_censored])
    for _ in range(_EM_ITERATIONS):
        sigma = np.sqrt(variance) + 1e-9 * abs(level) + 1e-100
        alpha = (level - fitted[is_censored]) / sigma
        hazard = np.sqrt(2 / np.pi) / erfcx(alpha / np.sqrt(2))
        y[is_censored] = fitted[is_censored] + sigma * hazard
        fitted = regressors @ (pseudoinverse @ y)
        variance = (np.sum((y - fitted) ** 2) + sigma**2 * (1 + alpha * hazard - hazard**2).clip(0, 1).sum()) / len(y)
    return y[is_censored]


def _estimate_saturated_values(bands: NDArray, is_max: NDArray) -> tuple[NDArray, list[int]]:
    """Return the (C, n) `bands` imputed where `is_max`, and the indices of the bands with too few values to fit.

    The least saturated bands are imputed first and then join the regressors, since the weakest bands alone may lack
    one of the spectra.
    """
    bands, counts, failed_bands = bands.astype(float), is_max.sum(axis=1), []
    ranks = np.linspace(_GROUP_COUNT - 1, len(counts) - 1, _STAGE_COUNT + 1).astype(int)
    limits = np.unique(np.sort(counts)[ranks])
    is_first_stage = counts <= limits[0]
    is_usable = ~is_max[is_first_stage].any(axis=0)  # the all-on frame may saturate every band
    for low, high in pairwise(limits):
        means = (bands[group].mean(axis=0) for group in np.array_split(np.flatnonzero(counts <= low), _GROUP_COUNT))
        regressors = np.stack([np.ones(bands.shape[1]), *means], axis=1)[is_usable]
        pseudoinverse = np.linalg.pinv(regressors, 1e-7)
        for band in np.flatnonzero((low < counts) & (counts <= high)):
            if np.count_nonzero(~(is_censored := is_max[band, is_usable])) < 2 * regressors.shape[1]:
                bands[band] = bands[band].max()
                failed_bands.append(int(band))
            else:
                estimates = _fit_tobit(bands[band, is_usable], is_censored, regressors, pseudoinverse)
                bands[band, is_max[band] & is_usable] = estimates
    return bands, sorted(failed_bands)


def repair_saturated_bands(values: NDArray, patterns: Patterns) -> tuple[NDArray, Finding | None]:
    """Return (..., C, n) raw `values` with those at full scale imputed, and a finding if there were any.

    If there are too few bands for the regression, `values` are unchanged and the finding's fix sets `clip`.
    """
    channels_first = np.moveaxis(values, -2, 0)
    if (is_max := _detect_saturation(bands := channels_first.reshape(len(channels_first), -1))) is None:
        return values, None
    count, level = np.count_nonzero(is_max.any(axis=1)), float(bands.max())
    message = f"{count} channel(s) saturate at {level:g}. Shorten the exposure or lower the gain."
    is_widespread = len(bands) - count < _GROUP_COUNT
    if is_widespread and SampleIndexMap(patterns, None, len(patterns), Corrections()).has_local_masks:
        return values, None  # under local masks, a uniform white region also gives ties
    if is_widespread and is_max.mean(axis=1).max() > 0.5:  # no regressor is left for that band
        return values, Finding("clipping", message, action="stop")
    if len(bands) < 2 * _GROUP_COUNT:
        return values, Finding("clipping", message, {"clip": level}, "correct")
    bands, failed = _estimate_saturated_values(bands, is_max)
    if failed:
        message += f" {len(failed)} of them, from channel {failed[0]} on, do so nearly throughout and give no image."
    if is_widespread:
        message += " Some readings saturate nearly all of them, so the images' mean levels may be too low."
    finding = Finding("clipping", message, action="report" if failed or is_widespread else "correct")
    return np.moveaxis(bands.reshape(channels_first.shape), 0, -2), finding
