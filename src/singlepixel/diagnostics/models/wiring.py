"""The wiring faults that apply to any reading, mask or pair: a lag, another order, pairing and transposition."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.base import SimulationInput, WiringModel
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.regression import DisturbanceFit
from singlepixel.diagnostics.sample_index_map import SampleIndexMap

_MAX_LAG, _MAX_UNSTRUCTURED_LAG = 4, 16
"""In readings. A lag of random masks is detectable without an image, so more candidates are affordable."""


class LagModel(WiringModel):
    """A late or early trigger assigns each reading to a neighbouring pattern."""

    kind, keywords = "lag", ("lag", "wrap")
    simulation_keywords = (("lag", "Each reading comes this many patterns late."),)

    def simulate_fault(self, signal: NDArray, simulation: SimulationInput) -> NDArray:
        indices = np.arange(len(signal)) - round(simulation.parse_option("lag", "a number of readings")[0])
        return signal.take(indices, mode="clip") * ((indices >= 0) & (indices < len(signal)))

    def generate_hypotheses(self, index_map: SampleIndexMap) -> Iterator[dict[str, Any]]:
        patterns, lag = index_map.patterns, index_map.corrections.lag
        radius = _MAX_UNSTRUCTURED_LAG if patterns.is_unstructured and not index_map.has_local_masks else _MAX_LAG
        if patterns.tiles is not None:  # a lag of whole blocks only shifts the image
            radius = min(radius, len(patterns.tiles) - 1)
        return ({"lag": lag + change, "wrap": False} for change in range(-radius, radius + 1) if change)

    def refine_hypothesis(self, fit: DisturbanceFit, is_changed: bool) -> dict[str, Any]:
        return {"wrap": True} if is_changed and fit.index_map.corrections.lag else {}

    def describe_wiring(self, wiring: Corrections) -> str:
        if not wiring.lag:
            return "The readings fit their patterns without the lag that was given."
        return f"Reading k belongs to pattern k {'-+'[wiring.lag < 0]} {abs(wiring.lag)}: a late or early trigger."


class OrderModel(WiringModel):
    """The display showed the Hadamard patterns in another of the named orders."""

    kind, keywords = "order", ("order",)

    def generate_hypotheses(self, index_map: SampleIndexMap) -> Iterator[dict[str, Any]]:
        return ({"order": name} for name in index_map.patterns.orders if name != index_map.corrections.order)

    def describe_wiring(self, wiring: Corrections) -> str:
        return f"The readings fit the {wiring.order} order, not the one in the patterns."


class PairingModel(WiringModel):
    """The two frames of each pair were not consecutive, or pairs were shown but not declared."""

    kind, keywords = "pairing", ("pairing",)

    def generate_hypotheses(self, index_map: SampleIndexMap) -> Iterator[dict[str, Any]]:
        if index_map.corrections.pairing:
            yield {"pairing": None}
        elif index_map.patterns.frames_per_pattern > 1:
            yield {"pairing": "halves"}
        elif not index_map.patterns.is_signed:
            yield {"pairing": "pairs"}

    def describe_wiring(self, wiring: Corrections) -> str:
        return {
            "halves": "All the first frames come before all the second ones; they are not interleaved.",
            "pairs": "Each pattern was followed by its complement, but the patterns are single frames.",
            None: "The frames are in the order that the patterns have.",
        }[wiring.pairing]


class TranspositionModel(WiringModel):
    """Block masks were flattened in one order of rows and columns, and restored in the other."""

    kind, keywords = "masks", ("transposed",)

    def generate_hypotheses(self, index_map: SampleIndexMap) -> Iterator[dict[str, Any]]:
        if index_map.patterns.tiles is not None:
            yield {"transposed": not index_map.corrections.transposed}

    def describe_wiring(self, wiring: Corrections) -> str:
        return "Each block's masks are transposed, as when masks from MATLAB are read without `column_major=True`."
