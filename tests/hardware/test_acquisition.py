"""`acquire` with plain functions, the simulated devices and a board on a pseudo-terminal."""

import collections
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp
from singlepixel.hardware.camera import open_camera

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs signals or a pseudo-terminal")
HADAMARD = sp.hadamard(8)
GAUSSIAN = sp.custom(np.random.default_rng(0).normal(0, 3, (120, 8, 8)))


class FakeCamera:
    """A display and a detector with a dark level, whose light is delayed by seconds, by reads or by frames."""

    def __init__(self, scene, seconds=0.0, reads=0, frames=0, curve=lambda x: x, detector=lambda light: 3 + light):
        self.scene, self.delay_seconds, self.curve, self.detector = scene, seconds, curve, detector
        zero = 0 * scene.sum(axis=(-2, -1))
        self.light_history, self.masks = [(0, zero)], []
        self.read_queue, self.frame_queue = (collections.deque([zero] * count) for count in (reads, frames))

    def show_mask(self, mask):
        assert mask.min() >= 0 and mask.max() <= 1
        self.masks.append(mask)
        self.frame_queue.append((self.curve(mask) * self.scene).sum(axis=(-2, -1)))
        self.light_history.append((time.perf_counter() + self.delay_seconds, self.frame_queue.popleft()))

    def read_sample(self):
        now = time.perf_counter()
        self.read_queue.append(next(light for arrival, light in reversed(self.light_history) if arrival <= now))
        return self.detector(self.read_queue.popleft())

    def acquire(self, patterns=HADAMARD, **options):
        return sp.acquire(patterns, self.show_mask, self.read_sample, **options)


@pytest.fixture
def scene(load_test_image):
    return load_test_image((8, 8))


@pytest.fixture(autouse=True)
def _short_calibration(request, monkeypatch):
    """Average few values for each level, unless the test adds noise."""
    if "rng" not in request.fixturenames:
        monkeypatch.setattr("singlepixel.hardware.software_timed_acquisition._MAX_CALIBRATION_VALUES", 8)


def reconstruct_pinv(run):
    return run.reconstruct("pinv").image


@pytest.mark.parametrize(
    "patterns",
    [
        HADAMARD,
        sp.hadamard(8, coding="signed"),
        sp.hadamard(8, coding="pairs"),
        sp.fourier(8),
        sp.haar(8),
        GAUSSIAN,
        sp.block(8, masks=np.random.default_rng(0).normal(size=(20, 4, 4))),
    ],
    ids=repr,
)
def test_acquire_recovers_scene_for_each_family(scene, patterns):
    fake = FakeCamera(scene)
    run = fake.acquire(patterns)
    assert_allclose(reconstruct_pinv(run), scene, atol=1e-3)
    assert "gamma" not in run.keywords and not fake.masks[-1].any()


@pytest.mark.parametrize("delay", [{"seconds": 0.005}, {"reads": 1}, {"reads": 6}, {"frames": 1}], ids=str)
def test_acquire_waits_for_delayed_light(scene, delay):
    assert_allclose(reconstruct_pinv(FakeCamera(scene, **delay).acquire()), scene, atol=1e-3)


@pytest.mark.parametrize("gain", [1e-9, 1, 1e6])
def test_acquire_point_source_at_any_gain(gain):
    for index in np.random.default_rng(0).choice(64, 3):
        point = 1.0 * (np.arange(64) == index).reshape(8, 8)
        run = FakeCamera(point, detector=lambda light: 3 + gain * light).acquire()
        assert_allclose(reconstruct_pinv(run) / gain, point, atol=1e-3)


def test_acquire_inverting_amplifier(scene):
    assert_allclose(reconstruct_pinv(FakeCamera(scene, detector=lambda light: 5 - light).acquire()), scene, atol=1e-3)


@pytest.mark.parametrize("patterns", [sp.fourier(8, steps=3), GAUSSIAN], ids=repr)
def test_acquire_measures_power_law_gamma(scene, patterns):
    run = FakeCamera(scene, curve=lambda mask: mask**2.2).acquire(patterns)
    assert np.ndim(run.keywords["gamma"]) == 0
    assert run.keywords["gamma"] == pytest.approx(2.2, abs=1e-3)
    assert_allclose(reconstruct_pinv(run), scene, atol=0.02)


