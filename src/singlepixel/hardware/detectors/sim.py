"""A simulated photodiode, which measures a still or drifting scene under the masks of any display."""

import re

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.hardware.base import Detector, DeviceConfig, DeviceError
from singlepixel.io.images import resize_image
from singlepixel.io.scenes import read_scene

_DARK_LEVEL, _NOISE_STD = 0.05, 5e-5
"""As fractions of the light from a white scene."""


class SimulatedDetector(Detector):
    """The `argument` is an optional image file, and optionally "@DOWN,RIGHT": its drift in pixels per shown mask."""

    def __init__(self, argument: str, config: DeviceConfig) -> None:
        from skimage.data import camera

        path, *drift = re.split(r"@(?=[-+.,\de]+$)", argument)
        try:
            self._velocity = np.array(drift[0].split(",") if drift else [0, 0], float).reshape(2)
        except ValueError:
            raise InputError(f"the simulated drift must be DOWN,RIGHT in pixels per mask, not {drift[0]!r}") from None
        self._mask_count = 0
        self._scene = read_scene(path, config.shape) if path else resize_image(camera(), config.shape)
        if self._scene.shape != config.shape:
            raise DeviceError(f"the simulated detector needs a single image, but {path} contains several")
        self._light, self._rng = 0.0, np.random.default_rng(0)
        self.averaging_seconds = config.exposure or 0.0

    def record_shown_mask(self, mask: NDArray) -> None:
        scene, self._mask_count = self._scene, self._mask_count + 1
        if self._velocity.any():
            from scipy.ndimage import shift

            scene = shift(scene, self._mask_count * self._velocity, mode="reflect")
        self._light = float(np.vdot(mask, scene))

    def read_sample(self) -> NDArray:
        return self._light + self._scene.size * self._rng.normal(_DARK_LEVEL, _NOISE_STD, 1)
