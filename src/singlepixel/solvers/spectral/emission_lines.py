"""Recovery of faint emission lines in small sources, which are too weak to enter a cube's spectral subspace.

A subspace component must exceed the noise of the whole cube, but a spot that is narrow in both wavelength and position
must exceed only its local noise. Matched filters search for such spots in the residual of the broad spectra, and
matching pursuit adds to each the least-squares amplitude that the cube does not yet have.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from singlepixel.arrays import NDArray, to_float32
from singlepixel.inference.modes.base import TINY
from singlepixel.solvers.spectral.subspace import SpectralSubspace, WhitenedModes

_SPOT_SIGMAS = (0.5, 1.0, 2.0, 4.0)
"""In pixels."""
_LINE_WIDTHS = (1, 2, 4, 8)
"""In channels."""
_MAX_SPOTS = 32
_CHUNK_PIXEL_COUNT = 2**21


@lru_cache(maxsize=16)
def _build_spot_profiles(length: int, sigma: float) -> NDArray:
    """Return a (length, length) matrix whose row i is a Gaussian centered on pixel i."""
    profiles = np.exp(-0.5 * ((np.arange(length)[:, None] - np.arange(length)) / sigma) ** 2)
    return (profiles * (profiles > 1e-6)).astype(np.float32)


def _iter_candidates(residual: NDArray, modes: WhitenedModes) -> Iterator[tuple[float, slice, tuple[NDArray, NDArray]]]:
    """Yield the strongest matches in the (C, rank) `residual`, for each spot size and line width.

    Each match is its approximate z-score, its channels, and the spot's vertical and horizontal profiles.
    """
    images, (height, width) = modes.apply_adjoint(to_float32(residual)), modes.modes.patterns.shape
    for sigma in _SPOT_SIGMAS:
        rows, columns = _build_spot_profiles(height, sigma), _build_spot_profiles(width, sigma)
        # Each profile is normalized, because a spot at the image border has fewer pixels and therefore less noise.
        sums = (rows / np.linalg.norm(rows, axis=1)[:, None]) @ images @ (columns / np.linalg.norm(columns, axis=1))
        sums, summed_width = sums.reshape(len(images), -1), 1
        noise_std = np.median(np.abs(sums.ravel()[:: 1 + sums.size // 4093])) / 0.6745 + TINY
        for line_width in _LINE_WIDTHS:
            if line_width > summed_width:
                sums, summed_width = sums[:-summed_width] + sums[summed_width:], line_width
            if not len(sums):
                break
            peak_indices = np.abs(sums).argmax(axis=1)
            scores = np.abs(sums[np.arange(len(sums)), peak_indices]) / (noise_std * line_width**0.5)
            for channel in np.argsort(-scores)[:_MAX_SPOTS]:
                row, column = divmod(peak_indices[channel], width)
                yield scores[channel], slice(channel, channel + line_width), (rows[row], columns[column])


def restore_lines(cube: NDArray, centered: NDArray, subspace: SpectralSubspace, modes: WhitenedModes) -> None:
    """Add to the (C, H, W) `cube`, in place, the spots in its (C, rank) `centered` coefficients that it is missing."""
    # A narrow component may hold only a part of its spot, so only the broad components are projected out.
    broad_vectors = subspace.vectors[:, np.sum(subspace.vectors**4, axis=0) < 1 / (2 * _LINE_WIDTHS[-1])]
    residual = centered / subspace.sigma[:, None]
    residual -= broad_vectors @ (broad_vectors.T @ residual)
    # Noise exceeds the high threshold in about 1 of 100 cubes, and the low threshold in about 1 of 10 channels.
    high_threshold = np.sqrt(2 * np.log(cube.size * len(_SPOT_SIGMAS) * len(_LINE_WIDTHS)))
    low_threshold = np.sqrt(2 * np.log(4 * centered.shape[1] + 4))
    chunk_size = max(2 * _LINE_WIDTHS[-1], _CHUNK_PIXEL_COUNT // cube[0].size)
    candidates = [
        (score, slice(start + band.start, start + band.stop), profiles)
        for start in range(0, len(cube), chunk_size)
        for score, band, profiles in _iter_candidates(residual[start : start + chunk_size + _LINE_WIDTHS[-1]], modes)
        if score > 0.9 * low_threshold
    ]
    if not (candidates := sorted(candidates, key=lambda candidate: -candidate[0])[: 8 * _MAX_SPOTS]):
        return
    spots, bands = np.stack([np.outer(*profiles) for *_, profiles in candidates]), [band for _, band, _ in candidates]
    atoms = to_float32(modes.analyze_images(spots))
    norms = np.linalg.norm(atoms, axis=1) + TINY
    atoms, spots = atoms / norms[:, None], spots / norms[:, None, None]
    correlations, weights = to_float32(residual) @ atoms.T, np.zeros((len(cube), len(bands)), np.float32)
    for column, band in zip(weights.T, bands, strict=True):
        column[band] = len(column[band]) ** -0.5
    for _ in range(_MAX_SPOTS):
        scores = abs((weights * correlations).sum(axis=0))
        if scores[best := int(np.argmax(scores))] < low_threshold:
            return
        band = bands[best]
        correlations[band] -= np.outer(correlations[band, best], atoms @ atoms[best])
        amplitudes = (centered[band] - modes.analyze_images(cube[band])) @ atoms[best]
        # Between the thresholds a spot may be noise, so it is shrunk about as much as a single-channel solver would.
        cube[band] += min(1, scores[best] / high_threshold) ** 2 * amplitudes[:, None, None] * spots[best]
