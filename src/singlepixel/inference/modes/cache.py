"""A least-recently-used cache of modes, and of the set-up that is derived from them, with a limit on its memory."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any

from singlepixel.inference.modes.base import Modes

_MIN_ENTRY_COUNT = 2
"""Entries that are kept whatever their size, so that diagnosis and reconstruction share one factorization."""
_MAX_VALUE_COUNT = 2**23
_VALUES_PER_ENTRY = 2**18
"""The approximate size of the derived set-up, which samples a bounded number of modes."""


class ModesCache:
    """Holds the most recently used modes. It is thread-safe, although two threads may compute the same entry."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._modes: dict[Hashable, Modes] = {}
        # Derived objects refer to their modes. As attributes of those, they would form a reference cycle, which would
        # keep a factorization of gigabytes alive until the next garbage collection.
        self._derived: dict[Modes, dict[Hashable, Any]] = {}

    def get_modes(self, factory: Callable[..., Modes], *arguments: Hashable) -> Modes:
        """Return the cached result of ``factory(*arguments)``, and evict the oldest entries beyond the limit."""
        modes = self._modes.get(arguments) or factory(*arguments)
        with self._lock:
            self._modes.pop(arguments, None)
            self._modes[arguments] = modes
            while len(self._modes) > _MIN_ENTRY_COUNT and self._count_values() > _MAX_VALUE_COUNT:
                del self._modes[next(iter(self._modes))]
            self._derived = {kept: self._derived.get(kept, {}) for kept in self._modes.values()}
        return modes

    def _count_values(self) -> int:
        return sum(modes.value_count + _VALUES_PER_ENTRY for modes in self._modes.values())

    def get_derived[T](self, factory: Callable[..., T], modes: Modes, *arguments: Hashable) -> T:
        """Return ``factory(modes, *arguments)``, which is cached for as long as `modes` are."""
        derived, key = self._derived.get(modes, {}), (factory, *arguments)
        if key not in derived:
            derived[key] = factory(modes, *arguments)
        return derived[key]

    def clear(self) -> None:
        with self._lock:
            self._modes, self._derived = {}, {}


MODES_CACHE = ModesCache()
