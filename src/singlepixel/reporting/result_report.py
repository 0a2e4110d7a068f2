"""`write_report`: the HTML report of one reconstruction, with its error, validation and resolution."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import PathLike, validate_output_paths
from singlepixel.diagnostics.report import Finding
from singlepixel.evaluation.assessment import HoldoutScores, compute_assessment
from singlepixel.evaluation.resolution import FRC_THRESHOLD, POWER_THRESHOLD, ResolutionEstimate
from singlepixel.inference.modes import get_modes
from singlepixel.io.images import compute_display_range, to_uint8, validate_output_suffix
from singlepixel.io.previews import convert_spectra_to_srgb, is_visible_spectrum
from singlepixel.pipeline.result import Result
from singlepixel.reporting.charts import ChartPanel, render_chart
from singlepixel.reporting.correction_text import describe_corrections
from singlepixel.reporting.methods_section import compose_methods_paragraph, describe_error, describe_resolution
from singlepixel.reporting.provenance import PatternRecord, record_reconstruction
from singlepixel.reporting.rendering import HTML_SUFFIXES, ImageFigure, write_page

_VIDEO_FRAME_NUMBER = 16
"""The frame to show: late enough to have used earlier frames, and early enough to reconstruct quickly."""
_MAX_CHANNELS = 4
_MAX_SCATTER_POINTS = 400
_RELATIVE_TOLERANCE = 1e-5

SectionContext = dict[str, Any]
"""The variables of one section of result.html."""


def _compute_rms(values: NDArray) -> float:
    return float(np.sqrt(np.mean(np.abs(values) ** 2)))


def _build_gallery(label: str, image: NDArray, error: NDArray, measured: NDArray) -> list[ImageFigure]:
    """Return one channel's image, its error map, and its measured (row-space) and inferred (null-space) components."""
    inferred = image - measured
    error_figure = ImageFigure(error, "Expected RMS error", (0.0, float(error.max()) or 1.0), "magma")
    if np.iscomplexobj(image):
        limits = (0.0, float(np.abs(image).max()))
        return [
            ImageFigure(np.abs(image), f"Amplitude{label}", limits),
            ImageFigure(np.angle(image), "Phase (rad)", (-np.pi, np.pi), "twilight"),
            error_figure,
            ImageFigure(np.abs(measured), "Row-space component, amplitude", limits),
            ImageFigure(np.abs(inferred), "Null-space component, amplitude", limits),
        ]
    limits = compute_display_range(image)
    # The lower bound keeps rounding error from being stretched into visible structure.
    radius = max(float(np.quantile(np.abs(inferred), 0.995)), (limits[1] - limits[0]) / 10)
    return [
        ImageFigure(image, f"Reconstruction{label}", limits),
        error_figure,
        ImageFigure(measured, "Row-space component", limits),
        ImageFigure(inferred, "Null-space component", (-radius, radius), "RdBu_r"),
    ]


def _select_channels(result: Result) -> dict[str, tuple[int, ...]]:
    """Return the index tuples of a few evenly spaced channels, by caption suffix."""
    if (axis := result.channel_axis) is None:
        return {"": ()}
    indices = np.unique(np.linspace(0, len(axis.names) - 1, _MAX_CHANNELS).round().astype(int))
    names = axis.names if axis.wavelengths is None else [f"{wavelength:g} nm" for wavelength in axis.wavelengths]
    return {f", channel {i + 1} of {len(names)}" + f" ({names[i]})" * bool(names[i]): (i,) for i in indices}


def _build_color_gallery(result: Result, image: NDArray) -> list[list[ImageFigure]]:
    """Return a gallery with the color rendering of a (channels, H, W) `image`, or none if it has no such rendering."""
    if (axis := result.channel_axis) is None or np.iscomplexobj(image):
        return []
    if axis.wavelengths is not None and is_visible_spectrum(axis.wavelengths):
        return [[ImageFigure(convert_spectra_to_srgb(image, axis.wavelengths), "Reconstruction in sRGB")]]
    if not axis.is_rgb:
        return []
    rgb = to_uint8(np.moveaxis(image, 0, -1)) / 255
    return [[ImageFigure(rgb, "Channels 1, 2 and 3 as red, green and blue")]]


def _build_image_section(result: Result, scene_index: tuple[int, ...]) -> SectionContext:
    image, error, measured = result.image[scene_index], result.error[scene_index], result.measured[scene_index]
    channels, null_rms = _select_channels(result), _compute_rms(image - measured)
    galleries = [_build_gallery(label, image[i], error[i], measured[i]) for label, i in channels.items()]
    return {
        "galleries": _build_color_gallery(result, image) + galleries,
        "null_rms": null_rms,
        "std": _compute_rms(image - image.mean(axis=(-2, -1), keepdims=True)),
        "has_null_component": null_rms > _RELATIVE_TOLERANCE * _compute_rms(image),
        "null_fraction": 1 - get_modes(result.reconstructor.patterns).sampling_rate,
    }


