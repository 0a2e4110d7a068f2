"""Print the gain of adaptive sampling over as many Hadamard patterns, and the time to design a batch.

python benchmarks/adaptive.py PHOTOS [MAX_IMAGES] [CASE ...]

Scenes, readings, noise and PSNR are computed here, independently of the library. Both runs are reconstructed with the
defaults, including the check, and neither is told the noise.
"""

import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import singlepixel as sp


class Case(NamedTuple):
    side: int = 64
    rate: float = 0.1
    noise: float = 0.0
    photons: float = 0.0
    """For each reading, from a pixel of value 1. With 0, there is no shot noise."""
    coding: str = "binary"
    is_object: bool = False


SEED = 7
CASES = {
    "photos": Case(),
    "objects": Case(is_object=True),
    "noise-0.5": Case(noise=0.5),
    "noise-2": Case(noise=2),
    "noise-20": Case(noise=20),
    "photons": Case(photons=30),
    "pairs": Case(noise=2, coding="pairs"),
    "dense": Case(32, 0.5),
    "dense-noise": Case(32, 0.5, noise=0.5),
    "dense-dim": Case(32, 0.5, noise=3),
    "large": Case(128),
}


def load_scene(path, case, rng):
    """Return the photo at `path`, or for an object the part of it inside a random outline, on black."""
    image = Image.open(path).convert("L")
    if case.is_object:
        y, x = np.mgrid[: image.height, : image.width] / np.reshape(image.size[::-1], (2, 1, 1))
        offsets = x - rng.uniform(0.4, 0.6) + 1j * (y - rng.uniform(0.4, 0.6))
        radius = 0.29 + sum(rng.normal(0, 0.035) * np.cos(k * np.angle(offsets) + rng.uniform(0, 6)) for k in (2, 3, 4))
        image = Image.fromarray(np.asarray(image) * (np.abs(offsets) < radius))
    return np.asarray(image.resize((case.side, case.side), Image.BICUBIC)) / 255


def measure_scene(scene, patterns, case, rng):
    light = np.tensordot(patterns.masks(), scene, 2)
    return rng.normal(rng.poisson(case.photons * light) / case.photons if case.photons else light, case.noise)


def compute_psnr(image, scene):
    return -10 * np.log10(np.mean((image.clip(0, 1) - scene) ** 2))


def score_error_map(result, scene):
    """Return the stated over the true RMS error, and the percentage of pixels within 1.645 stated errors."""
    actual = np.abs(result.image - scene)
    return np.linalg.norm(result.error) / np.linalg.norm(actual), 100 * np.mean(actual <= 1.645 * result.error)


def print_case(name, paths):
    case, gains, error_scores, kinds, start = CASES[name], [], [], [], time.process_time()
    fixed = sp.hadamard(case.side, case.rate, coding=case.coding)
    for index, path in enumerate(paths):
        rng, sampler = np.random.default_rng([SEED, index]), sp.adaptive(case.side, case.rate, coding=case.coding)
        scene = load_scene(path, case, rng)
        for patterns in sampler:
            sampler.add_readings(measure_scene(scene, patterns, case, rng))
        result, fixed_image = sampler.run.reconstruct(), sp.reconstruct(measure_scene(scene, fixed, case, rng), fixed)
        gains.append(compute_psnr(result.image, scene) - compute_psnr(fixed_image, scene))
        error_scores.append(score_error_map(result, scene))
        kinds += [finding.kind for finding in result.findings]
    standard_error, (ratios, coverages) = np.std(gains) / np.sqrt(max(1, len(gains) - 1)), np.transpose(error_scores)
    cells = [f"{np.mean(gains):+.2f} ± {standard_error:.2f}", f"{min(gains):+.2f}", f"{np.median(ratios):.2f}"]
    cells += [f"{coverages.mean():.0f}", ", ".join(kinds), f"{(time.process_time() - start) / len(paths):.1f}"]
    print(f"| {name} | {len(paths)} | {' | '.join(cells)} |", flush=True)


def print_design_time(path):
    """Time each batch of a run, and a frame of "best" after it. Report the batch nearest to 75 masks."""
    scene, fixed = load_scene(path, Case(), None), sp.hadamard(64, 0.1)
    reconstructor, readings, ratios = sp.Reconstructor(fixed), fixed.forward(scene), {}
    for _ in range(5):
        sampler, start = sp.adaptive(64, 0.1, batch_count=6), time.process_time()
        for patterns in sampler:
            designed = time.process_time()
            reconstructor(readings)
            ratios.setdefault(len(patterns), []).append((designed - start) / (time.process_time() - designed))
            sampler.add_readings(patterns.forward(scene))
            start = time.process_time()
    size = min(ratios, key=lambda count: abs(count - 75))
    print(f"Designing {size} masks at 64x64 takes {statistics.median(ratios[size]):.1f} frames of best, in CPU time.")


if __name__ == "__main__":
    all_paths = sorted(path for path in Path(sys.argv[1]).rglob("*") if path.suffix in (".png", ".jpg"))
    image_count = min(len(all_paths), int(sys.argv[2]) if len(sys.argv) > 2 else 16)
    selected = [all_paths[index * len(all_paths) // image_count] for index in range(image_count)]
    print("| Case | Scenes | Gain, dB | Worst | Stated over true | Inside, % | Findings | CPU s |\n|" + "---|" * 8)
    for case_name in sys.argv[3:] or [*CASES, "time"]:
        if case_name == "time":
            print_design_time(selected[0])
        else:
            print_case(case_name, selected)
