"""Conversion of a final fit into a corrected time series and a `Report`."""

import math
from dataclasses import replace

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.base import DiagnosisState
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.models import FAULT_MODELS
from singlepixel.diagnostics.regression import DisturbanceFit
from singlepixel.diagnostics.report import Finding, Report
from singlepixel.diagnostics.score_test import NORMAL_MAD
from singlepixel.diagnostics.terms import SLOW_KINDS, MissingSamplesTerm, apply_inverses, compute_value_and_jacobian
from singlepixel.inference.hyperparameters import HyperparameterEstimator

_SUPPRESSED_KINDS = {
    "coupling": ("offset",),
    "clipping": ("offset",),
    "nonlinearity": ("offset", "outliers", "clipping"),
}
"""The spurious findings that AC coupling, a single clipped reading and display gamma also cause."""


def restore_time_series(fit: DisturbanceFit, offset: float | None = None) -> tuple[NDArray, float | None]:
    """Return the time series without its disturbances, and the offset that it contains, or None if that is unknown.

    `offset` is the detector's known offset in normalized units. By default the fitted one is used, if significant.
    """
    index_map, playlist = fit.index_map, fit.index_map.playlist
    if all(term.is_forced and (not term.kind or isinstance(term, MissingSamplesTerm)) for term in fit.terms):
        if offset is None and fit.likelihood.modes.is_exact and playlist.is_identity and index_map.is_detection_enabled:
            offset = fit.significant_offset or None  # one too small for the solver still blurs a binary target
        if offset is None and not fit.offset_term.has_ard_prior.any():  # validation has fixed it
            offset = 0.0
        return apply_inverses(fit.series, list(fit.get_terms(MissingSamplesTerm))), offset
    if playlist.split or playlist.calibration:  # the subtraction of frames cancels any offset
        return fit.gain * fit.corrected_series, offset or 0.0
    offset = fit.significant_offset if offset is None else offset
    return fit.gain * fit.corrected_series + offset, offset


def _compute_image_rms(fit: DisturbanceFit, series: NDArray) -> float:
    """Return the RMS pixel value of the Wiener-filtered images of (k, length) time `series`."""
    modes, snr = fit.likelihood.modes, fit.likelihood.mode_block.compute_snr(fit.distributions[0])
    coefficients = modes.decode_readings(fit.index_map.to_readings(series)) * snr / (1 + snr)
    return float(np.sqrt(np.mean(modes.synthesize_images(coefficients) ** 2)))


def _estimate_correction_error(fit: DisturbanceFit) -> float:
    """Return the RMS error of a pixel from the posterior uncertainty of the terms that are not per sample."""
    is_used = np.concat([np.full(term.size, bool(term.kind) and not len(term.sample_indices)) for term in fit.terms])
    if not is_used.any():
        return 0.0
    variances, vectors = np.linalg.eigh(fit.covariance[np.ix_(is_used, is_used)])
    draws = np.random.default_rng(0).standard_normal((8, len(variances))) * variances.clip(0) ** 0.5 @ vectors.T
    draws *= fit.prior_std[is_used]
    return fit.gain * _compute_image_rms(fit, draws @ compute_value_and_jacobian(fit.series, fit.terms)[1:][is_used])


def _estimate_unexplained_error(fit: DisturbanceFit) -> float:
    """Return the RMS error of a pixel from an uncertain correction, and from redundancy that is not noise.

    Readings that disagree where they should agree are presumably as wrong where nothing tests them.
    """
    likelihood, series = fit.likelihood, np.zeros((1, len(fit.series)))
    has_slow_term = any(term.kind in SLOW_KINDS for term in fit.selected_terms)
    if other := fit.alternative:
        series += (restore_time_series(other, 0.0)[0] - fit.gain * fit.corrected_series) / 2
    elif has_slow_term and fit.has_correlated_signal and not likelihood.has_redundancy:
        # Part of the removed waveform may be the scene's, or the reverse, so the weaker one bounds the error.
        waveforms = fit.series - fit.corrected_series, fit.corrected_series
        series += min((waveform - waveform.mean() for waveform in waveforms), key=np.std) / 2
    if not (fit.has_gaussian_redundancy or likelihood.index_map.has_local_masks):  # whose shot noise is uneven
        squares = fit.residuals[1] ** 2
        excess = max(squares.mean() - np.median(squares) / NORMAL_MAD**2 - likelihood.variance_floor, 0)
        series += np.random.default_rng(0).normal(0, excess**0.5, series.shape)
    return _compute_image_rms(fit, series) if series.any() else 0.0


def _collect_findings(state: DiagnosisState) -> list[Finding]:
    """Return the findings of all the fault models, except those that another finding explains."""
    findings = [finding for fault in FAULT_MODELS if (finding := fault.create_finding(state))]
    if mismatches := [finding for finding in findings if finding.kind == "mismatch" and finding.action == "stop"]:
        return mismatches
    causes = {f.kind for f in findings if (f.action == "report" and f.fix) or f.kind == "coupling"}
    suppressed = {kind for cause in causes for kind in _SUPPRESSED_KINDS.get(cause, ())}
    return [finding for finding in findings if finding.kind not in suppressed]


def build_report(
    fit: DisturbanceFit,
    user_corrections: Corrections,
    scale: float,
    raw_samples: NDArray,
    noise: float | None = None,
    offset: float | None = None,
) -> Report:
    """Return the report for `fit`, in the recorded units, which are `scale` times the normalized units.

    `noise` and `offset` are the user's known values, in normalized units. `raw_samples` are before calibration.
    """
    index_map, modes = fit.index_map, fit.likelihood.modes
    noise_gain = index_map.playlist.noise_gain  # from a sample to a reading
    series, series_offset = restore_time_series(fit, offset)
    readings = index_map.to_readings(series)
    estimator = HyperparameterEstimator(modes, estimate_noise=noise is None, estimate_offset=series_offset is None)
    known_noise = None if noise is None else np.full((1, 1), noise * noise_gain)
    estimate = estimator(readings[None] - (series_offset or 0), known_noise)
    if offset is None and series_offset is not None:
        estimate = replace(estimate, offset=estimate.offset + series_offset)
    noise_std = estimate.reported_noise.item()
    # Whitened modes are orthonormal combinations of the readings.
    coefficients = modes.compute_gain(noise_std**2 / estimate.prior_scale) * estimate.centered_coefficients
    signal_std = np.sqrt(np.sum(coefficients**2 / modes.noise_variance.value) / len(readings))
    snr_db = float(np.clip(20 * np.log10((signal_std + 1e-15) / (noise_std + 1e-15)), -100, 200))
    error = _estimate_unexplained_error(fit)
    state = DiagnosisState(fit, user_corrections, scale, raw_samples, readings, estimate, snr_db, error)
    findings = _collect_findings(state) if index_map.is_detection_enabled else []
    total_offset, error = estimate.offset.item() + (offset or 0), math.hypot(error, _estimate_correction_error(fit))
    corrections = user_corrections.merged({name: value for f in findings for name, value in f.fix.items()})
    return Report(findings, corrections, noise_std * scale / noise_gain, total_offset * scale, snr_db, error * scale)


def merge_row_reports(report: Report, others: list[Report]) -> Report:
    """Return `report` with the further kinds of disturbance that were removed from other rows, without their fixes."""
    corrected = {f.kind: replace(f, fix={}) for other in others for f in other.findings if f.action == "correct"}
    excluded = {"offset", *(finding.kind for finding in report.findings)}
    return replace(report, findings=report.findings + [f for f in corrected.values() if f.kind not in excluded])
