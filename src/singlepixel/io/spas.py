"""Read an acquisition of the spas package: spectra for pairs of Walsh patterns, and JSON metadata."""

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.io.file_access import translate_read_errors
from singlepixel.patterns.hadamard import hadamard
from singlepixel.patterns.walsh import round_up_to_power_of_two

_METADATA_SUFFIX, _SPECTRA_SUFFIX = "_metadata.json", "_spectraldata.npz"
_NUMBER = re.compile(r"(?<![\w.])[-+]?\d[\d.eE+-]*")


def _parse_numbers(value: object) -> NDArray:
    """Return the numbers in a list, which spas usually saves as its string representation."""
    return np.array(_NUMBER.findall(str(value)), float)


def read_spas(path: Path) -> dict[str, Any] | None:
    """Return the arguments of `Run`, or None if `path` is neither a spas directory nor one of its two files."""
    stem = path.name.removesuffix(_METADATA_SUFFIX).removesuffix(_SPECTRA_SUFFIX)
    siblings = [path.with_name(stem + _METADATA_SUFFIX)] if stem != path.name and not path.is_dir() else []
    paths = sorted(path.glob(f"*{_METADATA_SUFFIX}")) if path.is_dir() else siblings
    spectra_path = paths and Path(str(paths[0]).removesuffix(_METADATA_SUFFIX) + _SPECTRA_SUFFIX)
    if not spectra_path or not spectra_path.exists():
        return None
    if len(paths) > 1:
        raise InputError(f"{path} contains {len(paths)} spas acquisitions: specify the *{_SPECTRA_SUFFIX} of one")
    with translate_read_errors(paths[0], "the metadata of spas"):
        parts = {part["class_description"]: part for part in json.loads(paths[0].read_bytes())}
        parameters, prefix = parts["Acquisition parameters"], str(parts.get("Metadata", {}).get("pattern_prefix"))
        indices, wavelengths = (
            _parse_numbers(parameters["patterns"]).astype(int),
            _parse_numbers(parameters["wavelengths"]),
        )
    if len(_parse_numbers(parameters.get("mask_index"))):
        raise InputError(
            f"{paths[0]} describes a drawn mask, but only full rectangular spas acquisitions are supported"
        )
    positive_indices, negative_indices = indices[0::2], indices[1::2]
    if "raster" in prefix.lower() or not len(indices) or not np.array_equal(positive_indices | 1, negative_indices):
        raise InputError(f"{paths[0]} does not list Walsh patterns in pairs, the only supported spas acquisition")
    # Old files omit the size. It is then in the pattern prefix, or follows from the largest index.
    match = re.search(r"(\d+)x\d+", prefix)
    side = int(match[1]) if match else round_up_to_power_of_two(math.isqrt(indices.max() // 2) + 1)
    height, width = (int(parameters.get(f"pattern_dimension_{axis}") or side) for axis in "yx")
    flat_indices = positive_indices // 2
    rows, columns = np.divmod(flat_indices, width)
    order = np.stack([rows, columns], axis=1)
    patterns = hadamard((height, width), order=order, coding="pairs")
    with translate_read_errors(spectra_path, "the spectra of spas"), np.load(spectra_path) as archive:
        values = archive["spectral_data"].T
    return {"values": values, "patterns": patterns, "wavelengths": wavelengths, "partial": True}
