"""Fourier ring correlation (FRC): ``sum(F G) / sqrt(sum(F^2) sum(G^2))`` over each ring of spatial frequency.

F and G are discrete cosine transforms, which equal the Fourier transforms of the images mirrored at their borders.
The borders then add no spurious correlation, and no window function is needed.
"""

import math
from dataclasses import dataclass

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.patterns.dct import apply_dct

_NYQUIST_FREQUENCY = 0.5
_MAX_RING_COUNT = 64


@dataclass(frozen=True)
class FrcCurve:
    """One value for each ring of spatial frequency."""

    frequencies: NDArray
    """In cycles per pixel."""
    values: NDArray

    def find_cutoff_period(self, threshold: float) -> float:
        """Return the period in pixels where the curve first falls below `threshold`: 2 if never, inf in ring 0."""
        below = np.flatnonzero(self.values < threshold)
        if not len(below):
            return 1 / _NYQUIST_FREQUENCY
        if not (ring := below[0]):
            return math.inf
        bracket = [ring, ring - 1]
        return 1 / float(np.interp(threshold, self.values[bracket], self.frequencies[bracket]))


def _compute_ring_sums(first: NDArray, second: NDArray) -> list[NDArray]:
    """Return the sums of ``F G``, ``F^2`` and ``G^2`` over each ring, pooled over the stacks' leading axes."""
    height, width = first.shape[-2:]
    count = min(max(height // 2, width // 2, 1), _MAX_RING_COUNT)
    vertical, horizontal = np.arange(height)[:, None] / height, np.arange(width) / width
    radii = np.hypot(vertical, horizontal).ravel()
    rings = np.ceil(radii * count - 1e-9).astype(int)  # bin 0 contains only the DC term, and is dropped
    f, g = (apply_dct(stack.reshape(-1, height, width).astype(float)) for stack in (first, second))
    return [np.bincount(rings, x.sum(axis=0).ravel(), count + 1)[1 : count + 1] for x in (f * g, f * f, g * g)]


def _build_ratio_curve(numerator: NDArray, denominator: NDArray) -> FrcCurve:
    count = len(numerator)
    values = np.divide(numerator, denominator, out=np.zeros(count), where=denominator > 0)
    # The inner rings contain few coefficients, and one random dip must not set the cutoff.
    smoothed = np.convolve(np.pad(values, 1, "edge"), (0.25, 0.5, 0.25), "valid")
    return FrcCurve(_NYQUIST_FREQUENCY * (np.arange(count) + 0.5) / count, smoothed)


def compute_frc(first: NDArray, second: NDArray) -> FrcCurve:
    """Return the smoothed FRC of two (..., H, W) image stacks, pooled over their leading axes."""
    fg, ff, gg = _compute_ring_sums(first, second)
    return _build_ratio_curve(fg, np.sqrt(ff * gg))


def compute_recovered_power(images: NDArray, scenes: NDArray) -> FrcCurve:
    """Return 1 minus each ring's error power over its scene power, or 0 if less. Unlike FRC, it detects attenuation."""
    fg, ff, gg = _compute_ring_sums(images, scenes)
    return _build_ratio_curve((2 * fg - ff).clip(0), gg)


def format_period(period: float) -> str:
    return f"{period:.1f} pixels" if math.isfinite(period) else "none"
