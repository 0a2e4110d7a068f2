"""The pretrained models that the package includes, and the compatibility of a model with a set of patterns."""

from pathlib import Path
from typing import Any

import numpy as np

from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.patterns import Patterns
from singlepixel.patterns.pattern_file import read_patterns
from singlepixel.patterns.serialization import create_probe_image
from singlepixel.solvers.model import TrainedModel, load_model

BLOCK_NETWORKS = ("bcs-unet", "reconnet", "scsnet")
DIRECT_NETWORKS = ("spi-gan", *BLOCK_NETWORKS, "deepghost", "dlgi", "gidl")
MODEL_DIRECTORY = Path(__file__).parent.parent / "models"


def list_pretrained_models(network: str = "") -> dict[str, Path]:
    """Return the paths, by file stem, of the pretrained models whose names start with `network`."""
    return {path.stem: path for path in sorted(MODEL_DIRECTORY.glob(f"{network}*.onnx"))}


def load_patterns(source: PathLike) -> Any:
    """Load the patterns of a pattern file, a model file or a pretrained model.

    Parameters
    ----------
    source : path or str
        A file, or the name of a pretrained model: "spi-gan", "bcs-unet-1" to "bcs-unet-4" for that many masks per
        block, or "bcs-unet" for all four masks.

    Returns
    -------
    Patterns or Schedule
        The stored patterns.

    Raises
    ------
    InputError
        If `source` cannot be read, or is a model that was not trained for specific patterns.

    Examples
    --------
    >>> sp.hadamard(32, 0.25).save("p.npz")
    >>> sp.load_patterns("p.npz")
    <256 hadamard patterns of 32x32>
    """
    path = Path(source)
    if not path.exists():
        path = list_pretrained_models().get("bcs-unet-4" if source == "bcs-unet" else str(source), path)
    if path.suffix.lower() != ".onnx":
        return read_patterns(path)
    if (patterns := load_model(path).patterns) is None:
        raise InputError(f"the model {source} stores no patterns, because it accepts any patterns")
    return patterns


def is_compatible(model: TrainedModel, patterns: Patterns) -> bool:
    """Return whether `model` accepts the masks of `patterns`. Masks are compared by value, not by family."""
    if (expected := model.patterns) is None:
        return True
    if model.card.network in BLOCK_NETWORKS:  # these accept any image size
        tiles = expected.tiles
        return tiles is not None and patterns.tiles is not None and np.array_equal(tiles, patterns.tiles)
    if (expected.shape, len(expected)) != (patterns.shape, len(patterns)):
        return False
    probe = create_probe_image(expected.shape)
    return bool(np.allclose(expected.measure(probe), patterns.measure(probe), rtol=0, atol=1e-4))


def create_missing_model_error(reason: str, network: str) -> InputError:
    """Return an error that states `reason`, followed by the command that trains a `network` model."""
    command = f"singlepixel train IMAGE_DIRECTORY --network {network} -p YOUR_PATTERNS.npz -o {network}.onnx"
    return InputError(f"{reason}. Use the method best, or train a model:\n{command}")


def load_compatible_model(path: PathLike, patterns: Patterns) -> TrainedModel:
    """Load the model at `path`, or raise `InputError` if it was trained for other `patterns`."""
    if not is_compatible(model := load_model(path), patterns):
        reason = f"{model.path.name} was trained for other patterns, {model.patterns}"
        raise create_missing_model_error(reason, model.card.network)
    return model
