"""Estimation of the noise and the offset from redundant readings: pairs, phase steps, repeats and dark frames."""

import math

import numpy as np

from singlepixel.arrays import Array, Constant, compute_dot, compute_rms, take_indices
from singlepixel.inference.modes import Modes
from singlepixel.inference.modes.adaptive import AdaptiveModes
from singlepixel.inference.modes.base import TINY
from singlepixel.inference.noise_statistics import compute_trimmed_std
from singlepixel.inference.shot_noise import is_proportional_to_flux

_MIN_DEGREES_OF_FREEDOM = 16
"""Enough to determine the noise to within 20%."""
_MIN_ADAPTIVE_DEGREES_OF_FREEDOM = 4
"""The prior attributes the detail that adaptive masks find to noise. They have more repeats where the noise matters."""
_OFFSET_THRESHOLD_SIGMAS = 4.0
_MAX_SAMPLES = 4096
_MIN_OFFSET_ENERGY = 0.05
"""The squared norm of a unit offset's residual, below which noise would hide the offset."""


class RedundancyResiduals:
    """Statistics of ``r = y - A A^+ y``, the (batch, len) component of the readings y that no image explains."""

    def __init__(self, modes: Modes) -> None:
        self._modes, count = modes, len(modes.patterns)
        self._degrees_of_freedom = max(0, count - modes.rank)
        self.is_offset_identifiable = False
        min_count = _MIN_ADAPTIVE_DEGREES_OF_FREEDOM if isinstance(modes, AdaptiveModes) else _MIN_DEGREES_OF_FREEDOM
        self.is_noise_identifiable = self._degrees_of_freedom >= min_count
        if not self._degrees_of_freedom:
            return
        offset_residual = self._compute_residuals(np.ones((1, count)))
        energy = compute_dot(offset_residual, offset_residual).item()
        self.is_offset_identifiable = energy > _MIN_OFFSET_ENERGY
        self._offset_residual = Constant(offset_residual * self.is_offset_identifiable)
        self._offset_energy = energy if self.is_offset_identifiable else 1.0
        sums = modes.patterns.sums[None]
        self._mean_weights = Constant(sums / (compute_dot(sums, sums) + TINY) * modes.is_mean_observable)
        self._mean_per_offset = compute_dot(self._mean_weights.value, self._offset_residual.value).item()
        noise_dof = self._degrees_of_freedom - 1
        self._offset_threshold = _OFFSET_THRESHOLD_SIGMAS**2 / (self._offset_energy * max(1, noise_dof))
        """The smallest significant squared offset, for residuals of unit energy."""
        if not noise_dof:
            return
        # Simulated unit noise shows which residuals can be nonzero, and calibrates their scale.
        probe_count = int(np.clip(min(2**14 // self._degrees_of_freedom, 2**21 // count), 2, 64))
        rng = np.random.default_rng(0)
        offsets, probes = self.fit_offset(rng.standard_normal((probe_count, count)))
        if (offset_variance := float(np.mean(offsets**2))) * _MIN_OFFSET_ENERGY > 1:
            # A fast decoder is not a least-squares fit, so the offset can be far noisier than its energy implies. A
            # false one would then ruin the image, so the threshold is Student's t, in Wallace's approximation.
            squared_t = noise_dof * math.expm1(_OFFSET_THRESHOLD_SIGMAS**2 / (noise_dof - 0.5))
            self._offset_threshold = squared_t * offset_variance * probe_count / (float(np.sum(probes**2)) + TINY)
        if self.is_noise_identifiable:
            magnitudes = np.abs(probes).mean(axis=0)
            informative = np.flatnonzero(magnitudes > 0.01 * magnitudes.max())
            sample, lag = rng.permutation(len(informative))[:_MAX_SAMPLES], modes.patterns.frames_per_pattern
            self._indices = Constant(informative[sample])
            self._next_indices = Constant(np.roll(informative, -lag)[sample])
            self._unit_noise = Constant(rng.standard_normal((1, count)))
            self._unit_difference_std = float(self._compute_difference_std(probes).mean())

    def _compute_residuals(self, readings: Array) -> Array:
        return readings - self._modes.encode_coefficients(self._modes.decode_readings(readings))

    def _compute_difference_std(self, r: Array) -> Array:
        """Return the spread of `r` between consecutive patterns. It ignores drift, which cancels in a pair too."""
        return compute_trimmed_std(take_indices(r, self._indices) - take_indices(r, self._next_indices))

    def fit_offset(self, readings: Array) -> tuple[Array, Array]:
        """Return the (batch, 1) least-squares offset, 0 if it is not identifiable, and the residuals without it."""
        r = self._compute_residuals(readings)
        offset = compute_dot(r, self._offset_residual.cast_like(r)) / self._offset_energy
        return offset, r - offset * self._offset_residual.cast_like(r)

    def fit_mean(self, offset: Array, r: Array) -> Array:
        """Return the (batch, 1) correction of the decoded mean that explains both results of `fit_offset` best."""
        return compute_dot(r, self._mean_weights.cast_like(r)) + offset * self._mean_per_offset

    def is_offset_significant(self, offset: Array, r: Array) -> Array:
        """Return the (batch, 1) outcome of a t-test of `offset` against the noise in the residuals `r`."""
        return offset**2 > self._offset_threshold * compute_dot(r, r)

    def detect_shot_noise(self, readings: Array, r: Array) -> Array:
        """Return a (batch, 1) mask that is true where the variance of `r` grows in proportion to the `readings`."""
        return is_proportional_to_flux(take_indices(r, self._indices), abs(take_indices(readings - r, self._indices)))

    def estimate_noise(self, r: Array, variances: Array | None = None) -> Array:
        """Return the (batch, 1) standard deviation of a reading's noise.

        With (batch, len) relative `variances`, it is that of a reading whose relative variance is 1.
        """
        if variances is None:
            return self._compute_difference_std(r) / self._unit_difference_std
        # Untrimmed, and weighted towards the bright readings, because a few of them hold all of a dark scene's noise.
        weights = (variances + variances.mean(axis=1, keepdims=True)) ** -0.5
        simulated = self._compute_residuals(self._unit_noise.cast_like(r) * variances**0.5)
        return compute_rms(r * weights) / compute_rms(simulated * weights)
