"""Radiometric calibration: dead time, dark level, gain, source fluctuation and flat field."""

import numpy as np
from numpy.typing import ArrayLike

from singlepixel.arrays import Array, Constant, NDArray, get_namespace, to_numpy, to_real_array
from singlepixel.errors import InputError
from singlepixel.patterns import Patterns
from singlepixel.validation import validate_finite

_MIN_BEAM_FRACTION = 0.01
"""Of the beam's peak. The image of the beam has errors of about this size, which a smaller divisor would amplify."""


def _to_float_array(values: ArrayLike, name: str) -> NDArray:
    return to_numpy(to_real_array(values, name)).astype(float, copy=False)


def is_broadcastable(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Return whether an array of `shape` broadcasts to the shape `target`."""
    return len(shape) <= len(target) and all(a in (1, b) for a, b in zip(shape[::-1], target[::-1], strict=False))


def validate_auxiliary_signal(values: ArrayLike, name: str, readings: NDArray) -> NDArray:
    """Return `values` as floats, after checking that they broadcast to `readings` and have the same last axis."""
    array = _to_float_array(values, name)
    if array.shape[-1:] != readings.shape[-1:] or not is_broadcastable(array.shape, readings.shape):
        raise InputError(f"{name} have shape {array.shape}, but the readings have shape {readings.shape}")
    return array


def validate_level(values: ArrayLike, name: str, batch_shape: tuple[int, ...]) -> NDArray:
    """Return the dark or bright level `name`, a scalar or one value per row, with a last axis of length 1 added."""
    array = _to_float_array(values, f"the {name} readings")
    if array.size == 1:
        return array.reshape(1)
    if not is_broadcastable(array.shape, batch_shape):
        raise InputError(f"`{name}=` must be one number or one for each row of readings, got shape {array.shape}")
    return array[..., None]


def normalize_reference(reference: NDArray) -> NDArray:
    """Return the readings of a reference photodiode divided by their mean: the source's relative power."""
    if not (np.all(reference > 0) or np.all(reference < 0)):
        raise InputError("the reference readings reach or cross 0, so they cannot be used as a divisor")
    return reference / reference.mean(dtype=float)


def correct_dead_time(counts: NDArray, dead_time: float | None, are_differences: bool = False) -> NDArray:
    """Return the incident photons ``n = m / (1 - m * dead_time)`` for the `counts` m of a non-paralyzable counter.

    ``m * dead_time`` is the fraction of the time that the counter was dead. So `dead_time` is in seconds for counts per
    second; for counts per frame, it is the counter's dead time divided by the counting time of a frame.
    """
    if dead_time is None or not validate_finite(dead_time, "`dead_time=`", 0, inclusive=True):
        return counts
    if are_differences:
        raise InputError(
            "`dead_time=` needs the count of each frame, and these readings are differences of two: "
            'give both counts, with patterns of the coding "pairs"'
        )
    dead_fraction = dead_time * np.abs(counts)
    if dead_fraction.max() >= 1:
        raise InputError(
            f"with a `dead_time=` of {dead_time:g} no reading can reach {1 / dead_time:g}, but one is "
            f"{np.abs(counts).max():g}: for counts per frame, give the dead time divided by a frame's counting time"
        )
    return counts / (1 - dead_fraction)


def apply_flat_field(image: Array, beam: Array) -> Array:
    """Return the transmittance ``image / beam``, given an image of the empty beam. It tends to 0 outside the beam."""
    beam = Constant(to_numpy(beam)).cast_like(image)
    xp = get_namespace(beam)
    lower_bound = _MIN_BEAM_FRACTION * xp.max(abs(beam), axis=(-2, -1), keepdims=True)
    if not xp.all(lower_bound > 0):
        raise InputError("the run in `bright=` contains no light")
    magnitude = xp.maximum(abs(beam), lower_bound)
    return image * (xp.conj(beam) / magnitude) / magnitude


def calibrate(
    readings: ArrayLike,
    patterns: Patterns,
    *,
    dark: ArrayLike | None = None,
    bright: ArrayLike | None = None,
    floor: float = 0.0,
    background: ArrayLike | None = None,
    reference: ArrayLike | None = None,
) -> NDArray:
    """Correct readings for the dark level, the gain, stray light and fluctuations of the source.

    The result is ``(y - dark - floor * sum(mask)) / (b - floor)`` with ``b = (bright - dark) / pixels``, as in Section
    3.5 of the BCS-UNet paper. b is the scene's mean, not its maximum, so the image is in units of that mean and
    exceeds 1.

    Parameters
    ----------
    readings : array of shape (..., len)
        The raw readings y.
    patterns : Patterns
        The patterns that were shown.
    dark, bright : float or array, optional
        The readings with every mirror off and on: one value, or one for each row of `readings`.
    floor : float
        The light from a black pixel.
    background : array, optional
        A complete run with no scene, which includes the dark level.
    reference : array, optional
        A second photodiode that monitors the source. `readings` are divided by its values, relative to their mean.

    Returns
    -------
    array of shape (..., len)
        The calibrated readings.

    Raises
    ------
    InputError
        If the shapes do not match, if `reference` reaches or crosses 0, or if `bright` equals `dark`.

    Examples
    --------
    >>> sp.calibrate([13, 9], sp.hadamard(2, count=2), dark=5, bright=13)
    array([4., 2.])
    """
    values = _to_float_array(readings, "the readings")
    dark_level = np.zeros(1) if dark is None else validate_level(dark, "dark", values.shape[:-1])
    if background is not None:
        values = values - validate_auxiliary_signal(background, "the background readings", values)
    elif dark is not None and not patterns.is_signed:  # the dark level has already canceled in a difference
        values = values - dark_level
    if reference is not None:
        values = values / normalize_reference(validate_auxiliary_signal(reference, "the reference readings", values))
    if floor:
        values = values - floor * patterns.sums
    if bright is None:
        return values
    scale = (validate_level(bright, "bright", values.shape[:-1]) - dark_level) / patterns.pixels - floor
    if not scale.all():
        raise InputError("the bright reading equals the dark one, so they define no scale")
    return values / scale
