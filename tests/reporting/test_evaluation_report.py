import base64
import csv
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr


def read_csv_rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


@pytest.fixture
def images(run_cli, load_test_image):
    """Two images, also saved under a name that needs escaping in both CSV and HTML."""
    stack = np.stack([load_test_image(name=name) for name in ("camera", "astronaut")])
    np.save("=<b>.npy", stack)
    return stack


def test_evaluate_runs_full_grid_and_escapes_names(run_cli, images):
    run_cli("evaluate '=<b>.npy' --size 32 --methods pinv,fast,gidl -p hadamard,block --rates 0.125,0.25 --noise 0,0.1")
    rows, patterns = read_csv_rows("report.csv"), sp.hadamard(32, 0.125)
    assert len(rows) == 24
    expected = compute_psnr(sp.reconstruct(patterns.forward(images), patterns, "pinv"), images).mean()
    assert_allclose(float(rows[0]["psnr"]), expected, rtol=0, atol=1e-3)
    assert {(row["status"][:7], row["psnr"]) for row in rows if row["method"] == "gidl"} == {("not run", "")}
    assert rows[0]["data"] == "'=<b>.npy"
    page = Path("report.html").read_text("utf-8")
    assert "=&lt;b&gt;.npy" in page
    assert "<b>" not in page
    assert page.count("<image ") == page.count('href="data:image/png') == 4 * 2 * 2 * 3
    file_names = re.findall('download="([^"]*)', page)
    assert page.count("<svg") == 4 * 3 and len(set(file_names)) == len(file_names) == 4 * 4


def test_evaluate_escapes_labels_in_figures(images, tmp_path):
    sp.evaluate(images, methods={'"><b>': "pinv"}, size=16, rates=[0.25, 0.5]).save(tmp_path / "report")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&#34;&gt;&lt;b&gt;</text>" in page
    assert "<b>" not in page


def test_evaluate_preset_reports_published_values_and_skipped_trials(run_cli, images):
    run_cli("evaluate 'stl10==<b>.npy' --preset bcs-unet-3 --preset bcs-unet-5 --preset spi-gan-fig7 -o papers")
    by_method = {row["method"]: row for row in read_csv_rows("papers.csv") if row["row"] == "image 0"}
    assert (by_method["bcs-unet"]["published"], by_method["bcs-unet"]["status"]) == ("25.87/0.7817", "run")
    assert by_method["scsnet"]["status"] == "not run: no model trained for this"
    assert "not run: 5%, 10%, 15%, 20%, 30%" in Path("papers.html").read_text("utf-8")


def test_evaluate_plots_rates_to_scale_and_reports_resizing(run_cli, images):
    run_cli("evaluate '=<b>.npy' --size 16x24 --methods pinv,wiener --rates 0.5,0.0625,0.125,0.5")
    page, rows = Path("report.html").read_text("utf-8"), read_csv_rows("report.csv")
    assert [row["column"] for row in rows] == ["6.25%", "12.5%", "50%"] * 2
    curve = re.search(r'<path d="M ([\d.]+) \S+\s+L ([\d.]+) \S+\s+L ([\d.]+) \S+\s+" clip[^>]*#0072b2', page)
    assert_allclose(np.divide(*np.diff(np.array(curve.groups(), float))), 1 / 6, rtol=1e-3)
    for text in ("Sampling rate (%)", "PSNR (dB)", "stroke-dasharray", "application/pdf", ">12.5%</text>"):
        assert text in page
    resizing = "resized from 32x32 by bicubic interpolation, changing the aspect ratio"
    assert (rows[0]["size"], rows[0]["resizing"]) == ("16x24", resizing) and resizing in page


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--preset spi-gan-1 --methods tv --size 32 --noise 0", "takes no --methods or --size or --noise"),
        ("--preset spi-gan-1", "nothing could be run: no data set stl10"),
        ("--preset spi-gan-fig9", "nothing could be run"),
        ("'=<b>.npy' --methods gidl", "nothing could be run: no model"),
    ],
)
def test_evaluate_rejects_unusable_arguments(run_cli, images, flags, message):
    assert message in run_cli(f"evaluate {flags}", fails=True)
    assert not Path("report.html").exists()


def test_evaluate_accepts_arrays_patterns_and_solvers(images):
    class HalfPinvSolver(sp.Solver):
        def __call__(self, readings):
            return sp.Reconstructor(self.patterns, "pinv")(readings) / 2

    patterns = {"fixed": sp.bernoulli(32, 0.1), "factory": lambda shape, rate: sp.raster(shape, rate)}
    rows = sp.evaluate(list(images), patterns, ["pinv", HalfPinvSolver()], rates=1, size=32).rows
    assert [(row["patterns"], row["readings"]) for row in rows] == [("fixed", 102)] * 2 + [("factory", 1024)] * 2
    assert rows[2]["psnr"] > 100 and rows[2]["resolution"] == 2
    assert_allclose(rows[3]["psnr"], compute_psnr(images / 2, images).mean(), rtol=0, atol=1e-3)
    with pytest.raises(sp.InputError, match="from 0 to 1"):
        sp.evaluate(255 * images)


def test_evaluate_divides_photon_budget_among_frames(run_cli, load_test_image):
    np.save("scenes.npy", [scene := load_test_image((32, 32))] * 8)
    run_cli("evaluate scenes.npy --size 32 -p raster --methods pinv --rates 1 --photons 1e9")
    (row,) = read_csv_rows("report.csv")
    photons_per_unit = 1e9 / 1024 / scene.sum()
    assert_allclose(float(row["psnr"]), 10 * np.log10(photons_per_unit / scene.mean()), rtol=0, atol=0.2)
    codings = [sp.hadamard(32, coding=coding) for coding in ("pairs", "signed")]
    pairs, signed = sp.evaluate("scenes.npy", codings, "pinv", photons=1e9).rows
    assert_allclose(pairs["psnr"], signed["psnr"], rtol=0, atol=0.2)  # both display two frames per pattern


def test_evaluate_labels_columns_with_realized_rates(images):
    rows = sp.evaluate(images, ["hadamard", "block"], "pinv", rates=[0.1, 0.11, 0.2], size=32).rows
    assert [row["column"] for row in rows] == ["10%", "11%", "20%", "12.5%", "25%"]


def test_evaluate_formats_exact_and_undefined_scores(images):
    evaluation = sp.evaluate([images[0], np.ones((8, 8))], methods="pinv", rates=[0.5, 1], size=8)
    assert re.search(r"pinv \| \d\d\.\d\d \(excluding 1 exact\) / n/a \| exact / n/a$", str(evaluation))
    assert evaluation.rows[0]["ssim"] is None


def test_evaluation_save_embeds_labeled_comparison_figure(images, tmp_path):
    sp.evaluate(images.repeat(2, 0), methods=["pinv", "gidl"], rates=0.5, size=16).save(tmp_path / "report")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "image 3 of 4. Only the first 3 are shown." in page
    figure = ElementTree.fromstring(base64.b64decode(re.search(r'image-1.svg" href="[^,]*,([^"]*)', page)[1]))
    labels = [element.text for element in figure.findall("{*}text") if element.text]
    assert (
        labels[:4] == ["Ground truth", "pinv", "gidl", "50%"] and labels[4].endswith(" dB") and labels[5] == "not run"
    )


def test_evaluation_save_refuses_to_replace_other_csv_file(images, tmp_path):
    (path := tmp_path / "readings.csv").write_text("1\n2\n")
    with pytest.raises(sp.InputError, match="not an earlier report"):
        sp.evaluate(images, methods="pinv", rates=0.5, size=16).save(path)
