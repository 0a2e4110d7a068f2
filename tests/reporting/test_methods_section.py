"""The methods paragraph is true of the image that the report shows."""

import re
from dataclasses import fields, replace

import numpy as np
import pytest

import singlepixel as sp
from singlepixel.evaluation import resolution
from singlepixel.evaluation.assessment import compute_assessment
from singlepixel.evaluation.fourier_ring_correlation import FrcCurve
from singlepixel.patterns.families import FAMILIES
from singlepixel.patterns.orders import ORDERS
from singlepixel.reporting.correction_text import describe_corrections
from singlepixel.reporting.methods_section import compose_methods_paragraph
from singlepixel.reporting.provenance import record_reconstruction
from singlepixel.solvers.uncertainty import error_maps

PATTERNS = sp.hadamard(16, 0.5)
PHOTO_NAMES = ("camera", "astronaut", "coffee")


@pytest.fixture(autouse=True)
def skip_resolution_simulation(monkeypatch):
    """The sampling limit is slow to simulate, and has its own tests."""
    monkeypatch.setattr(resolution, "_simulate_recovery", lambda *_: FrcCurve(np.array([0.25]), np.ones(1)))


def compose_paragraph(result, index=()):
    return compose_methods_paragraph(record_reconstruction(result, index), compute_assessment(result, index), "")


def parse_number(paragraph, prefix):
    (number,) = re.findall(rf"{prefix} (\d+(?:\.\d+)?(?:e[+-]\d+)?)", paragraph)
    return float(number)


def assert_stated_error_is_true(result, scenes, indices):
    """Compare the RMS error in the paragraphs of the images at `indices` with the true one, pooled over them."""
    stated = [parse_number(compose_paragraph(result, index), "expected RMS error is") for index in indices]
    actual = [np.mean((result.image[index] - scenes[index]) ** 2) for index in indices]
    assert 0.6 < np.sqrt(np.mean(np.square(stated)) / np.mean(actual)) < 1.6  # wide, for so few small scenes


@pytest.mark.parametrize(
    ("family", "keywords", "method"),
    [
        *(("hadamard", {"order": order}, "fast") for order in ORDERS),
        *((family, {}, "fast") for family in FAMILIES if family not in ("hadamard", "rotating")),
        *(("hadamard", {}, method) for method in sp.METHODS if method not in ("fast", "bcs-unet", "spi-gan")),
        ("bernoulli", {}, "pinv"),
        ("block", {"masks": sp.BCS_UNET_MASKS}, "bcs-unet"),
    ],
    ids=lambda value: value.get("order", "") if isinstance(value, dict) else value,
)
def test_paragraph_states_true_error(family, keywords, method, load_test_image):
    scenes = np.stack([load_test_image(name=name) for name in PHOTO_NAMES[:2]])
    patterns = FAMILIES[family](32, 0.25, **keywords)
    result = sp.Run(sp.simulate(scenes, patterns, 0.01), patterns).reconstruct(method, check=False)
    assert_stated_error_is_true(result, scenes, [(0,), (1,)])


def test_paragraph_states_true_error_of_spi_gan(load_test_image, monkeypatch):
    monkeypatch.setattr(error_maps, "select_holdout", lambda patterns: None)  # avoids a second, slow factorization
    scene, patterns = load_test_image((64, 64)), sp.load_patterns("spi-gan")
    assert_stated_error_is_true(sp.Run(patterns.forward(scene), patterns).reconstruct("spi-gan", 0), scene, [()])


def test_paragraph_states_true_error_of_video_frame(load_test_image):
    clip, schedule = np.stack([load_test_image()] * 7), sp.rotating(32, 0.15)
    run = sp.Run(sp.simulate(clip, schedule, 0.05), schedule)
    filtered, independent = (run.reconstruct("fast", check=False, temporal=temporal) for temporal in (True, False))
    assert_stated_error_is_true(filtered, clip, [(6,)])
    assert filtered.error[6].mean() < 0.9 * independent.error[6].mean()
    assert not record_reconstruction(independent, (6,)).method.uses_previous_frames


def test_paragraph_states_true_error_of_channels(load_test_image):
    mixing = np.array([[0.8, 0.2, 0.0], [0.6, 0.3, 0.1], [0.5, 0.2, 0.3]])
    cube, patterns = (
        np.tensordot(mixing, [load_test_image(name=name) for name in PHOTO_NAMES], 1),
        sp.hadamard(32, 0.25),
    )
    result = sp.Run(sp.simulate(cube, patterns, 0.1), patterns, channels=True).reconstruct(check=False)
    assert_stated_error_is_true(result, cube, [()])


