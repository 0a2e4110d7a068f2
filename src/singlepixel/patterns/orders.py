"""Display orders of Hadamard patterns."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.patterns.walsh import compute_natural_indices, is_dyadic
from singlepixel.validation import Shape

_REORDERINGS = ("auto", "natural", "sequency", "walsh-2d", "zigzag", "cake-cutting", "xy", "russian-doll", "random")
ORDERS = (*_REORDERINGS, "scrambled")
_DYADIC_ORDERS = ("natural", "sequency", "russian-doll")
_DITHER_AMPLITUDE = 0.9


def compute_dither(row: NDArray, column: NDArray) -> NDArray:
    """Return values in [0, 1) that are uniform over any small patch of a grid (the R2 low-discrepancy sequence)."""
    return (0.7548776662 * row + 0.5698402910 * column) % 1


def list_orders(shape: Shape) -> tuple[str, ...]:
    """Return the orders that exist for `shape`, except "scrambled", which changes the masks as well as their order."""
    return tuple(name for name in _REORDERINGS if is_dyadic(shape) or name not in _DYADIC_ORDERS)


def sort_sequencies(shape: Shape, order: str, rng: np.random.Generator) -> NDArray:
    """Return all (vertical, horizontal) sequencies in the named `order`. Ties are in row-major order."""
    if order not in ORDERS:
        raise InputError(f"unknown order {order!r}; choose from {', '.join(ORDERS)}")
    if order in _DYADIC_ORDERS and not is_dyadic(shape):
        raise InputError(f"the order {order!r} needs sides that are powers of two, not {shape[0]}x{shape[1]}")
    return sort_table_indices(_compute_sort_keys(shape, order, rng))


def sort_table_indices(keys: NDArray) -> NDArray:
    """Return the (row, column) of each entry of the 2D array `keys`, in stable ascending order."""
    return np.stack(np.divmod(np.argsort(keys, axis=None, kind="stable"), keys.shape[1]), axis=1)


def _compute_sort_keys(shape: Shape, order: str, rng: np.random.Generator) -> NDArray:
    """Return the (H, W) sort key of each sequency pair (u, v) in the named `order`."""
    height, width = shape
    u, v = np.ogrid[:height, :width]
    match order:
        case "auto":
            fy, fx = u / height, v / width
            cost = fy * fx + (0.9 * fy**2 + fx**2 / 0.9) / 4
            # A dithered boundary lets the network resolve aliases. Other sides need a staircase for their fast basis.
            dither = _DITHER_AMPLITUDE * compute_dither(u, v) * is_dyadic(shape)
            return cost * np.exp(dither)
        case "natural":
            return compute_natural_indices(height)[u] * width + compute_natural_indices(width)[v]
        case "sequency":
            return np.argsort(compute_natural_indices(height * width))[_compute_sort_keys(shape, "natural", rng)]
        case "walsh-2d":
            return u * width + v
        case "zigzag":
            return u + v
        case "cake-cutting":
            return (u + 1) * (v + 1)
        case "xy":
            return u * v + (u * u + v * v) / 4
        case "russian-doll":
            octave = np.frexp(np.maximum(u, v))[1].astype(np.int64)
            return octave * (height * width + 1) + (u + 1) * (v + 1)
    return np.append(-1, rng.permutation(height * width - 1)).reshape(shape)  # random, with the all-on pattern first
