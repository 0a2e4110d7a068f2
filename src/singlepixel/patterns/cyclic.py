"""Cyclic S-matrices: every mask is a cyclic shift of one binary sequence, as on a rotating disc."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from singlepixel.arrays import Array, Constant, NDArray, Selection, flatten_batch, get_namespace, to_real_array
from singlepixel.errors import InputError
from singlepixel.patterns import coding as codings
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.basis import Basis
from singlepixel.patterns.dct import apply_dct
from singlepixel.validation import Shape, create_rng, resolve_count, validate_shape


def _is_prime(value: int) -> bool:
    return value > 1 and all(value % factor for factor in range(2, math.isqrt(value) + 1))


def _compute_legendre_symbols(prime: int) -> NDArray:
    """Return the Legendre symbol of each residue modulo `prime`: 0 for zero, 1 for a square, else -1."""
    symbols = np.full(prime, -1, np.int8)
    symbols[np.arange(prime) ** 2 % prime] = 1
    symbols[0] = 0
    return symbols


def _build_twin_prime_sequence(min_length: int) -> NDArray:
    """Return a sequence of length p (p + 2), for twin primes p and p + 2."""
    p = next(p for p in itertools.count(3) if p * (p + 2) >= min_length and _is_prime(p) and _is_prime(p + 2))
    first, second = np.tile(_compute_legendre_symbols(p), p + 2), np.tile(_compute_legendre_symbols(p + 2), p)
    return (second != 0) & (first != second)


def _build_maximal_length_sequence(min_length: int) -> NDArray:
    """Return a sequence of length 2^k - 1, from a linear-feedback shift register."""
    from scipy.signal import max_len_seq

    return np.asarray(max_len_seq(max(2, min_length.bit_length()))[0])


def _build_quadratic_residue_sequence(min_length: int) -> NDArray:
    """Return a sequence whose length is a prime of the form 4 m + 3."""
    prime = next(filter(_is_prime, itertools.count(min_length + (3 - min_length) % 4, 4)))
    return _compute_legendre_symbols(prime) >= 0


CONSTRUCTIONS: dict[str, Callable[[int], NDArray]] = {
    "twin-prime": _build_twin_prime_sequence,
    "maximal-length": _build_maximal_length_sequence,
    "quadratic-residue": _build_quadratic_residue_sequence,
}
"""Each function returns its shortest S-matrix sequence with at least the given length."""


def cyclic(
    shape: int | Shape,
    rate: float | None = None,
    *,
    count: int | None = None,
    construction: str | None = None,
    sequence: ArrayLike | None = None,
    coding: str = "binary",
    seed: int = 0,
) -> "CyclicPatterns":
    """Create rows of a cyclic S-matrix: at shift k, the pixel with row-major index p is ``sequence[(p + k) % n]``.

    The sequence length n is at least the pixel count, and full sampling uses all n shifts. The two are equal for
    shapes such as (41, 43), whose sides are twin primes, and (31, 33), which has 2^10 - 1 pixels.

    Parameters
    ----------
    shape : int or (int, int)
        Side of a square image, or (height, width).
    rate : float, optional
        Sampling rate: the number of measurements as a fraction of the pixel count (0.1 is 10%).
    count : int, optional
        Number of measurements, instead of `rate`. If both are None, sampling is full.
    construction : {"twin-prime", "maximal-length", "quadratic-residue"}, optional
        How to construct the sequence. The default is the construction with the shortest sequence.
    sequence : array of 0 and 1, optional
        A custom sequence, such as the one on a rotating disc.
    coding : {"binary", "pairs", "signed"}
        Masks of 0 and 1; each such mask followed by its complement; or masks of +1 and -1, for differential readings.
    seed : int
        Seed for the shifts below full sampling. They are random because consecutive shifts cannot resolve adjacent
        frequencies.

    Returns
    -------
    Patterns
        The measurement matrix.

    Raises
    ------
    InputError
        If an argument is out of range, both `construction` and `sequence` are given, or `sequence` is too short or
        not binary.

    References
    ----------
    M. Harwit and N. J. A. Sloane, "Hadamard Transform Optics", Academic Press, 1979.

    Examples
    --------
    >>> sp.cyclic((41, 43))
    <1763 cyclic patterns of 41x43>
    >>> sp.cyclic((1, 7), sequence=[1, 1, 1, 0, 1, 0, 0]).masks(1, 2)
    array([[[1., 1., 0., 1., 0., 0., 1.]]], dtype=float32)
    """
    shape = validate_shape(shape)
    pixel_count = math.prod(shape)
    count = resolve_count(pixel_count, rate, count, math.inf if rate is None else 1)
    if construction is not None and (sequence is not None or construction not in CONSTRUCTIONS):
        raise InputError(f"give either `sequence=` or one `construction=` of {', '.join(CONSTRUCTIONS)}")
    if sequence is None:
        names = CONSTRUCTIONS if construction is None else [construction]
        sequence = min((CONSTRUCTIONS[name](pixel_count) for name in names), key=len)
    if count > np.size(sequence):
        raise InputError(f"a sequence of length {np.size(sequence)} is too short for {count} masks")
    shifts = create_rng(seed).permutation(np.size(sequence))[: None if count == pixel_count else count]
    patterns = CyclicPatterns(shape, sequence, np.sort(shifts), coding)
    return patterns.record_seed(seed) if len(shifts) < np.size(sequence) else patterns


class CyclicPatterns(Patterns):
    """Pattern k is the binary `sequence`, rotated left by ``shifts[k]`` and truncated to the pixel count."""

    family, per_pattern_field = "cyclic", "shifts"
    peak, is_grey = 1.0, False

    def __init__(self, shape: Shape, sequence: ArrayLike, shifts: NDArray, coding: str) -> None:
        self.frames_per_pattern = codings.get_frame_count(coding)
        super().__init__(shape, len(shifts) * self.frames_per_pattern)
        bits = to_real_array(sequence, "the sequence's entries").ravel()
        if set(np.unique(bits)) != {0, 1}:
            raise InputError("the sequence must consist of 0 and 1, and contain both")
        if (n := len(bits)) < self.pixels or not 0 <= shifts.min() <= shifts.max() < n:
            raise InputError(f"a sequence of length {n} is too short for {len(shifts)} masks of {self.pixels} pixels")
        self.sequence, self.shifts, self.coding = bits.astype(np.int8), shifts, coding
        self.is_signed = coding == "signed"
        self._rows, self._hankel = Selection(shifts, n), _CyclicHankelMatrix(2.0 * bits - 1)

    def fields(self) -> dict[str, Any]:
        return {"shape": self.shape, "sequence": self.sequence, "shifts": self.shifts, "coding": self.coding}

    def subset(self, kept: NDArray) -> Patterns | None:
        is_kept = codings.select_complete_patterns(kept, self.frames_per_pattern)
        return None if is_kept is None else CyclicPatterns(self.shape, self.sequence, self.shifts[is_kept], self.coding)

    def in_pairs(self, count: int) -> Patterns:
        return CyclicPatterns(self.shape, self.sequence, self.shifts[:count], "pairs")

    def measure(self, images: Array) -> Array:
        vectors = flatten_batch(images)
        signed = self._rows.gather_values(self._hankel(vectors))
        return codings.encode_readings(signed, vectors.sum(axis=1, keepdims=True), self.coding)

    def backproject_signed(self, weights: Array) -> Array:
        """Sum the patterns of +1 and -1 with (batch, len(shifts)) `weights`, giving (batch, pixels)."""
        return self._hankel(self._rows.scatter_add(weights))[:, : self.pixels]

    def backproject(self, readings: Array) -> Array:
        signed, support = codings.encode_adjoint(readings, self.coding)
        return (self.backproject_signed(signed) + support.sum(axis=1, keepdims=True)).reshape(-1, *self.shape)

    def light(self, images: Array) -> Array:
        readings = self.measure(images)
        return 0 * readings + images.sum(axis=(1, 2))[:, None] if self.is_signed else readings

    def render_masks(self, indices: NDArray) -> NDArray:
        pattern_indices, frame_indices = np.divmod(indices, self.frames_per_pattern)
        windows = np.lib.stride_tricks.sliding_window_view(np.tile(self.sequence, 2), self.pixels)
        shifts = self.shifts[pattern_indices]
        signed_masks = windows[shifts].reshape(-1, *self.shape)
        masks = codings.encode_masks(signed_masks, self.coding)
        return masks[np.arange(len(indices)) * self.frames_per_pattern + frame_indices].astype(np.float32)

    def basis(self) -> Basis | None:
        if not np.array_equal(np.sort(self.shifts), np.arange(len(self.sequence))):
            return None
        power = abs(np.fft.fft(2.0 * self.sequence - 1)) ** 2
        is_s_matrix = np.allclose(power[1:], len(power) + 1)
        return _SMatrixBasis(self) if is_s_matrix else None


class _CyclicHankelMatrix:
    """Multiplies by the symmetric matrix ``sequence[(i + j) % n]`` with the FFT. Short vectors are zero-padded."""

    def __init__(self, sequence: NDArray) -> None:
        from scipy.fft import next_fast_len

        # An FFT of prime length is slow, so two periods of the sequence are embedded in a longer transform.
        self._length, self._fft_size = len(sequence), next_fast_len(2 * len(sequence), real=True)
        spectrum = np.fft.rfft(np.tile(sequence, 2), self._fft_size)
        self._real, self._imaginary = Constant(spectrum.real), Constant(spectrum.imag)

    def __call__(self, vectors: Array) -> Array:
        xp, spectrum = get_namespace(vectors), self._real.cast_like(vectors) + 1j * self._imaginary.cast_like(vectors)
        product = spectrum * xp.conj(xp.fft.rfft(vectors, n=self._fft_size))
        return xp.fft.irfft(product, n=self._fft_size)[:, : self._length]


class _SMatrixBasis(Basis):
    """The DCT basis of the full image, decoded by inverting the S-matrix of all n shifts in closed form.

    The matrix G of +1 and -1 satisfies ``G G = (n + 1) I - J``, with J all ones, and each row sums to s = 1 or -1. The
    signed readings g therefore give the image sum ``T = s sum(g)`` and the pixels ``(G g + T) / (n + 1)``.
    """

    def __init__(self, patterns: CyclicPatterns) -> None:
        n, pixel_count = len(patterns.sequence), patterns.pixels
        self._patterns, self._row_sum = patterns, 2.0 * patterns.sequence.sum() - n
        self.noise_variances = np.full(pixel_count, {"signed": 1, "pairs": 2, "binary": 4}[patterns.coding] / (n + 1))
        # Frames of 0 and 1 measure the mean far more precisely than other coefficients, and signed frames far less.
        self.noise_variances[0] *= 1 + pixel_count if patterns.is_signed else (n + 1 - pixel_count) / (n + 1)

    def analyze_images(self, images: Array) -> Array:
        return flatten_batch(apply_dct(images))

    def synthesize_images(self, coefficients: Array) -> Array:
        return apply_dct(coefficients.reshape(-1, *self._patterns.shape), inverse=True)

    def decode_readings(self, readings: Array) -> Array:
        coding, n, s = self._patterns.coding, len(self._patterns.sequence), self._row_sum
        total = readings.sum(axis=1, keepdims=True) * {"signed": s, "pairs": 1 / n, "binary": 2 / (n + s)}[coding]
        signed = 2 * readings - total if coding == "binary" else codings.compute_signed_readings(readings, coding)
        vectors = (self._patterns.backproject_signed(signed) + total) / (n + 1)
        return self.analyze_images(vectors.reshape(-1, *self._patterns.shape))

    def compute_variances(self, spectra: NDArray) -> NDArray:
        return flatten_batch(spectra)
