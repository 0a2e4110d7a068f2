"""Execution of trials: select the data and the model, simulate readings, reconstruct and score."""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.evaluation.data import DatasetCollection
from singlepixel.evaluation.fourier_ring_correlation import compute_frc
from singlepixel.evaluation.metrics import compute_psnr, compute_ssim
from singlepixel.evaluation.trials import NOISE_PER_LEVEL, TRIAL_FAMILIES, CurveFigure, Trial
from singlepixel.io.images import resize_image
from singlepixel.patterns import Patterns
from singlepixel.patterns.coding import get_frame_count
from singlepixel.patterns.dense import custom
from singlepixel.pipeline.adaptive_sampler import AdaptiveSampler
from singlepixel.pipeline.simulation import simulate
from singlepixel.simulation.detector import simulate_detector
from singlepixel.solvers.model import TrainedModel, load_model
from singlepixel.solvers.pretrained import DIRECT_NETWORKS, is_compatible, list_pretrained_models
from singlepixel.solvers.reconstructor import Reconstructor, validate_patterns
from singlepixel.solvers.registry import SOLVERS, MethodLike
from singlepixel.validation import Shape, create_rng, validate_shape

PatternFactory = Callable[[Shape, Any], Patterns | AdaptiveSampler]
DEFAULT_UPLOAD_RATE = 1000.0
"""Frames per second into a display's memory: an assumed figure for a DMD on USB."""
_SAMPLE_IMAGE_COUNT = 3
_GROUND_TRUTH_FRC_THRESHOLD = 0.5
"""The FRC with the ground truth that corresponds to the standard 1/7 between two halves of the data."""


@dataclass
class TrialScore:
    """The outcome of a trial. `psnr` and `ssim` have one value for each image."""

    psnr: NDArray
    ssim: NDArray
    resolution: float
    """The cutoff period in pixels of the Fourier ring correlation with the ground truth."""
    seconds: float
    """The median time to reconstruct one frame, excluding setup. An adaptive run has its own masks, so its time
    includes the setup, and designing and uploading the masks."""
    reading_count: int
    rate: float
    """The independent measurements per pixel. Some families round the requested rate."""
    ground_truth: NDArray
    reconstructions: NDArray
    """Like `ground_truth`, only the first few images."""
    model_name: str
    resizing: str
    """A description of how the images were resized."""
    design_seconds: float = 0.0
    """For an adaptive run, the median part of `seconds` that designs the masks."""

    @property
    def size(self) -> str:
        return "{}x{}".format(*self.ground_truth.shape[1:])


class SkipReason(str):
    """The reason why a trial could not be run."""


def compute_sampling_rate(patterns: Patterns) -> float:
    """Return the measurements per pixel. A complementary pair makes one, and the phase steps of a frequency two."""
    return len(patterns) // patterns.frames_per_pattern * (2 if patterns.phases else 1) / patterns.pixels


def _classify_training_data(model: TrainedModel) -> str:
    """Return "digits", "svhn" or "photos", from the file names in the model's last training record."""
    sources = " ".join(model.card.training[-1]["data"]).lower() if model.card.training else ""
    if "mnist" in sources or "idx3" in sources:
        return "digits"
    return "svhn" if "svhn" in sources or "32x32.mat" in sources else "photos"


def _get_training_noise_level(model: TrainedModel) -> float:
    return float(model.card.training[-1]["noise"][1]) if model.card.training else 0.0


@lru_cache(maxsize=1)
def _compute_orthonormal_patterns(patterns: Patterns) -> Patterns:
    rows = np.linalg.qr(patterns.masks().reshape(len(patterns), -1).T.astype(float))[0].T
    return custom(rows.reshape(-1, *patterns.shape))


def _describe_resizing(images: Sequence[NDArray], shape: Shape) -> str:
    shapes = {image.shape for image in images}
    if shapes == {shape}:
        return "not resized"
    source = "{}x{}".format(*min(shapes)) if len(shapes) == 1 else f"{len(shapes)} sizes"
    is_stretched = any(height * shape[1] != width * shape[0] for height, width in shapes)
    return f"resized from {source} by bicubic interpolation" + ", changing the aspect ratio" * is_stretched


