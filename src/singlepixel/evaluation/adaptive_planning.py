"""The comparison of adaptive sampling with the first choice of `plan`, under the same time and photon budget."""

import math
from dataclasses import dataclass, replace

import numpy as np

from singlepixel.evaluation.metrics import EXACT_PSNR
from singlepixel.evaluation.planning import PlanCandidate, format_size
from singlepixel.evaluation.runner import SkipReason, TrialRunner, TrialScore
from singlepixel.evaluation.trials import Trial
from singlepixel.pipeline.adaptive_sampler import MAX_MASK_VALUES, adaptive
from singlepixel.validation import Shape

_MAX_IMAGE_COUNT = 4
_MAX_DEFAULT_COST = 2**31
"""In masks squared times pixels. One scene then takes a few seconds to simulate."""


@dataclass(frozen=True)
class AdaptiveEstimate:
    """The simulated result of adaptive sampling. `Plan` documents the fields."""

    count: int
    pattern_rate: float
    design_seconds: float
    upload_seconds: float
    gain: float

    def describe_result(self, shape: Shape) -> str:
        """Return the comparison in a sentence, followed by the flags of ``acquire`` if it gains."""
        flags = f"--adaptive --size {format_size(shape)} --count {self.count} --pattern-rate {self.pattern_rate:.5g}"
        return (
            f"Adaptive sampling: {self.gain:+.1f} dB against the best fixed patterns, with {self.design_seconds:.2g} s "
            f"of the time spent on designing its masks on this computer, and {self.upload_seconds:.2g} s on uploading."
        ) + f" To use it, run acquire {flags}." * (self.gain > 0)


def estimate_adaptive_gain(
    runner: TrialRunner, trial: Trial, best: PlanCandidate, max_pattern_rate: float, is_required: bool
) -> AdaptiveEstimate | SkipReason:
    """Simulate up to as many adaptive masks as `best` has frames, on a few of the scenes of `trial`.

    No light is collected while masks are designed and uploaded. Unless `is_required`, a slow simulation is skipped.
    """
    pixel_count, seconds = math.prod(best.shape), best.frames / best.pattern_rate
    count = min(best.frames, pixel_count, MAX_MASK_VALUES // pixel_count)
    if not is_required and best.rate == 1:
        return SkipReason("the best fixed patterns measure every pixel; --adaptive simulates it anyway")
    if not is_required and count**2 * pixel_count > _MAX_DEFAULT_COST:
        return SkipReason(f"simulating {count} adaptive masks is slow; --adaptive does it anyway")
    if (upload_seconds := runner.compute_upload_seconds(adaptive(best.shape, count=count))) >= seconds:
        return SkipReason(f"uploading its masks would take {upload_seconds:.2g} s of the {seconds:g} s")
    adaptive_trial = replace(trial, patterns="adaptive", rate=count / pixel_count, image_index=0)
    if isinstance(probe := runner.score_trial(adaptive_trial), SkipReason):
        return probe
    exposure = seconds - probe.design_seconds - upload_seconds
    if (count := min(count, math.floor(exposure * max_pattern_rate))) < 1:
        return SkipReason(f"designing and uploading would take {seconds - exposure:.2g} s of the {seconds:g} s")
    fraction = exposure / seconds
    photons, dark_noise = trial.photons and trial.photons * fraction, trial.dark_noise / fraction**0.5
    adaptive_trial = replace(adaptive_trial, rate=count / pixel_count, photons=photons, dark_noise=dark_noise)
    fixed, gains = runner.score_trial(replace(trial, patterns=best.name, rate=best.rate)), []
    assert isinstance(fixed, TrialScore)
    for index, fixed_psnr in enumerate(fixed.psnr[:_MAX_IMAGE_COUNT]):
        if isinstance(score := runner.score_trial(replace(adaptive_trial, image_index=index)), SkipReason):
            return score
        gains.append(min(score.psnr[0], EXACT_PSNR) - min(fixed_psnr, EXACT_PSNR))
    return AdaptiveEstimate(count, count / exposure, probe.design_seconds, upload_seconds, float(np.mean(gains)))
