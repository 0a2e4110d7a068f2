"""Procedural test scenes of the kinds that labs image: spots, gratings, resolution charts, text and shapes."""

import string
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from singlepixel.arrays import NDArray

Rng = np.random.Generator
_Painter = Callable[[ImageDraw.ImageDraw, int, Rng], None]


def _sample_log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(max(low, high)))))


def _generate_spots(side: int, rng: Rng) -> NDArray:
    """Return point sources or Gaussian spots at random positions."""
    count = int(_sample_log_uniform(rng, 1, side * side / 60))
    amplitudes = rng.uniform(0.3, 1, count) if rng.random() < 0.6 else np.ones(count)
    centers = rng.uniform(0, side, (2, count))
    if rng.random() < 0.5:
        image = np.zeros((side, side))
        image[tuple(centers.astype(int))] = amplitudes
        return image
    offsets = (np.arange(side) - centers[..., None]) / _sample_log_uniform(rng, 0.5, 4)
    rows, columns = np.exp(-0.5 * offsets**2)
    image = (rows.T * amplitudes) @ columns
    return image / image.max()


def _generate_grating(side: int, rng: Rng) -> NDArray:
    """Return a periodic target, with a profile between sinusoidal and binary."""
    row, column = np.indices((side, side)) - rng.uniform(0, side, (2, 1, 1))
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi), rng.uniform(0, np.pi)])
    period = _sample_log_uniform(rng, 2.2, side / 2) if rng.random() < 0.7 else 2 * rng.integers(1, 9)
    distance = row * np.cos(angle) + column * np.sin(angle)
    match rng.integers(8):
        case 0:  # a Siemens star
            wave = np.cos(rng.integers(6, 25) * np.arctan2(row, column))
        case 1:  # rings
            wave = np.cos(2 * np.pi * np.hypot(row, column) / period)
        case 2:  # a checkerboard
            wave = np.cos(2 * np.pi * distance / period)
            wave *= np.cos(2 * np.pi * (row * np.sin(angle) - column * np.cos(angle)) / period)
        case _:
            wave = np.cos(2 * np.pi * distance / period)
    return (1 + np.clip(wave * rng.choice([1, 1, period / 3 + 1, 1e6]), -1, 1)) / 2


def _paint_chart(draw: ImageDraw.ImageDraw, side: int, rng: Rng) -> None:
    """Draw groups of three bars that shrink from row to row, as on a USAF 1951 target."""
    top, bar_width = rng.uniform(0, side / 10), side / rng.uniform(12, 40)
    while top < side and bar_width > side / 128:
        left = rng.uniform(0, side / 5)
        while left < side:
            width = max(1, round(bar_width * rng.uniform(0.75, 1)))
            for shift in (0, 2 * width, 4 * width):
                x, y = round(left), round(top)
                draw.rectangle((x + shift, y, x + shift + width - 1, y + 5 * width - 1), 255)
                draw.rectangle((x + 7 * width, y + shift, x + 12 * width - 1, y + shift + width - 1), 255)
            left += 14 * width + rng.uniform(0, side / 4)
        top, bar_width = top + 7 * bar_width, bar_width * rng.uniform(0.6, 0.9)


