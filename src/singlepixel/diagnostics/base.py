"""The interfaces of fault models, and the data that their methods receive. The models are in `models`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.likelihood import estimate_robust_scale
from singlepixel.diagnostics.regression import DisturbanceFit
from singlepixel.diagnostics.report import Finding
from singlepixel.diagnostics.sample_index_map import SampleIndexMap
from singlepixel.diagnostics.score_test import ScoreStatistics
from singlepixel.diagnostics.terms import Term
from singlepixel.errors import InputError
from singlepixel.inference.hyperparameters import SceneEstimate
from singlepixel.patterns import Patterns
from singlepixel.validation import validate_finite


@dataclass(frozen=True)
class SimulationInput:
    """The arguments of `simulate`. `options` has at least one of the model's `simulation_keywords`."""

    patterns: Patterns
    rng: np.random.Generator
    options: Mapping[str, Any]

    def parse_option(self, keyword: str, *descriptions: str) -> list[float]:
        """Return ``options[keyword]`` as one finite number for each of `descriptions`, or raise InputError."""
        if len(values := np.ravel(self.options[keyword]).tolist()) != len(descriptions):
            raise InputError(f"`{keyword}=` takes {' and '.join(descriptions)}, not {self.options[keyword]!r}")
        return [validate_finite(value, f"`{keyword}=`") for value in values]


class FitInput:
    """A run before any fit: the robust `scale` and the `peak` of its series, and its samples before calibration."""

    def __init__(self, index_map: SampleIndexMap, series: NDArray, raw_samples: NDArray) -> None:
        self.index_map, self.corrections, self.raw_samples = index_map, index_map.corrections, raw_samples
        self.series, self.length = series, len(series)
        self.scale, self.peak = estimate_robust_scale(series), float(np.abs(series).max()) or 1.0


@dataclass(frozen=True)
class DiagnosisState:
    """The final fit of a run and the statistics derived from it. Values are in the fit's normalized units."""

    fit: DisturbanceFit
    user_corrections: Corrections
    scale: float
    """The factor from the normalized units to the recorded units."""
    raw_samples: NDArray
    """The samples before calibration, in the recorded units."""
    readings: NDArray
    estimate: SceneEstimate
    """The solver's hyperparameters for the corrected `readings`."""
    snr_db: float
    unexplained_error: float
    """The RMS error of a pixel from disagreements that no term removes."""

    def get_detected_terms[T: Term](self, term_type: type[T]) -> list[T]:
        return [term for term in self.fit.get_terms(term_type) if term.is_detected]


class FaultModel(ABC):
    """One kind of fault. A disturbance also overrides `create_forced_terms` and `propose_terms`."""

    simulation_keywords: tuple[tuple[str, str], ...] = ()
    """The model's keywords for `simulate`, each with its help text."""

    def simulate_fault(self, signal: NDArray, simulation: SimulationInput) -> NDArray:
        """Return the (n,) `signal` with the fault applied."""
        return signal

    def create_forced_terms(self, run: FitInput) -> Iterable[Term]:
        """Return the terms that need no selection, such as those that `run.corrections` specifies."""
        return ()

    def propose_terms(self, scores: ScoreStatistics) -> Iterable[list[Term]]:
        """Return the candidates for a forward step that pass a score test. Each is a list of terms of one kind."""
        return ()

    @abstractmethod
    def create_finding(self, state: DiagnosisState) -> Finding | None:
        """Return the finding for this fault, or None if the run does not have it."""


class WiringModel(FaultModel):
    """A fault that assigns samples to the wrong patterns, which the `keywords` of `Corrections` undo."""

    kind: str
    keywords: tuple[str, ...]

    @abstractmethod
    def generate_hypotheses(self, index_map: SampleIndexMap) -> Iterable[dict[str, Any]]:
        """Return alternative wirings, each as changes to the keywords in `index_map.corrections`."""

    def refine_hypothesis(self, fit: DisturbanceFit, is_changed: bool) -> dict[str, Any]:
        """Return a change that screening cannot resolve. `is_changed` says if the search has changed `keywords`."""
        return {}

    @abstractmethod
    def describe_wiring(self, wiring: Corrections) -> str:
        """Return the message of the finding that `wiring` fits, unlike the user's."""

    def create_finding(self, state: DiagnosisState) -> Finding | None:
        wiring, declared = state.fit.index_map.corrections, state.user_corrections
        fix = {name: getattr(wiring, name) for name in self.keywords if wiring.get(name) != declared.get(name)}
        return Finding(self.kind, self.describe_wiring(wiring), fix, "stop") if fix else None
