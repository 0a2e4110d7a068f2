from pathlib import Path

import pytest

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr


@pytest.mark.parametrize("patterns", [sp.hadamard(32), sp.hadamard(32, coding="signed"), sp.fourier(32)], ids=repr)
def test_acquire_until_stops_at_target_psnr(patterns, load_test_image):
    result = sp.acquire(patterns, "sim", "sim", until=26).reconstruct(check=False)
    assert len(result.measurements.patterns) < len(patterns) / 2
    assert 26 <= result.expected_psnr < 28
    assert compute_psnr(result.image, load_test_image()) > 24


def test_acquire_until_reports_stop_reason_and_rejects_unsupported_runs(run_cli):
    run_cli("patterns hadamard --size 16 --rate 0.5 -o p.npz")
    run_cli("patterns raster --size 16 -o scan.npz")
    acquire = "acquire --display sim --detector sim"
    assert "Reached" in run_cli(f"{acquire} -p p.npz --until 15 -o a.h5")
    assert "ran out" in run_cli(f"{acquire} -p p.npz --until 60 --repeats 2 -o b.h5")
    assert "coarse to fine" in run_cli(f"{acquire} -p scan.npz --until 20 -o c.h5", fails=True)
    with pytest.raises(sp.InputError, match="coarse to fine"):
        sp.acquire(sp.hadamard(32, order="natural"), "sim", "sim", until=20)
    assert "no video" in run_cli(f"{acquire} -p p.npz --until 20 --video -o c.h5", fails=True)
    assert not Path("c.h5").exists()
