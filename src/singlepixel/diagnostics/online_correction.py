"""The schedule on which a stream's frames are checked, with the posterior of earlier frames as the prior."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.likelihood import ResidualLikelihood
from singlepixel.diagnostics.multi_row import fit_row, get_persistent_terms
from singlepixel.diagnostics.regression import DisturbanceFit
from singlepixel.diagnostics.report import Finding
from singlepixel.diagnostics.terms import Term

_MAX_SEARCH_INTERVAL = 256
"""Frames between searches. A search takes as long as a few frames, so searches use a small fraction of the time."""
_SPIKE_FACTOR = 12.0
"""A sample that changes by this many times its typical change, and the frame's, starts a search. Noise reaches 6."""


class OnlineCorrector:
    """The state that `check_readings` keeps between the frames of a stream that cycles through `period` pattern sets.

    Term selection runs at intervals that double up to `_MAX_SEARCH_INTERVAL`, and on any frame with a sudden change.
    In the frames between, only the parameters of the selected terms are refitted.
    """

    def __init__(self, period: int) -> None:
        self._period, self._frame_count, self._next_search = period, 0, 1
        self._history: dict[int, tuple[NDArray, NDArray]] = {}
        """For each pattern set, the last frame and the running mean of each sample's absolute change."""
        self._terms: list[Term] = []
        self.is_searching, self.scale = False, 0.0
        """`scale` is the unit of the terms' parameters, which the last search without any terms chose."""
        self._findings: list[Finding] = []
        self.findings: list[Finding] = []
        """The disturbances that were removed from the last frame."""

    def _has_spike(self, samples: NDArray, set_index: int) -> bool:
        previous, mean_changes = self._history.get(set_index, (samples, np.zeros(len(samples))))
        changes = np.abs(samples - previous)
        self._history[set_index] = samples, mean_changes + (changes - mean_changes) / 8
        thresholds = _SPIKE_FACTOR * np.maximum(mean_changes, changes.mean())
        return bool(np.any(changes > thresholds))

    def begin_frame(self, values: NDArray, frame_index: int) -> bool:
        """Advance the schedule by the frame of (..., n) `values`, and return whether that frame needs a fit."""
        self._frame_count += 1
        has_spike = self._has_spike(values.reshape(-1, values.shape[-1]).mean(axis=0), frame_index % self._period)
        self.is_searching, self.findings = has_spike or self._frame_count >= self._next_search, []
        self.scale *= bool(self._findings)
        return self.is_searching or bool(self._findings)

    def fit_frame(self, likelihood: ResidualLikelihood, samples: NDArray, raw_samples: NDArray) -> DisturbanceFit:
        """Return the fit of the frame's normalized `samples`."""
        fit = fit_row(likelihood, samples, raw_samples, self._terms, self.is_searching)
        if self.is_searching:
            # The prior is not updated at every frame, since a static scene's bias would accumulate as evidence.
            self._terms = get_persistent_terms(fit, includes_outliers=True)
            self._terms += [fit.offset_term] * bool(self._terms)
            self._next_search = self._frame_count + min(self._frame_count, _MAX_SEARCH_INTERVAL)
        elif not fit.selected_terms:  # such as after a spike that did not recur
            self._terms = []
        return fit

    def record_findings(self, fit: DisturbanceFit, findings: list[Finding] | None) -> None:
        """Set `findings` for this frame's `fit`, from a search's `findings` or, if that is None, the last search's."""
        if findings is not None:
            self._findings = [f for f in findings if f.action == "correct" and f.kind != "offset"]
        kinds = {term.kind for term in fit.terms}
        self.findings = [finding for finding in self._findings if finding.kind in kinds]
        self._findings = self._findings if self._terms else self.findings
