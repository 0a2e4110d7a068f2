"""Scenes, faults and raw traces for `real_bench.py`, written independently of the library's fault models.

It uses only the library's masks. A run passes from the display through the light, the detector and the converter
to the recorder, and each fault acts where it would on a bench.
"""

import string
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.signal import lfilter

import singlepixel as sp

IMAGE_SIZE = 64
FAMILIES = ("binary", "pairs", "random", "fourier")
RELATIVE_NOISE = 3e-4
"""The noise standard deviation, relative to the mean reading."""
_OVERSAMPLING = 8
"""Subdivisions of a pixel or a sample, so that an edge can fall inside one."""


def sample_log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


@cache
def create_patterns(family, rate=0.2, order="auto"):
    if family in ("binary", "pairs"):
        return sp.hadamard(IMAGE_SIZE, rate, order=order, coding=family)
    return sp.bernoulli(IMAGE_SIZE, rate) if family == "random" else sp.fourier(IMAGE_SIZE, rate)


@cache
def get_measurement_matrix(patterns):
    return patterns.masks().reshape(len(patterns), -1)


def compute_ideal_readings(scene, patterns, gamma=1):
    return np.einsum(
        "kp,p->k",
        get_measurement_matrix(patterns) if gamma == 1 else get_measurement_matrix(patterns) ** gamma,
        scene.ravel(),
    )


def load_photo(path, side=IMAGE_SIZE):
    return np.asarray(Image.open(path).convert("L").resize((side, side), Image.BICUBIC)) / 255


def create_letter_scene(rng):
    """Return a binary letter, slightly rotated, like a stencil."""
    card = Image.new("L", (4 * IMAGE_SIZE, 4 * IMAGE_SIZE))
    font, centre = (
        ImageFont.load_default(int(IMAGE_SIZE * rng.uniform(2.2, 3.8))),
        IMAGE_SIZE * rng.uniform(1.7, 2.3, 2),
    )
    letter = rng.choice(list(string.ascii_uppercase))
    ImageDraw.Draw(card).text(tuple(centre), letter, 255, font, "mm", stroke_width=int(rng.integers(0, 8)))
    return np.asarray(card.rotate(rng.uniform(-10, 10)).reduce(4)) / 255


TEST_TARGETS = ("knife", "slit", "star", "bars", "beads", "beam")


