"""Fourier single-pixel imaging: phase-shifted sinusoidal patterns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from singlepixel.arrays import Array, Constant, NDArray, Selection, flatten_batch, get_namespace, to_real_array
from singlepixel.errors import InputError
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.basis import Basis, DuplicateAverager, compute_separable_variances
from singlepixel.patterns.coding import select_complete_patterns
from singlepixel.patterns.harmonics import DistortedFourierPatterns
from singlepixel.validation import Shape, resolve_count, validate_integer, validate_integer_pairs, validate_shape

MAX_STEPS = 360
_MIN_SINGULAR_VALUE = 0.2
"""Of the phasor matrix. Two phases 16 degrees apart reach it; phases in radians that are read as degrees do not."""


def fourier(
    shape: int | Shape,
    rate: float | None = None,
    *,
    count: int | None = None,
    steps: int | ArrayLike = 4,
    frequencies: ArrayLike | None = None,
) -> "FourierPatterns":
    """Create phase-shifted sinusoids for Fourier single-pixel imaging.

    Each frequency and phase has one frame, ``(1 + cos(2 pi (fy row / H + fx column / W) + phase)) / 2``. The
    frequencies are the ``ceil(count / 2)`` lowest. Full sampling needs up to two more, because the zero and Nyquist
    frequencies determine one real coefficient each instead of two.

    Parameters
    ----------
    shape : int or (int, int)
        Side of a square image, or (height, width).
    rate : float, optional
        Sampling rate: the number of measurements as a fraction of the pixel count (0.1 is 10%).
    count : int, optional
        Number of measurements, instead of `rate`. If both are None, sampling is full.
    steps : int or list of float
        Number of evenly spaced phases per frequency, or the phases in degrees, in display order.
    frequencies : array of shape (K, 2), optional
        Explicit (fy, fx) in cycles per image, in display order, instead of `rate` or `count`.

    Returns
    -------
    Patterns
        The measurement matrix.

    Raises
    ------
    InputError
        If an argument is out of range, `frequencies` is combined with `rate` or `count`, or the phases cannot
        separate the cosine from the sine.

    References
    ----------
    Z. Zhang, X. Ma and J. Zhong, "Single-pixel imaging by means of Fourier spectrum acquisition", Nature
    Communications 6, 6225, 2015.

    Examples
    --------
    >>> sp.fourier(32, rate=0.25, steps=3)
    <384 fourier patterns of 32x32>
    >>> sp.fourier(32, rate=0.25, steps=[0, 180, 90, 270]).phases
    (0.0, 180.0, 90.0, 270.0)
    """
    shape, phases = validate_shape(shape), _resolve_phases(steps)
    if np.linalg.svd(_compute_phasors(phases), compute_uv=False)[1:].sum() < _MIN_SINGULAR_VALUE:
        raise InputError(
            f"the phase steps {phases.round(3).tolist()} cannot separate a cosine from a sine; "
            "give `steps=` a count of 3 or more, or phases in degrees such as 0, 90, 180, 270"
        )
    if frequencies is None:
        count = resolve_count(math.prod(shape), rate, count)
        frequencies = _sort_frequencies(shape)[: None if count == math.prod(shape) else math.ceil(count / 2)]
    elif rate is not None or count is not None:
        raise InputError("give either the frequencies or a rate or count, not both")
    return FourierPatterns(shape, frequencies, steps)


def _resolve_phases(steps: int | ArrayLike) -> NDArray:
    """Return the phases in degrees, from a count of evenly spaced `steps` or from a list of phases."""
    phases = to_real_array(steps, "the phase steps").astype(float)
    count = len(phases) if phases.ndim else validate_integer(steps, "`steps=`")
    if phases.ndim > 1 or count > MAX_STEPS:
        raise InputError(f"`steps=` must be a count or a flat list of at most {MAX_STEPS} phases")
    return phases if phases.ndim else 360 * np.arange(count) / count


def _compute_phasors(phases: NDArray) -> NDArray:
    """Return the (2, steps) cosines and sines of `phases` in degrees."""
    return np.stack([np.cos(np.radians(phases)), np.sin(np.radians(phases))])


def _to_flat_indices(frequencies: NDArray, shape: Shape) -> NDArray:
    """Return the index of each (fy, fx) in the flattened DFT of an image of `shape`."""
    return np.asarray(np.ravel_multi_index(tuple(frequencies.T), shape, mode="wrap"))


def _sort_frequencies(shape: Shape) -> NDArray:
    """Return one (fy, fx) of each conjugate pair of frequencies, from low to high."""
    middle = (np.array(shape) - 1) // 2
    frequencies = (np.indices(shape).reshape(2, -1).T + middle) % shape - middle
    half_plane = frequencies[_to_flat_indices(frequencies, shape) <= _to_flat_indices(-frequencies, shape)]
    fy, fx = np.abs(half_plane / shape).T
    # Horizontal and vertical edges are the most common, so the cross term delays diagonal frequencies.
    return half_plane[np.argsort(fy**2 + fx**2 + fy * fx, kind="stable")]


class _PartialDft:
    """Selected real components of an image's DFT.

    Component k is the real part at flat index k, and component k + pixels is the imaginary part.
    """

    def __init__(self, shape: Shape, components: NDArray) -> None:
        self._shape = shape
        is_imaginary, row, column = np.unravel_index(components.ravel(), (2, *shape))
        # The spectrum of a real image is Hermitian, and columns beyond the highest selected one need no transform.
        is_mirrored = column > shape[1] // 2
        row, column = np.where(is_mirrored, -row % shape[0], row), np.where(is_mirrored, shape[1] - column, column)
        self._spectrum_shape = (2, shape[0], int(column.max()) + 1)
        flat_indices = np.ravel_multi_index((is_imaginary, row, column), self._spectrum_shape)
        self._selection = Selection(flat_indices, math.prod(self._spectrum_shape))
        signs = np.where(is_mirrored & (is_imaginary == 1), -1.0, 1.0)
        is_counted_twice = 2 * column % shape[1] > 0  # by the inverse real FFT
        self._signs, self._weights = Constant(signs), Constant(signs * math.prod(shape) / (1 + is_counted_twice))

    def analyze_images(self, images: Array) -> Array:
        """Return the (batch, components) values of (batch, H, W) `images`."""
        xp = get_namespace(images)
        spectrum = flatten_batch(xp.fft.fft(xp.fft.rfft(images)[..., : self._spectrum_shape[2]], axis=1))
        components = self._selection.gather_values(xp.concat([xp.real(spectrum), xp.imag(spectrum)], axis=1))
        return components * self._signs.cast_like(images)

    def synthesize_images(self, values: Array) -> Array:
        """Apply the adjoint of `analyze_images`."""
        fft = get_namespace(values).fft
        parts = self._selection.scatter_add(values * self._weights.cast_like(values)).reshape(-1, *self._spectrum_shape)
        return fft.irfft(fft.ifft(parts[:, 0] + 1j * parts[:, 1], axis=1), n=self._shape[1])


class FourierPatterns(Patterns):
    """One frame for each phase step of each of the (K, 2) `frequencies`. The phase varies fastest."""

    family, per_pattern_field = "fourier", "frequencies"
    peak, is_grey = 1.0, True

    def __init__(self, shape: Shape, frequencies: ArrayLike, steps: int | ArrayLike) -> None:
        self.frequencies, phases = validate_integer_pairs(frequencies, "the frequencies"), _resolve_phases(steps)
        self.phases, self.phasors = tuple(phases.tolist()), Constant(_compute_phasors(phases))
        self.steps = self.frames_per_pattern = len(phases)
        self._steps_argument = steps if np.ndim(steps) == 0 else phases
        super().__init__(shape, len(self.frequencies) * self.steps)
        self._dft = _PartialDft(self.shape, _to_flat_indices(self.frequencies, self.shape)[:, None] + [0, self.pixels])
        # Two phases do not determine the image sum, so a frequency cannot be decoded independently of the others.
        self.is_unstructured = len(np.unique(phases.round(6) % 360)) < 3

    def fields(self) -> dict[str, Any]:
        return {"shape": self.shape, "frequencies": self.frequencies, "steps": self._steps_argument}

    def subset(self, kept: NDArray) -> Patterns | None:
        if (is_kept := select_complete_patterns(kept, self.steps)) is None:
            return None
        return FourierPatterns(self.shape, self.frequencies[is_kept], self._steps_argument)

    def mapped(self, function: Callable[[NDArray], NDArray]) -> Patterns:
        return DistortedFourierPatterns(self, function)

    def light(self, images: Array) -> Array:
        return self.measure(images)

    def measure(self, images: Array) -> Array:
        modulation = self._dft.analyze_images(images).reshape(-1, 2) @ self.phasors.cast_like(images)
        return (flatten_batch(images).sum(axis=1, keepdims=True) + modulation.reshape(-1, len(self))) / 2

    def combine_steps(self, readings: Array, weights: Constant) -> Array:
        """Sum the phase steps of each frequency with (n, steps) `weights`: (batch, len) to (batch, K * n)."""
        return (readings.reshape(-1, self.steps) @ weights.cast_like(readings).T).reshape(len(readings), -1)

    def backproject(self, readings: Array) -> Array:
        sinusoids = self._dft.synthesize_images(self.combine_steps(readings, self.phasors))
        return (sinusoids + readings.sum(axis=1)[:, None, None]) / 2

    def basis(self) -> Basis | None:
        return None if self.is_unstructured else _FourierBasis(self)


class _FourierBasis(Basis):
    """A cosine and a sine for each distinct frequency, and the constant, which any frequency's steps determine."""

    def __init__(self, patterns: FourierPatterns) -> None:
        self._patterns, pixel_count = patterns, patterns.pixels
        # Least-squares demodulation of one frequency's readings, (total + a cos(phase) + b sin(phase)) / 2.
        demodulator = 2 * np.linalg.pinv(np.vstack([np.ones(patterns.steps), patterns.phasors.value])).T
        self._total_weights, self._quadrature_weights = Constant(demodulator[:1]), Constant(demodulator[1:])
        variances = (demodulator**2).sum(axis=1)
        indices, conjugates = (_to_flat_indices(sign * patterns.frequencies, patterns.shape) for sign in (1, -1))
        self._has_zero_frequency = np.any(indices == 0)
        components = (np.minimum(indices, conjugates)[:, None] + [0, pixel_count]).ravel()
        sine_signs = np.sign(conjugates - indices)
        signs = np.stack([np.ones(len(indices)), sine_signs], axis=1).ravel()
        norms = np.repeat(np.where(indices == conjugates, pixel_count, pixel_count / 2), 2) ** 0.5
        nonzero = np.flatnonzero(signs)  # a self-conjugate frequency has no sine
        self._nonzero, self._scales = Selection(nonzero, len(signs)), Constant((signs / norms)[nonzero])
        self._averager = DuplicateAverager(components[nonzero])
        self._components, norms = self._averager.keys, self._averager.compute_means(norms[None, nonzero])[0]
        self.noise_variances = variances[1 + self._components // pixel_count] / norms**2 / self._averager.counts
        if not self._has_zero_frequency:
            self._components, norms = np.append(0, self._components), np.append(pixel_count**0.5, norms)
            self.noise_variances = np.append(variances[0] / len(indices) / pixel_count, self.noise_variances)
        self._norms, self._dft = Constant(norms), _PartialDft(patterns.shape, self._components)

    def analyze_images(self, images: Array) -> Array:
        return self._dft.analyze_images(images) / self._norms.cast_like(images)

    def synthesize_images(self, coefficients: Array) -> Array:
        return self._dft.synthesize_images(coefficients / self._norms.cast_like(coefficients))

    def decode_readings(self, readings: Array) -> Array:
        xp, patterns = get_namespace(readings), self._patterns
        quadratures = self._nonzero.gather_values(patterns.combine_steps(readings, self._quadrature_weights))
        coefficients = self._averager.compute_means(quadratures * self._scales.cast_like(readings))
        if self._has_zero_frequency:
            return coefficients
        total = xp.mean(patterns.combine_steps(readings, self._total_weights), axis=1, keepdims=True)
        return xp.concat([total / patterns.pixels**0.5, coefficients], axis=1)

    def compute_variances(self, spectra: NDArray) -> NDArray:
        shape, dft_rows, row_indices = self._patterns.shape, [], []
        for side, indices in zip(shape, np.unravel_index(self._components, (2, *shape))[1:], strict=True):
            folded = np.minimum(indices, side - indices)
            frequencies, inverse = np.unique(folded, return_inverse=True)
            exponents = 2j * np.pi * np.outer(frequencies, np.arange(side)) / side
            dft_rows.append(np.exp(exponents) / side**0.5)
            row_indices.append(inverse)
        return compute_separable_variances(dft_rows[0], dft_rows[1], spectra)[:, row_indices[0], row_indices[1]]