@pytest.mark.parametrize(
    ("patterns", "keywords", "expected"),
    [
        (sp.hadamard(16, 0.5, order="scrambled", seed=5), {}, "scrambled Walsh-Hadamard .* pixels of .* \\(seed 5\\)"),
        (sp.hadamard(16, 0.5, order="random", seed=3), {}, "pixels in random order \\(seed 3\\)"),
        (sp.hadamard(16, order=sp.hadamard(16, 0.5, order="random", seed=3).indices), {}, "order listed in the"),
        (PATTERNS, {"order": "natural"}, "pixels in natural order\\."),
        (sp.bernoulli(16, 0.5).chosen(np.ones(128, bool)), {}, "the seed is not recorded"),
        (sp.fourier(16, 0.5), {"blur": 0.5}, "sinusoidal .* phase steps.* point-spread function"),
        (PATTERNS, {"flicker": 0.37, "drift": 1}, "flicker at 0.37 cycles per reading; .* degree 1\\."),
    ],
)
def test_paragraph_describes_acquisition(patterns, keywords, expected, load_test_image):
    run = sp.Run(patterns.forward(load_test_image((16, 16))), patterns, **keywords)
    assert re.search(expected, compose_paragraph(run.reconstruct("wiener", check=False)))


def test_paragraph_names_method_that_was_run(load_test_image):
    scene, full = load_test_image((16, 16)), sp.hadamard(16)
    assert "by direct inversion" in compose_paragraph(sp.Run(full.forward(scene), full).reconstruct(noise=0))
    result = sp.Run(PATTERNS.forward(scene)[:100], PATTERNS, partial=True).reconstruct(sp.TV(weight=0.01), check=False)
    assert re.search(r"used 100 of the 128 readings.* \(method tv; weight 0.01\)", compose_paragraph(result))


def test_compute_assessment_validates_method_selected_for_each_image(load_test_image, rng):
    scenes, patterns = np.stack([load_test_image((16, 16)), rng.random((16, 16)) < 0.02]), sp.bernoulli(16, 0.4)
    result = sp.Run(patterns.forward(scenes), patterns).reconstruct("auto", noise=0)
    assert result.method[0] != result.method[1] == "sparse-pixel"
    assessment, record = compute_assessment(result, (1,)), record_reconstruction(result, (1,))
    assert assessment.holdout.method.relative_error < 0.05
    expected = r"l1 minimization \(method sparse-pixel; .*nonnegative.*\), which was selected by cross-validation"
    assert re.search(expected, compose_methods_paragraph(record, assessment, ""))


@pytest.mark.parametrize("coding", ["binary", "pairs"])
def test_paragraph_states_noise_of_one_reading_once(coding, load_test_image):
    patterns = sp.hadamard(16, 0.5, coding=coding)
    run = sp.Run(sp.simulate(np.stack([load_test_image((16, 16))] * 9), patterns, 0.3), patterns, average=True)
    paragraph = compose_paragraph(run.reconstruct("fast"))
    assert parse_number(paragraph, "of one reading was estimated as") == pytest.approx(0.3, rel=0.15)
    assert paragraph.count("noise") == 1


@pytest.mark.parametrize(
    ("order", "method", "expected"),
    [
        ("auto", "fast", "on the network's learned error model\\."),
        ("random", "fast", "an equivariant bootstrap"),
        ("auto", "pinv", "a comparison with"),
    ],
)
def test_paragraph_names_source_of_error_and_noise(order, method, expected, load_test_image):
    patterns = sp.hadamard(16, 0.2, order=order)
    run = sp.Run(sp.simulate(load_test_image((16, 16)), patterns, 1.0), patterns, partial=True)
    paragraph = compose_paragraph(run.reconstruct(method, check=False))
    assert re.search(f"from the readings' statistics.*{expected}", paragraph)
    assert "corrections" not in paragraph


def test_paragraph_omits_holdout_of_motion_compensated_readings(load_test_image):
    path = np.outer(np.linspace(-0.5, 0.5, len(PATTERNS)), [0.5, 0])
    run = sp.Run(PATTERNS.forward(load_test_image((16, 16))), PATTERNS, motion=path)
    paragraph = compose_paragraph(run.reconstruct("wiener", check=False))
    assert paragraph.endswith("adjusted for the motion.")


def test_paragraph_describes_adaptive_sampling(load_test_image):
    sampler, scene = sp.adaptive(16, count=50, batch_count=2), load_test_image((16, 16))
    for patterns in sampler:
        sampler.add_readings(patterns.forward(scene))
    paragraph = compose_paragraph(sampler.run.reconstruct("fast", check=False))
    assert re.search("Each batch of masks .* from redundant readings.* adjusted for the adaptive sampling", paragraph)


def test_paragraph_names_unknown_finding_kind(load_test_image):
    result = sp.Run(PATTERNS.forward(load_test_image((16, 16))), PATTERNS).reconstruct("wiener")
    result.report = replace(result.report, findings=[sp.Finding("beam_wander", "", action="correct")])
    assert "faults. The software detected and corrected beam wander." in compose_paragraph(result)


def test_describe_corrections_has_phrase_for_every_keyword():
    values = {field.name: 1 for field in fields(sp.Corrections)} | {"pairing": "pairs", "fluctuation": "gain"}
    assert not [phrase for phrase in describe_corrections(values) if phrase.startswith("the correction")]
