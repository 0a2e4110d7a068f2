"""The public results of fault detection."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from singlepixel.diagnostics.corrections import Corrections
from singlepixel.errors import format_keywords


@dataclass(frozen=True)
class Finding:
    """One detected fault of a run.

    Attributes
    ----------
    kind : str
        The name of the fault, such as "lag" or "flicker"; the manual's page on diagnosis lists them.
    message : str
        A description of the cause.
    fix : mapping
        The keywords of `reconstruct` that correct it; empty if none does.
    action : {"stop", "correct", "report"}
        The default response of `reconstruct`: raise `FaultError`, remove the disturbance, or only list it.

    Examples
    --------
    >>> patterns = sp.hadamard(16, 0.5)
    >>> (finding,) = sp.diagnose(-patterns.forward(np.tri(16)), patterns).findings
    >>> finding.kind, finding.fix
    ('polarity', {'invert': True})
    """

    kind: str
    message: str
    fix: Mapping[str, Any] = field(default_factory=dict)
    action: Literal["stop", "correct", "report"] = "report"


@dataclass(frozen=True)
class Report:
    """The detected faults of a run, and estimates of its noise and offset.

    Attributes
    ----------
    findings : list of Finding
        The detected faults; empty if there are none.
    corrections : Corrections
        The user's corrections merged with the detected ones, for `correct`.
    noise, offset : float
        The noise standard deviation of a reading, and the detector's dark level, in the units of the readings.
    snr_db : float
        The ratio of the readings' standard deviation due to the scene to that due to noise, in dB.
    model_error : float
        The RMS error of a pixel from uncertain corrections and unexplained disturbances. `Result.error` includes it.

    Examples
    --------
    >>> patterns = sp.bernoulli(16, 2)
    >>> sp.diagnose(np.roll(patterns.forward(np.tri(16)), 1), patterns).fix
    {'lag': 1, 'wrap': True}
    """

    findings: list[Finding]
    corrections: Corrections
    noise: float
    offset: float
    snr_db: float
    model_error: float = 0.0

    @property
    def fix(self) -> dict[str, Any]:
        """The `fix` keywords of all the findings, merged into one dictionary."""
        return {name: value for finding in self.findings for name, value in finding.fix.items()}

    def __str__(self) -> str:
        lines = [f"{f.kind}: {f.message}" + f" Fix: {format_keywords(f.fix)}" * bool(f.fix) for f in self.findings]
        summary = f"Noise {self.noise:.3g} a reading; signal-to-noise ratio {self.snr_db:.1f} dB."
        return "\n".join([*(lines or ["No fault found."]), summary])
