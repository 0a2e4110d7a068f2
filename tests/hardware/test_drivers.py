"""The drivers with the makers' real libraries, over fakes at their lowest layer."""

import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp

for library in ("ALP4", "hid", "nidaqmx", "seabreeze"):
    pytest.importorskip(library)

from singlepixel.hardware.base import DeviceConfig  # noqa: E402
from singlepixel.hardware.displays.dlpc900 import Dlpc900  # noqa: E402
from singlepixel.hardware.displays.dlpc900_image import encode_image  # noqa: E402
from tests.fakes import dlpc900, seabreeze  # noqa: E402
from tests.fakes.alp import AlpLibrary, install_windows_registry  # noqa: E402
from tests.fakes.nidaq import DEFAULT, DIFFERENTIAL, RSE, FakeDaq  # noqa: E402
from tests.fakes.optics import FaultInjector, Optics  # noqa: E402

DAQ = "nidaq:Dev1/ai0"


@pytest.fixture
def optics(load_test_image):
    return Optics(load_test_image((8, 8)))


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    """Shorten the waits, since the fakes respond immediately."""
    monkeypatch.setattr("singlepixel.hardware.software_timed_acquisition._CALIBRATION_SECONDS", 0.01)
    monkeypatch.setattr("singlepixel.hardware.detectors.seabreeze._MAX_DISPLAY_DELAY", 0)


def compute_correlation(run, scene):
    return np.corrcoef(run.reconstruct("pinv").image.ravel(), scene.ravel())[0, 1]


@pytest.mark.parametrize(
    ("size", "patterns", "rate"),
    [
        ((1024, 768), sp.hadamard(8, coding="signed"), None),
        ((1920, 1080), sp.hadamard(8), 20_000),
        ((320, 200), sp.fourier(8), 4000),
    ],
)
def test_acquire_alp_and_daq_over_several_sequences(optics, monkeypatch, size, patterns, rate):
    alp, daq = AlpLibrary(optics, monkeypatch, size), FakeDaq(optics, monkeypatch)
    run = sp.acquire(patterns, "alp", DAQ, pattern_rate=rate)
    assert len(run.values) > alp.memory == max(optics.sequence_lengths)
    assert_allclose(run.reconstruct("pinv").image * 64 / daq.gain, optics.scene, atol=0.05)
    assert run.keywords["dark"] == pytest.approx(0.2, abs=1e-3)
    assert (optics.light, alp.is_allocated, daq.is_open) == (0, False, False)


def test_acquire_dlpc900_and_daq_over_several_sequences(load_test_image, monkeypatch):
    optics = Optics(load_test_image((16, 16)))
    controller, _ = dlpc900.FakeController(optics, monkeypatch), FakeDaq(optics, monkeypatch)
    run = sp.acquire(sp.hadamard(16, coding="pairs"), "dlpc900", DAQ, pattern_rate=4000)
    assert optics.sequence_lengths[-4:-2] == [400, 112]
    assert compute_correlation(run, optics.scene) > 0.999
    assert (optics.light, controller.is_idle, controller.is_open) == (0, True, False)


def test_acquire_dlpc900_without_idle_mode_keeps_dark_frame(optics, monkeypatch):
    controller = dlpc900.FakeController(optics, monkeypatch, has_idle_mode=False)
    sp.acquire(sp.hadamard(8, count=2), "dlpc900", "none")
    assert (optics.light, controller.is_running, controller.is_open) == (0, True, False)


def test_encode_image_incompressible_is_sent_uncompressed(rng):
    image = rng.integers(0, 2**24, (6, 8), np.uint32)
    assert len(encode_image(image)) == 48 + 3 * image.size
    assert_array_equal(dlpc900.decode_image(encode_image(image)) @ [65536, 256, 1], image)


@pytest.mark.parametrize("subdirectory", ["ALP-4.3 API", "ALP-4.3 high-speed API"])
@pytest.mark.parametrize("spec", ["alp", "alp:4.3", "alp:{root}", "alp:4.3:{root}/{subdirectory}/x64"])
def test_acquire_alp_finds_library_on_windows(optics, monkeypatch, tmp_path, subdirectory, spec):
    (tmp_path / subdirectory / "x64").mkdir(parents=True)
    AlpLibrary(optics, monkeypatch, (64, 48), library_path=tmp_path / subdirectory / "x64" / "alp4395.dll")
    install_windows_registry(monkeypatch, {} if "root" in spec else {r"SOFTWARE\ViALUX\ALP-4.3": tmp_path})
    display = spec.format(root=tmp_path, subdirectory=subdirectory)
    sp.acquire(sp.hadamard(8, count=2), display, "none")
    assert optics.sequence_lengths == [2, 1]


