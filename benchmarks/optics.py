"""Print the gain from modeling the optics and shot noise: mean PSNR in dB with `best`, at 64x64.

python benchmarks/optics.py PHOTOS
"""

import argparse
from pathlib import Path

import numpy as np
from quality import load_photos, print_table
from scipy.ndimage import gaussian_filter

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr

NOISE = 0.1
BEAM = np.exp(-((np.indices((64, 64)) - 31.5) ** 2).sum(axis=0) / 800)


def iter_rows(scenes, rng):
    """Yield the name of each effect, and the mean PSNR without and with its model."""

    def simulate_readings(masks, scenes=scenes):
        signal = np.tensordot(scenes, masks, ((-2, -1), (1, 2)))
        return signal + NOISE * rng.standard_normal(signal.shape)

    def compute_mean_psnr(values, patterns, **keywords):
        return compute_psnr(sp.reconstruct(values, patterns, check=False, **keywords), scenes).mean()

    def compare_models(values, patterns, **keywords):
        return compute_mean_psnr(values, patterns), compute_mean_psnr(values, patterns, **keywords)

    hadamard, fourier = sp.hadamard(64, 0.3), sp.fourier(64, 0.3, steps=3)
    masks = hadamard.masks()
    yield (
        "Blur of 0.7 pixel, Hadamard 30%",
        compare_models(simulate_readings(gaussian_filter(masks, (0, 0.7, 0.7))), hadamard, blur=0.7),
    )
    yield (
        "Gamma 2.2, three-step Fourier 30%",
        compare_models(simulate_readings(fourier.masks() ** 2.2), fourier, gamma=2.2),
    )
    yield (
        "A fifth of the counts lost",
        compare_models((y := simulate_readings(masks)) / (1 + 2.5e-4 * y), hadamard, dead_time=2.5e-4),
    )
    yield (
        "Gaussian beam, 8% in the corners",
        compare_models(simulate_readings(masks * BEAM), hadamard, bright=simulate_readings(masks, BEAM)),
    )
    for rate in (0.25, 1):
        signal = sp.block(64, rate).forward(scenes)
        counts, uniform_noise = rng.poisson(20 * signal) / 20, np.sqrt(signal.mean(axis=1) / 20)
        reconstructor = sp.Reconstructor(sp.block(64, rate))
        scores = (compute_psnr(reconstructor(counts, noise), scenes).mean() for noise in (uniform_noise, None))
        yield f"Shot noise of 20 photons a pixel, blocks {rate:.0%}", tuple(scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    scenes = load_photos(parser.parse_args().photos, 64, 16)
    print_table("Optics", ("Left out", "Modelled"), dict(iter_rows(scenes, np.random.default_rng(0))))
