from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import singlepixel as sp


def test_plan_selects_lower_rate_for_shot_or_detector_noise(load_test_image):
    def select_best(**conditions):
        return sp.plan(16, 1, 1000, pictures=load_test_image((16, 16)), method="wiener", **conditions).best

    bright, dim, noisy = select_best(photons=1e12), select_best(photons=3e4), select_best(detector_noise=0.3)
    assert bright.rate == 1 and max(dim.rate, noisy.rate) <= 0.5
    assert bright.psnr > 40 > 25 > max(dim.psnr, noisy.psnr)
    assert dim.pattern_rate == dim.frames == len(dim.patterns)


def test_plan_prints_command_that_writes_best_patterns(run_cli):
    line = "plan --size 16x24 --seconds 0.1 --pattern-rate 2000 --photons 1e8 -m wiener --most-images 2"
    command = next(row for row in run_cli(line).splitlines() if row.startswith("singlepixel "))
    run_cli(command.removeprefix("singlepixel "))
    best = sp.plan((16, 24), 0.1, 2000, 1e8, method="wiener", most_images=2).best
    assert_array_equal(sp.load_patterns("p.npz").masks(), best.patterns.masks())
    page = Path("plan.html").read_text("utf-8")
    assert command in page and "<image" in page and "Lab scenes" in page
    Path("plan.html").write_text("unrelated content")
    assert "not an earlier report" in run_cli(line, fails=True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--seconds 0", "--seconds must be above 0"),
        ("--seconds 0.0001", "too short"),
        ("--seconds 1 --photons nan", "--photons must be a finite"),
        ("--seconds 1 -m bets", "unknown method"),
        ("--seconds 1 missing/", "no data set"),
        ("--seconds 1 -o plan.png", ".html"),
    ],
)
def test_plan_rejects_invalid_argument(run_cli, flags, message):
    assert message in run_cli(f"plan --size 16 --pattern-rate 100 {flags}", fails=True)
