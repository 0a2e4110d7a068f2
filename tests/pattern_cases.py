"""Small pattern sets that together cover every code path."""

import numpy as np

import singlepixel as sp

_rng = np.random.default_rng(1)
_CODINGS = ("binary", "pairs", "signed")

UNDERSAMPLED_PATTERNS = {
    **{f"hadamard-{coding}": sp.hadamard((16, 32), 0.3, coding=coding) for coding in _CODINGS},
    **{f"hadamard-odd-{coding}": sp.hadamard((15, 12), 0.4, coding=coding) for coding in _CODINGS},
    **{f"learned-{coding}": sp.learned((32, 16), 0.3, coding=coding) for coding in _CODINGS},
    "learned-odd": sp.learned((15, 12), 0.4),
    **{f"haar-{coding}": sp.haar((16, 24), 0.4, coding=coding) for coding in _CODINGS},
    **{f"bernoulli-{coding}": sp.bernoulli((12, 16), 0.5, coding=coding) for coding in _CODINGS},
    "hadamard-scrambled": sp.hadamard(16, 0.5, order="scrambled"),
    "hadamard-odd-random": sp.hadamard((12, 10), 0.6, order="random"),
    "hadamard-repeats": sp.hadamard(16, order=np.tile(sp.hadamard(16, 0.3).indices, (2, 1))),
    "hadamard-no-mean": sp.hadamard(16, order=sp.hadamard(16, 0.4).indices[1:]),
    "fourier-3": sp.fourier((16, 12), 0.4, steps=3),
    "fourier-4": sp.fourier((15, 16), 0.4),
    "fourier-listed": sp.fourier(8, frequencies=[(0, 1), (1, 0), (-1, 0), (4, 4), (9, 2), (1, 7)]),
    "fourier-uneven": sp.fourier((12, 16), 0.4, steps=[0, 200, 90, 45, 300]),
    "fourier-2": sp.fourier(16, 0.4, steps=[0, 90]),
    "cyclic": sp.cyclic((11, 13), 0.5),
    "cyclic-pairs": sp.cyclic(16, 0.4, coding="pairs"),
    "raster": sp.raster((15, 20), 0.3),
    "block": sp.block(16, 0.25),
    "block-cut-off": sp.block((18, 23), masks=sp.BCS_UNET_MASKS),
    "block-pairs": sp.block(15, 0.3, size=5, coding="pairs"),
    "block-overlapping": sp.block(16, 0.125, stride=2),
    "custom": sp.custom(_rng.normal(size=(70, 9, 14))),
}

FULLY_SAMPLED_PATTERNS = {
    **{f"hadamard-{coding}": sp.hadamard(16, coding=coding) for coding in _CODINGS},
    **{f"haar-{coding}": sp.haar((16, 24), coding=coding) for coding in _CODINGS},
    "learned": sp.learned(16),
    "learned-odd": sp.learned((21, 18), coding="pairs"),
    "hadamard-natural": sp.hadamard((8, 32), order="natural"),
    "hadamard-odd": sp.hadamard((33, 20)),
    "hadamard-odd-scrambled": sp.hadamard((65, 60), order="scrambled"),
    "fourier-3": sp.fourier((15, 12), steps=3),
    "fourier-4": sp.fourier(16),
    "fourier-uneven": sp.fourier(16, steps=[180, 0, 90]),
    "cyclic-twin": sp.cyclic((17, 19)),
    "cyclic-signed": sp.cyclic((15, 17), coding="signed"),
    "cyclic-cropped": sp.cyclic(16, coding="pairs"),
    "raster": sp.raster((12, 16)),
    "block": sp.block((18, 16), 1),
    "bernoulli": sp.bernoulli(16, 1),
    "bernoulli-over": sp.bernoulli(16, 1.5),
}