def _build_holdout_section(scores: HoldoutScores | str, method_name: str) -> SectionContext:
    if isinstance(scores, str):
        return {"skip_reason": scores}
    prediction, std = scores.method, scores.method.measured_std
    errors = {f"This method ({method_name})": prediction.rms_error}
    errors |= {"Wiener filter": scores.wiener.rms_error} if scores.wiener else {}
    stride = math.ceil(prediction.measured.size / _MAX_SCATTER_POINTS)
    points = {"held out": (prediction.predicted.ravel()[::stride], prediction.measured.ravel()[::stride])}
    return {
        "reading_count": scores.reading_count,
        "rows": [[name, f"{rms:.3g}", f"{rms / std:.2f}"] for name, rms in (errors | {"Uniform image": std}).items()],
        "chart": render_chart([ChartPanel("Predicted reading", "Measured reading", points, is_scatter=True)]),
    }


def _build_resolution_section(estimate: ResolutionEstimate, patterns: PatternRecord) -> SectionContext:
    has_repeats = estimate.noise_limit is not None
    curves = {
        "Recovered power, Wiener filter": estimate.wiener_power,
        "Recovered power, this method": estimate.method_power,
        "FRC, Wiener filter": estimate.wiener_frc,
        "FRC, this method": estimate.method_frc,
    }
    series = {name: (curve.frequencies, curve.values) for name, curve in curves.items() if curve}
    thresholds = {"1/2": POWER_THRESHOLD} | ({"1/7": FRC_THRESHOLD} if has_repeats else {})
    y_label = "Recovered power" + ", or FRC" * has_repeats
    panel = ChartPanel("Spatial frequency (cycles/pixel)", y_label, series, thresholds=thresholds)
    summary = describe_resolution(estimate, patterns)
    return {"summary": summary, "has_repeats": has_repeats, "chart": render_chart([panel])}


def _build_fault_row(finding: Finding) -> list[str]:
    correction = "; ".join(describe_corrections(finding.fix))
    status = "Applied" if finding.action == "correct" else "Not applied" if correction else "None"
    return [finding.kind.capitalize(), finding.message, f"{status}: {correction}" if correction else status]


def write_report(result: Result, path: PathLike) -> None:
    """Write a self-contained HTML report on the reliability of a reconstruction.

    It shows the image and its error map, its row-space and null-space components, holdout validation, the
    resolution by Fourier ring correlation, the faults, and a methods paragraph. For a video it shows one frame.

    Parameters
    ----------
    result : Result
        The reconstruction, from `Run.reconstruct`.
    path : path
        The .html file to write.

    Raises
    ------
    InputError
        If `path` has another suffix, or is one of the run's source files.

    References
    ----------
    R. P. J. Nieuwenhuizen et al., "Measuring image resolution in optical nanoscopy", Nature Methods 10, 2013.

    Examples
    --------
    >>> patterns = sp.hadamard(32, 0.25)
    >>> result = sp.Run(sp.simulate(np.tri(32), patterns, noise=0.1), patterns).reconstruct()
    >>> sp.write_report(result, "page.html")
    """
    validate_output_suffix(Path(path), HTML_SUFFIXES)
    validate_output_paths([path], result.run.sources)
    batch_shape = result.measurements.readings.shape[: -1 - result.run.layout.has_channel_axis]
    index = min(batch_shape[0], _VIDEO_FRAME_NUMBER) - 1 if batch_shape and result.is_video else 0
    scene_index, scene_count = (index, *[0] * len(batch_shape))[: len(batch_shape)], math.prod(batch_shape)
    scene_label = f"{'frame' if result.is_video else 'image'} {index + 1} of {scene_count}" if scene_count > 1 else ""
    result = result.first(index + 1) if batch_shape else result
    image_section, assessment = _build_image_section(result, scene_index), compute_assessment(result, scene_index)
    record = record_reconstruction(result, scene_index)
    write_page(
        path,
        "result.html",
        title="singlepixel reconstruction report",
        sources=result.run.sources,
        record=record,
        scene_label=scene_label,
        image=image_section,
        error_summary=describe_error(assessment, record),
        holdout=_build_holdout_section(assessment.holdout, record.method.selected_name or record.method.name),
        resolution=_build_resolution_section(assessment.resolution, record.patterns),
        fault_rows=list(map(_build_fault_row, record.findings)),
        corrections=describe_corrections(record.corrections),
        methods=compose_methods_paragraph(record, assessment, scene_label),
    )