@pytest.mark.parametrize(
    ("is_installed", "spec", "message"),
    [
        (True, "alp", r"ALP-4\.3 high-speed API; .*ALP-4\.3 API; .*alp:4\.3:DIRECTORY"),
        (False, "alp", "the registry key"),
        (False, "alp:3.0", "version must be one of"),
        (False, r"alp:C:\absent", r"C:\\absent is neither"),
    ],
)
def test_acquire_alp_lists_paths_tried_on_windows(optics, monkeypatch, tmp_path, is_installed, spec, message):
    AlpLibrary(optics, monkeypatch)
    install_windows_registry(monkeypatch, {r"SOFTWARE\ViALUX\ALP-4.3": tmp_path} if is_installed else {})
    with pytest.raises(sp.InputError, match=message):
        sp.acquire(sp.hadamard(8), spec, "none")


@pytest.mark.parametrize(
    ("is_simultaneous", "options", "mode", "sample_rate"),
    [
        (False, {"pattern_rate": 4000}, RSE, 50e3),
        (False, {"pattern_rate": 10_000}, RSE, 70e3),
        (True, {"pattern_rate": 4000}, DEFAULT, 125e3),
        (True, {"terminals": "diff"}, DIFFERENTIAL, 50e3),
    ],
)
def test_acquire_daq_terminal_mode_and_settling(
    optics, monkeypatch, caplog, is_simultaneous, options, mode, sample_rate
):
    AlpLibrary(optics, monkeypatch, (64, 48))
    daq = FakeDaq(optics, monkeypatch, is_simultaneous=is_simultaneous)
    assert compute_correlation(sp.acquire(sp.hadamard(8), "alp", DAQ, **options), optics.scene) > 0.99
    assert daq.terminal_modes == [mode, mode]
    assert daq.rate == pytest.approx(sample_rate, rel=0.01)
    assert ("microseconds to settle" in caplog.text) == (sample_rate == 70e3)


def test_acquire_spectrometer_clears_onboard_buffer(optics, monkeypatch):
    AlpLibrary(optics, monkeypatch, (64, 48))
    spectrometer = seabreeze.FakeBufferedSpectrometer(optics, monkeypatch)
    cube = sp.acquire(sp.hadamard(8), "alp", "seabreeze").reconstruct("pinv").image
    expected = seabreeze.LAMP[:, None, None] * optics.scene
    assert_allclose(cube * 64 / (spectrometer.brightness * spectrometer.exposure), expected, atol=0.03)


def test_acquire_dlp9000_uploads_half_per_controller(optics, monkeypatch):
    dlpc900.FakeController(optics, monkeypatch, model=2)
    patterns, played = sp.hadamard(8, count=6), []
    sp.acquire(patterns, "dlpc900", "none", progress=lambda done, total: played.append(optics.sequence))
    assert_allclose(played[-1][0], patterns.forward(optics.scene) / 64, rtol=1e-5, atol=1e-8)


def test_acquire_interrupted_usb_message_darkens_dlpc900(optics, monkeypatch):
    controller, interruptions = dlpc900.FakeController(optics, monkeypatch), [KeyboardInterrupt()]

    def write_report(report):
        written = dlpc900.FakeController.write(controller, report)
        if controller.message and interruptions:
            raise interruptions.pop()
        return written

    controller.write = write_report
    with pytest.raises(KeyboardInterrupt):
        sp.acquire(sp.hadamard(8, count=4), "dlpc900", "none")
    assert (optics.light, controller.is_open) == (0, False)


def test_load_sequence_table_entry_matches_guide(optics, monkeypatch):
    controller = dlpc900.FakeController(optics, monkeypatch)
    Dlpc900("", DeviceConfig(shape=(8, 8))).load_sequence([np.ones((8, 8))] * 2, 505e-6)
    entries = [message[2:].hex(" ") for message in controller.received if message[:2] == b"\x34\x1a"]
    assert entries[1] == "01 00 7b 01 00 71 7e 00 00 00 00 08"


@given(arrays(np.uint32, (4, 5), elements=st.sampled_from([0, 1, 0x8000, 0xFF0102])), st.integers(1, 200))
def test_encode_image_round_trip(small, side):
    image = np.kron(small, np.ones((2, side), np.uint32))
    assert_array_equal(dlpc900.decode_image(encode_image(image)) @ [65536, 256, 1], image)


def test_acquire_spectrometer_auto_exposure_gives_cube(optics, monkeypatch, tmp_path):
    AlpLibrary(optics, monkeypatch, (64, 48))
    spectrometer = seabreeze.FakeSpectrometer(optics, monkeypatch)
    sp.acquire(sp.hadamard(8), "alp", "seabreeze", tmp_path / "run.h5")
    run = sp.load_run(tmp_path / "run.h5")
    assert 0.5 < run.values.max() / seabreeze.MAX_COUNTS < 0.9
    assert_allclose(np.array(run.keywords["wavelengths"]), seabreeze.WAVELENGTHS, rtol=1e-5, atol=1e-8)
    cube = run.reconstruct("pinv").image * 64 / (spectrometer.brightness * spectrometer.exposure)
    assert_allclose(cube, seabreeze.LAMP[:, None, None] * optics.scene, atol=0.03)
    assert not spectrometer.is_open


def test_acquire_daq_without_sync(optics, monkeypatch):
    FakeDaq(optics, monkeypatch)

    def show_mask(mask):
        optics.light = np.mean(mask * optics.scene)

    assert compute_correlation(sp.acquire(sp.hadamard(8), show_mask, DAQ, exposure=0.002), optics.scene) > 0.99


