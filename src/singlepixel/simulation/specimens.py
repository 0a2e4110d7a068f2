"""Procedural specimens for training: cells, filaments, silhouettes and printed text."""

import string
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter

from singlepixel.arrays import NDArray

_OVERSAMPLING = 3
_FONT_NAMES = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif", "DejaVuSerif-Bold"),
    *("STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic", "cmr10", "cmss10", "cmtt10"),
)
"""Fonts that Matplotlib installs."""


def _generate_random_field(side: int, correlation_length: float, rng: np.random.Generator) -> NDArray:
    """Return a (side, side) Gaussian random field with zero mean and unit variance."""
    field = gaussian_filter(rng.standard_normal((side, side)), correlation_length, mode="wrap")
    return (field - field.mean()) / field.std()


def _generate_cells(side: int, rng: np.random.Generator) -> NDArray:
    """Return deformed ellipses with a membrane, a textured cytoplasm and a nucleus, each of random brightness."""
    mean_radius = max(2.5, side * np.exp(rng.uniform(np.log(0.04), np.log(0.22))))
    membrane, cytoplasm, nucleus = rng.uniform(0.2, 1, 3) * rng.permutation([1, *rng.integers(2, size=2)])
    membrane_width, edge_width = rng.uniform(0.6, 1 + mean_radius / 6), rng.uniform(0.3, 1.2)
    texture = np.exp(rng.uniform(0, 0.3) * _generate_random_field(side, rng.uniform(0.7, 2), rng))
    grid = np.arange(side) + 1j * np.arange(side)[:, None]
    image = np.zeros((side, side))
    for _ in range(1 + int(rng.uniform(0.03, 0.25) * (side / mean_radius) ** 2)):
        offset, radius = grid - complex(*rng.uniform(0, side, 2)), mean_radius * rng.uniform(0.7, 1.3)
        is_near = abs(offset) < 2 * radius + 4
        offset = offset[is_near]
        harmonics = np.cos(np.outer(np.angle(offset), [2, 3, 4]) + rng.uniform(0, 2 * np.pi, 3))
        distance = abs(offset) - radius * (1 + harmonics @ rng.uniform(0, [0.2, 0.06, 0.04]))
        nucleus_distance = abs(offset - radius * complex(*rng.normal(0, 0.15, 2))) - radius * rng.uniform(0.25, 0.5)
        cell = membrane * np.exp(-((distance / membrane_width) ** 2))
        for brightness, boundary in ((0.6 * cytoplasm, distance), (nucleus, nucleus_distance)):
            edge = 1 - np.tanh(boundary / edge_width)
            cell += brightness * texture[is_near] * edge / 2
        cell, background = rng.uniform(0.5, 1) * cell, image[is_near]
        image[is_near] = np.maximum(background, cell)
    return image


def _generate_filaments(side: int, rng: np.random.Generator) -> NDArray:
    """Return worm-like chains, like microtubules or fibres, blurred by a Gaussian PSF."""
    count, step_count = int(np.exp(rng.uniform(0.7, np.log(side / 2)))), 3 * side
    bending = rng.normal(0, rng.uniform(0.003, 0.06), (count, step_count))
    angles = rng.normal(rng.uniform(0, np.pi), rng.choice([0.3, 3]), (count, 1)) + bending.cumsum(axis=1)
    paths = np.exp(1j * angles).cumsum(axis=1) * rng.uniform(0.1, 0.4)
    paths += rng.uniform(0, side, (count, 2)) @ [[1], [1j]] - paths[:, step_count // 2, None]
    brightness = rng.uniform(0.3, 1, count).repeat(step_count)
    bin_count = _OVERSAMPLING * side
    density = np.histogram2d(paths.imag.ravel(), paths.real.ravel(), bin_count, [(0, side)] * 2, weights=brightness)[0]
    return gaussian_filter(density, _OVERSAMPLING * rng.uniform(0.5, 1.3))[::_OVERSAMPLING, ::_OVERSAMPLING]


def _generate_silhouette(side: int, rng: np.random.Generator) -> NDArray:
    """Return an irregular opaque object: a level set of a random field around the centre."""
    squared_radius = np.sum((np.indices((side, side)) / side - rng.uniform(0.4, 0.6, (2, 1, 1))) ** 2, axis=0)
    correlation_length = side / rng.uniform(8, 16)
    field = _generate_random_field(side, correlation_length, rng) + 1 - rng.uniform(5, 30) * squared_radius
    field += rng.uniform(0, 0.4) * _generate_random_field(side, side / 32, rng)
    distance = (field - min(0, np.quantile(field, 0.9))) / (np.hypot(*np.gradient(field)) + 1e-9)
    return np.clip(0.5 + distance / rng.choice([1e-3, 1, 1, 2]), 0, 1)


def _generate_printed_text(side: int, rng: np.random.Generator) -> NDArray:
    """Return lines of random characters in a random font and size."""
    import matplotlib

    path = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{rng.choice(_FONT_NAMES)}.ttf")
    size = _OVERSAMPLING * np.exp(rng.uniform(np.log(9), np.log(0.8 * side)))
    alphabet = list(string.digits + string.ascii_uppercase + (2 * string.ascii_lowercase + 16 * " ") * rng.integers(2))
    canvas = Image.new("L", (_OVERSAMPLING * side,) * 2)
    line_count = max(1, round(rng.uniform(0.4, 1) * canvas.width / size))
    text = "\n".join(map("".join, rng.choice(alphabet, (line_count, 2 * line_count))))
    ImageDraw.Draw(canvas).text((canvas.width / 2,) * 2, text, 255, ImageFont.truetype(path, size), "mm")
    return np.asarray(canvas.rotate(rng.choice([0, 0, rng.normal(0, 12)])).reduce(_OVERSAMPLING), float)


SPECIMEN_GENERATORS: dict[str, Callable[[int, np.random.Generator], NDArray]] = {
    "cells": _generate_cells,
    "filaments": _generate_filaments,
    "silhouette": _generate_silhouette,
    "print": _generate_printed_text,
}


def generate_specimen(kind: str, side: int, rng: np.random.Generator) -> NDArray:
    """Return a random (side, side) scene of a kind in `SPECIMEN_GENERATORS`, bright on black, in [0, 1]."""
    image = SPECIMEN_GENERATORS[kind](side, rng)
    return image / (image.max() or 1)
