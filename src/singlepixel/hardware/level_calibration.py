"""Measurement of the detector's dark and bright levels, of its saturation, and of the display's gamma."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.validation import Shape

MaskSampler = Callable[[NDArray], NDArray]
"""Shows a mask, and returns several detector values for it, as (values, channels)."""
_PROBE_FRACTIONS = (1 / 64, 1 / 16, 1 / 4)
"""The lit fraction of each probe mask. A small one detects slight clipping, and a large one heavy clipping in noise."""
_COARSE_LEVEL_COUNT, _FINE_LEVEL_COUNT = 7, 31
_POWER_LAW_TOLERANCE = 0.003
"""The fraction of full light by which a power law may miss a grey level, in addition to the noise."""


def _compute_mean_and_error(values: NDArray) -> tuple[NDArray, NDArray]:
    """Return the mean along the first axis, and its standard error."""
    return values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(len(values))


@dataclass(frozen=True)
class DetectorLevels:
    """The detector's response to an all-off and an all-on frame. Each field has shape (channels,)."""

    dark: NDArray
    bright: NDArray
    noise: NDArray
    """The standard deviation of one dark value."""
    is_clipped: NDArray

    @property
    def span(self) -> NDArray:
        return self.bright - self.dark

    def normalize_values(self, values: NDArray) -> NDArray:
        """Convert (values, channels) to fractions of full light, by least squares over the channels."""
        return (values - self.dark) @ self.span / (self.span @ self.span)

    @property
    def is_inverted(self) -> bool:
        """Whether light lowers the readings in every channel that responds strongly."""
        return bool(self.span.max() < 0.1 * -self.span.min())

    def has_faded(self, bright_values: NDArray) -> bool:
        """Return whether new (values, channels) of an all-on frame are significantly below half of full light."""
        fraction, error = _compute_mean_and_error(self.normalize_values(bright_values))
        return bool(fraction + 4 * error < 0.5)


def _detect_clipping(dark: NDArray, probes: list[NDArray], complements: list[NDArray], bright: NDArray) -> NDArray:
    """Return whether each channel clips, from the (values, channels) of the masks 0, g, 1 - g and 1, for sparse g.

    A linear detector has y(g) - y(0) = y(1) - y(1 - g). It clips if the left side is significant and the right side is
    near 0. This holds for any scene, however sparse, and needs no knowledge of the range. Clipping also removes noise.
    """
    groups = [dark, bright, *probes, *complements]
    dark_mean, bright_mean = dark.mean(axis=0), bright.mean(axis=0)
    probe_means = [values.mean(axis=0) for values in probes]
    complement_means = [values.mean(axis=0) for values in complements]
    low_steps = np.abs(probe_means - dark_mean)
    high_steps = np.abs(complement_means - bright_mean) + bright.std(axis=0)
    span, distinct = np.abs(bright_mean - dark_mean).max(), np.unique(np.concat(groups))
    # Rounding alone can differ by one least significant bit, so the shortfall must be larger.
    lsb = 1.0 if np.all(distinct % 1 == 0) else min(np.diff(distinct).min(initial=span), span / 20)
    max_error = np.max([_compute_mean_and_error(values)[1] for values in groups], axis=0)
    noise_limit, span_limit = 10 * max_error, 0.005 * span
    min_step = np.maximum(noise_limit, span_limit)
    is_flat = (low_steps > min_step) & (high_steps < 0.1 * low_steps)
    min_std = max(5 * lsb, 1e-9 * span)
    is_noiseless = (np.ptp(bright, axis=0) == 0) & (complements[-1].std(axis=0) > min_std)
    return is_flat.any(axis=0) & ((low_steps - high_steps).max(axis=0) > 1.5 * lsb) | is_noiseless


def measure_levels(sample_mask: MaskSampler, shape: Shape) -> DetectorLevels:
    """Measure the dark and bright levels, each twice so that drift is not mistaken for clipping."""
    ranks = np.random.default_rng(0).permutation(shape[0] * shape[1]).reshape(shape)
    masks = [1.0 * (ranks < fraction * ranks.size) for fraction in _PROBE_FRACTIONS]
    first_dark, probes = sample_mask(np.zeros(shape)), [sample_mask(mask) for mask in masks]
    first_bright, complements = sample_mask(np.ones(shape)), [sample_mask(1 - mask) for mask in masks]
    bright = np.concat([first_bright, sample_mask(np.ones(shape))])
    dark = np.concat([first_dark, sample_mask(np.zeros(shape))])
    is_clipped = _detect_clipping(dark, probes, complements, bright)
    return DetectorLevels(dark.mean(axis=0), bright.mean(axis=0), first_dark.std(axis=0, ddof=1), is_clipped)


def measure_gamma(sample_mask: MaskSampler, shape: Shape, levels: DetectorLevels) -> float | NDArray | None:
    """Return None for a linear display, the exponent of a power law, or else an isotonic table of (level, light)."""
    from scipy.optimize import isotonic_regression, minimize_scalar

    def measure_curve(count: int) -> tuple[NDArray, NDArray, NDArray]:
        greys = np.round(np.linspace(0, 255, count + 2)[1:-1]) / 255  # exact in eight bits
        fractions = (levels.normalize_values(sample_mask(np.full(shape, grey))) for grey in greys)
        light, errors = np.array(list(map(_compute_mean_and_error, fractions))).T
        return greys, light, errors

    greys, light, errors = measure_curve(_COARSE_LEVEL_COUNT)
    exponent = minimize_scalar(lambda gamma: np.sum((greys**gamma - light) ** 2), bounds=(0.1, 10)).x
    for gamma in (1, float(exponent)):
        tolerance = 4 * errors.max() + _POWER_LAW_TOLERANCE * (gamma != 1) + 1e-4
        if np.all(np.abs(greys**gamma - light) <= tolerance):
            return None if gamma == 1 else round(gamma, 4)
    greys, light, _ = measure_curve(_FINE_LEVEL_COUNT)
    return np.stack([np.r_[0, greys, 1], np.r_[0, isotonic_regression(light).x.clip(0, 1), 1]], axis=1)
