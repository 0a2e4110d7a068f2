"""Each fault model end to end, through the library and the command."""

import json

import numpy as np
import pytest
from scipy.signal import lfilter

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.simulation.scenes import SCENE_GENERATORS, generate_lab_scene, render_character

BINARY, PAIRS, RANDOM = sp.hadamard(32, 0.5), sp.hadamard(32, 0.5, coding="pairs"), sp.bernoulli(24, 0.6)
LEARNED, FOURIER = sp.learned(32, 0.5), sp.fourier(32, 0.3)


def add_spikes(readings):
    return readings + 150 * np.isin(np.arange(len(readings)), (101, 400))


def get_finding_kinds(readings, patterns):
    return [finding.kind for finding in sp.diagnose(readings, patterns).findings]


# The kind, the patterns shown, the patterns declared, and the function that applies the fault to the readings.
FAULTS = [
    ("lag", BINARY, BINARY, lambda y: np.r_[0, y[:-1]]),
    ("lag", BINARY, BINARY, lambda y: np.roll(y, -1)),
    ("lag", PAIRS, PAIRS, lambda y: np.roll(y, 2)),
    ("lag", RANDOM, RANDOM, lambda y: 900 - np.r_[0, y[:-1]]),
    ("lag", LEARNED, LEARNED, lambda y: np.roll(y, 1)),
    ("pairing", sp.learned(32, 0.5, coding="pairs"), sp.learned(32), lambda y: y),
    ("polarity", BINARY, BINARY, lambda y: 700 - y),
    ("polarity", PAIRS, PAIRS, lambda y: y.reshape(-1, 2)[:, ::-1].ravel()),
    ("order", sp.hadamard(32, order="natural"), sp.hadamard(32, order="sequency"), lambda y: y),
    ("order", sp.hadamard(32, 0.5, order="zigzag"), BINARY, lambda y: y),
    ("pairing", PAIRS, PAIRS, lambda y: y.reshape(-1, 2).T.ravel()),
    ("pairing", PAIRS, sp.hadamard(32), lambda y: y),
    ("steps", FOURIER, FOURIER, lambda y: y.reshape(-1, 4)[:, [0, 2, 3, 1]].ravel()),
    ("offset", BINARY, BINARY, lambda y: y + 80),
    ("drift", RANDOM, RANDOM, lambda y: y + np.linspace(-30, 30, len(y))),
    ("clipping", BINARY, BINARY, lambda y: np.minimum(y, 0.7 * y.max())),
    ("outliers", BINARY, BINARY, add_spikes),
    ("outliers", PAIRS, PAIRS, add_spikes),
]


@pytest.mark.parametrize(("kind", "shown", "declared", "apply_fault"), FAULTS)
def test_diagnose_command_fix_restores_image(kind, shown, declared, apply_fault, run_cli, load_test_image):
    image = load_test_image(shown.shape, "astronaut")
    fault_free = sp.simulate(image, shown, noise=0.3)
    np.save("y.npy", apply_fault(fault_free))
    declared.save("p.npz")
    findings = json.loads(run_cli("diagnose y.npy -p p.npz --json"))["findings"]
    assert kind in [finding["kind"] for finding in findings]
    run_cli(f"reconstruct y.npy -p p.npz -m fast -o x.npy {' '.join(finding['fix'] for finding in findings)}")
    assert compute_psnr(np.load("x.npy"), image) > compute_psnr(sp.Reconstructor(shown, "fast")(fault_free), image) - 1


@pytest.mark.parametrize("coding", ["binary", "signed"])
def test_correct_repairs_clipped_binary_target(coding):
    letter, patterns = render_character("R", 32), sp.hadamard(32, 0.5, coding=coding)
    fault_free = sp.simulate(letter, patterns, noise=0.1)
    level = np.quantile(fault_free, 0.98)
    repaired, _ = sp.correct(np.minimum(fault_free, level), patterns, clip=level)
    assert np.abs(repaired - fault_free).max() < 0.02 * fault_free.max()


