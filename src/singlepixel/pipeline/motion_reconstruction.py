"""Reconstruction of a batch in which some frames were compensated for motion."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.pipeline.batch_reconstruction import BatchReconstructor, MeasurementBatch, ReconstructionSettings
from singlepixel.solvers.reconstructor import Solution


class MotionReconstructor(BatchReconstructor):
    """Returns the `images` that motion compensation computed for the rows of `batch`, except where they are NaN."""

    def __init__(self, batch: MeasurementBatch, settings: ReconstructionSettings, images: NDArray) -> None:
        super().__init__(batch, settings)
        self._images = {key: images[index] for index, key in batch.iter_row_keys() if not np.isnan(images[index]).any()}

    def __call__(self, batch: MeasurementBatch) -> Solution:
        solution = super().__call__(batch)
        for index, key in batch.iter_row_keys():
            if key in self._images:
                solution.images[index] = self._images[key]
        return solution
