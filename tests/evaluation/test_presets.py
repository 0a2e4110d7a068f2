import pytest

from singlepixel.evaluation.presets import build_preset


@pytest.mark.parametrize(("paper", "section_count"), [("spi-gan", 10), ("bcs-unet", 6)])
def test_build_preset_returns_all_sections_of_paper(paper, section_count):
    assert len(build_preset(paper)) == section_count
