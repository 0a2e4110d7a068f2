"""The error from coarse gaps: spatial frequencies with a high prior variance that the patterns did not measure.

Random or truncated natural Hadamard orders leave such gaps. The error in them is smooth and extends over the whole
image, so an error head, which is convolutional, misjudges it. It is computed instead as the Gaussian posterior
variance, times the fraction of that variance which the method leaves. That fraction is measured by an equivariant
bootstrap: the method and the Wiener filter both reconstruct shifted and transposed copies of the method's image.
"""

from weakref import WeakKeyDictionary

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.inference.modes import Modes
from singlepixel.inference.modes.adaptive import AdaptiveModes
from singlepixel.inference.prior import compute_prior_spectrum
from singlepixel.solvers.reconstructor import Reconstructor, Solution
from singlepixel.solvers.uncertainty.posterior_variance import sample_null_space

_MIN_GAP_FRACTION = 0.15
"""Coarse-to-fine orders have less than 0.05."""
_MIN_EXCESS_OVER_RANDOM = 1.3
"""The error heads are calibrated for the gaps of random masks. This factor allows for the sampling error."""
# Fitted to the validation photos.
_VARIANCE_MARGIN = 0.75
_HEAD_EXPONENT = 0.25
_TRANSFORMS = ((0.17, -0.11, True), (-0.2, 0.11, True), (0.09, 0.3, True), (-0.14, -0.22, False))
"""Vertical and horizontal shifts as fractions of a side, and whether to transpose."""
_gap_fractions: WeakKeyDictionary[Modes, float] = WeakKeyDictionary()


def compute_gap_fraction(modes: Modes) -> float:
    """Return the fraction of the noiseless posterior variance that lies in coarse gaps, or 0 if it is negligible.

    As many random masks would leave no frequency with a variance above the level n that solves
    ``sum(S / (S + n)) = rank``, for the prior spectrum S. The gaps are what the patterns miss of ``max(S - n, 0)``.
    """
    # Adaptive masks leave gaps only where the scene is smooth, and a shifted copy of the scene would not match them.
    if modes.is_complete or modes.is_scrambled or isinstance(modes, AdaptiveModes):
        return 0.0
    spectrum = compute_prior_spectrum(modes.patterns.shape)
    levels = np.geomspace(spectrum.max(), spectrum.min(), 64)
    level = np.interp(modes.rank, [np.sum(spectrum / (spectrum + value)) for value in levels], levels)
    random_fraction = np.average((1 - level / spectrum).clip(0), weights=spectrum / (spectrum + level) ** 2)
    gap_variance, variance = (np.mean(sample_null_space(modes, floor) ** 2) for floor in (level, 0))
    threshold = max(_MIN_GAP_FRACTION, _MIN_EXCESS_OVER_RANDOM * random_fraction)
    return float(min(gap_variance / variance, 1)) if gap_variance > threshold * variance else 0.0


def get_gap_fraction(modes: Modes) -> float:
    """Return `compute_gap_fraction`, cached for the lifetime of `modes`."""
    if modes not in _gap_fractions:
        _gap_fractions[modes] = compute_gap_fraction(modes)
    return _gap_fractions[modes]


def _transform_images(images: NDArray, row_shift: float, column_shift: float, is_transposed: bool) -> NDArray:
    """Return a shifted, optionally transposed window of the same shape from the mirrored tiling of `images`."""
    (height, width), margin = images.shape[1:], max(images.shape[1:])
    tiling = np.pad(images.mT if is_transposed else images, ((0, 0), *[(margin, 2 * margin)] * 2), "symmetric")
    top, left = margin + round(row_shift * height), margin + round(column_shift * width)
    return tiling[:, top : top + height, left : left + width]


def estimate_remaining_fraction(method: Reconstructor, wiener: Reconstructor, solution: Solution) -> NDArray:
    """Return the (batch,) squared error of `method` relative to that of `wiener`, on scenes like the `solution`."""
    assert solution.noise is not None and solution.offset is not None
    patterns, rng, totals = method.patterns, np.random.default_rng(0), np.zeros((2, len(solution.images)))
    for transform in _TRANSFORMS:
        scenes = _transform_images(solution.images, *transform)
        noise = solution.noise[:, None] * rng.standard_normal(len(patterns))
        readings = patterns.forward(scenes) + solution.offset[:, None] + noise
        totals += [np.var(solver.solve(readings).images - scenes, axis=(1, 2)) for solver in (method, wiener)]
    return np.divide(*totals, out=np.ones_like(totals[0]), where=totals[0] < totals[1])


def compute_error_margin(modes: Modes) -> float:
    """Return the factor on the posterior standard deviation.

    The prior's scale is fitted to the measured modes, which are mostly fine. The fewer they are, the more that
    understates a photo's power in the gaps.
    """
    return float(np.sqrt(1 + _VARIANCE_MARGIN * get_gap_fraction(modes) * (1 - modes.sampling_rate) ** 2))


def combine_errors(head_error: NDArray, posterior_std: NDArray, gap_fraction: float) -> NDArray:
    """Return a (batch, H, W) error map, from that of the error head and the method's share of the posterior.

    Its total is a weighted geometric mean of theirs. Its `gap_fraction` is distributed like the posterior variance.
    """
    variances = np.square([head_error, posterior_std], dtype=float)
    head_total, posterior_total = totals = variances.mean(axis=(2, 3), keepdims=True) + np.finfo(float).tiny
    head_profile, posterior_profile = variances / totals
    profile = gap_fraction * posterior_profile + (1 - gap_fraction) * head_profile
    total = head_total**_HEAD_EXPONENT * posterior_total ** (1 - _HEAD_EXPONENT)
    return np.sqrt(total * profile)
