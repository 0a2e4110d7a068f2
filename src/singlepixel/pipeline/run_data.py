"""A run's values and metadata, their preprocessing, and their serialization."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from singlepixel.arrays import Array, NDArray, is_tensor, to_numpy, to_real_array, warn_if_detached
from singlepixel.atomic_write import PathLike, open_atomic, validate_output_paths
from singlepixel.diagnostics.detection import CorrectedReadings
from singlepixel.diagnostics.report import Finding, Report
from singlepixel.diagnostics.saturated_bands import repair_saturated_bands
from singlepixel.errors import InputError
from singlepixel.io import run_file
from singlepixel.io.images import validate_output_suffix
from singlepixel.overwrite_protection import protect_existing_files
from singlepixel.patterns import Patterns, Schedule
from singlepixel.pipeline.acquisition_config import AcquisitionConfig
from singlepixel.pipeline.acquisition_findings import create_missing_finding, create_status_finding
from singlepixel.pipeline.frame_array import FrameArray
from singlepixel.pipeline.missing_values import mark_missing_values
from singlepixel.pipeline.motion_compensation import compensate_motion, validate_motion_options
from singlepixel.pipeline.options import RUN_OPTION_GROUPS, RunOptions, reject_unknown_options
from singlepixel.pipeline.report_merging import merge_reports, remove_imputation_outliers
from singlepixel.preprocessing.channels import ChannelAxis, expand_channel_coordinates
from singlepixel.preprocessing.display_sequence import Playlist
from singlepixel.preprocessing.layouts import arrange_readings
from singlepixel.timing.chunked_signal import ChunkedSignal, as_signal
from singlepixel.timing.extraction import from_trace
from singlepixel.timing.trace import Trace
from singlepixel.version import __version__


def _validate_values(values: Array, name: str, allow_missing: bool = False) -> NDArray:
    """Return `values` as a real or complex array of at least one dimension; errors call it `name`.

    They must be finite, unless `allow_missing`.
    """
    try:
        is_complex = values.is_complex() if is_tensor(values) else np.iscomplexobj(values)
    except ValueError:
        raise InputError(f"{name} have rows of different lengths") from None
    if allow_missing and (array := to_numpy(values)).dtype.kind in "fc" and not (is_finite := np.isfinite(array)).all():
        return np.where(is_finite, _validate_values(np.where(is_finite, array, 0), name), array)
    if is_complex:
        return _validate_values(np.real(values), name) + 1j * _validate_values(np.imag(values), name)
    return np.atleast_1d(to_numpy(to_real_array(values, name)))


def _infer_frame_length(shape: tuple[int, ...], config: AcquisitionConfig) -> int | None:
    """Return the row length if rows of this shape are video frames that cycle through a longer stack of masks."""
    if len(shape) != 2 or config.has_channels or config.corrections.table or config.patterns.period > 1 or not shape[1]:
        return None
    set_count, remainder = divmod(len(config.patterns), shape[1])
    return shape[1] if set_count > 1 and not remainder and (shape[0] > set_count or config.axes.video) else None


def _to_storable(value: Any) -> Any:
    """Convert chunked signals and tensors to NumPy arrays, and return other values unchanged."""
    if isinstance(value, ChunkedSignal):
        return np.concat(list(value.iter_chunks()))
    if isinstance(value, list) and value and isinstance(value[0], ChunkedSignal):
        return np.stack([_to_storable(signal) for signal in value])
    return to_numpy(value) if hasattr(value, "shape") and value.shape else value


class RunData:
    """The part of `Run` that a `Result` depends on: the data and its preprocessing. `Run` documents the parameters."""

    def __init__(
        self,
        values: Array,
        patterns: Patterns | Schedule,
        *,
        playlist: Playlist | None = None,
        names: Sequence[str] | None = None,
        notes: Mapping[str, Any] | None = None,
        allow_missing: bool = False,
        **keywords: Any,
    ) -> None:
        reject_unknown_options(keywords, *RUN_OPTION_GROUPS)
        warn_if_detached(values, "the readings")
        options = RunOptions(keywords)
        self.config = AcquisitionConfig(patterns, playlist, options)
        # A trace may exceed the memory, and is validated as it is read. An empty run holds only metadata.
        is_deferred = options.timing.trace or getattr(values, "shape", None) == (0,)
        self.values = values if is_deferred else _validate_values(values, "the readings", allow_missing)
        self.allow_missing = allow_missing
        if not (is_deferred or options.axes.frame_length or options.corrections.table):
            self.values = arrange_readings(self.values, patterns)
        if not (is_deferred or options.axes.field) and (length := _infer_frame_length(self.values.shape, self.config)):
            self.config = AcquisitionConfig(patterns, playlist, options.replace(frame_length=length))
        validate_motion_options(self.config)
        self.patterns, self.playlist, self.keywords = patterns, self.config.playlist, self.config.options.keywords
        self.names, self.notes = None if names is None else list(map(str, names)), dict(notes or {})
        self.sources: list[Path] = []
        """The input files, which are protected from being overwritten."""
        self.repairs_slips = True
        """Whether `layout` repairs lost and extra readings."""

    def __repr__(self) -> str:
        return f"<run of {self.patterns!r}>"

    def __getstate__(self) -> dict[str, Any]:
        """Omit the views of a trace's samples, which would be pickled as a second copy of them."""
        return {name: value for name, value in vars(self).items() if name not in ("signals", "liveliest")}

    def replace(self, **keywords: Any) -> Self:
        """Return a copy of the run with some arguments changed, as in ``run.replace(**error.fix)``.

        Parameters
        ----------
        **keywords
            Arguments of `Run`, such as a finding's fix.

        Returns
        -------
        Run
        """
        names = ("values", "patterns", "playlist", "names", "notes", "allow_missing")
        arguments = {name: getattr(self, name) for name in names}
        run = type(self)(**arguments | self.keywords | keywords)
        run.sources = self.sources
        return run

    def serialize_metadata(self) -> dict[str, Any]:
        """Return the content of a run file except the values."""
        self.config.nominal_patterns.write_npz(buffer := io.BytesIO())
        return {
            "singlepixel": __version__,
            "patterns": np.frombuffer(buffer.getvalue(), np.uint8),
            "playlist": asdict(self.playlist) | {"order": np.array(self.playlist.order, np.int64)},
            "keywords": {name: _to_storable(value) for name, value in self.keywords.items()},
            "names": self.names,
            "notes": list(self.notes.items()),
        }

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a self-contained run file, which `load_run` and the command can read.

        Parameters
        ----------
        path : path
            Ends in .h5 or .hdf5.
        overwrite : bool
            Replace an existing file even if it may contain measured data.

        Raises
        ------
        InputError
            If `path` has another suffix, is one of the run's input files, holds other values, or cannot be written.
        """
        validate_output_suffix(Path(path), run_file.RUN_SUFFIXES)
        validate_output_paths([path], self.sources)
        values = np.asarray(_to_storable(self.values))
        run_file.validate_value_count(values.size)
        if not (overwrite or run_file.contains_values(path, values)):
            protect_existing_files([path])
        with open_atomic(path) as stream:
            stream.write(run_file.serialize_run(self.serialize_metadata() | {"values": values}))

    @cached_property
    def signals(self) -> list[ChunkedSignal]:
        """The samples of a raw trace, as one signal per channel."""
        first = 0 if isinstance(self.values, ChunkedSignal) else self.values[0]
        has_channels = isinstance(first, ChunkedSignal) or np.ndim(first)
        return [as_signal(samples, "the trace") for samples in (self.values if has_channels else [self.values])]

    @cached_property
    def liveliest(self) -> ChunkedSignal:
        """The trace's highest-variance channel, used for clock recovery since others may be dark or saturated."""
        if len(self.signals) == 1:
            return self.signals[0]
        return max(self.signals, key=lambda signal: sum(float(np.var(chunk)) for chunk in signal.iter_chunks()))

    @cached_property
    def trace(self) -> Trace | None:
        """The timing recovered from a raw trace; None unless ``trace=True``."""
        if not (timing := self.config.options.timing).trace:
            return None
        window: Any = None if timing.window is None else tuple(np.ravel(timing.window).tolist())
        return from_trace(
            self.liveliest,
            self.config.patterns.cycle,
            trigger=timing.trigger,
            start=timing.start,
            period=timing.period,
            window=window,
            playlist=self.playlist,
            video=self.config.axes.video,
        )

    @cached_property
    def readings(self) -> NDArray:
        """One uncalibrated value per displayed mask: `values`, or the window means of the trace."""
        if self.trace is None:
            if not self.values.size:
                raise InputError("the readings are empty; pass a run file that holds only patterns as `patterns=`")
            return self.values
        if len(self.signals) == 1:
            return self.trace.readings
        return np.stack(list(map(self.trace.apply, self.signals)), axis=-2)

    def _extract_auxiliary_readings(self, values: Any, name: str) -> NDArray | None:
        """Return the readings of an auxiliary signal. One as long as the trace is averaged over the same windows."""
        if values is None:
            return None
        if self.trace and (isinstance(values, ChunkedSignal) or np.shape(values) == (self.signals[0].length,)):
            return self.trace.apply(values)
        return _validate_values(values, name)

    @cached_property
    def layout(self) -> FrameArray:
        """The readings, arranged as frames of real values."""
        background = self._extract_auxiliary_readings(self.config.calibration.background, "the background readings")
        reference = self._extract_auxiliary_readings(self.config.calibration.reference, "the reference readings")
        has_cycle_axis = self.trace is not None and self.trace.readings.ndim > 1
        readings = mark_missing_values(self.readings) if self.allow_missing else self.readings
        return FrameArray(self.config, readings, background, reference, has_cycle_axis, self.repairs_slips)

    @property
    def acquisition_findings(self) -> list[Finding]:
        """The findings that hold whether or not the check runs: an abnormal end, missing readings, ambiguous timing."""
        status = create_status_finding(self.notes, self.readings.shape[-1], self.playlist.frames)
        timing = Finding("timing", self.trace.ambiguity) if self.trace and self.trace.ambiguity else None
        return list(filter(None, [status, create_missing_finding(self.layout.is_missing), timing]))

    @cached_property
    def channel_axis(self) -> ChannelAxis | None:
        """The channels' names and their wavelengths or times; None if the run has no channels."""
        if not self.config.has_channels:
            return None
        axes, count = self.config.axes, self.layout.channel_count
        times = axes.times if axes.bin_width is None else axes.bin_width * (np.arange(count) + 0.5)
        if self.names and len(self.names) != count:
            raise InputError(f"there are {len(self.names)} names for {count} channels")
        wavelengths = expand_channel_coordinates(axes.wavelengths, count, "wavelengths")
        return ChannelAxis(self.names or [""] * count, wavelengths, expand_channel_coordinates(times, count, "times"))

    def checked(
        self, examine: bool, noise: float | None, offset: float | None
    ) -> tuple[list[CorrectedReadings], Report | None]:
        """Calibrate and correct the readings of each pattern set.

        Parameters
        ----------
        examine : bool
            Whether to detect faults, in addition to applying the run's explicit corrections.
        noise, offset : float or None
            The noise standard deviation and the detector offset, or None if unknown.

        Returns
        -------
        sets : list
            The corrected readings and their patterns, for each pattern set that the run reached.
        report : Report or None
            The findings of all sets; None if no check ran.
        """
        config, frames, period, clipping = self.config, self.layout.frames, self.config.patterns.period, None
        if examine and noise != 0 and config.has_channels and config.corrections.clip is None:
            values, clipping = repair_saturated_bands(frames.values, config.patterns.sets[0])
            corrections = frames.corrections.merged(clipping.fix if clipping else {})
            frames = replace(frames, values=values, corrections=corrections)
        examine = examine and not (clipping and clipping.action == "stop")  # a fit would be slow and misleading

        def preprocess_sets(detect_faults: bool) -> list[CorrectedReadings]:
            indices = range(min(period, len(frames.values)))
            return [
                config.preprocess_frames(frames.select_set(i, period), i, detect_faults, noise, offset) for i in indices
            ]

        sets = compensate_motion(preprocess_sets(examine), self.layout, lambda: preprocess_sets(False))
        report = merge_reports(sets, self.layout, clipping)
        if report and clipping:
            report = remove_imputation_outliers(report, sets[0], frames.values != self.layout.frames.values)
        return sets, report and replace(report, findings=self.acquisition_findings + report.findings)
