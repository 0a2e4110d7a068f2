"""Findings that need no fit: how the acquisition ended, and which readings it did not record."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.report import Finding
from singlepixel.io.recorder import STATUS_KEY, AcquisitionStatus


def create_status_finding(notes: Mapping[str, Any], value_count: int, cycle_length: int) -> Finding | None:
    """Return a finding unless `notes` say that the acquisition ended normally, or the run has another origin."""
    status, _, cause = str(notes.get(STATUS_KEY, "")).partition(": ")
    progress = f"after {value_count}{f' of {cycle_length}' * (value_count < cycle_length)} values"
    messages: dict[str, str] = {
        AcquisitionStatus.INTERRUPTED: f"The acquisition was interrupted {progress}.",
        AcquisitionStatus.UNFINISHED: f"The acquisition is still running, or its process was killed, {progress}.",
        AcquisitionStatus.FAILED: f"The acquisition failed {progress}: {cause.rstrip('.')}.",
    }
    if not status and "started" in notes and "bright" in notes and value_count < cycle_length:
        return Finding("acquisition", f"The acquisition stopped {progress}.")  # `acquire` once stored no status
    return Finding("acquisition", messages[status]) if status in messages else None


def create_missing_finding(is_missing: NDArray) -> Finding | None:
    """Return a finding if any entry of the (..., n) frames `is_missing` is True."""
    if not (count := int(is_missing.sum())):
        return None
    *row, index = np.argwhere(is_missing)[0].tolist()
    position = f"index {index}" + (f" of frame {row[0]}" if row else "")
    message = f"{count} reading(s) are missing, the first at {position}."
    if unusable_count := int((is_missing.mean(axis=-1) > 0.5).sum()):
        return Finding("missing", f"{message} {unusable_count} image(s) lack most readings, and are not reliable.")
    return Finding("missing", f"{message} They are estimated from the others.", action="correct")
