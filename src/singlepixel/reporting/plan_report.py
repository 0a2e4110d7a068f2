"""`plan` and its result: the choice of patterns for a time and photon budget."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from singlepixel.atomic_write import PathLike, validate_output_paths
from singlepixel.errors import InputError
from singlepixel.evaluation.adaptive_planning import AdaptiveEstimate, estimate_adaptive_gain
from singlepixel.evaluation.fourier_ring_correlation import format_period
from singlepixel.evaluation.metrics import EXACT_PSNR
from singlepixel.evaluation.pattern_designs import DESIGNS
from singlepixel.evaluation.planning import PlanCandidate, load_planning_datasets, search_candidates
from singlepixel.evaluation.runner import DEFAULT_UPLOAD_RATE, SkipReason, TrialRunner, TrialScore
from singlepixel.evaluation.trials import Trial, format_rate, round_rate
from singlepixel.io.images import validate_output_suffix
from singlepixel.pipeline.loading import parse_size
from singlepixel.reporting.charts import ChartPanel, RenderedChart, render_chart
from singlepixel.reporting.comparison_figure import ComparisonCells, render_comparison
from singlepixel.reporting.rendering import HTML_SUFFIXES, write_page
from singlepixel.reporting.tables import format_psnr, format_ssim
from singlepixel.solvers.registry import MethodLike, create_solver
from singlepixel.validation import Shape, validate_finite, validate_shape

TITLE = "singlepixel plan"
_PIXELS_PER_TRIAL = 2**16
"""A larger image gives a more precise score, so fewer are needed."""
_MAX_PIXELS_FOR_BEST = 256 * 256
_WARNING_THRESHOLD_DB = 1.0
_GALLERY_DESIGN_COUNT = 5


class Plan:
    """The ranking computed by `plan`. Printing it shows the ranking and the command that writes the best patterns.

    Attributes
    ----------
    candidates : list
        Every design and rate that was simulated, by descending PSNR. Each has a ``name``, a sampling ``rate``, its
        number of ``frames``, the ``pattern_rate`` at which they fill the time, the expected ``psnr``, ``ssim`` and
        ``resolution``, its ``patterns``, and the ``command`` that writes them.
    best
        The first candidate.
    adaptive
        Adaptive sampling under the same budget, or None if it was not simulated. It has the ``gain`` in dB over `best`,
        the ``count`` of masks, their ``pattern_rate``, and the ``design_seconds`` and ``upload_seconds`` of the budget
        in which no light is collected.

    Examples
    --------
    >>> plan = sp.plan(16, seconds=0.1, pattern_rate=300, pictures=np.tri(16), method="wiener")
    >>> plan.save("plan.html")
    >>> len(plan.best.patterns) <= 30
    True
    """

    def __init__(
        self,
        candidates: list[PlanCandidate],
        adaptive: AdaptiveEstimate | SkipReason,
        runner: TrialRunner,
        trial: Trial,
        conditions: str,
    ) -> None:
        self._runner, self._trial, self._conditions = runner, trial, conditions
        self.candidates, self.best = candidates, candidates[0]
        self.adaptive = adaptive if isinstance(adaptive, AdaptiveEstimate) else None
        self._adaptive_note = f"Adaptive sampling was not simulated: {adaptive}."
        if self.adaptive:
            self._adaptive_note = self.adaptive.describe_result(self.best.shape)
        self._by_design: dict[str, list[PlanCandidate]] = {}
        for candidate in candidates:
            self._by_design.setdefault(candidate.name, []).append(candidate)
        self._ranking = [group[0] for group in self._by_design.values()]

    def _score_candidate(self, candidate: PlanCandidate, dataset: str) -> TrialScore:
        trial = replace(self._trial, data=dataset, patterns=candidate.name, rate=candidate.rate)
        score = self._runner.score_trial(trial)
        assert isinstance(score, TrialScore)
        return score

    def _get_realized_rate(self, candidate: PlanCandidate) -> float:
        return round_rate(self._score_candidate(candidate, self._trial.data).rate, candidate.rate)

    def _format_label(self, candidate: PlanCandidate) -> str:
        return f"{candidate.name} at {format_rate(self._get_realized_rate(candidate))}"

    def _format_rows(self) -> list[list[str]]:
        """Return the header, then a row for each design at its best rate."""
        other_datasets = self._runner.datasets.names[1:]
        header = ["Patterns", "Rate", "Frames", "Frames/s", "PSNR (dB)", "SSIM", "Resolution"]
        rows = [header + [f"{name.capitalize()} (dB)" for name in other_datasets]]
        for entry in self._ranking:
            row = [
                entry.name,
                format_rate(self._get_realized_rate(entry)),
                str(entry.frames),
                f"{entry.pattern_rate:.5g}",
            ]
            row += [format_psnr(entry.psnr), format_ssim(entry.ssim), format_period(entry.resolution)]
            rows.append(row + [format_psnr(self._score_candidate(entry, name).psnr.mean()) for name in other_datasets])
        return rows

    def _iter_warnings(self) -> Iterator[str]:
        """Yield a warning for each secondary dataset on which another design is clearly better than `best`."""
        for dataset in self._runner.datasets.names[1:]:
            psnr = {candidate: self._score_candidate(candidate, dataset).psnr.mean() for candidate in self._ranking}
            top = max(psnr, key=psnr.__getitem__)
            if (gain := psnr[top] - psnr[self.best]) > _WARNING_THRESHOLD_DB:
                yield (
                    f"On {dataset}, {self._format_label(top)} exceeds the recommendation by {gain:.1f} dB. "
                    "If your scenes do not resemble photographs, supply representative images."
                )

    def _format_recommendation(self) -> str:
        best = self.best
        return (
            f"Best: {self._format_label(best)}, expected PSNR: {format_psnr(best.psnr, 1, ' dB')}. "
            f"Its {best.frames} frames fill the acquisition time at {best.pattern_rate:.5g} Hz. To generate them:"
        )

    def __str__(self) -> str:
        rows = self._format_rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
        footer = [*self._iter_warnings(), self._adaptive_note, self._format_recommendation(), self.best.command]
        return "\n".join([self._conditions, "", *lines, "", *footer])

    def _get_curve(self, candidates: list[PlanCandidate], key: str) -> tuple[list[float], list[float]]:
        """Return the sampling rates in percent and the attribute `key` of `candidates`. An exact PSNR is NaN."""
        values = [math.nan if key == "psnr" and c.psnr >= EXACT_PSNR else getattr(c, key) for c in candidates]
        return [100 * self._get_realized_rate(candidate) for candidate in candidates], values

    def _render_comparison(self) -> RenderedChart:
        """Return the first images of each dataset, as reconstructed from the highest-ranked designs."""
        top, rows = self._ranking[:_GALLERY_DESIGN_COUNT], dict[str, ComparisonCells]()
        for name in self._runner.datasets.names:
            scores = [self._score_candidate(entry, name) for entry in top]
            for index in range(len(scores[0].ground_truth)):
                rows[f"{name}, {index + 1}/{len(scores[0].psnr)}"] = [(score, index) for score in scores]
        return render_comparison(list(map(self._format_label, top)), rows)

    def save(self, path: PathLike) -> None:
        """Write a self-contained HTML report with the ranking, its curves and simulated reconstructions.

        Parameters
        ----------
        path : path
            The .html file to write.

        Raises
        ------
        InputError
            If `path` has another suffix, or is one of the input images.
        """
        validate_output_suffix(Path(path), HTML_SUFFIXES)
        validate_output_paths([path], self._runner.datasets.source_files)
        panels, groups = [], self._by_design.items()
        for key, y_label in {"psnr": "PSNR (dB)", "resolution": "Resolution (period in pixels)"}.items():
            series = {name: self._get_curve(group, key) for name, group in groups}
            panels.append(ChartPanel("Sampling rate (%)", y_label, series, is_log_x=True))
        write_page(
            path,
            "plan.html",
            title=TITLE,
            conditions=self._conditions,
            recommendation=self._format_recommendation(),
            command=self.best.command,
            rows=self._format_rows(),
            warnings=[*self._iter_warnings(), self._adaptive_note],
            rate_chart=render_chart(panels),
            comparison=self._render_comparison(),
            shown_count=min(len(self._ranking), _GALLERY_DESIGN_COUNT),
        )


def plan(
    size: int | Shape | str,
    seconds: float,
    pattern_rate: float,
    photons: float | None = None,
    detector_noise: float = 0.0,
    *,
    pictures: Any = None,
    most_images: int | None = None,
    method: MethodLike | None = None,
    adaptive: bool | None = None,
    upload_rate: float = DEFAULT_UPLOAD_RATE,
    seed: int = 0,
    progress: Callable[[list[str]], Iterable[str]] | None = None,
) -> Plan:
    """Rank pattern families, codings and sampling rates by simulating each under a time and photon budget.

    A candidate with fewer frames than the budget allows uses the remaining time for longer exposures.

    Parameters
    ----------
    size : int or (int, int)
        The image size in pixels.
    seconds : float
        The acquisition time for one image.
    pattern_rate : float
        The display's maximum frame rate, in Hz.
    photons : float, optional
        The photons detected per second, with the scene in position and every mirror on: a counter's rate, or a
        photodiode's current divided by 1.6e-19 C. If omitted, there is no shot noise.
    detector_noise : float
        The standard deviation of dark readings at the full pattern rate, relative to the reading with every mirror on.
        It is modeled as white noise, which averages out with longer exposure.
    pictures : path, list of paths, or images, optional
        Representative scenes, in any form that `evaluate` accepts. By default, bundled photographs determine the
        ranking, and scores on synthetic lab scenes are also shown.
    most_images : int, optional
        The maximum number of scenes to use. By default 16 at 64x64, and fewer at larger sizes.
    method : str, Solver or path, optional
        The reconstruction method. By default "best", or "fast" above 256x256.
    adaptive : bool, optional
        Whether to compare `adaptive` sampling with the best fixed patterns. By default it is compared unless those
        measure every pixel, or it would be slow to simulate.
    upload_rate : float
        The frames per second at which adaptive masks can be uploaded to the display.
    seed : int
        The seed of the simulated noise.
    progress : callable, optional
        Wraps the list of design names in an iterable, as ``tqdm`` does.

    Returns
    -------
    Plan
        The ranking, which can be printed or saved.

    Raises
    ------
    InputError
        If an argument is out of range, `seconds` is shorter than one frame, or `method` requires its own patterns.

    Examples
    --------
    >>> plan = sp.plan(16, seconds=1, pattern_rate=100, photons=1e6, method="wiener")
    >>> plan.best.command.startswith("singlepixel patterns"), plan.best.frames <= 100
    (True, True)
    """
    shape, seconds = validate_shape(parse_size(size)), validate_finite(seconds, "`seconds=`", 0)
    pattern_rate = validate_finite(pattern_rate, "`pattern_rate=`", 0)
    upload_rate = validate_finite(upload_rate, "`upload_rate=`", 0)
    photon_budget = None if photons is None else seconds * validate_finite(photons, "`photons=`", 0)
    noise = validate_finite(detector_noise, "`detector_noise=`", 0, inclusive=True)
    if not (max_frames := math.floor(validate_finite(seconds * pattern_rate, "the frame count") + 1e-6)):
        raise InputError(f"{seconds:g} s is too short for one frame at {pattern_rate:g} frames per second")
    method = method or ("best" if math.prod(shape) <= _MAX_PIXELS_FOR_BEST else "fast")
    create_solver(method)  # rejects an unknown name before any work
    max_images = min(16, math.ceil(_PIXELS_PER_TRIAL / math.prod(shape))) if most_images is None else most_images
    datasets = load_planning_datasets(pictures, shape, max_images)
    runner = TrialRunner(
        datasets, seed, solvers={"method": method}, families=DESIGNS, timed_frame_count=0, upload_rate=upload_rate
    )
    trial = Trial("method", datasets.names[0], "", shape, None, 0.0, photon_budget, dark_noise=noise / max_frames**0.5)
    if not (candidates := search_candidates(runner, trial, (progress or iter)(list(DESIGNS)), max_frames, seconds)):
        raise InputError(f"the method {method} requires its own patterns, so there are no candidates to rank")
    conditions = (
        f"{shape[0]}x{shape[1]} pixels in {seconds:g} s, at up to {pattern_rate:g} frames/s, with "
        f"{f'{photons:g} photons/s' if photons else 'no shot noise'} and "
        f"{f'a detector noise of {noise:g}' if noise else 'no detector noise'}. "
        f"Simulated on {trial.data} ({len(datasets.get_images(trial.data))}), with the method {method}."
    )
    if adaptive is False:
        return Plan(candidates, SkipReason("it is turned off"), runner, trial, conditions)
    estimate = estimate_adaptive_gain(runner, trial, candidates[0], pattern_rate, is_required=bool(adaptive))
    return Plan(candidates, estimate, runner, trial, conditions)
