"""Masks that were designed for one scene."""

from singlepixel.patterns.dense import DensePatterns


class AdaptivePatterns(DensePatterns):
    """Explicit masks that an `AdaptiveSampler` designed. They differ from `DensePatterns` only in their modes."""

    family = "adaptive"
