"""Reconstruction by the Moore-Penrose pseudoinverse."""

from singlepixel.arrays import Array
from singlepixel.inference.modes import get_modes
from singlepixel.patterns import Patterns
from singlepixel.solvers.base import Solver


class PseudoInverse(Solver):
    """``x = A^+ y``: the minimum-norm image among those that minimize ``|A x - y|``."""

    name = "pinv"

    def prepare(self, patterns: Patterns) -> None:
        super().prepare(patterns)
        self._modes = get_modes(patterns, use_identity_prior=True)

    def __call__(self, readings: Array) -> Array:
        return self._modes.apply_pseudoinverse(readings)
