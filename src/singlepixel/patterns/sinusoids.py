"""Signed sinusoidal patterns, which a projector shows as their positive and negative half-waves."""

from typing import Any

from singlepixel.arrays import Array, NDArray, flatten_batch, get_namespace
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.basis import Basis, DerivedBasis
from singlepixel.patterns.fourier import fourier
from singlepixel.validation import Shape


def _to_phase_steps(readings: Array) -> Array:
    """Apply the adjoint of four-step demodulation: (batch, 2 K) cosine and sine readings to (batch, 4 K) steps."""
    cosine, sine = readings[:, 0::2], readings[:, 1::2]
    return flatten_batch(get_namespace(readings).stack([cosine, -sine, -cosine, sine], axis=-1))


class SinusoidPatterns(Patterns):
    """The cosine, then the sine, of ``2 pi (fy row / H + fx column / W)`` for each (fy, fx) of `frequencies`."""

    family = "waves"
    peak, is_grey, is_signed = 1.0, True, True

    def __init__(self, shape: Shape, frequencies: NDArray) -> None:
        self._four_step = fourier(shape, frequencies=frequencies)
        super().__init__(shape, len(self._four_step) // 2)

    def fields(self) -> dict[str, Any]:
        return {"shape": self.shape, "frequencies": self._four_step.frequencies}

    def measure(self, images: Array) -> Array:
        steps = self._four_step.measure(images)
        cosine, sine = steps[:, 0::4] - steps[:, 2::4], steps[:, 3::4] - steps[:, 1::4]
        return flatten_batch(get_namespace(steps).stack([cosine, sine], axis=-1))

    def backproject(self, readings: Array) -> Array:
        return self._four_step.backproject(_to_phase_steps(readings))

    def basis(self) -> Basis | None:
        # The four-step basis always includes the constant, which signed readings determine only at frequency 0.
        basis, has_zero_frequency = self._four_step.basis(), not (self._four_step.frequencies % self.shape).any(1).all()
        return _SinusoidBasis(basis, noise_divisor=2) if basis and has_zero_frequency else None


class _SinusoidBasis(DerivedBasis):
    """The basis of four-step Fourier patterns, decoded from cosine and sine readings."""

    def decode_readings(self, readings: Array) -> Array:
        return self._parent.decode_readings(_to_phase_steps(readings) / 2)
