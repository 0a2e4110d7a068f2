"""Adaptive sampling in `plan` and `evaluate`."""

from functools import partial

import pytest

import singlepixel as sp


def test_plan_subtracts_design_and_upload_time(load_test_image):
    plan = sp.plan(16, 100, 0.205, 1e6, pictures=load_test_image((16, 16)), method="wiener", upload_rate=0.5)
    estimate = plan.adaptive
    upload_count = sum(sp.adaptive(16, count=plan.best.frames).batch_sizes[1:])
    assert estimate.upload_seconds == pytest.approx(upload_count / 0.5)
    assert estimate.design_seconds > 0
    exposure = estimate.count / estimate.pattern_rate
    assert exposure + estimate.design_seconds + estimate.upload_seconds == pytest.approx(100)
    assert estimate.pattern_rate <= 0.205
    assert f"Adaptive sampling: {estimate.gain:+.1f} dB" in str(plan)


def test_plan_skips_adaptive_without_time_to_upload(load_test_image):
    plan = sp.plan(16, 0.001, 20_000, pictures=load_test_image((16, 16)), method="wiener")
    assert plan.adaptive is None
    assert "not simulated: uploading its masks would take" in str(plan)


def test_evaluate_counts_upload_time_of_adaptive(load_test_image):
    families = {"adaptive": partial(sp.adaptive, batch_count=2)}
    evaluation = sp.evaluate(load_test_image((16, 16)), patterns=families, methods="wiener", rates=0.5, size=16)
    (row,) = evaluation.rows
    assert row["readings"] == 128
    assert row["psnr"] > 20
    assert row["seconds"] > 0.117  # the second batch has 117 masks
