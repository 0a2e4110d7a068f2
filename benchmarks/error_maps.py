"""Print the calibration of the error maps against the true errors, and the seams that block patterns leave.

    python benchmarks/error_maps.py PHOTOS [TABLE ...] [--real REAL] [--most 20] [--model m.onnx] [--picture error.png]

PHOTOS is a directory of photos that the model has not seen. The table `real` needs REAL, the labs' data sets.
"""

import argparse
import time
from itertools import product
from pathlib import Path

import numpy as np
from held_out import iter_real_datasets
from PIL import Image, ImageDraw, ImageFont
from quality import load_photos, print_table
from scipy.ndimage import shift
from skimage import data

import singlepixel as sp
from singlepixel.atomic_write import write_bytes
from singlepixel.io.figures import create_figure, encode_figure_png
from singlepixel.io.images import resize_image
from singlepixel.patterns.families import FAMILIES
from singlepixel.patterns.orders import ORDERS

METHODS = ("best", "fast")
Z_SCORE_90 = 1.645
SETS = {
    "Hadamard 10%": (lambda: sp.hadamard(64, 0.1), (0, 2)),
    "Hadamard 30%": (lambda: sp.hadamard(64, 0.3), (0, 2)),
    "Random 10%": (lambda: sp.bernoulli(64, 0.1), (0, 2)),
    "Random 30%": (lambda: sp.bernoulli(64, 0.3), (0, 2)),
}
OTHER_SETS = {
    "Hadamard 100%": (lambda: sp.hadamard(64), (1,)),
    "Hadamard 3%, 128x128": (lambda: sp.hadamard(128, 0.03), (0,)),
    "Hadamard 25%, 32x32": (lambda: sp.hadamard(32, 0.25), (0,)),
    "Scrambled 20%, 128x128": (lambda: sp.hadamard(128, 0.2, order="scrambled"), (0,)),
    "Learned 20%": (lambda: sp.learned(64, 0.2), (0,)),
    "Fourier 20%": (lambda: sp.fourier(64, 0.2), (0.5,)),
    "Haar 25%": (lambda: sp.haar(64, 0.25), (0,)),
    "Blocks of 4, 25%": (lambda: sp.block(64, 0.25), (0.05,)),
    "Random blocks of 11, 10%": (lambda: create_random_blocks(64, 11, 0.1), (0,)),
}


def create_random_blocks(side, block, rate):
    return sp.block(side, masks=np.random.default_rng(block).random((round(rate * block**2), block, block)) < 0.5)


def compute_rms(images):
    return np.sqrt(np.mean(images**2, axis=(-2, -1)))


