"""The search space of `plan`: pattern families, their codings and the feasible sampling rates."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from singlepixel.patterns import Patterns
from singlepixel.patterns.families import FAMILIES
from singlepixel.validation import Shape

_MIN_MEASUREMENT_COUNT = 16
_MAX_ITERATIONS = 40


@dataclass(frozen=True)
class PatternDesign:
    """A pattern family with fixed keyword arguments. Calling it builds the patterns for a shape and a rate."""

    family: str
    keywords: Mapping[str, Any]

    def __call__(self, shape: Shape, rate: float) -> Patterns:
        return FAMILIES[self.family](shape, rate, **self.keywords)


DESIGNS = {
    **{
        f"{family}, {coding}": PatternDesign(family, {"coding": coding})
        for family in ("hadamard", "learned", "haar", "block")
        for coding in ("binary", "pairs")
    },
    **{f"fourier, {steps} steps": PatternDesign("fourier", {"steps": steps}) for steps in (3, 4)},
    "raster": PatternDesign("raster", {}),
    # This represents all random patterns. They are the slowest to simulate, and gain nothing from pairs.
    "random": PatternDesign("hadamard", {"order": "scrambled"}),
}


def _truncate_rate(rate: float) -> float:
    """Round `rate` down to two significant digits, so that a printed command reproduces it exactly."""
    digits = 1 - math.floor(math.log10(rate))
    return math.floor(round(rate * 10**digits, 9)) / 10**digits


def list_feasible_rates(max_frames: int, pixel_count: int, count_frames: Callable[[float], int]) -> list[float]:
    """Return the highest rate with ``count_frames(rate) <= max_frames``, then the powers of 1/2 below 85% of it."""
    rate = _truncate_rate(min(1, max_frames / pixel_count))
    max_exponent = math.floor(math.log2(pixel_count / _MIN_MEASUREMENT_COUNT))
    for _ in range(_MAX_ITERATIONS):
        if (frame_count := count_frames(rate)) <= max_frames:
            exponents = range(math.ceil(-math.log2(0.85 * rate)), max_exponent + 1)
            return [rate, *(_truncate_rate(0.5**exponent) for exponent in exponents)]
        rate = _truncate_rate(rate * max_frames / frame_count)
    return []  # block patterns need at least one frame for each block
