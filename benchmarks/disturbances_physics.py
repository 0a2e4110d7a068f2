"""Scenes and disturbances for `disturbances.py`, simulated independently of the library's models.

Only the masks come from the library. Each disturbance maps a `Setup` and a random generator to noise-free readings.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from PIL import Image
from scipy import fft, linalg, ndimage, signal

import singlepixel as sp

FAMILIES = ("binary", "pairs", "natural", "bernoulli", "fourier", "cyclic")
STRUCTURED_SCENES = ("bars", "rings", "ramp", "beads", "grating")
RELATIVE_NOISE = 3e-4
"""Standard deviation of the white noise, as a fraction of the mean reading."""


def draw_log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


@cache
def create_patterns(family, rate, side):
    match family:
        case "binary" | "pairs":
            return sp.hadamard(side, rate, coding=family)
        case "natural":
            return sp.hadamard(side, order="natural")
        case "cyclic":
            return sp.cyclic((side - 1, side + 1), rate)
    return {"bernoulli": sp.bernoulli, "fourier": sp.fourier}[family](side, rate)


def load_photo(path, shape):
    return np.asarray(Image.open(path).convert("L").resize(shape[::-1], Image.BICUBIC)) / 255


def draw_scene(kind, shape, rng):
    """Return a synthetic scene in [0, 1]. Half of the directional scenes are aligned with the pixel grid."""
    row, column = np.indices(shape) * 32 / np.mean(shape)
    angle = np.pi / 2 * rng.integers(2) if rng.random() < 0.5 else rng.uniform(0, np.pi)
    position = np.round(column * np.cos(angle) + row * np.sin(angle), 9)

    def draw_radius():
        return np.hypot(row - rng.uniform(6, 26), column - rng.uniform(6, 26))

    match kind:
        case "discs":
            return np.max([rng.uniform(0.4, 1) * (draw_radius() < rng.uniform(3, 9)) for _ in range(3)], axis=0)
        case "beads":
            return np.max([np.exp(-(draw_radius() ** 2) / 1.5) for _ in range(rng.integers(2, 12))], axis=0)
        case "bars":
            return position // rng.integers(2, 7) % 2
        case "rings":
            return draw_radius() // rng.uniform(2, 5) % 2
        case "ramp":
            return (position - position.min()) / np.ptp(position)
    return (1 + np.cos(2 * np.pi * (position / rng.uniform(3, 16) + rng.random()))) / 2


@dataclass
class Setup:
    """A scene and the patterns that measure it."""

    scene: np.ndarray
    patterns: sp.Patterns

    @cached_property
    def masks(self):
        return self.patterns.masks().astype(float)

    @cached_property
    def readings(self):
        return np.tensordot(self.masks, self.scene)


@dataclass
class Fluctuation:
    """A stationary Gaussian process in display order, relative to the mean reading or to each reading."""

    autocovariance: np.ndarray
    is_gain: bool
    description: str

    def get_coupling(self, readings):
        return readings if self.is_gain else np.full(len(readings), readings.mean())

    def apply(self, readings, rng):
        """Add one realization, drawn by circulant embedding and centered over the run."""
        spectrum = fft.rfft(np.r_[self.autocovariance, self.autocovariance[-2:0:-1]]).real.clip(0)
        process = fft.irfft(fft.rfft(rng.standard_normal(2 * len(spectrum) - 2)) * spectrum**0.5)[: len(readings)]
        return readings + self.get_coupling(readings) * (process - process.mean())

    def subtract_posterior_mean(self, measured, setup, noise):
        """Return the oracle's readings: it knows this covariance and the noise, and assumes a 1/f^2 scene."""
        count, shape = len(measured), setup.scene.shape
        spectrum = 1 / (0.5 + np.sum(np.indices(shape) ** 2, axis=0))
        spectrum[0, 0] = 0
        spectrum *= setup.scene.var() * spectrum.size / spectrum.sum()
        spectrum[0, 0] = 100 * spectrum.size
        factor = (fft.dctn(setup.masks, axes=(1, 2), norm="ortho") * spectrum**0.5).reshape(count, -1)
        kernel, coupling = linalg.toeplitz(self.autocovariance[:count]), self.get_coupling(measured)
        kernel = kernel - kernel.mean(axis=0) - kernel.mean(axis=1, keepdims=True) + kernel.mean()
        kernel *= np.outer(coupling, coupling)
        return measured - kernel @ linalg.solve(factor @ factor.T + kernel + noise**2 * np.eye(count), measured)


FLUCTUATIONS = ("ambient", "turbid", "pink")


def draw_fluctuation(kind, count, rng):
    lags, correlation_time = np.arange(4 * count + 2000), draw_log_uniform(rng, 30, 200)
    std = draw_log_uniform(rng, 0.01, 0.03 if kind == "pink" else 0.1)
    correlation = {
        "ambient": np.exp(-lags / correlation_time),
        "turbid": np.exp(-((lags / correlation_time) ** 2) / 2),
        "pink": np.mean([np.exp(-lags / scale) for scale in (8, 40, 200)], axis=0),
    }[kind]
    return Fluctuation(std**2 * correlation, kind != "ambient", f"{kind} {std:.1%} over {correlation_time:.0f}")


def simulate_continuous_scan(setup, rng):
    """The masks change during the integration, so each reading includes both neighbors."""
    leakage = rng.uniform(0.03, 0.15)
    return ndimage.convolve1d(setup.readings, [leakage, 1 - 2 * leakage, leakage], mode="wrap")


