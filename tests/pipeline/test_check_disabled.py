"""With ``check=False``, nothing in the readings changes."""

import numpy as np
from numpy.testing import assert_array_equal

import singlepixel as sp


def test_reconstruct_without_check_leaves_slip_unrepaired(load_test_image):
    patterns = sp.hadamard(32, 0.25)
    values = np.delete(np.tile(sp.simulate(load_test_image(), patterns, 0.05), 5), 600)
    run = sp.Run(values, patterns, video=True)
    assert "slip" in [finding.kind for finding in run.reconstruct("wiener").report.findings]
    assert_array_equal(run.reconstruct("wiener", check=False).measurements.readings.ravel(), values[: 4 * 256])
