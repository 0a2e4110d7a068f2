"""Joint reconstruction of the channels of a batch, in a low-rank spectral subspace."""

from collections.abc import Iterator

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.pipeline.batch_reconstruction import BatchReconstructor, MeasurementBatch
from singlepixel.solvers.reconstructor import Solution
from singlepixel.solvers.spectral.joint import JointChannelSolver

_MAX_COLOUR_CHANNELS = 4


class MultichannelReconstructor(BatchReconstructor):
    """Solves readings of shape (..., C, len). Sequential frames share one spectral basis; other rows each fit one."""

    is_complex = False

    def _iter_groups(self, batch: MeasurementBatch) -> Iterator[tuple[MeasurementBatch, JointChannelSolver]]:
        """Yield each (T, C, len) group of frames that shares a spectral basis, with its solver."""
        if self.is_sequential and batch.readings.ndim != 3:
            raise InputError(f"a video of channels must be (frames, channels, len), not {batch.readings.shape}")
        single_frames = (batch.select_rows((*index, None)) for index in np.ndindex(batch.readings.shape[:-2]))
        for group in [batch] if self.is_sequential else single_frames:
            noise = self.settings.known_noise if group.noise is None else group.noise.mean(axis=0)
            channel_noise = None if noise is None else np.broadcast_to(noise, group.readings.shape[1])
            yield group, JointChannelSolver(group.readings, group.patterns.sets, channel_noise, self.is_complex)

    def _solve_group(self, group: MeasurementBatch, joint_solver: JointChannelSolver) -> Solution:
        def solve_rows(readings: NDArray, noise: NDArray | None) -> Solution:
            return BatchReconstructor.__call__(self, MeasurementBatch(readings, group.patterns, noise, None))

        cubes, noise, offset = joint_solver(group.readings, solve_rows)
        if self.solver.model and cubes.shape[1] <= _MAX_COLOUR_CHANNELS and not self.is_sequential:
            # Colour differences are outside the network's training distribution of photographs. So also solve each
            # channel from its denoised readings, and average: the errors of the two estimates partly cancel.
            denoised = group.patterns.forward(cubes)
            cubes = (cubes + solve_rows(denoised, np.zeros(denoised.shape[:2])).images) / 2
        return Solution(cubes, noise, offset if offset is None or group.offset is None else offset + group.offset)

    def __call__(self, batch: MeasurementBatch) -> Solution:
        fields = zip(*(self._solve_group(*group) for group in self._iter_groups(batch)), strict=True)
        images, *estimates = (None if parts[0] is None else np.concat(parts) for parts in fields)
        row_shape = batch.readings.shape[:-1]
        self.info = {name: values.ravel() for name, values in self.info.items()}  # for each spectral component
        noise, offset = (None if values is None else values.reshape(row_shape) for values in estimates)
        return Solution(np.reshape(images, (*row_shape, *batch.patterns.shape)), noise, offset)  # type: ignore[arg-type]

    def compute_error_map(self, batch: MeasurementBatch) -> NDArray:
        """Return each pixel's expected RMS error, by propagating the variances of the spectral components."""
        variances = []
        for group, joint_solver in self._iter_groups(batch):
            readings, noise = joint_solver.project_readings(group.readings)
            component_errors = super().compute_error_map(MeasurementBatch(readings, group.patterns, noise, None))
            variances.append(joint_solver.mix_components(component_errors**2, power=2))
        return np.sqrt(np.concat(variances)).reshape(*batch.readings.shape[:-1], *batch.patterns.shape)


class ComplexFieldReconstructor(MultichannelReconstructor):
    """Solves channels that are the real and imaginary parts of complex readings."""

    is_complex = True
