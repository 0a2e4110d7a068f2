import pytest
from numpy.testing import assert_allclose

from singlepixel.training.pattern_mixture import sample_training_modes


@pytest.mark.parametrize("shape", [(16, 16), (20, 12)])
def test_sample_training_modes_agree_with_their_patterns(shape, load_test_image):
    scene, families = load_test_image(shape)[None], set()
    for index in range(128):  # enough to include the rarest family
        modes = sample_training_modes(shape, index, seed=0)
        coefficients = modes.decode_readings(modes.patterns.measure(scene))
        assert_allclose(modes.analyze_images(scene), coefficients, atol=1e-3 * abs(coefficients).max())
        families.add(modes.patterns.family)
    assert families >= {"hadamard", "learned", "block", "fourier", "haar", "raster", "cyclic", "blurred", "custom"}
