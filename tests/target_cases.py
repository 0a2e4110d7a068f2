"""Synthetic 32x32 test targets, which the image prior fits poorly and which therefore resemble faults."""

import numpy as np

import singlepixel as sp

ROWS, COLUMNS = np.indices((32, 32))
TARGETS = {
    "point": (ROWS == 9) & (COLUMNS == 20),
    "central point": (ROWS == 16) & (COLUMNS == 16),
    "edge": COLUMNS > 15,
    "slit": np.abs(COLUMNS - 15.5) < 2,
    "narrow bars": COLUMNS // 3 % 2,
    "wide bars": COLUMNS // 4 % 2,
    "checkerboard": (ROWS // 4 + COLUMNS // 4) % 2,
}


def simulate_target(name, patterns, noise):
    return sp.simulate(TARGETS[name].astype(float), patterns, noise)


def get_fault_kinds(readings, patterns):
    """Return the kinds of the findings, except `noise`, which describes the scene and not a fault."""
    return [finding.kind for finding in sp.diagnose(readings, patterns).findings if finding.kind != "noise"]