@pytest.mark.parametrize("patterns", [sp.fourier(8, steps=3), GAUSSIAN], ids=repr)
def test_acquire_measures_tabulated_gamma(scene, patterns):
    run = FakeCamera(scene, curve=lambda mask: np.sin(np.pi * mask / 2) ** 2).acquire(patterns)
    levels, light = np.transpose(run.keywords["gamma"])
    assert_allclose(levels, np.linspace(0, 1, 33), atol=1 / 255)
    assert_allclose(light, np.sin(np.pi * levels / 2) ** 2, atol=1e-6)
    assert_allclose(reconstruct_pinv(run), scene, atol=0.02)


def test_acquire_channels_with_repeats_and_normalise(scene, rng):
    channels = np.stack([scene, scene.T, 1 - scene])
    fake = FakeCamera(channels, detector=lambda light: np.arange(3) + light + rng.normal(0, 0.01, 3))
    run = fake.acquire(repeats=3, normalise=True)
    assert run.values.shape == (3, 192)
    assert_allclose(reconstruct_pinv(run), channels / channels.mean(axis=(1, 2), keepdims=True), atol=0.1)


@pytest.mark.parametrize("coding", ["binary", "signed"])
def test_acquire_schedule_gives_video(load_test_image, coding):
    scene, schedule = load_test_image((16, 16)), sp.rotating(16, 0.4, coding=coding)
    expected = sp.Run(schedule.forward(np.stack([scene] * 8)), schedule)
    runs = (FakeCamera(scene).acquire(schedule, repeats=2), expected)
    assert_allclose(*(run.reconstruct("wiener", noise=0).image for run in runs), atol=1e-3)


def test_acquire_export_directory_in_display_order(scene, tmp_path):
    sp.export(HADAMARD, tmp_path / "dmd", "32x32", shuffle=1, calibration=True)
    run = FakeCamera(scene).acquire(tmp_path / "dmd")
    assert len(run.values) == 66
    assert_allclose(reconstruct_pinv(run), scene, atol=1e-3)


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("fraction", [0.3, 0.9, 0.96])
def test_acquire_rejects_saturation_before_run(load_test_image, rng, tmp_path, fraction, noise):
    scene = load_test_image((16, 16))
    fake = FakeCamera(scene, detector=lambda light: min(light + rng.normal(0, noise), fraction * scene.sum()))
    with pytest.raises(sp.InputError, match="saturates"):
        fake.acquire(sp.hadamard(16), output=tmp_path / "run.h5")
    assert not list(tmp_path.iterdir()) and not fake.masks[-1].any()


def test_acquire_allows_saturation_above_pattern_range(load_test_image):
    scene, masks = load_test_image((16, 16)), sp.bernoulli(16, 1.0)

    def acquire_clipped(fraction):
        return FakeCamera(scene, detector=lambda light: min(light, fraction * scene.sum())).acquire(masks)

    assert_allclose(acquire_clipped(0.75).values, masks.forward(scene), rtol=1e-5, atol=1e-8)
    with pytest.raises(sp.InputError, match="saturates"):
        acquire_clipped(0.52)


def test_acquire_rejects_unresponsive_detector(scene, rng, monkeypatch):
    monkeypatch.setattr("singlepixel.hardware.software_timed_acquisition._FLASH_TRIALS", ((0, 1), (0.02, 1), (0, 2)))
    for read in (lambda: 1023, rng.normal, time.perf_counter):
        with pytest.raises(sp.InputError, match="does not respond to the display"):
            sp.acquire(HADAMARD, lambda mask: None, read)


@pytest.mark.parametrize("value", [None, "512", np.nan, [], np.ones((2, 2))], ids=str)
def test_acquire_rejects_invalid_sample(value):
    with pytest.raises(sp.InputError, match="must return a finite real number"):
        sp.acquire(HADAMARD, "sim", lambda: value)


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_acquire_interrupted_keeps_partial_run(scene, tmp_path, error):
    def raise_error(done, total):
        if done == 40:
            raise error

    fake = FakeCamera(scene)
    with pytest.raises(error) as raised:
        fake.acquire(output=tmp_path / "run.h5", repeats=2, progress=raise_error)
    for run in (raised.value.run, sp.load_run(tmp_path / "run.h5")):
        outcome = "was interrupted" if error is KeyboardInterrupt else "failed"
        assert f"{outcome} after 40 of 64 values" in run.reconstruct("pinv").remarks[0]
        assert_allclose(
            reconstruct_pinv(run), sp.reconstruct(HADAMARD.forward(scene)[:40], HADAMARD.first(40), "pinv"), atol=0.02
        )
    assert not fake.masks[-1].any()


