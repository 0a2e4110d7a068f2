"""The fixes that the page offers and applies, such that they work in any order.

`offset` is subtracted after `invert`, so its sign depends on the polarity. Here it is kept as the raw dark level.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from singlepixel.diagnostics.report import Finding
from singlepixel.pipeline.stream import Stream

Fix = Mapping[str, Any]


def convert_offset(fix: Fix, is_inverted: bool) -> Fix:
    """Return `fix` with its offset, if it has one, negated if `is_inverted`."""
    return {**fix, "offset": -fix["offset"]} if is_inverted and "offset" in fix else fix


def is_detector_inverted(stream: Stream, findings: Sequence[Finding]) -> bool:
    """Return whether light lowers the raw values, according to `findings` or else to `stream`."""
    return next((f.fix["invert"] for f in findings if "invert" in f.fix), stream.config.corrections.invert)


def separate_fixes(stream: Stream, findings: Sequence[Finding]) -> list[Finding]:
    """Return `findings` with fixes that are each valid alone. The check's offset presumes its fix of the polarity."""
    is_reversed = is_detector_inverted(stream, findings) != stream.config.corrections.invert
    return [replace(finding, fix=convert_offset(finding.fix, is_reversed)) for finding in findings]


@dataclass(frozen=True)
class AppliedFixes:
    """The fixes in effect on top of the `initial` arguments of a stream, by the kind of their finding."""

    initial: Fix
    _fixes: Mapping[str, Fix] = field(default_factory=dict)

    @classmethod
    def from_stream(cls, stream: Stream) -> "AppliedFixes":
        """Start with no fixes."""
        arguments = {name: value for name, value in stream.arguments.items() if name != "offset"}
        if (offset := stream.settings.known_offset) is not None:
            arguments["offset"] = stream.config.convert_offset_sign(offset)
        return cls(arguments)

    def _merge_fixes(self) -> dict[str, Any]:
        return {name: value for fix in self._fixes.values() for name, value in fix.items()}

    @property
    def _is_inverted(self) -> bool:
        return bool({**self.initial, **self._merge_fixes()}.get("invert"))

    @property
    def by_kind(self) -> dict[str, Fix]:
        """Each fix, with the sign of an offset as it now applies."""
        return {kind: convert_offset(fix, self._is_inverted) for kind, fix in self._fixes.items()}

    def add_fix(self, kind: str, fix: Fix) -> "AppliedFixes":
        """Return a copy that includes `fix`, which is valid for the current polarity."""
        fix = {**self._fixes.get(kind, {}), **convert_offset(fix, self._is_inverted)}
        return replace(self, _fixes={**self._fixes, kind: fix})

    def remove_fix(self, kind: str) -> "AppliedFixes":
        """Return a copy without the fix of this `kind`."""
        return replace(self, _fixes={other: fix for other, fix in self._fixes.items() if other != kind})

    def get_changes(self, previous: "AppliedFixes") -> dict[str, Any]:
        """Return the keywords of `Stream.replace` that lead from `previous` to these fixes."""
        arguments = convert_offset({**self.initial, **self._merge_fixes()}, self._is_inverted)
        names = {*previous._merge_fixes(), *self._merge_fixes()}
        return {name: arguments.get(name) for name in names} | {"offset": arguments.get("offset", "auto")}
