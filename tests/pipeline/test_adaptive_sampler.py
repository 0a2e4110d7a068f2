"""`adaptive` and its sampler, with readings that the tests compute."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.metrics import peak_signal_noise_ratio

import singlepixel as sp


def run_sampler(sampler, scene, noise=0.0):
    rng = np.random.default_rng(0)
    for patterns in sampler:
        sampler.add_readings(rng.normal(np.tensordot(patterns.masks(), scene, 2), noise))
    return sampler.run


@pytest.fixture
def small_object(load_test_image):
    return np.pad(load_test_image((14, 14)), ((3, 15), (15, 3)))


def test_adaptive_beats_hadamard_on_small_object(small_object):
    run, fixed = run_sampler(sp.adaptive(32, 0.15), small_object), sp.hadamard(32, 0.15)
    result, fixed_image = run.reconstruct(), sp.reconstruct(fixed.forward(small_object), fixed)
    psnr, fixed_psnr = (peak_signal_noise_ratio(small_object, x.clip(0, 1)) for x in (result.image, fixed_image))
    assert psnr > fixed_psnr + 1.5
    assert np.linalg.norm(result.error) == pytest.approx(np.linalg.norm(result.image - small_object), rel=0.4)
    assert len(run.patterns) == len(fixed)
    assert_array_equal(np.unique(run.patterns.masks()), [0, 1])


def test_adaptive_masks_do_not_depend_on_detector_gain(load_test_image):
    samplers, scene = [sp.adaptive(16, count=50, batch_count=2) for _ in range(2)], load_test_image((16, 16))
    for sampler, gain in zip(samplers, (1, -(2.0**-30)), strict=True):
        for patterns in sampler:
            sampler.add_readings(gain * patterns.forward(scene))
    assert_array_equal(*(sampler.patterns.masks() for sampler in samplers))


def test_adaptive_repeats_masks_so_that_reconstruction_measures_noise(small_object):
    run = run_sampler(sp.adaptive(32, count=170), small_object, noise=1.0)
    assert len(np.unique(run.patterns.masks(), axis=0)) <= 170 - 16
    assert run.reconstruct(check=False).noise == pytest.approx(1, rel=0.5)


@pytest.mark.parametrize(("coding", "reading_count"), [("pairs", 80), ("signed", 40)])
def test_adaptive_run_holds_yielded_patterns(load_test_image, coding, reading_count):
    sampler, scene, masks = sp.adaptive((12, 10), count=40, coding=coding, batch_count=2), load_test_image((12, 10)), []
    for patterns in sampler:
        masks.append(patterns.masks())
        sampler.add_readings(np.outer([1, 2], patterns.forward(scene)))
    assert list(map(len, masks)) == sampler.batch_sizes
    assert sampler.run.values.shape == (2, reading_count)
    assert_array_equal(sampler.run.patterns.masks(), np.concat(masks))
    assert_allclose(sampler.run.values[0], sampler.run.patterns.forward(scene))


@pytest.mark.parametrize("scene", [np.zeros((8, 8)), np.ones((8, 8)), np.arange(8.0)[None], np.ones((1, 1))])
def test_adaptive_accepts_degenerate_scene(scene):
    run = run_sampler(sp.adaptive(scene.shape, 1, batch_count=min(2, scene.size)), scene)
    assert_allclose(run.reconstruct("wiener", check=False).image, scene, atol=0.2)


@pytest.mark.parametrize(("count", "batch_count"), [(1, 1), (5, 5), (410, 1), (410, 400), (2, None), (4096, None)])
def test_adaptive_batch_sizes_sum_to_count(count, batch_count):
    sizes = sp.adaptive(64, count=count, batch_count=batch_count).batch_sizes
    assert (sum(sizes), len(sizes)) == (count, batch_count or len(sizes))
    assert min(sizes) >= 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 0}, "count must be .* not 0"),
        ({"count": 16385}, "count 16385 is more"),
        ({"count": 9000}, "9000 adaptive masks of 128x128 exceed the limit of 8192"),
        ({"rate": 1.5}, "rate 1.5"),
        ({"rate": 0.1, "count": 5}, "not both"),
        ({"batch_count": 2.5}, "batch_count.* not 2.5"),
        ({"count": 5, "batch_count": 6}, "batch_count=6.* the 5 masks"),
        ({"coding": "grey"}, "coding 'grey'"),
    ],
)
def test_adaptive_rejects_invalid_argument(arguments, message):
    with pytest.raises(sp.InputError, match=message):
        sp.adaptive(128, **arguments)


def test_sampler_rejects_calls_out_of_order_and_resumes():
    sampler = sp.adaptive(16, count=20, batch_count=2)
    with pytest.raises(sp.InputError, match="no run yet"):
        _ = sampler.run
    with pytest.raises(sp.InputError, match="add_readings with the 7 readings of batch 0"):
        list(sampler)
    with pytest.raises(sp.InputError, match=r"shape \(7,\), not \(6,\)"):
        sampler.add_readings(np.ones(6))
    sampler.add_readings(next(iter(sampler)).forward(np.tri(16)))
    with pytest.raises(sp.InputError, match="no batch awaits readings: 1 of 2"):
        sampler.add_readings(np.ones(13))
    assert sampler.run.reconstruct("wiener", check=False).image.shape == (16, 16)
    assert len(run_sampler(sampler, np.tri(16)).patterns) == 20
