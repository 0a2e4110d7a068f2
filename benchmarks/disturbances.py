"""Measure the automatic check under disturbances that no parametric model describes.

python benchmarks/disturbances.py PHOTOS [--part fluctuating] [--seed 0] [--side 32] [--only 3,17] [--list]

PSNR is raw (no clipping, no fitted gain or offset) and capped at 40 dB. A run is harmed if the defaults raise an error
or end over 1 dB below `check=False`. It is overconfident if it ends below 30 dB with a true RMS error over twice the
stated one, and no finding warns of it. A finding that only announces a correction is not a warning.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import disturbances_physics as physics
import numpy as np

import singlepixel as sp


def compute_psnr(image, scene):
    return float(-10 * np.log10(max(np.mean((image - scene) ** 2), 1e-4)))


@dataclass
class Score:
    """The PSNRs of one run, in dB. `checked` is -inf if the check raised an error."""

    checked: float
    unchecked: float
    stated: float
    findings: list[sp.Finding]
    oracle: float = -np.inf

    @property
    def is_harmed(self):
        return self.checked < self.unchecked - 1

    @property
    def is_below_oracle(self):
        return self.checked < self.oracle - 2

    @property
    def is_overconfident(self):
        has_warning = any(finding.action != "correct" for finding in self.findings)
        return self.checked < min(30, self.stated - 6.02) and not has_warning

    def __str__(self):
        flags = " HARMED" * self.is_harmed + " BELOW" * self.is_below_oracle + " OVERCONFIDENT" * self.is_overconfident
        oracle = f", oracle {self.oracle:.1f}" * bool(np.isfinite(self.oracle))
        kinds = ",".join(finding.kind for finding in self.findings)
        return (
            f"{self.checked:.1f} dB, unchecked {self.unchecked:.1f}{oracle}, stated {self.stated:.1f} [{kinds}]{flags}"
        )


def score_run(readings, setup):
    unchecked = compute_psnr(sp.reconstruct(readings, setup.patterns, check=False), setup.scene)
    try:
        result = sp.Run(readings, setup.patterns).reconstruct()
    except sp.FaultError as error:
        return Score(-np.inf, unchecked, np.nan, error.findings)
    stated = float(-10 * np.log10(np.mean(result.error**2) + 1e-30))
    return Score(compute_psnr(result.image, setup.scene), unchecked, stated, result.report.findings)


def draw_setup(index, options, rng, scene_kind=None):
    """Return run `index`'s setup and its description. The families take turns."""
    family, rate = physics.FAMILIES[index % len(physics.FAMILIES)], float(rng.choice([0.4, 0.5, 0.7, 1]))
    patterns = physics.create_patterns(family, rate, options.side)
    scene_kind = scene_kind or rng.choice(["photo", "discs"])
    if scene_kind == "photo":
        scene = physics.load_photo(options.photos[rng.integers(len(options.photos))], patterns.shape)
    else:
        scene = physics.draw_scene(scene_kind, patterns.shape, rng)
    return physics.Setup(scene, patterns), f"{scene_kind}, {len(patterns)} {family}"


def score_fluctuating_run(index, options, rng):
    setup, description = draw_setup(index, options, rng)
    kind = physics.FLUCTUATIONS[index // len(physics.FAMILIES) % len(physics.FLUCTUATIONS)]
    fluctuation = physics.draw_fluctuation(kind, len(setup.patterns), rng)
    noise = physics.RELATIVE_NOISE * setup.readings.mean()
    readings = rng.normal(fluctuation.apply(setup.readings, rng), noise)
    score, oracle_readings = score_run(readings, setup), fluctuation.subtract_posterior_mean(readings, setup, noise)
    score.oracle = compute_psnr(sp.reconstruct(oracle_readings, setup.patterns, check=False), setup.scene)
    return score, f"{description}, {fluctuation.description}"


def score_disturbed_run(index, options, rng, disturbances, scene_kind=None):
    setup, description = draw_setup(index, options, rng, scene_kind)
    kind = list(disturbances)[index // len(physics.FAMILIES) % len(disturbances)]
    readings = rng.normal(disturbances[kind](setup, rng), physics.RELATIVE_NOISE * setup.readings.mean())
    return score_run(readings, setup), f"{description}, {kind}"


def score_structured_run(index, options, rng):
    """Runs 0 to 47 of every 96 have unmodeled physics, and the others are fault-free runs of a structured scene."""
    if index % 96 < 48:
        return score_disturbed_run(index, options, rng, physics.UNMODELED)
    setup, description = draw_setup(index, options, rng, physics.STRUCTURED_SCENES[index % 5])
    return score_run(rng.normal(setup.readings, physics.RELATIVE_NOISE * setup.readings.mean()), setup), description


def score_assorted_run(index, options, rng):
    """Runs 30 to 59 of every 60 have a structured scene as well."""
    scene_kind = rng.choice(physics.STRUCTURED_SCENES) if index % 60 >= 30 else None
    return score_disturbed_run(index, options, rng, physics.ASSORTED, scene_kind)


def score_held_out_run(index, options, rng):
    return score_disturbed_run(index, options, rng, physics.HELD_OUT)


def score_photon_run(index, options, rng):
    """Here the oracle is told the noise and the offset."""
    setup, description = draw_setup(index, options, rng)
    mean_count = (0.5, 3, 20, 100)[index // len(physics.FAMILIES) % 4]
    gain = mean_count / setup.readings.mean()
    readings = rng.poisson(gain * setup.readings.clip(0)) / gain
    score, oracle_image = (
        score_run(readings, setup),
        sp.reconstruct(readings, setup.patterns, noise=mean_count**0.5 / gain, offset=0, check=False),
    )
    score.oracle = compute_psnr(oracle_image, setup.scene)
    return score, f"{description}, {mean_count} counts"


PARTS = {
    "fluctuating": (score_fluctuating_run, 72),
    "structured": (score_structured_run, 96),
    "assorted": (score_assorted_run, 60),
    "photons": (score_photon_run, 24),
    "held-out": (score_held_out_run, 24),
}


def run_part(name, options):
    score_one_run, run_count = PARTS[name]
    scores = []
    for index in options.only or range(options.runs or run_count):
        score, description = score_one_run(index, options, np.random.default_rng([options.seed, index]))
        scores.append(score)
        if options.list:
            print(f"{index}: {description}: {score}", flush=True)
    summary = [
        f"median {np.median([score.checked for score in scores]):.1f} dB",
        f"unchecked {np.median([score.unchecked for score in scores]):.1f} dB",
        f"harmed {sum(score.is_harmed for score in scores)}",
        f"overconfident {sum(score.is_overconfident for score in scores)}",
    ]
    if np.isfinite(scores[0].oracle):
        summary += [
            f"over 2 dB below the oracle {sum(score.is_below_oracle for score in scores)}",
            f"mean loss against the oracle {np.mean([score.oracle - score.checked for score in scores]):.1f} dB",
        ]
    print(f"{len(scores)} {name} runs: {', '.join(summary)}")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=lambda path: sorted(Path(path).iterdir()), help="a directory of photos")
    parser.add_argument("--part", choices=PARTS, help="default: all")
    parser.add_argument("--runs", type=int, help="the number of runs in each part")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--side", type=int, default=32, help="the image's side in pixels, a power of 2")
    parser.add_argument("--only", type=lambda text: [*map(int, text.split(","))], help="comma-separated run indices")
    parser.add_argument("--list", action="store_true", help="print every run")
    return parser.parse_args()


if __name__ == "__main__":
    arguments = parse_arguments()
    for part in [arguments.part] if arguments.part else PARTS:
        run_part(part, arguments)
