"""A typed record of how one image of a `Result` was acquired and reconstructed. The methods paragraph renders it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from singlepixel.diagnostics.report import Finding
from singlepixel.evaluation.assessment import (
    get_image_patterns,
    get_image_solver,
    is_motion_compensated,
    list_image_methods,
)
from singlepixel.inference.modes import get_modes
from singlepixel.inference.residuals import RedundancyResiduals
from singlepixel.patterns import Patterns
from singlepixel.patterns.block import BlockPatterns
from singlepixel.patterns.hadamard import HadamardPatterns
from singlepixel.pipeline.result import Result
from singlepixel.solvers.auto import AutoSolver
from singlepixel.solvers.base import NoiseAwareSolver, Solver
from singlepixel.solvers.uncertainty.coarse_gaps import get_gap_fraction
from singlepixel.solvers.uncertainty.error_maps import has_error_model
from singlepixel.solvers.unrolled import UnrolledSolver
from singlepixel.solvers.wiener import Wiener

ErrorSource = Literal["noiseless", "posterior", "head", "bootstrap", "comparison"]
NoiseSource = Literal["specified", "measured", "inferred"]


@dataclass(frozen=True)
class PatternRecord:
    """The patterns that were displayed for one image."""

    families: tuple[str, ...]
    shape: tuple[int, int]
    reading_count: int
    used_reading_count: int
    """Fewer than `reading_count` if the run stopped early, or readings were excluded."""
    frames_per_pattern: int
    has_phase_steps: bool
    is_signed: bool
    block_size: int | None
    order: str | None
    """The name of a Hadamard order, "unknown" if none matches, or None if the patterns have no such order."""
    seeds: tuple[int, ...] | None
    """The seed of each set. It is empty if the patterns are not random, and None if their file does not store it."""
    is_shuffled: bool
    set_count: int


@dataclass(frozen=True)
class MethodRecord:
    """The solver that made the image."""

    name: str
    selected_name: str | None
    """The method that cross-validation selected, if it chose among several."""
    parameters: Mapping[str, Any]
    """The solver's fields that differ from their defaults."""
    weights: Mapping[str, str] | None
    """The model's file name and SHA-256 digest."""
    is_direct_inversion: bool
    """Whether noiseless readings at full sampling made the solver unnecessary."""
    error_source: ErrorSource
    uses_previous_frames: bool
    joint_channel_count: int


@dataclass(frozen=True)
class ReconstructionRecord:
    """Everything that was done to obtain one image."""

    patterns: PatternRecord
    is_video: bool
    repeat_count: int
    preprocessing: tuple[str, ...]
    """The options of `Run` that took effect. "flat_field" is a `bright` run, and "known_motion" a `motion` path."""
    corrections: Mapping[str, Any]
    """The corrections that the user specified. `PatternRecord` has the effect of ``partial``."""
    is_checked: bool
    findings: list[Finding]
    has_model_error: bool
    """Whether the check added to the error map."""
    is_motion_compensated: bool
    method: MethodRecord
    noise: float
    """The standard deviation of one raw reading, as the RMS over any channels."""
    noise_source: NoiseSource


def _identify_order(patterns: Patterns, corrected_order: str | None) -> tuple[str | None, int | None]:
    """Return the name of the order in which `patterns` were shown, and their seed."""
    if not isinstance(patterns, HadamardPatterns):
        return None, patterns.generator_seed
    shown = patterns.reordered(corrected_order) if corrected_order else patterns
    assert isinstance(shown, HadamardPatterns)
    return shown.identify_order() or "unknown", shown.generator_seed


def _record_patterns(result: Result) -> PatternRecord:
    config = result.run.config
    sets, used_count = config.nominal_patterns.sets, len(result.measurements.patterns)
    orders, seeds = zip(*(_identify_order(patterns, config.corrections.order) for patterns in sets), strict=True)
    is_random = any(p.family == "bernoulli" for p in sets) or bool({"random", "scrambled"} & set(orders)) or any(seeds)
    is_paired = config.corrections.pairing == "pairs"
    return PatternRecord(
        families=tuple(dict.fromkeys(patterns.family for patterns in sets)),
        shape=config.patterns.shape,
        reading_count=used_count if is_paired else len(config.patterns),
        used_reading_count=used_count,
        frames_per_pattern=2 if is_paired else sets[0].frames_per_pattern,
        has_phase_steps=bool(sets[0].phases),
        is_signed=sets[0].is_signed and not is_paired,
        block_size=sets[0].size if isinstance(sets[0], BlockPatterns) else None,
        order=orders[0] if len(sets) == 1 or set(orders) in ({"random"}, {"scrambled"}) else None,
        seeds=seeds if None not in seeds else None if is_random else (),
        is_shuffled=bool(config.playlist.order),
        set_count=config.patterns.period,
    )


