"""The position of the first pattern in a stream that began in the middle of a frame.

Two signatures do not depend on the scene. A reading's mean follows its mask's sum, which locates random masks and the
all-on frame. The magnitude of the rest follows the image prior, which locates orders that go from coarse to fine.
"""

from collections.abc import Sequence

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.inference.prior import compute_prior_spectrum
from singlepixel.patterns import Patterns
from singlepixel.patterns.dct import apply_dct
from singlepixel.preprocessing.display_sequence import Playlist

_PRIOR_SAMPLE_COUNT = 16
_MIN_SCORE_GAIN = 25.0
"""In squared z-scores: five standard deviations, which the best of a million wrong shifts reaches about once."""
_MAX_CANDIDATES = 3


def _compute_z_scores(values: NDArray, template: NDArray) -> NDArray:
    """Return the z-score of the correlation of `values` with the window that starts at each index of `template`."""
    if np.ptp(template) <= 1e-6 * np.abs(template).max() or not np.ptp(values):
        return np.zeros(len(template))
    first, second = (np.fft.rfft((array - array.mean()) / array.std(), len(template)) for array in (values, template))
    return np.fft.irfft(first.conj() * second, len(template)) / len(values) ** 0.5


def _compress_deviations(values: NDArray) -> NDArray:
    """Return the deviations from the median along the last axis, on a logarithmic scale so that no spike dominates."""
    deviations = values - np.median(values, axis=-1, keepdims=True)
    magnitudes = np.abs(deviations)
    scale = np.median(magnitudes) or magnitudes.max() or 1
    return np.arcsinh(deviations / scale)


class StartSignatures:
    """The two signatures over one cycle of the pattern `sets`, each of which is displayed as in `playlist`."""

    def __init__(self, sets: Sequence[Patterns], playlist: Playlist) -> None:
        shape = sets[0].shape
        coefficients = np.random.default_rng(0).standard_normal((_PRIOR_SAMPLE_COUNT, *shape))
        coefficients *= compute_prior_spectrum(shape) ** 0.5
        coefficients[:, 0, 0] = 0
        textures = apply_dct(coefficients, inverse=True)
        scenes = np.concat([np.ones((1, *shape)), 1 + 0.5 * textures / (textures.std() or 1)])
        frames = np.hstack([playlist.measure_scenes(patterns, scenes)[:, : playlist.frames] for patterns in sets])
        self._means, self._magnitudes = frames[0].round(6), np.abs(_compress_deviations(frames[1:])).mean(axis=0)

    def propose_lags(self, values: NDArray, set_index: int) -> list[int]:
        """Return the lags that fit the `values` of a frame of set `set_index` far better than 0, the best first."""
        deviations, expected_start = _compress_deviations(values), set_index * len(values)
        mean_scores = _compute_z_scores(deviations, self._means)  # squared below, since the polarity is unknown
        scores = mean_scores**2 + _compute_z_scores(np.abs(deviations), self._magnitudes).clip(0) ** 2
        starts = np.argsort(-scores)[:_MAX_CANDIDATES]
        starts = starts[scores[starts] > scores[expected_start] + _MIN_SCORE_GAIN]
        return ((expected_start - starts) % len(scores)).tolist()
