"""The method "auto" and the default's fallback at 32x32 and 20%, and the cost of the default's screening.

python benchmarks/priors.py PHOTO_DIRECTORY
"""

import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import nnls
from specimens import SIDE, compute_mean_psnr, compute_psnr, draw_scenes

import singlepixel as sp
from singlepixel.pipeline.method_fallback import detect_sparse_images
from singlepixel.solvers.model import load_model
from singlepixel.solvers.pretrained import list_pretrained_models
from singlepixel.training.self_supervised import RECIPE, Tuner

NOISE, SCENE_COUNT, PHOTO_COUNT, SEED = 0.01, 8, 24, 78


def measure_call(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def measure_methods(label, scenes, patterns):
    readings = sp.simulate(scenes, patterns, NOISE)
    run, matrix = sp.Run(readings, patterns), patterns.masks().reshape(len(patterns), -1).astype(float)
    reference = np.reshape([nnls(matrix, row, maxiter=20000)[0] for row in readings], scenes.shape)
    (best, best_seconds), default = measure_call(sp.Reconstructor(patterns), readings), run.reconstruct()
    auto, auto_seconds = measure_call(run.reconstruct, "auto")
    scores = [f"{compute_mean_psnr(images, scenes):.2f}" for images in (reference, best, default.image, auto.image)]
    scores += [
        f"{np.min(compute_psnr(item.image, scenes) - compute_psnr(best, scenes)):.1f}" for item in (default, auto)
    ]
    choices = ", ".join(f"{name} {count}" for name, count in Counter(auto.method.tolist()).most_common())
    return f"| {label}, {patterns.family} | {' | '.join(scores)} | {choices} | {auto_seconds / best_seconds:.0f} |"


def measure_costs(path, side):
    """Return the time of each feature for one photo, over that of one frame of the network."""
    patterns = sp.hadamard(side, 0.12)
    readings, module = sp.simulate(sp.read_scene(path, side), patterns, 0.5), sp.to_torch(patterns)
    tensor = torch.tensor(readings, requires_grad=True)
    rectangles = sp.simulate(
        np.kron(draw_scenes("rectangles", 1, SEED)[0], np.ones((side // SIDE,) * 2)), patterns, NOISE
    )
    model, runs = load_model(list_pretrained_models()["default"]), torch.tensor(readings[None] / readings.max())
    tuner = Tuner(model, runs, patterns, RECIPE, (1, np.inf), np.random.default_rng(0))
    functions = {
        "best": sp.Reconstructor(patterns),
        "auto": sp.Reconstructor(patterns, "auto"),
        "nonnegative tv": sp.Reconstructor(patterns, sp.TV(nonnegative=True)),
        "pixel": sp.Reconstructor(patterns, sp.Sparse(basis="pixel", nonnegative=True)),
        "wavelet": sp.Reconstructor(patterns, sp.Sparse(basis="wavelet")),
        "default, rectangles": lambda _: sp.reconstruct(rectangles, patterns),
        "noise for each reading": lambda y: sp.reconstruct(y, patterns, noise=np.linspace(0.4, 0.6, len(y))),
        "tuning step": lambda _: tuner.tune_stages(),
        "to_torch with backward": lambda _: module(tensor).sum().backward(),
    }
    seconds = {name: min(measure_call(function, readings)[1] for _ in range(2)) for name, function in functions.items()}
    return ", ".join(f"{name} {value / seconds['best']:.1f}" for name, value in seconds.items())


if __name__ == "__main__":
    paths = sorted(Path(sys.argv[1]).glob("*.png"))[:PHOTO_COUNT]
    print("| | `nnls` | Network | Default | `auto` | Least gain: default | `auto` | Selected | Time of `auto` |")
    print("|---" * 9 + "|")
    for patterns in (sp.bernoulli(SIDE, 0.2), sp.hadamard(SIDE, 0.2)):
        for kind in ("emitters", "beads", "rectangles", "discs"):
            print(measure_methods(kind, draw_scenes(kind, SCENE_COUNT, SEED), patterns), flush=True)
        print(measure_methods("photos", np.stack([sp.read_scene(path, SIDE) for path in paths]), patterns))
    for side in (32, 256):
        patterns = sp.hadamard(side, 0.12)
        readings = sp.simulate(np.stack([sp.read_scene(path, side) for path in paths]), patterns, 0.5)
        images, solve_seconds = measure_call(sp.Reconstructor(patterns), readings)
        masks, screen_seconds = measure_call(detect_sparse_images, images, 0.12)
        counts = {name: int(mask.sum()) for name, mask in masks.items()}
        print(f"{side}x{side}: screening adds {screen_seconds / solve_seconds:.1%}; of {len(paths)} photos, {counts}")
        print(measure_costs(paths[0], side))
