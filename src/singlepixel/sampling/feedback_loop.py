"""The loop of adaptive sampling: reconstruct from the readings so far, and design the next masks from the result."""

import math
from dataclasses import dataclass

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.inference.hyperparameters import HyperparameterEstimator
from singlepixel.inference.modes import Modes
from singlepixel.inference.noise_statistics import estimate_quantization_noise
from singlepixel.inference.prior import compute_prior_spectrum
from singlepixel.patterns import Patterns
from singlepixel.patterns.coding import compute_signed_readings
from singlepixel.patterns.hadamard import hadamard
from singlepixel.patterns.learned import learned
from singlepixel.sampling.design import MaskDesigner
from singlepixel.sampling.incremental_modes import GramFactorization, IncrementalModes
from singlepixel.sampling.scene_prior import ScenePrior
from singlepixel.solvers.model import use_single_blas_thread
from singlepixel.solvers.unrolled import UnrolledSolver
from singlepixel.validation import Shape

# The prior attributes the detail that adaptive masks find to noise, so the noise is measured by repeating masks.
_INITIAL_REPEAT_COUNT = 4
_REPEAT_COUNTS = {0.002: 8, 0.02: 16, 0.5: 48}
"""The repeats that are worthwhile above each noise variance, relative to the signal of the finest masks. The first few
can understate the variance tenfold. Reconstruction measures the noise from them too. In strong noise they cost little.
"""
_MAX_REPEAT_FRACTION = 0.1
_MAX_DESIGN_COUNT = 256
"""A larger batch is designed in parts, because the cost of selecting masks is quadratic in their number."""


@dataclass
class _PrefactoredSolver(UnrolledSolver):
    """The method "best", on modes that are already computed."""

    prefactored_modes: Modes | None = None

    def create_modes(self, patterns: Patterns) -> Modes:
        return self.prefactored_modes or super().create_modes(patterns)


class FeedbackLoop:
    """Designs up to `max_count` masks of `shape` in batches. `masks` has the (n, H, W) boolean masks so far.

    The first `first_count` are learned patterns. Readings are in `coding`, which is one of `CODINGS`.
    """

    def __init__(self, shape: Shape, first_count: int, max_count: int, coding: str) -> None:
        self._shape, self._coding, self._is_signed = shape, coding, coding != "binary"
        self._factorization = GramFactorization(shape)
        self._designer, self._conditioned_count = MaskDesigner(shape[0] * shape[1], self._is_signed), 0
        self._fixed_patterns = hadamard(shape, count=max_count)
        self._unused_indices = np.arange(first_count, max_count)
        spectrum = np.sort(compute_prior_spectrum(shape), axis=None)
        self._finest_variance = spectrum.size * spectrum[-max_count] / (1 if self._is_signed else 4)
        # Pairs need no repeats, since their sums measure the noise.
        self._max_repeat_count = 0 if coding == "pairs" else int(_MAX_REPEAT_FRACTION * max_count)
        repeat_count = min(_INITIAL_REPEAT_COUNT, self._max_repeat_count, first_count - 1) * (first_count < max_count)
        masks = learned(shape, count=first_count - repeat_count).masks() > 0
        repeats = masks[[0] * repeat_count]
        self.masks = np.concat([repeats, masks])

    def _measure_noise(self, modes: Modes, readings: NDArray, values: NDArray) -> NDArray | None:
        """Return the (1, 1) noise of the `readings` that the frames' `values` give, or None if it is unknown."""
        if self._coding == "pairs":
            sums = values[:, 0::2] + values[:, 1::2]
            changes = np.diff(sums)  # the sums are free of slow drift
            energy, degrees_of_freedom = np.sum(changes**2) / 2, changes.size
        else:
            residuals = readings - modes.encode_coefficients(modes.decode_readings(readings))
            energy, degrees_of_freedom = np.sum(residuals**2), readings.size - modes.rank
        if not degrees_of_freedom:
            return None
        # The variance's posterior mean, which errs on the high side when there are few repeats.
        noise = np.sqrt(energy / max(1, degrees_of_freedom - 2))
        return np.maximum(noise, estimate_quantization_noise(readings))

    def _estimate_scene(self, modes: Modes, values: NDArray) -> tuple[ScenePrior, float]:
        """Return the prior that the frames' `values` give, and the noise variance in its units."""
        values = values[None] / (np.abs(values).max() or 1.0)
        readings, solver = compute_signed_readings(values, self._coding), _PrefactoredSolver(prefactored_modes=modes)
        solver.prepare(modes.patterns)
        noise = self._measure_noise(modes, readings, values)
        estimate = HyperparameterEstimator(modes, noise is None, not self._is_signed)(readings, noise)
        with use_single_blas_thread():
            image, error = solver(readings - estimate.offset, estimate)[0], solver.predict_error(estimate)[0]
        ratio = estimate.noise_to_signal_ratio
        resolved_count = math.ceil(modes.compute_gain(ratio).sum())
        return ScenePrior(image, error, resolved_count, ratio.item() / modes.median_snr), ratio.item()

    def design_batch(self, values: NDArray, count: int) -> None:
        """Append `count` masks to `masks`, given the 1-D `values` of all frames so far."""
        new_masks, stop = self.masks[len(self._factorization.rows) :], len(self.masks) + count
        self._factorization.add_masks(np.where(new_masks, 1, -1) if self._is_signed else new_masks)
        modes = IncrementalModes(self._factorization)
        prior, ratio = self._estimate_scene(modes, values)
        totals = [total for level, total in _REPEAT_COUNTS.items() if ratio > level * self._finest_variance]
        repeat_count = min(max(totals, default=0), self._max_repeat_count) - (len(self.masks) - modes.rank)
        repeated_masks = new_masks[::-1][: np.clip(repeat_count, 0, count)]
        self.masks = np.concat([self.masks, repeated_masks])
        while len(self.masks) < stop:
            self._designer.add_masks(self.masks[self._conditioned_count :], prior, ratio)
            self._conditioned_count = len(self.masks)
            indices = self._unused_indices[: min(stop - len(self.masks), _MAX_DESIGN_COUNT)]
            masks, is_used = self._designer.design_masks(self._fixed_patterns.render_masks(indices))
            self._unused_indices = np.delete(self._unused_indices, np.flatnonzero(is_used))
            self.masks = np.concat([self.masks, masks])
