"""`acquire`: from a display and a detector to a `Run`."""

from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.hardware.adaptive_acquisition import iter_adaptive_values, validate_sampler
from singlepixel.hardware.camera import Camera, open_camera
from singlepixel.hardware.early_stopping import create_psnr_criterion
from singlepixel.hardware.registry import DetectorLike, DisplayLike
from singlepixel.io.images import validate_output_suffix
from singlepixel.io.run_file import RUN_SUFFIXES
from singlepixel.patterns import Patterns, Schedule
from singlepixel.patterns.learned import learned
from singlepixel.pipeline.adaptive_sampler import AdaptiveSampler
from singlepixel.pipeline.loading import open_patterns
from singlepixel.pipeline.recording import Recording
from singlepixel.pipeline.run import Run
from singlepixel.preprocessing.display_sequence import Playlist
from singlepixel.solvers.reconstructor import validate_source
from singlepixel.validation import validate_integer

Progress = Callable[[int, int], object]
_CHECK_GROWTH_FACTOR = 1.1
"""The factor by which the run grows between evaluations of `until`."""


def _play_without_detector(camera: Camera, output: PathLike | None, repeats: int, progress: Progress) -> Run:
    """Show the frames without a detector, and return a run that has the display sequence but no values."""
    run = Run(np.zeros(0), camera.patterns, playlist=camera.playlist)
    if output:
        run.save(output)
    shown_count, total = 0, repeats * camera.playlist.frames
    progress(shown_count, total)
    for count in camera.play_frames(repeats):
        progress(shown_count := shown_count + count, total)
    return run


def _record_values(
    chunks: Iterator[NDArray], recording: Recording, total: int, progress: Progress, until: Callable[[Run], bool] | None
) -> None:
    """Append `chunks`, which hold `total` values, to `recording`. Stop early once the predicate `until` holds."""
    next_check = 0.0
    progress(0, total)
    for values in chunks:
        recording.append(values)
        progress(recording.count, total)
        if until and next_check <= recording.count < total:
            if until(recording.run):
                return
            next_check = _CHECK_GROWTH_FACTOR * recording.count


def acquire(
    patterns: Patterns | Schedule | AdaptiveSampler | PathLike,
    display: DisplayLike,
    detector: DetectorLike,
    output: PathLike | None = None,
    *,
    repeats: int = 1,
    video: bool = False,
    normalise: bool = False,
    playlist: Playlist | None = None,
    progress: Progress | None = None,
    until: float | Callable[[Run], bool] | None = None,
    **options: Any,
) -> Run:
    """Show the patterns on a display, and record the detector's value for each frame.

    The display is first flashed to measure the delay, the dark and bright levels and any gamma. An exception during
    the run, including Ctrl-C, carries the partial run as its attribute ``run``.

    Parameters
    ----------
    patterns : Patterns, Schedule, AdaptiveSampler or path
        The patterns to show, a new sampler from `adaptive`, or a pattern file or export directory.
    display : str or callable
        "screen[:N]", "alp", "dlpc900", "sim", or a function ``show(mask)`` that receives each (H, W) frame in [0, 1].
    detector : str or callable
        "serial:PORT[:BAUD]", "nidaq:CHANNEL", "seabreeze", "sim", or a function ``read()`` that returns one value, or
        one for each channel. With "none", the patterns are only played, and the run has no values. A function is
        called in a worker thread, unless ``timeout`` is infinite.
    output : path, optional
        A new run file (.h5), to which the values are appended as they arrive.
    repeats : int
        The number of passes through the patterns. The image is reconstructed from their average.
    video : bool
        Keep the repeats as frames of a video. Those of a schedule always are.
    normalise : bool
        Scale the image to units of the scene's mean, instead of the units of the readings.
    playlist : Playlist, optional
        The display order, from `load_export`.
    progress : callable, optional
        Called with the number of completed frames and the total number.
    until : float or callable, optional
        Stop once `Result.expected_psnr` reaches this many dB, or once a function of the partial run returns True.
        The condition is evaluated each time that the run has grown by 10%.
    **options
        ``pattern_rate``, ``settle``, ``exposure``, ``region``, ``mirrors``, ``column``, ``sync``, ``volts``,
        ``terminals`` and ``timeout``, which are the flags of ``singlepixel acquire``.

    Returns
    -------
    Run
        The raw values, with the patterns and the measured calibration. The note "acquisition status" says how the
        acquisition ended.

    Raises
    ------
    InputError
        If `output` exists, if a device is missing or fails, if the detector saturates or does not respond to the
        display, or if the light fades during the run.

    Examples
    --------
    >>> scene, shown = np.tri(16), []
    >>> run = sp.acquire(sp.hadamard(16), display=shown.append, detector=lambda: 3 + np.sum(shown[-1] * scene))
    >>> np.allclose(run.reconstruct("pinv").image, scene, atol=1e-3)
    True
    >>> sp.acquire(sp.hadamard(32, 0.25), "sim", "sim", "run.h5").reconstruct().image.shape
    (32, 32)
    """
    sampler = None
    if isinstance(patterns, AdaptiveSampler):
        validate_sampler(sampler := patterns, detector, playlist, video)
        patterns = sampler.patterns
    source, exported_playlist = open_patterns(patterns)
    playlist = playlist or exported_playlist
    source, repeats = validate_source(source), validate_integer(repeats, "`repeats=`")
    if until is not None and not callable(until):
        # A sampler begins with learned patterns, but its first batch may be too short to show their order.
        ordered = learned(sampler.shape, coding=sampler.coding) if sampler else source
        until = create_psnr_criterion(until, ordered, playlist, video)
    progress = progress or (lambda done, total: None)
    if output is not None:
        validate_output_suffix(Path(output), RUN_SUFFIXES)
        if Path(output).exists():
            raise InputError(f"{output} exists, and a run is never overwritten; choose another name")
    notes = {"started": datetime.now().astimezone().isoformat(timespec="seconds")}
    notes |= {kind: spec for kind, spec in (("display", display), ("detector", detector)) if isinstance(spec, str)}
    with open_camera(source, display, detector, playlist, **options) as camera:
        if not camera.has_detector:
            return _play_without_detector(camera, output, repeats, progress)
        keywords = camera.run_keywords | ({"bright": camera.notes["bright"]} if normalise else {})
        if source.period == 1 and (video or repeats > 1):
            keywords["video" if video else "average"] = True
        keywords |= {"channels": camera.channels, "playlist": camera.playlist, "notes": notes | camera.notes}
        total = repeats * (sampler.count_frames() if sampler else camera.playlist.frames)
        with Recording(output, camera.patterns, max_count=total, **keywords) as recording:
            if sampler:
                chunks = iter_adaptive_values(sampler, camera, recording, repeats)
            else:
                chunks = camera.iter_values(repeats)
            _record_values(chunks, recording, total, progress, until)
            if source.period == 1 and not video:  # a moving scene may darken by itself
                camera.check_illumination()
        run = recording.run
        if sampler:
            sampler.run = run
        return run
