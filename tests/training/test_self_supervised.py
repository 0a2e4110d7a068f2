"""Tuning on readings alone. benchmarks/self_supervised.py measures its gain."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from singlepixel.solvers.model import load_model
from singlepixel.training.self_supervised import tune_self_supervised
from singlepixel.training.self_supervised_losses import transform_images

PATTERNS = sp.bernoulli(16, 0.3)


def draw_stripes(count, rng):
    """Return horizontal or vertical stripes, a kind of scene that a few steps of tuning can learn."""
    stripes = rng.random((count, 16, 1)) * np.ones(16)
    return np.where(rng.random((count, 1, 1)) < 0.5, stripes, stripes.mT)


def test_tune_self_supervised_improves_other_scenes(tmp_path, rng):
    sp.Run(PATTERNS.forward(draw_stripes(30, rng)), PATTERNS).save(tmp_path / "runs.h5")
    card = tune_self_supervised([tmp_path / "runs.h5"], output := tmp_path / "tuned.onnx", steps=24, batch=4)
    assert card.training[-1]["is_tuned"]
    readings = PATTERNS.forward(scenes := draw_stripes(12, rng))
    shipped, tuned = (sp.Reconstructor(PATTERNS, model=model) for model in (None, output))
    shipped_error, tuned_error = (np.std(solve(readings) - scenes, axis=(1, 2)) for solve in (shipped, tuned))
    assert np.mean(np.log(tuned_error / shipped_error)) < -0.1
    assert 0.4 < np.median(sp.error_map(tuned, readings).mean(axis=(1, 2)) / tuned_error) < 2.5
    assert_array_equal(*(sp.Reconstructor(PATTERNS, "fast", model=model)(readings) for model in (None, output)))


def test_train_command_keeps_shipped_weights_if_tuning_is_worse(run_cli, rng):
    readings = PATTERNS.forward(draw_stripes(5, rng))
    sp.Run(readings, PATTERNS).save("runs.h5")
    output = run_cli("train runs.h5 --self-supervised --steps 2 --learning-rate 0.1 -o tuned.onnx")
    assert "initial weights" in output
    assert not load_model("tuned.onnx").card.training[-1]["is_tuned"]
    assert_array_equal(*(sp.Reconstructor(PATTERNS, method)(readings) for method in ("best", "tuned.onnx")))
    assert "--recipe" in run_cli("train runs.h5 --self-supervised --recipe fast -o tuned.onnx", fails=True)


def test_tune_self_supervised_rejects_unsuitable_runs(tmp_path, rng):
    paths = [tmp_path / "first.h5", tmp_path / "second.h5"]
    for seed, path in enumerate(paths):
        patterns = sp.bernoulli(16, 0.3, seed=seed)
        sp.Run(patterns.forward(draw_stripes(1, rng)), patterns).save(path)
    with pytest.raises(sp.InputError, match=r"at least 5 images.*got 1"):
        tune_self_supervised(paths[:1], tmp_path / "tuned.onnx")
    with pytest.raises(sp.InputError, match=r"same patterns, but .*second\.h5"):
        tune_self_supervised(paths, tmp_path / "tuned.onnx")


def test_transform_images_shifts_and_flips_rectangular_images(rng):
    images = torch.zeros(20, 16, 24)
    images[:, 7, 10], images[:, 7, 11] = 1, 2
    transformed = transform_images(images, rng).flatten(1)
    assert_allclose(transformed.sum(dim=1), 3)
    order = transformed.argsort(dim=1)
    assert set((order[:, -1] - order[:, -2]).tolist()) == {-1, 1}
    assert len(set(order[:, -1].tolist())) > 10
