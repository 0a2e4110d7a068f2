"""Print the quality tables: mean PSNR in dB.

    python benchmarks/quality.py DATA [TABLE ...] [--plot quality.png]

DATA contains test/stl10, test/set11, test/unseen64 and mnist; docs/benchmarks.md says where they come from.
The table `peers` needs spyrit 3.1.1 and deepinv 0.5.0, and is skipped without them.
"""

import argparse
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from plots import plot_quality

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.io.datasets import load_images
from singlepixel.io.images import resize_image
from singlepixel.simulation.scenes import SCENE_GENERATORS, generate_lab_scene

RATES = (0.05, 0.1, 0.2, 0.3)
MAX_PSNR = 40


def load_photos(directory, side, max_count=None):
    return np.stack([resize_image(image, (side, side)) for image in load_images(directory, max_count)])


def compute_mean_psnr(images, patterns, method="best", noise=0.0, is_noise_known=True, max_psnr=np.inf):
    """Return the mean PSNR of `method` on simulated readings of `images`, with each PSNR clipped to `max_psnr`."""
    readings = sp.simulate(images, patterns, noise)
    results = sp.reconstruct(readings, patterns, method, noise if is_noise_known else "auto")
    return np.minimum(compute_psnr(results, images), max_psnr).mean()


def print_table(title, columns, rows):
    """Print `rows`, a mapping from labels to values, as a Markdown table, and return it."""
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, values in rows.items():
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in values)} |", flush=True)
    return rows


def score_methods(images, sets, methods):
    return {f"`{method}`": [compute_mean_psnr(images, patterns, method) for patterns in sets] for method in methods}


def format_rates(rates):
    return [f"{100 * rate:g}%" for rate in rates]


def print_hadamard_table(data):
    images = load_photos(data / "test/stl10", 64)
    sets = [sp.hadamard(64, rate) for rate in RATES]
    rows = score_methods(images, sets, ("pinv", "wiener", "tv", "fast", "best"))
    rows["`best`, default settings"] = [compute_mean_psnr(images, patterns, is_noise_known=False) for patterns in sets]
    rows["`fast`, default settings"] = [
        compute_mean_psnr(images, patterns, "fast", is_noise_known=False) for patterns in sets
    ]
    rows["`tv`, `xy` order"] = [compute_mean_psnr(images, sp.hadamard(64, rate, order="xy"), "tv") for rate in RATES]
    return print_table("Hadamard, 64x64", format_rates(RATES), rows)


def print_peers_table(data):
    from peers import prepare_deepinv_tv, prepare_spyrit_completion

    images = load_photos(data / "test/stl10", 64)

    def score_peer(prepare_solver, *settings):
        return [compute_psnr(prepare_solver(images, rate, *settings)().numpy()[:, 0], images).mean() for rate in RATES]

    best_tv = np.max([score_peer(prepare_deepinv_tv, weight) for weight in (0.005, 0.01)], axis=0)
    rows = {"deepinv TV": best_tv, "spyrit completion": score_peer(prepare_spyrit_completion)}
    return print_table("Peers, 64x64", format_rates(RATES), rows)


def print_learned_table(data):
    images = load_photos(data / "test/stl10", 64)
    rows = score_methods(images, [sp.learned(64, rate) for rate in RATES], ("fast", "best"))
    for side, noise in ((64, 0), (96, 0), (64, 0.5), (64, 2)):
        images = load_photos(data / "test/stl10", side)
        rows[f"`best`, gain over Hadamard, {side}x{side}, noise {noise}"] = [
            compute_mean_psnr(images, sp.learned(side, rate), noise=noise)
            - compute_mean_psnr(images, sp.hadamard(side, rate), noise=noise)
            for rate in RATES
        ]
    return print_table("Learned, 64x64", format_rates(RATES), rows)


def print_random_table(data):
    sets = [sp.bernoulli(64, rate) for rate in RATES]
    rows = score_methods(load_photos(data / "test/stl10", 64), sets, ("wiener", "tv", "fast", "best"))
    print_table("Random 0/1, 64x64", format_rates(RATES), rows)


