"""Time custom binary masks from the array to the first image, and compare the PSNR with scrambled Hadamard patterns.

python benchmarks/large_masks.py PHOTO [--side 256] [--rate 0.1] [--speckle GRAIN]
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.io.images import read_greyscale_image, resize_image

RECONSTRUCTORS = {
    "reconstruct, with its check": sp.reconstruct,
    "Reconstructor, noise=0": lambda readings, patterns: sp.Reconstructor(patterns, noise=0)(readings),
}


def generate_masks(count, side, grain_size):
    """Yield laser speckle with grains of `grain_size` pixels, thresholded at its median, or Bernoulli masks if 0."""
    rng, pupil = np.random.default_rng(0), np.hypot(*np.meshgrid(*[np.fft.fftfreq(side)] * 2)) * grain_size < 0.5
    for _ in range(count):
        if grain_size:
            amplitude = abs(np.fft.ifft2(pupil * np.exp(2j * np.pi * rng.random((side, side), np.float32))))
            yield amplitude > np.median(amplitude)
        else:
            yield rng.integers(0, 2, (side, side), np.uint8)


def measure_product_seconds(masks, clock):
    """Return the seconds of one float32 matrix-vector product with `masks`, extrapolated from at most 2 GB of them."""
    matrix = masks[: 2**29 // masks[0].size].reshape(-1, masks[0].size).astype(np.float32)
    vector, durations = np.ones(matrix.shape[1], np.float32), []
    for _ in range(7):
        start = clock()
        matrix @ vector
        durations.append(clock() - start)
    return np.median(durations) * len(masks) / len(matrix)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--side", type=int, default=256)
    parser.add_argument("--rate", type=float, default=0.1)
    parser.add_argument("--speckle", type=float, default=0, metavar="GRAIN")
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, for a busy machine")
    options = parser.parse_args()
    clock, side = time.process_time if options.cpu else time.perf_counter, options.side
    scene, count = resize_image(read_greyscale_image(options.photo), (side, side)), round(options.rate * side**2)
    masks = np.fromiter(generate_masks(count, side, options.speckle), (np.uint8, (side, side)), count)
    readings = np.array([np.vdot(mask, scene) for mask in masks])
    scrambled = sp.hadamard(side, options.rate, order="scrambled")
    rows = []
    for name, reconstruct in RECONSTRUCTORS.items():
        start = clock()
        image = reconstruct(readings, sp.custom(masks))
        seconds = clock() - start
        scrambled_image = reconstruct(scrambled.forward(scene), scrambled)
        rows.append((name, seconds, compute_psnr(image, scene), compute_psnr(scrambled_image, scene)))
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    product_seconds = measure_product_seconds(masks, clock)
    print(f"{count} masks of {side}x{side}: {gigabytes:.2f} GB peak memory, including the input array")
    for name, seconds, psnr, scrambled_psnr in rows:
        duration = f"{seconds:.1f} s, or {seconds / product_seconds:.0f} products"
        print(f"{name}: {duration}; {psnr:.2f} dB, scrambled {scrambled_psnr:.2f} dB")


if __name__ == "__main__":
    main()
