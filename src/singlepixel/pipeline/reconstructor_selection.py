"""The choice of `BatchReconstructor` for a run."""

from singlepixel.pipeline.batch_reconstruction import BatchReconstructor, MeasurementBatch, ReconstructionSettings
from singlepixel.pipeline.frame_array import FrameArray
from singlepixel.pipeline.method_fallback import FallbackReconstructor
from singlepixel.pipeline.motion_reconstruction import MotionReconstructor
from singlepixel.pipeline.motion_report import RunMotion
from singlepixel.pipeline.multichannel import ComplexFieldReconstructor, MultichannelReconstructor


def create_batch_reconstructor(
    batch: MeasurementBatch, settings: ReconstructionSettings, layout: FrameArray, motion: RunMotion | None = None
) -> BatchReconstructor:
    """Return the reconstructor for a `batch` with the axes of `layout`. `motion`, if given, describes its rows."""
    if layout.has_channel_axis:
        return (ComplexFieldReconstructor if layout.is_complex else MultichannelReconstructor)(batch, settings)
    if settings.method != "best" or settings.model or settings.temporal or batch.patterns.period > 1:
        return BatchReconstructor(batch, settings)
    # The images of single repeats do not apply to their average, which has fewer axes.
    if motion and motion.images is not None and motion.images.shape[:-2] == batch.readings.shape[:-1]:
        return MotionReconstructor(batch, settings, motion.images)
    is_still = motion is None or motion.displacement is None
    is_video = layout.is_video and not layout.config.axes.average
    if settings.fallback and is_still and not is_video:
        return FallbackReconstructor(batch, settings)
    return BatchReconstructor(batch, settings)
