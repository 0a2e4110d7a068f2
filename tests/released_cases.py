"""Computations whose results at commit ed1dd99 are stored in `released/ed1dd99/`.

This module uses only the public interface, so the same code wrote the expected values and now checks them. Changing a
case invalidates its stored result: add a new case instead.
"""

import io
import json
from functools import partial
from pathlib import Path

import h5py
import numpy as np

import singlepixel as sp

FIXTURE_DIRECTORY = Path(__file__).parent / "released" / "ed1dd99"
NOISE_LEVELS = (0, 0.05)
GENERAL_METHODS = ("best", "fast", "wiener", "tv", "sparse", "pinv", "cgd", "ap", "dgi")
PRETRAINED_MODELS = ("bcs-unet-1", "bcs-unet-4", "spi-gan")
OPTICS = {"blur": {"blur": 0.8}, "gamma": {"gamma": 2.2}}


def create_test_signal(*shape):
    """Return noise-like values in [-1, 1] that depend on no random generator."""
    return np.sin(np.arange(1.0, 1 + np.prod(shape)) ** 1.5).reshape(shape)


def create_scene(shape, shift=0.0):
    """Return a disc and a bar on a ramp, in [0, 1], moved right by `shift` of the width."""
    y, x = (np.indices(shape).T / shape).T
    x = x - shift
    return 0.15 + 0.2 * y + 0.5 * (np.hypot(y - 0.4, x - 0.35) < 0.26) + 0.3 * ((abs(x - 0.8) < 0.11) & (y > 0.3))


PATTERN_FACTORIES = {
    "hadamard": partial(sp.hadamard, 16, 0.3),
    "hadamard-pairs": partial(sp.hadamard, (8, 16), 0.4, coding="pairs", order="cake-cutting"),
    "hadamard-signed-odd": partial(sp.hadamard, (15, 12), 0.4, coding="signed"),
    "hadamard-scrambled": partial(sp.hadamard, 16, 0.5, order="scrambled", seed=3),
    "hadamard-random-odd": partial(sp.hadamard, (12, 10), 0.6, order="random"),
    "hadamard-no-mean": partial(sp.hadamard, 8, order=np.argwhere(np.ones((5, 5)))[1:]),
    "hadamard-full": partial(sp.hadamard, 8, order="natural"),
    "learned": partial(sp.learned, 16, 0.3),
    "learned-odd": partial(sp.learned, (15, 12), 0.4, coding="pairs"),
    "haar": partial(sp.haar, 16, 0.4),
    "haar-signed": partial(sp.haar, (8, 12), 0.4, levels=1, coding="signed"),
    "bernoulli": partial(sp.bernoulli, (12, 16), 0.5, seed=1),
    "bernoulli-oversampled": partial(sp.bernoulli, 8, 1.5, coding="pairs"),
    "fourier": partial(sp.fourier, (15, 16), 0.4),
    "fourier-uneven": partial(sp.fourier, 12, 0.4, steps=[0, 200, 90, 45, 300]),
    "fourier-two-steps": partial(sp.fourier, 12, 0.4, steps=[0, 90]),
    "cyclic": partial(sp.cyclic, (11, 13), 0.5),
    "cyclic-full": partial(sp.cyclic, (11, 13), coding="pairs"),
    "raster": partial(sp.raster, (15, 16), 0.3),
    "block": partial(sp.block, (14, 16), 0.25),
    "block-overlapping": partial(sp.block, 12, 0.125, stride=2),
    "custom": partial(sp.custom, create_test_signal(40, 8, 10).round(1)),
}
SCHEDULE_FACTORIES = {
    "rotating": partial(sp.rotating, 16, 0.25, period=3),
    "schedule": lambda: sp.Schedule([sp.bernoulli(12, count=48), sp.fourier(12, count=24)]),
}
FILE_ONLY_FAMILIES = ("waves", "bits", "external")
"""Pattern files with no public factory: signed sinusoids, bit-packed masks, and a user's class that is undefined."""


def simulate_readings(patterns, scene, noise):
    readings = patterns.forward(scene)
    return readings + noise * create_test_signal(*readings.shape)


def get_model_options(method, model):
    return {"model": model} if method in ("best", "fast") else {}


def reconstruct_still(patterns, method, model):
    """Return one image for each of `NOISE_LEVELS`, with the noise and the offset given."""
    scene, options = create_scene(patterns.shape), get_model_options(method, model)
    return [
        sp.Reconstructor(patterns, method, noise, 0, **options)(simulate_readings(patterns, scene, noise))
        for noise in NOISE_LEVELS
    ]


