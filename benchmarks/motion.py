"""Measure the compensation of motion during a frame, with the default settings.

python benchmarks/motion.py PHOTO_DIRECTORY [--parts PART ...] [--families NAME ...] [--variants NAME ...] [--count N]
"""

import argparse
import itertools
import time
import timeit
from pathlib import Path

import numpy as np
from motion_physics import (
    VARIANTS,
    Scene,
    add_disturbance,
    create_motion,
    draw_still_scene,
    measure_views,
    measure_with_disc,
)

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.io.images import resize_image
from singlepixel.io.video import iter_video_frames
from singlepixel.motion.detection import MotionDetector

MOTIONS = ("translation", "breathing", "shake", "rotation", "object")
RELATIVE_NOISE, MAX_PSNR = 3e-4, 40
FAMILIES = {
    "hadamard": lambda size: sp.hadamard(size, 0.4),
    "bernoulli": lambda size: sp.bernoulli(size, 0.4),
    "pairs": lambda size: sp.hadamard(size, 0.4, coding="pairs"),
    "fourier": lambda size: sp.fourier(size, 0.4, steps=3),
    "cyclic": lambda size: sp.cyclic(size, 0.4),
    "haar": lambda size: sp.haar(size, 0.4),
    "block": lambda size: sp.block(size, 0.4, size=16),
}


def add_noise(readings, rng):
    return readings + rng.normal(0, RELATIVE_NOISE * readings.mean(), readings.shape)


def has_motion_finding(report):
    return any(finding.kind == "motion" for finding in report.findings)


def print_motion_loss(kind, patterns, photos, variant, seed):
    rows, reconstruct_unchecked = [], sp.Reconstructor(patterns)
    for index, photo in enumerate(photos):
        rng = np.random.default_rng([seed, index])
        render_at = create_motion(kind, Scene.load_photo(photo, patterns.shape[0], variant), rng)
        scene, readings = render_at(0), add_noise(measure_views(render_at, patterns), rng)
        start = time.process_time()
        result = sp.Run(readings, patterns).reconstruct()
        seconds = time.process_time() - start
        images = *reconstruct_unchecked(np.stack([add_noise(patterns.forward(scene), rng), readings])), result.image
        error_ratio = np.sqrt(np.mean(result.error**2) / np.mean((result.image - scene) ** 2))
        psnrs = (min(MAX_PSNR, compute_psnr(image, scene)) for image in images)
        kinds = {finding.kind for finding in result.findings} - {"offset"}
        rows.append([*psnrs, "motion" in kinds, bool(kinds - {"motion"}), error_ratio, seconds])
    still, unchecked, default, is_detected, has_other_finding, error_ratio, seconds = np.transpose(rows)
    print(
        f"{kind}, {variant}, {patterns}: still {still.mean():.1f} dB;",
        f"loss {(still - unchecked).mean():.1f} dB unchecked, {(still - default).mean():.2f} by default",
        f"(worst {(still - default).max():.1f}); least gain {(default - unchecked).min():.1f};",
        f"found in {is_detected.sum():.0f} of {len(rows)}, other findings in {has_other_finding.sum():.0f};",
        f"stated over true error {np.median(error_ratio):.2f}; {np.median(seconds):.1f} CPU-seconds",
        flush=True,
    )


def print_false_findings(photos, families, seed):
    """Check 100 healthy and 42 disturbed runs of still scenes."""
    failures = []
    for index in range(142):
        rng, patterns = np.random.default_rng([seed, index]), families[index % len(families)]
        scene = draw_still_scene(index, Scene.load_photo(photos[index % len(photos)], 32).render_view(), rng)
        kind = "healthy" if index < 100 else ("flicker", "drift", "fluctuation")[index % 3]
        readings = add_noise(add_disturbance(kind, patterns.forward(scene), rng), rng)
        if has_motion_finding(sp.diagnose(readings, patterns)):
            failures.append((index, kind, patterns))
    print(f"still scenes with a motion finding: {failures}", flush=True)


def measure_seconds(function, *arguments):
    return np.median(timeit.repeat(lambda: function(*arguments), timer=time.process_time, number=1, repeat=5))


def run_motion_test(patterns, readings):
    MotionDetector(patterns, np.linspace(-1, 1, len(patterns))).detect_motion(readings, readings, is_suspected=False)


def print_test_cost(photo):
    for patterns in sp.hadamard(32, 0.4), sp.hadamard(256, 0.12), sp.fourier(32, 0.4), sp.fourier(128, 0.25):
        readings = sp.simulate(Scene.load_photo(photo, patterns.shape[0]).render_view(), patterns, 0.5)
        ratio = measure_seconds(run_motion_test, patterns, readings) / measure_seconds(
            sp.Reconstructor(patterns), readings
        )
        print(f"{patterns}: the test of a still scene costs {ratio:.2f} frames of best", flush=True)


def print_disc_quality(photos, seed):
    patterns, rows = sp.cyclic((31, 33)), []
    for index, photo in enumerate(photos):
        rng, scene = np.random.default_rng([seed, index]), Scene.load_photo(photo, 33).render_view()[1:-1]
        readings = add_noise(measure_with_disc(scene, patterns.sequence, 0.003 * (-1) ** index), rng)
        images = [sp.reconstruct(add_noise(patterns.forward(scene), rng), patterns, check=False)]
        images += [sp.reconstruct(readings, patterns, **keywords) for keywords in ({"check": False}, {}, {"sweep": 1})]
        rows.append([compute_psnr(image, scene) for image in images])
    message = "disc: {:.1f} dB stepped; at 0.3% speed error, {:.1f} unchecked, {:.1f} by default, {:.1f} with sweep=1"
    print(message.format(*np.mean(rows, axis=0)), flush=True)


def print_video_gain(clip, frame_count=64):
    frames = [
        resize_image(frame, (64, 64)) for frame, _ in zip(iter_video_frames(clip), range(frame_count + 1), strict=False)
    ]
    frames, schedule = np.stack(frames), sp.rotating(64, 0.1)
    scenes, readings = (frames[:-1] + frames[1:]) / 2, sp.simulate(frames, schedule, moving=True)[:-1]
    psnrs = [compute_psnr(sp.reconstruct(readings, schedule, motion=motion), scenes).mean() for motion in (False, None)]
    print("{}: {:.2f} dB with motion=False and {:.2f} by default".format(clip.name, *psnrs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo_directory", type=Path)
    parser.add_argument("--parts", nargs="*", default=[*MOTIONS, "still", "cost", "disc"])
    parser.add_argument("--families", nargs="*", choices=FAMILIES, default=["hadamard", "bernoulli"])
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=["cubic"])
    parser.add_argument("--clips", nargs="*", type=Path, default=[])
    for name, default in ("count", 12), ("size", 32), ("seed", 1):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    paths = sorted(path for path in options.photo_directory.iterdir() if path.suffix in (".png", ".jpg", ".tif"))
    paths = [paths[index] for index in np.random.default_rng(options.seed).permutation(len(paths))]
    for part in options.parts:
        if part in MOTIONS:
            for family, variant in itertools.product(options.families, options.variants):
                print_motion_loss(part, FAMILIES[family](options.size), paths[: options.count], variant, options.seed)
        elif part == "still":
            print_false_findings(paths, [create(32) for create in FAMILIES.values()], options.seed)
        elif part == "cost":
            print_test_cost(paths[0])
        else:
            print_disc_quality(paths[: options.count], options.seed)
    for path in options.clips:
        print_video_gain(path)
