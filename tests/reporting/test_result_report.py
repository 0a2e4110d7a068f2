import base64
import html
import io
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import singlepixel as sp

PATTERNS = sp.hadamard(32, 0.25)


@pytest.fixture
def render_text(tmp_path):
    """A function that writes the report of a result and returns its text, without markup or line breaks."""

    def render_report_text(result):
        sp.write_report(result, tmp_path / "page.html")
        return " ".join(html.unescape(re.sub("<[^>]*>", "", (tmp_path / "page.html").read_text("utf-8"))).split())

    return render_report_text


@pytest.fixture
def frames(load_test_image):
    scene = load_test_image()
    return sp.simulate(np.stack([np.roll(scene, shift, 1) for shift in range(70)]), PATTERNS, 0.1)


def test_write_report_does_not_solve_whole_video(frames, render_text):
    result = sp.Run(frames, PATTERNS, video=True).reconstruct("fast", check=False)
    assert "frame 16 of 70" in render_text(result)
    assert not result.is_solved


def test_write_report_mentions_temporal_reconstruction(load_test_image, render_text):
    schedule = sp.rotating(32, 0.2)
    run = sp.Run(sp.simulate(np.stack([load_test_image()] * 5), schedule, 0.1), schedule)
    assert "detail that earlier frames measured" in render_text(run.reconstruct("fast", check=False))


def test_write_report_labels_spectral_channels(frames, render_text):
    result = sp.Run(frames[:6], PATTERNS, wavelengths=(400, 900)).reconstruct("wiener", check=False)
    text = render_text(result)
    assert "channel 6 of 6 (900 nm)" in text and "sRGB" not in text


def test_write_report_shows_color_image(frames, render_text, tmp_path):
    result = sp.Run(frames[0] * [[1], [0.5], [0]], PATTERNS, channels=True).reconstruct("wiener", check=False)
    assert "as red, green and blue" in render_text(result)
    page = (tmp_path / "page.html").read_text("utf-8")
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(re.search('png;base64,([^"]*)', page)[1]))), float)
    assert_allclose(pixels[..., 1] - pixels[..., 2], (pixels[..., 0] - pixels[..., 2]) / 2, atol=4)
    assert re.findall('download="([^"]*)', page) == ["holdout-validation.svg", "resolution.svg"]


def test_write_report_states_unmeasured_fraction_of_minimum_norm_image(frames, render_text):
    assert "comprises 75% of" in render_text(sp.Run(frames[0], PATTERNS).reconstruct("pinv", check=False))


def test_write_report_shows_phase_of_complex_field(frames, render_text):
    assert "Phase" in render_text(sp.Run(frames[0] + 1j * frames[9], PATTERNS).reconstruct("tv", check=False))


def test_write_report_explains_skipped_sections(load_test_image, render_text):
    patterns = sp.block(32, 0.25, masks=sp.BCS_UNET_MASKS)
    text = render_text(sp.Run(patterns.forward(load_test_image()), patterns).reconstruct("bcs-unet", noise=0))
    for expected in ("cannot reconstruct from a subset", "was not measured", "were not tested", "treated as noiseless"):
        assert expected in text
    assert "trained for other" not in text
    assert "of a uniform scene" in render_text(sp.Run(np.zeros(256), PATTERNS).reconstruct("pinv", check=False))
