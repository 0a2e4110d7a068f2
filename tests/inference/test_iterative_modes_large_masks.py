"""The iterative solver for large unstructured mask sets, forced on small ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.inference import modes
from singlepixel.inference.modes.cache import MODES_CACHE
from singlepixel.patterns.base import PatternSubset

_rng = np.random.default_rng(0)
PATTERN_SETS = {
    "bernoulli": sp.bernoulli(32, 0.3),
    "pairs": sp.bernoulli(32, 0.3, coding="pairs"),
    "speckle": sp.custom(gaussian_filter(_rng.normal(size=(300, 32, 32)), 1.5, axes=(1, 2)) ** 2),
    "beam": sp.custom(sp.bernoulli(32, 0.3).masks() * np.hanning(36)[2:-2]),
    "overlapping": sp.block(32, 0.1, size=8, stride=4),
    "subset": PatternSubset(sp.hadamard(32, 0.3), np.arange(2, 300)),
    "oversampled": sp.bernoulli(32, 1.5),
}


@pytest.fixture
def disable_factorization(monkeypatch):
    """A function after whose call every unstructured pattern set uses the iterative solver."""

    def set_zero_size_limit():
        monkeypatch.setattr(modes, "_MAX_FACTORED_SIZE", 0)
        MODES_CACHE.clear()

    yield set_zero_size_limit
    MODES_CACHE.clear()


@pytest.mark.parametrize("name", PATTERN_SETS)
def test_reconstructor_iterative_psnr_matches_factorization(name, load_test_image, disable_factorization):
    patterns, scene = PATTERN_SETS[name], load_test_image()
    noise = 0.02 * np.std(patterns.forward(scene - scene.mean()))
    readings = sp.simulate(scene, patterns, noise=noise)

    def compute_scores():
        images = [sp.Reconstructor(patterns, method, noise, 0)(readings) for method in ("best", "wiener")]
        return np.array([compute_psnr(image, scene) for image in images])

    factorized_scores = compute_scores()
    disable_factorization()
    assert modes.get_modes(patterns).is_iterative
    assert np.all(compute_scores() > factorized_scores - 1)


@pytest.mark.parametrize("name", ["bernoulli", "pairs"])
def test_reconstructor_iterative_pinv_matches_lstsq(name, load_test_image, disable_factorization):
    disable_factorization()
    patterns = PATTERN_SETS[name]
    readings = patterns.forward(load_test_image())
    expected = np.linalg.lstsq(patterns.masks().reshape(-1, 1024).astype(float), readings)[0]
    assert_allclose(sp.Reconstructor(patterns, "pinv")(readings).ravel(), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["bernoulli", "speckle", "oversampled"])
def test_estimate_ml_noise_without_factorization(name, load_test_image):
    patterns, scene = PATTERN_SETS[name], load_test_image() - load_test_image().mean()
    solver, noise = modes.IterativeModes(patterns), 0.4 * np.std(patterns.forward(scene))
    estimate = solver.estimate_ml_noise(solver.decode_readings(sp.simulate(scene, patterns, noise=noise)[None]))
    assert estimate.item() == pytest.approx(noise, rel=0.3)
