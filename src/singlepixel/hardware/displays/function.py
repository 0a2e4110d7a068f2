"""The adapter for a user's function ``show(mask)``."""

from collections.abc import Callable

from singlepixel.arrays import NDArray
from singlepixel.hardware.base import Display


class FunctionDisplay(Display):
    def __init__(self, show: Callable[[NDArray], object]) -> None:
        self._callback = show

    def show_mask(self, mask: NDArray) -> None:
        self._callback(mask.astype(float))  # a copy, which the function may keep or modify