def print_block_table(data):
    images, rates = load_photos(data / "test/stl10", 96), [count / 16 for count in (1, 2, 3, 4)]
    rows = score_methods(images, [sp.block(96, rate, masks=sp.BCS_UNET_MASKS) for rate in rates], ("wiener", "best"))
    rows["`best`, our default masks"] = [compute_mean_psnr(images, sp.block(96, rate)) for rate in rates]
    print_table("BCS-UNet's masks, 96x96", format_rates(rates), rows)


def print_set11_table(data):
    images, rates = [resize_image(image, None) for image in load_images(data / "test/set11")], (0.1, 0.25)
    rows = {
        f"`best`, {family.__name__}": [
            np.mean([compute_mean_psnr(image, family(image.shape, rate)) for image in images]) for rate in rates
        ]
        for family in (sp.hadamard, sp.learned)
    }
    print_table("Set11", format_rates(rates), rows)


def print_noise_table(data):
    images, levels = load_photos(data / "test/stl10", 64), (1e-4, 1e-3, 3e-3, 8e-3, 2e-2)
    masks = sp.bernoulli(64, 0.25).masks().reshape(-1, 64 * 64).astype(float)
    patterns = sp.custom(np.linalg.qr(masks.T)[0].T.reshape(-1, 64, 64))
    rows = {
        name: [
            compute_mean_psnr(images, patterns, noise=16.06 * level, is_noise_known=is_noise_known) for level in levels
        ]
        for name, is_noise_known in (("`best`, told the noise", True), ('`best`, `noise="auto"`', False))
    }
    print_table("Noise level", [f"{level:g}" for level in levels], rows)


def print_scenes_table(data):
    """Each value is a mean over four sets of patterns and three levels of noise."""
    rng = np.random.default_rng(2027)
    kinds = {"unseen photos": load_photos(data / "test/unseen64", 64)[::16]}
    kinds["digits"] = load_photos(data / "mnist", 64, 16)
    kinds |= {kind: np.stack([generate_lab_scene(kind, 64, rng) for _ in range(16)]) for kind in SCENE_GENERATORS}
    sets = (sp.hadamard(64, 0.1), sp.hadamard(64, 0.3), sp.hadamard(64, 1), sp.bernoulli(64, 0.2))
    columns = {"`wiener`": ("wiener", True), "`tv`": ("tv", True), "`best`": ("best", True), "auto": ("best", False)}
    rows = {
        kind: [
            np.mean(
                [
                    compute_mean_psnr(images, p, method, sigma, is_noise_known, MAX_PSNR)
                    for p in sets
                    for sigma in (0, 0.5, 2)
                ]
            )
            for method, is_noise_known in columns.values()
        ]
        for kind, images in kinds.items()
    }
    print_table("Other scenes", list(columns), rows)


TABLES = {
    "hadamard": print_hadamard_table,
    "peers": print_peers_table,
    "learned": print_learned_table,
    "random": print_random_table,
    "block": print_block_table,
    "set11": print_set11_table,
    "noise": print_noise_table,
    "scenes": print_scenes_table,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", help=", ".join(TABLES))
    parser.add_argument("--plot", type=Path, help="needs the tables hadamard, peers and learned")
    arguments = parser.parse_args()
    has_peers = find_spec("spyrit") and find_spec("deepinv")
    names = arguments.tables or [name for name in TABLES if name != "peers" or has_peers]
    if arguments.plot and not {"hadamard", "peers", "learned"} <= set(names):
        parser.error("--plot needs the tables hadamard, peers and learned, and so spyrit and deepinv")
    rows = {name: TABLES[name](arguments.data) for name in names}
    if arguments.plot:
        project_rows = {f"{m}, {f}": rows[f][m] for m in ("`best`", "`fast`") for f in ("learned", "hadamard")}
        plot_quality(arguments.plot, RATES, project_rows, rows["peers"])
