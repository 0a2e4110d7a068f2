"""Frame-by-frame video reconstruction, without temporal filtering."""

from functools import partial

import numpy as np

from singlepixel.arrays import Array, NDArray, to_numpy
from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.patterns import Patterns, Schedule
from singlepixel.solvers.reconstructor import FloatOrAuto, Reconstructor, validate_source
from singlepixel.solvers.registry import MethodLike
from singlepixel.solvers.uncertainty.error_maps import error_map
from singlepixel.solvers.unrolled import UnrolledSolver

_MAX_CACHED_VALUES = 2**28
"""The mask values whose factorizations are cached: about 2 GB. Further sets are prepared again in every cycle."""


class FrameSolver:
    """Reconstructs consecutive frames independently. The parameters are those of `VideoReconstructor`."""

    def __init__(
        self,
        source: Patterns | Schedule,
        method: MethodLike = "best",
        noise: FloatOrAuto = "auto",
        offset: FloatOrAuto = "auto",
        *,
        model: PathLike | None = None,
    ) -> None:
        self._sets = validate_source(source).sets
        self._create_reconstructor = partial(Reconstructor, method=method, noise=noise, offset=offset, model=model)
        self._cache: dict[int, Reconstructor] = {}
        self.latest = self._get_reconstructor(0)
        self.forget()

    def _get_reconstructor(self, frame_index: int) -> Reconstructor:
        """Return the reconstructor for the frame's pattern set, and cache it if there is room."""
        patterns = self._sets[set_index := frame_index % len(self._sets)]
        reconstructor = self._cache.get(set_index) or self._create_reconstructor(patterns)
        size = patterns.pixels * (len(patterns) if patterns.is_unstructured else 16)
        if len(self._cache) * size < _MAX_CACHED_VALUES:
            self._cache[set_index] = reconstructor
        return reconstructor

    def forget(self, frame: int = 0) -> None:
        """Discard the state from earlier frames, and set the index of the next frame to `frame`."""
        self.frame = frame
        self._latest_input: tuple[NDArray, float | None] | None = None

    def __call__(self, readings: Array, noise: float | None = None) -> NDArray:
        """Return the (H, W) image of the next frame's (len,) `readings`. `noise` applies to this frame only."""
        if np.ndim(readings) != 1:
            raise InputError(f"readings must be a 1-D array that holds one frame, got shape {np.shape(readings)}")
        if isinstance(self.latest.solver, UnrolledSolver):  # otherwise memory would grow with the schedule's period
            self.latest.solver.clear_cache()
        self.latest = self._get_reconstructor(self.frame)
        self._latest_input = np.array(to_numpy(readings)), noise
        image = self.latest(*self._latest_input)
        self.frame += 1
        return image

    def compute_error_map(self) -> NDArray:
        """Return the (H, W) expected RMS error of the image that the last call returned."""
        if self._latest_input is None:
            raise InputError("there is no error map before the first frame has been reconstructed")
        return error_map(self.latest, *self._latest_input)
