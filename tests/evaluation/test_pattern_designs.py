from hypothesis import given
from hypothesis import strategies as st

from singlepixel.evaluation.pattern_designs import DESIGNS, list_feasible_rates


@given(st.sampled_from(list(DESIGNS)), st.integers(1, 40), st.integers(1, 40), st.integers(1, 5000))
def test_list_feasible_rates_respects_frame_limit(name, height, width, max_frames):
    def count_frames(rate):
        return len(DESIGNS[name]((height, width), rate))

    rates = list_feasible_rates(max_frames, height * width, count_frames)
    assert rates == sorted(set(rates), reverse=True)
    assert all(count_frames(rate) <= max_frames and float(f"{rate:g}") == rate for rate in rates)
    assert rates or count_frames(1e-9) > max_frames
