"""Acquisition with an adaptive sampler, whose patterns grow between batches."""

from collections.abc import Iterator

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.hardware.camera import Camera
from singlepixel.hardware.registry import DetectorLike
from singlepixel.pipeline.adaptive_sampler import AdaptiveSampler
from singlepixel.pipeline.recording import Recording
from singlepixel.preprocessing.display_sequence import Playlist


def validate_sampler(sampler: AdaptiveSampler, detector: DetectorLike, playlist: Playlist | None, video: bool) -> None:
    """Raise `InputError` unless `acquire` can run `sampler` with these arguments."""
    if sampler.has_readings:
        raise InputError(f"{sampler} already has readings; create a new one for each acquisition")
    if isinstance(detector, str) and detector.lower() == "none":
        raise InputError(f"adaptive sampling needs a detector, not {detector!r}")
    if video or playlist:
        raise InputError("adaptive sampling needs a static scene and its own order: no video, and no playlist")


def iter_adaptive_values(
    sampler: AdaptiveSampler, camera: Camera, recording: Recording, repeats: int
) -> Iterator[NDArray]:
    """Yield chunks of raw values like `Camera.iter_values`. Passes after the first show the same masks again.

    Each batch's masks are stored in `recording` before they are shown.
    """
    for batch in sampler:
        if recording.count:
            recording.extend_patterns(patterns := sampler.patterns, Playlist(len(patterns), patterns.is_signed))
        camera.set_patterns(batch)
        chunks = []
        for chunk in camera.iter_values(1):
            chunks.append(chunk)
            yield chunk
        light = camera.levels.normalize_values(np.atleast_2d(np.concat(chunks, axis=-1)).T)
        sampler.add_readings(camera.playlist.readings(light))
    camera.set_patterns(sampler.patterns)
    yield from camera.iter_values(repeats - 1)
