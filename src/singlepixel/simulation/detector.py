"""The simulated measurement in two steps: the light that reaches the detector, and the detector's response to it."""

import numpy as np

from singlepixel.arrays import Array, NDArray, get_namespace, to_float64, to_real_array
from singlepixel.errors import InputError
from singlepixel.patterns import Patterns, Schedule
from singlepixel.solvers.reconstructor import validate_source
from singlepixel.validation import create_rng, validate_finite, validate_integer

_MAX_PHOTONS = 1e18
_MAX_BITS = 32


def compute_incident_light(
    images: Array, patterns: Patterns | Schedule, *, moving: bool = False, unsigned: bool = False
) -> Array:
    """Apply the noiseless forward model to (..., H, W) images, and return the (..., len) light in float64.

    With `unsigned`, a signed pattern gives the sum of its two frames instead of their difference; shot noise and dead
    time depend on that sum. With `moving`, each image is linearly interpolated towards the next during its patterns.
    """
    images = to_float64(to_real_array(images, "the images"))
    xp, sets = get_namespace(images), validate_source(patterns).sets
    if moving and images.ndim != 3:
        raise InputError(f"a moving scene must be (T, H, W) frames, got shape {tuple(images.shape)}")

    def measure_light(frames: Array) -> Array:
        readings = patterns.forward(frames)
        if not unsigned:
            return readings
        rows, scenes = readings.reshape(-1, len(patterns)), frames.reshape(-1, *patterns.shape)
        for index, pattern_set in enumerate(sets[: len(rows)]):
            rows[index :: len(sets)] = pattern_set.light(scenes[index :: len(sets)])
        return rows.reshape(readings.shape)

    if not moving:
        return measure_light(images)
    elapsed = xp.arange(len(patterns), dtype=images.dtype, device=images.device) / len(patterns)
    return (1 - elapsed) * measure_light(images) + elapsed * measure_light(xp.concat([images[1:], images[-1:]]))


def _add_shot_noise(light: NDArray, photons: float, rng: np.random.Generator) -> NDArray:
    """Return a Poisson sample of `light` in its original units, at `photons` photons per unit."""
    if (max_count := light.max() * photons) > _MAX_PHOTONS:
        raise InputError(f"the photon count {max_count:g} exceeds the limit of {_MAX_PHOTONS:g} per reading")
    return rng.poisson(photons * light) / photons


def _quantize_readings(readings: NDArray, bits: int, full_scale: float | None) -> NDArray:
    """Round and clip `readings` like a converter whose range is `full_scale`, or else their largest magnitude."""
    if validate_integer(bits, "the number of bits") > _MAX_BITS:
        raise InputError(f"{bits} bits exceed the limit of {_MAX_BITS}")
    full_scale = full_scale or float(np.abs(readings).max()) or 1.0
    min_code = -(2 ** (bits - 1)) if bits > 1 and readings.min() < 0 else 0  # a bipolar converter has a sign bit
    max_code = min_code + 2**bits - 1
    return np.clip(np.round(readings / full_scale * max_code), min_code, max_code) * (full_scale / max_code)


def simulate_detector(
    light: NDArray,
    noise: float = 0.0,
    seed: int = 0,
    *,
    unsigned: NDArray | None = None,
    photons: float | None = None,
    gain: float = 1.0,
    dead_time: float = 0.0,
    offset: float = 0.0,
    bits: int | None = None,
    full_scale: float | None = None,
) -> NDArray:
    """Apply shot noise, gain, offset, dead time, Gaussian noise and quantization to `light`, in that order.

    Where a value is the difference of two frames, `unsigned` is their sum. `sp.simulate` describes the other keywords.
    """
    noise, gain = validate_finite(noise, "the noise", 0, inclusive=True), validate_finite(gain, "the gain")
    dead_time = validate_finite(dead_time, "`dead_time=`", 0, inclusive=True)
    offset, rng = validate_finite(offset, "the offset"), create_rng(seed)
    if full_scale is not None:
        full_scale = validate_finite(full_scale, "the full scale", 0)
    if photons is not None or dead_time:
        total = abs(light) if unsigned is None else unsigned
        frames = np.stack([total + light, total - light]).clip(0) / 2
        if photons is not None:
            frames = _add_shot_noise(frames, validate_finite(photons, "photons", 0), rng)
        frames *= gain
        frames[0] += offset  # a counter's offset is dark counts, which cause dead time like any others
        readings = np.subtract(*(frames / (1 + dead_time * abs(frames))))
    else:
        readings = gain * light + offset
    if noise:
        readings += noise * rng.standard_normal(readings.shape)
    if bits is not None:
        return _quantize_readings(readings, bits, full_scale)
    return readings if full_scale is None else readings.clip(-full_scale, full_scale)
