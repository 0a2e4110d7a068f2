"""Fourier patterns distorted by a nonlinear display response, expanded in their harmonics."""

from collections.abc import Callable

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, compute_max_abs, flatten_batch
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.basis import Basis, DerivedBasis

_SAMPLES_PER_PERIOD = 1024
_MAX_HARMONIC = 24
_MIN_RELATIVE_AMPLITUDE = 1e-4
"""Relative to the fundamental. One quantization step of an 8-bit display is 80 times as large."""
_MAX_ITERATIONS = 60


class DistortedFourierPatterns(Patterns):
    """The `ideal` Fourier patterns after the elementwise response `curve`.

    Each frame is ``curve((1 + cos t) / 2) = c_0 + sum_n c_n cos(n t)``. Harmonic n is a Fourier pattern with n times
    the frequency and phase. `contrast` is the amplitude of the fundamental relative to that of the ideal patterns.
    """

    family = "bent fourier"
    peak, is_grey = 1.0, True

    def __init__(self, ideal: Patterns, curve: Callable[[NDArray], NDArray]) -> None:
        super().__init__(ideal.shape, len(ideal))
        self.ideal, self._curve, self.phases = ideal, curve, ideal.phases
        self.is_unstructured, self.frames_per_pattern = ideal.is_unstructured, ideal.frames_per_pattern
        c = 2 * np.fft.rfft(self._sample_waveform(_SAMPLES_PER_PERIOD)).real[: _MAX_HARMONIC + 1] / _SAMPLES_PER_PERIOD
        self.contrast = 2 * float(c[1])
        shape, frequencies, phases = ideal.shape, ideal.fields()["frequencies"], np.array(ideal.phases)
        self._harmonics = [
            (2 * float(c[n]), ideal.from_fields(shape=shape, frequencies=n * frequencies % shape, steps=n * phases))
            for n in range(1, len(c))
            if abs(c[n]) > _MIN_RELATIVE_AMPLITUDE * abs(c[1])
        ]
        # The image mean dominates the readings, so a constant makes each frame's mean exact despite the truncation.
        periods, inverse = np.unique(np.lcm(*(shape // np.gcd(frequencies, shape)).T), return_inverse=True)
        means = np.array([[self._sample_waveform(n, phase / 360).mean() for phase in phases] for n in periods])
        truncated_means = self._measure_harmonics(np.ones((1, *shape)))[0] / self.pixels
        self._offsets = Constant(means[inverse].ravel() - truncated_means)

    def _sample_waveform(self, period: int, phase_cycles: float = 0.0) -> NDArray:
        """Return one cycle of the distorted sinusoid at `period` evenly spaced samples."""
        return self._curve((1 + np.cos(2 * np.pi * (np.arange(period) / period + phase_cycles))) / 2)

    def _measure_harmonics(self, images: Array) -> Array:
        return sum(weight * harmonic.measure(images) for weight, harmonic in self._harmonics)

    def subset(self, kept: NDArray) -> Patterns | None:
        ideal = self.ideal.subset(kept)
        return None if ideal is None else ideal.mapped(self._curve)

    def measure(self, images: Array) -> Array:
        total = flatten_batch(images).sum(axis=1, keepdims=True)
        return self._measure_harmonics(images) + self._offsets.cast_like(images) * total

    def light(self, images: Array) -> Array:
        return self.measure(images)

    def backproject(self, readings: Array) -> Array:
        sinusoids = sum(weight * harmonic.backproject(readings) for weight, harmonic in self._harmonics)
        return sinusoids + (readings @ self._offsets.cast_like(readings))[:, None, None]

    def basis(self) -> Basis | None:
        return None if (ideal_basis := self.ideal.basis()) is None else _FundamentalBasis(self, ideal_basis)


class _FundamentalBasis(DerivedBasis):
    """The basis Q of the ideal patterns. Harmonics outside its span alias into it, at 2% of the unmeasured detail."""

    def __init__(self, patterns: DistortedFourierPatterns, ideal_basis: Basis) -> None:
        super().__init__(ideal_basis, patterns.contrast**2)
        self._patterns, phasor_sum = patterns, np.exp(1j * np.radians(patterns.ideal.phases)).sum()
        # Unevenly spaced phase steps alias several times as much.
        self.is_approximate = bool(max(abs(phasor_sum.real), abs(phasor_sum.imag)) > 1e-6)

    def decode_readings(self, readings: Array) -> Array:
        """Solve by Richardson iteration, ``z += decode(y - A Q' z) / contrast``.

        It converges because the fundamental dominates the harmonics.
        """
        patterns, decode = self._patterns, self._parent.decode_readings
        coefficients = decode(readings) / patterns.contrast
        for _ in range(_MAX_ITERATIONS):
            step = decode(readings - patterns.measure(self.synthesize_images(coefficients))) / patterns.contrast
            coefficients = coefficients + step
            if (abs(step) <= 1e-8 * compute_max_abs(coefficients)).all():
                break
        return coefficients
