"""Codings: how a pattern of +1 and -1 maps to the frames that a modulator shows.

"binary" shows the positive part, "pairs" the positive part and then the negative part, and "signed" stands for the
difference of those two frames.
"""

from singlepixel.arrays import Array, NDArray, flatten_batch, get_namespace
from singlepixel.errors import InputError

CODINGS = ("binary", "pairs", "signed")


def get_frame_count(coding: str) -> int:
    """Return the number of readings per pattern in `coding`. Raise `InputError` if it is unknown."""
    if coding not in CODINGS:
        raise InputError(f"unknown coding {coding!r}; choose from {', '.join(CODINGS)}")
    return 2 if coding == "pairs" else 1


def encode_readings(signed: Array, support: Array, coding: str) -> Array:
    """Return readings in `coding`, from the (batch, K) readings of the `signed` patterns and of their `support`."""
    if coding == "signed":
        return signed
    positive = (support + signed) / 2
    if coding == "binary":
        return positive
    return flatten_batch(get_namespace(signed).stack([positive, positive - signed], axis=-1))


def encode_adjoint(readings: Array, coding: str) -> tuple[Array, Array]:
    """Apply the adjoint of `encode_readings`: return (batch, K) weights of the signed patterns and of their support."""
    if coding == "signed":
        return readings, 0 * readings
    if coding == "binary":
        return readings / 2, readings / 2
    positive, negative = readings[:, 0::2], readings[:, 1::2]
    return (positive - negative) / 2, (positive + negative) / 2


def compute_signed_readings(readings: Array, coding: str) -> Array:
    """Return the difference of each pair of (batch, len) readings if `coding` is "pairs", else `readings`."""
    return readings[:, 0::2] - readings[:, 1::2] if coding == "pairs" else readings


def encode_masks(masks: Array, coding: str) -> Array:
    """Convert (K, H, W) masks of 0 and 1 to the frames of `coding`."""
    if get_frame_count(coding) == 2:
        return get_namespace(masks).stack([masks, 1 - masks], axis=1).reshape(-1, *masks.shape[1:])
    return 2 * masks - 1 if coding == "signed" else masks


def infer_frame_count(masks: NDArray, max_value: float) -> int:
    """Return 2 if `masks` are complementary pairs that each sum to `max_value` at every pixel, else 1."""
    return 2 if len(masks) % 2 == 0 and (masks[0::2] == max_value - masks[1::2]).all() else 1


def select_complete_patterns(is_kept: NDArray, frame_count: int) -> NDArray | None:
    """Reduce a boolean per reading to one per pattern of `frame_count` readings, or None if a pattern is split."""
    groups = is_kept.reshape(-1, frame_count)
    return groups[:, 0] if (groups == groups[:, :1]).all() else None
