"""Merging of per-set diagnostic reports into one for the run, and the error raised for a wiring fault."""

from collections.abc import Sequence
from dataclasses import replace
from math import nan
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.detection import CorrectedReadings
from singlepixel.diagnostics.mask_mismatch import detect_mask_mismatch
from singlepixel.diagnostics.report import Finding, Report
from singlepixel.errors import InputError, format_keywords
from singlepixel.pipeline.frame_array import FrameArray


class FaultError(InputError):
    """Raised when the readings do not fit the patterns, so that any reconstruction would be wrong.

    Parameters
    ----------
    report : Report
        A report with at least one finding whose action is "stop".

    Attributes
    ----------
    fix : dict
        Keywords for `Run.replace`, `reconstruct` or `correct`; empty if no correction is known.
    findings : list of Finding
        The faults that stopped the reconstruction.
    report : Report
        All findings of the check.

    Examples
    --------
    >>> patterns = sp.bernoulli(16, 2)
    >>> run = sp.Run(np.roll(patterns.forward(np.tri(16)), 1), patterns)
    >>> try:
    ...     result = run.reconstruct()
    ... except sp.FaultError as error:
    ...     result = run.replace(**error.fix).reconstruct()
    >>> result.run.keywords["lag"]
    1
    """

    def __init__(self, report: Report) -> None:
        self.report = report
        self.findings = [finding for finding in report.findings if finding.action == "stop"]
        self.fix: dict[str, Any] = {name: value for finding in self.findings for name, value in finding.fix.items()}
        causes = " ".join(f"{finding.kind}: {finding.message}" for finding in self.findings)
        advice = f"Add {format_keywords(self.fix)} to correct this, or " if self.fix else "Add "
        super().__init__(f"the readings do not fit the patterns. {causes}\n{advice}`check=False` to skip the check.")

    def __reduce__(self) -> tuple[type, tuple[Report]]:
        return type(self), (self.report,)


def merge_reports(sets: Sequence[CorrectedReadings], layout: FrameArray, clipping: Finding | None) -> Report | None:
    """Merge the reports of a schedule's pattern sets with `clipping` and the findings from framing.

    The fixes apply to the run before it was split into frames. Return None if no check ran.
    """
    corrections = layout.config.corrections
    if not (reports := [corrected.report for corrected in sets if corrected.report]):
        return Report([clipping], corrections, nan, nan, nan) if clipping else None
    applied_lag = corrections.lag - layout.frames.corrections.lag
    by_kind = {finding.kind: finding for report in reversed(reports) for finding in report.findings}
    if clipping:
        by_kind[clipping.kind] = clipping
    if layout.is_complex:  # the real and imaginary parts of a field may have either sign
        by_kind.pop("polarity", None)
    findings = [add_lag(finding, applied_lag) for finding in by_kind.values()]
    has_scalar_rows = sets[0].readings.ndim == 2 and not layout.has_channel_axis
    if has_scalar_rows and (mismatch := detect_mask_mismatch(sets[0].readings, sets[0].patterns, layout.is_video)):
        findings.insert(0, mismatch)
    if slips := layout.framer.slips:
        message = f"Readings were lost or added in {len(slips)} frame(s), first in frame {min(slips)}."
        findings.append(Finding("slip", f"{message} Lost ones are copied from the previous cycle.", action="correct"))
    if count := layout.trailing_count:
        findings.append(Finding("incomplete", f"The last {count} reading(s) do not fill a frame, and are discarded."))
    fixes = {name: value for finding in findings for name, value in finding.fix.items()}
    return replace(reports[0], findings=findings, corrections=corrections.merged(fixes))


def add_lag(finding: Finding, lag: int) -> Finding:
    """Return `finding` with `lag`, which was applied during framing, added to the lag in its fix, if it has one."""
    return replace(finding, fix={**finding.fix, "lag": finding.fix["lag"] + lag}) if "lag" in finding.fix else finding


def remove_imputation_outliers(report: Report, corrected: CorrectedReadings, is_imputed: NDArray) -> Report:
    """Return `report` without a finding of outliers that were all saturated, which `clipping` already reports.

    The (..., n) mask `is_imputed` marks the values estimated from other channels, which the check may have improved.
    """
    indices = list(report.fix.get("drop", ()))
    if corrected.times is None or "jumps" in report.fix or not indices or max(indices) >= len(corrected.times):
        return report
    is_explained = np.isin(corrected.times[indices].astype(int), np.nonzero(is_imputed)[-1]).all()
    return replace(report, findings=[f for f in report.findings if not (is_explained and f.kind == "outliers")])
