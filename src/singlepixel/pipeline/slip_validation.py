"""Validation of a proposed repair of lost or extra readings in a video, against the likelihood of the frame as a scene.

`frame_sync.find_slip` proposes a slip where the shifted previous cycle predicts the readings better than the unshifted
one. A cut or a moving scene can have the same effect, and a false repair would shift every later frame.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.sample_index_map import SampleIndexMap
from singlepixel.patterns import Patterns, Schedule
from singlepixel.preprocessing.display_sequence import Playlist
from singlepixel.timing.likelihood import MARGIN_NATS, RunLikelihood, estimate_noise_floor

_MIN_TRANSLATION_CORRELATION = 0.65
"""Translated masks correlate by nearly 1, less the pixels that wrap around. Fourier phase steps reach 0.56."""


def _is_translation(index_map: SampleIndexMap, shift: int) -> bool:
    """Return whether the masks `shift` frames apart are translations of each other, as in a raster or a cyclic scan.

    Random sums of the masks, with the weights unshifted and shifted, are then translations of each other too.
    """
    weights = np.random.default_rng(0).standard_normal(index_map.length)
    images = index_map.patterns.backproject(index_map.to_readings(np.stack([weights, np.roll(weights, shift)])))
    images = images - images.mean(axis=(1, 2), keepdims=True)
    first, second = np.fft.rfft2(images)
    peak = np.fft.irfft2(first * second.conj(), images.shape[1:]).max()
    return bool(peak > _MIN_TRANSLATION_CORRELATION * np.linalg.norm(images[0]) * np.linalg.norm(images[1]))


@dataclass
class SlipValidator:
    """Tests slips in frames of `frame_length` values. `playlist` and `corrections` are those of one aligned frame."""

    patterns: Patterns | Schedule
    playlist: Playlist
    corrections: Corrections
    frame_length: int

    @cached_property
    def _models(self) -> list[tuple[SampleIndexMap, RunLikelihood]]:
        """For each pattern set, the map from values to readings, and the likelihood of those."""
        maps = [SampleIndexMap(item, self.playlist, self.frame_length, self.corrections) for item in self.patterns.sets]
        return [(item, RunLikelihood(item.patterns, Playlist(len(item.patterns)))) for item in maps]

    def is_supported(self, frame: NDArray, repaired: NDArray, lost_count: int, frame_index: int) -> bool:
        """Return whether a slip of `lost_count` explains `frame` better than a change of the scene does.

        The `repaired` frame must be clearly more probable than with all its values slipped, as later frames would be.
        It must not be clearly less probable than `frame`, from which a late slip makes it differ only a little.
        """
        index_map, likelihood = self._models[frame_index % len(self._models)]
        if _is_translation(index_map, lost_count):
            return False
        readings = index_map.to_readings(np.stack([repaired, np.roll(repaired, -lost_count), frame]))
        repaired_score, slipped_score, frame_score = likelihood.score_alignments(
            readings, estimate_noise_floor(readings)
        )
        return bool(repaired_score > max(slipped_score + MARGIN_NATS, frame_score - MARGIN_NATS))
