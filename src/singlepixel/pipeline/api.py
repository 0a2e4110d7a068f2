"""The one-call functions `reconstruct` and `diagnose`, which wrap `Run`."""

from typing import Any

import numpy as np

from singlepixel.arrays import Array, get_namespace, is_tensor
from singlepixel.atomic_write import PathLike
from singlepixel.diagnostics.report import Report
from singlepixel.patterns import Patterns, Schedule
from singlepixel.pipeline.run import Run
from singlepixel.solvers.reconstructor import FloatOrAuto
from singlepixel.solvers.registry import MethodLike


def reconstruct(
    readings: Array,
    patterns: Patterns | Schedule,
    method: MethodLike = "best",
    noise: FloatOrAuto | Array = "auto",
    offset: FloatOrAuto = "auto",
    *,
    check: bool | None = None,
    temporal: bool | None = None,
    model: PathLike | None = None,
    flip: str | None = None,
    rotate: int = 0,
    **keywords: Any,
) -> Array:
    """Reconstruct an image from single-pixel readings.

    Equivalent to ``Run(readings, patterns, **keywords).reconstruct(...).image``.

    Parameters
    ----------
    readings : array or tensor of shape (..., len)
        One value per displayed mask, in display order.
    patterns : Patterns or Schedule
        The measurement patterns.
    method, noise, offset, check, temporal, model, flip, rotate
        As for `Run.reconstruct`. ``check=False`` or ``noise=0`` skips the check.
    **keywords
        Those of `Run`, such as ``dark=0.2``, ``lag=1`` or ``channels=True``.

    Returns
    -------
    array or tensor of shape (..., H, W)
        In the units for which ``reading = (mask * image).sum()``, on the readings' device.

    Raises
    ------
    FaultError
        If the check finds a wiring fault.
    InputError
        If an argument is invalid, or the shape of `readings` does not match `patterns`.

    Examples
    --------
    >>> patterns = sp.hadamard(32, 0.25)
    >>> sp.reconstruct(patterns.forward(np.tri(32)), patterns).shape
    (32, 32)
    """
    device = str(readings.device) if is_tensor(readings) else "cpu"
    result = Run(readings, patterns, **keywords).reconstruct(
        method, noise, offset, check=check, temporal=temporal, model=model, flip=flip, rotate=rotate, device=device
    )
    xp, image = get_namespace(readings) if is_tensor(readings) else get_namespace(result.image), result.image
    is_float32 = getattr(readings, "dtype", None) == xp.float32 and not np.iscomplexobj(image)
    return xp.asarray(image, dtype=xp.float32 if is_float32 else None, device=device)


def diagnose(readings: Array, patterns: Patterns | Schedule, **keywords: Any) -> Report:
    """Detect faults and disturbances in readings. Equivalent to ``Run(readings, patterns, **keywords).diagnose()``.

    Parameters
    ----------
    readings : array of shape (..., len)
        One value per displayed mask, in display order.
    patterns : Patterns or Schedule
        The measurement patterns.
    **keywords
        Those of `Run`.

    Returns
    -------
    Report
        The findings, each with the keywords that correct it.

    Raises
    ------
    InputError
        If a keyword is invalid, or the shape of `readings` does not match `patterns`.

    Examples
    --------
    >>> patterns = sp.hadamard(32, 0.25)
    >>> report = sp.diagnose(-sp.simulate(np.tri(32), patterns, noise=0.1), patterns)
    >>> [(finding.kind, dict(finding.fix)) for finding in report.findings]
    [('polarity', {'invert': True})]
    """
    return Run(readings, patterns, **keywords).diagnose()