def compute_errors(scenes, patterns, method, noise, model=None):
    """Return the absolute errors and the predicted error maps, with default settings."""
    reconstructor = sp.Reconstructor(patterns, method, model=model if method in METHODS else None)
    batches = np.array_split(sp.simulate(scenes, patterns, noise), -(-scenes.size // 2**16))
    pairs = [(reconstructor(batch), sp.error_map(reconstructor, batch)) for batch in batches]
    outputs, predicted = map(np.concat, zip(*pairs, strict=True))
    return np.abs(outputs - scenes), predicted


def print_calibration_table(title, sets, methods, options):
    """Print the coverage of the 90% intervals, their relative width, and the error of the predicted PSNR.

    The width is relative to a constant interval with equal coverage: one for all images, or one for each.
    """
    rows = {}
    for name, (create_patterns, noises) in sets.items():
        patterns = create_patterns()
        scenes = load_photos(options.photos, patterns.shape[0], options.most)
        for noise in noises:
            row = rows[f"{name}, noise {noise}"] = []
            for method in methods:
                actual, predicted = compute_errors(scenes, patterns, method, noise, options.model)
                is_covered = actual <= Z_SCORE_90 * predicted
                per_image = np.mean(list(map(np.quantile, actual, is_covered.mean(axis=(1, 2)))))
                widths = Z_SCORE_90 * predicted.mean() / np.array([np.quantile(actual, is_covered.mean()), per_image])
                psnr_error = sp.expected_psnr(predicted, scenes, peak=1) + 20 * np.log10(compute_rms(actual))
                row += [100 * is_covered.mean(), *widths, np.abs(psnr_error).mean()]
    parts = ("inside, %", "width", "width in a picture", "miss, dB")
    print_table(title, [f"`{method}`: {part}" for method in methods for part in parts], rows)


def summarize_calibration(actual, predicted):
    """Return the coverage in percent, the pooled and the median stated-to-true RMS ratio, and the relative width."""
    coverage = np.mean(np.abs(actual) <= Z_SCORE_90 * predicted)
    pooled_ratio = np.sqrt(np.mean(predicted**2) / np.mean(actual**2))
    width = Z_SCORE_90 * predicted.mean() / np.quantile(np.abs(actual), coverage)
    return [100 * coverage, pooled_ratio, np.median(compute_rms(predicted) / compute_rms(actual)), width]


def print_result_table(title, cases, options):
    """Print the calibration of `Result.error` under default settings. `cases` yields a name and (truth, run) pairs."""
    rows = {}
    for name, pairs in cases:
        results = [(truth, run.reconstruct(model=options.model)) for truth, run in pairs]
        actual = np.stack([result.image - truth for truth, result in results])
        rows[name] = summarize_calibration(actual, np.stack([result.error for _, result in results]))
    print_table(title, ["inside, %", "stated / true", "its median", "width"], rows)


def iter_order_cases(options):
    """Yield every Hadamard order and every other family at 25%, and the orders with coarse gaps at other rates."""
    sets = {f"Hadamard, {order}": sp.hadamard(options.side, 0.25, order=order) for order in ORDERS}
    for order, rate in product(("natural", "sequency", "random"), (0.1, 0.6)):
        sets[f"Hadamard, {order}, {rate:.0%}"] = sp.hadamard(options.side, rate, order=order, seed=1)
    sets |= {name: FAMILIES[name](options.side, 0.25) for name in FAMILIES if name not in ("hadamard", "rotating")}
    scenes = load_photos(options.photos, options.side, options.most)
    for name, patterns in sets.items():
        noise = 3e-4 * patterns.forward(scenes).mean()
        yield name, [(scenes, sp.Run(sp.simulate(scenes, patterns, noise), patterns))]


def iter_video_cases(options):
    """Yield eight-frame pans across each photo under a rotating schedule, at several speeds in pixels per frame."""
    schedule, photos = sp.rotating(options.side, 0.1), load_photos(options.photos, options.side + 16, options.most)
    for speed in (0, 0.5, 2):
        pans = ([shift(photo, (0, -speed * t), mode="mirror")[8:-8, :-16] for t in range(8)] for photo in photos)
        clips = list(map(np.stack, pans))
        yield f"{speed} pixels a frame", [(clip, sp.Run(sp.simulate(clip, schedule, 0.2), schedule)) for clip in clips]


def print_gratings_table(options):
    """Print how often the maps detect the error on oblique gratings of 0.7 to 1.6 radians per pixel."""
    rng, (y, x) = np.random.default_rng(0), np.indices((64, 64))
    frequency, angle, phase = rng.uniform((0.7, 0.25, 0), (1.6, np.pi / 2 - 0.25, 7), (48, 3)).T[..., None, None]
    angle = angle * rng.choice([-1, 1], angle.shape)
    scenes = 0.5 + 0.4 * np.cos(frequency * (y * np.cos(angle) + x * np.sin(angle)) + phase)
    rows = {}
    for family in (sp.hadamard, sp.bernoulli, sp.fourier):
        pairs = [compute_errors(scenes, family(64, 0.1), method, 0, options.model) for method in METHODS]
        rows[family.__name__] = [
            100 * np.mean(compute_rms(predicted) > compute_rms(actual) / 3) for actual, predicted in pairs
        ]
    print_table("Gratings at 10%: stated error above a third of the true one, %", METHODS, rows)


def print_cost_table(options):
    """Print the time for a reconstruction and its error map, relative to the reconstruction alone."""
    rows = {}
    for side in (64, 256):
        patterns = sp.hadamard(side, 0.1)
        frames, row = patterns.forward(load_photos(options.photos, side, 9)), []
        for method in METHODS:
            reconstructor, times = sp.Reconstructor(patterns, method, model=options.model), []
            for readings in frames:
                start = time.process_time()
                reconstructor(readings)
                midpoint = time.process_time()
                sp.error_map(reconstructor, readings)
                times.append((time.process_time() - start) / (midpoint - start))
            row.append(np.median(times))
        rows[f"{side}x{side}"] = row
    print_table("Cost, in pictures", METHODS, rows)


def print_real_table(options):
    """Print the predicted error of each real run's coarsest quarter, relative to its difference from the full run."""
    rows = {}
    for name, side, indices, readings in list(iter_real_datasets(options.real))[:2]:
        is_kept = np.isin(indices @ (32, 1), sp.hadamard(32, 0.25).indices @ (32, 1))
        full, truncated = (sp.hadamard(side, order=order, coding="signed") for order in (indices, indices[is_kept]))
        rows[name] = []
        for method in METHODS:
            reconstructor = sp.Reconstructor(truncated, method, model=options.model)
            difference = reconstructor(readings[is_kept]) - sp.Reconstructor(full, method)(readings)
            rows[name].append(compute_rms(sp.error_map(reconstructor, readings[is_kept])) / compute_rms(difference))
    print_table("Stated error over the difference from the full run", METHODS, rows)


def print_seams_table(options):
    """Print the rms error on the rows and columns adjacent to block borders, relative to that in the interior."""
    scenes, indices, rows = load_photos(options.photos, 96, options.most), np.arange(1, 95), {}
    for block in (5, 6, 7, 8, 10, 12, 15, 20, 24, 32, 33):
        patterns, is_edge = create_random_blocks(96, block, 0.1), np.isin(indices % block, (0, block - 1))
        is_border, row = is_edge[:, None] | is_edge, []
        for method in (*METHODS, "wiener"):
            squared = (sp.Reconstructor(patterns, method, 0)(patterns.forward(scenes)).clip(0, 1) - scenes) ** 2
            inner = squared[:, 1:-1, 1:-1]
            ratio = np.sqrt(inner[:, is_border].mean() / inner[:, ~is_border].mean())
            row += [ratio, -10 * np.log10(squared.mean(axis=(1, 2))).mean()]
        rows[str(block)] = row
    columns = [f"`{method}`{part}" for method in (*METHODS, "wiener") for part in (": ratio", ": dB")]
    print_table("Side of random blocks at 10%", columns, rows)


def plot_error_maps(path, model):
    """Plot a photo and small text at 10% sampling, each with its predicted and its true error."""
    text_image = Image.new("L", (64, 64))
    ImageDraw.Draw(text_image).text((32, 16), "5638", 255, ImageFont.load_default(24), "mm")
    ImageDraw.Draw(text_image).text((32, 46), "5638", 255, ImageFont.load_default(12), "mm")
    scenes = np.stack([resize_image(data.camera(), (64, 64)), np.asarray(text_image) / 255])
    reconstructor = sp.Reconstructor(sp.hadamard(64, 0.1), model=model)
    readings = reconstructor.patterns.forward(scenes)
    outputs, predicted = reconstructor(readings), sp.error_map(reconstructor, readings)
    columns = {
        "Scene": scenes,
        "Picture, from 10%": outputs,
        "Error map": predicted,
        "True error": abs(outputs - scenes),
    }
    figure = create_figure(7, 3.4)
    for row, panels in enumerate(figure.subplots(2, 4)):
        for axes, (title, images) in zip(panels, columns.items(), strict=True):
            is_image = images is scenes or images is outputs
            colormap, vmax = ("gray", 1) if is_image else ("magma", 1.5 * predicted[row].max())
            artist = axes.imshow(images[row], colormap, vmin=0, vmax=vmax, interpolation="nearest")
            axes.set(xticks=[], yticks=[], title="" if row else title)
        figure.colorbar(artist, ax=axes)
    write_bytes(path, encode_figure_png(figure))


TABLES = {
    "photos": lambda options: print_calibration_table("64x64", SETS, METHODS, options),
    "families": lambda options: print_calibration_table("Other patterns", OTHER_SETS, METHODS, options),
    "methods": lambda options: print_calibration_table("Other methods", SETS, ("wiener", "tv", "pinv"), options),
    "orders": lambda options: print_result_table("Patterns", iter_order_cases(options), options),
    "video": lambda options: print_result_table("Video", iter_video_cases(options), options),
    "gratings": print_gratings_table,
    "cost": print_cost_table,
    "real": print_real_table,
    "seams": print_seams_table,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("tables", nargs="*", help=", ".join(TABLES))
    parser.add_argument("--real", type=Path)
    parser.add_argument("--most", type=int, help="use only so many photos")
    parser.add_argument("--side", type=int, default=64, help="the image size of the tables `orders` and `video`")
    parser.add_argument("--model", help="a model file in place of the shipped one")
    parser.add_argument("--picture", help="draw the figure of docs/error-maps.md")
    arguments = parser.parse_args()
    if arguments.picture:
        plot_error_maps(arguments.picture, arguments.model)
    for name in arguments.tables or [name for name in TABLES if name != "real" or arguments.real]:
        TABLES[name](arguments)
