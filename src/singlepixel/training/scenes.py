"""The distribution of scenes on which the default model is trained, and their augmentations."""

import string
from collections.abc import Callable, Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from singlepixel.arrays import NDArray
from singlepixel.simulation.scenes import SCENE_GENERATORS, generate_lab_scene
from singlepixel.simulation.specimens import SPECIMEN_GENERATORS, generate_specimen
from singlepixel.training.image_store import ImageStore, build_pyramids
from singlepixel.training.random_state import StepRandomState
from singlepixel.validation import Shape

_LAB_SCENE_PROBABILITY, _HARD_EXAMPLE_PROBABILITY = 0.21, 0.12
_MAX_TEXT_IMAGES = 100
_MAX_SIDE = 128


def _create_samplers(rng: StepRandomState, count: int) -> tuple[Callable[..., Tensor], Callable[[float], Tensor]]:
    """Return ``uniform(low, high)`` and ``bernoulli(p)``, which sample one value per image, of shape (count, 1, 1)."""
    return lambda *bounds: rng.sample_uniform(*bounds, count, 1, 1), lambda p: rng.sample_bernoulli(p, count, 1, 1)


def _generate_lab_scenes(count: int, seed: int) -> list[NDArray]:
    """Return synthetic uint8 scenes of random kinds and sizes."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice([*SCENE_GENERATORS, *SCENE_GENERATORS, *SPECIMEN_GENERATORS], count)
    sides = rng.choice([32, 64, 64, 64, 64, 72, 96, 128], count)
    sides[0] = _MAX_SIDE
    scenes = (
        (generate_lab_scene if kind in SCENE_GENERATORS else generate_specimen)(kind, int(side), rng)
        for kind, side in zip(kinds, sides, strict=True)
    )
    return [(255 * scene).round().astype(np.uint8) for scene in scenes]


def _apply_random_illumination(images: Tensor, rng: StepRandomState) -> Tensor:
    """Apply a random gamma, super-Gaussian beam profile, ambient offset and AC coupling to some of the images."""
    count, height, width = images.shape
    uniform, bernoulli = _create_samplers(rng, count)
    images = images ** torch.exp(uniform(-0.3, 0.5) * bernoulli(0.5))
    y = torch.linspace(-1, 1, height, device=images.device)[:, None] - uniform(-0.3, 0.3)
    x = torch.linspace(-1, 1, width, device=images.device) - uniform(-0.3, 0.3)
    beam = torch.exp(-(((y**2 + x**2) / uniform(0.4, 1.5)) ** torch.exp(uniform(0, 1.8) ** 2)))
    images = torch.where(bernoulli(0.08), images * beam, images) + bernoulli(0.1) * uniform(0, 0.8) ** 2
    return images - bernoulli(0.02) * images.mean(dim=(1, 2), keepdim=True)


def _apply_random_blur(images: Tensor, rng: StepRandomState) -> Tensor:
    """Convolve each image with the separable kernel (w, 1 - 2w, w), for a random w up to 0.08."""
    weight = rng.sample_uniform(0, 0.08, len(images), 1, 1)
    for _ in range(2):
        padded = torch.nn.functional.pad(images, (1, 1), "replicate")
        images = (images + weight * (padded[..., :-2] + padded[..., 2:] - 2 * images)).mT
    return images


def _render_small_text(rng: np.random.Generator) -> NDArray:
    """Return a uint8 image of random characters that are too small for most patterns to resolve."""
    image, size = Image.new("L", (_MAX_SIDE,) * 2), rng.uniform(7, 22)
    alphabet = list(string.digits + string.ascii_letters * rng.integers(2) + " " * rng.integers(12))
    text = "\n".join("".join(line) for line in rng.choice(alphabet, (20, 40)))
    ImageDraw.Draw(image).text((0, 0), text, 255, ImageFont.load_default(size), spacing=size * rng.uniform(0, 1.2))
    return np.asarray(image)


def _sample_gratings(photos: Tensor, rng: StepRandomState) -> Tensor:
    """Return fine sine and square gratings at random angles, over the whole field or over a disk of a photo."""
    count, height, width = photos.shape
    uniform, bernoulli = _create_samplers(rng, count)
    y, x = torch.arange(height, device=photos.device)[:, None], torch.arange(width, device=photos.device)
    angle, radians_per_pixel = uniform(0, torch.pi), torch.exp(uniform(-0.9, 0.9))
    wave = torch.cos(radians_per_pixel * (y * torch.cos(angle) + x * torch.sin(angle)) + uniform(0, 2 * torch.pi))
    grating = 0.5 + (wave * uniform(-5, 4).clip(1, None)).clip(-1, 1) * uniform(0.1, 0.7).clip(None, 0.5)
    distance = torch.hypot(y / height - uniform(0.2, 0.8), x / width - uniform(0.2, 0.8))
    return torch.where((distance < uniform(0.15, 0.5)) | bernoulli(0.75), grating, photos)


class SceneSampler:
    """Samples augmented crops of photos and of synthetic lab scenes.

    `for_error_heads` adds hard examples (gratings and small text) and blurs the photos: images sharper than a lens
    produces would train the heads to overestimate the error.
    """

    def __init__(self, images: Sequence[NDArray], seed: int, device: torch.device, for_error_heads: bool) -> None:
        self._photos = ImageStore(build_pyramids(images, 40), device)
        self._lab_scenes = ImageStore(_generate_lab_scenes(min(2 * len(images) + 100, 16000), seed), device)
        self.max_crop_size, self._for_error_heads = self._photos.max_crop_size, for_error_heads
        if for_error_heads:
            rng = np.random.default_rng(seed)
            self._text = ImageStore([_render_small_text(rng) for _ in images[:_MAX_TEXT_IMAGES]], device)

    def sample_crops(self, count: int, shape: Shape, rng: StepRandomState) -> Tensor:
        """Return random scenes of shape (count, H, W)."""
        _, bernoulli = _create_samplers(rng, count)
        lab_scenes = self._lab_scenes.sample_crops(count, shape, rng, p_rotate=0.5)
        lab_scenes = torch.where(bernoulli(0.2), 1 - lab_scenes, lab_scenes)
        photos = self._photos.sample_crops(count, shape, rng, p_rotate=0.12)
        photos = _apply_random_blur(photos, rng) if self._for_error_heads else photos
        scenes = torch.where(bernoulli(_LAB_SCENE_PROBABILITY), lab_scenes, photos)
        if self._for_error_heads:
            text = self._text.sample_crops(count, shape, rng, p_flip=0.1, p_rotate=0.1)
            is_grating, gratings = bernoulli(0.65), _sample_gratings(photos, rng)
            hard_examples = torch.where(is_grating, gratings, torch.where(bernoulli(0.4), 1 - text, text))
            scenes = torch.where(bernoulli(_HARD_EXAMPLE_PROBABILITY), hard_examples, scenes)
        return _apply_random_illumination(scenes, rng)
