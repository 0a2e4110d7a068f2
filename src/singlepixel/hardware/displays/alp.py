"""A ViALUX DMD, through ALP4lib."""

import importlib
import io
import platform
import re
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import ALP4
import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.hardware.base import DeviceConfig, DeviceError, SequencedDisplay
from singlepixel.hardware.watchdog import Watchdog, close_on_error
from singlepixel.preprocessing.dmd_geometry import DmdDevice

_VERSIONS = ("5.1", "5.0", "4.4", "4.3", "4.2", "4.1")
_PACKED_ROW_BYTES = {1024: 128, 1920: 256}
"""By the DMD's width, from ALP-4's header. Any other width uses one byte per mirror, which needs no padding."""
_FRAMES_PER_TRANSFER = 32
_INITIALIZATION_SECONDS = 20.0
_LINUX_LIBRARY_DIRECTORY = Path("/usr/lib/x86_64-linux-gnu")


def _list_library_directories(version: str, user_directory: str) -> list[Path]:
    """Return the candidates for ALP4lib's ``libDir``. ViALUX's installers use two names, and ALP4lib tries one."""
    if platform.system() != "Windows":
        return [Path(user_directory or _LINUX_LIBRARY_DIRECTORY)]
    if user_directory:
        root = Path(user_directory)
        root = root.parent if root.name.lower() == "x64" else root  # ALP4lib appends it
    else:
        winreg = importlib.import_module("winreg")
        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, rf"SOFTWARE\ViALUX\ALP-{version}") as key:
                root = Path(winreg.QueryValueEx(key, "Path")[0])
        except OSError:
            return []
    return [root / f"ALP-{version} high-speed API", root / f"ALP-{version} API", root]


class Alp(SequencedDisplay):
    """The first board found. `address` is ``[VERSION][:DIRECTORY]`` of the ALP API, by default any installed one."""

    def __init__(self, address: str, config: DeviceConfig) -> None:
        version, directory = (address[:3], address[4:]) if re.match(r"\d\.\d(:|$)", address) else ("", address)
        if version and version not in _VERSIONS:
            raise DeviceError(f"the ALP's version must be one of {', '.join(_VERSIONS)}, got {version!r}")
        if directory and not Path(directory).is_dir():
            raise DeviceError(f"{directory} is neither a version of the ALP API, such as 4.3, nor a directory")
        # ALP4lib raises KeyError for an error code that it has no message for.
        self._call = Watchdog("the ALP", ALP4.ALPError, KeyError, OSError)
        self._sequence_id, self._should_loop = None, False
        with redirect_stdout(io.StringIO()):
            self._alp, version = self._connect_board([version] if version else _VERSIONS, directory)
        with close_on_error(self.close):
            self.geometry = config.create_geometry(DmdDevice(self._alp.nSizeX, self._alp.nSizeY))
            self.capacity = self._call(self._alp.DevInquire, ALP4.ALP_AVAIL_MEMORY)
        self._row_bytes = _PACKED_ROW_BYTES.get(self._alp.nSizeX) if version.startswith("4") else None

    def _connect_board(self, versions: Sequence[str], user_directory: str) -> tuple[Any, str]:
        """Return the first board that initializes, and its version. Each installed version finds different boards."""
        failure, tried_directories = None, dict[str, None]()
        for version in versions:
            for directory in _list_library_directories(version, user_directory):
                tried_directories[str(directory)] = None
                try:
                    alp = ALP4.ALP4(version=version, libDir=str(directory))
                except (OSError, ValueError):
                    continue
                try:
                    self._call(alp.Initialize, expected_seconds=_INITIALIZATION_SECONDS)
                    return alp, version
                except DeviceError as error:
                    failure = error
        locations = "; ".join(tried_directories) or r"the registry key HKLM\SOFTWARE\ViALUX"
        raise failure or DeviceError(
            f"the ALP's library could not be loaded from {locations}: install ViALUX's ALP software (Windows or "
            "Linux), or give the library's directory, as in alp:4.3:DIRECTORY"
        )

    def _encode_frames(self, masks: Sequence[NDArray]) -> NDArray:
        """Return the bytes of the frames, as (frames, rows, bytes per row)."""
        frames = np.stack([self.geometry.render_frame(mask) for mask in masks])
        if self._row_bytes is None:
            return frames.view(np.uint8) * 255  # the board shows the most significant bit
        packed = np.packbits(frames, axis=-1)
        return np.pad(packed, ((0, 0), (0, 0), (0, self._row_bytes - packed.shape[-1])))

    def _release_sequence(self) -> None:
        self._call(self._alp.Halt)
        sequence_id, self._sequence_id = self._sequence_id, None
        if sequence_id is not None:
            self._call(self._alp.FreeSeq, sequence_id)

    def load_sequence(self, masks: Sequence[NDArray], period: float, loop: bool = False) -> float:
        alp, microseconds = self._alp, round(1e6 * period)
        self._release_sequence()
        self._sequence_id, self._should_loop = self._call(alp.SeqAlloc, len(masks), bitDepth=1), loop
        call = partial(self._call, SequenceId=self._sequence_id)
        call(alp.SeqControl, ALP4.ALP_BIN_MODE, ALP4.ALP_BIN_UNINTERRUPTED)
        if self._row_bytes:
            call(alp.SeqControl, ALP4.ALP_DATA_FORMAT, ALP4.ALP_DATA_BINARY_TOPDOWN)
        for offset in range(0, len(masks), _FRAMES_PER_TRANSFER):
            batch = masks[offset : offset + _FRAMES_PER_TRANSFER]
            call(alp.SeqPut, self._encode_frames(batch), PicOffset=offset, PicLoad=len(batch))
        try:
            call(alp.SetTiming, pictureTime=microseconds, synchPulseWidth=microseconds // 2)
        except DeviceError as error:
            raise DeviceError(f"{error} If {1 / period:g} frames/s is too fast, lower `pattern_rate=`") from None
        return 1.0

    def start_sequence(self) -> None:
        self._call(self._alp.Run, self._sequence_id, loop=self._should_loop)

    def close(self) -> None:
        try:
            self._release_sequence()
        finally:
            self._call(self._alp.Free)
