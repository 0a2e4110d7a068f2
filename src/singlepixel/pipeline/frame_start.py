"""Diagnosis of a stream that did not begin at the first pattern."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.report import Finding
from singlepixel.patterns.cyclic import CyclicPatterns
from singlepixel.pipeline.acquisition_config import AcquisitionConfig
from singlepixel.preprocessing.layouts import get_position_grid
from singlepixel.preprocessing.scan_seams import find_scan_start
from singlepixel.preprocessing.start_signatures import StartSignatures
from singlepixel.timing.likelihood import MARGIN_NATS, RunLikelihood, estimate_noise_floor

_START_ADVICE = "If the input began in the middle of a frame, restart it at the first pattern."
_MAX_COMPARED_SETS = 16
"""Each set of a schedule needs its own likelihood, which takes about as long to build as a solver."""


def _get_total_lag(findings: list[Finding]) -> int:
    return sum(finding.fix.get("lag", 0) for finding in findings)


def _has_other_wiring_fault(findings: list[Finding]) -> bool:
    return any(finding.action == "stop" and finding.kind not in ("lag", "polarity") for finding in findings)


class FrameStartLocator:
    """Finds the position of the first pattern from one frame of the stream that `config` describes."""

    def __init__(self, config: AcquisitionConfig) -> None:
        self._source, self._playlist = config.patterns, config.frame_playlist
        self._patterns, self._length = config.nominal_patterns.sets[0], config.frame_playlist.frames
        self._grid = get_position_grid(self._patterns)[:2]

    @cached_property
    def _signatures(self) -> StartSignatures:
        return StartSignatures(self._source.sets, self._playlist)

    @cached_property
    def _likelihoods(self) -> list[RunLikelihood]:
        return [RunLikelihood(patterns, self._playlist) for patterns in self._source.sets]

    def diagnose_frame(
        self, values: NDArray, index: int, detect_faults: Callable[[NDArray], list[Finding]]
    ) -> list[Finding]:
        """Return the findings of `detect_faults` for frame `index`, or those of the late start that causes them."""
        findings = detect_faults(values)
        if values.shape[-1] == self._length:
            signal = values.reshape(-1, self._length).mean(axis=0)
            if self._source.period > 1:
                located = self._locate_in_schedule(signal, index % self._source.period, findings)
            else:
                located = self._locate_in_frame(signal, findings, lambda lag: detect_faults(np.roll(values, -lag, -1)))
            if located:
                return located
        # The check sees only the part of a scan's delay that is not a whole number of blocks.
        symptoms = ("mismatch", "lag") if self._grid else ("mismatch",)
        return [replace(f, message=f"{f.message} {_START_ADVICE}") if f.kind in symptoms else f for f in findings]

    def _create_finding(self, lag: int) -> Finding:
        if offset := -lag % self._length:
            message = f"The input began {offset} readings into a frame, so each image mixes up the patterns."
            if self._grid or isinstance(self._patterns, CyclicPatterns):  # a scene can have a seam of its own
                message = f"The input seems to have begun {offset} readings into a frame, which displaces the image."
        else:
            message = "The input began with another set of the schedule, so each image uses the wrong patterns."
        return Finding("lag", message, {"lag": lag}, "stop")

    def _locate_in_frame(
        self, signal: NDArray, findings: list[Finding], detect_with_lag: Callable[[int], list[Finding]]
    ) -> list[Finding]:
        """Return the finding of a late start and those of the realigned frame, if the check accepts that frame."""
        detected_lag = _get_total_lag(findings) % self._length
        candidates = self._propose_lags(signal, detected_lag)
        for candidate in () if detected_lag in candidates else candidates:
            others = detect_with_lag(candidate)
            if (lag := (candidate + _get_total_lag(others)) % self._length) in (0, detected_lag):
                break
            if not _has_other_wiring_fault(others):
                return [self._create_finding(lag), *(finding for finding in others if finding.kind != "lag")]
        return []

    def _propose_lags(self, signal: NDArray, detected_lag: int) -> list[int]:
        """Return the lags that fit `signal` better than 0 does, by the evidence that suits the patterns."""
        patterns, is_plain_order = self._patterns, self._playlist.is_identity
        if self._grid:  # every spot or block has the same signature
            start = find_scan_start(np.roll(signal, -detected_lag), *self._grid) if is_plain_order else 0
            return [detected_lag + start * (self._length // (self._grid[0] * self._grid[1]))] if start else []
        if isinstance(patterns, CyclicPatterns) and is_plain_order:  # correlated readings match any signature by chance
            return self._propose_cyclic_lags(signal, patterns)
        return self._signatures.propose_lags(signal, 0)

    def _propose_cyclic_lags(self, signal: NDArray, patterns: CyclicPatterns) -> list[int]:
        """Return the best lag, if there is one. Under every shift of the sequence, a lag rotates the image's pixels."""
        (likelihood,), sequence_length = self._likelihoods, len(patterns.sequence)
        if len(patterns.shifts) < sequence_length:
            lags = likelihood.compute_matched_filter(np.r_[signal, signal[:-1]]).argmax(keepdims=True)
        else:
            ring_patterns = CyclicPatterns((1, sequence_length), patterns.sequence, patterns.shifts, patterns.coding)
            ring = ring_patterns.backproject((signal - signal.mean())[None]).ravel()
            if not (gap_length := sequence_length - patterns.pixels):
                start = find_scan_start(ring, *patterns.shape)
                return [-start * patterns.frames_per_pattern % self._length] if start else []
            # The elements of the sequence beyond the image receive no light, so they are an extreme of the ring.
            sums = np.convolve(np.r_[ring, ring[: gap_length - 1]], np.ones(gap_length), "valid")
            lags = (patterns.pixels - np.array([sums.argmin(), sums.argmax()])) * patterns.frames_per_pattern
        runs = np.stack([signal, *(np.roll(signal, -lag) for lag in lags)])
        current, *scores = likelihood.score_alignments(runs, estimate_noise_floor(signal))
        return [int(lags[np.argmax(scores)]) % self._length] if max(scores) > current + MARGIN_NATS else []

    def _locate_in_schedule(self, signal: NDArray, set_index: int, findings: list[Finding]) -> list[Finding]:
        """Return the finding of a late start, if there is one.

        Sets with equal signatures, as in `rotating`, can be told apart only after the frames have been aligned.
        """
        if _has_other_wiring_fault(findings) and (lags := self._signatures.propose_lags(signal, set_index)):
            return [self._create_finding(lags[0])]
        period = self._source.period
        if period > _MAX_COMPARED_SETS or self._patterns.is_unstructured or any(f.action == "stop" for f in findings):
            return []
        noise_floor = estimate_noise_floor(signal)
        scores = np.concat([likelihood.score_alignments(signal[None], noise_floor) for likelihood in self._likelihoods])
        if scores.max() <= scores[set_index] + MARGIN_NATS:
            return []
        return [self._create_finding((set_index - int(scores.argmax())) % period * self._length)]
