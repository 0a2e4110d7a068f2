"""Synthetic inputs for the tests of framing, streams and the live view."""

import numpy as np
from scipy.ndimage import shift


def create_panning_video(scene, frame_count, speed=0.1):
    """Return `frame_count` copies of `scene`, translated horizontally by `speed` pixels per frame."""
    return np.stack([shift(scene, (0, speed * index), order=1, mode="grid-wrap") for index in range(frame_count)])


def inject_slip(values, index, lost_count):
    """Delete `lost_count` values at `index`; if it is negative, insert that many spurious ones."""
    return np.r_[values[:index], np.full(max(-lost_count, 0), 7.0), values[index + max(lost_count, 0) :]]