def create_test_target(kind, rng):
    """Return a standard test target, which a natural-image prior fits poorly. Half are aligned with the mirrors."""
    row, column = (np.indices((_OVERSAMPLING * IMAGE_SIZE,) * 2) + 0.5) / _OVERSAMPLING - IMAGE_SIZE / 2
    is_axis_aligned = rng.random() < 0.5
    angle = np.pi / 2 * rng.integers(4) if is_axis_aligned else rng.uniform(0, 2 * np.pi)
    if not is_axis_aligned:
        row, column = row - rng.uniform(-8, 8), column - rng.uniform(-8, 8)
    u, v = column * np.cos(angle) + row * np.sin(angle), row * np.cos(angle) - column * np.sin(angle)
    match kind:
        case "knife":
            lit = (u > 0) & ((v > 0) | (rng.random() < 0.6))
        case "slit":
            lit = np.abs(u) < rng.integers(1, 5)
        case "star":
            lit = (np.sin(rng.choice([6, 8, 12, 16]) * np.arctan2(v, u)) > 0) & (np.hypot(row, column) < 30)
        case "bars":
            lit = (u // rng.choice([3, 4, 6, 8]) % 2 == 0) & (np.abs(v) < rng.choice([16, 24, 99]))
        case "beads":
            radius, centres = rng.uniform(1, 2.5), rng.uniform(-24, 24, (rng.integers(3, 20), 2))
            lit = np.any([np.hypot(row - y, column - x) < radius for y, x in centres], axis=0)
        case "beam":
            lit = np.exp(-((u / rng.uniform(3, 16)) ** 2) - (v / rng.uniform(3, 16)) ** 2)
    return lit.reshape(IMAGE_SIZE, _OVERSAMPLING, IMAGE_SIZE, _OVERSAMPLING).mean(axis=(1, 3))


@dataclass
class SimulatedRun:
    """The state of a run as faults are injected along the signal chain."""

    scene: np.ndarray
    family: str
    shown: sp.Patterns
    declared: sp.Patterns
    values: np.ndarray
    mean: float
    """The mean reading without faults."""
    description: list[str] = field(default_factory=list)
    """The sampled parameters of each fault, as text."""


def inject_order(run, rng):
    shown = rng.choice(["auto", "zigzag", "cake-cutting", "xy"])
    names = ("auto", "natural", "sequency", "walsh-2d", "zigzag", "cake-cutting", "xy")
    declared = rng.choice([name for name in names if name != shown])
    run.shown, run.declared = (create_patterns(run.family, order=str(name)) for name in (shown, declared))
    run.description.append(f"{shown} declared as {declared}")
    return compute_ideal_readings(run.scene, run.shown)


def inject_nonlinearity(run, rng):
    """Apply display gamma to grey masks, and a counter's dead time to any others."""
    if run.family == "fourier":
        run.description.append(f"gamma {(gamma := rng.uniform(1.4, 2.4)):.2f}")
        return compute_ideal_readings(run.scene, run.shown, gamma)
    run.description.append(f"{(loss_fraction := rng.uniform(0.05, 0.2)):.0%} of counts lost")
    return run.values / (1 + run.values / run.mean * loss_fraction / (1 - loss_fraction))


def inject_pairing(run, rng):
    run.description.append("first frames, then second frames")
    return run.values.reshape(-1, 2).T.ravel()


def inject_steps(run, rng):
    while ((shown := rng.permutation(4)) == np.arange(4)).all():
        pass
    run.description.append(f"steps {90 * shown}")
    return run.values.reshape(-1, 4)[:, shown].ravel()


def _generate_drift_curve(count, rng):
    """Return a warm-up curve plus a slow oscillation, scaled to the range 0 to 1."""
    time = np.linspace(0, 1, count)
    warm_up = rng.choice([-1, 1]) * (1 - np.exp(-time / sample_log_uniform(rng, 0.2, 3)))
    oscillation = np.sin(2 * np.pi * (rng.uniform(0.3, 1.5) * time + rng.random()))
    curve = warm_up / np.ptp(warm_up) + rng.uniform(0, 0.5) * oscillation
    return (curve - curve.min()) / np.ptp(curve)


def inject_drift(run, rng):
    run.description.append(f"drift {(size := rng.uniform(0.02, 0.06)):.1%}")
    return run.values * (1 + size * (_generate_drift_curve(len(run.values), rng) - 0.5))


def _generate_sinusoid(times, rate, rng):
    second = rng.uniform(0.1, 0.5) * (rng.random() < 0.6)
    return np.sin(2 * np.pi * (rate * times + rng.random())) + second * np.sin(
        4 * np.pi * (rate * times + rng.random())
    )


def inject_flicker(run, rng):
    size, is_multiplicative = rng.uniform(0.005, 0.03), rng.random() < 0.5
    rate = sample_log_uniform(rng, 0.005, 0.45) if rng.random() < 0.5 else rng.uniform(0.005, 0.45)
    run.description.append(f"{'flicker' if is_multiplicative else 'hum'} {size:.1%} at {rate:.4f}")
    tone = size * _generate_sinusoid(np.arange(len(run.values)), rate, rng)
    return run.values + tone * (run.values if is_multiplicative else run.mean)


def inject_outliers(run, rng):
    count, added = len(run.values), np.zeros(len(run.values))
    if rng.random() < 0.5:
        indices = np.sort(rng.choice(count, rng.integers(1, 9), replace=False))
        added[indices] = rng.uniform(0.15, 1, len(indices)) * rng.choice([1, 1, -1], len(indices))
        run.description.append(f"spikes at {indices}")
    else:
        first, length = rng.integers(count // 10, count - 30), rng.integers(4, 20)
        added[first : first + length] = rng.uniform(0.15, 1, length)
        added[first + length // 2 :] += rng.uniform(0.15, 0.3)
        run.description.append(f"burst of {length} at {first}, with a step")
    return run.values + run.mean * added


def _apply_low_pass(values, pole, initial_value):
    return lfilter([1 - pole], [1, -pole], values, zi=[pole * initial_value])[0]


def inject_response(run, rng):
    run.description.append(f"keeps {(pole := rng.uniform(0.15, 0.4)):.0%}")
    return _apply_low_pass(run.values, pole, 0)


def inject_coupling(run, rng):
    time_constant, is_steady_state = sample_log_uniform(rng, 50, 500), rng.random() < 0.5
    run.description.append(f"AC over {time_constant:.0f}, {'settled' if is_steady_state else 'from dark'}")
    return run.values - _apply_low_pass(run.values, np.exp(-1 / time_constant), is_steady_state * run.values.mean())


def inject_polarity(run, rng):
    run.description.append(f"inverted from {(top := rng.choice([0, 1.2]))}")
    return top * run.values.max() - run.values


def inject_offset(run, rng):
    run.description.append(f"offset {(size := rng.choice([-1, 1]) * rng.uniform(0.05, 1)):.0%}")
    return run.values + size * run.mean


def inject_clipping(run, rng):
    run.description.append(f"{(fraction := sample_log_uniform(rng, 0.001, 0.05)):.1%} clipped")
    return np.minimum(run.values, np.quantile(run.values, 1 - fraction))


def inject_lag(run, rng):
    """Shift the readings, circularly or with zero padding."""
    shift, is_circular = int(rng.choice([1, 1, 2, 3, -1, -2])), rng.random() < 0.5
    run.description.append(f"lag {shift}{' wrapped' * is_circular}")
    values = np.roll(run.values, shift)
    if not is_circular:
        values[slice(shift) if shift > 0 else slice(shift, None)] = 0
    return values


_BEFORE_NOISE = (
    inject_order,
    inject_nonlinearity,
    inject_pairing,
    inject_steps,
    inject_lag,
    inject_drift,
    inject_flicker,
    inject_outliers,
    inject_response,
    inject_coupling,
)
_AFTER_NOISE = (inject_clipping, inject_polarity, inject_offset)
FAULTS = tuple(fault.__name__.removeprefix("inject_") for fault in _BEFORE_NOISE + _AFTER_NOISE)
REQUIRED_FAMILIES = {"order": ("binary", "pairs"), "pairing": ("pairs",), "steps": ("fourier",)}
"""The pattern families to which a fault applies, if not all."""


def simulate_faulty_run(scene, family, kinds, rng):
    """Return a run with the faults in `kinds`, and the fault-free readings with the same noise."""
    patterns = create_patterns(family)
    signal = compute_ideal_readings(scene, patterns)
    run = SimulatedRun(scene, family, patterns, patterns, signal, signal.mean())
    noise = RELATIVE_NOISE * run.mean * rng.standard_normal(len(signal))
    for faults, added in ((_BEFORE_NOISE, noise), (_AFTER_NOISE, 0)):
        for fault in faults:
            if fault.__name__.removeprefix("inject_") in kinds:
                run.values = fault(run, rng)
        run.values = run.values + added
    return run, compute_ideal_readings(scene, run.shown) + noise


TRACE_FAULTS = ("jitter", "coarse", "slow", "coupling", "flicker", "drift", "wander")
"""The optional faults of a trace. Blanking, settling, idle signal, pauses and polarity are always sampled."""
_FRAMES_PER_UPLOAD = 400
"""The frames that a DLP6500 holds."""


def simulate_raw_trace(levels, rng, faults=()):
    """Return an untriggered trace of `levels`, the readings of an ideal instrument, and a description.

    The ideal instrument knows the timing and settles at once, so it averages the same noise over all the lit time.
    """
    count, mean, period = len(levels), levels.mean(), rng.uniform(9, 40)
    lit = period * (1 if rng.random() < 0.3 else rng.uniform(0.3, 1))
    time_constant = period * rng.uniform(0.2, 0.6) if "slow" in faults else lit * rng.uniform(0.01, 1 / 8)
    pause = period * sample_log_uniform(rng, 2, 100) * (rng.random() < 0.3)
    lead, tail = period * rng.uniform(0, 200, 2)
    rises = lead + period * np.arange(count) + pause * (np.arange(count) // _FRAMES_PER_UPLOAD)
    if "wander" in faults:
        rises += 2 * period * _generate_drift_curve(count, rng)
    falls = np.minimum(rises + lit, np.append(rises[1:], np.inf))
    if "jitter" in faults:
        rises, falls = (edges + rng.uniform(-1, 1, count) for edges in (rises, falls))
        falls = np.minimum(falls if lit < period else falls + 2, np.append(rises[1:], np.inf))
    length = int(falls[-1] + tail) + 2

    # Differences of the light's integral place each edge exactly.
    edges, integrals = np.c_[rises, falls].ravel(), np.cumsum(np.c_[0 * levels, levels * (falls - rises)].ravel())
    times = np.arange(_OVERSAMPLING * length + 1) / _OVERSAMPLING
    signal, times = _OVERSAMPLING * np.diff(np.interp(times, edges, integrals)), times[1:]
    idle_kind = rng.choice(["dark", "dark", "lit", "restless"])
    idle = (times < rises[0] - rng.uniform(0, 5) * period) | (times > falls[-1] + rng.uniform(0, 5) * period)
    if idle_kind == "lit":
        signal[idle] = rng.uniform(0.3, 2) * mean
    if idle_kind == "restless":
        change_times = np.sort(rng.uniform(0, length, int(length / period / sample_log_uniform(rng, 0.5, 20))))
        signal[idle] = rng.uniform(0, 2 * mean, len(change_times) + 1)[np.searchsorted(change_times, times[idle])]
    if "drift" in faults:
        signal *= 1 + rng.uniform(0.02, 0.06) * (_generate_drift_curve(len(signal), rng) - 0.5)
    if "flicker" in faults:
        tone = rng.uniform(0.005, 0.03) * _generate_sinusoid(times / period, sample_log_uniform(rng, 0.005, 0.45), rng)
        signal += tone * (signal if rng.random() < 0.5 else mean)
    volts = _apply_low_pass(signal, np.exp(-1 / _OVERSAMPLING / time_constant), signal[0])
    if "coupling" in faults:
        volts -= _apply_low_pass(
            volts, np.exp(-1 / _OVERSAMPLING / period / sample_log_uniform(rng, 50, 500)), volts[0]
        )

    size = sample_log_uniform(rng, RELATIVE_NOISE, 10 * RELATIVE_NOISE)
    noise = size * mean * rng.standard_normal(length)
    clean = volts[_OVERSAMPLING - 1 :: _OVERSAMPLING]
    if "coarse" in faults:
        step = np.ptp(clean) / 2 ** rng.integers(6, 11)
        noise = step * np.round((clean + noise) / step) - clean
    sums, (first, stop) = np.append(0, np.cumsum(noise)), np.array([rises, falls]).astype(int).clip(0)
    sign = rng.choice([1, 1, 1, -1])
    description = (
        f"period {period:.2f} from {rises[0] - 1:.1f}, lit {lit / period:.0%}, time constant {time_constant:.2f}, "
        f"pauses {pause:.0f}, {idle_kind} when idle, noise {size:.2%}, sign {sign}"
    )
    return sign * (clean + noise), levels + (sums[stop] - sums[first]) / np.maximum(stop - first, 1), description
