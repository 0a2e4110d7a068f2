"""`singlepixel train`."""

import inspect
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from singlepixel.atomic_write import validate_output_paths
from singlepixel.cli.common import open_pattern_source
from singlepixel.errors import InputError, require_extra
from singlepixel.patterns import Patterns
from singlepixel.solvers.reconstructor import validate_patterns

_NETWORK_HELP = "default, spi-gan, bcs-unet, reconnet, scsnet, deepghost, dlgi or gidl."
_RECIPE_HELP = (
    "timed, fast (that method only) and error (the error maps) fit the budget; paper and authors are published."
)
_PERCEPTUAL_HELP = "SPI-GAN's perceptual loss network: a Hugging Face name or a .safetensors file."
_SELF_SUPERVISED_HELP = "Tune the default model on run files, without true images. The default budget is 5 minutes."


def _tune_on_runs(data: list[str], output: Path, patterns: Patterns | None, settings: dict[str, Any]) -> None:
    with require_extra("training"):
        from singlepixel.training.self_supervised import tune_self_supervised

    defaults, accepted = (inspect.signature(function).parameters for function in (train_network, tune_self_supervised))
    given = {name: value for name, value in settings.items() if value != defaults[name].default}
    if unsupported := given.keys() - accepted.keys():
        raise InputError(f"--self-supervised takes no --{min(unsupported).replace('_', '-')}")
    record = tune_self_supervised(data, output, patterns, **given).training[-1]
    gain = f"the gain on held-out readings is {record['holdout_gain_db']:+.1f} dB"
    outcome = gain if record["is_tuned"] else f"{gain}, no significant improvement, so it has the initial weights"
    echo(f"Wrote {output} after {record['steps']} steps: {outcome}.")


def train_network(
    data: Annotated[list[str], Argument(help="Directories of images or videos, .npy stacks, or data set files.")],
    output: Annotated[Path, Option("--output", "-o", help="The model file to write (.onnx).")],
    patterns: Annotated[str | None, Option("--patterns", "-p", help="The patterns to train for.")] = None,
    self_supervised: Annotated[bool, Option("--self-supervised", help=_SELF_SUPERVISED_HELP)] = False,
    network: Annotated[str, Option(help=_NETWORK_HELP)] = "default",
    recipe: Annotated[str, Option(help=_RECIPE_HELP)] = "timed",
    minutes: Annotated[float | None, Option(help="The time budget: 60 for the timed recipe without --steps.")] = None,
    steps: Annotated[int | None, Option(help="A budget in steps, which makes the run reproducible.")] = None,
    batch: Annotated[int | None, Option(help="The batch size per process.")] = None,
    learning_rate: Annotated[float | None, Option(help="Overrides the recipe's learning rate.")] = None,
    init: Annotated[str | None, Option(help="Initial weights: a model file, or a pretrained model's name.")] = None,
    validation: Annotated[Path | None, Option(help="Validation images. Without them the data are split 8:1:1.")] = None,
    most_images: Annotated[int | None, Option(help="The maximum number of images from each source.")] = None,
    noise: Annotated[float, Option(help="The measurement noise's standard deviation, for scenes in [0, 1].")] = 0.0,
    noise_level: Annotated[float, Option(help="Noise as SPI-GAN's paper defines it, 1e-4 to 2e-2.")] = 0.0,
    perceptual: Annotated[str, Option(help=_PERCEPTUAL_HELP)] = "timm/vgg19.tv_in1k",
    skips: Annotated[bool, Option(help="--no-skips is SPI-GAN's ablation.")] = True,
    width: Annotated[int, Option(help="SPI-GAN's channel count. Fewer channels train faster on a CPU.")] = 64,
    seed: int = 0,
    cpu: Annotated[bool, Option("--cpu", help="Train on the CPU even if there is a GPU.")] = False,
) -> None:
    """Train a network on your own images. Repeat the command to resume an interrupted run.

    \b
    Examples:
      singlepixel train photos/ -o model.onnx --minutes 600
      singlepixel train samples/ -p p.npz -o tuned.onnx --minutes 10
      singlepixel train samples/ -p p.npz --recipe error --init tuned.onnx -o judged.onnx --minutes 5
      singlepixel train photos/ --network spi-gan -p p.npz -o gan.onnx
      singlepixel train monday/*.h5 --self-supervised --minutes 5 -o mine.onnx
    """
    settings = {name: value for name, value in locals().items() if name not in ("data", "output", "patterns")}
    validate_output_paths([output], [init, patterns])
    pattern_set = validate_patterns(open_pattern_source(patterns)) if patterns else None
    if settings.pop("self_supervised"):
        _tune_on_runs(data, output, pattern_set, settings)
        return
    with require_extra("training"):
        from singlepixel.training.train import train

    card = train(data, output, pattern_set, **settings)
    record = card.training[-1]
    test_summary = f"; PSNR {record['test_psnr']:.2f} dB on the test split" if "test_psnr" in record else ""
    echo(f"Wrote {output} after {record['steps']} steps{test_summary}.")
