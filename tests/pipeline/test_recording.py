"""Incremental recording to a run file."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.pipeline.recording import Recording

PATTERNS = sp.hadamard(16, 0.6, coding="pairs")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_recording_is_readable_after_sigkill(load_test_image, tmp_path):
    np.save(tmp_path / "y.npy", readings := sp.simulate(load_test_image((16, 16)), PATTERNS, 0.01))
    program = """
import os, numpy as np, singlepixel as sp
from singlepixel.pipeline.recording import Recording
recording = Recording("run.h5", sp.hadamard(16, 0.6, coding="pairs"), max_count=308)
for value in np.load("y.npy")[:201]:
    recording.append(value)
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == -signal.SIGKILL
    run = sp.load_run(tmp_path / "run.h5")
    assert_array_equal(run.values, readings[:201])
    assert compute_psnr(run.reconstruct().image, load_test_image((16, 16))) > 24
    with pytest.raises(sp.InputError, match="never overwritten"):
        Recording(tmp_path / "run.h5", PATTERNS, max_count=10)


def test_recording_stores_channels_and_deletes_empty_file(rng, tmp_path):
    values = rng.random((3, 50))
    with Recording(tmp_path / "run.h5", PATTERNS, max_count=60, channels=[450, 550.5, 650]) as recording:
        recording.append(values[:, :7])
        recording.append(values[:, 7:])
    loaded = sp.load_run(tmp_path / "run.h5")
    assert_array_equal(loaded.values, values)
    assert loaded.names == ["450", "550.5", "650"]
    Recording(tmp_path / "none.h5", PATTERNS, max_count=60).close()
    assert not (tmp_path / "none.h5").exists()
