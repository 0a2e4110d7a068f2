"""Dark level, gain, reference, dead time and flat field."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr

PATTERNS = sp.hadamard(32)


def test_calibrate_dark_and_bright_give_units_of_mean(load_test_image):
    image = load_test_image()
    readings = sp.calibrate(3 * PATTERNS.forward(image) + 40, PATTERNS, dark=40, bright=3 * image.sum() + 40)
    assert_allclose(sp.reconstruct(readings, PATTERNS, "pinv"), image / image.mean(), rtol=1e-5, atol=1e-8)


def test_calibrate_removes_reference_and_background(load_test_image, rng):
    source, ideal = rng.uniform(0.5, 1.5, len(PATTERNS)), PATTERNS.forward(load_test_image())
    background = rng.random(len(PATTERNS))
    assert_allclose(
        sp.calibrate(source * ideal + background, PATTERNS, background=background, reference=source),
        ideal * source.mean(),
        rtol=1e-5,
        atol=1e-8,
    )


@pytest.mark.parametrize("coding", ["binary", "pairs"])
def test_correct_dead_time_restores_counts(coding, load_test_image):
    scene, patterns = load_test_image(), sp.hadamard(32, coding=coding)
    counting_time, dead_time = 1e-3, 50e-9
    rates = 2e4 * patterns.forward(scene)
    counts = counting_time * rates / (1 + rates * dead_time)  # a fifth are lost
    image = sp.Run(counts, patterns, dead_time=dead_time / counting_time).reconstruct(noise=0).image
    assert_allclose(image, 20 * scene, rtol=1e-5, atol=1e-8)
    assert_allclose(
        sp.Run(counts / counting_time, patterns, dead_time=dead_time).reconstruct(noise=0).image,
        2e4 * scene,
        rtol=1e-5,
        atol=1e-8,
    )
    assert_allclose(
        sp.simulate(scene, patterns, gain=20, dead_time=dead_time / counting_time), counts, rtol=1e-5, atol=1e-8
    )


def test_apply_flat_field_gives_transmittance(load_test_image):
    scene, patterns = load_test_image((64, 64)), sp.hadamard(64, 0.5)
    beam = 3 * np.exp(-((np.indices((64, 64)) - 31.5) ** 2).sum(axis=0) / 800)
    values, bright = (sp.simulate(lit, patterns, 0.3, seed, offset=50) for seed, lit in enumerate((scene * beam, beam)))
    image = sp.Run(values, patterns, dark=50, bright=bright).reconstruct().image
    assert image.mean() == pytest.approx(scene.mean(), abs=0.005)
    assert compute_psnr(image, scene) > 33
    assert_allclose(sp.simulate(3 * scene, patterns, beam=40), patterns.forward(scene * beam), rtol=1e-5, atol=1e-8)


def test_apply_flat_field_is_dark_outside_beam(load_test_image):
    scene, patterns, beam = load_test_image(), sp.hadamard(32), np.pad(np.ones((20, 20)), 6)
    values, bright = (sp.simulate(lit, patterns, 0.003, seed) for seed, lit in enumerate((scene * beam, beam)))
    image = sp.Run(values, patterns, bright=bright).reconstruct("pinv", check=False).image
    assert_allclose(image, scene * beam, atol=0.02)


def test_correct_dead_time_rejects_differences():
    with pytest.raises(sp.InputError, match="pairs"):
        sp.Run(np.ones(16), sp.hadamard(4, coding="signed"), dead_time=1e-3).reconstruct()


def test_correct_dead_time_rejects_impossible_counts():
    with pytest.raises(sp.InputError, match="divided by a frame's counting time"):
        sp.Run(np.ones(16), sp.hadamard(4), dead_time=50).reconstruct()
