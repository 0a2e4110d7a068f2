"""Removal of disturbances from a stream of frames."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from tests.disturbance_cases import BINARY, PAIRS, apply_disturbances, compute_relative_error


def test_stream_removes_persistent_disturbances(load_test_image, rng):
    schedule = sp.Schedule([BINARY, sp.hadamard(32, 0.4, order="zigzag")])
    signal = schedule.forward(np.tile(load_test_image(), (12, 1, 1)))
    stream, frames = sp.Stream(schedule), apply_disturbances(signal, ["flicker", "response"], rng)
    corrected = [stream.checked(values, index) for index, values in enumerate(frames)]
    assert {finding.kind for finding in stream.removed} == {"flicker", "response"}
    assert max(compute_relative_error(corrected[index].readings[0], signal[index]) for index in (10, 11)) < 0.1
    assert corrected[-1].readings[0, 0] - corrected[-1].offset == pytest.approx(signal[-1, 0], rel=0.02)


@pytest.mark.parametrize("patterns", [BINARY, PAIRS], ids=repr)
def test_stream_removes_spike_as_reconstruct_does(patterns, load_test_image, rng):
    frames = rng.normal(np.tile(patterns.forward(load_test_image()), (7, 1)), 0.1)
    frames[5, 101] += 300
    stream, images, kinds = sp.Stream(patterns, "wiener"), [], []
    for frame in frames:
        images += stream.push(frame)
        kinds.append([finding.kind for finding in stream.removed])
    assert kinds == [[]] * 5 + [["outliers"], []]
    assert_allclose(images[5], sp.reconstruct(frames[5], patterns, "wiener"), atol=0.01)


def test_stream_removes_recurring_spike_from_every_frame(load_test_image):
    scene = load_test_image()
    images = sp.Stream(BINARY, lag=1).push(np.tile(sp.simulate(scene, BINARY, 0.1, lag=1), 8))
    assert compute_psnr(np.stack(images), scene).min() > 25


def test_stream_searches_beyond_user_corrections(load_test_image, rng):
    signal = PAIRS.forward(load_test_image())
    stream = sp.Stream(PAIRS, response=0.3)
    corrected = stream.checked(apply_disturbances(signal, ["flicker", "response"], rng), 0)
    assert [finding.kind for finding in stream.removed] == ["flicker"]
    assert compute_relative_error(corrected.readings[0], signal) < 0.06
