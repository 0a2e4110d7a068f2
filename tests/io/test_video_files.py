import pytest

from singlepixel.io.video import iter_video_frames, write_video


@pytest.mark.parametrize("rate", [0.01, 30, 100])
@pytest.mark.parametrize("suffix", [".gif", ".mp4"])
def test_write_video_keeps_every_frame(rate, suffix, rng, tmp_path):
    write_video(tmp_path / f"a{suffix}", rng.random((5, 8, 8)), (5, 8, 8), (0, 1), rate)
    assert len(list(iter_video_frames(tmp_path / f"a{suffix}"))) == 5
