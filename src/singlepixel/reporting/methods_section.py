"""A paragraph for the methods section of a paper, rendered from the record and the assessment of one image."""

import math
from collections.abc import Iterator

import numpy as np

from singlepixel.evaluation.assessment import HoldoutScores, ImageAssessment
from singlepixel.evaluation.fourier_ring_correlation import format_period
from singlepixel.evaluation.resolution import ResolutionEstimate
from singlepixel.reporting.correction_text import describe_corrections, format_values, get_fault_name, join_with_and
from singlepixel.reporting.provenance import MethodRecord, PatternRecord, ReconstructionRecord
from singlepixel.version import __version__

_NETWORK = "an unrolled neural network that alternates learned regularization with data-consistency steps"
_METHOD_NAMES = {
    "best": _NETWORK,
    "fast": "one learned regularization stage followed by a data-consistency step",
    "auto": "the method with the least cross-validation error on held-out readings",
    "wiener": "the Wiener filter for a Gaussian prior with a power-law spectrum",
    "tv": "total-variation minimization",
    "sparse": "l1 minimization",
    "pinv": "the Moore-Penrose pseudoinverse",
    "cgd": "conjugate-gradient least squares",
    "ap": "alternating projection",
    "dgi": "differential ghost imaging",
}
_FAMILY_NAMES = {
    "hadamard": "Walsh-Hadamard",
    "learned": "separable square-wave",
    "bernoulli": "random (Bernoulli)",
    "fourier": "sinusoidal (Fourier)",
    "waves": "sinusoidal",
    "haar": "Haar wavelet",
    "cyclic": "cyclically shifted binary",
    "raster": "raster-scan",
    "adaptive": "adaptively designed",
    "chosen": "custom",
    "joined": "custom",
}
_ORDER_PHRASES = {
    "auto": " in coarse-to-fine order",
    "unknown": " in the order listed in the pattern file",
    "scrambled": " in random order, with one random permutation applied to the pixels of every pattern",
}
_PREPROCESSING_STEPS = {
    "trace": "averaging of the detector trace over each displayed frame",
    "field": "demodulation of the phase steps into complex values",
    "dead_time": "dead-time correction",
    "dark": "subtraction of the dark level",
    "background": "subtraction of a background run",
    "reference": "normalization by a reference detector",
    "floor": "subtraction of the black level",
}
_MODEL_SENTENCES = {
    "bright": "Intensities were normalized to the all-on reading.",
    "flat_field": "The image was flat-field corrected with an empty-beam run.",
    "blur": "The forward model included the point-spread function of the patterns.",
    "gamma": "The forward model included the display's gamma.",
    "sweep": "The forward model included the mask's travel during each reading.",
    "known_motion": "The readings were compensated for a known displacement of the scene.",
}
_ERROR_SOURCES = {
    "noiseless": "the assumption of noiseless readings",
    "posterior": "the Gaussian posterior variance",
    "head": "the network's learned error model",
    "bootstrap": "the Gaussian posterior variance, an equivariant bootstrap and the network's learned error model",
    "comparison": 'a comparison with the pretrained method "best"',
}


def _describe_coding(patterns: PatternRecord) -> str:
    if patterns.has_phase_steps:
        return f"; each was displayed at {patterns.frames_per_pattern} phase steps"
    if patterns.frames_per_pattern == 2:
        return "; each was displayed with its complement"
    return "; each was read as the difference of its positive and negative parts" * patterns.is_signed


def _describe_acquisition(record: ReconstructionRecord) -> Iterator[str]:
    """Yield sentences on the patterns, their coding and the repeats."""
    patterns, pixel_count = record.patterns, math.prod(record.patterns.shape)
    families = join_with_and(_FAMILY_NAMES.get(family, family) for family in patterns.families)
    details = _ORDER_PHRASES.get(patterns.order, f" in {patterns.order} order") if patterns.order else ""
    details += f", each confined to one {size}x{size} block" if (size := patterns.block_size) else ""
    if patterns.seeds is None:
        details += " (the seed is not recorded; the pattern file contains the realization)"
    elif patterns.seeds:
        details += f" (seed{'s' * (len(patterns.seeds) > 1)} {format_values(np.array(patterns.seeds, object))})"
    yield (
        f"The measurement matrix{' of each frame' * record.is_video} comprised "
        f"{patterns.reading_count // patterns.frames_per_pattern} {'scrambled ' * (patterns.order == 'scrambled')}"
        f"{families} patterns of {patterns.shape[0]}x{patterns.shape[1]} pixels{details}{_describe_coding(patterns)}."
    )
    if "adaptive" in patterns.families:
        yield "Each batch of masks after the first was designed to minimize the posterior variance of the image so far."
    used_count = patterns.used_reading_count
    subset = f" of the {patterns.reading_count}" * (used_count != patterns.reading_count)
    yield f"The reconstruction used {used_count}{subset} readings ({used_count / pixel_count:.3g} per pixel)."
    if patterns.is_shuffled:
        yield "The display sequence was shuffled."
    if patterns.set_count > 1:
        yield f"Successive frames cycled through {patterns.set_count} sets of patterns."
    if record.repeat_count > 1:
        yield f"The readings of {record.repeat_count} repeats were averaged."


