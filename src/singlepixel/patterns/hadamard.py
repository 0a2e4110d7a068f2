"""Hadamard (Walsh) patterns."""

import numpy as np
from numpy.typing import ArrayLike

from singlepixel import validation
from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.orders import list_orders, sort_sequencies
from singlepixel.patterns.separable import SeparablePatterns
from singlepixel.patterns.walsh import WalshTransform, build_walsh_matrix, compute_natural_indices, is_dyadic
from singlepixel.validation import Shape


def hadamard(
    shape: int | Shape,
    rate: float | None = None,
    *,
    count: int | None = None,
    order: str | ArrayLike = "auto",
    coding: str = "binary",
    seed: int = 0,
) -> "HadamardPatterns":
    """Create Hadamard patterns: ``outer(W[u], W[v])`` for Walsh functions W in sequency order.

    Parameters
    ----------
    shape : int or (int, int)
        Side of a square image, or (height, width).
    rate : float, optional
        Sampling rate: the number of measurements as a fraction of the pixel count (0.1 is 10%).
    count : int, optional
        Number of measurements, instead of `rate`. If both are None, sampling is full.
    order : str or array
        Display order: "auto", "natural", "sequency", "walsh-2d", "zigzag", "cake-cutting", "xy", "russian-doll",
        "random" or "scrambled", which also permutes the pixels. Alternatively a (K, 2) array of sequencies (u, v), or
        K row indices of ``scipy.linalg.hadamard(H * W)``.
    coding : {"binary", "pairs", "signed"}
        Masks of 0 and 1; each such mask followed by its complement; or masks of +1 and -1, for differential readings.
    seed : int
        Seed for the "random" and "scrambled" orders.

    Returns
    -------
    Patterns
        The measurement matrix.

    Raises
    ------
    InputError
        If an argument is out of range, or `order` is unknown or needs sides that are powers of two.

    References
    ----------
    W. K. Pratt, J. Kane and H. C. Andrews, "Hadamard transform image coding", Proceedings of the IEEE 57(1), 1969.

    Examples
    --------
    >>> sp.hadamard((64, 64), rate=0.1, coding="pairs")
    <820 hadamard patterns of 64x64>
    """
    shape = validation.validate_shape(shape)
    pixel_count = shape[0] * shape[1]
    if not isinstance(order, str):
        indices = _to_sequencies(order, shape) if np.ndim(order) == 1 else validation.validate_indices(order, shape)
        return HadamardPatterns(shape, validation.select_prefix(indices, pixel_count, rate, count), coding)
    count, rng = validation.resolve_count(pixel_count, rate, count), validation.create_rng(seed)
    indices = sort_sequencies(shape, order, rng)[:count]
    patterns = HadamardPatterns(shape, indices, coding, rng.permutation(pixel_count) if order == "scrambled" else None)
    return patterns.record_seed(seed) if order in ("random", "scrambled") else patterns


def _to_sequencies(row_indices: ArrayLike, shape: Shape) -> NDArray:
    """Return the (K, 2) sequencies of the rows of Sylvester's Hadamard matrix at `row_indices`."""
    if not is_dyadic(shape):
        raise InputError(f"row indices need sides that are powers of two, not {shape[0]}x{shape[1]}")
    rows = validation.validate_integer_pairs(np.stack([np.asarray(row_indices)] * 2, axis=1), "the row indices")[:, 0]
    if (max_row := shape[0] * shape[1] - 1) < rows.max() or rows.min() < 0:
        raise InputError(f"the row indices must be from 0 to {max_row}, not from {rows.min()} to {rows.max()}")
    vertical, horizontal = (np.argsort(compute_natural_indices(side)) for side in shape)
    vertical_indices, horizontal_indices = vertical[rows // shape[1]], horizontal[rows % shape[1]]
    return np.stack([vertical_indices, horizontal_indices], axis=1)


class HadamardPatterns(SeparablePatterns):
    """Outer products of Walsh functions. With a `permutation`, pixel p shows a pattern's entry ``permutation[p]``."""

    family = "hadamard"
    build_axis_functions = staticmethod(build_walsh_matrix)

    def __init__(self, shape: Shape, indices: NDArray, coding: str, permutation: NDArray | None = None) -> None:
        super().__init__(shape, indices, coding)
        if permutation is not None and not np.array_equal(np.sort(permutation), np.arange(self.pixels)):
            raise InputError(f"the permutation must list each of the {self.pixels} pixels once")
        self.permutation, self.orders, self.is_orthogonal = permutation, list_orders(self.shape), is_dyadic(self.shape)

    def reordered(self, name: str) -> Patterns:
        return hadamard(self.shape, count=len(self.indices), order=name, coding=self.coding)

    def identify_order(self) -> str | None:
        """Return the name of the order that reproduces these patterns, with their `generator_seed`, or None."""
        if self.permutation is not None:
            return "scrambled"
        for name in self.orders if self.generator_seed is None else ("random",):
            sequencies = sort_sequencies(self.shape, name, validation.create_rng(self.generator_seed or 0))
            if np.array_equal(sequencies[: len(self.indices)], self.indices):
                return name
        return None

    def from_table(self, values: NDArray) -> NDArray:
        if self.coding == "pairs" or values.ndim < 2 or np.any(self.indices.max(axis=0) >= values.shape[-2:]):
            raise InputError(f"a table of shape {values.shape} does not have one entry for each of {self}")
        rows, columns = self.indices[:, 0], self.indices[:, 1]
        return values[..., rows, columns]

    def build_transform(self, indices: NDArray) -> WalshTransform:
        return WalshTransform(self.shape, indices, self.permutation)
