"""The validated keywords that specify how to correct a run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from typing import Any

import numpy as np

from singlepixel.errors import InputError
from singlepixel.validation import validate_finite

MAX_DRIFT_DEGREE = 32
"""Enough for ten oscillations in a run. The flicker model covers anything faster."""


def _create_field(default: Any, help_text: str) -> Any:
    return field(default=default, metadata={"help": help_text})


def _parse_integer(value: object, name: str) -> int:
    if not isinstance(value, Integral) and not validate_finite(value, f"`{name}=`").is_integer():
        raise InputError(f"`{name}=` takes integers, not {value!r}")
    return int(value)  # type: ignore[call-overload]


@dataclass(frozen=True)
class Corrections(Mapping[str, Any]):
    """The corrections to apply to a run.

    Each field is a keyword of `Run`, `reconstruct` and `correct`, and a command-line flag. As a mapping, it holds the
    fields that differ from their defaults.

    Parameters
    ----------
    table : bool
        The readings are a table of Walsh coefficients: entry [u, v] belongs to the pattern of those sequencies.
    lag : int
        Reading k belongs to pattern k - lag.
    wrap : bool
        The lag is circular: readings shifted past one end belong at the other.
    partial : bool
        The run stopped early; use the patterns that it completed.
    pairing : {"halves", "pairs"}, optional
        All the first frames of pairs came before all the second; or each pattern was shown as a pair.
    order : str, optional
        The Hadamard order that was actually shown.
    steps : sequence of int
        The phases of Fourier patterns in the order shown, in degrees.
    drop : sequence of int
        Zero-based indices of readings to exclude, after the corrections above.
    clip : float, optional
        The level at which the detector saturates; readings at or beyond it are excluded.
    coupling : float
        The time constant of an AC-coupled amplifier, in readings.
    response : float
        The fraction of each reading that a slow detector keeps in the next (the pole of its low-pass response).
    jumps : sequence of int
        Zero-based indices, in acquisition order, at which the ambient light steps up or down.
    flicker : sequence of float
        The frequencies of flicker or hum, in cycles per reading.
    drift : int
        The degree of a polynomial in time to remove.
    invert : bool
        More light gives a lower reading.
    fluctuation : {"ambient", "gain"}, optional
        Remove correlated random noise that is added to the light, or that multiplies it.
    transposed : bool
        The masks of each block were shown transposed.

    Raises
    ------
    InputError
        If a value has the wrong type or is out of range.

    Examples
    --------
    >>> dict(sp.Corrections(lag=1, invert=True))
    {'lag': 1, 'invert': True}
    """

    table: bool = _create_field(False, "The readings are a table of Walsh coefficients.")
    lag: int = _create_field(0, "Reading k belongs to pattern k - LAG.")
    wrap: bool = _create_field(False, "The lag is a circular shift.")
    partial: bool = _create_field(False, "The run stopped early: use the patterns that it completed.")
    pairing: str | None = _create_field(None, "halves: first frames, then second frames. pairs: shown as pairs.")
    order: str | None = _create_field(None, "The Hadamard order that was actually shown.")
    steps: tuple[int, ...] = _create_field((), "Fourier phases in the order shown, such as 0,180,270,90.")
    drop: tuple[int, ...] = _create_field((), "Zero-based indices of readings to exclude, comma-separated.")
    clip: float | None = _create_field(None, "Exclude readings that saturate at this level.")
    coupling: float = _create_field(0.0, "Undo AC coupling with this time constant, in readings.")
    response: float = _create_field(0.0, "Undo a slow detector that keeps this fraction of the last reading.")
    jumps: tuple[int, ...] = _create_field((), "Remove steps of ambient light that begin at these readings.")
    flicker: tuple[float, ...] = _create_field((), "Remove flicker or hum at these frequencies (cycles per reading).")
    drift: int = _create_field(0, "Remove a smooth change in time: a polynomial of this degree.")
    invert: bool = _create_field(False, "More light gives a lower reading.")
    fluctuation: str | None = _create_field(None, "Remove correlated noise. ambient: it is added. gain: it multiplies.")
    transposed: bool = _create_field(False, "The masks of each block were shown transposed.")

    def __post_init__(self) -> None:
        parsed: dict[str, Any] = {name: _parse_integer(getattr(self, name), name) for name in ("lag", "drift")}
        for name in ("steps", "drop", "jumps"):
            parsed[name] = tuple(_parse_integer(value, name) for value in np.ravel(getattr(self, name)).tolist())
        parsed["flicker"] = tuple(validate_finite(value, "`flicker=`", 0) for value in np.ravel(self.flicker).tolist())
        for name in ("coupling", "response"):
            parsed[name] = validate_finite(getattr(self, name), f"`{name}=`", 0, inclusive=True)
        parsed["clip"] = None if self.clip is None else validate_finite(self.clip, "`clip=`")
        self.__dict__.update(parsed)
        if self.pairing not in (None, "halves", "pairs"):
            raise InputError(f"`pairing=` must be halves or pairs, not {self.pairing!r}")
        if self.fluctuation not in (None, "ambient", "gain"):
            raise InputError(f"`fluctuation=` must be ambient or gain, not {self.fluctuation!r}")
        if not 0 <= self.drift <= MAX_DRIFT_DEGREE:
            raise InputError(f"`drift=` must be a degree from 0 to {MAX_DRIFT_DEGREE}, not {self.drift}")
        if self.response >= 1:
            raise InputError(f"`response=` must be less than 1, not {self.response}")
        if 0 < self.coupling < 1:
            raise InputError(f"`coupling=` must be 0 or a time constant of at least 1 reading, not {self.coupling}")

    def _get_non_default_fields(self) -> dict[str, Any]:
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}

    def __getitem__(self, name: str) -> Any:
        return self._get_non_default_fields()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._get_non_default_fields())

    def __len__(self) -> int:
        return len(self._get_non_default_fields())

    @property
    def has_disturbances(self) -> bool:
        """Whether any correction needs a regression fit, as opposed to reordering or negating the readings."""
        wiring = {"table", "lag", "wrap", "partial", "pairing", "order", "steps", "invert", "transposed"}
        return bool(self.keys() - wiring)

    def merged(self, keywords: Mapping[str, Any]) -> "Corrections":
        """Return a copy in which `keywords` override the fields of the same name.

        Parameters
        ----------
        keywords : mapping
            The new values. Keys that are not fields are ignored.

        Returns
        -------
        Corrections
            The updated copy.
        """
        return replace(self, **{f.name: keywords[f.name] for f in fields(self) if f.name in keywords})
