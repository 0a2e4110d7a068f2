"""Conversion of Hadamard patterns and readings to and from spyrit and deepinv. Neither has to be installed."""

from typing import Any

import numpy as np

from singlepixel.arrays import Array, NDArray, to_numpy, to_real_array
from singlepixel.errors import InputError
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.coding import encode_readings
from singlepixel.patterns.hadamard import HadamardPatterns
from singlepixel.patterns.walsh import compute_natural_indices, is_dyadic
from singlepixel.validation import validate_shape


def _validate_convertible(patterns: Patterns) -> HadamardPatterns:
    """Return `patterns`, provided that they are distinct, unscrambled Hadamard patterns with power-of-two sides."""
    if not isinstance(patterns, HadamardPatterns) or patterns.permutation is not None or not is_dyadic(patterns.shape):
        raise InputError(f"conversion needs unscrambled Hadamard patterns with power-of-two sides, not {patterns}")
    if len(np.unique(patterns.indices, axis=0)) < len(patterns.indices):
        raise InputError(f"conversion needs distinct patterns, but {patterns} contain duplicates")
    return patterns


def _to_coefficient_tables(patterns: HadamardPatterns, readings: Array) -> NDArray:
    """Return the orthonormal Walsh coefficients as (..., H, W) in sequency order, with 0 where unmeasured."""
    values, basis = to_numpy(patterns.checked_readings(readings)).astype(float), patterns.basis()
    tables = np.zeros((values.size // len(patterns), patterns.pixels))
    measured_indices = np.ravel_multi_index(tuple(patterns.indices.T), patterns.shape)
    indices = np.union1d(measured_indices, [0] if basis.is_approximate else []).astype(int)
    tables[:, indices] = basis.decode_readings(values.reshape(len(tables), -1))
    return tables.reshape(*values.shape[:-1], *patterns.shape)


def from_spyrit(operator: Any) -> Patterns:
    """Convert a spyrit measurement operator to patterns. Its readings need no conversion.

    Parameters
    ----------
    operator : HadamSplit2d
        The operator, or any object with its attributes ``indices``, ``M`` and ``meas_shape``.

    Returns
    -------
    Patterns
        Hadamard patterns with the coding "pairs".

    Raises
    ------
    InputError
        If the operator's shape or indices are out of range.

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> sp.from_spyrit(SimpleNamespace(indices=np.arange(64), M=16, meas_shape=(8, 8)))
    <32 hadamard patterns of 8x8>
    """
    flat_indices = to_numpy(operator.indices)[: operator.M]
    shape = validate_shape(tuple(operator.meas_shape))
    return HadamardPatterns(shape, np.stack(np.divmod(flat_indices, shape[1]), axis=1), "pairs")


def to_spyrit(patterns: Patterns, readings: Array | None = None) -> tuple[NDArray, int, NDArray | None]:
    """Convert patterns to the arguments of spyrit's ``HadamSplit2d(h, M, order)``, and readings to its pairs.

    Parameters
    ----------
    patterns : Patterns
        Distinct, unscrambled Hadamard patterns with sides that are powers of two.
    readings : array of shape (..., len), optional
        Readings to convert.

    Returns
    -------
    order : array of shape (H, W)
        Priority of each pattern: highest for the first, and 0 if unmeasured.
    M : int
        Number of patterns.
    pairs : array of shape (..., 2 * M) or None
        The readings as complementary pairs, if `readings` is given.

    Raises
    ------
    InputError
        If `patterns` cannot be converted, or signed `readings` do not include the all-on pattern.

    Examples
    --------
    >>> order, M, pairs = sp.to_spyrit(sp.hadamard(8, 0.25), np.ones(16))
    >>> order.shape, M, pairs.shape
    ((8, 8), 16, (32,))
    """
    patterns = _validate_convertible(patterns)
    order, (u, v) = np.zeros(patterns.shape), patterns.indices.T
    order[u, v] = np.arange(len(u), 0, -1)
    if readings is None:
        return order, len(u), None
    if patterns.coding == "signed" and not order[0, 0]:
        raise InputError("signed readings without the all-on pattern cannot be split into pairs")
    tables = _to_coefficient_tables(patterns, readings) * patterns.pixels**0.5
    batch = tables.reshape(-1, *patterns.shape)
    return order, len(u), encode_readings(batch[:, u, v], batch[:, 0, :1], "pairs").reshape(*tables.shape[:-2], -1)


def from_deepinv(physics: Any, measurements: Array | None = None) -> tuple[Patterns, NDArray | None]:
    """Convert a deepinv single-pixel camera to patterns, and its measurements to readings.

    Parameters
    ----------
    physics : SinglePixelCamera
        The camera, or any object with its attribute ``mask``.
    measurements : array of shape (..., H, W), optional
        Measurements to convert.

    Returns
    -------
    patterns : Patterns
        Hadamard patterns with the coding "signed".
    readings : array of shape (..., len) or None
        The readings, if `measurements` is given.

    Raises
    ------
    InputError
        If the camera has ``fast=False``, its mask is empty or too large, or `measurements` is not real and finite.

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> patterns, readings = sp.from_deepinv(SimpleNamespace(mask=np.ones((1, 1, 8, 8))), np.ones((8, 8)))
    >>> patterns, readings.shape
    (<64 hadamard patterns of 8x8>, (64,))
    """
    mask = to_numpy(physics.mask)
    if not getattr(physics, "fast", True) or not np.isin(mask, (0, 1)).all():
        raise InputError(
            "only a camera with fast=True has Hadamard patterns; this one's mask holds the singular values of random "
            "masks. Give sp.custom those masks, which are physics.A_adjoint of the unit vectors"
        )
    shape = validate_shape(mask.shape[-2:])
    rows, columns = map(compute_natural_indices, shape)
    indices = np.argwhere(mask.reshape(-1, *shape)[0][np.ix_(rows, columns)])
    patterns = HadamardPatterns(shape, indices, "signed")
    if measurements is None:
        return patterns, None
    values = to_numpy(to_real_array(measurements, "the measurements"))
    row_indices, column_indices = rows[indices[:, 0]], columns[indices[:, 1]]
    return patterns, values[..., row_indices, column_indices] * patterns.pixels**0.5


def to_deepinv(patterns: Patterns, readings: Array | None = None) -> tuple[NDArray, NDArray | None]:
    """Convert patterns to the mask of deepinv's ``SinglePixelCamera``, and readings to its measurements.

    Parameters
    ----------
    patterns : Patterns
        Distinct, unscrambled Hadamard patterns with sides that are powers of two.
    readings : array of shape (..., len), optional
        Readings to convert.

    Returns
    -------
    mask : array of shape (1, 1, H, W)
        1 for each measured Hadamard coefficient, in natural order.
    measurements : array of shape (..., H, W) or None
        The orthonormal coefficients, if `readings` is given.

    Raises
    ------
    InputError
        If `patterns` cannot be converted, or `readings` does not have one value per mask.

    Examples
    --------
    >>> mask, measurements = sp.to_deepinv(sp.hadamard(8, 0.25), np.ones(16))
    >>> mask.shape, measurements.shape
    ((1, 1, 8, 8), (8, 8))
    """
    patterns = _validate_convertible(patterns)
    rows, columns = np.ix_(*(np.argsort(compute_natural_indices(side)) for side in patterns.shape))
    is_measured = np.zeros(patterns.shape, np.float32)
    is_measured[tuple(patterns.indices.T)] = 1
    mask = is_measured[rows, columns]
    measurements = None if readings is None else mask * _to_coefficient_tables(patterns, readings)[..., rows, columns]
    return mask[None, None], measurements
