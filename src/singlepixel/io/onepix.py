"""Read an acquisition directory of the ONE-PIX kit: spectra, wavelengths, and a label for each displayed frame."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.io.file_access import translate_read_errors
from singlepixel.patterns.hadamard import hadamard
from singlepixel.patterns.sinusoids import SinusoidPatterns
from singlepixel.patterns.walsh import round_up_to_power_of_two
from singlepixel.preprocessing.display_sequence import Playlist

_LABEL = re.compile(r"(\w+)\((\d+), ?(\d+)\)")
_HADAMARD_FRAMES, _FOURIER_FRAMES = ("Hpos", "Hneg"), ("posr", "negr", "posim", "negim")
_WALSH_METHOD = re.compile(rb"Imaging method: *(HadamardWalshSplit|Spyrit)\b")
"""These methods use the labels of HadamardSplit, but their indices are sequencies."""


def _load_array(directory: Path, name: str) -> NDArray:
    if len(paths := sorted(directory.glob(f"{name}_*.npy"))) != 1:
        raise InputError(f"a ONE-PIX directory needs one {name}_*.npy, and {directory} has {len(paths)}")
    with translate_read_errors(paths[0], "an .npy file"):
        return np.load(paths[0])


def _is_walsh_ordered(directory: Path) -> bool:
    """Return whether the acquisition's parameter file names a method that shows patterns in 2-D Walsh order."""
    paths = directory.glob("*acquisition_parameters_*.txt")
    return any(_WALSH_METHOD.search(path.read_bytes()) for path in paths)


def _create_patterns(labels: list[str], directory: Path) -> dict[str, Any]:
    """Return the `patterns` and `playlist` arguments of `Run` for frame labels such as "Hpos(0,1)"."""
    parts = [match.groups() if (match := _LABEL.fullmatch(label)) else (label, -1, -1) for label in labels]
    names, indices = tuple(part[0] for part in parts), np.array([part[1:] for part in parts], int)
    group = _HADAMARD_FRAMES if names[:1] == _HADAMARD_FRAMES[:1] else _FOURIER_FRAMES
    pattern_indices = indices[:: len(group)]
    is_grouped = names == group * len(pattern_indices) and np.array_equal(
        indices, pattern_indices.repeat(len(group), axis=0)
    )
    if not names or not is_grouped:
        raise InputError(f"only ONE-PIX's HadamardSplit and FourierSplit can be read, and {directory} has {labels[:4]}")
    if group == _HADAMARD_FRAMES:
        side = round_up_to_power_of_two(int(indices.max()) + 1)
        order = pattern_indices if _is_walsh_ordered(directory) else pattern_indices @ (side, 1)
        return {"patterns": hadamard(side, order=order, coding="pairs")}
    side = int(indices[:, 0].max()) + 1  # the first index of a label starts at the most negative frequency
    patterns = SinusoidPatterns((side, side), pattern_indices - (side // 2, 0))
    return {"patterns": patterns, "playlist": Playlist(len(patterns), split=True)}


def read_onepix(path: Path) -> dict[str, Any] | None:
    """Return the arguments of `Run`, or None if `path` is not a ONE-PIX directory."""
    if not path.is_dir() or not any(path.glob("patterns_order_*.npy")):
        return None
    spectra, wavelengths, labels = (_load_array(path, name) for name in ("spectra", "wavelengths", "patterns_order"))
    if spectra.shape != (expected := (labels.size, wavelengths.size)):
        raise InputError(
            f"the spectra in {path} must have shape (patterns, wavelengths) = {expected}, got {spectra.shape}"
        )
    arguments = _create_patterns(labels.astype(str).ravel().tolist(), path)
    return {"values": spectra.T, "wavelengths": wavelengths, **arguments}