@pytest.mark.parametrize("kind", ["reject", "hang", "disconnect"])
@pytest.mark.parametrize("device", ["ALP", "DLPC900", "NI DAQ", "spectrometer"])
def test_acquire_device_failure_names_device_and_keeps_values(optics, monkeypatch, tmp_path, device, kind):
    fault = FaultInjector(kind, after=10**9)
    faults = {device: fault}
    if device == "DLPC900":
        monkeypatch.setattr(Dlpc900, "capacity", 24)
        dmd = dlpc900.FakeController(optics, monkeypatch, fault=fault)
    else:
        dmd = AlpLibrary(optics, monkeypatch, (64, 48), 24, faults.get("ALP"))
    if device == "spectrometer":
        detector = seabreeze.FakeSpectrometer(optics, monkeypatch, fault=fault)
    else:
        detector = FakeDaq(optics, monkeypatch, fault=faults.get("NI DAQ"))

    def schedule_fault(done, total):
        if done == 24:
            fault.remaining = 0
            monkeypatch.setattr("singlepixel.hardware.watchdog.TIMEOUT_SECONDS", 0.7 if kind == "hang" else 5)

    names = ("dlpc900" if device == "DLPC900" else "alp", "seabreeze" if device == "spectrometer" else DAQ)
    with pytest.raises(sp.InputError, match=f"the {device} "):
        sp.acquire(sp.hadamard(8), *names, tmp_path / "run.h5", progress=schedule_fault)
    assert sp.load_run(tmp_path / "run.h5").values.shape[-1] == 24
    if device in ("ALP", "DLPC900"):
        assert not detector.is_open and not vars(dmd).get("is_open")
    else:
        assert (optics.light, dmd.is_allocated) == (0, False)
    for fake in (dmd, detector):
        if "unblock" in vars(fake):
            fake.unblock.set()


@pytest.mark.parametrize(
    ("daq", "options", "message"),
    [
        ({"gain": 0}, {}, "does not respond to the display"),
        ({"gain": 30}, {}, "saturates"),
        ({}, {"sync": "Dev1/ai5"}, "no sync pulse"),
        ({"fault": FaultInjector("drop pulse", 3)}, {}, "23 pulses for 24 frames"),
        ({}, {"pattern_rate": 22_000}, "lower `pattern_rate=` to 20833"),
        ({}, {"detector": "nidaq:Dev2/ai0"}, "identifier is invalid"),
        ({}, {"volts": 20}, "DAQmx_AI_Max; Requested Value: 20; Maximum Value: 10.0; Status Code: -200077"),
        ({}, {"terminals": "floating"}, "`terminals=` must be one of rse"),
        ({}, {"detector": "nidaq"}, "as in nidaq:Dev1/ai0"),
    ],
)
def test_acquire_wrong_wiring_writes_no_file(optics, monkeypatch, tmp_path, daq, options, message):
    alp, card = AlpLibrary(optics, monkeypatch, (64, 48)), FakeDaq(optics, monkeypatch, **daq)
    with pytest.raises(sp.InputError, match=message):
        sp.acquire(sp.hadamard(8), "alp", output=tmp_path / "run.h5", **{"detector": DAQ} | options)
    assert not (list(tmp_path.iterdir()) or alp.is_allocated or card.is_open)


def test_acquire_command_dmd_example(load_test_image, monkeypatch, run_cli):
    optics = Optics(load_test_image((16, 16)))
    AlpLibrary(optics, monkeypatch, (320, 200), 100), FakeDaq(optics, monkeypatch)
    run_cli("patterns hadamard --size 16 --rate 1 --coding pairs -o p.npz")
    assert "512 values" in run_cli(f"acquire -p p.npz --display alp --detector {DAQ} --pattern-rate 4000 -o run.h5")
    run_cli("reconstruct run.h5 -o image.npy")
    assert np.corrcoef(np.load(Path("image.npy")).ravel(), optics.scene.ravel())[0, 1] > 0.995


def test_acquire_names_missing_dependency(monkeypatch):
    from nidaqmx.errors import DaqNotFoundError

    def create_failing_stub(error):
        def raise_error(*_, **__):
            raise error

        return raise_error

    monkeypatch.setattr("ALP4.ALP4", create_failing_stub(OSError("no such file")))
    monkeypatch.setattr("nidaqmx.utils._select_interpreter", create_failing_stub(DaqNotFoundError("Could not find it")))
    monkeypatch.setattr("hid.enumerate", lambda *_: [])
    monkeypatch.setitem(sys.modules, "pygame", None)
    for display, detector, message in [
        ("alp", "sim", "install ViALUX"),
        ("dlpc900", "sim", "no DLPC900 was found"),
        ("sim", DAQ, "install NI-DAQmx"),
        ("screen", "sim", r"pip install .*\[hardware\]"),
        ("beamer", "sim", "choose from screen"),
    ]:
        with pytest.raises(sp.InputError, match=message):
            sp.acquire(sp.hadamard(8), display, detector)
