"""Compare `Result.lifetime` with a pseudo-inverse followed by Gaussian smoothing and a reconvolution fit.

python benchmarks/lifetime.py [--size 32] [--scenes 6] [--seed 100]
"""

import argparse
import time

import numpy as np
from scipy.ndimage import gaussian_filter

import singlepixel as sp

BIN_COUNT, PERIOD, OVERSAMPLING = 64, 12.5e-9, 16
PHOTON_COUNTS = (1e5, 1e6, 1e7, 1e8)
"""Detected in a whole run of 32x32, and in proportion to the square of the pixel count at other sizes."""
SMOOTHING_SIGMAS = (0, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6)
FINE_TIMES = (np.arange(BIN_COUNT * OVERSAMPLING) + 0.5) * PERIOD / (BIN_COUNT * OVERSAMPLING)
# A Gaussian of 280 ps FWHM, and a detector's diffusion tail.
FINE_IRF = np.exp(-0.5 * ((FINE_TIMES - 1.5e-9) / 0.12e-9) ** 2)
FINE_IRF += 0.1 * (FINE_TIMES > 1.5e-9) * np.exp(-(FINE_TIMES - 1.5e-9) / 0.3e-9)


def sum_into_bins(values):
    return values.reshape(*values.shape[:-1], BIN_COUNT, OVERSAMPLING).sum(axis=-1)


def simulate_decays(lifetimes):
    """Return (..., bins) histograms of unit area under 80 MHz excitation."""
    spectra = np.fft.rfft(FINE_IRF) / (
        1 + 2j * np.pi * np.arange(len(FINE_IRF) // 2 + 1) * lifetimes[..., None] / PERIOD
    )
    return sum_into_bins(np.fft.irfft(spectra)) / FINE_IRF.sum()


def create_scene(size, rng, has_background):
    """Return the intensity and the lifetime of elliptical cells with nuclei, on black or on textured tissue."""
    y, x = np.indices((size, size)) / size
    texture = gaussian_filter(rng.normal(size=(size, size)), size / 24)
    intensity, lifetime = np.full((size, size), 0.35 * has_background), (1.5 + x) * 1e-9
    for _ in range(6):
        (row, column), (height, width) = rng.uniform(0.15, 0.85, 2), rng.uniform(0.09, 0.2, 2)
        radius = np.hypot((y - row) / height, (x - column) / width)
        for region in (radius < 1, radius < 0.45):
            intensity[region], lifetime[region] = rng.uniform(0.4, 1), rng.uniform(0.8, 4) * 1e-9
    return intensity * np.exp(0.15 * texture / texture.std()), lifetime


def simulate_histograms(intensity, lifetime, patterns, photon_count, rng):
    """Return (bins, len) Poisson counts, of which 2% are dark counts."""
    flux = np.tensordot(intensity[..., None] * simulate_decays(lifetime), patterns.masks(), ((0, 1), (1, 2)))
    return rng.poisson(photon_count * (0.98 * flux / flux.sum() + 0.02 / flux.size)).astype(float)


def fit_reference_lifetime(cube, variance):
    """Fit amplitude, background and lifetime by weighted least squares, given the true IRF and period."""
    lifetimes = np.geomspace(0.3e-9, 8e-9, 200)
    designs = np.stack([simulate_decays(lifetimes), np.ones((len(lifetimes), BIN_COUNT))], axis=-1)
    bases = np.linalg.qr(designs / variance[:, None] ** 0.5)[0]
    explained = np.sum((bases.mT @ (cube.reshape(BIN_COUNT, -1) / variance[:, None] ** 0.5)) ** 2, axis=1)
    return lifetimes[explained.argmax(axis=0)].reshape(cube.shape[1:])


def compute_rms_error(estimate, intensity, lifetime):
    """In ns, over the pixels that fluoresce."""
    return 1e9 * np.sqrt(np.mean((estimate - lifetime)[intensity > 0] ** 2))


def compute_reference_errors(counts, patterns, scene):
    """Return the reference's error for each of `SMOOTHING_SIGMAS`."""
    cube, variance = sp.Reconstructor(patterns, "pinv")(counts), counts.mean(axis=1) + 0.01
    cubes = (gaussian_filter(cube, sigma, axes=(1, 2)) for sigma in SMOOTHING_SIGMAS)
    return [compute_rms_error(fit_reference_lifetime(smoothed, variance), *scene) for smoothed in cubes]


def print_errors(size, scene_count, seed):
    patterns = sp.hadamard(size, 0.25, coding="pairs")
    for photon_count in np.multiply(PHOTON_COUNTS, (size / 32) ** 4):
        reference_errors, errors, seconds = [], [], []
        for index in range(scene_count):
            rng = np.random.default_rng(seed + index)
            scene = create_scene(size, rng, has_background=index % 2)
            counts = simulate_histograms(*scene, patterns, photon_count, rng)
            reference_errors.append(compute_reference_errors(counts, patterns, scene))
            for irf in (sum_into_bins(FINE_IRF), None):
                start = time.process_time()
                lifetime = sp.Run(counts, patterns, bin_width=PERIOD / BIN_COUNT, irf=irf).reconstruct().lifetime
                seconds.append(time.process_time() - start)
                errors.append(compute_rms_error(lifetime, *scene))
        with_irf, without_irf, tuned = np.mean(errors[::2]), np.mean(errors[1::2]), np.min(reference_errors, 1).mean()
        fixed = np.mean(reference_errors, axis=0)[SMOOTHING_SIGMAS.index(1)]
        print(f"{photon_count:.0e} photons: {with_irf:.3f} ns with the IRF, {without_irf:.3f} without;", end=" ")
        print(f"reference {fixed:.3f} with sigma 1, {tuned:.3f} with each scene's best; {np.median(seconds):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--size", type=int, default=32)
    parser.add_argument("--scenes", type=int, default=6)
    parser.add_argument("--seed", type=int, default=100, help="settings were chosen on seeds 0 to 3")
    arguments = parser.parse_args()
    print_errors(arguments.size, arguments.scenes, arguments.seed)
