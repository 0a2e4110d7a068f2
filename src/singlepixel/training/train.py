"""The `train` function: from a directory of images to an ONNX model file."""

import math
import os
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from singlepixel.arrays import NDArray, to_numpy
from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.evaluation.trials import NOISE_PER_LEVEL
from singlepixel.io.datasets import load_images
from singlepixel.io.images import resize_image, validate_output_suffix
from singlepixel.networks.spi_gan import PUBLISHED_WIDTH
from singlepixel.networks.unrolled import FAST_WIDTHS, STAGE_COUNT, ErrorHead, UnrolledNetwork
from singlepixel.networks.weights import ARCHITECTURES, load_network
from singlepixel.patterns import Patterns
from singlepixel.solvers.data_consistency import get_stage_indices
from singlepixel.solvers.model import ModelCard, load_model
from singlepixel.solvers.network_inputs import validate_block_patterns
from singlepixel.solvers.pretrained import BLOCK_NETWORKS, list_pretrained_models
from singlepixel.training.direct_task import DirectTask
from singlepixel.training.error_task import ErrorTask
from singlepixel.training.export import export_model
from singlepixel.training.gan_task import GanTask
from singlepixel.training.loop import CHECKPOINT_FILENAME, TrainingBudget, TrainingLoop
from singlepixel.training.perceptual import PerceptualFeatures
from singlepixel.training.recipes import CPU_BATCH_SIZE, Recipe, get_recipe
from singlepixel.training.task import TaskConfig, TrainingTask
from singlepixel.training.unrolled_task import UnrolledTask
from singlepixel.validation import create_rng, validate_integer

_DEFAULT_MINUTES = 60.0
_MAX_HELD_OUT = 1000
_FINE_TUNING_RATE_FACTOR = 0.25


@dataclass(frozen=True)
class TrainingOptions:
    """The validated keywords of `train`, which documents them."""

    network: str = "default"
    recipe: str = "timed"
    minutes: float | None = None
    steps: int | None = None
    batch: int | None = None
    learning_rate: float | None = None
    init: str | None = None
    validation: PathLike | None = None
    most_images: int | None = None
    noise: float = 0.0
    noise_level: float = 0.0
    perceptual: str = "timm/vgg19.tv_in1k"
    skips: bool = True
    width: int = PUBLISHED_WIDTH
    seed: int = 0
    cpu: bool = False

    def __post_init__(self) -> None:
        create_rng(self.seed)  # validates the seed
        for name, minimum in (("steps", 1), ("batch", 2), ("most_images", 1), ("width", 1)):
            if (count := getattr(self, name)) is not None:
                validate_integer(count, f"`{name}=`", minimum)
        for name in ("minutes", "learning_rate", "noise", "noise_level"):
            value = getattr(self, name)
            if value is not None and not (0 < value < math.inf or (value == 0 and "noise" in name)):
                raise InputError(f"`{name}=` must be a finite number above 0, got {value}")
        if self.network == "default" and (self.noise or self.noise_level):
            raise InputError("the default network trains on all noise levels; omit `noise=` and `noise_level=`")
        if not self.skips and self.network != "spi-gan":
            raise InputError(f"only spi-gan has an ablation without skip connections, got the network {self.network}")
        if self.width != PUBLISHED_WIDTH and self.network != "spi-gan":
            raise InputError(f"`width=` applies only to spi-gan, got the network {self.network}")


def _get_architecture_settings(options: TrainingOptions, patterns: Patterns | None) -> dict[str, Any]:
    """Return the keyword arguments of the network's constructor, which the model card stores."""
    if options.network == "default":
        return {"stages": STAGE_COUNT, "fast_widths": list(FAST_WIDTHS)}
    if patterns is None:
        raise InputError(f"{options.network} is trained for one set of patterns, so `patterns=` is required")
    if options.network in BLOCK_NETWORKS:
        return {"masks": len(validate_block_patterns(options.network, patterns))}
    size = {"height": patterns.shape[0], "width": patterns.shape[1]}
    settings_by_network: dict[str, dict[str, Any]] = {
        "spi-gan": {"skips": options.skips} | ({} if options.width == PUBLISHED_WIDTH else {"width": options.width}),
        "gidl": size,
        "dlgi": size | {"readings": len(patterns)},
    }
    return settings_by_network.get(options.network, {})


