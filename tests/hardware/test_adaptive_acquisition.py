"""`acquire` with an adaptive sampler."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from tests.fakes.optics import Optics
from tests.fakes.windows import lock_file


@pytest.fixture(autouse=True)
def _short_calibration(monkeypatch, tmp_path):
    monkeypatch.setattr("singlepixel.hardware.software_timed_acquisition._CALIBRATION_SECONDS", 0.001)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def scene(load_test_image):
    return load_test_image((16, 16))


def create_devices(scene, gains=1.0):
    shown = []
    return {"display": shown.append, "detector": lambda: 3 + np.multiply(gains, np.sum(shown[-1] * scene))}


@pytest.mark.parametrize(
    ("coding", "gains", "repeats"), [("binary", -2.0, 2), ("pairs", [1.0, 0.5], 1), ("signed", 1.0, 1)]
)
def test_acquire_stores_shown_masks(scene, coding, gains, repeats):
    sampler = sp.adaptive(16, count=40, coding=coding, batch_count=2)
    run = sp.acquire(sampler, output="run.h5", repeats=repeats, **create_devices(scene, gains))
    loaded = sp.load_run("run.h5")
    light = np.tile([np.sum(mask * scene) for mask in loaded.playlist.iter_frame_masks(loaded.patterns)], repeats)
    assert_allclose(loaded.values, 3 + np.multiply.outer(gains, light), rtol=1e-6)
    assert_array_equal(loaded.values, run.values)
    assert sampler.run is run
    assert (loaded.patterns.family, loaded.notes["acquisition status"]) == ("adaptive", "completed")
    assert np.corrcoef(loaded.reconstruct("wiener").image.reshape(-1, 256)[0], scene.ravel())[0, 1] > 0.8


def test_acquire_interrupted_within_batch_reconstructs(scene):
    def raise_interrupt(count, total):
        if count == 50:
            shutil.copy("run.h5", "killed.h5")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        sp.acquire(
            sp.adaptive(16, count=60, batch_count=3), output="run.h5", progress=raise_interrupt, **create_devices(scene)
        )
    for run in (caught.value.run, sp.load_run("run.h5"), sp.load_run("killed.h5")):
        assert_allclose(run.values, 3 + run.patterns.forward(scene)[:50], rtol=1e-6)
        assert np.corrcoef(run.reconstruct("wiener", check=False).image.ravel(), scene.ravel())[0, 1] > 0.8


def test_acquire_until_stops_sampler_early(scene):
    run = sp.acquire(sp.adaptive(16, 0.5, batch_count=2), until=10, **create_devices(scene))
    assert 64 <= len(run.values) < 80


def test_acquire_uploads_each_batch_to_dmd(scene, monkeypatch):
    for library in ("ALP4", "nidaqmx"):
        pytest.importorskip(library)
    from tests.fakes.alp import AlpLibrary
    from tests.fakes.nidaq import FakeDaq

    optics = Optics(scene)
    AlpLibrary(optics, monkeypatch, (320, 200)), FakeDaq(optics, monkeypatch)
    run = sp.acquire(sp.adaptive(16, count=40, batch_count=2), "alp", "nidaq:Dev1/ai0", pattern_rate=4000)
    assert np.corrcoef(run.values, run.patterns.forward(scene))[0, 1] > 0.999


@pytest.mark.parametrize(
    ("arguments", "message"), [({"detector": "none"}, "needs a detector"), ({"video": True}, "no video")]
)
def test_acquire_rejects_sampler_with_argument(arguments, message):
    with pytest.raises(sp.InputError, match=message):
        sp.acquire(sp.adaptive(8), **{"display": "sim", "detector": "sim"} | arguments)


def test_acquire_rejects_used_sampler():
    sampler = sp.adaptive(8, count=4, batch_count=1)
    sampler.add_readings(np.ones(4))
    with pytest.raises(sp.InputError, match="already has readings"):
        sp.acquire(sampler, "sim", "sim")


def test_acquire_command_with_adaptive(run_cli):
    run_cli("acquire --adaptive --size 8x12 --count 20 --coding pairs --display sim --detector sim -o a.h5")
    assert repr(sp.load_run("a.h5").patterns) == "<40 adaptive patterns of 8x12>"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "exactly one of --patterns and --adaptive"),
        ("--adaptive", "needs the image size"),
        ("--adaptive --size 8 --count 5 --batch-count 6", "--batch-count 6.* more than the 5 masks"),
        ("-p p.npz --rate 0.1", "--rate applies only to --adaptive"),
    ],
)
def test_acquire_command_rejects_flags(run_cli, flags, message):
    assert re.search(message, run_cli(f"acquire {flags} --display sim --detector sim -o a.h5", fails=True))


@pytest.mark.parametrize("locked_until", [30, 50, 61])
def test_acquire_continues_while_run_file_is_open_elsewhere(scene, locked_until, monkeypatch, recwarn):
    def read_files(count, total):
        if count == 45:
            counts.extend(len(sp.load_run(path).values) for path in Path().glob("*.h5"))
        if count == locked_until:
            unlock_file()

    monkeypatch.setattr("singlepixel.io.rewritable_recorder._RENAME_TIMEOUT_SECONDS", 0)
    sampler, unlock_file, counts = sp.adaptive(16, count=60, batch_count=3), lock_file("run.h5", monkeypatch), []
    run = sp.acquire(sampler, output="run.h5", progress=read_files, **create_devices(scene))
    loaded, is_locked = sp.load_run(run.sources[0]), locked_until > 60
    assert_allclose(loaded.values, 3 + loaded.patterns.forward(scene), rtol=1e-6)
    assert (len(loaded.values), loaded.notes["acquisition status"], max(counts)) == (60, "completed", 45)
    assert set(Path().iterdir()) == {Path("run.h5"), *run.sources}
    assert (run.sources != [Path("run.h5")]) == is_locked
    assert any(f"The whole run is in {run.sources[0]}" in str(item.message) for item in recwarn) == is_locked
