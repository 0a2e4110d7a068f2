"""An array in a file whose shape is known before its values are read."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray


class LazyArray:
    """An array that calls `load(index)` when it is indexed, so that its size can be checked before it is read."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], load: Callable[[Any], NDArray]) -> None:
        self.shape, self.ndim, self.size, self.dtype, self._load = shape, len(shape), math.prod(shape), dtype, load

    def __getitem__(self, index: Any) -> NDArray:
        return self._load(index)