def test_acquire_detects_lamp_failure(scene, tmp_path):
    fake = FakeCamera(scene.copy())
    with pytest.raises(sp.InputError, match="less than half the light") as raised:
        fake.acquire(output=tmp_path / "run.h5", progress=lambda done, total: done == 30 and fake.scene.fill(0))
    for run in (raised.value.run, sp.load_run(tmp_path / "run.h5")):
        assert "failed after 64 values: the detector now receives less" in run.reconstruct("pinv", 0).remarks[0]


def test_acquire_completed_or_stopped_by_until_has_no_remark(scene, tmp_path):
    FakeCamera(scene).acquire(output=tmp_path / "run.h5", until=lambda run: len(run.values) >= 20)
    run = sp.load_run(tmp_path / "run.h5")
    assert (run.notes["acquisition status"], run.reconstruct("pinv").remarks) == ("completed", [])


def test_acquire_schedule_interrupted_in_first_frame(scene):
    def interrupt_run(done, total):
        if done == 21:
            raise KeyboardInterrupt

    schedule = sp.rotating(8, 0.5)
    with pytest.raises(KeyboardInterrupt) as raised:
        FakeCamera(scene).acquire(schedule, progress=interrupt_run)
    shown = schedule.sets[0].first(21)
    result = raised.value.run.reconstruct("wiener", 0)
    assert_allclose(result.image, [sp.reconstruct(shown.forward(scene), shown, "wiener", 0)], atol=1e-3)
    assert "interrupted after 21 of" in result.remarks[0]


def test_acquire_blocked_read_times_out(scene):
    fake, unblock, done_counts = FakeCamera(scene), threading.Event(), [0]

    def read_sample():
        return unblock.wait(60) if done_counts[-1] == 10 else fake.read_sample()

    with pytest.raises(sp.InputError, match=r"read\(\) did not respond within 1 s") as raised:
        sp.acquire(HADAMARD, fake.show_mask, read_sample, timeout=1, progress=lambda done, _: done_counts.append(done))
    unblock.set()
    assert len(raised.value.run.values) == 10 and not fake.masks[-1].any()


@pytest.mark.parametrize("timeout", [None, np.inf])
def test_acquire_calls_read_in_one_thread(scene, timeout):
    threads = set()
    fake = FakeCamera(scene, detector=lambda light: threads.add(threading.current_thread()) or light)
    fake.acquire(timeout=timeout)
    assert len(threads) == 1
    assert (threading.current_thread() in threads) == (timeout == np.inf)


def test_acquire_until_predicate_and_endless_iter_values(scene):
    assert 20 <= len(FakeCamera(scene).acquire(until=lambda run: len(run.values) >= 20).values) <= 23
    fake = FakeCamera(scene)
    with open_camera(HADAMARD, fake.show_mask, fake.read_sample) as camera:
        values = np.concat([chunk for chunk, _ in zip(camera.iter_values(), range(200), strict=False)])
    assert_allclose(values, 3 + np.resize(HADAMARD.forward(scene), 200), rtol=1e-5, atol=1e-8)
    assert not fake.masks[-1].any()


def test_acquire_command_end_to_end(run_cli, load_test_image):
    run_cli("patterns hadamard --size 32 --rate 0.5 -o p.npz")
    acquire = "acquire -p p.npz --display sim --detector sim"
    assert "Wrote 512 values" in run_cli(f"{acquire} -o run.h5")
    original_bytes = Path("run.h5").read_bytes()
    assert (
        "never overwritten" in run_cli(f"{acquire} -o run.h5", fails=True)
        and Path("run.h5").read_bytes() == original_bytes
    )
    assert "--exposure" in run_cli(f"{acquire} --exposure -1 -o other.h5", fails=True)
    run_cli("reconstruct run.h5 -o image.npy")
    assert np.abs(np.load("image.npy") - load_test_image()).mean() < 0.03
    run_cli("acquire --sketch")
    assert "Serial.println" in Path("photodiode/photodiode.ino").read_text()


