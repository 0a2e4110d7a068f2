"""The detail coefficients of the undecimated Haar wavelet transform, with periodic boundaries, for any image size."""

from singlepixel.arrays import Array, get_namespace

_SHIFTS = (1, 2, 4)
"""The filter spacing of each level. Coefficients are divided by it, so that their l1 norm is proportional to that of
the orthonormal transform, averaged over all translations. The operator's norm is at most 1."""


def _split_bands(images: Array, shift: int, axis: int) -> tuple[Array, Array]:
    shifted = get_namespace(images).roll(images, shift, axis=axis)
    return (images + shifted) / 2, (images - shifted) / 2


def _merge_bands(low: Array, high: Array, shift: int, axis: int) -> Array:
    """Apply the adjoint of `_split_bands`."""
    return (low + high + get_namespace(low).roll(low - high, -shift, axis=axis)) / 2


def analyze_wavelets(images: Array) -> Array:
    """Return the (9, batch, H, W) coefficients of (batch, H, W) `images`: three orientations at each level."""
    details = []
    for shift in _SHIFTS:
        low, high = _split_bands(images, shift, 1)
        images, *bands = *_split_bands(low, shift, 2), *_split_bands(high, shift, 2)
        details += [band / shift for band in bands]
    return get_namespace(images).stack(details)


def synthesize_wavelets(details: Array) -> Array:
    """Apply the adjoint of `analyze_wavelets`."""
    images = 0 * details[0]
    for level, shift in reversed(list(enumerate(_SHIFTS))):
        vertical, horizontal, diagonal = details[3 * level : 3 * level + 3] / shift
        low, high = _merge_bands(images, vertical, shift, 2), _merge_bands(horizontal, diagonal, shift, 2)
        images = _merge_bands(low, high, shift, 1)
    return images
