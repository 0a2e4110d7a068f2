import numpy as np
from numpy.testing import assert_allclose

import singlepixel as sp
from singlepixel.evaluation.resolution import estimate_resolution


def simulate_repeats(scene, patterns, noise):
    return sp.Run(sp.simulate(np.stack([scene] * 2), patterns, noise), patterns, average=True)


def test_estimate_resolution_excludes_detail_from_prior(load_test_image):
    patterns = sp.hadamard(32, 1 / 16, order="russian-doll")  # squares of 4 pixels, so a period of 8
    result = simulate_repeats(load_test_image(), patterns, 0.001).reconstruct(check=False)
    estimate = estimate_resolution(result, patterns, "best")
    assert estimate.method_frc.find_cutoff_period(1 / 7) == 2
    assert_allclose(estimate.period, 8, rtol=0.15)


def test_estimate_resolution_is_limited_by_noise(load_test_image):
    patterns = sp.hadamard(32)
    results = (simulate_repeats(load_test_image(), patterns, noise).reconstruct("fast", noise) for noise in (0.1, 15))
    low_noise, high_noise = (estimate_resolution(result, patterns, "fast").period for result in results)
    assert low_noise == 2 and high_noise > 4


def test_estimate_resolution_is_limited_by_method(load_test_image):
    patterns = sp.bernoulli(16, 0.25)
    run = simulate_repeats(load_test_image((16, 16)), patterns, 0.001)
    pinv, wiener = (
        estimate_resolution(run.reconstruct(name, check=False), patterns, name) for name in ("pinv", "wiener")
    )
    assert pinv.period == np.inf and wiener.period < 8
