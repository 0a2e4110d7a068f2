"""Self-supervised tuning on 50 runs at 32x32 and 20%, against the same optimizer and steps with the true images.

python benchmarks/self_supervised.py rings:hadamard beads:bernoulli --steps 200
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from specimens import SIDE, SPECIMENS, compute_mean_psnr, draw_scenes

import singlepixel as sp
from singlepixel.solvers.model import load_model
from singlepixel.solvers.pretrained import list_pretrained_models
from singlepixel.training.self_supervised import RECIPE, Tuner, tune_self_supervised
from singlepixel.training.weight_update import write_updated_model


def tune_supervised(scenes, patterns, noise, steps, output):
    class SupervisedTuner(Tuner):
        def compute_stage_loss(self, indices):
            targets = torch.tensor(scenes[indices])
            return self.objective.compute_equivariance_loss(targets, torch.full((len(indices), 1), noise).double())

    model, readings = load_model(list_pretrained_models()["default"]), torch.tensor(patterns.forward(scenes))
    tuner = SupervisedTuner(model, readings, patterns, RECIPE, (steps, np.inf), np.random.default_rng(0))
    tuner.tune_stages()
    write_updated_model(model.path, tuner.network, model.card, output)


def measure_case(kind, family, options, directory):
    patterns, noise = getattr(sp, family)(SIDE, 0.2), options.noise
    if kind in SPECIMENS:
        scenes, test_scenes = draw_scenes(kind, 50, options.seed), draw_scenes(kind, 30, options.seed + 1)
    else:
        photos = np.stack([sp.read_scene(path, SIDE) for path in sorted(Path(kind).glob("*.png"))[:80]])
        scenes, test_scenes, kind = photos[:50], photos[50:], "photos"
    sp.Run(sp.simulate(scenes, patterns, noise), patterns).save(directory / "runs.h5")
    start = time.process_time()
    record = tune_self_supervised([directory / "runs.h5"], directory / "tuned.onnx", steps=options.steps).training[-1]
    seconds, readings = time.process_time() - start, sp.simulate(test_scenes, patterns, noise, seed=1)
    baseline = compute_mean_psnr(sp.Reconstructor(patterns)(readings), test_scenes)
    result = sp.Run(readings, patterns).reconstruct(model=directory / "tuned.onnx", check=False)
    gain, error = compute_mean_psnr(result.image, test_scenes) - baseline, result.image - test_scenes
    ratio = np.exp(np.mean(np.log(np.mean(result.error**2, axis=(1, 2)) / np.mean(error**2, axis=(1, 2)))) / 2)
    supervised = "-"
    if options.supervised:
        tune_supervised(scenes, patterns, noise, options.steps, directory / "supervised.onnx")
        images = sp.Reconstructor(patterns, directory / "supervised.onnx")(readings)
        supervised = f"{compute_mean_psnr(images, test_scenes) - baseline:+.2f}"
    return (
        f"| {kind}, {family} | {seconds:.0f} | {baseline:.1f} | {record['holdout_gain_db']:+.1f} | {gain:+.2f} | "
        f"{supervised} | {ratio:.2f} | {np.mean(abs(error) <= 1.645 * result.error):.0%} |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", help="SPECIMEN:FAMILY, or DIRECTORY:FAMILY for 80 photos")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--seed", type=int, default=40)
    parser.add_argument("--noise", type=float, default=0.01)
    parser.add_argument("--supervised", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    print("| | CPU s | Shipped, dB | Held-out gain | Gain | With true images | Stated over true error | Coverage |")
    print("|---" * 8 + "|")
    for case in options.cases:
        with tempfile.TemporaryDirectory() as name:
            print(measure_case(*case.rsplit(":", 1), options, Path(name)), flush=True)
