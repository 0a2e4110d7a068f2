"""`singlepixel demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from singlepixel.atomic_write import write_bytes
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.io.figures import encode_montage_png
from singlepixel.io.images import resize_image, validate_output_suffix
from singlepixel.patterns.dense import bernoulli
from singlepixel.patterns.hadamard import hadamard
from singlepixel.pipeline.api import reconstruct
from singlepixel.pipeline.simulation import simulate
from singlepixel.simulation.scenes import render_character

_SIDE = 64


def run_demo(output: Annotated[Path, Option("--output", "-o", help="The PNG to write.")] = Path("demo.png")) -> None:
    """Simulate a camera and compare reconstruction methods. Needs no input files.

    \b
    Example:
      singlepixel demo -o demo.png
    """
    from skimage.data import camera

    validate_output_suffix(output, (".png",))
    photograph, letter = resize_image(camera(), (_SIDE, _SIDE)), render_character("R", _SIDE)
    trials = (
        ("Hadamard 15%", photograph, hadamard(_SIDE, 0.15), 0.0),
        ("Random 10%, noisy", letter, bernoulli(_SIDE, 0.1), 2.0),
    )
    rows = []
    for title, scene, patterns, noise in trials:
        readings = simulate(scene, patterns, noise)
        results = {method: reconstruct(readings, patterns, method) for method in ("pinv", "tv", "fast", "best")}
        panels = [(f"{method} {compute_psnr(image, scene):.1f} dB", image) for method, image in results.items()]
        rows.append([(f"Scene: {title}", scene), *panels])
        echo(f"{title}: {', '.join(caption for caption, _ in panels)}")
    write_bytes(output, encode_montage_png(rows))
    echo(f"Wrote {output}")
