"""Pickling of patterns, runs, reconstructors and results."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from tests.pattern_cases import UNDERSAMPLED_PATTERNS

PATTERNS = sp.hadamard(16, 0.5, coding="pairs")


def copy_by_pickle(value):
    return pickle.loads(pickle.dumps(value))


def test_pickle_preserves_patterns(rng):
    for patterns in UNDERSAMPLED_PATTERNS.values():
        readings = patterns.forward(image := rng.random(patterns.shape))
        assert_array_equal(copy_by_pickle(patterns).forward(image), readings)


@pytest.mark.parametrize("method", ["fast", sp.TV(weight=0.1, iterations=5)], ids=["fast", "tv"])
def test_pickle_preserves_reconstructor(method):
    reconstructor, readings = sp.Reconstructor(PATTERNS, method, 0.2, 1.0), PATTERNS.forward(np.tri(16))
    image = reconstructor(readings)
    restored = copy_by_pickle(reconstructor)
    assert restored.noise_used == reconstructor.noise_used
    assert_allclose(restored(readings), image, atol=1e-6)


def test_pickle_preserves_tone_curve():
    patterns = sp.fourier(8, 0.3)
    run = sp.Run(patterns.forward(np.tri(8)), patterns, gamma=2.0)
    assert_allclose(copy_by_pickle(run).config.patterns.masks(), patterns.masks() ** 2, atol=1e-3)


def test_pickle_preserves_trace_after_its_file_is_replaced(tmp_path):
    readings = PATTERNS.forward(np.tri(16))
    np.savetxt(tmp_path / "trace.txt", readings.repeat(8))
    run = sp.load_run(tmp_path / "trace.txt", PATTERNS, trace=True, start=0, period=8)
    assert_allclose(run.readings, readings)
    restored = copy_by_pickle(run)
    (tmp_path / "trace.txt").write_text("")
    assert_allclose(restored.replace().readings, readings)


@pytest.mark.parametrize(
    ("source", "shape", "keywords"),
    [
        (PATTERNS, (), {"blur": 0.5}),
        (PATTERNS, (2,), {"channels": True}),
        (sp.rotating(16, 0.25), (2,), {}),
    ],
    ids=["blur", "channels", "video"],
)
def test_pickle_preserves_result_and_its_lazy_maps(source, shape, keywords, load_test_image):
    readings = sp.simulate(np.broadcast_to(load_test_image((16, 16)), (*shape, 16, 16)), source, 0.1)
    result = sp.Run(readings, source, **keywords).reconstruct("best" if "blur" in keywords else "fast")
    restored = copy_by_pickle(result)
    assert (str(restored), restored.record, restored.remarks) == (str(result), result.record, result.remarks)
    assert "_prepared_solver" not in vars(restored._solution.reconstructor)
    assert_array_equal(restored.image, result.image)
    assert_allclose(restored.error, result.error, rtol=1e-3)


def test_pickle_preserves_corrected_result(load_test_image):
    readings = sp.simulate(load_test_image((16, 16)), PATTERNS, 0.1) * (
        1 + 0.05 * np.sin(0.7 * np.arange(len(PATTERNS)))
    )
    result = sp.Run(readings, PATTERNS).reconstruct("wiener")
    assert "Corrected" in result.remarks[0]
    assert copy_by_pickle(result).remarks == result.remarks


def test_unpickled_result_rejects_changed_model():
    restored = copy_by_pickle(sp.Run(PATTERNS.forward(np.tri(16)), PATTERNS).reconstruct("fast", 0))
    restored._solution.reconstructor._network_identity = {"file": "default.onnx", "sha256": "0"}
    with pytest.raises(sp.InputError, match="has changed"):
        _ = restored.error
