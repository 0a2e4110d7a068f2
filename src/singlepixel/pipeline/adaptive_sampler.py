"""`adaptive` and its sampler: batches of masks that are designed from the readings so far."""

import math
import time
from collections.abc import Iterator

import numpy as np

from singlepixel.arrays import Array, NDArray, to_numpy, to_real_array
from singlepixel.errors import InputError
from singlepixel.patterns import Patterns
from singlepixel.patterns.adaptive import AdaptivePatterns
from singlepixel.patterns.coding import encode_masks, get_frame_count
from singlepixel.pipeline.run import Run
from singlepixel.sampling.feedback_loop import FeedbackLoop
from singlepixel.validation import Shape, resolve_count, validate_integer, validate_shape

DEFAULT_RATE = 0.25
MAX_MASK_VALUES = 2**27
"""In masks times pixels. The factorizations take 16 bytes for each."""
_FIRST_FRACTION, _MAX_FIRST_RATE = 1 / 3, 0.04
_GROWTH_FACTOR = 1.25
"""The most that the run grows with each batch, by default. Smaller batches cost more time and gain little."""


def _compute_batch_ends(count: int, pixel_count: int, batch_count: int | None) -> list[int]:
    """Return the number of masks after each batch: a geometric progression that ends at `count`."""
    first_count = math.ceil(min(_FIRST_FRACTION * count, _MAX_FIRST_RATE * pixel_count))
    if batch_count is None:
        batch_count = 1 + min(count - first_count, math.ceil(math.log(count / first_count, _GROWTH_FACTOR)))
    elif validate_integer(batch_count, "`batch_count=`") > count:
        raise InputError(f"`batch_count={batch_count}` is more than the {count} masks")
    # Each batch has at least one mask.
    indices, ends = np.arange(batch_count), np.geomspace(count, first_count, batch_count)[::-1].round().astype(int)
    offsets = np.maximum.accumulate(ends - indices)
    return (offsets.clip(1, count - batch_count + 1) + indices).tolist()


