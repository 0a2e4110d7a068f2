"""The input features of the published networks, shared by training and inference.

These networks expect images in [0, 1], so the readings are divided by an estimate of the brightest pixel.
"""

from collections.abc import Callable

import numpy as np

from singlepixel.arrays import Array, compute_dot, compute_max_abs, compute_rms, get_namespace, pad_edges, to_float32
from singlepixel.errors import InputError
from singlepixel.inference.modes import Modes
from singlepixel.patterns import Patterns
from singlepixel.patterns.block import BlockPatterns
from singlepixel.solvers.dgi import DGI
from singlepixel.solvers.pinv import PseudoInverse
from singlepixel.solvers.pretrained import BLOCK_NETWORKS

BLOCK_SIZE = 4
_BLOCK_GRID_MULTIPLE = 8
_HEADROOM = 1.25
"""A linear estimate underestimates highlights, and a network that ends in a sigmoid cannot exceed 1."""


def validate_block_patterns(network: str, patterns: Patterns) -> Array:
    """Return the (count, 4, 4) masks of one block, or raise `InputError` if `patterns` do not have such blocks."""
    if patterns.tiles is None or patterns.tiles.shape[1:] != (BLOCK_SIZE, BLOCK_SIZE):
        raise InputError(f"{network} needs non-overlapping block patterns of {BLOCK_SIZE}x{BLOCK_SIZE}, got {patterns}")
    return patterns.tiles


def _standardize_readings(readings: Array) -> Array:
    centered = readings - get_namespace(readings).mean(readings, axis=1, keepdims=True)
    return centered / compute_rms(centered, floor=1e-12)


class NetworkAdapter:
    """Converts readings to the input of the architecture named `network`, and its output to images."""

    def __init__(self, network: str, modes: Modes) -> None:
        self._modes, patterns = modes, modes.patterns
        self._compute_features: Callable[[Array, Array], Array]
        if network in BLOCK_NETWORKS:
            height, width = (side + -side % BLOCK_SIZE for side in patterns.shape)
            self._padded = BlockPatterns((height, width), validate_block_patterns(network, patterns), BLOCK_SIZE)
            self._compute_features = self._build_measurement_tensor
        elif network == "dlgi":
            self._compute_features = lambda readings, _: _standardize_readings(readings)
        elif network == "spi-gan":
            pseudoinverse = PseudoInverse()
            pseudoinverse.prepare(patterns)
            self._compute_features = lambda readings, _: pseudoinverse(readings).clip(0, 1)[:, None]
        else:
            ghost_imaging = DGI(differential=network == "deepghost")
            ghost_imaging.prepare(patterns)
            self._compute_features = lambda readings, _: ghost_imaging(readings)[:, None]

    def __call__(self, readings: Array) -> tuple[Array, Array]:
        """Return the float32 input for (batch, len) `readings`, and the (batch, 1, 1) scale for `to_images`."""
        modes = self._modes
        coefficients, uniform = modes.decode_readings(readings), modes.uniform_response.cast_like(readings)[None]
        weights = uniform / modes.signal_variance.cast_like(readings)
        mean = compute_dot(coefficients, weights) / (compute_dot(uniform, weights) + np.finfo(float).tiny)
        gain = modes.compute_gain(0 * mean + 0.01 * modes.median_snr)
        linear_images = mean[..., None] + modes.synthesize_images(gain * (coefficients - mean * uniform))
        scale = _HEADROOM * compute_max_abs(linear_images) * (1 - 2.0 * (mean[..., None] < 0))
        features = self._compute_features(readings / scale[:, 0], linear_images / scale)
        return to_float32(features), scale * get_namespace(scale).any(readings != 0, axis=1)[:, None, None]

    def _build_measurement_tensor(self, readings: Array, linear_images: Array) -> Array:
        """Return the readings as (batch, masks, H / 4, W / 4), padded so that the image can be halved five times."""
        padded, patterns = self._padded, self._modes.patterns
        if padded.shape != patterns.shape:  # extrapolate the blocks that the image border truncates
            readings = readings + padded.measure(pad_edges(linear_images, BLOCK_SIZE)) - patterns.measure(linear_images)
        tensor = get_namespace(readings).moveaxis(readings.reshape(len(readings), *padded.grid, -1), 3, 1)
        return pad_edges(tensor, _BLOCK_GRID_MULTIPLE)

    def to_images(self, outputs: Array, scale: Array) -> Array:
        """Crop the network's padded `outputs` to (batch, H, W), and restore their `scale`."""
        height, width = self._modes.patterns.shape
        return outputs[:, 0, :height, :width] * scale
