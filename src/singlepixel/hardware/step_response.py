"""Estimation of the delay and the settling time from display to detector, from a recorded sequence of flashes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from singlepixel.arrays import NDArray

FLASH_CODE = (0, 1, 0, 0, 1, 1, 0, 1, 0, 1)
"""Dark (0) and lit (1) flashes. No shift of the code matches it, so a delay of a whole flash is not accepted."""
_MAX_SETTLING_FRACTION, _TAIL_START = 0.6, 0.7
"""As fractions of a flash."""
_DELAY_THRESHOLD, _SETTLING_THRESHOLD = 0.8, 0.01
"""The fraction of a step that remains at the end of the delay, and at the end of the settling."""
_MIN_T_COMPLETE, _MIN_T_PARTIAL = 6.0, 3.0
"""The t statistic that accepts the complete code, and the one that justifies continuing a partial code."""


@dataclass(frozen=True)
class FlashRecording:
    """The (samples, channels) that were read during one flash."""

    times: NDArray
    """When each sample was requested, in seconds after the frame was shown."""
    samples: NDArray

    @property
    def tail(self) -> NDArray:
        """The last samples, which give the settled level."""
        return self.samples[int(_TAIL_START * len(self.samples)) :]


@dataclass(frozen=True)
class Transition:
    """The last time at which a step had hardly begun (`delay`), and the last at which it had not settled (`end`)."""

    delay: float = 0.0
    end: float = 0.0

    @property
    def wait_time(self) -> float:
        """`end` plus a margin that grows with the settling time, which also includes any jitter."""
        return 1.15 * self.end + 0.5 * (self.end - self.delay)


class StepResponse(NamedTuple):
    """The transition in two units: a projector is late by a time, and a queue by a number of samples."""

    seconds: Transition
    samples: Transition


def _compute_channel_weights(dark: NDArray, lit: NDArray) -> NDArray:
    """Return weights that combine the most responsive channels. They use one flash, so that the others test them."""
    step = lit - dark
    return step * (np.abs(step) >= np.abs(step).max() / 2)


def is_correlated_with_code(levels: NDArray) -> bool:
    """Return whether (flashes, channels) levels follow `FLASH_CODE`, or a prefix of it, by a two-sample t-test."""
    signal = (levels - levels[0]) @ _compute_channel_weights(levels[0], levels[1])
    is_lit = np.array(FLASH_CODE[: len(levels)], bool)
    lit, dark = signal[is_lit], signal[~is_lit]
    variance = (lit.var() * len(lit) + dark.var() * len(dark)) / (len(levels) - 2)
    min_t = _MIN_T_COMPLETE if len(levels) == len(FLASH_CODE) else _MIN_T_PARTIAL
    return bool(lit.mean() - dark.mean() > min_t * np.sqrt(variance * (1 / len(lit) + 1 / len(dark))))


def _find_change_point(times: list[NDArray], residuals: list[NDArray], threshold: float, noise: float) -> float:
    """Return the time up to which the pooled `residuals` r of several steps exceed `threshold`, or 0 (CUSUM).

    It is the t that maximizes the sum of r - threshold up to t. After settling, that sum is a random walk with a drift
    of -threshold, which reaches 4 noise^2 / threshold with probability exp(-8).
    """
    # Samples with equal times enter the sum as one term. Otherwise a single noisy one could make its time the maximum.
    distinct_times, indices = np.unique(np.concat(times), return_inverse=True)
    excess = np.cumsum(np.bincount(indices, np.concat(residuals) - threshold))
    return float(distinct_times[np.argmax(excess)]) if excess.max() > 4 * noise**2 / threshold else 0.0


def _fit_transition(times: list[NDArray], residuals: list[NDArray], noise: float) -> Transition:
    """Fit a transition to several steps. `residuals` holds the fraction of each step that remains at its `times`."""

    def find_crossing(threshold: float) -> float:
        # The leave-one-out bound limits the effect of one step that a busy computer delayed.
        subsets = ((times[:k] + times[k + 1 :], residuals[:k] + residuals[k + 1 :]) for k in range(len(times)))
        bound = 1.5 * min(_find_change_point(*subset, threshold, noise) for subset in subsets)
        return min(_find_change_point(times, residuals, threshold, noise), bound)

    end = find_crossing(float(np.clip(noise / 2, _SETTLING_THRESHOLD, 0.4)))
    return Transition(min(find_crossing(_DELAY_THRESHOLD), end), end)


def fit_step_response(flashes: Sequence[FlashRecording]) -> StepResponse | None:
    """Fit the response to the first three or more flashes of `FLASH_CODE`; None if it is insignificant or unsettled."""
    levels = np.array([flash.tail.mean(axis=0) for flash in flashes])
    if not is_correlated_with_code(levels):
        return None
    code, weights = np.array(FLASH_CODE[: len(flashes)]), _compute_channel_weights(levels[0], levels[1])
    dark, lit = (levels[code == state].mean(axis=0) for state in (0, 1))

    def compute_residual(samples: NDArray, state: int) -> NDArray:
        fraction = (samples - dark) @ weights / ((lit - dark) @ weights)
        return 1 - fraction if state else fraction

    noise = float(np.concat([compute_residual(flash.tail, code[k]) for k, flash in enumerate(flashes)]).std())
    steps = [k for k in range(1, len(code)) if code[k] != code[k - 1]]
    residuals = [compute_residual(flashes[k].samples, code[k]) for k in steps]
    times, counts = [flashes[k].times for k in steps], [1.0 + np.arange(len(residual)) for residual in residuals]
    if _fit_transition([count / count[-1] for count in counts], residuals, noise).end > _MAX_SETTLING_FRACTION:
        return None
    return StepResponse(_fit_transition(times, residuals, noise), _fit_transition(counts, residuals, noise))
