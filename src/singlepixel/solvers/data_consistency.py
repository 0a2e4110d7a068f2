"""The iteration of the default network: small networks alternate with data-consistency steps.

This is unrolled half-quadratic splitting. With the masks A, the readings y, their noise variance s^2 and the prior
covariance C, the data-consistency step is the Wiener filter ``W(v) = C A' (A C A' + v I)^-1``. Starting from
``x = W(s^2) y``, stage k computes::

    update, log_scale, memory = network_k(x, correction, memory)
    z = x + update
    correction = W(exp(log_scale) s^2) (y - A z)
    x = z + correction

Each network therefore both updates the image and sets how closely the next step fits the readings.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from singlepixel.arrays import Array, compute_rms, get_namespace, pad_edges, to_float32
from singlepixel.inference.hyperparameters import SceneEstimate
from singlepixel.inference.modes import Modes
from singlepixel.inference.modes.adaptive import AdaptiveModes
from singlepixel.inference.modes.base import TINY
from singlepixel.inference.modes.correlated import CorrelatedModes

StageFunction = Callable[[int, Array, Array, list[Array]], list[Array]]
"""Maps (stage index, planes, summary, memory) to [update, log_scales, *memory]."""

SIZE_MULTIPLE = 8
MIN_RELATIVE_ERROR = 1e-3
"""The fraction of a scene's contrast below which an error head does not distinguish errors."""
FIRST_NOISE_DIVISOR = 30.0
"""The first correction divides the noise variance by this, to show the network what the Wiener filter suppressed."""
_MAX_NOISE_TO_SIGNAL = 30.0
"""In the median mode. At a higher ratio, a stage could not scale the noise down far enough to use the readings."""
_LOG_FLOOR = 1e-3


class DataConsistency(Protocol):
    """The data-consistency operator of a batch, in normalized units: each scene has a mean of 0 and an RMS of 1."""

    first_image: Array
    first_correction: Array
    level: Array
    """The (batch, 1, 1) mean of the scene in normalized units, which tells the network the black level."""
    leverage: Array
    summary: Array
    """The (batch, features) global statistics on which the networks are conditioned."""

    def compute_correction(self, images: Array, log_scale: Array) -> Array:
        """Return the update that fits `images` to the readings, with the noise variance times ``exp(log_scale)``."""
        ...


class DataConsistencyStep:
    """The `DataConsistency` operator for a batch of readings under one set of patterns.

    With `correlated`, the exact form of `modes`, corrections follow the prior. That improves a single stage, but not
    a sequence of stages.
    """

    def __init__(self, modes: Modes, estimate: SceneEstimate, correlated: CorrelatedModes | None = None) -> None:
        xp, estimate = get_namespace(estimate.mean), estimate.with_natural_image_prior
        # Shot noise has a variance per original mode, so those modes cannot be mixed.
        correlated = correlated if estimate.relative_variances is None else None
        self._modes = modes = correlated or modes

        # A negative mean indicates an inverted detector, so the sign is flipped.
        prior_std = estimate.prior_scale**0.5 * (1 - 2.0 * (estimate.mean < 0))
        z = to_float32(estimate.centered_coefficients / prior_std)
        z = correlated.convert_coefficients(z) if correlated else z
        relative_ratio = to_float32(estimate.noise_to_signal_ratio / modes.median_snr)
        ratio_unit = modes.median_snr * estimate.compute_noise_profile(modes)
        self._ratio = relative_ratio.clip(None, _MAX_NOISE_TO_SIGNAL) * ratio_unit
        image, residual = modes.compute_initial_image(z, relative_ratio * ratio_unit)
        self._minimum_norm_weight = 0 * relative_ratio
        if isinstance(modes, AdaptiveModes):
            self._minimum_norm_weight = modes.compute_minimum_norm_weight(relative_ratio)
        correction = self._filter_residual(residual, self._ratio / FIRST_NOISE_DIVISOR)
        contrast = compute_rms(image + correction, floor=1e-6)
        self.first_image, self.first_correction = image / contrast, correction / contrast
        self._coefficients = z / contrast[:, 0]
        self._mean, self.scale = estimate.mean[..., None], prior_std[..., None] * contrast
        self.level = to_float32((self._mean / self.scale).clip(None, 1e3))
        self.leverage = xp.broadcast_to(modes.leverage.cast_like(image), image.shape)

        ones = xp.ones_like(relative_ratio)
        pixel_noise = (relative_ratio * modes.median_snr * modes.median_noise_gain + TINY) ** 0.5 / contrast[:, 0]
        features = [
            modes.compute_gain(relative_ratio * ratio_unit) @ modes.band_fractions.cast_like(ones),
            xp.log(relative_ratio + 1e-4) / 5,
            xp.log(pixel_noise + _LOG_FLOOR) / 3 + 1,
            xp.log(contrast[:, 0]) / 2,
            xp.log(1 + self.level[:, 0]) / 2,
            xp.log(ones * modes.sampling_rate) / 2 + 1,
            to_float32(estimate.is_noise_inferred),
            # The network knows minimum-norm steps under unstructured masks from scrambled Hadamard patterns.
            float(modes.uses_prior_weighting) - self._minimum_norm_weight,
            float(modes.is_scrambled) + self._minimum_norm_weight,
        ]
        self.summary = xp.concat(features, axis=1).clip(-3.0, 3.0)

    def _filter_residual(self, residual: Array, ratio: Array) -> Array:
        if isinstance(self._modes, AdaptiveModes):
            return self._modes.blend_steps(residual, ratio, self._minimum_norm_weight)
        return self._modes.filter_residual(residual, ratio)

    def compute_correction(self, images: Array, log_scale: Array) -> Array:
        ratio = self._ratio * get_namespace(log_scale).exp(log_scale)
        return self._filter_residual(self._coefficients - self._modes.analyze_images(images), ratio)

    def to_scene_units(self, images: Array) -> Array:
        """Restore the mean and the scale of normalized `images`."""
        return self._mean + self.scale * images


