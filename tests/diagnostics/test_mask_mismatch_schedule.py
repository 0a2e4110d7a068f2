"""Detection of video frames that were measured with other masks than the declared ones."""

from functools import partial

import numpy as np
import pytest

import singlepixel as sp
from singlepixel.diagnostics.mask_mismatch import detect_mask_mismatch


@pytest.mark.parametrize("factory", [sp.bernoulli, partial(sp.hadamard, order="scrambled")])
@pytest.mark.parametrize("period", [2, 5])
def test_detect_mask_mismatch_undeclared_schedule(factory, period, load_test_image):
    schedule = sp.Schedule(factory(32, 0.2, seed=seed) for seed in range(period))
    frames = np.stack([np.roll(load_test_image(), shift, axis=1) for shift in range(10)])
    readings = sp.simulate(frames, schedule, noise=0.3)
    assert detect_mask_mismatch(readings, schedule[0], is_video=False).action == "stop"
    assert detect_mask_mismatch(readings[::period], schedule[0], is_video=True) is None
    # Without a period, the rows could be unrelated images.
    assert detect_mask_mismatch(readings[[1, 0, 1, 1, 0]], schedule[0], is_video=False) is None
    frames[3:] = 0.5
    assert detect_mask_mismatch(sp.simulate(frames, schedule[0], noise=0.3), schedule[0], is_video=True) is None