def test_acquire_without_detector_writes_display_sequence(scene, tmp_path):
    fake = FakeCamera(scene)
    sp.acquire(sp.hadamard(8, coding="signed"), fake.show_mask, "none", tmp_path / "shown.h5", pattern_rate=5000)
    np.savetxt(tmp_path / "scope.txt", [light for _, light in fake.light_history[2:-1]])
    assert_allclose(reconstruct_pinv(sp.load_run(tmp_path / "scope.txt", tmp_path / "shown.h5")), scene, atol=1e-3)


@requires_posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_acquire_command_signal_leaves_valid_run(tmp_path, name):
    sp.hadamard(32).save(tmp_path / "p.npz")
    command = "-m singlepixel acquire -p p.npz --display sim --detector sim --pattern-rate 100 -o run.h5"
    with subprocess.Popen(
        [sys.executable, *command.split()],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # which a background job would ignore
    ) as child:
        assert "s left" in child.stderr.readline()
        child.send_signal(getattr(signal, name))
        stderr = child.stderr.read()
    run = sp.load_run(tmp_path / "run.h5")
    assert child.returncode and 100 <= len(run.values) < 1024 and reconstruct_pinv(run).shape == (32, 32)
    assert run.notes["acquisition status"] == ("unfinished" if name == "SIGKILL" else "interrupted")
    assert name == "SIGKILL" or (f"Wrote {len(run.values)} values" in stderr and "Traceback" not in stderr)


@requires_posix
def test_acquire_serial_with_malformed_lines_and_disconnect(scene, tmp_path):
    pytest.importorskip("serial")
    from tests.fakes.board import FakeBoard

    fake, count, done = FakeCamera(scene), iter(range(10**9)), []

    def format_line():
        if 40 in done:
            return None
        index = next(count)
        return (
            b"Ready\r\n" if index == 0 else b"ERR\r\n" if index % 50 == 0 else b"light: %.4f V\r\n" % fake.read_sample()
        )

    with FakeBoard(format_line) as board, pytest.raises(sp.InputError, match="disconnected") as raised:
        sp.acquire(
            HADAMARD, fake.show_mask, f"serial:{board.port}:9600", exposure=0.001, progress=lambda n, _: done.append(n)
        )
    assert_allclose(raised.value.run.values[:40], 3 + HADAMARD.forward(scene)[:40], atol=1e-3)


@requires_posix
def test_acquire_serial_discards_backlog_after_host_pause(scene):
    pytest.importorskip("serial")
    from tests.fakes.board import FakeBoard

    fake, patterns = FakeCamera(scene), HADAMARD.first(6)

    def send_backlog(done, total):
        """Queue more lines than the operating system buffers, as during a long pause."""
        board.write_backlog(b"%.4f\r\n" % fake.read_sample() * 2000)

    with FakeBoard(lambda: b"%.4f\r\n" % fake.read_sample()) as board:
        run = sp.acquire(patterns, fake.show_mask, f"serial:{board.port}", exposure=0.005, progress=send_backlog)
    assert_allclose(run.values, 3 + patterns.forward(scene), atol=1e-3)


@requires_posix
def test_acquire_serial_reports_silent_garbled_or_absent_board(monkeypatch, tmp_path):
    pytest.importorskip("serial")
    from tests.fakes.board import FakeBoard

    monkeypatch.setattr("singlepixel.hardware.watchdog.TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr("singlepixel.hardware.detectors.serial._RESTART_SECONDS", 0)
    for text, message in [(b"", "printed nothing"), (b"\xf8\x80\x00", "baud")]:
        with FakeBoard(lambda text=text: text) as board, pytest.raises(sp.InputError, match=message):
            sp.acquire(HADAMARD, "sim", f"serial:{board.port}")
    with pytest.raises(sp.InputError, match="Available ports"):
        sp.acquire(HADAMARD, "sim", f"serial:{tmp_path / 'absent'}")
