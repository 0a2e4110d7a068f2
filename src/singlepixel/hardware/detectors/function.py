"""The adapter for a user's function ``read()``."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from singlepixel.arrays import NDArray
from singlepixel.hardware.base import Detector, DeviceConfig, DeviceError
from singlepixel.hardware.watchdog import Watchdog


class FunctionDetector(Detector):
    """Calls `read` in a worker thread, since a blocked call cannot be interrupted. An infinite timeout needs none."""

    def __init__(self, read: Callable[[], ArrayLike], config: DeviceConfig) -> None:
        self._callback, self.averaging_seconds = read, config.exposure or 0.0
        if config.timeout != math.inf:
            advice = "check the detector, or raise `timeout=` if a reading takes longer"
            watchdog = Watchdog("read()", timeout=config.timeout, advice=advice)
            self._callback = partial(watchdog, read, expected_seconds=self.averaging_seconds)

    def read_sample(self) -> NDArray:
        result = self._callback()
        sample = np.atleast_1d(np.squeeze(result))
        if sample.dtype.kind not in "biuf" or sample.ndim > 1 or not sample.size or not np.isfinite(sample).all():
            raise DeviceError(f"read() must return a finite real number, or one for each channel, got {result!r:.60}")
        return sample.astype(float)