def _iter_preprocessing(result: Result) -> Iterator[str]:
    """Yield the options that took effect. A background run replaces the dark level, which a difference cancels."""
    config = result.run.config
    active = {name for name, value in result.run.keywords.items() if np.ndim(value) or value}
    if "background" in active or config.is_differential:
        active.discard("dark")
    if result.is_flat_field_corrected:
        active ^= {"bright", "flat_field"}
    if np.ndim(result.run.keywords.get("motion", False)):
        active.add("known_motion")
    steps = "trace field dead_time dark background reference floor bright flat_field blur gamma sweep known_motion"
    return (name for name in steps.split() if name in active)


def _identify_error_source(solver: Solver | NoiseAwareSolver) -> ErrorSource:
    if not has_error_model(solver):
        return "comparison"
    assert isinstance(solver, NoiseAwareSolver)
    return "posterior" if isinstance(solver, Wiener) else "bootstrap" if get_gap_fraction(solver.modes) else "head"


def _record_method(result: Result, scene_index: tuple[int, ...]) -> MethodRecord:
    solver, is_exact = get_image_solver(result, scene_index), result.settings.known_noise == 0
    selected_name = " and ".join(list_image_methods(result, scene_index))
    is_selected = selected_name != result.settings.method_name
    model = getattr(solver, "network", None)  # a selected alternative is not prepared
    name = model.card.network if model and not isinstance(solver, AutoSolver) else solver.name
    if isinstance(solver, UnrolledSolver):
        name = "fast" if solver.fast else "best"
    values: dict[str, tuple[Any, Any]] = {
        f.name: (getattr(solver, f.name), f.default) for f in fields(solver) if not model
    }
    is_invertible = isinstance(solver, NoiseAwareSolver) and solver.fits_exact_readings
    is_direct_inversion = is_exact and is_invertible and get_modes(get_image_patterns(result, scene_index)).is_complete
    return MethodRecord(
        name=name,
        selected_name=selected_name if is_selected else None,
        parameters={key: value for key, (value, default) in values.items() if not np.array_equal(value, default)},
        weights=model.identity if model else None,
        is_direct_inversion=is_direct_inversion,
        error_source="noiseless" if is_direct_inversion else _identify_error_source(solver),
        uses_previous_frames=result.uses_previous_frames and (result.measurements.patterns.period > 1 or not is_exact),
        joint_channel_count=result.run.layout.channel_count,
    )


def _identify_noise_source(result: Result, scene_index: tuple[int, ...]) -> NoiseSource:
    if result.settings.known_noise is not None:
        return "specified"
    if result.measurements.noise is not None:
        return "measured"
    residuals = RedundancyResiduals(get_modes(get_image_patterns(result, scene_index)))
    return "measured" if residuals.is_noise_identifiable else "inferred"


def record_reconstruction(result: Result, scene_index: tuple[int, ...]) -> ReconstructionRecord:
    """Return the record of ``result.image[scene_index]``."""
    if (noise := result.settings.known_noise) is None:
        noise = float(np.sqrt(np.mean(np.asarray(result.noise)[scene_index] ** 2)))
    return ReconstructionRecord(
        patterns=_record_patterns(result),
        is_video=result.is_video,
        repeat_count=result.repeat_count,
        preprocessing=tuple(_iter_preprocessing(result)),
        corrections={name: value for name, value in dict(result.run.config.corrections).items() if name != "partial"},
        is_checked=result.report is not None,
        findings=result.findings,
        has_model_error=bool(result.report and result.report.model_error),
        is_motion_compensated=is_motion_compensated(result, scene_index),
        method=_record_method(result, scene_index),
        noise=noise,
        noise_source=_identify_noise_source(result, scene_index),
    )