def _describe_processing(record: ReconstructionRecord) -> Iterator[str]:
    """Yield sentences on the preprocessing, the forward model and the fault diagnosis."""
    if steps := [_PREPROCESSING_STEPS[name] for name in record.preprocessing if name in _PREPROCESSING_STEPS]:
        yield f"Preprocessing consisted of {join_with_and(steps)}."
    yield from (_MODEL_SENTENCES[name] for name in record.preprocessing if name in _MODEL_SENTENCES)
    if corrections := describe_corrections(record.corrections):
        yield f"The following corrections were specified: {'; '.join(corrections)}."
    corrected = [get_fault_name(finding.kind) for finding in record.findings if finding.action == "correct"]
    uncorrected = [get_fault_name(finding.kind) for finding in record.findings if finding.action != "correct"]
    if record.is_checked:
        yield f"The readings were tested for instrumental faults{', and none was detected' * (not record.findings)}."
    if corrected:
        yield f"The software detected and corrected {join_with_and(corrected)}."
    yield from (f.message for f in record.findings if f.kind == "motion" and f.action == "correct")
    if uncorrected:
        yield f"The software reported {join_with_and(uncorrected)}, without an automatic correction."


def _describe_method(method: MethodRecord) -> str:
    if method.is_direct_inversion:
        return "direct inversion of the full-rank measurement matrix"
    details = [f"method {method.selected_name or method.name}"]
    for name, value in method.parameters.items():
        label = name.replace("_", " ")
        details.append(label if value is True or np.ndim(value) else f"{label} {format_values(value).lower()}")
    if method.weights:
        details.append(f"weights {method.weights['file']}, SHA-256 {method.weights['sha256'][:12]}")
    fallback = "a feed-forward neural network" if method.weights else "a custom solver"
    selection = ", which was selected by cross-validation" * bool(method.selected_name and method.name != "auto")
    return f"{_METHOD_NAMES.get(method.name, fallback)} ({'; '.join(details)}){selection}"


def _describe_noise(record: ReconstructionRecord) -> str:
    subject, value = "The noise standard deviation of one reading", f"{record.noise:.3g}"
    if record.noise_source == "specified":
        return f"{subject} was set to {value}." if record.noise else "The readings were treated as noiseless."
    value += " (RMS over the channels)" * (record.method.joint_channel_count > 1)
    if record.noise_source == "measured":
        return f"{subject} was estimated as {value}, from redundant readings."
    if not record.noise:
        return f"{subject} was too small to be distinguished from the scene's texture."
    return f"{subject} was estimated as {value} from the readings' statistics; fine scene detail can inflate this."


def _describe_reconstruction(record: ReconstructionRecord) -> Iterator[str]:
    """Yield sentences on the method and the noise."""
    method = record.method
    yield f"Images were reconstructed in singlepixel {__version__} by {_describe_method(method)}."
    if method.joint_channel_count > 1:
        yield f"The {method.joint_channel_count} channels were reconstructed jointly, from their principal components."
    if method.uses_previous_frames:
        yield "Each frame was combined with earlier frames by motion-compensated Kalman filtering."
    yield _describe_noise(record)


def describe_error(assessment: ImageAssessment, record: ReconstructionRecord) -> str:
    """Return a sentence with the expected error and its source."""
    adjustments = {
        "the adaptive sampling": "adaptive" in record.patterns.families and record.method.error_source == "head",
        "the use of earlier frames": record.method.uses_previous_frames,
        "the motion": record.is_motion_compensated,
        "the disturbances that were detected": record.has_model_error,
    }
    source = _ERROR_SOURCES[record.method.error_source]
    if names := [name for name, is_applied in adjustments.items() if is_applied]:
        source += f", adjusted for {join_with_and(names)}"
    psnr = f" (PSNR {assessment.psnr:.1f} dB for a peak of {assessment.peak:.3g})" * math.isfinite(assessment.psnr)
    return f"The expected RMS error is {assessment.rms_error:.3g}{psnr}, an estimate based on {source}."


def _describe_holdout(scores: HoldoutScores) -> str:
    baseline = f" (Wiener filter: {scores.wiener.relative_error:.2f})" if scores.wiener else ""
    return (
        f"In holdout validation, a reconstruction without {scores.reading_count} of the readings predicted them with "
        f"an RMS error of {scores.method.relative_error:.2f} times their standard deviation{baseline}."
    )


def describe_resolution(estimate: ResolutionEstimate, patterns: PatternRecord) -> str:
    """Return a sentence with the resolution; without repeats, only with the sampling limit."""
    sampling = "the method recovers less than half of the scene's power even at the lowest spatial frequency"
    if math.isfinite(estimate.sampling_limit):
        sampling = f"the sampling limit is a period of {format_period(estimate.sampling_limit)}"
    sampling += ", averaged over an image that was sampled unevenly" * ("adaptive" in patterns.families)
    if (noise_limit := estimate.noise_limit) is None:
        return f"For noiseless readings, {sampling}."
    extent = f"down to a period of {format_period(noise_limit)}" if math.isfinite(noise_limit) else "at no frequency"
    conclusion = f"The resolution is a period of {format_period(estimate.period)}"
    return (
        f"{conclusion if math.isfinite(estimate.period) else 'No resolution can be stated'}: the Fourier ring "
        f"correlation of the odd and the even repeats exceeds 1/7 {extent}, and {sampling}."
    )


def compose_methods_paragraph(record: ReconstructionRecord, assessment: ImageAssessment, scene_label: str) -> str:
    """Return the acquisition, processing, reconstruction and quality of one image, named by any `scene_label`."""
    sentences = [*_describe_acquisition(record), *_describe_processing(record), *_describe_reconstruction(record)]
    if scene_label:
        sentences.append(f"The estimates refer to {scene_label}.")
    sentences.append(describe_error(assessment, record))
    if isinstance(assessment.holdout, HoldoutScores):
        sentences.append(_describe_holdout(assessment.holdout))
    if assessment.resolution.noise_limit is not None:
        sentences.append(describe_resolution(assessment.resolution, record.patterns))
    return " ".join(sentences)
