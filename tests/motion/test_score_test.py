import numpy as np
from scipy import ndimage

import singlepixel as sp
from singlepixel.motion.score_test import list_hypotheses


def test_list_hypotheses_long_run_needs_large_effect(load_test_image):
    patterns, scene = sp.hadamard(128, 0.25), ndimage.zoom(load_test_image((32, 32)), 4)
    times = np.linspace(-1, 1, len(patterns))
    versions = np.stack([patterns.forward(scene), sp.simulate(scene, patterns, motion=np.outer(times, [1, 1.5]))])
    assert not list_hypotheses(patterns, times, versions[:1], 8, is_suspected=True)
    assert [item.version_index for item in list_hypotheses(patterns, times, versions, 8, is_suspected=False)] == [1]


def test_list_hypotheses_ignores_grating():
    patterns, grating = sp.hadamard(64), np.tile(1 + np.cos(2 * np.pi * np.arange(64) / 11.6 + 1), (64, 1)) / 2
    readings = sp.simulate(grating, patterns, 0.5)
    assert not list_hypotheses(patterns, np.linspace(-1, 1, len(patterns)), readings[None], 20, is_suspected=True)
