"""Candidate periods of the pattern clock: the spectral lines of a recording's edge energy."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.timing.chunked_signal import ChunkedSignal, choose_decimation_factor

MIN_PERIOD = 2.2
"""In samples: a little above the Nyquist limit."""
_OCTAVE = (5, 10)
"""The periods, in blocks, searched at each decimation. Shorter ones resemble the aliases of their harmonics."""
_MAX_LENGTH_RATIO = 256
"""How many times longer than its run a recording may be: a DMD can upload for far longer than it displays. This many
segments, spread over the recording, are also enough to overlap the run."""
_SEGMENT_LENGTH = 2048
"""A few hundred slots, or one DMD upload: the clock need not keep its phase for longer."""
_FFT_LENGTH = 2 * _SEGMENT_LENGTH
"""With parabolic interpolation of the peak, this zero padding locates a line to a twentieth of its width."""
_DETECTION_NATS = 5.0
"""The margin over the largest peak that noise gives in a band. Each line is tested later, so a false one is cheap."""


def compute_edge_energy(samples: NDArray, radius: int) -> NDArray:
    """Return the squared positive and negative response of a step filter with `radius` samples on each side.

    `samples` of shape (..., n) give (2, ..., n - 2 * radius). Rises and falls are kept separate because their sum has
    twice the clock's frequency when the light is blanked for half of each slot.
    """
    centered: NDArray = samples - samples[..., :1]
    sums: NDArray = centered.cumsum(axis=-1)
    before, center, after = sums[..., : -2 * radius], sums[..., radius:-radius], sums[..., 2 * radius :]
    steps = after - 2 * center + before
    return np.stack([steps.clip(0), steps.clip(None, 0)]) ** 2


def _find_spectral_line(blocks: ChunkedSignal, min_period: float, max_period: float) -> tuple[float, float] | None:
    """Return the period and amplitude of the edge energy's largest peak in a band, if significant (Welch's method)."""
    from scipy import fft
    from scipy.ndimage import uniform_filter1d

    size, radius = min(_SEGMENT_LENGTH, blocks.length), 1 + (min_period >= _OCTAVE[0])
    segment_count = min(blocks.length / size, _MAX_LENGTH_RATIO)
    starts = np.linspace(0, blocks.length - size, int(np.ceil(segment_count))).astype(int)
    segments = np.array([blocks.read_padded(start - radius, start + size + radius) for start in starts])
    energy = compute_edge_energy(segments, radius)
    # Local normalization keeps a large background signal, or a few coarse patterns, from dominating the spectrum.
    local_mean = np.abs(uniform_filter1d(uniform_filter1d(energy, 4 * _OCTAVE[1]), 4 * _OCTAVE[1]))
    energy = ((energy - local_mean) / (local_mean + 1e-12 * energy.mean() + 1e-300)).astype(np.float32)
    power = np.mean(np.abs(fft.rfft(energy, _FFT_LENGTH)) ** 2, axis=(0, 1), dtype=float)
    first, last = int(_FFT_LENGTH / max_period), int(_FFT_LENGTH / min_period) + 1
    band = power[first : last + 1]
    peak = first + int(np.argmax(band))
    if not power[peak] > max(power[peak - 1], power[peak + 1]):
        return None
    # The mean of K periodograms is gamma distributed. Rises and falls are correlated, so they count as one.
    noise_floor = np.median(power[int(0.7 * peak) : int(1.3 * peak)]) + 1e-9 * power[peak]
    ratio = power[peak] / noise_floor
    if ratio <= 1 or segment_count * (ratio - 1 - np.log(ratio)) < _DETECTION_NATS + np.log(size / min_period):
        return None
    left, top, right = power[peak - 1 : peak + 2]
    frequency = peak + (right - left) / (2 * (2 * top - left - right))
    return _FFT_LENGTH / frequency, float(np.sqrt(top - noise_floor) / size)


def estimate_clock_periods(signal: ChunkedSignal, max_period: float, min_period: float = MIN_PERIOD) -> list[float]:
    """Return the periods, in samples, of the significant spectral lines in a range, the most probable clock first.

    Sharp edges make harmonics as strong as the fundamental, and complementary pairs make a weak line at twice its
    period. Ranking by amplitude times the square root of the period puts the fundamental before both.
    """
    min_period, scores = max(min_period, MIN_PERIOD, max_period / _MAX_LENGTH_RATIO), {}
    factor = choose_decimation_factor(min_period, _OCTAVE[0])
    bands: list[tuple[int, float, float]] = [(1, MIN_PERIOD, _OCTAVE[0])]
    while factor * _OCTAVE[0] <= max_period:
        bands.append((factor, *_OCTAVE))
        factor *= 2
    for factor, low, high in bands:
        low, high = max(low, min_period / factor), min(high, max_period / factor)
        if low <= high and (line := _find_spectral_line(signal.to_block_means(factor), low, high)):
            scores[line[0] * factor] = line[1] * (line[0] * factor) ** 0.5
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    tolerance = _OCTAVE[1] / _SEGMENT_LENGTH  # a line on the border of two bands is found in both
    return [period for rank, period in enumerate(ranked) if not np.isclose(period, ranked[:rank], tolerance).any()]
