"""Phase steps: the phases of each Fourier pattern were shown in another order.

Up to four orders fit any readings equally well. Negating the phases rotates the image by 180 degrees and shifts it by a
pixel. Adding 180 degrees to them negates the image, and adds an offset that equals the total intensity.
"""

from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.base import SimulationInput, WiringModel
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.regression import DisturbanceFit
from singlepixel.diagnostics.sample_index_map import SampleIndexMap

_MAX_PHASE_COUNT = 5
"""The most phases for which all permutations (120) are tried."""
_BORDER_TOLERANCE = 0.1
"""Ringing gives a dark border less `_compute_seam_offset` than this. Most photos have more."""
_OFFSET_TOLERANCE = 0.05
"""An inverting amplifier's offset is rarely within this fraction of the total intensity."""


def _get_steps(index_map: SampleIndexMap) -> tuple[int, ...]:
    return index_map.corrections.steps or tuple(map(round, index_map.patterns.phases))


def _transform_steps(steps: tuple[int, ...], sign: int, shift: int = 0) -> tuple[int, ...]:
    """Return ``sign * steps + shift`` if that is an order of the same phases, and otherwise `steps`."""
    transformed = tuple((sign * phase + shift) % 360 for phase in steps)
    return transformed if set(transformed) == set(steps) else steps


def _is_conventional_order(steps: tuple[int, ...]) -> bool:
    """Return whether, unlike in the negated order, the phases increase or run cos, -cos, sin, -sin."""
    has_opposite_pairs = len(steps) == 4 and (steps[1] - steps[0]) % 360 == 180
    increment = (steps[1 + has_opposite_pairs] - steps[0]) % 360
    return (increment > 180) == has_opposite_pairs


def _compute_seam_offset(image: NDArray, is_strict: bool) -> float:
    """Return how much larger the step after the first row and column is than before them, in typical steps.

    Opposite borders of a scene differ, and negated phases move that seam by a pixel. `is_strict` excludes a frame or a
    dead line, which has such a step too, but lies outside the range of the lines on its two sides.
    """
    excess = typical = 0.0
    for lines in (image, image.T):
        steps, sides = np.abs(lines - np.roll(lines, 1, axis=0)).mean(axis=1), np.roll(lines, 2, axis=0)
        overshoot = np.abs(lines[0] - np.median([lines[0], sides[0], lines[1 % len(lines)]], axis=0)).mean()
        excess += steps[1 % len(lines)] - steps[0] - 2 * overshoot * is_strict
        typical += steps.mean()
    return float(excess / (typical + 1e-300))


class PhaseStepModel(WiringModel):
    kind, keywords = "steps", ("steps",)
    simulation_keywords = (("steps", "Fourier phases are shown in this order, such as 0,180,270,90."),)

    def simulate_fault(self, signal: NDArray, simulation: SimulationInput) -> NDArray:
        patterns, wiring = simulation.patterns, Corrections(steps=simulation.options["steps"])
        indices = SampleIndexMap(patterns, None, len(patterns), wiring).sample_indices[0]
        return signal.reshape(-1, len(patterns))[:, np.argsort(indices)].ravel()

    def generate_hypotheses(self, index_map: SampleIndexMap) -> Iterator[dict[str, Any]]:
        """Yield one of each set of equivalent orders."""
        current = _get_steps(index_map)
        for steps in permutations(current) if len(current) <= _MAX_PHASE_COUNT else ():
            equivalents = {_transform_steps(steps, sign, shift) for sign in (1, -1) for shift in (0, 180)}
            if steps == min(equivalents) and current not in equivalents:
                yield {"steps": steps}

    def refine_hypothesis(self, fit: DisturbanceFit, is_changed: bool) -> dict[str, Any]:
        """Choose among the equivalent orders. One fault is more probable than an inversion with a matching offset."""
        if len(current := _get_steps(index_map := fit.index_map)) < 3:
            return {}
        offset, total = fit.offset_term.parameters[0], fit.mean_term.value * index_map.patterns.pixels
        is_negated = abs(offset + total) < (abs(offset) if is_changed else -_OFFSET_TOLERANCE * total)
        steps = _transform_steps(current, 1, 180 * int(is_negated))
        tolerance = -_BORDER_TOLERANCE if is_changed and not _is_conventional_order(steps) else _BORDER_TOLERANCE
        if _compute_seam_offset(fit.image.pixels, is_strict=not is_changed) > tolerance:
            steps = _transform_steps(steps, -1)
        return {"steps": steps} if steps != current else {}

    def describe_wiring(self, wiring: Corrections) -> str:
        steps, negated = (", ".join(map(str, _transform_steps(wiring.steps, sign))) for sign in (1, -1))
        return f"The phases were shown in the order {steps} degrees; or {negated}, if the image is upside down."