def get_stage_indices(stage_count: int) -> dict[str, Sequence[int]]:
    """Return the stages that each method runs, in a model that has `stage_count` stages for "best"."""
    return {"fast": [stage_count], "best": range(stage_count)}


@dataclass
class Iterates:
    """The intermediate results of `run_stages`, in normalized units."""

    images: list[Array]
    """The first image, followed by the image after each stage."""
    correction: Array
    """The last stage's data-consistency correction."""
    memory: list[Array]
    """The hidden state after the middle stage, followed by that after the last stage."""


def _normalize_update(update: Array) -> tuple[Array, Array]:
    """Return `update` scaled to an RMS of 1, and a (batch, 1) log-RMS feature, because late updates are very small."""
    rms = compute_rms(update, floor=_LOG_FLOOR)
    return update / rms, get_namespace(rms).log(rms[:, 0]) / 2 + 2


def _stack_planes(step: DataConsistency, image: Array, updates: Sequence[Array]) -> Array:
    """Return the padded network input: `image`, a saturating copy that shows black regions, `updates` and leverage."""
    xp = get_namespace(image)
    planes = [image, xp.tanh((image + step.level) / 2), *updates, step.leverage]
    return pad_edges(xp.stack(planes, axis=1), SIZE_MULTIPLE)


def run_stages(step: DataConsistency, run_stage: StageFunction, stage_indices: Sequence[int]) -> Iterates:
    """Run the iteration of the module docstring, with the networks at `stage_indices`."""
    xp, images, correction = get_namespace(step.first_image), [step.first_image], step.first_correction
    height, width = correction.shape[1:]
    memory: list[Array] = []
    for index in stage_indices:
        normalized, log_rms = _normalize_update(correction)
        planes, summary = _stack_planes(step, images[-1], [normalized]), xp.concat([step.summary, log_rms], axis=1)
        update, log_scales, *memory = run_stage(index, planes, summary, memory)
        z = images[-1] + update[:, 0, :height, :width]
        correction = step.compute_correction(z, log_scales[:, 1:] if index == stage_indices[-1] else log_scales[:, :1])
        images.append(z + correction)
        if index == stage_indices[(len(stage_indices) - 1) // 2]:
            middle_memory = memory
    return Iterates(images, correction, middle_memory + memory)


def compute_error_features(step: DataConsistency, iterates: Iterates) -> list[Array]:
    """Return the inputs of an error head. Errors are largest where the stages changed much or did not converge."""
    xp, images = get_namespace(step.first_image), iterates.images
    updates = [images[-1] - images[index] for index in (0, 1, (len(images) - 1) // 2, -2)]
    planes, log_rms = zip(*map(_normalize_update, [*updates, iterates.correction, step.first_correction]), strict=True)
    return [_stack_planes(step, images[-1], planes), xp.concat([step.summary, *log_rms], axis=1), *iterates.memory]
