"""The methods without a network, against dense references and ideal scenes."""

import numpy as np
import scipy.fft

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.inference.prior import compute_prior_spectrum
from tests.solvers.helpers import assert_close, build_measurement_matrix, parametrize_undersampled


@parametrize_undersampled
def test_pinv_and_cgd_match_dense_pseudoinverse(patterns, load_test_image):
    readings = sp.simulate(load_test_image(patterns.shape), patterns, noise=0.05)
    expected = np.linalg.pinv(build_measurement_matrix(patterns), rcond=1e-6) @ readings
    assert_close(sp.reconstruct(readings, patterns, "pinv").ravel(), expected, atol=1e-4)
    assert_close(sp.Reconstructor(patterns, "cgd")(readings).ravel(), expected, atol=1e-4)


def test_wiener_matches_dense_posterior_mean(load_test_image):
    patterns, image = sp.hadamard(16, 0.3, coding="signed"), load_test_image((16, 16))
    cosines = scipy.fft.idctn(np.eye(256).reshape(256, 16, 16), axes=(1, 2), norm="ortho").reshape(256, 256)
    covariance, masks = (
        cosines.T * compute_prior_spectrum((16, 16)).ravel() @ cosines,
        build_measurement_matrix(patterns),
    )
    expected = covariance @ masks.T @ np.linalg.solve(masks @ covariance @ masks.T, masks @ image.ravel())
    assert_close(sp.reconstruct(patterns.forward(image), patterns, "wiener", 0).ravel(), expected, atol=5e-3)


def test_classical_solvers_recover_scenes_matching_their_priors(rng):
    patterns = sp.bernoulli(24, 0.45)
    piecewise_constant, spectrum, spots = np.full((24, 24), 0.2), np.zeros((24, 24)), np.zeros((24, 24))
    piecewise_constant[5:14, 8:20] = 0.9
    spectrum[0, 0], spectrum[3, 7], spectrum[11, 2], spectrum[15, 19] = 12, 2, -1.5, 1
    spots[rng.integers(24, size=6), rng.integers(24, size=6)] = 1
    scenes = {"tv": piecewise_constant, "sparse": scipy.fft.idctn(spectrum, norm="ortho"), "ap": spots}
    for method, scene in scenes.items():
        assert compute_psnr(sp.reconstruct(patterns.forward(scene), patterns, method, 0), scene) > 40, method
    for orthogonal in (sp.hadamard(16, coding="signed"), sp.hadamard(16, coding="pairs")):
        scene = 7 * rng.random((16, 16))
        assert_close(sp.reconstruct(orthogonal.forward(scene), orthogonal, "dgi"), scene)