class AdaptiveSampler:
    """An iterable of pattern batches, each designed from the readings of the earlier ones. `adaptive` creates it.

    Pass it to `acquire`, or measure each batch and call `add_readings`. A sampler serves one scene. After a ``break``,
    a new loop continues where the last one stopped.

    Attributes
    ----------
    shape : (int, int)
        The image's height and width.
    coding : str
        As for `adaptive`.
    batch_sizes : list of int
        The number of readings in each batch.
    design_seconds : float
        The time spent so far on designing masks.

    Examples
    --------
    >>> sampler = sp.adaptive(16, count=40, batch_count=2)
    >>> sampler.batch_sizes
    [11, 29]
    >>> next(iter(sampler))
    <11 adaptive patterns of 16x16>
    """

    def __init__(self, shape: Shape, batch_ends: list[int], coding: str) -> None:
        self.shape, self.coding, self._frame_count = shape, coding, get_frame_count(coding)
        self.batch_sizes: list[int] = (np.diff(batch_ends, prepend=0) * self._frame_count).tolist()
        self.design_seconds = 0.0
        self._loop = FeedbackLoop(shape, batch_ends[0], batch_ends[-1], coding)
        self._batches: list[NDArray] = []
        self._run: Run | None = None

    def __repr__(self) -> str:
        return "<adaptive sampler of {} patterns of {}x{}>".format(sum(self.batch_sizes), *self.shape)

    def _create_patterns(self, start: int = 0) -> Patterns:
        return AdaptivePatterns(encode_masks(self._loop.masks[start:].astype(np.int8), self.coding))

    @property
    def patterns(self) -> Patterns:
        """All patterns that have been designed, including a batch that has no readings yet."""
        return self._create_patterns()

    def count_frames(self, start: int = 0) -> int:
        """Return the number of frames that a display shows from batch `start` on. A signed pattern takes two."""
        return sum(self.batch_sizes[start:]) * (2 if self.coding == "signed" else 1)

    @property
    def has_readings(self) -> bool:
        """Whether `run` exists."""
        return self._run is not None

    @property
    def run(self) -> Run:
        """The readings so far with their masks, or the run that `acquire` recorded."""
        if self._run is None:
            raise InputError("the sampler has no run yet: measure its first batch, and call add_readings")
        return self._run

    @run.setter
    def run(self, run: Run) -> None:
        self._run = run

    @property
    def _measured_count(self) -> int:
        """The number of masks that have readings."""
        return sum(self.batch_sizes[: len(self._batches)]) // self._frame_count

    def __iter__(self) -> Iterator[Patterns]:
        while (index := len(self._batches)) < len(self.batch_sizes):
            if self._measured_count == len(self._loop.masks):
                start, values = time.perf_counter(), np.concat(self._batches, axis=-1)
                mean_values = values.reshape(-1, values.shape[-1]).mean(axis=0, dtype=float)
                self._loop.design_batch(mean_values, self.batch_sizes[index] // self._frame_count)
                self.design_seconds += time.perf_counter() - start
            yield self._create_patterns(self._measured_count)
            if len(self._batches) == index:
                raise InputError(f"call add_readings with the {self.batch_sizes[index]} readings of batch {index}")

    def add_readings(self, readings: Array) -> None:
        """Store the readings of the batch that the sampler yielded last.

        Parameters
        ----------
        readings : array of shape (..., len(batch))
            One reading for each pattern, in the same units for every batch. With leading axes, such as channels, the
            masks are designed for the mean of the rows.

        Raises
        ------
        InputError
            If no batch awaits readings, or `readings` are not finite or have another shape.
        """
        values, index = np.atleast_1d(to_numpy(to_real_array(readings, "the readings"))).copy(), len(self._batches)
        if self._measured_count == len(self._loop.masks):
            raise InputError(f"no batch awaits readings: {index} of {len(self.batch_sizes)} have theirs")
        expected_shape = (*(self._batches[0] if index else values).shape[:-1], self.batch_sizes[index])
        if values.shape != expected_shape or not values.size:
            raise InputError(f"batch {index} needs readings of shape {expected_shape}, not {values.shape}")
        self._run = Run(np.concat([*self._batches, values], axis=-1), self.patterns)
        self._batches.append(values)


def adaptive(
    shape: int | Shape,
    rate: float | None = None,
    *,
    count: int | None = None,
    coding: str = "binary",
    batch_count: int | None = None,
) -> AdaptiveSampler:
    """Create a sampler that designs each batch of binary masks from the readings so far.

    The first batch has `learned` patterns. After each batch, the image and the error map of "best" define a Gaussian
    prior, and the next masks are chosen greedily to minimize the posterior variance at the measured noise level
    (sequential A-optimal design). The scene must be static.

    Parameters
    ----------
    shape : int or (int, int)
        Side of a square image, or (height, width).
    rate : float, optional
        Sampling rate: the number of measurements as a fraction of the pixel count. The default is 0.25.
    count : int, optional
        Number of measurements, instead of `rate`.
    coding : {"binary", "pairs", "signed"}
        Masks of 0 and 1; each such mask followed by its complement; or masks of +1 and -1, for differential readings.
    batch_count : int, optional
        Number of batches, including the first. By default, each batch enlarges the run by up to a quarter.

    Returns
    -------
    AdaptiveSampler
        An iterable of `Patterns`, which `acquire` accepts too.

    Raises
    ------
    InputError
        If an argument is out of range, or the masks would have more than 2^27 values, which is 50% at 128x128.

    References
    ----------
    .. [1] M. Seeger and H. Nickisch, "Compressed sensing and Bayesian experimental design", ICML, 2008.
    .. [2] W. T. Freeman and E. H. Adelson, "The design and use of steerable filters", IEEE TPAMI 13, 1991.

    Examples
    --------
    >>> sampler = sp.adaptive(16, rate=0.25, batch_count=3)
    >>> for patterns in sampler:
    ...     sampler.add_readings(patterns.forward(np.tri(16)))
    >>> sampler.run
    <run of <64 adaptive patterns of 16x16>>
    """
    height, width = shape = validate_shape(shape)
    count = resolve_count(height * width, DEFAULT_RATE if rate is None and count is None else rate, count)
    if count > (max_count := MAX_MASK_VALUES // (height * width)):
        raise InputError(f"{count} adaptive masks of {height}x{width} exceed the limit of {max_count}, or 2^27 values")
    return AdaptiveSampler(shape, _compute_batch_ends(count, height * width, batch_count), coding)
