"""A column or a variable that could be the signal is never skipped, and the order of the rows is respected."""

import json

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_array_equal

import singlepixel as sp
from tests.io.readings_cases import VALUES, format_csv, format_lines

PATTERNS = sp.hadamard(16, count=128)
TIME = np.arange(128) / 1000
NOISE = np.random.default_rng(0).random((4, 128)).round(6)
SIGNALS = {
    "saturated": np.full(128, 10.0),
    "horizontal ramp": np.tile(np.linspace(0.1, 1, 32), 4),
    "vertical ramp": np.linspace(0.1, 1, 16).repeat(8),
}


@pytest.mark.parametrize("signal", SIGNALS.values(), ids=SIGNALS)
@pytest.mark.parametrize(
    "header", [["time", "photodiode", "monitor"], ["t", "I (µA)", "B"], ["t", "sample", "reference"], []]
)
def test_read_lists_constant_or_rising_signal(signal, header, write_text):
    path = write_text(format_csv(header, *zip(TIME, signal, NOISE[0], strict=True)))
    with pytest.raises(sp.InputError, match=r"could be the readings: 1.*, 2.*`column=`"):
        sp.read(path, PATTERNS)
    assert_array_equal(sp.read(path, PATTERNS, column="all"), [signal, NOISE[0]])
    assert_array_equal(sp.read(write_text(format_csv(header[:2], *zip(TIME, signal, strict=True)))), signal)


def test_read_skips_named_setting_and_lists_named_ramp(write_text):
    path = write_text(format_csv(["gain", "V"], *((10, value) for value in VALUES)))
    assert_array_equal(sp.read(path), VALUES)
    with pytest.raises(sp.InputError, match=r"0 \(photodiode\), 1 \(monitor\)"):
        sp.read(write_text(format_csv(["photodiode", "monitor"], *zip(0.1 + TIME, NOISE[0], strict=True))))


def test_load_run_keeps_dark_band(write_text):
    bands = NOISE * [[1], [0], [1], [1]]
    run = sp.load_run(write_text(format_csv("ABCD", *bands.T)), PATTERNS, column="all", wavelengths=(400, 700))
    assert_array_equal(run.values, bands)
    assert run.channel_axis.wavelengths.tolist() == [400, 500, 600, 700]


@pytest.mark.parametrize("index", [0, 1])
def test_read_keeps_every_stored_frame(index, tmp_path):
    for signal in SIGNALS.values():
        np.save(tmp_path / "a.npy", frames := np.insert(NOISE, index, signal, axis=0))
        assert_array_equal(sp.read(tmp_path / "a.npy", PATTERNS), frames)


def test_read_asks_about_increasing_first_row(tmp_path):
    np.save(path := tmp_path / "a.npy", frames := np.vstack([0.1 + TIME, NOISE]))
    with pytest.raises(sp.InputError, match="times or a frame"):
        sp.read(path, PATTERNS)
    assert_array_equal(sp.read(path, PATTERNS, header=False), frames)
    assert_array_equal(sp.read(path, PATTERNS, header=True), NOISE)


@pytest.mark.parametrize("other", [NOISE[0, :-1], NOISE[0, :64], NOISE[:3], SIGNALS["horizontal ramp"]])
def test_read_lists_variables_of_any_plausible_length(other, tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"y": other, "reference": NOISE[3]})
    with pytest.raises(sp.InputError, match=r"y \(.*reference \(128,\).*`variable=`"):
        sp.read(tmp_path / "a.mat", PATTERNS)


def test_reconstruct_prints_selected_variable_and_column(run_cli):
    readings = PATTERNS.forward(np.tri(16))
    PATTERNS.save("p.npz")
    workspace = {"A": PATTERNS.masks().reshape(128, -1), "x": np.tri(16), "size": [16, 16], "t": TIME, "y": readings}
    scipy.io.savemat("a.mat", workspace)
    scipy.io.savemat("b.mat", {name: workspace[name] for name in "Ay"})
    assert_array_equal(sp.read("b.mat"), readings)
    np.savetxt("a.csv", np.c_[TIME, readings], delimiter=",", header="time,volts", comments="")
    for name, expected in (("a.mat", "Using variable y (128,) of a.mat"), ("a.csv", "Using column 1 (volts) of a.csv")):
        assert run_cli(f"reconstruct {name} -p p.npz -m pinv --no-check -o x.png").count(expected) == 1


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("time,V", "{t},{v}"),
        ("V;millis", "{v};{n}"),
        ("", "2027-01-02 23:59:{n:02},{v}"),
        ("", "12:01:33.{n:03} -> {v}"),
    ],
)
def test_read_reverses_newest_first_rows(header, template, write_text):
    path = write_text("\n".join([header, *format_lines(template).splitlines()[::-1]]))
    assert_array_equal(sp.read(path), VALUES)
    assert_array_equal(sp.read(path, newest_first=False), VALUES[::-1])


def test_read_newest_first_records_and_ambiguous_clock(write_text):
    records = [{"t": n, "v": value} for n, value in enumerate(VALUES)]
    assert_array_equal(sp.read(write_text(json.dumps(records[::-1]), "a.json")), VALUES)
    path = write_text("\n".join(format_lines("{t},{v}").splitlines()[::-1]))
    with pytest.raises(sp.InputError, match="`newest_first=True`"):
        sp.read(path)
    assert_array_equal(sp.read(path, newest_first=True), VALUES)
    with pytest.raises(sp.InputError, match="`newest_first=True`"):
        sp.read(write_text("\n".join(["pattern,V", *format_lines("{n},{v}").splitlines()[::-1]])))


def test_read_keeps_order_across_midnight(write_text):
    text = "\n".join(f"{'23:59:59' if n < 20 else '00:00:00'} -> {value}" for n, value in enumerate(VALUES))
    assert_array_equal(sp.read(write_text(text)), VALUES)


@pytest.mark.parametrize("name", ["T (C)", "Integration time (ms)"])
def test_read_does_not_reverse_rows_by_stepwise_column(name, write_text):
    setting = np.where(np.arange(128) < 70, 25, 24)
    path = write_text(format_csv([name, "signal"], *zip(setting, NOISE[0], strict=True)))
    with pytest.raises(sp.InputError, match="`newest_first=False`"):
        sp.read(path, PATTERNS)
    path = write_text(format_csv(["time", name, "signal"], *zip(TIME, setting, NOISE[0], strict=True)))
    assert_array_equal(sp.read(path, PATTERNS), NOISE[0])


@pytest.mark.parametrize("name", ["T", "T (K)", "t_degC", "t [°C]", "T1", "time left"])
def test_read_does_not_reverse_rows_by_falling_temperature_or_countdown(name, write_text):
    falling = 25 - TIME
    with pytest.raises(sp.InputError, match="`newest_first=False`"):
        sp.read(write_text(format_csv([name, "signal"], *zip(falling, NOISE[0], strict=True))), PATTERNS)
    for step in (1, -1):
        rows = list(zip(TIME, falling, NOISE[0], strict=True))[::step]
        assert_array_equal(sp.read(write_text(format_csv(["T (s)", name, "signal"], *rows)), PATTERNS), NOISE[0])
