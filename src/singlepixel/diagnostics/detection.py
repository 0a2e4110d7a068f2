"""The entry points: from calibrated samples in acquisition order to corrected readings and a report."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from singlepixel.arrays import NDArray, to_numpy, to_real_array
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.hypothesis_search import select_wiring_hypothesis
from singlepixel.diagnostics.likelihood import ResidualLikelihood, estimate_robust_scale, normalize_values
from singlepixel.diagnostics.multi_row import fit_rows
from singlepixel.diagnostics.online_correction import OnlineCorrector
from singlepixel.diagnostics.regression import DisturbanceFit
from singlepixel.diagnostics.report import Report
from singlepixel.diagnostics.report_builder import build_report, merge_row_reports, restore_time_series
from singlepixel.diagnostics.sample_index_map import SampleIndexMap, truncate_to_complete_patterns
from singlepixel.diagnostics.stepwise_selection import fit_initial_model
from singlepixel.diagnostics.term_validation import validate_terms
from singlepixel.errors import InputError
from singlepixel.inference.noise_statistics import estimate_quantization_noise
from singlepixel.patterns import Patterns
from singlepixel.preprocessing.display_sequence import Playlist
from singlepixel.solvers.reconstructor import validate_patterns

MIN_SAMPLE_COUNT = 32
"""Fewer samples cannot determine a scale, the degrees of freedom and a fault as well."""


@dataclass(frozen=True)
class CorrectedReadings:
    """The result of `check_readings`, ready for a solver."""

    readings: NDArray
    """(..., len) readings in the patterns' order, after the user's corrections and without the disturbances."""
    patterns: Patterns
    report: Report | None
    noise: NDArray | float | None
    """The value to pass to the solver, like `offset`: a scalar, one value for each row, or None to estimate it."""
    offset: NDArray | float | None
    times: NDArray | None = None
    """The (len,) index of each reading in acquisition order; the mean index if it is made of two frames."""


def _drop_missing_readings(result: CorrectedReadings, fits: list[DisturbanceFit]) -> CorrectedReadings:
    """Remove the readings known to be missing in all `fits`, and their patterns. A fast transform needs them all."""
    known_gaps = (np.concat([term.sample_indices for term in fit.terms if not term.is_detected]) for fit in fits)
    sample_indices = fits[0].index_map.sample_indices
    is_kept = ~np.isin(sample_indices, reduce(np.intersect1d, known_gaps)).any(axis=0)
    if is_kept.all() or not is_kept.any() or not (subset := result.patterns.subset(is_kept)):
        return result
    times = sample_indices.mean(axis=0)[is_kept]
    return replace(result, readings=result.readings[..., is_kept], patterns=subset, times=times)


def check_readings(
    values: NDArray,
    patterns: Patterns,
    playlist: Playlist | None,
    user_corrections: Corrections,
    *,
    detect_faults: bool = True,
    noise: float | None = None,
    offset: float | None = None,
    raw_values: NDArray | None = None,
    channels: bool = False,
    corrector: OnlineCorrector | None = None,
) -> CorrectedReadings:
    """Apply `user_corrections` to (..., n) `values` in acquisition order and, with `detect_faults`, find other faults.

    Detected disturbances are removed, unless `noise` is 0. Wiring faults are only reported. `noise` and `offset` are
    the detector's, if known. `raw_values` are the values before calibration, which would shift a clipping level.
    `channels` says that the rows were recorded at the same time. With `corrector`, the values are a stream's frame:
    the wiring is not searched, and the search for disturbances starts from the earlier frames' terms.
    """
    raw_values = values if raw_values is None else np.broadcast_to(raw_values, values.shape)
    if user_corrections.table:
        values, raw_values = patterns.from_table(values), patterns.from_table(raw_values)
    count = values.shape[-1]
    if user_corrections.partial:
        playlist = playlist or Playlist(len(patterns))
        patterns, playlist, count = truncate_to_complete_patterns(patterns, playlist, count, user_corrections)
    index_map = SampleIndexMap(patterns, playlist, count, user_corrections, detect_faults and count >= MIN_SAMPLE_COUNT)
    values = (-values if user_corrections.invert else values)[..., :count]
    times = index_map.sample_indices.mean(axis=0)
    needs_fits = index_map.length > count or user_corrections.has_disturbances
    if not (detect_faults or needs_fits):
        return CorrectedReadings(index_map.to_readings(values), index_map.patterns, None, noise, offset, times)

    # The wiring search runs on one reference row: the mean of the channels, or the row with the largest range.
    rows, raw_rows = values.reshape(-1, count), raw_values[..., :count].reshape(-1, count)
    index = None if channels and len(rows) > 1 else int(np.argmax(np.ptp(rows, axis=1)))
    reference, raw_reference = (array.mean(axis=0) if index is None else array[index] for array in (rows, raw_rows))
    scale = (corrector and corrector.scale) or estimate_robust_scale(reference)
    rows, reference = normalize_values(rows, scale), normalize_values(reference, scale)
    likelihood = ResidualLikelihood(index_map, estimate_quantization_noise(reference[None]).item())
    scaled_noise, scaled_offset = (None if value is None else value / scale for value in (noise, offset))
    fits, report = dict[int, DisturbanceFit](), None
    if detect_faults:
        allow_search = not corrector or corrector.is_searching
        if not (is_searchable := index_map.is_detection_enabled and np.ptp(reference) > 0):
            best = fit_initial_model(likelihood, reference, raw_reference)
        elif corrector:
            best, corrector.scale = corrector.fit_frame(likelihood, reference, raw_reference), scale
        else:
            best = select_wiring_hypothesis(likelihood, reference, raw_reference)
        if is_searchable and best.likelihood.index_map is index_map and noise != 0:
            fits = fit_rows(best, rows, raw_rows, index, allow_search)
    if detect_faults and allow_search:
        report = build_report(best, user_corrections, scale, raw_reference, scaled_noise, scaled_offset)
        # One more report for each distinct set of term types.
        faulty = [row for row, fit in fits.items() if fit.selected_terms and row != index]
        examples = {frozenset(map(type, fits[row].selected_terms)): row for row in faulty}.values()
        row_reports = [build_report(fits[row], user_corrections, scale, raw_rows[row]) for row in examples]
        report = merge_row_reports(report, row_reports)
        if noise == 0:
            findings = [f if f.action == "stop" else replace(f, action="report") for f in report.findings]
            report = replace(report, findings=findings)
    if corrector:
        corrector.record_findings(best, None if report is None else report.findings)
    if needs_fits:
        for row in set(range(len(rows))) - fits.keys():
            fits[row] = validate_terms(fit_initial_model(likelihood, rows[row], raw_rows[row]), allow_search=False)

    series, offsets = index_map.to_time_series(rows), [scaled_offset] * len(rows)
    for row, fit in fits.items():
        series[row], offsets[row] = restore_time_series(fit, scaled_offset)
    readings = (index_map.to_readings(series) * scale).reshape(*values.shape[:-1], -1)
    result = CorrectedReadings(readings, index_map.patterns, report, noise, offset, times)
    if offset is None and None not in offsets:
        result = replace(result, offset=(np.array(offsets) * scale).reshape(values.shape[:-1]))
    return _drop_missing_readings(result, list(fits.values())) if needs_fits and patterns.is_unstructured else result


def correct(
    readings: ArrayLike, patterns: Patterns, corrections: Mapping[str, Any] | None = None, **keywords: Any
) -> tuple[NDArray, Patterns]:
    """Apply known corrections to the readings of a run, without searching for other faults.

    Wiring corrections reorder the readings. The amplitudes of the named disturbances are fitted by Student-t
    regression, and the disturbances are removed.

    Parameters
    ----------
    readings : array, (..., n)
        The recorded values, in acquisition order.
    patterns : Patterns
        The patterns that were declared for the run.
    corrections : Corrections or mapping, optional
        The corrections to apply, such as ``report.corrections``.
    **keywords
        Any of the fields of `Corrections`. They override `corrections`.

    Returns
    -------
    readings : array, (..., len)
        The corrected readings. Missing ones are estimated from the rest, or omitted if the masks are unstructured.
    patterns : Patterns
        The patterns that correspond to the corrected readings.

    Raises
    ------
    InputError
        If a keyword is unknown, is out of range, or does not apply to these patterns or this number of readings.

    Examples
    --------
    >>> patterns = sp.hadamard(16, 0.5)
    >>> expected = patterns.forward(np.tri(16))
    >>> readings, _ = sp.correct(-np.roll(expected, 1), patterns, lag=1, wrap=True, invert=True)
    >>> np.allclose(readings, expected)
    True
    """
    keywords, names = {**(corrections or {}), **keywords}, Corrections.__dataclass_fields__.keys()
    if unknown := keywords.keys() - names:
        raise InputError(f"unknown correction {min(unknown)!r}; choose from {', '.join(names)}")
    values = np.atleast_1d(to_numpy(to_real_array(readings, "the readings"))).astype(float, copy=False)
    result = check_readings(values, validate_patterns(patterns), None, Corrections(**keywords), detect_faults=False)
    return result.readings, result.patterns
