"""Fluorescence lifetime from time bins."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.stats import exponnorm, norm

import singlepixel as sp

BIN_WIDTH, PULSE_TIME, PULSE_SIGMA = 0.25e-9, 2e-9, 0.2e-9
EDGES = BIN_WIDTH * np.arange(51)
IRF = np.diff(norm.cdf(EDGES, PULSE_TIME, PULSE_SIGMA))
LIFETIMES = np.tile(np.repeat([1e-9, 3.5e-9], 8), (16, 1))


def simulate_cube(pulse_count):
    """Return (bins, 16, 16) decays on a constant background. Earlier pulses came at intervals of the whole window."""
    edges = EDGES[:, None, None, None] + EDGES[-1] * np.arange(pulse_count)
    cumulative = exponnorm.cdf(edges, LIFETIMES[..., None] / PULSE_SIGMA, PULSE_TIME, PULSE_SIGMA).sum(axis=-1)
    return (np.diff(cumulative, axis=0) + 0.005) * np.linspace(0.5, 1, 16)[:, None]


@pytest.mark.parametrize("pulse_count", [1, 5])
@pytest.mark.parametrize("irf", [None, 100 * IRF + 3], ids=["fitted", "measured"])
def test_lifetime_of_exact_readings(irf, pulse_count):
    patterns = sp.hadamard(16)
    run = sp.Run(patterns.forward(simulate_cube(pulse_count)), patterns, bin_width=BIN_WIDTH, irf=irf)
    assert_allclose(run.reconstruct("pinv", 0, rotate=90).lifetime, np.rot90(LIFETIMES), rtol=0.02)


def test_lifetime_command_with_photon_counts(run_cli, rng):
    patterns = sp.hadamard(16, 0.25, coding="pairs")
    patterns.save("p.npz")
    np.save("counts.npy", rng.poisson(200 * patterns.forward(simulate_cube(5)).clip(0)))
    np.savetxt("irf.txt", np.c_[EDGES[:-1], IRF], header="time counts", comments="")
    run_cli(
        "reconstruct counts.npy -p p.npz --bin-width 25e-11 --irf irf.txt -o c.npy --lifetime t.npy --save-run r.h5"
    )
    assert np.median(np.abs(np.load("t.npy") / LIFETIMES - 1)) < 0.1
    plotted = sp.load_run("r.h5").reconstruct().plot("lifetime", Figure().subplots()).images[0].get_array()
    assert_allclose(plotted, 1e9 * np.load("t.npy"), rtol=1e-3)


def test_lifetime_of_dark_video_is_finite():
    lifetime = sp.Run(np.zeros((2, 8, 16)), sp.hadamard(4), bin_width=1e-9, video=True).reconstruct("pinv", 0).lifetime
    assert lifetime.shape == (2, 4, 4)
    assert np.isfinite(lifetime).all()


@pytest.mark.parametrize(
    ("count", "keywords", "message"),
    [
        (8, {"channels": True}, "time bins: specify"),
        (4, {"bin_width": 1e-9}, "at least 6 time bins, got 4"),
        (8, {"times": np.arange(8.0) ** 2}, "evenly spaced"),
        (8, {"bin_width": 1e-9, "irf": IRF}, "each of the 8 time bins"),
        (8, {"bin_width": 1e-9, "irf": np.ones(8)}, "contain a pulse"),
    ],
)
def test_lifetime_rejects_invalid_input(count, keywords, message):
    with pytest.raises(sp.InputError, match=message):
        _ = sp.Run(np.ones((count, 16)), sp.hadamard(4), **keywords).reconstruct("pinv", 0).lifetime
