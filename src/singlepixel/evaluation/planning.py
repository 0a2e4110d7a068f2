"""The search behind `plan`: simulate each pattern design at the rates around its PSNR peak."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np

from singlepixel.evaluation.data import DatasetCollection
from singlepixel.evaluation.pattern_designs import DESIGNS, list_feasible_rates
from singlepixel.evaluation.runner import TrialRunner, TrialScore
from singlepixel.evaluation.trials import Trial
from singlepixel.io.datasets import load_images
from singlepixel.io.images import resize_image
from singlepixel.patterns import Patterns
from singlepixel.simulation.scenes import generate_lab_scene
from singlepixel.validation import Shape, validate_shape

_PHOTOS = "camera.png astronaut.png coffee.png chelsea.png motorcycle_left.png coins.png rocket.jpg ihc.png"
"""Files that scikit-image installs. They are read directly, so that nothing is downloaded."""
_LAB_SCENES = ("letters", "chart", "shapes")
_STOP_MARGIN_DB = 0.3
"""PSNR is unimodal in the rate, so the search stops when it falls this far below its maximum."""


def format_size(shape: Shape) -> str:
    """Return `shape` as the value of ``--size``: "64" for a square, and otherwise "48x64"."""
    return str(shape[0]) if shape[0] == shape[1] else f"{shape[0]}x{shape[1]}"


@dataclass(frozen=True)
class PlanCandidate:
    """A pattern design at one rate, with its simulated quality. `Plan` documents the fields."""

    name: str
    shape: Shape
    rate: float
    frames: int
    pattern_rate: float
    psnr: float
    ssim: float
    resolution: float

    @property
    def patterns(self) -> Patterns:
        return DESIGNS[self.name](self.shape, self.rate)

    @property
    def command(self) -> str:
        """The shell command that writes `patterns` to a file."""
        design, size = DESIGNS[self.name], format_size(self.shape)
        flags = "".join(f" --{name} {value}" for name, value in design.keywords.items())
        return f"singlepixel patterns {design.family} --size {size} --rate {self.rate:g}{flags} -o p.npz"


def load_planning_datasets(data: Any, shape: Shape, max_images: int) -> DatasetCollection:
    """Return `data` merged into one dataset or, if it is None, bundled photographs and lab scenes.

    The first dataset determines the ranking.
    """
    if data is not None:
        datasets = DatasetCollection(data, max_images)
        images = [image for name in datasets.names for image in datasets.get_images(name)]
        merged = DatasetCollection({"your images": images}, max_images)
        merged.paths = datasets.paths
        return merged
    photos = [load_images(str(files("skimage") / "data" / name))[0] for name in _PHOTOS.split()[:max_images]]
    scenes = (generate_lab_scene(kind, max(shape), np.random.default_rng(1)) for kind in _LAB_SCENES[:max_images])
    lab_scenes = [resize_image(scene, shape) for scene in scenes]
    return DatasetCollection({"photographs": photos, "lab scenes": lab_scenes}, max_images)


def _search_rates(runner: TrialRunner, trial: Trial, rates: list[float], start_rate: float) -> dict[float, TrialScore]:
    """Score `trial` by hill climbing over the descending `rates`: down from the nearest to `start_rate`, then up."""
    start = min(range(len(rates)), key=lambda index: abs(math.log(rates[index] / start_rate)), default=0)
    scores: dict[float, TrialScore] = {}
    for direction in (rates[start:], rates[:start][::-1]):
        for rate in direction:
            score = runner.score_trial(replace(trial, rate=rate))
            if not isinstance(score, TrialScore) or score.reading_count in (s.reading_count for s in scores.values()):
                break
            scores[rate] = score
            if score.psnr.mean() < max(other.psnr.mean() for other in scores.values()) - _STOP_MARGIN_DB:
                break
    return scores


def search_candidates(
    runner: TrialRunner, trial: Trial, design_names: Iterable[str], max_frames: int, seconds: float
) -> list[PlanCandidate]:
    """Return the designs and rates that were simulated under the conditions of `trial`, by descending PSNR.

    All designs peak at similar rates, so each search starts from the best rate so far.
    """
    shape, candidates = validate_shape(trial.size), list[PlanCandidate]()

    def count_frames(name: str, rate: float) -> int:
        return len(runner.get_patterns(name, shape, rate))

    for name in design_names:
        rates = list_feasible_rates(max_frames, math.prod(shape), partial(count_frames, name))
        start_rate = candidates[0].rate if candidates else 1
        for rate, score in _search_rates(runner, replace(trial, patterns=name), rates, start_rate).items():
            frames, quality = score.reading_count, (float(score.psnr.mean()), float(score.ssim.mean()))
            candidates.append(PlanCandidate(name, shape, rate, frames, frames / seconds, *quality, score.resolution))
        candidates.sort(key=lambda candidate: -candidate.psnr)
    return candidates