@lru_cache(maxsize=512)
def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _paint_letters(draw: ImageDraw.ImageDraw, side: int, rng: Rng) -> None:
    """Draw one random character, or a block of them."""
    columns = int(rng.choice([1, 1, 1, 2, 3, 4, 6, 9]))
    size = max(6, int(side * rng.uniform(0.6, 1.1) / columns**0.85))
    alphabet = list(string.ascii_uppercase + string.digits + string.ascii_lowercase * (columns > 3))
    rows = rng.integers(columns // 2 + 1, columns + 1)
    text = "\n".join("".join(rng.choice(alphabet, columns)) for _ in range(rows))
    x, y = side * rng.uniform(0.4, 0.6, 2)
    draw.text((x, y), text, 255, _load_font(size), "mm", stroke_width=int(size * rng.uniform(0, 0.07)))


def _paint_shapes(draw: ImageDraw.ImageDraw, side: int, rng: Rng) -> None:
    """Draw overlapping ellipses, rings, rectangles and regular polygons."""
    is_grey = rng.random() < 0.5
    for index in range(int(_sample_log_uniform(rng, 1, 16))):
        x, y = rng.uniform(0.1, 0.9, 2) * side
        radius_x, radius_y = side * rng.uniform(0.1, 0.4) / (1 + index) ** 0.5 * rng.choice([1, 1, 0.5, 0.15], 2)
        box = (x - radius_x, y - radius_y, x + radius_x, y + radius_y)
        fill = int(rng.integers(256)) if is_grey else 255 * int(index == 0 or rng.random() < 0.6)
        match rng.integers(4):
            case 0:
                draw.ellipse(box, fill)
            case 1:
                draw.ellipse(box, outline=fill, width=int(1 + radius_x * rng.uniform(0, 0.4)))
            case 2:
                draw.rectangle(box, fill)
            case _:
                draw.regular_polygon((x, y, radius_x + 1), int(rng.integers(3, 7)), rng.uniform(0, 360), fill)


def _paint_strokes(draw: ImageDraw.ImageDraw, side: int, rng: Rng) -> None:
    """Draw smooth curves, like handwriting, wires or fibers."""
    width = max(1, int(side * _sample_log_uniform(rng, 0.015, 0.13)))
    for _ in range(rng.integers(1, 4)):
        angles = np.linspace(0, rng.uniform(1.5, 5), 24)[:, None, None] * [[1], [2]] + rng.uniform(0, 7, (2, 2))
        points = side * (0.5 + (rng.uniform(0.05, 0.24, (2, 2)) * np.sin(angles)).sum(axis=1))
        draw.line(points.ravel().tolist(), 255, width, "curve")


def _create_generator(painter: _Painter) -> Callable[[int, Rng], NDArray]:
    """Return a scene generator that runs `painter`, with random anti-aliasing, rotation and blur."""

    def generate_scene(side: int, rng: Rng) -> NDArray:
        supersampling = int(rng.choice([1, 3, 3]))  # 1 leaves hard edges on the pixel grid
        canvas = Image.new("L", (side * supersampling,) * 2)
        painter(ImageDraw.Draw(canvas), side * supersampling, rng)
        if rng.random() < 0.3:
            canvas = canvas.rotate(rng.uniform(-45, 45))
        if supersampling == 1:
            return (np.asarray(canvas) > 127) * 1.0
        canvas = canvas.reduce(supersampling)
        if rng.random() < 0.4:
            canvas = canvas.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.3)))
        return np.asarray(canvas) / 255

    return generate_scene


SCENE_GENERATORS: dict[str, Callable[[int, Rng], NDArray]] = {
    "spots": _generate_spots,
    "grating": _generate_grating,
    "chart": _create_generator(_paint_chart),
    "letters": _create_generator(_paint_letters),
    "shapes": _create_generator(_paint_shapes),
    "strokes": _create_generator(_paint_strokes),
}


def generate_lab_scene(kind: str, side: int, rng: Rng) -> NDArray:
    """Return a random (side, side) scene in [0, 1], bright on black. `kind` is a key of `SCENE_GENERATORS`."""
    return SCENE_GENERATORS[kind](side, rng)


def render_character(character: str, side: int) -> NDArray:
    """Return a bold white `character` on black, as a (side, side) scene in [0, 1]."""
    canvas, font = Image.new("L", (8 * side, 8 * side)), _load_font(int(0.85 * 8 * side))
    ImageDraw.Draw(canvas).text((4 * side, 4 * side), character, 255, font, "mm", stroke_width=side // 4)
    return np.asarray(canvas.reduce(8)) / 255
