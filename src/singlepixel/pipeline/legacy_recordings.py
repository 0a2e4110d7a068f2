"""Repair of live recordings whose `dark` has the wrong sign.

`dark` is subtracted before `invert`, and `offset` after it. The live view once stored its `offset` as `dark` without
converting the sign, and such a recording does not say whether its `dark` came from there. So the readings decide.
"""

from typing import Any

import numpy as np

from singlepixel.errors import InputError
from singlepixel.io.recorder import MALFORMED_LINES_KEY, STATUS_KEY
from singlepixel.pipeline.batch_reconstruction import MeasurementBatch
from singlepixel.pipeline.run import Run
from singlepixel.solvers.reconstructor import Reconstructor

_VERIFIED_KEY = "dark sign verified"
_MAX_FRAMES = 8
_NEGLIGIBLE_FRACTION = 0.01
"""Of the mean light. A smaller error in the dark level that no fit detects does not change the image visibly."""


def has_ambiguous_dark(arguments: dict[str, Any]) -> bool:
    """Return whether the stored `arguments` of `Run` are those of such a recording."""
    notes, dark = arguments.get("notes", {}), arguments.get("dark", 0)
    is_legacy = MALFORMED_LINES_KEY in notes and not {STATUS_KEY, _VERIFIED_KEY} & notes.keys()
    is_subtracted = arguments.get("background") is None and np.ndim(dark) == 0 and dark
    return bool(is_legacy and is_subtracted and arguments.get("invert"))


def _measure_light_and_offset(run: Run, dark: float) -> tuple[float, float]:
    """Return the mean reading, and the magnitude of the offset that remains, with `dark` as the dark level."""
    run = run.replace(dark=dark)
    batch = MeasurementBatch.from_sets(run.checked(False, None, None)[0], run.config.patterns)
    frames = batch.readings.reshape(len(batch.readings) if run.layout.is_video else 1, -1, batch.readings.shape[-1])
    rows = frames[:: batch.patterns.period][:_MAX_FRAMES].mean(axis=1)
    offsets = Reconstructor(batch.patterns.sets[0], "wiener").solve(rows).offset
    return float(rows.mean()), abs(float(np.median(np.asarray(offsets))))


def resolve_dark_sign(run: Run, is_overridden: bool) -> Run:
    """Return `run` with the sign of `dark` that its readings support. If `is_overridden`, the user chose `dark`."""
    run = run.replace(notes=run.notes | {_VERIFIED_KEY: True})
    if is_overridden or run.config.is_differential or run.playlist.split or run.playlist.calibration:
        return run  # in a difference of frames, the dark level cancels
    dark = float(run.config.calibration.dark)
    try:
        (light, offset), (other_light, other_offset) = (_measure_light_and_offset(run, d) for d in (dark, -dark))
    except InputError:  # too short to reconstruct, which `reconstruct` reports
        return run
    if abs(offset - other_offset) > abs(dark):  # the wrong sign leaves an offset of twice `dark`
        return run if offset < other_offset else run.replace(dark=-dark)
    if light * other_light < 0:
        return run if light > 0 else run.replace(dark=-dark)
    if 2 * abs(dark) < _NEGLIGIBLE_FRACTION * abs(light):
        return run
    raise InputError(
        f"this recording does not say whether the detector reads {dark:g} or {-dark:g} in the dark: add "
        f"`dark={-dark!r}` if it was made with an offset or its Apply button, and otherwise `dark={dark!r}`"
    )