def simulate_mask_jitter(setup, rng):
    """The display vibrates by a fraction of a pixel."""
    shifts = rng.normal(0, rng.uniform(0.05, 0.25), (len(setup.readings), 2))
    gradients = np.tensordot(setup.masks, np.gradient(setup.scene), ((1, 2), (1, 2)))
    return setup.readings + np.sum(shifts * gradients, axis=1)


def simulate_soft_saturation(setup, rng):
    limit = setup.readings.max() * rng.uniform(1.5, 4)
    return limit * np.tanh(setup.readings / limit)


def simulate_pulse_energy_noise(setup, rng):
    """A pulsed laser, with independent heavy-tailed energy errors."""
    return setup.readings * (1 + rng.uniform(0.001, 0.006) * rng.standard_t(4, len(setup.readings)))


def simulate_mode_hopping(setup, rng):
    """The source switches between two power levels at random times."""
    state = np.cumsum(rng.random(len(setup.readings)) < 1 / draw_log_uniform(rng, 30, 200)) % 2
    return setup.readings * (1 + rng.uniform(0.005, 0.04) * (state - state.mean()))


def simulate_bleaching(setup, rng):
    """Each pixel fades at a rate proportional to its brightness."""
    times = np.linspace(-0.5, 0.5, len(setup.readings))[:, None, None]
    return np.sum(setup.masks * setup.scene * np.exp(-rng.uniform(0.02, 0.2) * setup.scene * times), axis=(1, 2))


def simulate_ringing(setup, rng):
    """An underdamped amplifier with unit gain, settled before the run."""
    radius, angle = rng.uniform(0.1, 0.4), rng.uniform(1.5, 3)
    denominator, mean = np.array([1, -2 * radius * np.cos(angle), radius**2]), setup.readings.mean()
    return mean + signal.lfilter([denominator.sum()], denominator, setup.readings - mean)


def simulate_mirror_errors(setup, rng):
    """A random fraction of the mirrors fails to switch in each frame."""
    is_inverted = rng.random(setup.masks.shape) < rng.uniform(0.0005, 0.005)
    return np.tensordot(np.where(is_inverted, 1 - setup.masks, setup.masks), setup.scene)


def simulate_swept_vibration(setup, rng):
    """A fan that spins up modulates the coupling into the detector."""
    frequencies = np.linspace(*np.sort(rng.uniform(0.005, 0.15, 2)), len(setup.readings))
    return setup.readings * (1 + rng.uniform(0.003, 0.02) * np.sin(2 * np.pi * np.cumsum(frequencies)))


def simulate_afterglow(setup, rng):
    """A scintillator releases a fraction of each reading with a power-law tail, starting from dark."""
    tail, fraction = np.arange(1, len(setup.readings)) ** -rng.uniform(1.1, 1.8), rng.uniform(0.02, 0.15)
    return np.convolve(setup.readings, np.r_[1 - fraction, fraction * tail / tail.sum()])[: len(setup.readings)]


def simulate_light_switching(setup, rng):
    """A room light is switched on and off a few times."""
    count = len(setup.readings)
    is_on = np.searchsorted(np.sort(rng.integers(count // 20, count, rng.integers(1, 5))), np.arange(count)) % 2
    return setup.readings + draw_log_uniform(rng, 0.005, 0.3) * setup.readings.mean() * is_on


def simulate_mains_harmonics(setup, rng):
    """A phase-cut dimmer: a rectified sine that conducts for part of each half cycle."""
    phases = (rng.random() + draw_log_uniform(rng, 0.01, 0.4) * np.arange(len(setup.readings))) % 1
    waveform = np.sin(np.pi * phases) * (phases > rng.uniform(0, 0.5))
    return setup.readings + draw_log_uniform(rng, 0.005, 0.05) * setup.readings.mean() * (waveform - waveform.mean())


def simulate_noise_bursts(setup, rng):
    """Interference adds strong white noise in a few short intervals."""
    count = len(setup.readings)
    is_active = ndimage.maximum_filter1d(rng.random(count) < 3 / count, rng.integers(3, 15))
    return setup.readings + is_active * rng.normal(0, draw_log_uniform(rng, 0.01, 0.2) * setup.readings.mean(), count)


def simulate_hysteresis(setup, rng):
    """A photoresistor, which follows a rise in the light faster than a fall."""
    readings, poles = setup.readings.copy(), np.sort(rng.uniform(0, 0.3, 2))
    for index in range(1, len(readings)):
        change = readings[index] - readings[index - 1]
        readings[index] -= poles[int(change < 0)] * change
    return readings


def simulate_quantization(setup, rng):
    step = setup.readings.max() / 2 ** rng.integers(6, 11)
    return step * np.round(setup.readings / step)


ASSORTED = {
    "switching": simulate_light_switching,
    "dimmer": simulate_mains_harmonics,
    "bursts": simulate_noise_bursts,
    "hysteresis": simulate_hysteresis,
    "quantization": simulate_quantization,
}
UNMODELED = {
    "scan": simulate_continuous_scan,
    "jitter": simulate_mask_jitter,
    "saturation": simulate_soft_saturation,
    "pulses": simulate_pulse_energy_noise,
    "hopping": simulate_mode_hopping,
    "bleaching": simulate_bleaching,
    "ringing": simulate_ringing,
    "mirrors": simulate_mirror_errors,
}
HELD_OUT = {"vibration": simulate_swept_vibration, "afterglow": simulate_afterglow}
"""The check has no model of these, and was not designed on them: they test how it generalizes."""
