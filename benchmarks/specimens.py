"""Scenes of several kinds of specimen, drawn apart from the generators that train the default model."""

import numpy as np
from scipy.ndimage import gaussian_filter

SIDE = 32
ROWS, COLUMNS = np.indices((SIDE, SIDE))


def draw_emitters(rng):
    scene = np.zeros(SIDE**2)
    scene[rng.choice(SIDE**2, 14, replace=False)] = rng.uniform(0.3, 1, 14)
    return scene.reshape(SIDE, SIDE)


def draw_beads(rng):
    return (2 * gaussian_filter(draw_emitters(rng), 0.6)).clip(0, 1)


def draw_rings(rng):
    radii = [np.hypot(ROWS - row, COLUMNS - column) for row, column in rng.uniform(2, SIDE - 2, (5, 2))]
    return np.max([rng.uniform(0.5, 1) * np.exp(-((radius - rng.uniform(3, 5)) ** 2)) for radius in radii], axis=0)


def draw_rectangles(rng):
    scene = np.full((SIDE, SIDE), 0.2)
    for (top, left), (height, width) in zip(rng.integers(0, 24, (4, 2)), rng.integers(4, 12, (4, 2)), strict=True):
        scene[top : top + height, left : left + width] = rng.uniform(0.4, 1)
    return scene


def draw_discs(rng):
    scene = np.zeros((SIDE, SIDE))
    for row, column in rng.uniform(2, SIDE - 2, (3, 2)):
        scene[np.hypot(ROWS - row, COLUMNS - column) < rng.uniform(2, 7)] = rng.uniform(0.4, 1)
    return scene


def draw_stripes(rng):
    """Return curved stripes with a period of 5 to 7 pixels, like a fingerprint."""
    row, column = SIDE / 2 + rng.uniform(20, 50) * np.array([np.sin(angle := rng.uniform(0, 7)), np.cos(angle)])
    return 0.5 + 0.4 * np.cos(2 * np.pi * np.hypot(ROWS - row, COLUMNS - column) / rng.uniform(5, 7))


SPECIMENS = {
    "emitters": draw_emitters,
    "beads": draw_beads,
    "rings": draw_rings,
    "rectangles": draw_rectangles,
    "discs": draw_discs,
    "stripes": draw_stripes,
}


def draw_scenes(kind, count, seed):
    rng = np.random.default_rng(seed)
    return np.stack([SPECIMENS[kind](rng) for _ in range(count)])


def compute_psnr(images, scenes):
    return -10 * np.log10(np.mean((images.clip(0, 1) - scenes) ** 2, axis=(1, 2)))


def compute_mean_psnr(images, scenes):
    return float(np.mean(compute_psnr(images, scenes)))
