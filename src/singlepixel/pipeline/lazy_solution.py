"""The solution of a batch of measurements, computed on demand and at most once."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.pipeline.batch_reconstruction import BatchReconstructor, MeasurementBatch
from singlepixel.solvers.reconstructor import Solution


class LazySolution:
    """The images that `reconstructor` computes from `batch`, and the values that it reports for each of them."""

    def __init__(self, batch: MeasurementBatch, reconstructor: BatchReconstructor) -> None:
        self.batch, self.reconstructor = batch, reconstructor
        self._images: NDArray | None = None
        self._values: dict[str, NDArray] | None = None

    @property
    def has_images(self) -> bool:
        """Whether `images` is available without solving."""
        return self._images is not None

    @property
    def images(self) -> NDArray:
        """The (..., H, W) images, in the patterns' orientation and the readings' units."""
        if self._images is None:
            self.reconstructor.reset_history()
            solution = self.reconstructor(self.batch)
            self._images, self._values = solution.images, self._collect_values(solution)
        return self._images

    def _collect_values(self, solution: Solution) -> dict[str, NDArray]:
        values = {"noise": solution.noise, "offset": solution.offset, **self.reconstructor.info}
        return {name: np.asarray(array) for name, array in values.items() if array is not None}

    def get_values(self, name: str) -> Any:
        """Return "noise", "offset" or an entry of `info` for each image; a scalar for one; None if there is none."""
        if self._values is None:
            _ = self.images
        assert self._values is not None
        values = self._values.get(name)
        return values if values is None or values.ndim else values.item()

    def iter_chunks(self) -> Iterator[NDArray]:
        """Solve consecutive slices of the first axis and yield their images, without storing them."""
        chunks = []
        for solution in self.reconstructor.iter_solutions(self.batch):
            chunks.append(self._collect_values(solution))
            yield solution.images
        names = [name for name in chunks[0] if all(name in chunk for chunk in chunks)]
        self._values = {name: np.concat([np.atleast_1d(chunk[name]) for chunk in chunks]) for name in names}

    def compute_preview(self, index: int) -> NDArray:
        """Return the frame `index` of `images`, or if they are not stored, that frame solved without its history."""
        if self._images is not None:
            return self._images[index]
        self.reconstructor.reset_history(index)
        return self.reconstructor(self.batch.select_rows([index])).images[0]

    def select_first(self, count: int) -> Self:
        """Return the solution for the first `count` items of the first axis, with whatever is already computed."""
        head = copy.copy(self)
        head.batch = self.batch.select_rows(slice(count))
        if self._images is not None:
            head._images = self._images[:count]
        if self._values is not None:
            head._values = {name: np.atleast_1d(values)[:count] for name, values in self._values.items()}
        return head