def _initialize_network(options: TrainingOptions, patterns: Patterns | None) -> tuple[torch.nn.Module, ModelCard]:
    """Return the network with random or pretrained weights, and its model card."""
    card = ModelCard(options.network, _get_architecture_settings(options, patterns))
    torch.manual_seed(options.seed)
    # Training the default network for fixed patterns, or only in part, always starts from pretrained weights.
    needs_pretrained = options.network == "default" and (patterns or options.recipe != "timed")
    init = options.init or ("default" if needs_pretrained else None)
    if init is None:
        return ARCHITECTURES[card.network](**card.settings), card
    model = load_model(list_pretrained_models().get(init, init))
    if model.card.network != card.network:
        raise InputError(f"`init=` must be a {card.network} model, but {init} is a {model.card.network} model")
    card.training = list(model.card.training)
    if card.network != "default":
        return load_network(model.path, card.network, card.settings), card
    network = load_network(model.path, card.network, model.card.settings)
    assert isinstance(network, UnrolledNetwork)
    heads = network.error_heads
    if options.recipe == "error":
        heads.update({method: ErrorHead() for method in get_stage_indices(STAGE_COUNT) if method not in heads})
    else:  # a head is miscalibrated once its stages change
        for method in [method for method in heads if options.recipe in ("timed", method)]:
            del heads[method]
    card.settings = model.card.settings | {"error_heads": list(heads)}
    return network, card


