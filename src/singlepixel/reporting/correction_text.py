"""Corrections and fault kinds in prose."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

_MAX_LISTED_VALUES = 6
_CORRECTIONS = {
    "table": "indexing of the readings as a table of Walsh coefficients",
    "lag": "compensation of a lag of {} reading(s)",
    "wrap": "circular wrapping of that lag",
    "partial": "truncation to the completed patterns",
    "pairing=halves": "regrouping of complementary frames that were displayed in two halves",
    "pairing=pairs": "decoding of the readings as complementary pairs",
    "order": "assignment of the readings to the {} Hadamard order",
    "steps": "assignment of the phase steps to {} degrees",
    "transposed": "transposition of the block masks",
    "drop": "exclusion of the reading(s) at index {}",
    "clip": "exclusion of readings saturated at {}",
    "coupling": "inversion of AC coupling with a time constant of {} readings",
    "response": "deconvolution of a single-pole detector response (pole {})",
    "jumps": "removal of ambient-light steps at index {}",
    "flicker": "removal of flicker at {} cycles per reading",
    "drift": "removal of a polynomial drift of degree {}",
    "fluctuation=ambient": "removal of additive correlated noise",
    "fluctuation=gain": "removal of multiplicative correlated noise",
    "invert": "inversion of the detector's polarity",
}
_FAULT_NAMES = {
    "acquisition": "an incomplete acquisition",
    "constant": "constant readings",
    "coupling": "AC coupling",
    "fluctuation": "correlated intensity fluctuation",
    "mismatch": "a mismatch between the readings and the forward model",
    "missing": "missing readings",
    "motion": "scene motion",
    "noise": "a high or ambiguous noise level",
    "nonlinearity": "detector nonlinearity",
    "offset": "a detector offset",
    "polarity": "inverted polarity",
    "response": "a slow detector response",
}


def join_with_and(items: Iterable[str]) -> str:
    """Return "a, b and c"."""
    *leading, last = items
    return " and ".join(filter(None, [", ".join(leading), last]))


def format_values(value: Any) -> str:
    """Return a scalar, or the first few items of a sequence, in prose."""
    items = [f"{item:.6g}" if isinstance(item, float) else str(item) for item in np.ravel(value).tolist()]
    if (hidden_count := len(items) - _MAX_LISTED_VALUES) > 1:
        items[_MAX_LISTED_VALUES:] = [f"{hidden_count} more"]
    return join_with_and(items or ["none"])


def describe_corrections(corrections: Mapping[str, Any]) -> list[str]:
    """Return a noun phrase for each keyword of `Corrections`. A keyword without a phrase is named as it is."""
    phrases = []
    for name, value in corrections.items():
        template = _CORRECTIONS.get(f"{name}={value}") or _CORRECTIONS.get(name, f"the correction {name} ({{}})")
        phrases.append(template.format(format_values(value)))
    return phrases


def get_fault_name(kind: str) -> str:
    """Return a noun phrase for the `kind` of a finding. Most kinds, such as "flicker", already are one."""
    return _FAULT_NAMES.get(kind, kind.replace("_", " "))
