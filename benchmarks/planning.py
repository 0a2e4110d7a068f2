"""Print the regret of `plan`: how far its choice on the bundled images is below its best candidate on other photos.

python benchmarks/planning.py PHOTOS [MAX_IMAGES]

The noise is simulated here, independently of the library's simulator.
"""

import sys
import time
from pathlib import Path

import numpy as np

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr

SIDE = 64
CONDITIONS = {
    # seconds, frames per second, photons per second, detector noise
    "Dim": (2, 4000, 1e7, 0),
    "Bright": (0.2, 4000, 1e12, 0),
    "Between": (2, 4000, 1e9, 0),
    "A photodiode's noise": (1, 2000, None, 1e-3),
}


def simulate_readings(photos, patterns, seconds, pattern_rate, photons, noise):
    rng, exposure = np.random.default_rng(1), seconds / len(patterns)
    full_scale = photos.sum(axis=(1, 2))[:, None]
    fractions = (patterns.forward(photos) / full_scale).clip(0)
    if photons:
        fractions = rng.poisson(fractions * photons * exposure) / (photons * exposure)
    return full_scale * rng.normal(fractions, noise / np.sqrt(exposure * pattern_rate))


def score_candidate(photos, candidate, conditions):
    patterns = candidate.patterns
    return compute_psnr(sp.Reconstructor(patterns)(simulate_readings(photos, patterns, *conditions)), photos).mean()


if __name__ == "__main__":
    paths = sorted(Path(sys.argv[1]).glob("*.png"))[: int(sys.argv[2]) if len(sys.argv) > 2 else None]
    photos = np.stack([sp.read_scene(path, SIDE) for path in paths])
    print("| Light | Candidates | First choice | Best on the photos | dB behind | Seconds to plan |\n|" + "---|" * 6)
    for name, conditions in CONDITIONS.items():
        start = time.perf_counter()
        plan = sp.plan(SIDE, *conditions)
        duration = time.perf_counter() - start
        scores = {candidate: score_candidate(photos, candidate, conditions) for candidate in plan.candidates}
        best = max(scores, key=scores.get)
        labels = [f"{candidate.name}, {candidate.rate:.1%}: {scores[candidate]:.2f}" for candidate in (plan.best, best)]
        regret = scores[best] - scores[plan.best]
        print(f"| {name} | {len(scores)} | {' | '.join(labels)} | {regret:.2f} | {duration:.0f} |", flush=True)
