"""Removal of correlated random noise."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr


def draw_ambient_light(length, rng):
    """Return a zero-mean first-order autoregressive process with a correlation time of 80 and unit variance."""
    process = lfilter([1], [1, -np.exp(-1 / 80)], rng.standard_normal(length + 400))[400:]
    return (process - process.mean()) / process.std()


@pytest.mark.parametrize("patterns", [sp.hadamard(32, order="natural"), sp.bernoulli(20, 0.9)], ids=repr)
def test_reconstruct_removes_ambient_light(patterns, load_test_image, rng):
    scene = load_test_image(patterns.shape)
    signal = patterns.forward(scene)
    readings = rng.normal(signal + 0.03 * signal.mean() * draw_ambient_light(len(signal), rng), 0.05)
    result = sp.Run(readings, patterns).reconstruct()
    assert {finding.kind for finding in result.report.findings} - {"noise"} == {"fluctuation"}
    psnr = compute_psnr(result.image, scene)
    assert psnr > compute_psnr(sp.reconstruct(readings, patterns, check=False), scene) + 2
    assert 0.5 < np.sqrt(np.mean(result.error**2) / np.mean((result.image - scene) ** 2)) < 2
    corrected, _ = sp.correct(readings, patterns, result.report.corrections)
    assert compute_psnr(sp.reconstruct(corrected, patterns, check=False), scene) > psnr - 2


def test_reconstruct_removes_turbid_medium_from_pairs(load_test_image, rng):
    patterns, scene = sp.hadamard(32, 0.3, coding="pairs"), load_test_image()
    signal, gain = patterns.forward(scene), gaussian_filter1d(rng.standard_normal(len(patterns)), 20)
    readings = rng.normal(signal * (1 + 0.1 * (gain - gain.mean()) / gain.std()), 0.05)
    result = sp.Run(readings, patterns).reconstruct()
    assert dict(result.report.corrections) == {"fluctuation": "gain"}
    assert compute_psnr(result.image, scene) > compute_psnr(sp.reconstruct(signal, patterns), scene) - 1


@pytest.mark.parametrize("seed", [21, 35])
def test_diagnose_ambient_light_under_pairs_is_not_gain_with_offset(seed):
    patterns, disc = sp.hadamard(16, coding="pairs"), np.hypot(*np.indices((16, 16)) - 7.2) < 5
    signal = patterns.forward(1.0 * disc)
    readings = signal + 0.05 * signal.mean() * draw_ambient_light(len(signal), np.random.default_rng(seed))
    assert sp.diagnose(readings, patterns, motion=False).corrections.fluctuation == "ambient"


def test_reconstruct_removes_slow_gain_from_complete_cyclic_set(load_test_image, rng):
    patterns = sp.cyclic((15, 17))
    scene, gain = load_test_image(patterns.shape), gaussian_filter1d(rng.standard_normal(len(patterns)), 15)
    readings = rng.normal(patterns.forward(scene) * (1 + 0.1 * (gain - gain.mean()) / gain.std()), 0.02)
    unchecked = compute_psnr(sp.reconstruct(readings, patterns, "wiener", check=False), scene)
    result = sp.Run(readings, patterns).reconstruct("wiener")
    assert compute_psnr(result.image, scene) > unchecked + 3
    assert "mismatch" in {finding.kind for finding in result.findings}
    assert result.report.model_error > np.std(result.image - scene) / 2


def test_correct_rejects_unknown_fluctuation():
    with pytest.raises(sp.InputError, match="`fluctuation=` must be ambient or gain, not 'fog'"):
        sp.correct(np.ones(64), sp.hadamard(8), fluctuation="fog")
