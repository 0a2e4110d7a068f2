"""The light level that the page's signal meter shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.report import Finding
from singlepixel.live.fixes import convert_offset, is_detector_inverted
from singlepixel.pipeline.stream import Stream


def _get_dark_level(stream: Stream, findings: Sequence[Finding]) -> float | None:
    """Return the mean raw value without light, as specified or else as diagnosed; None if it is unknown."""
    calibration, offset = stream.config.calibration, stream.settings.known_offset
    measured = calibration.dark if calibration.background is None else calibration.background
    if measured is not None or offset is not None:
        return float(np.mean(0 if measured is None else measured)) + stream.config.convert_offset_sign(offset or 0)
    fixes = (convert_offset(finding.fix, is_detector_inverted(stream, findings)) for finding in findings)
    return next((fix["offset"] for fix in fixes if "offset" in fix), None)


def measure_signal(values: NDArray, stream: Stream, findings: Sequence[Finding]) -> dict[str, Any] | None:
    """Return the mean light in the raw `values` as "level", or None if there are none.

    The level rises with the light, whatever the polarity. Levels are comparable while "calibration" is the same.
    """
    if not len(values := values[~np.isnan(values)]):
        return None
    is_inverted, dark_level = is_detector_inverted(stream, findings), _get_dark_level(stream, findings)
    light = np.abs(values) if stream.config.is_differential else (values - (dark_level or 0)) * (1 - 2 * is_inverted)
    # Clipping 5% at each end keeps a spike from setting the meter's scale.
    limits = np.quantile(light, (0.05, 0.95), method="nearest")
    level = float(np.clip(light, *limits).mean())
    return {"level": level, "calibration": f"inverted={is_inverted} dark={dark_level is not None}"}
