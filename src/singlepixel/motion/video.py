"""Removal of the scene's change within each frame of a video, with its rate of change taken from the adjacent frames.

To first order, the scene at the time t of a reading is ``x + t v``, for the image x at mid-frame and its rate of change
v. That covers any small motion, of the camera or of objects. The adjacent frames give v, so a frame's own readings
are held out when they test whether the scene changes continuously or in steps.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.motion.compensation import split_readings
from singlepixel.motion.posterior import GaussianModel, get_still_model, select_iteration_count
from singlepixel.patterns import Patterns

MIN_FRAME_COUNT = 4
_MAX_TESTED_FRAMES, _MIN_SIGMAS = 100, 5.0
_MIN_FRACTION = 0.2
"""A scene that changes in steps has a fitted fraction of 0, and a continuous one up to 1."""
_MIN_CORRELATION, _MIN_CHANGE = 0.5, 0.02
"""The change is relative to the image's contrast. A smaller one is not worth the error of its estimate."""


class IntraFrameChange:
    """Predicts the part of a video's (T, len) `frames` of readings that is due to change within each frame.

    Frame i shows ``sets[i % len(sets)]`` at the matching (len,) `times`, from -1 to 1. Where the (T,) `has_drift` is
    False, the change of the total light has already been removed as drift.
    """

    def __init__(self, frames: NDArray, has_drift: NDArray, sets: Sequence[Patterns], times: Sequence[NDArray]) -> None:
        self._scale, self._has_drift, self._sets, self._times = float(abs(frames).max()) or 1.0, has_drift, sets, times
        self._frames = frames / self._scale
        self._get_image, self._iteration_count = lru_cache(16)(self._solve_frame), select_iteration_count(sets[0], 8)

    def _get_model(self, set_index: int, trend_order: int) -> GaussianModel:
        return get_still_model(self._sets[set_index], self._times[set_index], trend_order)

    def _solve_frame(self, index: int) -> NDArray:
        """Return a quick linear estimate of one frame."""
        model, readings = self._get_model(index % len(self._sets), 1), self._frames[index]
        solution = model.solve_posterior(model.projection(readings[None]), model.typical_power, self._iteration_count)
        return split_readings(model, solution.coefficients, readings, is_offset_free=False)[0]

    def _predict_terms(self, index: int, has_drift: bool) -> NDArray:
        """Return the (2, len) effects on one frame's readings of the change in its detail, and in its mean."""
        before, after, set_index = max(index - 1, 0), min(index + 1, len(self._frames) - 1), index % len(self._sets)
        change = (-self._get_image(before) + self._get_image(after)) / (after - before)
        drift = np.full(change.shape, change.mean() * has_drift)
        parts = np.stack([change - change.mean(), drift])
        return self._times[set_index] / 2 * self._sets[set_index].measure(parts)

    def _select_frames(self, first: int, last: int) -> list[int]:
        return sorted(set(np.linspace(first, last, _MAX_TESTED_FRAMES).astype(int).tolist())) if first <= last else []

    def _fit_fractions(self, frames: NDArray, has_drift: NDArray) -> tuple[NDArray, NDArray]:
        """Return the fractions of the two predicted effects that `frames` contain, and whether each is significant."""
        gram = np.zeros((3, 3))
        for index in self._select_frames(1, len(frames) - 2):
            model = self._get_model(index % len(self._sets), 0)
            batch = model.projection(np.vstack([frames[index], self._predict_terms(index, has_drift[index])]))
            products = model.solve_posterior(batch, model.typical_power, self._iteration_count).compute_gram_matrix()
            gram += products * model.projection.rank / (products[0, 0] + 1e-12)
        covariance = np.linalg.inv(gram[1:, 1:] + np.eye(2))
        fractions = covariance @ gram[1:, 0]
        min_significant = _MIN_SIGMAS * np.diag(covariance) ** 0.5
        thresholds = np.maximum(_MIN_FRACTION, min_significant)
        return fractions.clip(0, 1), fractions > thresholds

    def _is_detail_changing(self) -> bool:
        """Return whether disjoint pairs of frames of the same patterns agree on a change other than of brightness."""
        gram, lag = np.zeros((2, 2)), max(len(self._sets), 2)
        for index in (indices := self._select_frames(0, len(self._frames) - lag - 2)):
            images = np.stack([self._get_image(index + step).ravel() for step in (0, 1, lag, lag + 1)])
            images -= images.mean(axis=1, keepdims=True)
            images /= np.linalg.norm(images, axis=1, keepdims=True) + 1e-12
            gram += (changes := images[2:] - images[:2]) @ changes.T
        return bool(gram[0, 1] > _MIN_CORRELATION * np.trace(gram) / 2 + _MIN_CHANGE**2 * len(indices))

    def estimate_fractions(self, raw_frames: NDArray) -> NDArray | None:
        """Return the fractions of the two predicted effects to remove, or None if the scene does not change.

        Under Hadamard patterns, the total light in the `raw_frames`, from before any drift was removed, is the best
        evidence that a change is continuous. It counts only if the detail changes too, since a lamp may drift.
        """
        fractions, is_significant = self._fit_fractions(raw_frames / self._scale, np.ones(len(raw_frames), bool))
        if is_significant[0]:
            return fractions
        return fractions[[1, 1]] if is_significant[1] and self._is_detail_changing() else None

    def predict_change(self, fractions: NDArray) -> NDArray:
        """Return the (T, len) values to subtract from the frames, to get the readings of their mid-frame scenes."""
        return self._scale * np.stack([fractions @ self._predict_terms(*item) for item in enumerate(self._has_drift)])
