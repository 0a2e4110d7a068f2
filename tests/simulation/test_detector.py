"""The detector model, through `simulate`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import singlepixel as sp

PATTERNS = sp.hadamard(32)


def test_simulate_gain_offset_and_seeded_noise(load_test_image):
    ideal = PATTERNS.forward(load_test_image())
    readings = sp.simulate(load_test_image(), PATTERNS, 0.5, seed=1, gain=-2, offset=7)
    assert np.std(readings - (7 - 2 * ideal)) == pytest.approx(0.5, rel=0.1)
    assert_array_equal(readings, sp.simulate(load_test_image(), PATTERNS, 0.5, seed=1, gain=-2, offset=7))
    assert not np.array_equal(readings, sp.simulate(load_test_image(), PATTERNS, 0.5, seed=2, gain=-2, offset=7))


@pytest.mark.parametrize(("coding", "lit_fraction"), [("binary", 0.5), ("signed", 1)])
def test_simulate_shot_noise_follows_total_light(coding, lit_fraction, load_test_image):
    patterns = sp.hadamard(32, coding=coding)
    error = sp.simulate(load_test_image(), patterns, photons=20) - patterns.forward(load_test_image())
    assert error.var() == pytest.approx(lit_fraction * load_test_image().sum() / 20, rel=0.15)


def test_simulate_converter_rounds_and_clips(load_test_image):
    readings = sp.simulate(load_test_image(), PATTERNS, bits=8, full_scale=510)
    assert_array_equal(readings, 2 * np.minimum(np.round(PATTERNS.forward(load_test_image()) / 2), 255))


@pytest.mark.parametrize("options", [{"noise": -1}, {"photons": 0}, {"bits": 0}, {"gain": np.inf}, {"seed": -1}])
def test_simulate_rejects_invalid_option(options, load_test_image):
    with pytest.raises(ValueError, match=next(iter(options))):
        sp.simulate(load_test_image(), PATTERNS, **options)