def _simulate_readings(scenes: NDArray, patterns: Patterns, trial: Trial, seed: int, run_length: int) -> NDArray:
    """Return noisy readings of (N, H, W) `scenes`. The `run_length` readings of a run divide its exposure."""
    if trial.photons is None and not trial.dark_noise:
        return simulate(scenes, patterns, trial.noise, seed)
    frame_count = run_length * (1 + patterns.is_signed)
    scene_sums = scenes.sum(axis=(1, 2))
    full_scale = patterns.peak * scene_sums[:, None]
    divisors = np.where(full_scale, full_scale, 1)
    normalized = scenes / divisors[..., None]
    photons = trial.photons and trial.photons / frame_count
    signal = full_scale * simulate(normalized, patterns, trial.dark_noise * frame_count**0.5, seed, photons=photons)
    return simulate_detector(signal, trial.noise, seed + 1)


def _score_images(
    images: Sequence[NDArray], truth: NDArray, reconstructions: NDArray, patterns: Patterns, durations: list[float]
) -> TrialScore:
    """Compare `reconstructions` with `truth`, which is the source `images` at the size of `patterns`."""
    return TrialScore(
        psnr=compute_psnr(reconstructions, truth),
        ssim=compute_ssim(reconstructions, truth),
        resolution=compute_frc(reconstructions.clip(0, 1), truth).find_cutoff_period(_GROUND_TRUTH_FRC_THRESHOLD),
        seconds=statistics.median(durations or [0]),
        reading_count=len(patterns),
        rate=compute_sampling_rate(patterns),
        ground_truth=truth[:_SAMPLE_IMAGE_COUNT].copy(),
        reconstructions=reconstructions[:_SAMPLE_IMAGE_COUNT].copy(),
        model_name="",
        resizing=_describe_resizing(images, patterns.shape),
    )


