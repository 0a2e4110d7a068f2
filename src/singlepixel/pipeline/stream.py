"""`Stream`: online reconstruction from readings that arrive in chunks of any length."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from singlepixel.arrays import NDArray, to_numpy, to_real_array
from singlepixel.atomic_write import PathLike
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.detection import CorrectedReadings
from singlepixel.diagnostics.online_correction import OnlineCorrector
from singlepixel.diagnostics.report import Finding
from singlepixel.errors import InputError
from singlepixel.pipeline import options
from singlepixel.pipeline.acquisition_config import AcquisitionConfig, RawFrames
from singlepixel.pipeline.batch_reconstruction import BatchReconstructor, MeasurementBatch, ReconstructionSettings
from singlepixel.pipeline.frame_start import FrameStartLocator
from singlepixel.pipeline.loading import PatternSource, open_patterns
from singlepixel.pipeline.measurement_files import load_run_options
from singlepixel.pipeline.missing_values import MissingValueImputer, mark_missing_values
from singlepixel.pipeline.multichannel import MultichannelReconstructor
from singlepixel.pipeline.report_merging import add_lag
from singlepixel.pipeline.run import reconstruct_beam
from singlepixel.preprocessing.calibration import is_broadcastable
from singlepixel.preprocessing.display_sequence import Playlist
from singlepixel.solvers.reconstructor import FloatOrAuto
from singlepixel.solvers.registry import MethodLike

_UNSUPPORTED_OPTIONS = {
    "a stream takes one value per displayed mask": ("trace", "table", "reference", "field", "average"),
    "only `Run` compensates motion, which takes seconds for each frame": ("motion", "sweep"),
}


class Stream:
    """Online reconstruction for a custom acquisition loop, by the same steps as `Run`. A fault never stops it.

    It resynchronizes to the frame boundaries after lost or extra readings. It removes the same disturbances as
    `Run.reconstruct`, unless `noise` is 0, but searches for new ones only at intervals and after a sudden change.

    Parameters
    ----------
    patterns : Patterns, Schedule or path
        A path may be a pattern file or an export directory.
    method, noise, offset, temporal, model, flip, rotate
        As for `Run.reconstruct`, but the default method is "fast".
    playlist : Playlist, optional
        The display sequence, from `load_export`.
    allow_missing : bool
        As for `Run`: estimate NaN and overloaded values, instead of rejecting them.
    **keywords
        Calibration and corrections, as for `Run`. With ``channels=True``, chunks have shape (channels, n).

    Raises
    ------
    InputError
        If a keyword is unknown or invalid, or needs the whole run, as ``trace`` and ``average`` do.

    Examples
    --------
    >>> patterns = sp.hadamard(32, 0.25)
    >>> stream, readings = sp.Stream(patterns), patterns.forward(np.tri(32))
    >>> len(stream.push(readings[:100])), len(stream.push(readings[100:]))
    (0, 1)
    """

    def __init__(
        self,
        patterns: PatternSource | PathLike,
        method: MethodLike = "fast",
        noise: FloatOrAuto = "auto",
        offset: FloatOrAuto = "auto",
        *,
        temporal: bool | None = None,
        model: PathLike | None = None,
        flip: str | None = None,
        rotate: int = 0,
        playlist: Playlist | None = None,
        allow_missing: bool = False,
        **keywords: Any,
    ) -> None:
        options.reject_unknown_options(keywords, *options.RUN_OPTION_GROUPS, *options.FILE_OPTION_GROUPS)
        source, exported_playlist = open_patterns(patterns, options.parse_options(options.MaskFileOptions, keywords))
        playlist = playlist or exported_playlist
        self.config = config = AcquisitionConfig(source, playlist, load_run_options(source, playlist, keywords))
        for reason, names in _UNSUPPORTED_OPTIONS.items():
            if name := next((name for name in names if np.any(config.options.keywords.get(name))), None):
                raise InputError(f"{reason}, so `Stream` accepts no `{name}=`")
        self.settings = ReconstructionSettings(method, noise, offset, temporal, model, flip, rotate)
        self.framer, self._corrections = config.create_framer(), config.post_framing_corrections
        self._allow_missing, known_offset = allow_missing, self.settings.known_offset
        dark_level = None if known_offset is None else config.convert_offset_sign(known_offset)
        self._imputer = MissingValueImputer(config, self._corrections, dark_level)
        background, dark = config.calibration.background, config.calibration.dark
        self._background = None if background is None else config.average_background_cycles(np.asarray(background))
        row_shape = np.shape(background)[:-1] or np.shape(dark) or (1,) if config.has_channels else ()
        dummy_values = np.broadcast_to(np.linspace(2, 1, self.framer.length), (*row_shape, self.framer.length))
        dummy_frame = self._preprocess_frame(dummy_values, 0, replace(self._corrections, clip=None))
        self._pattern_count = len(dummy_frame.patterns)
        """The number of patterns in a frame from which no clipped readings were dropped."""
        self._dummy_batch = MeasurementBatch.from_sets([dummy_frame], config.patterns)
        self._reconstructor = self._create_reconstructor(self._dummy_batch, self.settings)
        self._stateless_reconstructors: dict[int, BatchReconstructor] = {}
        self._corrector = OnlineCorrector(config.patterns.period)
        self._start_locator = FrameStartLocator(config)
        has_flat_field = np.ndim(config.calibration.bright) > config.has_channels
        self._beam = reconstruct_beam(config, background, self.settings, False) if has_flat_field else None

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that construct an equivalent stream."""
        config = self.config
        settings = {name: value for name, value in vars(self.settings).items() if name not in ("device", "fallback")}
        settings["allow_missing"] = self._allow_missing
        return {"patterns": config.nominal_patterns, "playlist": config.playlist, **settings, **config.options.keywords}

    @property
    def removed(self) -> list[Finding]:
        """The disturbances that were removed from the last frame."""
        return self._corrector.findings

    def replace(self, **keywords: Any) -> "Stream":
        """Return a stream with some arguments changed, which continues from this stream's position.

        Parameters
        ----------
        **keywords
            Arguments of `Stream`, such as a finding's fix.

        Returns
        -------
        Stream
        """
        stream = Stream(**self.arguments | keywords)
        stream.framer.resume_from(self.framer)
        return stream

    def warm_up(self) -> None:
        """Run the solver's slow first calls on dummy data, so that they do not delay the first frame."""
        for _ in range(2):
            self._reconstructor.seek_frame(0)
            self._reconstructor(self._dummy_batch)
        self._reconstructor.reset_history()

    def _create_reconstructor(self, batch: MeasurementBatch, settings: ReconstructionSettings) -> BatchReconstructor:
        is_joint = self.config.has_channels and not settings.temporal and batch.patterns.period == 1
        return (MultichannelReconstructor if is_joint else BatchReconstructor)(batch, settings)

    def _preprocess_frame(
        self,
        values: NDArray,
        frame_index: int,
        corrections: Corrections,
        detect_faults: bool = False,
        corrector: OnlineCorrector | None = None,
    ) -> CorrectedReadings:
        set_index = frame_index % self.config.patterns.period
        background = None if self._background is None else self._background[set_index]
        frames = RawFrames(values[None], background, None, corrections)
        noise, offset = self.settings.known_noise, self.settings.known_offset
        return self.config.preprocess_frames(frames, set_index, detect_faults, noise, offset, corrector)

    def checked(self, values: NDArray, number: int, cleans: bool = True) -> CorrectedReadings:
        """Calibrate and correct one frame, for callers that split the frames with ``framer`` and skip some.

        Parameters
        ----------
        values : array of shape (n,) or (channels, n)
            The frame's raw values, with NaN for any that are missing.
        number : int
            The frame's 0-based index in the stream.
        cleans : bool
            Whether to update the online disturbance estimates with this frame, and remove the disturbances from it.

        Returns
        -------
        CorrectedReadings
            The corrected readings and their patterns.
        """
        values = self._imputer.impute_frame(values, number)
        if cleans and self.settings.known_noise != 0 and self._corrector.begin_frame(values, number):
            return self._preprocess_frame(values, number, self._corrections, True, self._corrector)
        return self._preprocess_frame(values, number, self._corrections)

    def _get_stateless_reconstructor(self, batch: MeasurementBatch, frame_index: int) -> BatchReconstructor:
        """Return a reconstructor without temporal state. It is cached per set, unless clipped readings were dropped."""
        cache = self._stateless_reconstructors if len(batch.patterns) == self._pattern_count else {}
        if (set_index := frame_index % self.config.patterns.period) not in cache:
            cache[set_index] = self._create_reconstructor(batch, replace(self.settings, temporal=None))
        return cache[set_index]

    def _postprocess_frame(self, images: NDArray) -> NDArray:
        """Return the only image of a batch, scaled or flat-field corrected, and oriented."""
        scale = self.config.intensity_scale if self._beam is None else 1.0
        if not is_broadcastable(np.shape(scale), images.shape[1:]):
            raise InputError("`bright=` needs a level, or a whole run, for each channel")
        return self.settings.postprocess_images(images[0], scale, self._beam)

    def reconstruct_frame(self, frame: CorrectedReadings, frame_index: int) -> NDArray:
        """Return the image of a frame that `checked` returned, and update the temporal state."""
        batch = MeasurementBatch.from_sets([frame], frame.patterns)
        is_complete = len(frame.patterns) == self._pattern_count
        reconstructor = self._reconstructor if is_complete else self._get_stateless_reconstructor(batch, frame_index)
        reconstructor.seek_frame(frame_index)
        return self._postprocess_frame(reconstructor(batch).images)

    def error(self, checked: CorrectedReadings, number: int) -> NDArray:
        """Compute the error map of one frame, ignoring previous frames.

        Parameters
        ----------
        checked : CorrectedReadings
            From `Stream.checked`.
        number : int
            The frame's 0-based index in the stream.

        Returns
        -------
        array of shape (..., H, W)
            Each pixel's expected RMS error.
        """
        batch = MeasurementBatch.from_sets([checked], checked.patterns)
        errors = self._get_stateless_reconstructor(batch, number).compute_error_map(batch)
        return np.abs(self._postprocess_frame(errors))

    def diagnose(self, values: NDArray, number: int) -> list[Finding]:
        """Detect the faults in one frame.

        Parameters
        ----------
        values : array of shape (n,) or (channels, n)
            The frame's raw values.
        number : int
            The frame's 0-based index in the stream.

        Returns
        -------
        list of Finding
            Each fix holds keywords for `Stream.replace`.
        """
        values = self._imputer.impute_frame(values, number)
        findings = self._start_locator.diagnose_frame(values, number, lambda frame: self._detect_faults(frame, number))
        return [add_lag(finding, self.framer.lag) for finding in findings]

    def _detect_faults(self, values: NDArray, frame_index: int) -> list[Finding]:
        """Return the findings of one frame, without the keywords that do not apply to a stream."""
        report = self._preprocess_frame(values, frame_index, self._corrections, detect_faults=True).report
        return [
            replace(f, fix={name: value for name, value in f.fix.items() if name not in ("wrap", "partial")})
            for f in (report.findings if report else [])
        ]

    def push(self, chunk: ArrayLike) -> list[NDArray]:
        """Append readings, and reconstruct the frames that they complete.

        Parameters
        ----------
        chunk : array of shape (n,) or (channels, n)
            Any number of raw values, in display order.

        Returns
        -------
        list of array
            One image per completed frame; often empty.

        Raises
        ------
        InputError
            If a value is not finite, unless `allow_missing`. The frames that the chunk overlaps are lost; later frames
            are unaffected.
        """
        if not np.size(values := to_numpy(chunk)):
            return []
        values = np.atleast_2d(values) if self.config.has_channels else values.ravel()
        try:
            is_accepted = self._allow_missing and values.dtype.kind == "f"
            values = mark_missing_values(values) if is_accepted else to_real_array(values, "the readings")
        except InputError:
            self.framer.push(np.full(values.shape, np.nan))  # preserves frame synchronization
            raise
        frames = self.framer.push(values)
        indexed = enumerate(frames, self.framer.frame_count - len(frames))
        usable = ((index, frame) for index, frame in indexed if self._allow_missing or not np.isnan(frame).any())
        return [self.reconstruct_frame(self.checked(frame, index), index) for index, frame in usable]