def _split_dataset(images: list[NDArray], options: TrainingOptions) -> tuple[list[NDArray], ...]:
    """Return the training, validation and test images: 8:1:1, or no test images if `options.validation` is set."""
    if options.validation:
        return images, load_images(options.validation, _MAX_HELD_OUT), []
    if len(images) < 3:
        raise InputError(f"{len(images)} image(s) cannot be split for validation: give more, or use `validation=`")
    shuffled = [images[index] for index in create_rng(options.seed).permutation(len(images))]
    tenth = max(1, len(images) // 10)
    return shuffled[2 * tenth :], shuffled[:tenth][:_MAX_HELD_OUT], shuffled[tenth : 2 * tenth][:_MAX_HELD_OUT]


def _configure_recipe(options: TrainingOptions, device: torch.device, is_fine_tuning: bool) -> Recipe:
    """Return the named recipe, with its batch size and learning rate adjusted for the device and the options."""
    recipe = get_recipe(options.network, options.recipe)
    if recipe.schedule == "timed":
        batch = CPU_BATCH_SIZE if device.type == "cpu" else recipe.batch
        recipe = replace(recipe, batch=batch, rate=recipe.rate * (_FINE_TUNING_RATE_FACTOR if is_fine_tuning else 1))
    return replace(recipe, batch=options.batch or recipe.batch, rate=options.learning_rate or recipe.rate)


def _compute_budget(options: TrainingOptions, recipe: Recipe, image_count: int, process_count: int) -> TrainingBudget:
    """Return the run's limits. A recipe with `epochs` is validated after each epoch."""
    steps_per_epoch = math.ceil(image_count / recipe.batch / process_count) if recipe.epochs else None
    steps = options.steps or (recipe.epochs * steps_per_epoch if recipe.epochs and steps_per_epoch else None)
    minutes = options.minutes or (None if steps else _DEFAULT_MINUTES)
    return TrainingBudget(steps, minutes and 60 * minutes, steps_per_epoch)


def _create_task(config: TaskConfig, options: TrainingOptions) -> TrainingTask:
    if config.name == "spi-gan":
        return GanTask(config, PerceptualFeatures(options.perceptual, config.device, options.recipe == "authors"))
    if config.name == "default":
        return ErrorTask(config) if options.recipe == "error" else UnrolledTask(config)
    return DirectTask(config)


def _describe_hardware(accelerator: Accelerator) -> str:
    is_gpu = accelerator.device.type == "cuda"
    device_name = torch.cuda.get_device_name() if is_gpu else f"CPU, {torch.get_num_threads()} threads"
    return f"{accelerator.num_processes} x {device_name}"


def _strip_local_directory(source: str) -> str:
    """Return a hub name unchanged, and a local path without its directory, which must not be stored in the model."""
    return Path(source).name if Path(source).exists() else source


def train(data: Sequence[PathLike], output: PathLike, patterns: Patterns | None = None, **settings: Any) -> ModelCard:
    """Train a reconstruction network and write it as an ONNX model file.

    TensorBoard logs and the checkpoint are written to a directory beside `output`, with the suffix ``.run``.
    Repeating the call resumes an interrupted run.

    Parameters
    ----------
    data : path or list of paths
        Directories of images or videos, .npy stacks, or dataset files.
    output : path
        The .onnx file to write.
    patterns : Patterns, optional
        The patterns to train for. Required for every network except "default", which they fine-tune.
    **settings
        The options that ``singlepixel train --help`` describes: ``network``, ``recipe``, ``minutes``, ``steps``,
        ``batch``, ``learning_rate``, ``init``, ``validation``, ``most_images``, ``noise``, ``noise_level``,
        ``perceptual``, ``skips``, ``width``, ``seed`` and ``cpu``.

    Returns
    -------
    ModelCard
        The model's metadata. The last entry of its ``training`` list describes this run.

    Raises
    ------
    InputError
        If an option is invalid, the checkpoint belongs to a run with other settings, or training diverges.
    """
    options, output = TrainingOptions(**settings), Path(output)
    get_recipe(options.network, options.recipe)  # validates both names before any work
    validate_output_suffix(output, (".onnx",))
    network, card = _initialize_network(options, patterns)
    # Without a GPU, Accelerate starts distributed training only if `cpu` is True.
    use_cpu = options.cpu or not torch.cuda.is_available()
    ddp_options = DistributedDataParallelKwargs(find_unused_parameters=options.network == "spi-gan")
    accelerator = Accelerator(cpu=use_cpu, mixed_precision="no", kwargs_handlers=[ddp_options])
    device = torch.device("cpu") if use_cpu else accelerator.device

    sources = [data] if isinstance(data, str | os.PathLike) else data
    images = [image for source in sources for image in load_images(source, options.most_images)]
    training, validation, test = _split_dataset(images, options)
    shape = patterns.shape if patterns else (64, 64)

    def stack_resized(held_out: list[NDArray]) -> torch.Tensor:
        resized = np.stack([resize_image(image, shape) for image in held_out])
        return torch.tensor(resized, dtype=torch.float32, device=device)

    recipe = _configure_recipe(options, device, is_fine_tuning=bool(card.training) and options.recipe != "error")
    config = TaskConfig(
        name=card.network,
        network=network,
        recipe=recipe,
        images=training,
        validation_images=stack_resized(validation),
        patterns=patterns,
        noise=options.noise,
        pixel_noise=options.noise_level * NOISE_PER_LEVEL,
        seed=options.seed,
        device=device,
        is_from_scratch=not card.training,
    )
    task = _create_task(config, options)
    checksum = patterns and zlib.crc32(patterns.measure(to_numpy(config.validation_images[:1])).round(2).tobytes())
    record: dict[str, Any] = {
        "data": [Path(source).name for source in sources],
        "images": len(training),
        "patterns": patterns and f"{patterns} {checksum:08x}",
        "recipe": {"name": options.recipe, **asdict(recipe)},
        "noise": [options.noise, options.noise_level],
        "perceptual": _strip_local_directory(options.perceptual) if card.network == "spi-gan" else None,
        "seed": options.seed,
    }
    run_directory, run_settings = output.with_suffix(".run"), record | {"network": [card.network, card.settings]}
    budget = _compute_budget(options, recipe, len(training), accelerator.num_processes)
    state = TrainingLoop(task, accelerator, budget, run_directory, run_settings).run_training()

    hardware = _describe_hardware(accelerator)
    record |= {"steps": state.step, "seconds": round(state.seconds), "hardware": hardware, "curve": state.curve}
    if test and options.recipe != "error":
        task.validation_images = stack_resized(test)
        with torch.no_grad():
            targets, outputs = map(to_numpy, task.eval().run_validation())
        record["test_psnr"] = round(float(compute_psnr(outputs, targets).mean()), 3)
    card.training.append(record)
    if accelerator.is_main_process:
        export_model(task.network, task.example_input, card, None if card.network == "default" else patterns, output)
        (run_directory / CHECKPOINT_FILENAME).unlink(missing_ok=True)
    accelerator.end_training()
    return card
