"""`Run`: the entry point for diagnosing and reconstructing one acquisition."""

from contextlib import nullcontext

import numpy as np

from singlepixel.arrays import Array, NDArray
from singlepixel.atomic_write import PathLike
from singlepixel.diagnostics.report import Report
from singlepixel.errors import InputError
from singlepixel.pipeline.acquisition_config import AcquisitionConfig
from singlepixel.pipeline.batch_reconstruction import ReconstructionSettings
from singlepixel.pipeline.options import TimingOptions, omit_options
from singlepixel.pipeline.reading_weights import ReadingNoise
from singlepixel.pipeline.report_merging import FaultError
from singlepixel.pipeline.result import Result
from singlepixel.pipeline.run_data import RunData
from singlepixel.preprocessing.calibration import is_broadcastable
from singlepixel.solvers.model import use_single_blas_thread
from singlepixel.solvers.reconstructor import FloatOrAuto
from singlepixel.solvers.registry import MethodLike


class Run(RunData):
    """The raw detector values of one acquisition, with its patterns, calibration and corrections.

    Parameters
    ----------
    values : array of shape (..., n)
        Detector output in display order: one value per displayed mask, or with ``trace=True`` the raw samples.
        Leading axes are independent images, unless the first is time (``video=True``) or the last is channels
        (``channels=True``).
    patterns : Patterns or Schedule
        The measurement patterns.
    playlist : Playlist, optional
        The display sequence, from `load_export`.
    names : list of str, optional
        The channel names.
    notes : dict, optional
        Metadata to store in the run file, as numbers and text.
    allow_missing : bool
        Treat NaN, infinities and an instrument's overload code (9.9e37) as missing readings, which are estimated from
        the others and reported. `load_run` sets it for run files and recordings.
    **keywords
        Axis, timing, calibration, optics and correction options: see the list of keywords.

    Raises
    ------
    InputError
        If a keyword is unknown or invalid, or `values` is ragged, or not finite without `allow_missing`.

    Examples
    --------
    >>> patterns = sp.hadamard(32, 0.25)
    >>> run = sp.Run(5 + patterns.forward(np.tri(32)), patterns, dark=5)
    >>> run.save("run.h5")
    >>> sp.load_run("run.h5").reconstruct().image.shape
    (32, 32)
    """

    def diagnose(self) -> Report:
        """Detect faults and disturbances in the readings.

        Returns
        -------
        Report
            The findings, each with the keywords that correct it.
        """
        report = self.checked(True, None, None)[1]
        assert report is not None
        return report

    def reconstruct(
        self,
        method: MethodLike = "best",
        noise: FloatOrAuto | Array = "auto",
        offset: FloatOrAuto = "auto",
        *,
        check: bool | None = None,
        negative: bool = True,
        temporal: bool | None = None,
        model: PathLike | None = None,
        flip: str | None = None,
        rotate: int = 0,
        device: str = "cpu",
    ) -> Result:
        """Check the readings for faults, remove disturbances, and reconstruct the image.

        Parameters
        ----------
        method : str or Solver
            As for `Reconstructor`.
        noise, offset : float or "auto"
            The noise standard deviation and the detector offset, in the units of the raw values. `offset` is
            subtracted after ``invert``, whereas ``dark`` is subtracted before it. `noise` may also be an array, with
            one standard deviation for each value of a frame, in display order.
        check : bool, optional
            Whether to detect faults. By default the check runs unless `noise` is 0. False also keeps the image of
            "best" where a sparse solver predicts held-out readings far better.
        negative : bool
            Whether a negative image is valid. If False, as in the command, inverted polarity is an error.
        temporal : bool, optional
            Whether each frame of a video also uses previous frames; the default for a schedule.
        model : path, optional
            As for `Reconstructor`.
        flip : {"horizontal", "vertical", "both"}, optional
            Mirror the image.
        rotate : int
            Degrees anticlockwise, a multiple of 90, applied after any flip.
        device : str
            "cpu", or "cuda" for a GPU. Temporal reconstruction always runs on the CPU.

        Returns
        -------
        Result

        Raises
        ------
        FaultError
            If the check finds a wiring fault.
        InputError
            If an argument is invalid, or the shape of the readings does not match the patterns.
        """
        reading_noise = ReadingNoise(noise, self, temporal) if np.ndim(noise) else None
        noise = reading_noise.rms if reading_noise else noise
        fallback = method == "best" and not model and check is not False
        settings = ReconstructionSettings(method, noise, offset, temporal, model, flip, rotate, device, fallback)
        # BLAS threads pay off only for dense masks, and would still be spinning when the network starts.
        uses_threads = method not in ("best", "fast") or self.patterns.sets[0].is_unstructured
        with nullcontext() if uses_threads else use_single_blas_thread():
            return self._check_and_solve(settings, reading_noise, check, negative)

    def _check_and_solve(
        self, settings: ReconstructionSettings, reading_noise: ReadingNoise | None, check: bool | None, negative: bool
    ) -> Result:
        run = self.replace(video=True) if settings.temporal and not self.config.axes.video else self
        if check is False and run.layout.framer.slips:
            run = run.replace()
            run.repairs_slips = False
        detect_faults = settings.known_noise != 0 if check is None else check
        sets, report = run.checked(detect_faults, settings.known_noise, settings.known_offset)
        if report and any(f.action == "stop" and (f.kind != "polarity" or not negative) for f in report.findings):
            raise FaultError(report)
        sets = list(map(reading_noise.whiten_readings, sets)) if reading_noise else sets
        calibration, beam = run.config.calibration, None
        # `bright` is a whole run unless it is one level, or one level per row.
        if not is_broadcastable(np.shape(calibration.bright), run.layout.frames.values.shape[:-1]):
            background = run._extract_auxiliary_readings(calibration.background, "the background")
            beam = reconstruct_beam(run.config, background, settings, detect_faults)
        return Result(run, sets, report, settings, beam)


def reconstruct_beam(
    config: AcquisitionConfig, background: NDArray | None, settings: ReconstructionSettings, detect_faults: bool
) -> NDArray:
    """Reconstruct the flat field, in the patterns' orientation, from the empty-beam run in the `bright` option."""
    keywords = omit_options(config.options.keywords, TimingOptions)
    keywords |= {"bright": None, "reference": None, "background": background, "motion": False}
    try:
        beam = Run(config.calibration.bright, config.nominal_patterns, playlist=config.playlist, **keywords)
        result = Result(beam, *beam.checked(detect_faults, settings.known_noise, settings.known_offset), settings)
    except InputError as error:
        raise InputError(f"`bright=` is neither a level nor a whole run like this one: {error}") from error
    return result.unturned.mean(axis=0) if result.is_video else result.unturned
