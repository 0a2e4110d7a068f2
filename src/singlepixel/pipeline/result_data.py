"""`ResultData`: the images of a run and everything that is derived from them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.detection import CorrectedReadings
from singlepixel.diagnostics.report import Finding, Report
from singlepixel.errors import InputError, format_keywords
from singlepixel.pipeline.batch_reconstruction import MeasurementBatch, ReconstructionSettings, get_uncached_state
from singlepixel.pipeline.lazy_solution import LazySolution
from singlepixel.pipeline.motion_report import RunMotion
from singlepixel.pipeline.reconstructor_selection import create_batch_reconstructor
from singlepixel.pipeline.run_data import RunData
from singlepixel.solvers.reconstructor import Reconstructor, Solution
from singlepixel.solvers.spectral.depth import estimate_depth_and_intensity
from singlepixel.solvers.spectral.lifetime import estimate_lifetime
from singlepixel.solvers.uncertainty.error_maps import expected_psnr
from singlepixel.version import __version__

_MAX_EAGER_FRAMES = 64
_MAX_RECORDED_ARRAY_SIZE = 64


def _to_json_value(value: Any) -> Any:
    """Convert a small array to a list, a large one to a description of its shape, and anything else to a string."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.size <= _MAX_RECORDED_ARRAY_SIZE else f"an array of shape {value.shape}"
    return str(value)


