"""Measurement matrices: the masks that a modulator shows, as fast linear operators. `families` is the registry."""

from singlepixel.patterns.base import Patterns
from singlepixel.patterns.schedule import Schedule

__all__ = ["Patterns", "Schedule"]
