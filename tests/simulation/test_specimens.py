import numpy as np
import pytest
from numpy.testing import assert_array_equal

from singlepixel.simulation.specimens import SPECIMEN_GENERATORS, generate_specimen


@pytest.mark.parametrize("side", [32, 72])
@pytest.mark.parametrize("kind", SPECIMEN_GENERATORS)
def test_generate_specimen_is_reproducible_and_fills_range(kind, side):
    scenes = np.stack([generate_specimen(kind, side, np.random.default_rng(seed)) for seed in (0, 1, 2, 0)])
    assert scenes.shape == (4, side, side)
    assert_array_equal(scenes[0], scenes[3])
    assert_array_equal(scenes.max(axis=(1, 2)), 1)
    assert scenes.min() >= 0
    assert scenes.std(axis=(1, 2)).min() > 0.02
