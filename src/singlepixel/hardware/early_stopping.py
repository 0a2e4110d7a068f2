"""Early stopping of an acquisition, once the predicted PSNR of its image reaches a target."""

from collections.abc import Callable

import numpy as np

from singlepixel.errors import InputError
from singlepixel.patterns import Patterns, Schedule
from singlepixel.patterns.dct import apply_dct
from singlepixel.pipeline.run import Run
from singlepixel.preprocessing.display_sequence import Playlist
from singlepixel.solvers.reconstructor import Reconstructor
from singlepixel.validation import validate_finite

_MIN_PATTERN_COUNT = 64
"""Fewer patterns can all miss a scene's detail by chance, which gives a blank image with a small predicted error."""
_MIN_LOW_FREQUENCY_GAIN = 0.4
"""Coarse-to-fine patterns give over 0.9, and orders that neglect one direction or one corner give about 0."""
_METHOD_MARGINS_DB = {"fast": 3.0, "best": 0.0}
"""How far each method may fall short of the target. The fast one avoids running the other until the end is near."""


def _is_coarse_to_fine(patterns: Patterns) -> bool:
    """Return whether the first patterns recover the two lowest DCT frequencies of each axis.

    The error map does not reveal that these are missing.
    """
    prefix = patterns.first(min(len(patterns), _MIN_PATTERN_COUNT * patterns.frames_per_pattern))
    row, column = np.indices(patterns.shape)
    impulses = np.stack([(row == u) & (column == v) for u, v in ((1, 0), (2, 0), (0, 1), (0, 2))])
    images = Reconstructor(prefix, "wiener", 0)(prefix.forward(apply_dct(1.0 * impulses, inverse=True)))
    return bool(np.all(apply_dct(images)[impulses] > _MIN_LOW_FREQUENCY_GAIN))


def create_psnr_criterion(
    target: float, source: Patterns | Schedule, playlist: Playlist | None, video: bool
) -> Callable[[Run], bool]:
    """Return a predicate that tells whether a partial run has an expected PSNR of at least `target` dB."""
    target, patterns = validate_finite(target, "`until=`", 0), source.sets[0]
    if video or source.period > 1 or (playlist and playlist.order):
        raise InputError("`until=` needs a static scene and patterns in their original order: no video, and no shuffle")
    if not _is_coarse_to_fine(patterns):
        raise InputError(f"`until=` needs patterns that go from coarse to fine, and {patterns} are in another order")

    def is_reached(run: Run) -> bool:
        shown_count = run.values.shape[-1] * len(run.patterns) // run.playlist.frames
        return shown_count >= _MIN_PATTERN_COUNT * patterns.frames_per_pattern and all(
            run.reconstruct(method, check=False).expected_psnr + margin >= target
            for method, margin in _METHOD_MARGINS_DB.items()
        )

    return is_reached
