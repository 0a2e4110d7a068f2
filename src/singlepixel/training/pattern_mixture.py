"""The distribution of pattern sets on which the default model is trained."""

import numpy as np
from scipy.ndimage import gaussian_filter, shift
from scipy.special import expit

from singlepixel.inference.modes import Modes, OrthonormalModes, get_modes
from singlepixel.patterns import Patterns
from singlepixel.patterns.adaptive import AdaptivePatterns
from singlepixel.patterns.block import BCS_UNET_MASKS, block
from singlepixel.patterns.cyclic import cyclic
from singlepixel.patterns.dense import bernoulli, custom
from singlepixel.patterns.fourier import fourier
from singlepixel.patterns.haar import haar
from singlepixel.patterns.hadamard import hadamard
from singlepixel.patterns.learned import learned
from singlepixel.patterns.raster import raster
from singlepixel.patterns.walsh import is_dyadic
from singlepixel.preprocessing.optics import apply_optics
from singlepixel.sampling.design import MaskDesigner
from singlepixel.sampling.scene_prior import ScenePrior
from singlepixel.validation import Shape

_MAX_DENSE_MASKS = 1500
_MAX_DENSE_PIXELS = 64 * 64
_FAMILY_WEIGHTS = {
    "hadamard": 28,
    "learned": 12,
    "bernoulli": 16,
    "other dense": 6,
    "paper blocks": 12,
    "blocks": 11,
    "fourier": 6,
    "haar": 4,
    "scrambled": 6,
    "poor order": 6,
    "raster": 2,
    "cyclic": 2,
    "blurred": 4,
    "shifted": 2,
    "adaptive": 8,
}
_FAMILY_TABLE = np.repeat(list(_FAMILY_WEIGHTS), list(_FAMILY_WEIGHTS.values()))


