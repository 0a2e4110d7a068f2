"""The mapping from masks to the binary frames of a digital micromirror device (DMD)."""

from dataclasses import dataclass

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.patterns import Patterns
from singlepixel.patterns.dense import custom
from singlepixel.patterns.orders import compute_dither
from singlepixel.validation import Shape, validate_integer

MAX_MIRRORS_PER_SIDE = 8192
_MAX_QUANTIZED_VALUES = 2**26
Region = tuple[int, int, int, int]


@dataclass(frozen=True)
class DmdDevice:
    """A DMD model, with its size in mirrors. The field names are keys of an export's manifest."""

    width: int
    height: int
    format: str = "bmp"
    memory: int | None = None
    """The number of one-bit frames that it can store."""
    rows_per_column: int = 1
    """The rows of mirrors in the width of one column: 2 for a diamond layout."""
    channels: str = "bgr"
    """The color channels that hold frames 0-7, 8-15 and 16-23 of a packed image."""
    flash_rate: float | None = None
    """The guaranteed frames per second from flash memory, for a device that needs no uploads."""


DEVICES = {
    "dlp6500": DmdDevice(1920, 1080, memory=400),
    # TI's DLPU010, table 2-70, and DLPU011E, chapter 4: 48 planes are buffered, and 24 more load in up to 200 ms.
    "lightcrafter4500": DmdDevice(912, 1140, memory=48, rows_per_column=2, channels="grb", flash_rate=24 / 0.2),
    "alp-xga": DmdDevice(1024, 768, "alp"),
    "alp-1080p": DmdDevice(1920, 1080, "alp"),
    "alp-wuxga": DmdDevice(1920, 1200, "alp"),
    "alp-wqxga": DmdDevice(2560, 1600, "alp"),
}


def find_device(name: str) -> DmdDevice:
    """Return the device for a key of `DEVICES`, or for a size written as WIDTHxHEIGHT."""
    width, _, height = name.lower().partition("x")
    if width.isdecimal() and height.isdecimal():
        if not all(0 < int(side) <= MAX_MIRRORS_PER_SIDE for side in (width, height)):
            raise InputError(f"a DMD's sides must be from 1 to the limit of {MAX_MIRRORS_PER_SIDE} mirrors, got {name}")
        return DmdDevice(int(width), int(height))
    if name.lower() not in DEVICES:
        raise InputError(f"unknown device {name!r}; choose from {', '.join(DEVICES)}, or give WIDTHxHEIGHT")
    return DEVICES[name.lower()]


class MirrorGeometry:
    """An image of `shape` as square pixels of whole mirrors, centered on the DMD or in a region of it.

    `region` is (left, top, width, height) in mirrors. `mirrors` is the width of a pixel, by default the maximum.
    """

    def __init__(self, device: DmdDevice, shape: Shape, region: Region | None = None, mirrors: int | None = None):
        left, top, width, height = region or (0, 0, device.width, device.height)
        if min(left, top) < 0 or left + width > device.width or top + height > device.height:
            raise InputError(f"the region {region} extends outside the {device.width}x{device.height} DMD")
        max_pitch = min(width // shape[1], height // (shape[0] * device.rows_per_column))
        pitch = max(max_pitch, 1) if mirrors is None else validate_integer(mirrors, "the mirrors per pixel")
        if pitch > max_pitch:
            raise InputError(f"{shape[0]}x{shape[1]} pixels of {pitch} mirror(s) do not fit in {width}x{height}")
        self.device, self.shape = device, shape
        self.mirrors_per_pixel = pixel = (pitch * device.rows_per_column, pitch)
        self.active_shape = (shape[0] * pixel[0], shape[1] * pixel[1])
        self.top, self.left = top + (height - self.active_shape[0]) // 2, left + (width - self.active_shape[1]) // 2
        self.max_level = pixel[0] * pixel[1]
        # Ordered dithering: level n lights the n mirrors of lowest rank, which are spread evenly over the pixel.
        ranks = np.argsort(np.argsort(compute_dither(*np.indices(pixel)), axis=None)).reshape(pixel)
        self._ranks = np.tile(ranks, (1, shape[1])).astype(np.min_scalar_type(self.max_level))

    def quantize_mask(self, mask: NDArray) -> NDArray:
        """Return the number of lit mirrors in each pixel of a mask in [0, 1]."""
        return np.round(mask * self.max_level).astype(self._ranks.dtype)

    def render_frame(self, mask: NDArray) -> NDArray:
        """Return the Boolean state of every mirror of the DMD for an (H, W) mask in [0, 1]."""
        is_lit = np.repeat(self.quantize_mask(mask), self.mirrors_per_pixel[1], axis=1)[:, None] > self._ranks
        frame, (height, width) = np.zeros((self.device.height, self.device.width), bool), self.active_shape
        frame[self.top : self.top + height, self.left : self.left + width] = is_lit.reshape(height, width)
        return frame


def quantize_patterns(patterns: Patterns, geometry: MirrorGeometry, scale: float) -> tuple[Patterns, str]:
    """Return the patterns that the dithered frames realize, where a fully lit pixel has the value `scale`, and a label.

    The label is "none" if nothing is dithered, "effective" for the quantized values, and "ideal" for the unchanged
    patterns, where a matrix of the quantized values would be too large.
    """
    if not patterns.is_grey:
        return patterns, "none"
    if geometry.max_level < 4:
        raise InputError(f"grey patterns need at least 2x2 mirrors per pixel, and {geometry.mirrors_per_pixel} fit")
    has_transform = patterns.tiles is None and not patterns.is_unstructured
    if has_transform and len(patterns) * patterns.pixels > _MAX_QUANTIZED_VALUES:
        return patterns, "ideal"

    def round_masks(masks: NDArray) -> NDArray:
        return np.sign(masks) * geometry.quantize_mask(np.abs(masks) / scale) * (scale / geometry.max_level)

    # A fast transform can represent a smooth response, but not quantization to a few levels.
    return custom(map(round_masks, patterns.chunks())) if has_transform else patterns.mapped(round_masks), "effective"


def create_alignment_masks(shape: Shape) -> dict[str, NDArray]:
    """Return masks for aligning the optics, by name. The letter F reveals every flip and rotation."""
    y, x = np.ix_(*((np.arange(side) + 0.5) / side for side in shape))

    def draw_box(top: float, bottom: float, left: float, right: float) -> NDArray:
        return (top <= y) & (y <= bottom) & (left <= x) & (x <= right)

    half_width = max(0.03, 0.51 / min(shape))
    cross = draw_box(0.5 - half_width, 0.5 + half_width, 0, 1) | draw_box(0, 1, 0.5 - half_width, 0.5 + half_width)
    letter = draw_box(0.1, 0.9, 0.25, 0.4) | draw_box(0.1, 0.25, 0.25, 0.8) | draw_box(0.43, 0.57, 0.25, 0.65)
    return {"all-on": np.ones(shape), "all-off": np.zeros(shape), "cross": cross * 1.0, "f": letter * 1.0}
