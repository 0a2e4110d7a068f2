"""`from_trace` on simulated and real recordings."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.preprocessing.display_sequence import Playlist
from singlepixel.timing.chunked_signal import ChunkedSignal

PATTERNS = sp.hadamard(16, coding="pairs")
LARGE_PATTERNS = sp.hadamard(32, 0.5, coding="pairs")


def simulate_trace(
    levels, period, lit=1.0, lead=237, background=0.0, drift=0.0, noise=0.2, settling=None, pauses=(), hold_frame=False
):
    """Return the trace of a slow detector, and its trigger. `pauses` are (first frame after, length in samples)."""
    rng = np.random.default_rng(0)
    frames = np.arange(len(levels))
    ticks = lead + period * (frames + drift * np.sin(5 * frames / len(frames)))
    for frame, length in pauses:
        ticks[frame:] += length
    samples = np.arange(int(ticks[-1] + 31 * period))
    slot = np.searchsorted(ticks, samples, "right") - 1
    phase, running = (samples - ticks[slot]) / period, (slot >= 0) & (samples < ticks[-1] + period)
    is_lit = (phase < lit) | hold_frame | ((lit == 1) & (np.diff(ticks, append=np.inf)[slot] < 1.1 * period))
    light = np.where(running, levels[slot] * is_lit, background * rng.random(len(samples)))
    pole = np.exp(-1 / (settling or period / 15))
    volts = lfilter([1 - pole], [1, -pole], light) + noise * rng.standard_normal(len(samples))
    return volts, 5.0 * (running & (phase < 0.3))


def compute_relative_error(actual, expected):
    """Return the standard deviation of the error, relative to that of `expected`."""
    assert actual.shape == expected.shape
    return np.std(actual - expected) / expected.std()


def compute_pair_correlation(readings, differences):
    return np.corrcoef((readings[0::2] - readings[1::2])[1:], differences[1:])[0, 1]


@pytest.fixture
def readings(load_test_image):
    return PATTERNS.forward(load_test_image((16, 16)))


@pytest.mark.parametrize(
    "parameters",
    [
        {"period": 4.3},
        {"period": 10},
        {"period": 12.37, "background": 150},
        {"period": 9.4, "lit": 0.32, "settling": 0.35},
        {"period": 20.7, "lit": 0.5},
        {"period": 31.3, "lit": 0.7, "drift": 0.7, "lead": 900},
        {"period": 403.9, "lead": 5000},
        {"period": 16, "lead": 0},
    ],
    ids=str,
)
@pytest.mark.parametrize("sign", [1, -1])
def test_from_trace_recovers_clock(parameters, sign, readings):
    trace = sp.from_trace(sign * simulate_trace(readings, **parameters)[0], PATTERNS)
    assert compute_relative_error(sign * trace.readings, readings) < 0.06
    assert trace.period == pytest.approx(parameters["period"], rel=0.01)
    assert abs(trace.ticks[0, 0] - parameters.get("lead", 237)) < 0.3 * parameters["period"]


@settings(max_examples=8)
@given(st.floats(9, 40), st.floats(0.3, 1), st.floats(0.02, 1 / 8), st.floats(2, 60), st.sampled_from([1e-9, -1, 1e6]))
def test_from_trace_error_is_near_ideal(load_test_image, period, lit, settling, pause, gain):
    levels = PATTERNS.forward(load_test_image((16, 16)))
    samples = simulate_trace(levels, period, lit, settling=settling * lit * period, pauses=[(400, pause * period)])[0]
    actual = sp.from_trace(gain * samples, PATTERNS).readings / gain
    assert np.std(actual - levels) < 2 * 0.2 / (lit * period) ** 0.5


@pytest.mark.parametrize(
    "patterns",
    [sp.hadamard(32, 0.3), sp.bernoulli(16, 1.5), sp.fourier(16, 0.5), sp.hadamard(16, order="scrambled")],
    ids=repr,
)
def test_from_trace_averages_consistent_repeats(patterns, load_test_image):
    levels = patterns.forward(load_test_image(patterns.shape))
    time = np.arange(3 * len(levels))
    drifting = np.tile(levels, 3) * (1 + 1e-3 * (time / time.mean() - 1)) + 0.2 * np.sin(time / 7)
    trace = sp.from_trace(simulate_trace(drifting, 14.6, pauses=[(len(levels), 333)])[0], patterns)
    assert len(trace.ticks) == 3
    assert compute_relative_error(trace.readings, levels) < 0.06


def test_from_trace_ignores_background_after_run(readings):
    background = np.repeat([0, 90, 40, 0], 3000) + 3 * np.sin(np.arange(12_000) / 90)
    trace = sp.from_trace(np.r_[simulate_trace(readings, 10)[0], background], PATTERNS, start=237, period=10)
    assert compute_relative_error(trace.readings, readings) < 0.03


@pytest.mark.parametrize("is_triggered", [False, True])
def test_from_trace_keeps_distinct_repeats_as_frames(is_triggered, load_test_image):
    scenes = np.array(
        [load_test_image((16, 16)), np.zeros((16, 16)), load_test_image((16, 16), "coins"), load_test_image((16, 16))]
    )
    levels = PATTERNS.forward(scenes)
    samples, trigger = simulate_trace(levels.ravel(), 11.3, lit=0.6)
    trace = sp.from_trace(samples, PATTERNS, trigger=trigger if is_triggered else None)
    assert compute_relative_error(trace.readings, levels) < 0.01
    assert "video" in trace.notes[0]
    assert_allclose(trace.apply(3 * samples + 1), 3 * trace.readings + 1, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("length", [20, 47.3, 30_000])
@pytest.mark.parametrize("lit", [1, 0.6])
def test_from_trace_skips_upload_pauses(length, lit, load_test_image):
    levels = LARGE_PATTERNS.forward(load_test_image())
    samples, trigger = simulate_trace(levels, 10, lit, pauses=[(400, length), (800, length)])
    for trace in (sp.from_trace(samples, LARGE_PATTERNS), sp.from_trace(samples, LARGE_PATTERNS, trigger=trigger)):
        assert np.std(trace.readings - levels) < 0.15
    assert [note.split(" at ")[0] for note in trace.notes] == [f"skipped a pause after frame {n}" for n in (399, 799)]


def test_from_trace_skips_pause_that_holds_frame(load_test_image):
    levels = LARGE_PATTERNS.forward(load_test_image())
    samples = simulate_trace(levels, 17.2, noise=0.05, pauses=[(300, 400), (600, 215), (900, 130)], hold_frame=True)[0]
    assert np.std(sp.from_trace(samples, LARGE_PATTERNS).readings - levels) < 0.03


def test_from_trace_fits_unsettled_detector(load_test_image):
    patterns = sp.hadamard(32)  # at 4 kHz, sampled at 100 kHz, through a time constant of 120 microseconds
    levels = patterns.forward(scene := load_test_image())
    trace = sp.from_trace(simulate_trace(levels, 25, settling=12)[0], patterns)
    assert trace.time_constant == pytest.approx(12, rel=0.03)
    assert compute_psnr(sp.reconstruct(trace.readings, patterns, "wiener", check=False), scene) > 40


def test_from_trace_edge_jitter_and_coarse_converter(load_test_image, rng):
    levels = sp.hadamard(32, coding="pairs").forward(load_test_image())
    step = levels.max() / 15
    light = np.zeros(10 * len(levels) + 300)
    for frame, (level, early, late) in enumerate(zip(levels, *rng.integers(-1, 2, (2, len(levels))), strict=True)):
        light[100 + 10 * frame + early : 105 + 10 * frame + late] = level
    actual = sp.from_trace(np.round(light / step), sp.hadamard(32, coding="pairs")).readings
    assert_allclose(actual, np.round(levels / step), rtol=1e-5, atol=1e-8)


def test_from_trace_subtracts_ac_coupled_baseline(readings):
    samples = simulate_trace(readings, 22.05, lit=0.5)[0]
    pole = np.exp(-1 / 2000)
    hum = 2 * np.sin(np.arange(len(samples)) / 140)
    trace = sp.from_trace(lfilter([pole, -pole], [1, -pole], samples + hum), PATTERNS)
    assert compute_relative_error(trace.readings, readings) < 0.04


@pytest.mark.parametrize("coding", ["binary", "signed"])
def test_from_trace_shuffled_playlist_with_calibration_and_padding(coding, load_test_image, rng):
    patterns, order = sp.hadamard(16, coding=coding), rng.permutation(256).tolist()
    playlist = Playlist(256, split=coding == "signed", calibration=True, order=order, padding=6)
    levels = np.sum(list(playlist.iter_frame_masks(patterns)) * load_test_image((16, 16)), axis=(1, 2))
    samples = simulate_trace(np.tile(np.pad(levels, (0, 6)), 2), 13.7, lit=0.8)[0]
    trace = sp.from_trace(samples, patterns, playlist=playlist)
    assert len(trace.ticks) == 2
    assert compute_relative_error(trace.readings, levels) < 0.02


def test_from_trace_knife_edge():
    patterns = sp.hadamard(32, 0.4)
    levels = patterns.forward(np.ones((32, 1)) * (np.arange(32) < 16))
    assert (
        compute_relative_error(sp.from_trace(-simulate_trace(levels, 15.5, lit=0.4)[0], patterns).readings, -levels)
        < 0.02
    )


def test_from_trace_large_background_selects_lit_window(load_test_image):
    patterns = sp.bernoulli(16, 1.2)
    levels = patterns.forward(load_test_image((16, 16)))
    assert (
        compute_relative_error(
            sp.from_trace(simulate_trace(levels, 22.4, lit=0.5, lead=1500, background=130)[0], patterns).readings,
            levels,
        )
        < 0.05
    )


@pytest.mark.parametrize(
    ("name", "min_correlation"),
    [("occluder-mannequin32x32_22cm_20fps_012", 0.885), ("touch_317", 0.935)],
    ids=["2012", "317"],
)
def test_from_trace_matches_published_readings(name, min_correlation, reference_data_directory):
    stem = reference_data_directory / "real/hands" / name
    if name == "touch_317":
        samples, published = (np.load(f"{stem}.npz")[key] for key in ("trace", "meas"))
    else:
        samples, published = sp.read(f"{stem}.csv"), sp.read(f"{stem}.mat")
    patterns = sp.hadamard(32, order=np.indices((32, 32)).reshape(2, -1).T[:, ::-1], coding="pairs")
    assert compute_pair_correlation(sp.from_trace(samples, patterns).readings, published) > min_correlation


def test_from_trace_repairs_dropped_and_doubled_triggers(readings):
    samples, trigger = simulate_trace(readings, 20, lead=200)
    trigger[200 + 20 * 50 : 200 + 20 * 51] = 0
    trigger[200 + 20 * 300 + 9] = 5
    trace = sp.from_trace(samples, PATTERNS, trigger=trigger)
    assert compute_relative_error(trace.readings, readings) < 0.02
    assert trace.notes == ["removed a doubled trigger at sample 6209", "restored a dropped trigger after sample 1180"]
    trigger[3000:4000] = 0
    with pytest.raises(sp.InputError, match="follows sample 2980"):
        sp.from_trace(samples, PATTERNS, trigger=trigger)


@pytest.mark.parametrize("lit", [1, 0.3])
def test_from_trace_active_low_or_free_running_trigger(lit, readings):
    samples, trigger = simulate_trace(readings, 20, lit, lead=200, pauses=[(400, 100)])
    for pulses in (5 - trigger, np.arange(len(samples)) % 20 < 4):
        assert compute_relative_error(sp.from_trace(samples, PATTERNS, trigger=pulses).readings, readings) < 0.03


def test_from_trace_manual_timing(readings):
    samples = np.r_[np.ones(7), np.repeat(readings, 5), np.ones(4)]
    for options in ({"window": (0, 1)}, {}):
        assert_allclose(
            sp.from_trace(samples, PATTERNS, start=7, period=5, **options).readings, readings, rtol=1e-5, atol=1e-8
        )
    assert_allclose(sp.from_trace(readings, PATTERNS, start=0, period=1).readings, readings, rtol=1e-5, atol=1e-8)
    samples = simulate_trace(readings, 20.3, lit=0.6, settling=0.3)[0]
    for options in ({"start": 237}, {"period": 20.2}, {"window": (0.2, 0.45)}):
        trace = sp.from_trace(samples, PATTERNS, **options)
        assert compute_relative_error(trace.readings, readings) < 0.03
    first, stop = trace.bounds()
    assert trace.window == (0.2, 0.45)
    assert trace.readings[9] == pytest.approx(samples[first[9] : stop[9]].mean())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"period": 2000}, "too few for 512 frames of `period=2000`"),
        ({"period": 0.5}, "`period=` must be"),
        ({"period": 1.5}, "too few to show a clock"),
        ({"start": -1}, "`start=` must be"),
        ({"start": 4990, "period": 3}, "from `start=4990`"),
        ({"start": 3000}, "no timing explains"),
        ({"window": (0.9, 0.4)}, "`window=` must be"),
        ({"trigger": np.zeros(5000)}, "only 0 pulse"),
        ({"trigger": np.zeros((2, 5))}, "one-dimensional"),
    ],
    ids=str,
)
def test_from_trace_rejects_invalid_timing(keywords, message, readings):
    with pytest.raises(sp.InputError, match=message):
        sp.from_trace(simulate_trace(readings, 9)[0][:5000], PATTERNS, **keywords)


def test_from_trace_rejects_unexplained_trace(readings, rng):
    cases = [
        (rng.normal(size=20_000), "no pattern clock"),
        (np.ones(20_000), "no pattern clock"),
        (simulate_trace(rng.normal(60, 3, 600), 12.3, lit=0.5)[0], "no timing explains"),
        (np.pad(simulate_trace(readings[:470], 12.3, lit=0.5)[0], (0, 900)), "no timing explains"),
        (simulate_trace(readings[:300], 12.3, lit=0.5)[0], "contains them all"),
    ]
    for samples, message in cases:
        with pytest.raises(sp.InputError, match=message):
            sp.from_trace(samples, PATTERNS)


def test_from_trace_reads_long_trace_in_chunks(readings):
    levels, period = np.pad(readings, 9), 30_000.3

    def read_samples(indices):
        return np.repeat(levels, np.diff(edges.clip(*indices.indices(length)[:2])))

    edges = (period * np.arange(len(levels) + 1)).astype(int)
    length = int(edges[-1])
    tracemalloc.start()
    trace = sp.from_trace(ChunkedSignal(length, read_samples), PATTERNS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert compute_relative_error(trace.readings, readings) < 1e-3
    assert peak < 0.8 * 8 * length


def test_from_trace_command_saves_readings_and_plot(run_cli, readings, tmp_path):
    samples, trigger = simulate_trace(readings, 9.5)
    table = np.c_[np.arange(len(samples)) / 1e4, samples, trigger]
    np.savetxt("scope.csv", table, delimiter=",", header="t,pd,sync", comments="")
    PATTERNS.save("p.npz")
    run_cli("reconstruct scope.csv --trace --trigger sync -p p.npz -o x.png --save-readings y.csv --trace-plot t.png")
    assert compute_relative_error(sp.read("y.csv"), readings) < 0.05
    assert (tmp_path / "t.png").stat().st_size > 10_000
    assert "--period 2000" in run_cli("reconstruct scope.csv --column pd --trace --period 2000 -p p.npz -o x.png", True)
