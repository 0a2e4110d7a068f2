"""`Result.noise` is the standard deviation of one raw reading, whatever the method and the acquisition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp
from singlepixel.preprocessing.display_sequence import Playlist

PAIRS = sp.hadamard(32, 0.4, coding="pairs")


@pytest.mark.parametrize(("patterns", "noise"), [(PAIRS, 0.1), (sp.hadamard(32, 0.4), 5)], ids=repr)
def test_noise_is_equal_for_every_method(patterns, noise, load_test_image):
    run = sp.Run(sp.simulate(load_test_image((32, 32)), patterns, noise), patterns)
    estimates = [run.reconstruct(method, check=False).noise for method in ("wiener", "tv", "fast", "pinv", "dgi")]
    assert_allclose(estimates, estimates[0])
    assert_allclose(estimates[0], noise, rtol=0.15)


@pytest.mark.parametrize("method", ["wiener", "pinv"])
@pytest.mark.parametrize("noise", ["auto", 0.3])
@pytest.mark.parametrize("patterns", [PAIRS, sp.hadamard(32, 0.4)], ids=repr)
def test_noise_describes_readings_before_averaging(patterns, noise, method, load_test_image):
    readings = sp.simulate(np.stack([load_test_image((32, 32))] * 4), patterns, 0.3)
    result = sp.Run(readings, patterns, average=True).reconstruct(method, noise=noise, check=False)
    assert_allclose(result.noise, 0.3, rtol=0.15)


@pytest.mark.parametrize("noise", ["auto", 0.3])
def test_noise_describes_frames_of_split_masks(noise, load_test_image):
    signed, frames = sp.hadamard(32, 0.4, coding="signed"), sp.simulate(load_test_image((32, 32)), PAIRS, 0)
    values = frames + 0.3 * np.random.default_rng(0).standard_normal((4, len(frames)))
    run = sp.Run(values, signed, playlist=Playlist(len(signed), split=True), average=True)
    result = run.reconstruct("wiener", noise=noise, check=False)
    assert_allclose(result.noise, 0.3, rtol=0.1)
    assert_allclose(result.measurements.noise, 0.3 * (2 / 4) ** 0.5, rtol=0.1)


def test_noise_is_rms_of_uneven_shot_noise(load_test_image, rng):
    patterns = sp.block(32, 0.25)
    flux = 5 * patterns.forward(load_test_image((32, 32)))
    result = sp.Run(rng.poisson(flux), patterns).reconstruct("wiener", check=False)
    assert_allclose(result.noise, flux.mean() ** 0.5, rtol=0.1)