class TrialRunner:
    """Runs trials and caches their scores.

    `solvers` and `families` resolve the names in trials that are not in the registries. `model_files` are searched
    with the pretrained models. `timed_frame_count` frames are reconstructed again to measure the time.
    `upload_rate` is the frames per second at which adaptive masks are uploaded.
    """

    def __init__(
        self,
        datasets: DatasetCollection,
        seed: int,
        *,
        solvers: Mapping[str, MethodLike] | None = None,
        families: Mapping[str, PatternFactory] | None = None,
        model_files: Sequence[Path] = (),
        timed_frame_count: int = 3,
        upload_rate: float = DEFAULT_UPLOAD_RATE,
    ) -> None:
        self.datasets, self.seed, self._upload_rate = datasets, seed, upload_rate
        self._model_files, self._timed_frame_count = model_files, timed_frame_count
        self._solvers, self._families = solvers or {}, {**TRIAL_FAMILIES, **(families or {})}
        self._get_source = lru_cache(maxsize=8)(self._build_source)
        self._scores: dict[Trial, TrialScore | SkipReason] = {}

    @cached_property
    def _models(self) -> list[TrainedModel]:
        return [load_model(path) for path in (*self._model_files, *list_pretrained_models().values())]

    def _build_source(self, family: str, size: int | Shape, rate: float | None) -> Any:
        return self._families[family](validate_shape(size), rate)

    def get_patterns(self, family: str, size: int | Shape, rate: float | None) -> Patterns:
        """Return the cached patterns of a `family` that is not adaptive."""
        return validate_patterns(self._get_source(family, size, rate))

    def compute_realized_rate(self, trial: Trial) -> float:
        """Return the sampling rate of the patterns of `trial`, without running it."""
        source = self._get_source(trial.patterns, trial.size, trial.rate)
        if isinstance(source, AdaptiveSampler):
            return sum(source.batch_sizes) / get_frame_count(source.coding) / math.prod(source.shape)
        return compute_sampling_rate(validate_patterns(source))

    def compute_upload_seconds(self, sampler: AdaptiveSampler) -> float:
        """Return the time to upload the batches of `sampler`. The first is uploaded in advance, like fixed patterns."""
        return sampler.count_frames(1) / self._upload_rate

    def _select_model(self, trial: Trial, patterns: Patterns) -> TrainedModel | None:
        """Return the compatible model with the nearest training noise level, breaking ties by training steps."""

        def compute_rank(model: TrainedModel) -> tuple[float, int]:
            step_count = sum(record["steps"] for record in model.card.training)
            return abs(_get_training_noise_level(model) - trial.noise_level), -step_count

        models = (m for m in self._models if m.card.network == trial.method and m.card.settings.get("skips", True))
        models = (m for m in models if _classify_training_data(m) == trial.trained_on and is_compatible(m, patterns))
        return min(models, key=compute_rank, default=None)

    def select_curve_models(self, figure: CurveFigure) -> list[TrainedModel]:
        """Return the SPI-GAN models whose validation curves belong in `figure`."""
        models = [m for m in self._models if m.card.network == "spi-gan" and m.card.training]
        models = [m for m in models if not _get_training_noise_level(m)]
        if figure.variable == "skips":  # only runs from scratch on the ablation's patterns are comparable
            ablation_patterns = {repr(m.patterns) for m in models if not m.card.settings["skips"]}
            return [m for m in models if repr(m.patterns) in ablation_patterns and len(m.card.training) == 1]
        models = [m for m in models if m.card.settings["skips"]]
        if figure.variable == "learning rate":
            return [m for m in models if m.card.training[-1]["recipe"]["schedule"] == "constant"]
        return models

    def score_trial(self, trial: Trial) -> TrialScore | SkipReason:
        """Return the score of `trial`, running it on first use."""
        if trial not in self._scores:
            self._scores[trial] = self._run_trial(trial)
        return self._scores[trial]

    def _run_trial(self, trial: Trial) -> TrialScore | SkipReason:
        images = self.datasets.get_images(trial.data)
        if len(images) <= (trial.image_index or 0):
            return SkipReason(f"no data set {trial.data}")
        images = images if trial.image_index is None else [images[trial.image_index]]
        if isinstance(self._get_source(trial.patterns, trial.size, trial.rate), AdaptiveSampler):
            return self._run_adaptive_trial(trial, images)
        patterns = self.get_patterns(trial.patterns, trial.size, trial.rate)
        method, model = self._solvers.get(trial.method, trial.method), None
        if method in DIRECT_NETWORKS:
            model = self._select_model(replace(trial, method=str(method)), patterns)
        elif isinstance(method, str | Path) and method not in SOLVERS:
            model = load_model(method)
        if (method in DIRECT_NETWORKS and model is None) or (model and not is_compatible(model, patterns)):
            return SkipReason("no model trained for this")
        scenes = truth = np.stack([resize_image(image, patterns.shape) for image in images])
        if trial.noise_level:
            # White noise on the scene equals white noise on orthonormal patterns, and lets a model keep its patterns.
            scenes = truth + NOISE_PER_LEVEL * trial.noise_level * create_rng(self.seed).standard_normal(truth.shape)
            patterns = patterns if model else _compute_orthonormal_patterns(patterns)
        readings = _simulate_readings(scenes, patterns, trial, self.seed, len(patterns))
        is_noisy = trial.has_detector_noise or (trial.noise_level and not model)
        try:
            reconstructor = Reconstructor(patterns, model.path if model else method, "auto" if is_noisy else 0)
        except InputError as error:
            return SkipReason(str(error))
        reconstructions, durations = reconstructor(readings), []
        for index in range(self._timed_frame_count):
            start = time.perf_counter()
            reconstructor(readings[index % len(readings)])
            durations.append(time.perf_counter() - start)
        score = _score_images(images, truth, reconstructions, patterns, durations)
        return replace(score, model_name=model.path.name) if model else score

    def _run_adaptive_trial(self, trial: Trial, images: Sequence[NDArray]) -> TrialScore | SkipReason:
        """Run a new sampler on each of `images`."""
        truth = np.stack([resize_image(image, validate_shape(trial.size)) for image in images])
        method = self._solvers.get(trial.method, trial.method)
        rng, reconstructions, durations, design_durations = create_rng(self.seed), [], [], []
        for scene in truth:
            sampler = self._build_source(trial.patterns, trial.size, trial.rate)
            for batch in sampler:
                seed = int(rng.integers(2**31))
                sampler.add_readings(_simulate_readings(scene[None], batch, trial, seed, sum(sampler.batch_sizes))[0])
            start, patterns = time.perf_counter(), sampler.run.patterns
            try:
                reconstructor = Reconstructor(patterns, method, "auto" if trial.has_detector_noise else 0)
            except InputError as error:
                return SkipReason(str(error))
            reconstructions.append(reconstructor(sampler.run.values))
            design_durations.append(sampler.design_seconds)
            overhead = sampler.design_seconds + self.compute_upload_seconds(sampler)
            durations.append(time.perf_counter() - start + overhead)
        score = _score_images(images, truth, np.stack(reconstructions), patterns, durations)
        return replace(score, design_seconds=statistics.median(design_durations))