class ResultData:
    """The images of a run, the maps that derive from them, and their provenance. `Result` adds views and files."""

    def __init__(
        self,
        run: RunData,
        sets: Sequence[CorrectedReadings],
        report: Report | None,
        settings: ReconstructionSettings,
        beam: NDArray | None = None,
    ) -> None:
        self.run, self.report, self.settings, self.channel_axis = run, report, settings, run.channel_axis
        layout, source = run.layout, run.config.patterns
        batch, is_averaged = MeasurementBatch.from_sets(sets, source), run.config.axes.average and source.period == 1
        self.repeats = batch if is_averaged and batch.readings.ndim > 1 + layout.has_channel_axis else None
        """The measurements before averaging, if they were averaged."""
        self.measurements = self.repeats.average_repeats() if self.repeats else batch
        self._run_motion = RunMotion(sets, layout)
        self.motion, self.rotation = self._run_motion.displacement, self._run_motion.rotation
        self.is_video = layout.is_video and not is_averaged
        reconstructor = create_batch_reconstructor(self.measurements, settings, layout, self._run_motion)
        self._solution = LazySolution(self.measurements, reconstructor)
        self.uses_previous_frames = reconstructor.is_sequential and settings.temporal is not False
        self._beam, self._scale = beam, run.config.intensity_scale if beam is None else 1.0
        row_shape = self.measurements.readings.shape[:-1]
        # A long video is solved on demand, so that it can be written to a file frame by frame.
        is_lazy = len(row_shape) == 1 and row_shape[0] > _MAX_EAGER_FRAMES and not layout.has_channel_axis
        is_lazy &= settings.device == "cpu" and np.ndim(self._scale) <= 2
        image_shape = settings.orient_images(np.empty(source.shape, bool)).shape
        self.shape: tuple[int, ...] = (*row_shape, *image_shape) if is_lazy else self.image.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.array(self.image, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<{'x'.join(map(str, self.shape))} result of {self.run.patterns!r}>"

    def __str__(self) -> str:
        method, names = str(self.settings.method), np.unique(self.method).tolist()
        if names != [self.settings.method_name]:
            method += f" (selected: {', '.join(names)})"
        estimates = self._get_solver_estimates()
        parts = [f"{name} {np.median(value):.4g}" for name, value in estimates.items() if value is not None]
        if (residual := self.residual) is not None:
            parts.append(f"residual {np.max(residual):.2g}")
        return ", ".join(["x".join(map(str, self.shape)), method, *parts])

    @property
    def method(self) -> Any:
        """The name of the method that made each image, which "auto" and the default select by cross-validation."""
        methods = self._solution.get_values("method") if self._solution.reconstructor.selects_method else None
        return self.settings.method_name if methods is None else methods

    @property
    def residual(self) -> Any:
        """An iterative solver's final residual for each image, which its `tolerance` bounds; None for other methods."""
        return self._solution.get_values("residual")

    @property
    def reconstructor(self) -> Reconstructor:
        """The prepared method that made the images; for a schedule, that of one pattern set."""
        return self._solution.reconstructor.selected_solver

    @property
    def is_flat_field_corrected(self) -> bool:
        """Whether the image was divided by that of an empty-beam run."""
        return self._beam is not None

    @property
    def findings(self) -> list[Finding]:
        """The findings of `report`. Without the check, only those about an incomplete acquisition."""
        return self.report.findings if self.report else self.run.acquisition_findings

    @property
    def remarks(self) -> list[str]:
        """One message per finding, stating whether it was corrected or how to correct it."""
        lines = []
        for finding in self.findings:
            advice = f" To correct it, add {format_keywords(finding.fix)}." if finding.fix else ""
            status = " Corrected." if finding.action == "correct" else advice
            if finding.kind != "offset":  # `__str__` reports the offset that was used
                lines.append(f"{finding.kind}: {finding.message}{status}")
        return lines + self._solution.reconstructor.describe_selection(np.asarray(self.method))

    @property
    def unturned(self) -> NDArray:
        """The image before flat-field correction, flip and rotation."""
        return self.run.layout.restore_complex_images(self._solution.images) / self._scale

    def _postprocess_images(self, images: NDArray) -> NDArray:
        return self.settings.postprocess_images(self.run.layout.restore_complex_images(images), self._scale, self._beam)

    @cached_property
    def image(self) -> NDArray:
        """The reconstructed image or images, of shape (..., H, W)."""
        return self._postprocess_images(self._solution.images)

    def _get_solver_estimates(self) -> dict[str, Any]:
        """Return `noise` and `offset`, or None for both if the method estimates neither, since that can be slow."""
        return {"noise": None if self.offset is None else self.noise, "offset": self.offset}

    @property
    def repeat_count(self) -> int:
        """The number of repeats that were averaged, or 1."""
        return len(self.repeats.readings) if self.repeats else 1

    @property
    def _raw_noise_factor(self) -> float:
        """The noise of a raw reading over that of a value in `measurements`."""
        return self.repeat_count**0.5 / self.run.config.frame_playlist.noise_gain

    @cached_property
    def noise(self) -> Any:
        """The standard deviation of one raw reading, before pairs are subtracted or repeats averaged."""
        if (noise := self._solution.get_values("noise")) is None:
            settings = replace(self.settings, method="wiener", model=None, temporal=False)
            noise = self.solve_batch(self.measurements, settings).noise
        noise = noise * self._raw_noise_factor
        return noise if np.ndim(noise) else float(noise)

    @property
    def offset(self) -> Any:
        """The detector offset used for each image, or None."""
        return self._solution.get_values("offset")

    @cached_property
    def error(self) -> NDArray:
        """Each pixel's expected RMS error, in the image's units. It is computed on first access."""
        error = self._run_motion.scale_errors(self._solution.reconstructor.compute_error_map(self.measurements))
        if self.report:
            error = np.hypot(error, self.report.model_error / self.repeat_count**0.5)
        return np.abs(self._postprocess_images(error))

    @property
    def expected_psnr(self) -> float:
        """The PSNR in dB that `error` predicts, with the image's largest magnitude as the peak."""
        return float(expected_psnr(self.error.reshape(1, -1), self.image.reshape(1, -1)))

    @cached_property
    def _depth_and_intensity(self) -> tuple[NDArray, NDArray]:
        if self.channel_axis is None or self.channel_axis.times is None:
            raise InputError("depth needs channels that are time bins: specify `bin_width=` or `times=`")
        return estimate_depth_and_intensity(self.image, self.channel_axis.times)

    @property
    def depth(self) -> NDArray:
        """For time bins: each pixel's distance in metres, at sub-bin resolution; undefined where there is no echo."""
        return self._depth_and_intensity[0]

    @property
    def intensity(self) -> NDArray:
        """For time bins: the intensity of each pixel's echo above the background."""
        return self._depth_and_intensity[1]

    @cached_property
    def lifetime(self) -> NDArray:
        """For time bins: each pixel's fluorescence lifetime in seconds; undefined where there is no fluorescence."""
        if self.channel_axis is None or self.channel_axis.times is None or self.run.layout.is_complex:
            raise InputError("a lifetime needs real channels that are time bins: specify `bin_width=` or `times=`")
        batch, times, irf = self.measurements, self.channel_axis.times, self.run.config.axes.irf
        noise = self.noise / self._raw_noise_factor
        lifetime = estimate_lifetime(self._solution.images, batch.readings, noise, batch.patterns.sets, times, irf)
        return np.ascontiguousarray(self.settings.orient_images(lifetime))

    @cached_property
    def measured(self) -> NDArray:
        """The row-space component ``A^+ A x`` that the readings determine. The remainder comes from the prior."""
        sets, images = self.measurements.patterns.sets, self._solution.images
        projections = np.empty_like(images)
        for set_index, patterns in enumerate(sets[: len(images)]):
            rows = slice(set_index, None, len(sets))
            projections[rows] = Reconstructor(patterns, "pinv")(patterns.forward(images[rows]))
        return self._postprocess_images(projections)

    @property
    def record(self) -> dict[str, Any]:
        """The provenance as JSON-compatible data: inputs, options, findings, method and model. `save` writes it."""
        record = {
            "singlepixel": __version__,
            "sources": self.run.sources,
            "patterns": repr(self.run.patterns),
            "options": self.run.keywords,
            "corrections": dict(self.run.config.corrections),
            "checked": self.report is not None,
            "findings": [vars(finding) | {"fix": dict(finding.fix)} for finding in self.findings],
            **vars(self.settings),
            "selected_method": np.asarray(self.method).tolist(),
            "residual": np.asarray(self.residual).tolist(),
            "model": self._solution.reconstructor.model_identity,
            **{name: np.asarray(value).tolist() for name, value in self._get_solver_estimates().items()},
        }
        return json.loads(json.dumps(record, default=_to_json_value))

    def frames(self) -> Iterator[NDArray]:
        """Iterate over the images along the first axis. Those of a long video are solved lazily and not cached.

        Yields
        ------
        array of shape (..., H, W)
        """
        if self.is_solved:
            yield from self.image
        else:
            for images in self._solution.iter_chunks():
                yield from self._postprocess_images(images)

    @property
    def is_solved(self) -> bool:
        """Whether all images are in memory. Those of a long video are not, until `image` is accessed."""
        return self._solution.has_images

    def compute_preview(self, index: int) -> NDArray:
        """Return one image of the first axis. Unless `is_solved`, it is solved alone, without any previous frames.

        Parameters
        ----------
        index : int
            The position along the first axis.

        Returns
        -------
        array of shape (..., H, W)
        """
        return self._postprocess_images(self._solution.compute_preview(index))

    def first(self, count: int) -> Self:
        """Return the result for the leading images only, whose maps are faster to compute than a whole video's.

        Parameters
        ----------
        count : int
            The number of images to keep along the first axis.

        Returns
        -------
        Result
        """
        head = object.__new__(type(self))
        vars(head).update(get_uncached_state(self))
        head._solution = self._solution.select_first(count)
        head.measurements, head.shape = head._solution.batch, (min(count, self.shape[0]), *self.shape[1:])
        if self.motion is not None and self.motion.ndim > 2:
            head.motion, head.rotation = self.motion[:count], None if self.rotation is None else self.rotation[:count]
        if np.ndim(self._scale) == len(self.shape):  # one `bright` level per image
            head._scale = np.asarray(self._scale)[:count]
        return head

    def solve_batch(self, batch: MeasurementBatch, settings: ReconstructionSettings) -> Solution:
        """Solve a subset of `measurements` with other settings, treating its channel axis as this result does."""
        return create_batch_reconstructor(batch, settings, self.run.layout)(batch)
