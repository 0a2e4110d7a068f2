"""Training hyperparameters for each network: the published recipes, and "timed" ones that fit any time budget."""

from dataclasses import asdict, dataclass, replace
from typing import Literal

from singlepixel.errors import InputError


@dataclass(frozen=True)
class Recipe:
    """The hyperparameters of a training run. The field names are keys in model cards and checkpoints."""

    rate: float
    """The peak learning rate."""
    batch: int
    """The batch size of each process."""
    optimizer: Literal["adam", "adamw", "muon"] = "muon"
    weight_decay: float = 0.05
    loss: Literal["mse", "l1"] = "mse"
    schedule: Literal["timed", "constant", "plateau"] = "timed"
    epochs: int | None = None
    """The published number of epochs. If None, the run lasts for the time budget."""
    augment: Literal["none", "crops", "light", "rotation"] = "crops"
    """Cumulative: flipped multi-scale crops, then brightness and contrast jitter, then small rotations."""
    plateau_factor: float = 1.0
    plateau_patience: int = 0
    stop_patience: int = 0
    pretraining: float = 0.0
    """The fraction of a GAN's run that uses only the MSE loss."""
    adversarial_rates: tuple[float, float] = (1.0, 1.0)
    """The generator's and the discriminator's learning rates after pretraining, as multiples of `rate`."""
    adversarial_decay: float = 0.0
    """Adam's weight decay after pretraining."""
    soft_labels: bool = False


class FastRecipe(Recipe):
    """A recipe that trains only the stage of `fast`, with the stages of `best` frozen."""


_UNROLLED = Recipe(rate=1.5e-3, batch=320, weight_decay=0.1)
_TIMED_L1 = Recipe(rate=3e-3, batch=128, loss="l1", augment="rotation")
_PLATEAU = replace(
    _TIMED_L1,
    optimizer="adam",
    weight_decay=0,
    schedule="plateau",
    epochs=50,
    plateau_factor=0.3,
    plateau_patience=2,
    stop_patience=5,
    augment="light",
)
_GAN = Recipe(rate=8e-5, batch=64, optimizer="adam", weight_decay=0, schedule="constant", augment="none")

RECIPES: dict[str, dict[str, Recipe]] = {
    "default": {"timed": _UNROLLED, "fast": FastRecipe(**asdict(_UNROLLED)), "error": Recipe(rate=1.2e-3, batch=64)},
    "spi-gan": {
        "timed": Recipe(
            rate=1.5e-3,
            batch=64,
            pretraining=0.6,
            adversarial_rates=(0.2, 0.05),
            adversarial_decay=0.05,
            soft_labels=True,
        ),
        "paper": replace(_GAN, epochs=150, weight_decay=5e-4, adversarial_decay=5e-4),
        "authors": replace(
            _GAN,
            rate=3.2e-4,
            epochs=215,
            pretraining=15 / 215,
            adversarial_rates=(8e-6 / 3.2e-4, 1e-5 / 3.2e-4),
            adversarial_decay=5e-3,
            soft_labels=True,
        ),
    },
    "bcs-unet": {
        "timed": _TIMED_L1,
        "paper": replace(_PLATEAU, rate=2e-4, plateau_factor=0.5, plateau_patience=0, augment="rotation"),
        "authors": replace(_PLATEAU, rate=5e-4, batch=64, optimizer="adamw", stop_patience=6),
    },
    "reconnet": {"timed": _TIMED_L1, "authors": replace(_PLATEAU, rate=1e-3, epochs=40)},
    "scsnet": {"timed": _TIMED_L1, "authors": replace(_PLATEAU, rate=3e-4, batch=64)},
    "deepghost": {"timed": Recipe(rate=3e-3, batch=128)},
    "dlgi": {"timed": Recipe(rate=3e-3, batch=128)},
    "gidl": {"timed": Recipe(rate=1e-3, batch=256)},
}
CPU_BATCH_SIZE = 16
"""With a time budget, many small steps converge faster on a CPU."""


def get_recipe(network: str, name: str) -> Recipe:
    """Return the recipe `name` of `network`, or raise InputError if either is unknown."""
    if network not in RECIPES:
        raise InputError(f"unknown network {network!r}; choose from {', '.join(RECIPES)}")
    if name not in RECIPES[network]:
        raise InputError(f"{network} has no recipe {name!r}; choose from {', '.join(RECIPES[network])}")
    return RECIPES[network][name]
