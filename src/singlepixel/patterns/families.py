"""The registry of pattern families, by the names that `singlepixel patterns` and `singlepixel evaluate` accept."""

from collections.abc import Callable
from typing import Any

from singlepixel.patterns.block import block
from singlepixel.patterns.cyclic import cyclic
from singlepixel.patterns.dense import bernoulli
from singlepixel.patterns.fourier import fourier
from singlepixel.patterns.haar import haar
from singlepixel.patterns.hadamard import hadamard
from singlepixel.patterns.learned import learned
from singlepixel.patterns.raster import raster
from singlepixel.patterns.rotating import rotating

FAMILIES: dict[str, Callable[..., Any]] = {
    "hadamard": hadamard,
    "learned": learned,
    "bernoulli": bernoulli,
    "block": block,
    "fourier": fourier,
    "haar": haar,
    "cyclic": cyclic,
    "raster": raster,
    "rotating": rotating,
}
"""Each factory returns `Patterns` or a `Schedule`, from a shape, a sampling rate and family-specific keywords."""
