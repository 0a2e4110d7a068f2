"""Print the mean PSNR in dB that the defaults lose on Poisson counts, against being told the noise and the offset.

python benchmarks/photon_counts.py PHOTOS [--seed 0] [--method best] [--no-check]
"""

import argparse
from pathlib import Path

import numpy as np
from quality import MAX_PSNR, load_photos, print_table

import singlepixel as sp

SIDE, PHOTO_COUNT, OBJECT_COUNT = 32, 4, 4
MEAN_COUNTS = (0.5, 2, 10, 100)
PATTERN_SETS = {
    "Hadamard 50%": sp.hadamard(SIDE, 0.5),
    "Hadamard pairs 50%": sp.hadamard(SIDE, 0.5, coding="pairs"),
    "Hadamard 100%": sp.hadamard(SIDE),
    "Bernoulli 40%": sp.bernoulli(SIDE, 0.4),
    "Fourier 50%": sp.fourier(SIDE, 0.5),
    "Cyclic 100%": sp.cyclic(SIDE),
    "Haar 25%": sp.haar(SIDE, 0.25),
    "Blocks 25%": sp.block(SIDE, 0.25),
    "Raster": sp.raster(SIDE),
}


def generate_scenes(directory, rng):
    """Return photos, followed by scenes of one to four discs on black."""
    row, column = np.indices((SIDE, SIDE))

    def generate_disc():
        (y, x), radius = rng.uniform(0.2, 0.8, 2) * SIDE, rng.uniform(1.5, 6)
        return (radius - np.hypot(row - y, column - x)).clip(0, 1) * rng.uniform(0.5, 1)

    objects = [np.max([generate_disc() for _ in range(1 + index % 4)], axis=0) for index in range(OBJECT_COUNT)]
    return np.concat([rng.permutation(load_photos(directory, SIDE, 32))[:PHOTO_COUNT], objects])


def compute_mean_loss(scenes, patterns, mean_count, rng, method, check):
    """Return the mean difference of raw PSNR: images are not clipped, and no gain or offset is fitted."""
    flux = np.tensordot(scenes, patterns.masks(), ((1, 2), (1, 2)))
    gains = mean_count / flux.mean(axis=1, keepdims=True)
    counts = rng.poisson(gains * flux).astype(float)
    reference = sp.Reconstructor(patterns, method, noise=mean_count**0.5, offset=0)(counts)
    if check:
        images = np.stack([sp.reconstruct(row, patterns, method) for row in counts])
    else:
        images = sp.Reconstructor(patterns, method)(counts)
    squared_errors = (np.stack([reference, images]) / gains[..., None] - scenes) ** 2
    reference_psnr, psnr = np.minimum(-10 * np.log10(squared_errors.mean(axis=(2, 3))), MAX_PSNR)
    return np.mean(reference_psnr - psnr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--method", default="best")
    parser.add_argument("--no-check", dest="check", action="store_false")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    scenes = generate_scenes(arguments.photos, rng)
    rows = {
        name: [
            compute_mean_loss(scenes, patterns, mean_count, rng, arguments.method, arguments.check)
            for mean_count in MEAN_COUNTS
        ]
        for name, patterns in PATTERN_SETS.items()
    }
    print_table("Mean count", [f"{mean_count:g}" for mean_count in MEAN_COUNTS], rows)
