"""The spatial resolution that the readings support, excluding detail supplied by a prior.

Reconstructions from two halves of the repeats agree wherever a prior infers the same detail for both, correct or not.
The resolution is therefore the coarser of two limits:

- the noise limit, where the halves' Fourier ring correlation falls to 1/7 (Nieuwenhuizen et al., Nature Methods 10,
  2013);
- the sampling limit, where noiseless readings of random scenes recover less than half of a ring's power.

Each is computed with the method and with the linear Wiener filter, and the coarser counts. A learned prior then cannot
improve the figure, and a method that is worse than the Wiener filter is not credited with its resolution.
"""

from dataclasses import dataclass, replace

import numpy as np

from singlepixel.evaluation.fourier_ring_correlation import FrcCurve, compute_frc, compute_recovered_power
from singlepixel.inference.prior import compute_prior_spectrum
from singlepixel.patterns import Patterns
from singlepixel.patterns.dct import apply_dct
from singlepixel.pipeline.result import Result
from singlepixel.solvers.reconstructor import Reconstructor
from singlepixel.solvers.registry import MethodLike
from singlepixel.solvers.wiener import Wiener

FRC_THRESHOLD, POWER_THRESHOLD = 1 / 7, 0.5
_SIMULATED_PIXEL_COUNT = 2**15
_SCENE_MEAN = 3.0
"""In standard deviations, so that the scenes are non-negative, as networks and constraints expect."""


@dataclass(frozen=True)
class ResolutionEstimate:
    """The curves that limit the resolution. All periods are in pixels."""

    wiener_power: FrcCurve
    """The fraction of each ring's power that the Wiener filter recovers."""
    method_power: FrcCurve | None
    """The same for the result's method; None if that is the Wiener filter."""
    wiener_frc: FrcCurve | None = None
    """The FRC between the Wiener reconstructions of the odd and the even repeats; None without repeats."""
    method_frc: FrcCurve | None = None

    @property
    def sampling_limit(self) -> float:
        curves = filter(None, (self.wiener_power, self.method_power))
        return max(curve.find_cutoff_period(POWER_THRESHOLD) for curve in curves)

    @property
    def noise_limit(self) -> float | None:
        curves = filter(None, (self.wiener_frc, self.method_frc))
        return max((curve.find_cutoff_period(FRC_THRESHOLD) for curve in curves), default=None)

    @property
    def period(self) -> float:
        """The finest resolved period. Without repeats it is only a lower bound."""
        return max(self.sampling_limit, self.noise_limit or 0)


def _simulate_recovery(patterns: Patterns, method: MethodLike) -> FrcCurve:
    """Return the fraction of each ring's power that the method recovers from noiseless readings of Gaussian scenes."""
    normal = np.random.default_rng(0).standard_normal((-(-_SIMULATED_PIXEL_COUNT // patterns.pixels), *patterns.shape))
    scenes = _SCENE_MEAN + apply_dct(normal * compute_prior_spectrum(patterns.shape) ** 0.5, inverse=True)
    reconstructor = Reconstructor(patterns, method, 0)
    return compute_recovered_power(reconstructor(patterns.forward(scenes)), scenes)


def estimate_resolution(
    result: Result, patterns: Patterns, solver: MethodLike, scene_index: tuple[int, ...] = ()
) -> ResolutionEstimate:
    """Return the resolution limits of ``result.image[scene_index]``, which `solver` reconstructed from `patterns`."""
    is_wiener = isinstance(solver, Wiener)
    powers = _simulate_recovery(patterns, "wiener"), None if is_wiener else _simulate_recovery(patterns, solver)
    if (repeats := result.repeats) is None or len(repeats.readings) < 2:
        return ResolutionEstimate(*powers)
    halves = [repeats.select_rows((slice(start, None, 2), *scene_index)).average_repeats() for start in (0, 1)]

    def compute_half_frc(method: MethodLike) -> FrcCurve:
        settings = replace(result.settings, method=method, model=None)
        return compute_frc(*(result.solve_batch(half, settings).images for half in halves))

    return ResolutionEstimate(*powers, compute_half_frc("wiener"), None if is_wiener else compute_half_frc(solver))
