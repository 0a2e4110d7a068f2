"""The acceptance rules of the search over wiring hypotheses."""

import numpy as np
import pytest

import singlepixel as sp
from tests.target_cases import get_fault_kinds, simulate_target


@pytest.mark.parametrize(
    ("target", "patterns", "noise"),
    [
        pytest.param("central point", sp.raster(32), 0, id="scan without a gain in cost"),
        pytest.param("point", sp.hadamard(32, order="natural"), 0, id="point source"),
        pytest.param("central point", sp.hadamard(32, order="natural"), 0, id="sharp baseline"),
        pytest.param("point", sp.hadamard(32, 0.3), 0, id="no gain in structure"),
        pytest.param("wide bars", sp.raster(32), 0.1, id="shifted bars"),
        pytest.param("checkerboard", sp.raster(32), 0.1, id="shifted checkerboard"),
    ],
)
def test_select_wiring_hypothesis_rejects_lower_cost_without_support(target, patterns, noise):
    """Another wiring has a lower cost on each of these fault-free runs, so only an acceptance rule excludes it."""
    assert get_fault_kinds(simulate_target(target, patterns, noise), patterns) == []


@pytest.mark.parametrize(
    ("target", "patterns"),
    [
        pytest.param("point", sp.hadamard(32, 0.3, coding="pairs"), id="redundancy becomes consistent"),
        pytest.param("central point", sp.hadamard(32, 0.3), id="sign is restored"),
        pytest.param("slit", sp.bernoulli(32, 0.3), id="evidence exceeds that of noise"),
        pytest.param("point", sp.hadamard(32, 0.3, coding="signed"), id="structure increases"),
    ],
)
def test_select_wiring_hypothesis_accepts_supported_lag(target, patterns):
    assert get_fault_kinds(np.roll(simulate_target(target, patterns, 0.1), 1), patterns) == ["lag"]


@pytest.mark.parametrize("name", ["camera", "astronaut", "coins"])
def test_diagnose_distinguishes_swapped_phases_from_inversion(name, load_test_image):
    patterns, scene = sp.fourier(64, 0.2), load_test_image((64, 64), name)
    readings = sp.simulate(scene, patterns, 0.3, steps=(180, 90, 0, 270))
    assert dict(sp.diagnose(readings, patterns).corrections) == {"steps": (180, 90, 0, 270)}
    fault_free = sp.simulate(scene, patterns, 0.3)
    for offset in (0, 1.3 * fault_free.max()):
        assert dict(sp.diagnose(offset - fault_free, patterns).corrections) == {"invert": True}


def test_diagnose_stops_at_conjugate_steps_from_lit_borders(load_test_image):
    patterns = sp.fourier(32, 0.3)
    readings = sp.simulate(load_test_image(), patterns, 0.05, steps=(0, 270, 180, 90))
    (finding,) = sp.diagnose(readings, patterns).findings
    assert (finding.kind, finding.fix, finding.action) == ("steps", {"steps": (0, 270, 180, 90)}, "stop")


def test_diagnose_dark_frame_is_not_conjugate_steps(load_test_image):
    patterns = sp.fourier(32, 0.3)
    assert get_fault_kinds(sp.simulate(np.pad(load_test_image((30, 30)), 1), patterns, 0.05), patterns) == []
