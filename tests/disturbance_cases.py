"""Patterns and disturbances for the diagnostics tests, written independently of the fault models."""

import numpy as np
from scipy.signal import lfilter

import singlepixel as sp

BINARY, PAIRS = sp.hadamard(32, 0.4), sp.hadamard(32, 0.3, coding="pairs")
DISTURBANCES = {
    "flicker": lambda y, k: y * (1 + 0.03 * np.sin(0.9 * k) + 0.01 * np.cos(1.8 * k)),
    "drift": lambda y, k: y * (1.03 - 0.06 * np.exp(-3 * k / len(k))),
    "response": lambda y, k: lfilter([0.7], [1, -0.3], y),
    "coupling": lambda y, k: lfilter([0.99, -0.99], [1, -0.99], y),
    "outliers": lambda y, k: y + y.mean() * (0.2 * (k >= 200) + (k % 200 < 6) * (k // 200 == 1) * (1 + np.sin(k)) / 2),
}


def apply_disturbances(signal, names, rng):
    series = signal.ravel()
    for name in names:
        series = DISTURBANCES[name](series, np.arange(len(series)))
    return series.reshape(signal.shape) + 0.05 * rng.standard_normal(signal.shape)


def compute_relative_error(readings, signal):
    """Return the relative RMS error after fitting a gain and an offset, without the first two readings."""
    return np.sqrt(1 - np.corrcoef(readings[2:], signal[2:])[0, 1] ** 2)
