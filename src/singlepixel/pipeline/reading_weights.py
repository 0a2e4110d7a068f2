"""A noise level for each reading: the readings and their masks are scaled so that the noise is white."""

from dataclasses import replace

import numpy as np

from singlepixel.arrays import Array, NDArray, to_numpy, to_real_array
from singlepixel.diagnostics.detection import CorrectedReadings
from singlepixel.errors import InputError
from singlepixel.patterns.weighted import WeightedPatterns
from singlepixel.pipeline.run_data import RunData
from singlepixel.solvers.reconstructor import Reconstructor

_MAX_NOISE_RATIO = 1e4
"""Relative to the lowest level. Larger weights would exceed the precision of the float32 solvers."""


class ReadingNoise:
    """The validated standard deviation `noise` of each value of one frame of `run`, in display order."""

    def __init__(self, noise: Array, run: RunData, temporal: bool | None) -> None:
        std = to_numpy(to_real_array(noise, "the values of `noise=`")).astype(float)
        if std.shape != (count := run.layout.frames.values.shape[-1],):
            raise InputError(f"`noise=` must be one number or one for each of the {count} readings, got {std.shape}")
        if std.min() <= 0:
            raise InputError(f"`noise=` must be positive for every reading, got {std.min():g} at index {std.argmin()}")
        if temporal or run.config.patterns.period > 1:
            raise InputError("`noise=` for each reading needs one set of patterns, and `temporal=False`")
        self._variances = np.minimum(std, _MAX_NOISE_RATIO * std.min()) ** 2
        self.rms = float(np.sqrt(np.mean(self._variances)))

    def whiten_readings(self, corrected: CorrectedReadings) -> CorrectedReadings:
        """Return `corrected` with its readings and patterns weighted, so that every reading has the noise `rms`."""
        assert corrected.times is not None
        # A reading that is the difference of two adjacent frames gets the mean of their variances.
        variances = np.interp(corrected.times, np.arange(len(self._variances)), self._variances)
        weights = self.rms / np.sqrt(variances)
        if (offset := corrected.offset) is None:  # once weighted, an offset is no longer uniform
            offset = Reconstructor(corrected.patterns, "wiener").solve(corrected.readings, corrected.noise).offset
        levels: NDArray = np.asarray(offset)[..., None]
        readings = (corrected.readings - levels) * weights + levels  # `MeasurementBatch` subtracts the offset
        return replace(
            corrected, readings=readings, patterns=WeightedPatterns(corrected.patterns, weights), offset=offset
        )
