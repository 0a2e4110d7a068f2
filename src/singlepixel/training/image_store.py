"""Training images stored on the device, and random crops of them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from singlepixel.arrays import NDArray
from singlepixel.training.random_state import StepRandomState
from singlepixel.validation import Shape

_MIN_DOWNSCALE_FACTOR = 1.3
"""Downscaling by this factor removes a small JPEG's artifacts, which must not become ground truth."""
_MIN_NATIVE_SIDE = 200
_PYRAMID_SIDES = (40, 64, 80, 96, 128, 160, 208, 320)


def _build_pyramid(image: NDArray, min_side: int) -> list[NDArray]:
    short_side = min(image.shape)
    sides = {min_side, *(side for side in _PYRAMID_SIDES if min_side < side <= short_side / _MIN_DOWNSCALE_FACTOR)}
    if _MIN_NATIVE_SIDE <= short_side <= _PYRAMID_SIDES[-1] * _MIN_DOWNSCALE_FACTOR and short_side > min_side:
        sides.add(short_side)
    sizes = [[round(length * side / short_side) for length in image.shape[::-1]] for side in sorted(sides)]
    return [np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC)) for size in sizes]


def build_pyramids(images: Sequence[NDArray], min_side: int) -> list[NDArray]:
    """Return each uint8 image resized to a short side of `min_side`, and to the larger scales it has detail for."""
    with ThreadPoolExecutor() as pool:
        return [level for levels in pool.map(_build_pyramid, images, [min_side] * len(images)) for level in levels]


class ImageStore:
    """uint8 images of any sizes in one flat tensor, so that a batch of crops is a single gather."""

    def __init__(self, images: Sequence[NDArray], device: torch.device) -> None:
        shapes = np.array([image.shape for image in images])
        offsets = np.cumsum(shapes.prod(axis=1)) - shapes.prod(axis=1)
        self.max_crop_size = int(shapes.min(axis=1).max())
        self._pixels = torch.as_tensor(np.concat([image.ravel() for image in images]), device=device)
        self._table = torch.as_tensor(np.column_stack([offsets, shapes]), device=device)

    def sample_crops(
        self, count: int, shape: Shape, rng: StepRandomState, p_flip: float = 0.5, p_rotate: float = 0.0
    ) -> Tensor:
        """Return random crops of shape (count, H, W), in [0, 1].

        Each is flipped horizontally with probability `p_flip`. It is flipped vertically, and independently
        transposed, with probability `p_rotate`.
        """
        sides = self._table[:, 1:].amin(dim=1)
        # Large images contain more crops, but weighting by area would leave few views of whole objects.
        cumulative_weights = torch.cumsum(sides * (sides >= max(shape)), 0)
        indices = torch.searchsorted(cumulative_weights, rng.sample_integers(cumulative_weights[-1], count), right=True)
        offset, height, width = self._table[indices].T[..., None, None]

        def sample_axis(length: int, p_reverse: float) -> Tensor:
            coordinates = torch.arange(length, device=offset.device)
            return torch.where(rng.sample_bernoulli(p_reverse, count, 1), coordinates.flip(0), coordinates)

        y, x = sample_axis(shape[0], p_rotate)[:, :, None], sample_axis(shape[1], p_flip)[:, None, :]
        is_transposed = rng.sample_bernoulli(p_rotate, count, 1, 1)
        rows, columns = torch.where(is_transposed, x, y), torch.where(is_transposed, y, x)
        rows = rows + rng.sample_integers(height - rows.amax(dim=(1, 2), keepdim=True), count, 1, 1)
        columns = columns + rng.sample_integers(width - columns.amax(dim=(1, 2), keepdim=True), count, 1, 1)
        return self._pixels[offset + rows * width + columns] / 255
