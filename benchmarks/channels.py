"""Compare joint and independent reconstruction of channels.

python benchmarks/channels.py CUBE.npz COLOUR_PHOTOS [--pictures docs/images]
"""

import argparse
import tracemalloc
from pathlib import Path

import numpy as np
from scaling import measure_call
from skimage import data

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.io.file_access import find_files
from singlepixel.io.images import IMAGE_SUFFIXES, resize_image
from singlepixel.simulation.scenes import render_character

PAIRS = sp.hadamard(64, 0.25, coding="pairs")
ROW, COLUMN = np.indices((64, 64))


def simulate_counts(cube, photons, seed=0):
    """Return readings of `cube` with Poisson noise, at `photons` counts per unit of flux."""
    flux = np.tensordot(cube, PAIRS.masks(), ((1, 2), (1, 2)))
    return np.random.default_rng(seed).poisson(photons * flux) / photons


def print_cube_gain(cube):
    readings = simulate_counts(cube, 10)
    sp.reconstruct(readings[:2], PAIRS)
    independent, independent_seconds = measure_call(sp.Reconstructor(PAIRS), readings)
    joint, joint_seconds = measure_call(sp.reconstruct, readings, PAIRS, channels=True)
    bands, overall_gain = (
        (compute_psnr(joint, cube) - compute_psnr(independent, cube)).mean(),
        10 * np.log10(np.var(independent - cube) / np.var(joint - cube)),
    )
    print(f"Cube: {bands:+.2f} dB band by band, {overall_gain:+.2f} dB as a whole;", end=" ")
    print(f"{joint_seconds:.2f} s against {independent_seconds:.2f} s unchecked")


def print_line_recovery(cube):
    rng = np.random.default_rng(1)
    for height in (0.3, 0.6, 1.5):
        recovered = []
        for seed in range(6):
            band, (row, column) = rng.integers(20, 180), rng.integers(8, 56, 2)
            spot = 1.0 * (np.hypot(ROW - row, COLUMN - column) <= 2)
            line = np.exp(-0.5 * ((np.arange(len(cube)) - band) / (0.3, 1.2)[seed % 2]) ** 2)
            readings = simulate_counts(cube + height * line[:, None, None] * spot, 10, seed)
            images = sp.reconstruct(readings, PAIRS, channels=True)[band], sp.reconstruct(readings[band], PAIRS)
            recovered.append([np.vdot(image - cube[band], spot) for image in images])
        joint, independent = np.mean(recovered, axis=0) / (height * spot.sum())
        print(f"Line of height {height}: {joint:.0%} of it is kept, against {independent:.0%} channel by channel")


def print_color_gain(directory):
    scenes = np.stack([sp.read_scene(path, 64, colour=True) for path in find_files(directory, IMAGE_SUFFIXES)])
    patterns = sp.hadamard(64, 0.2)
    for noise in (0.01, 2):
        readings = sp.simulate(scenes, patterns, noise)
        images = [
            np.stack([sp.reconstruct(y, patterns, channels=is_joint) for y in readings]) for is_joint in (True, False)
        ]
        gain = (compute_psnr(images[0], scenes) - compute_psnr(images[1], scenes)).mean()
        print(f"Colour, noise {noise}: {gain:+.2f} dB")


def print_scaling(cube):
    for count in (100, 1000):
        readings = simulate_counts(cube[np.linspace(0, len(cube) - 1, count).astype(int)], 10)
        seconds = measure_call(sp.reconstruct, readings, PAIRS, channels=True)[1]
        tracemalloc.start()
        sp.reconstruct(readings, PAIRS, channels=True)
        print(f"{count} channels: {seconds:.2f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB of arrays")
        tracemalloc.stop()


def write_figures(directory):
    wavelengths, image = np.linspace(400, 700, 100), resize_image(data.camera(), (64, 64))
    spectra = np.exp(-0.5 * ((wavelengths[:, None] - [540, 460, 620, 589]) / [150, 20, 25, 2]) ** 2)
    letter, spot = render_character("R", 64), np.hypot(ROW - 10, COLUMN - 54) <= 2
    cube = np.tensordot(spectra, [0.4 * image * (1 - letter), letter * (ROW < 32), letter * (ROW >= 32), spot], 1)
    results = {"spectra": sp.Run(simulate_counts(cube, 10), PAIRS, wavelengths=wavelengths).reconstruct()}
    delay = np.arange(64)[:, None, None] + 0.5 - np.where(letter > 0.5, 15 + COLUMN / 8, 50 - ROW / 5)
    echoes = 0.01 + np.where(letter > 0.5, 0.9, 0.2 + 0.5 * image) * np.exp(-0.5 * (delay / 1.5) ** 2)
    results["depth"] = sp.Run(simulate_counts(echoes, 30), PAIRS, bin_width=100e-12).reconstruct()
    for name, result in results.items():
        result.save(directory / f"{name}.png")
        (directory / f"{name}.png.json").unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cube", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--pictures", type=Path, help="only write the manual's figures, to this directory")
    arguments = parser.parse_args()
    bands = np.load(arguments.cube)["cube"][:, :64, :64].astype(float)
    if arguments.pictures:
        write_figures(arguments.pictures)
    else:
        for benchmark in (print_cube_gain, print_line_recovery, print_scaling):
            benchmark(bands / bands.max())
        print_color_gain(arguments.photos)
