"""The channels of a run: named detectors, wavelengths, time bins, or the phase steps of a complex field."""

from dataclasses import dataclass

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError


@dataclass(frozen=True)
class ChannelAxis:
    """The labels and the coordinates of a run's channels."""

    names: list[str]
    wavelengths: NDArray | None = None
    """In nanometers."""
    times: NDArray | None = None
    """The center of each time bin, in seconds."""

    @property
    def is_rgb(self) -> bool:
        """Whether the channels are displayed as red, green and blue: there are three, without coordinates."""
        return len(self.names) == 3 and self.wavelengths is None and self.times is None


def expand_channel_coordinates(values: object, count: int, keyword: str) -> NDArray | None:
    """Return one coordinate for each of `count` channels, given all of them or only the first and the last."""
    if values is None:
        return None
    array = np.atleast_1d(np.squeeze(np.asarray(values, float)))
    if array.shape not in ((2,), (count,)) or not np.isfinite(array).all():
        hint = ". A file needs one column; if it has decimal commas, add `decimal=','`" * (array.ndim > 1)
        raise InputError(
            f"`{keyword}=` needs a number for each of the {count} channels, or the first and the last, "
            f"got shape {array.shape}{hint}"
        )
    return array if len(array) == count else np.linspace(array[0], array[1], count)


def demodulate_phase_steps(steps: NDArray) -> NDArray:
    """Return the complex readings ``(2 / N) sum_k I_k exp(-2 pi i k / N)`` of (..., N, n) evenly spaced phase steps."""
    if steps.ndim < 2 or not 3 <= (count := steps.shape[-2]) <= 16:
        raise InputError(f"`field=True` needs 3 to 16 phase steps, one per column (row in Python), got {steps.shape}")
    return np.exp(-2j * np.pi * np.arange(count) / count) @ steps * (2 / count)


def estimate_global_phase(readings: NDArray) -> complex:
    """Return a unit phasor that rotates with the global phase of `readings`. Dividing by it removes that phase."""
    values = readings.ravel() / (np.abs(readings).max() or 1)
    # The strongest readings dominate. Irregular weights keep those of a symmetric field from canceling.
    total = np.sum(values * np.abs(values) ** 2 * (2 + np.sin(np.arange(len(values)) ** 1.5)))
    return complex(np.exp(1j * np.angle(total)))


def as_real_channels(values: NDArray, has_channels: bool) -> NDArray:
    """Convert complex (..., n) or (..., C, n) values to (..., 2 C, n): the real parts, then the imaginary parts."""
    rows = values if has_channels else values[..., None, :]
    return np.concat([rows.real, rows.imag], axis=-2)


def as_complex(images: NDArray, has_channels: bool) -> NDArray:
    """Invert `as_real_channels` for (..., 2 C, H, W) images."""
    real, imaginary = np.split(images, 2, axis=-3)
    return (real + 1j * imaginary)[..., slice(None) if has_channels else 0, :, :]