def _sample_rate(rng: np.random.Generator, p_full: float) -> float:
    """Return 1 with probability `p_full`, else a log-uniform sampling rate, usually in the range that labs use."""
    low, high = (0.04, 0.4) if rng.random() < 0.65 else (0.01, 0.9)
    return 1.0 if rng.random() < p_full else float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _sample_dense_patterns(shape: Shape, count: int, rng: np.random.Generator) -> Patterns:
    """Return `count` unstructured masks of one of five kinds other than Bernoulli."""
    normal = rng.standard_normal((count, *shape))
    match rng.integers(5):
        case 0:  # laser speckle
            return custom(gaussian_filter(normal, rng.uniform(0.5, 2), axes=(1, 2)) ** 2)
        case 1:  # sparse binary masks
            return custom(normal > rng.uniform(1, 2.3))
        case 2:  # a scan of random single pixels
            pixel_count = shape[0] * shape[1]
            return custom((rng.permutation(pixel_count)[:count, None] == np.arange(pixel_count)).reshape(-1, *shape))
        case 3:  # binary masks at half the image's resolution
            return custom(normal[:, np.arange(shape[0]) // 2][:, :, np.arange(shape[1]) // 2] > 0)
    return custom(normal)


def _sample_block_patterns(shape: Shape, rng: np.random.Generator) -> Patterns:
    """Return block patterns of a random block size and rate, with default or Bernoulli masks."""
    common_size, any_size = rng.choice([2, 4, 4, 4, 8, 8, 16, 32]), np.exp(rng.uniform(np.log(3), np.log(41)))
    size = min(int(common_size if rng.random() < 0.5 else any_size), *shape)
    rate = _sample_rate(rng, 0.05)
    if rng.random() < 0.55:
        return block(shape, rate, size=size)
    masks = rng.random((size * size, size, size)) < 0.5
    masks[0, 0, 0] = True
    return block(shape, rate, masks=masks)


def _sample_blurred_patterns(shape: Shape, count: int, rng: np.random.Generator) -> Patterns:
    """Return Hadamard or Bernoulli masks under a Gaussian PSF."""
    family = hadamard if rng.random() < 0.7 else bernoulli
    return apply_optics(family(shape, count=count), blur=rng.uniform(0.4, 1.3))


def _sample_shifted_patterns(shape: Shape, count: int, rng: np.random.Generator) -> Patterns:
    """Return Hadamard masks as a scene in uniform translation receives them."""
    displacements = np.outer(np.linspace(-0.5, 0.5, count), rng.normal(0, 3, 2))
    masks = hadamard(shape, count=count).masks()
    return custom(np.stack([shift(mask, offset, order=1) for mask, offset in zip(masks, displacements, strict=True)]))


def _sample_adaptive_patterns(shape: Shape, count: int, rng: np.random.Generator) -> Patterns:
    """Return learned masks followed by two batches designed for a random scene and its error map."""
    field = gaussian_filter(rng.standard_normal(shape), rng.uniform(1.5, 10))
    field = (field - field.mean()) / field.std()
    # A steep sigmoid makes an object on an empty background, and a shallow one the varying detail of a photograph.
    error = rng.uniform(0.05, 0.4) + expit(rng.uniform(1, 6) * (field - rng.uniform(0, 1)))
    image = error * gaussian_filter(rng.standard_normal(shape), 2)
    designer, batch_size = MaskDesigner(error.size, False), count // 3
    batches = [learned(shape, count=count - 2 * batch_size).masks() > 0]
    for start in (count - 2 * batch_size, count - batch_size):
        designer.add_masks(batches[-1], ScenePrior(image, error, start), 0.0)
        batches.append(designer.design_masks(hadamard(shape, count=start + batch_size).masks(start))[0])
    return AdaptivePatterns(np.concat(batches))


_FACTORED_FAMILIES = {
    "cyclic": lambda shape, count, rng: cyclic(shape, count=count, seed=int(rng.integers(2**31))),
    "blurred": _sample_blurred_patterns,
    "shifted": _sample_shifted_patterns,
    "adaptive": _sample_adaptive_patterns,
}
"""Families that are sampled only where their matrix is small enough to factor."""


def sample_training_modes(shape: Shape, index: int, seed: int) -> Modes:
    """Return the modes of pattern set `index` in an infinite, reproducible sequence.

    The family follows a golden-ratio low-discrepancy sequence, so every range of indices has about the same mixture.
    """
    rng = np.random.default_rng([seed, index, *shape])
    family = _FAMILY_TABLE[int(index * 0.6180339887 % 1 * len(_FAMILY_TABLE))]
    pixel_count, dyadic, pattern_seed = shape[0] * shape[1], is_dyadic(shape), int(rng.integers(2**31))
    patterns: Patterns
    if family in ("bernoulli", "other dense") and pixel_count <= _MAX_DENSE_PIXELS:
        count = max(2, round(_sample_rate(rng, 0.1) * pixel_count * rng.uniform(1, 1.3)))
        count = count if count <= _MAX_DENSE_MASKS else round(rng.uniform(0.04, 0.33) * pixel_count)
        if family == "other dense":
            return get_modes(_sample_dense_patterns(shape, count, rng))
        patterns = bernoulli(shape, count=count, seed=pattern_seed)
    elif family in _FACTORED_FAMILIES and pixel_count <= _MAX_DENSE_PIXELS:
        count = max(8, round(np.exp(rng.uniform(np.log(0.04), np.log(0.36))) * pixel_count))
        patterns = _FACTORED_FAMILIES[family](shape, count, rng)
    elif family == "raster":
        patterns = raster(shape, _sample_rate(rng, 0.4))
    elif family == "paper blocks" or (family == "bernoulli" and not dyadic):
        patterns = block(shape, masks=BCS_UNET_MASKS[: rng.integers(1, 5)])
    elif family in ("blocks", "other dense"):
        patterns = _sample_block_patterns(shape, rng)
    elif family == "learned":
        patterns = learned(shape, _sample_rate(rng, 0.08))
    elif family == "fourier":
        patterns = fourier(shape, _sample_rate(rng, 0.1))
    elif family == "haar":
        patterns = haar(shape, _sample_rate(rng, 0.1), coding=str(rng.choice(["binary", "pairs"])))
    elif family == "scrambled" and dyadic:
        # Use the modes of large images, for which an eigendecomposition is too expensive.
        patterns = hadamard(shape, _sample_rate(rng, 0), order="scrambled", seed=pattern_seed)
        basis = patterns.basis()
        assert basis is not None
        return OrthonormalModes(patterns, basis)
    elif family == "poor order" and dyadic:
        order = str(rng.choice(["natural", "sequency", "walsh-2d", "random"]))
        patterns = hadamard(shape, rng.uniform(0.05, 0.8), order=order, seed=pattern_seed)
    else:
        orders = ["auto"] * 8 + ["xy", "xy", "zigzag", "cake-cutting"] + ["russian-doll"] * dyadic
        patterns = hadamard(shape, _sample_rate(rng, 0.12), order=str(rng.choice(orders)))
    return get_modes(patterns)
