"""The registry of fault models. A new fault is one class here and one entry in `FAULT_MODELS`."""

from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.base import FaultModel, SimulationInput
from singlepixel.diagnostics.models.clipping import ClippingModel
from singlepixel.diagnostics.models.filters import CouplingModel, ResponseModel
from singlepixel.diagnostics.models.flicker import FlickerModel
from singlepixel.diagnostics.models.fluctuation import FluctuationModel
from singlepixel.diagnostics.models.mismatch import LowSnrModel, MismatchModel
from singlepixel.diagnostics.models.nonlinearity import NonlinearityModel
from singlepixel.diagnostics.models.offset import OffsetModel, PolarityModel
from singlepixel.diagnostics.models.outliers import ImpulseModel, OutlierModel
from singlepixel.diagnostics.models.steps import PhaseStepModel
from singlepixel.diagnostics.models.wiring import LagModel, OrderModel, PairingModel, TranspositionModel
from singlepixel.errors import InputError
from singlepixel.patterns import Patterns

FAULT_MODELS: tuple[FaultModel, ...] = (
    MismatchModel(),
    TranspositionModel(),
    OrderModel(),
    PhaseStepModel(),
    PairingModel(),
    LagModel(),
    FluctuationModel(),
    FlickerModel(),
    OutlierModel(),
    ResponseModel(),
    NonlinearityModel(),
    CouplingModel(),
    ClippingModel(),
    ImpulseModel(),
    PolarityModel(),
    OffsetModel(),
    LowSnrModel(),
)
"""In the order of the signal chain, from the display to the recorder."""

SIMULATION_KEYWORDS = dict(item for fault in FAULT_MODELS for item in fault.simulation_keywords)
"""The keywords of `simulate_faults`, with their help text."""


def simulate_faults(signal: NDArray, patterns: Patterns, rng: np.random.Generator, **options: Any) -> NDArray:
    """Return the (..., n) `signal` with the faults in `options` applied. Its rows are consecutive in time."""
    if unknown := options.keys() - SIMULATION_KEYWORDS.keys():
        raise InputError(f"unknown fault {min(unknown)!r}; choose from {', '.join(SIMULATION_KEYWORDS)}")
    series = signal.astype(float).ravel()
    for fault in FAULT_MODELS:
        if fault_options := {key: options[key] for key, _ in fault.simulation_keywords if options.get(key) is not None}:
            series = fault.simulate_fault(series, SimulationInput(patterns, rng, fault_options))
    return series.reshape(signal.shape)
