"""The reports as Chromium shows and prints them."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from playwright.sync_api import sync_playwright

import singlepixel as sp

PATTERNS = sp.hadamard(32, 0.25)

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def test_report_flag_writes_self_contained_page(browser, run_cli, load_test_image):
    readings = sp.simulate(np.stack([[load_test_image()] * 2] * 2), PATTERNS, 0.1)
    sp.Run(3 - readings, PATTERNS, average=True, channels=True, names=["<b>", "g"], dark=3, invert=True).save("r.h5")
    assert ".html" in run_cli("reconstruct r.h5 -o x.npy --report page.png", fails=True) and not Path("x.npy").exists()
    assert "Wrote page.html" in run_cli("reconstruct r.h5 -o x.npy -m fast --report page.html")
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(page_url := Path("page.html").resolve().as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page_url]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [32] * 8
    assert (page.locator("svg").count(), page.locator("b").count()) == (2, 0)
    assert "(<b>)" in page.inner_text("body")
    methods = page.inner_text("blockquote")
    for expected in ("256 Walsh-Hadamard", "2 repeats", "dark level", "polarity", "holdout", "The resolution is"):
        assert expected in methods


def test_evaluation_page_prints_every_column_on_a4(browser, load_test_image, tmp_path):
    methods, rates = {"a_long_model_file_name_without_any_spaces.onnx": "pinv"}, np.arange(1, 13) / 32
    evaluation = sp.evaluate(
        [load_test_image(), load_test_image(name="astronaut")], methods=methods, rates=rates, size=16
    )
    html_path, _ = evaluation.save(tmp_path / "report")
    printable_width = round((210 - 2 * 18) / 25.4 * 96)  # A4 without the page's margins, in CSS pixels
    page = browser.new_page()
    page.goto(html_path.as_uri())
    page.set_viewport_size({"width": printable_width, "height": 1000})
    page.emulate_media(media="print")
    edges = page.locator("td, th, svg").evaluate_all("all => all.map(item => item.getBoundingClientRect().right)")
    headers = page.locator("thead th:not(:first-child)").all_inner_texts()
    pdf = page.pdf(prefer_css_page_size=True)
    assert max(edges) <= printable_width
    assert headers == [row["column"] for row in evaluation.rows] and len(headers) == 12
    assert_allclose(np.array(re.search(rb"/MediaBox \[0 0 (\S+) (\S+)\]", pdf).groups(), float), (595, 842), atol=1)
