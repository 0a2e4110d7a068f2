"""The orthonormal two-dimensional discrete cosine transform (DCT-II)."""

from functools import lru_cache

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, is_tensor

# Up to this side, two matrix products are faster than the FFT and avoid importing it. torch has no DCT.
_MAX_MATMUL_SIDE = 128


@lru_cache(maxsize=4)
def get_dct_matrix(side: int) -> NDArray:
    """Return the cached (side, side) orthonormal DCT-II matrix, with one frequency per row."""
    frequency, position = np.ogrid[:side, :side]
    matrix = np.cos(np.pi * frequency * (position + 0.5) / side) * np.sqrt(2 / side)
    matrix[0] /= np.sqrt(2)
    return matrix


@lru_cache(maxsize=32)
def _get_dct_constant(side: int) -> Constant:
    return Constant(get_dct_matrix(side))


def apply_dct(images: Array, inverse: bool = False) -> Array:
    """Apply the DCT, or its inverse, over the last two axes."""
    if is_tensor(images) or max(images.shape[-2:]) <= _MAX_MATMUL_SIDE:
        vertical, horizontal = (_get_dct_constant(side).cast_like(images) for side in images.shape[-2:])
        return vertical.T @ images @ horizontal if inverse else vertical @ images @ horizontal.T
    from scipy import fft

    return (fft.idctn if inverse else fft.dctn)(images, axes=(-2, -1), norm="ortho")


def apply_dct_filter(images: Array, gains: Array) -> Array:
    """Multiply the DCT of (..., H, W) `images` by the (H, W) `gains`."""
    return apply_dct(apply_dct(images) * gains, inverse=True)


def compute_gaussian_gain(shape: tuple[int, ...], std: float) -> NDArray:
    """Return the (H, W) DCT gain of a Gaussian blur whose standard deviation is `std` pixels."""
    vertical, horizontal = (np.pi * np.arange(side) / side for side in shape)
    squared_frequencies = vertical[:, None] ** 2 + horizontal**2
    return np.exp(-squared_frequencies * std**2 / 2)