def test_reconstruct_command_stops_at_wiring_fault(run_cli, load_test_image, tmp_path):
    RANDOM.save("p.npz")
    np.save("late.npy", 900 - np.roll(sp.simulate(load_test_image((24, 24)), RANDOM), 1))
    assert "--lag 1 --wrap --invert" in run_cli("reconstruct late.npy -p p.npz -o x.png", fails=True)
    np.save("other.npy", sp.simulate(load_test_image((24, 24)), sp.bernoulli(24, 0.6, seed=42)))
    assert "another seed" in run_cli("reconstruct other.npy -p p.npz -o x.png", fails=True)
    assert not (tmp_path / "x.png").exists()
    run_cli("reconstruct late.npy -p p.npz -o x.png --no-check")
    run_cli("diagnose late.npy -p p.npz --plot report.png")
    assert {"x.png", "report.png"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("patterns", [BINARY, PAIRS], ids=repr)
def test_diagnose_shuffled_readings_are_mismatch(patterns, load_test_image, rng):
    readings = sp.simulate(load_test_image(), patterns, 0.02).reshape(-1, patterns.frames_per_pattern)
    assert get_finding_kinds(rng.permutation(readings).ravel(), patterns) == ["mismatch"]


def test_reconstruct_removes_weak_hum(load_test_image):
    image, patterns = load_test_image(), sp.hadamard(32, order="natural")
    fault_free = sp.simulate(image, patterns, 0.1)
    readings = fault_free + 0.007 * fault_free.mean() * np.sin(2 * np.pi * 0.369 * np.arange(1024))
    result = sp.Run(readings, patterns).reconstruct()
    assert result.report.corrections.flicker == pytest.approx((0.369,), abs=1e-4)
    assert compute_psnr(result.image, image) > 44


def test_reconstruct_distinguishes_drift_from_noise(load_test_image):
    image, patterns = load_test_image((64, 64)), sp.hadamard(64, 0.2, coding="pairs")
    fault_free = sp.simulate(image, patterns, 0.3)
    result = sp.Run(fault_free * np.linspace(1, 1.02, len(fault_free)), patterns).reconstruct("fast")
    assert result.noise == pytest.approx(0.3, rel=0.15)
    assert (
        compute_psnr(result.image / 1.01, image)
        > compute_psnr(sp.reconstruct(fault_free, patterns, "fast"), image) - 0.1
    )


def test_diagnose_finds_lag_despite_burst(load_test_image, rng):
    patterns = sp.bernoulli(24, count=500)
    signal = patterns.forward(load_test_image((24, 24)))
    readings = -np.r_[signal[-1], signal[:-1]] + 1.5 * signal.std() * rng.standard_normal(500)
    readings[440:450] += signal.std() * rng.uniform(0, 40, 10)
    readings[445:] += 8 * signal.std()
    wiring_fixes = [finding.fix for finding in sp.diagnose(readings, patterns).findings if finding.action == "stop"]
    assert [wiring_fixes[0]["lag"], wiring_fixes[1]] == [1, {"invert": True}]


@pytest.mark.parametrize("noise", [0, 0.01, 1, 10])
@pytest.mark.parametrize("row_count", [32, 64])
def test_diagnose_lit_half_or_quadrant_has_no_fault(row_count, noise):
    scene, patterns = np.zeros((64, 64)), sp.hadamard(64, 0.1)
    scene[:row_count, :32] = 1
    assert set(get_finding_kinds(sp.simulate(scene, patterns, noise), patterns)) <= {"noise"}


@pytest.mark.parametrize("steps", [3, 4])
def test_diagnose_estimates_display_gamma(steps, load_test_image):
    patterns = sp.fourier(16, 0.5, steps=steps)
    report = sp.diagnose(np.tensordot(patterns.masks() ** 2.2, load_test_image((16, 16))), patterns)
    assert report.fix["gamma"] == pytest.approx(2.2, abs=0.05)
    assert "offset" not in report.fix


def test_diagnose_estimates_dead_time(load_test_image):
    counts = sp.simulate(load_test_image(), PAIRS, 0.05)
    assert sp.diagnose(counts / (1 + 1e-3 * counts), PAIRS).fix["dead_time"] == pytest.approx(1e-3, rel=0.03)


@pytest.mark.parametrize("kind", SCENE_GENERATORS)
@pytest.mark.parametrize(
    "patterns", [BINARY, PAIRS, RANDOM, LEARNED, sp.hadamard(32, 0.05), sp.block(32, 0.25), sp.haar(32, 0.3)], ids=repr
)
def test_diagnose_fault_free_lab_scene_needs_no_correction(kind, patterns, rng):
    noise = 0.5 * (len(kind) + len(patterns)) % 1
    report = sp.diagnose(sp.simulate(generate_lab_scene(kind, patterns.shape[0], rng), patterns, noise), patterns)
    assert all(finding.action == "report" for finding in report.findings), report


def test_reconstruct_command_partial_run(run_cli, load_test_image):
    np.save("y.npy", sp.simulate(load_test_image(), PAIRS)[:401])
    PAIRS.save("p.npz")
    assert "401 readings but 1024 patterns; --partial" in run_cli("reconstruct y.npy -p p.npz -o x.npy", fails=True)
    run_cli("reconstruct y.npy -p p.npz -o x.npy --partial")
    assert compute_psnr(np.load("x.npy"), load_test_image()) > 23


@pytest.mark.parametrize("loss_fraction", [0.01, 0.05])
def test_diagnose_distinguishes_slight_dead_time_from_spikes(loss_fraction, load_test_image, rng):
    patterns = sp.hadamard(64, 0.2, coding="pairs")
    signal = patterns.forward(load_test_image((64, 64), "coins"))
    counts = signal / (1 + loss_fraction * signal / signal.mean()) + 3e-4 * signal.mean() * rng.standard_normal(
        len(signal)
    )
    (finding,) = sp.diagnose(counts, patterns).findings
    assert finding.fix == {"dead_time": pytest.approx(loss_fraction / signal.mean(), rel=0.1)}


def test_diagnose_names_dead_time_as_possible_cause_of_offset(load_test_image):
    counts = sp.simulate(load_test_image(), BINARY, 0.05)
    findings = sp.diagnose(counts / (1 + 0.2 * counts / counts.max()), BINARY).findings
    assert [(finding.kind, finding.action) for finding in findings] == [
        ("nonlinearity", "report"),
        ("offset", "correct"),
    ]


def test_diagnose_distinguishes_dead_time_from_offset_without_pairs():
    counts = sp.simulate(render_character("R", 32), BINARY, 0.02)
    dead_time = 0.15 / counts.mean()
    assert sp.diagnose(counts / (1 + dead_time * counts), BINARY).fix == {
        "dead_time": pytest.approx(dead_time, rel=0.03)
    }
    assert get_finding_kinds(counts + 0.15 * counts.mean(), BINARY) == ["offset"]


def test_diagnose_finds_slow_response_in_pairs_of_low_contrast(load_test_image, rng):
    """The pole and the offset are bilinear, so the first Gauss-Newton step leaves a large error in every sum."""
    signal = PAIRS.forward(0.7 + 0.1 * load_test_image())
    readings = rng.normal(lfilter([0.62], [1, -0.38], signal), 3e-4 * signal.mean())
    assert sp.diagnose(readings, PAIRS).fix == {"response": pytest.approx(0.38, abs=0.01)}


def test_diagnose_reports_constant_readings():
    (finding,) = sp.diagnose(np.zeros(len(BINARY)), BINARY).findings
    assert (finding.kind, finding.message[:22]) == ("constant", "All 512 readings are 0")


def test_reconstruct_command_stops_at_transposed_block_masks(run_cli, load_test_image):
    patterns, scene = sp.block(64, 0.25, size=16), load_test_image((64, 64))
    np.save("y.npy", sp.simulate(scene, patterns, 0.05))
    patterns.transpose_masks().save("p.npz")
    assert "--column-major" in run_cli("reconstruct y.npy -p p.npz -o x.npy", fails=True)
    for flag in ("--transposed", "--column-major"):
        run_cli(f"reconstruct y.npy -p p.npz -m wiener -o x.npy {flag}")
        assert compute_psnr(np.load("x.npy"), scene) > 22


@pytest.mark.parametrize("coding", ["binary", "signed"])
def test_diagnose_other_block_masks_are_mismatch(coding, load_test_image, rng):
    masks = (rng.random((2, 64, 16, 16)) < 0.5) - 0.5 * (coding == "signed")
    shown, declared = (sp.block(64, masks=stack) for stack in masks)
    readings = sp.simulate(load_test_image((64, 64)), shown, 0.05)
    assert [finding.kind for finding in sp.diagnose(readings, declared).findings] == ["mismatch"]


def test_reconstruct_removes_salt_and_pepper_from_raster(load_test_image, rng):
    scene = 0.1 + 0.8 * load_test_image()
    readings = np.where(rng.random(1024) < 0.05, rng.integers(0, 2, 1024), rng.normal(scene.ravel(), 0.002))
    result = sp.Run(readings, sp.raster(32)).reconstruct("wiener")
    assert [(finding.kind, finding.action) for finding in result.report.findings] == [("outliers", "correct")]
    assert compute_psnr(result.image, scene) > 30


def test_reconstruct_keeps_saturated_point_sources_in_raster(rng):
    readings = np.where(rng.random(1024) < 0.03, 1, rng.normal(0.1, 0.002, 1024))
    result = sp.Run(readings, sp.raster(32)).reconstruct("wiener")
    assert "correct" not in [finding.action for finding in result.report.findings]
    assert "outliers" in [finding.kind for finding in result.report.findings]
