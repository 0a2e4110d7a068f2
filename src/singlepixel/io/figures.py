"""Matplotlib figures and captioned image montages, encoded as PNG."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw, ImageFont

from singlepixel.arrays import NDArray
from singlepixel.io.images import to_uint8

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MARGIN, _CAPTION_HEIGHT = 8, 24


def create_figure(width: float, height: float) -> "Figure":
    """Return a figure of this size in inches, without pyplot, so that no GUI backend is needed."""
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=100, layout="constrained")


def encode_figure_png(figure: "Figure") -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png")
    return stream.getvalue()


def encode_montage_png(rows: Sequence[Sequence[tuple[str, NDArray]]], side: int = 192) -> bytes:
    """Return a PNG grid of (caption, image) pairs. Each image, in [0, 1], is scaled to `side` by nearest neighbor."""
    cell_width, cell_height = side + _MARGIN, side + _MARGIN + _CAPTION_HEIGHT
    montage = Image.new("L", (max(map(len, rows)) * cell_width + _MARGIN, len(rows) * cell_height + _MARGIN), 255)
    draw, font = ImageDraw.Draw(montage), ImageFont.load_default(side // 13)
    for row, cells in enumerate(rows):
        for column, (caption, image) in enumerate(cells):
            left, top, zoom = _MARGIN + column * cell_width, _MARGIN + row * cell_height, side / max(image.shape)
            size = [max(1, round(length * zoom)) for length in image.shape[::-1]]
            montage.paste(Image.fromarray(to_uint8(image, (0, 1))).resize(size, Image.Resampling.NEAREST), (left, top))
            draw.text((left + side / 2, top + side + _CAPTION_HEIGHT / 2), caption, 0, font, "mm")
    stream = io.BytesIO()
    montage.save(stream, "PNG")
    return stream.getvalue()
