"""The named datasets of ground-truth images that trials are scored on."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray, to_numpy, to_real_array
from singlepixel.errors import InputError
from singlepixel.evaluation.presets import LETTERS
from singlepixel.io.datasets import load_images
from singlepixel.simulation.scenes import render_character
from singlepixel.validation import validate_integer


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _parse_sources(data: Any) -> dict[str, Any]:
    """Return the paths or images by dataset name. A path is named by its last component, unless written NAME=PATH."""
    if isinstance(data, Mapping):
        return {str(name): source for name, source in data.items()}
    entries = [data] if _is_path(data) else data
    if not (isinstance(entries, Sequence) and all(map(_is_path, entries))):
        return {"images": data}
    sources = {}
    for entry in map(os.fspath, entries):
        name, _, path = ("", "", entry) if Path(entry).exists() or "=" not in entry else entry.partition("=")
        if (name := name or Path(path).resolve().name) in sources:
            raise InputError(f"two data sets are named {name}: give explicit names, as in first={path}")
        sources[name] = path
    return sources


def _validate_image(image: Any) -> NDArray:
    """Return an (H, W) image as uint8, or as floats in [0, 1]."""
    values = to_numpy(to_real_array(image, "the images"))
    is_uint8 = getattr(image, "dtype", None) == np.uint8 and values.max(initial=0) > 1
    if values.ndim != 2 or not values.size:
        raise InputError(f"each image must be grayscale, of shape (H, W), got {values.shape}")
    if not is_uint8 and (values.min() < 0 or values.max() > 1):
        raise InputError(f"images must be uint8 or range from 0 to 1, got {values.min():g} to {values.max():g}")
    return values.astype(np.uint8) if is_uint8 else values


class DatasetCollection:
    """Datasets by name, each limited to its first `max_images` images. Files are loaded on first use.

    `data` is a path, a list of paths, images, or a mapping from names to paths or images. The built-in dataset
    "letters" is always available, but is not in `names`.
    """

    def __init__(self, data: Any, max_images: int) -> None:
        self._max_images = validate_integer(max_images, "`most_images=`")
        sources = {} if data is None else _parse_sources(data)
        self.names, self.paths = list(sources), dict[str, Path]()
        self._cache = {} if "letters" in sources else {"letters": [render_character(letter, 32) for letter in LETTERS]}
        for name, source in sources.items():
            if not _is_path(source):
                images = source if isinstance(source, Sequence) or np.ndim(source) > 2 else [source]
                self._cache[name] = list(map(_validate_image, images[: self._max_images]))
            elif not self.paths.setdefault(name, Path(source)).exists():
                raise InputError(f"there is no data set at {Path(source)}")

    @property
    def source_files(self) -> list[Path]:
        """The datasets that are single files, which a report must not overwrite."""
        return [path for path in self.paths.values() if path.is_file()]

    def get_images(self, name: str) -> list[NDArray]:
        """Return the images of the dataset `name`, else of a subdirectory `name` in any dataset, else an empty list."""
        if name not in self._cache:
            matches = (path for root in self.paths.values() for path in sorted(root.rglob(name)) if path.is_dir())
            source = self.paths.get(name) or next(matches, None)
            self._cache[name] = load_images(source, self._max_images) if source else []
        return self._cache[name]
