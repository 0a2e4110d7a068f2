"""Patterns convolved with the point-spread function (PSF) of the projection optics."""

from functools import cached_property

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, Selection, get_namespace
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.dct import apply_dct_filter
from singlepixel.validation import Shape


def _compute_dct_gains(psf: NDArray, shape: Shape) -> Constant | None:
    """Return the transfer function of `psf` at the DCT frequencies, or None unless it is symmetric along both axes."""
    if not all(width % 2 and np.array_equal(psf, np.flip(psf, axis)) for axis, width in enumerate(psf.shape)):
        return None
    vertical, horizontal = (
        np.cos(np.pi / side * np.outer(np.arange(side), np.arange(width) - width // 2))
        for side, width in zip(shape, psf.shape, strict=True)
    )
    return Constant(vertical @ psf @ horizontal.T)


class Convolution:
    """FFT convolution B of (batch, H, W) images with a PSF centred on ``psf[h // 2, w // 2]``.

    The boundary condition is symmetric, because the scene just outside the field of view resembles that at its edge.
    """

    def __init__(self, psf: NDArray, shape: Shape) -> None:
        from scipy.fft import next_fast_len

        self.psf = psf
        self._fft_shape = tuple(next_fast_len(int(side), real=True) for side in np.add(shape, psf.shape) - 1)
        self._paddings, self._crops = [], []
        for side, width, fft_size in zip(shape, psf.shape, self._fft_shape, strict=True):
            margin = (width - 1) // 2
            indices = np.pad(np.arange(side), (margin, fft_size - side - margin), "symmetric")
            self._paddings.append(Selection(indices, side))
            self._crops.append(slice(width - 1, width - 1 + side))
        transfer = np.fft.rfft2(psf, self._fft_shape)
        self._real, self._imaginary = Constant(transfer.real), Constant(transfer.imag)
        self.dct_gains = _compute_dct_gains(psf, shape)
        """The (H, W) eigenvalues of B if the DCT diagonalizes it, which is several times faster; otherwise None."""

    def _apply_transfer_function(self, padded: Array, imaginary_unit: complex) -> Array:
        """Filter circularly with the transfer function if `imaginary_unit` is 1j, or its conjugate if it is -1j."""
        fft = get_namespace(padded).fft
        transfer = self._real.cast_like(padded) + imaginary_unit * self._imaginary.cast_like(padded)
        return fft.irfftn(fft.rfftn(padded, axes=(1, 2)) * transfer, s=self._fft_shape, axes=(1, 2))

    def __call__(self, images: Array) -> Array:
        if self.dct_gains is not None:
            return apply_dct_filter(images, self.dct_gains.cast_like(images))
        vertical, horizontal = self._paddings
        padded = horizontal.gather_values(vertical.gather_values(images.mT).mT)
        return self._apply_transfer_function(padded, 1j)[:, *self._crops]

    def apply_adjoint(self, images: Array) -> Array:
        """Apply B', including the adjoint of the symmetric padding."""
        if self.dct_gains is not None:
            return self(images)
        vertical, horizontal = self._paddings
        padded = get_namespace(images).zeros((len(images), *self._fft_shape), dtype=images.dtype, device=images.device)
        padded[:, *self._crops] = images
        return horizontal.scatter_add(vertical.scatter_add(self._apply_transfer_function(padded, -1j).mT).mT)


class BlurredPatterns(Patterns):
    """The `sharp` masks A, each convolved with `psf`, so that the readings are ``A B' x``."""

    family = "blurred"

    def __init__(self, sharp: Patterns, psf: NDArray) -> None:
        super().__init__(sharp.shape, len(sharp))
        self.sharp, self.blur = sharp, Convolution(psf, sharp.shape)
        self.orders, self.phases, self.is_unstructured = sharp.orders, sharp.phases, sharp.is_unstructured

    def measure(self, images: Array) -> Array:
        return self.sharp.measure(self.blur.apply_adjoint(images))

    def light(self, images: Array) -> Array:
        return self.sharp.light(self.blur.apply_adjoint(images))

    def backproject(self, readings: Array) -> Array:
        return self.blur(self.sharp.backproject(readings))

    def render_masks(self, indices: NDArray) -> NDArray:
        # In float32, rounding error would make the two frames of a pair linearly independent of the all-on mask.
        return self.blur(self.sharp.render_masks(indices).astype(float))

    @cached_property
    def frames_per_pattern(self) -> int:
        return self.sharp.frames_per_pattern

    def first(self, count: int) -> Patterns:
        return BlurredPatterns(self.sharp.first(count), self.blur.psf)

    def subset(self, kept: NDArray) -> Patterns | None:
        sharp = self.sharp.subset(kept)
        return None if sharp is None else BlurredPatterns(sharp, self.blur.psf)

    def reordered(self, name: str) -> Patterns:
        return BlurredPatterns(self.sharp.reordered(name), self.blur.psf)

    def in_pairs(self, count: int) -> Patterns:
        return BlurredPatterns(self.sharp.in_pairs(count), self.blur.psf)

    def from_table(self, values: NDArray) -> NDArray:
        return self.sharp.from_table(values)