def reconstruct_video(schedule, method, model):
    """Return the last of four frames of a moving scene, reconstructed with temporal filtering."""
    scenes = np.stack([create_scene(schedule.shape, 0.03 * frame) for frame in range(4)])
    reconstructor = sp.VideoReconstructor(schedule, method, 0.05, 0, **get_model_options(method, model))
    return [reconstructor(readings) for readings in simulate_readings(schedule, scenes, 0.05)][-1]


def reconstruct_with_optics(optics, method, model):
    patterns = sp.fourier(16, 0.4)
    run = sp.Run(sp.simulate(create_scene(patterns.shape), patterns, **optics), patterns, **optics)
    return run.reconstruct(method, 0.05, 0, check=False, **get_model_options(method, model)).image


def reconstruct_pretrained(name):
    patterns, method = sp.load_patterns(name), name.rstrip("-1234")
    if method == "bcs-unet":
        patterns = sp.block(32, masks=patterns.tiles)
    return sp.Reconstructor(patterns, method, 0)(patterns.forward(create_scene(patterns.shape)))


def compute_images(name, method, model):
    """Return the images of case `name`. `model` replaces the default network, or is None for the shipped one."""
    if name in OPTICS:
        return reconstruct_with_optics(OPTICS[name], method, model)
    source = sp.load_patterns(FIXTURE_DIRECTORY / "patterns" / f"{name}.npz")
    return (reconstruct_video if name in SCHEDULE_FACTORIES else reconstruct_still)(source, method, model)


IMAGE_CASES = (*PATTERN_FACTORIES, "waves", *SCHEDULE_FACTORIES, *OPTICS)


def describe_patterns(source):
    """Return the representation and the readings of a test image, which together identify the masks."""
    return {"repr": repr(source), "probe": source.cycle.forward(create_test_signal(*source.shape))}


def describe_playlist(playlist):
    return {name: getattr(playlist, name) for name in ("patterns", "split", "scale", "calibration", "order", "padding")}


def read_hdf5_group(group):
    members = {
        name: read_hdf5_group(item) if isinstance(item, h5py.Group) else item[()] for name, item in group.items()
    }
    return members | {name: json.loads(text) for name, text in group.attrs.items() if isinstance(text, str)}


def describe_run(run, output_directory):
    """Return every field of `run`. Its keywords are read back from a saved copy, so they must also survive saving."""
    run.save(output_directory / "copy.h5")
    with h5py.File(output_directory / "copy.h5") as file:
        saved = read_hdf5_group(file)
    # A flag that is off and a lag of 0 are defaults, which a file need not hold.
    keywords = {
        name: value for name, value in saved["keywords"].items() if value is not False and (name != "lag" or value)
    }
    fields = {
        "values": np.asarray(run.values),
        "patterns": describe_patterns(run.patterns),
        "saved_patterns": dict(np.load(io.BytesIO(saved["patterns"].tobytes()))),
        "playlist": describe_playlist(run.playlist),
        "names": run.names,
        "notes": run.notes,
        "keywords": keywords,
    }
    if "flicker" in keywords:  # the image depends on how disturbances are estimated, which is no part of the format
        return fields
    return fields | {"image": run.reconstruct("pinv", 0, check=False, temporal=False).image}


def describe_export(directory):
    patterns, playlist = sp.load_export(directory)
    values = sp.simulate(create_scene(patterns.shape)[None], directory)
    return {"patterns": describe_patterns(patterns), "playlist": describe_playlist(playlist), "values": values}


EXPORTS = {
    "shuffled": partial(
        sp.export, sp.hadamard(4, count=3, coding="signed"), device="16x8", shuffle=1, calibration=True, format="png"
    ),
    "packed": partial(sp.export, sp.bernoulli(4, count=5), device="16x8", format="packed", invert=True, channels="grb"),
    "dithered": partial(sp.export, sp.fourier(4, count=4), device="24x16", format="alp", region=(2, 0, 16, 16)),
    "schedule": partial(sp.export, sp.rotating(4, count=2, period=2), device="8x8", format="bmp"),
}


def flatten_fields(fields, prefix=""):
    """Return nested fields as arrays with names such as ``run/notes/sample``. Other values become JSON text."""
    arrays = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            arrays |= flatten_fields(value, f"{prefix}{name}/")
        else:
            arrays[prefix + name] = np.asarray(
                value if isinstance(value, np.ndarray | np.generic) else json.dumps(value)
            )
    return arrays
