"""How often an untriggered trace with short pauses or dark frames is misaligned, and whether the user is told.

python benchmarks/trace_alignment.py PHOTOS [--runs 96] [--seed 0] [--only 3,7] [--list]

A trace is right if its Wiener image is within 1.5 dB of the image from the true timing, with PSNR capped at 40 dB.
Run N of a seed is the same whatever the count. The simulation uses only the library's masks.
"""

import argparse
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

import singlepixel as sp

IMAGE_SIZE = 32
FAMILIES = {
    "hadamard": lambda: sp.hadamard(IMAGE_SIZE, 0.25),
    "pairs": lambda: sp.hadamard(IMAGE_SIZE, 0.25, coding="pairs"),
    "fourier": lambda: sp.fourier(IMAGE_SIZE, 0.25),
    "bernoulli": lambda: sp.bernoulli(IMAGE_SIZE, 0.25),
    "block": lambda: sp.block(IMAGE_SIZE, 0.25),
    "haar": lambda: sp.haar(IMAGE_SIZE, 0.25),
    "raster": lambda: sp.raster(IMAGE_SIZE, 0.25),
}
MAX_LOSS_DB = 1.5


@cache
def create_reconstructor(family):
    return sp.Reconstructor(FAMILIES[family](), "wiener")


def sample_scene(photo_paths, rng):
    """Return a name and an image: a photograph, a binary disc, or a part of a photograph on black."""
    path, kind = photo_paths[rng.integers(len(photo_paths))], str(rng.choice(["photo", "photo", "disc", "object"]))
    photo = np.asarray(Image.open(path).convert("L").resize((IMAGE_SIZE,) * 2, Image.BICUBIC)) / 255
    rows, columns = np.indices(photo.shape) / IMAGE_SIZE - rng.uniform(0.4, 0.6, (2, 1, 1))
    disc = 1.0 * (np.hypot(rows, columns) < rng.uniform(0.2, 0.4))
    return kind, {"photo": photo, "disc": disc, "object": disc * photo}[kind]


def simulate_trace(levels, rng):
    """Return the samples, the readings under the true timing, and a description of the sampled parameters."""
    period, duty_cycle = rng.choice([12, rng.uniform(9, 30)]), rng.choice([1, 1, 0.6])
    pause_kind, pause_length = str(rng.choice(["none", "hold", "hold", "dark"])), int(rng.integers(1, 7))
    upload_length, frames = int(rng.uniform(0.25, 0.8) * len(levels)), np.arange(len(levels))
    lead_length, tail_length = rng.integers(3, 40, 2)
    slots = lead_length + frames + (pause_kind != "none") * pause_length * (frames // upload_length)
    slot_levels = np.zeros(slots[-1] + 1 + tail_length)
    if pause_kind == "hold":
        slot_levels[slots[0] : slots[-1]] = np.repeat(levels[:-1], np.diff(slots))
    slot_levels[slots] = levels
    times = np.arange(int(len(slot_levels) * period)) / period
    sample_slots, is_lit = times.astype(int), times % 1 < duty_cycle
    relative_noise = np.exp(rng.uniform(np.log(3e-4), np.log(3e-3)))
    samples = slot_levels[sample_slots] * is_lit + rng.normal(0, relative_noise * levels.mean(), len(times))
    readings = (np.bincount(sample_slots, samples * is_lit) / np.bincount(sample_slots, is_lit).clip(1))[slots]
    pause = "no pause" if pause_kind == "none" else f"{pause_kind} for {pause_length} after every {upload_length}"
    return (
        samples,
        readings,
        f"period {period:.1f}, duty {duty_cycle}, lead {lead_length}, {pause}, noise {relative_noise:.2%}",
    )


def classify_outcome(family, scene, samples, ideal_readings):
    """Return the outcome's name, and the loss or the error message."""
    reconstructor = create_reconstructor(family)
    try:
        trace = sp.from_trace(samples, reconstructor.patterns)
    except sp.InputError as error:
        return "stopped", str(error)[:150]
    if trace.readings.ndim > 1:
        return "silently wrong", "split into a video"
    ideal_mse, mse = (max(1e-4, np.mean((reconstructor(y) - scene) ** 2)) for y in (ideal_readings, trace.readings))
    loss, details = 10 * np.log10(mse / ideal_mse), "; ".join(trace.notes)[:150]
    if trace.ambiguity:
        return f"{'right' if loss <= MAX_LOSS_DB else 'wrong'} with a finding", f"{loss:.1f} dB down; {details}"
    return "right" if loss <= MAX_LOSS_DB else "silently wrong", f"{loss:.1f} dB down; {details}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, help="a directory")
    parser.add_argument("--runs", type=int, default=98)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=lambda text: [*map(int, text.split(","))], help="run numbers, with commas")
    parser.add_argument("--list", action="store_true", help="print each run that is not right")
    options = parser.parse_args()
    photo_paths, counts = sorted(options.photos.iterdir()), {family: Counter() for family in FAMILIES}
    for number in options.only or range(options.runs):
        family, rng = list(FAMILIES)[number % len(FAMILIES)], np.random.default_rng([options.seed, number])
        scene_name, scene = sample_scene(photo_paths, rng)
        masks = create_reconstructor(family).patterns.masks()
        samples, readings, parameters = simulate_trace(np.sum(masks * scene, axis=(1, 2)), rng)
        outcome, details = classify_outcome(family, scene, samples, readings)
        counts[family][outcome] += 1
        if options.list and outcome != "right":
            print(f"{number} {outcome.upper()}: {family}, {scene_name}, {parameters}: {details}")
    for name, counter in (counts | {"all": sum(counts.values(), Counter())}).items():
        print(f"{name}: " + ", ".join(f"{count} {outcome}" for outcome, count in sorted(counter.items())))


if __name__ == "__main__":
    main()
