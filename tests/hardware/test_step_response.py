"""The fit of delay and settling time, on synthetic flashes."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from singlepixel.hardware.step_response import FLASH_CODE, FlashRecording, fit_step_response


@given(st.floats(0, 0.1), st.floats(1e-4, 0.015), st.sampled_from([0, 0.002, 0.02]), st.sampled_from([-40, 1e-6]))
@example(0, 1e-4, 0.02, -40)  # an instant step, where one noisy sample must not move the change point
def test_fit_step_response_wait_covers_delay_and_settling(delay, time_constant, noise, gain):
    rng, times = np.random.default_rng(0), np.arange(0, 0.4, 0.002)
    decay = np.exp(-(times - delay).clip(0) / time_constant)
    steps = [new + (old - new) * decay for old, new in zip((0, *FLASH_CODE), FLASH_CODE, strict=False)]
    flashes = [FlashRecording(times, gain * (5 + rng.normal(step, noise))[:, None]) for step in steps]
    settled = delay + 4 * time_constant
    assert settled - 0.004 <= fit_step_response(flashes).seconds.wait_time <= 2.2 * settled + 0.004


def test_fit_step_response_rejects_noise(rng):
    times = np.arange(8.0)
    for channel_count in [1, 500] * 50:
        assert not fit_step_response([FlashRecording(times, rng.normal(size=(8, channel_count))) for _ in FLASH_CODE])
