"""Selection of the cheapest `Modes` implementation, and with it the Gaussian solver, for a set of patterns."""

from singlepixel.inference.modes.adaptive import DenseAdaptiveModes
from singlepixel.inference.modes.base import Modes
from singlepixel.inference.modes.blurred import BlurredModes
from singlepixel.inference.modes.cache import MODES_CACHE
from singlepixel.inference.modes.iterative import IterativeModes
from singlepixel.inference.modes.orthonormal import OrthonormalModes
from singlepixel.inference.modes.tiled import TiledModes
from singlepixel.patterns import Patterns
from singlepixel.patterns.adaptive import AdaptivePatterns
from singlepixel.patterns.blurred import BlurredPatterns

__all__ = ["IterativeModes", "Modes", "OrthonormalModes", "get_modes", "get_orthonormal_modes"]

_MAX_OPTIONALLY_FACTORED_SIZE = 2**23
"""In masks times pixels, for patterns that also have a fast basis."""
_MAX_FACTORED_SIZE = 2**28
"""In masks times pixels. Factorizing this size takes a minute and 7 GB."""
_MAX_FAST_FACTORIZATION_FLOPS = 2**37
"""A few seconds, after which each image is several times faster than with an iterative solver."""


def get_modes(patterns: Patterns, use_identity_prior: bool = False) -> Modes:
    """Return the cached modes of `patterns`.

    With `use_identity_prior`, `Modes.synthesize_images` returns the minimum-norm image instead of the most probable.
    """
    return MODES_CACHE.get_modes(_create_modes, patterns, use_identity_prior)


def _create_modes(patterns: Patterns, use_identity_prior: bool) -> Modes:
    size = len(patterns) * patterns.pixels
    is_large = size > _MAX_OPTIONALLY_FACTORED_SIZE
    if isinstance(patterns, BlurredPatterns) and not patterns.is_unstructured and is_large:
        return BlurredModes(patterns, get_modes(patterns.sharp), use_identity_prior)
    if basis := patterns.basis():
        is_inexact = basis.is_approximate or basis.is_oblique or (basis.is_scrambled and not use_identity_prior)
        if is_large or not is_inexact:
            return OrthonormalModes(patterns, basis)
    if isinstance(patterns, AdaptivePatterns) and not use_identity_prior:
        return DenseAdaptiveModes(patterns)
    can_factorize, flops = size <= _MAX_FACTORED_SIZE, size * min(len(patterns), patterns.pixels)
    if patterns.tiles is not None or (can_factorize and flops <= _MAX_FAST_FACTORIZATION_FLOPS):
        return TiledModes(patterns, use_identity_prior)
    modes = IterativeModes(patterns, use_identity_prior)
    # Masks without a white spectrum need ten times the iterations, which takes about as long as a factorization.
    return TiledModes(patterns, use_identity_prior) if can_factorize and not modes.is_scrambled else modes


def get_orthonormal_modes(modes: Modes) -> Modes:
    """Return modes of the same patterns whose corrections have minimum norm, as a proximal operator requires."""
    return get_modes(modes.patterns, use_identity_prior=True) if modes.uses_prior_weighting else modes
