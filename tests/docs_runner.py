"""Run the examples of a manual page, and generate each input file and variable that they assume."""

import re
import shlex
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import wavfile
from skimage import data

import singlepixel as sp
from singlepixel.cli import get_root_command
from singlepixel.io.video import write_video
from singlepixel.pipeline.loading import open_patterns

# These need devices, a browser, a peer, the network or minutes of work, so only their flags or syntax are checked.
PARSE_ONLY = re.compile(
    r"singlepixel (live|train|download)|--preset|screen|--display (?!sim)|spyrit|make_mask|__main__|daq\.|sp\.watch"
)


def load_scene(shape):
    return np.asarray(Image.fromarray(data.camera()).resize(shape[::-1], Image.BICUBIC)) / 255


def write_table(path, columns, header=""):
    np.savetxt(path, np.transpose(columns), delimiter=",", header=header, comments="")


def create_input_file(name, source="p.npz"):
    """Write the file that an example calls `name`, with readings for the patterns in `source`."""
    path = Path(name)
    if path.exists():
        return None
    if name in ("p.npz", "signed.npz", "fourier.npz"):
        coding = "signed" if "signed" in name else "pairs"
        return (sp.fourier(16, 0.2) if "fourier" in name else sp.hadamard(32, 0.2, coding=coding)).save(name)
    if name == "dmd/":
        return sp.export(sp.hadamard(32, 0.2, coding="pairs"), name, "32x32")
    if name in ("photos/", "samples/"):
        path.mkdir()
        return Image.fromarray(data.camera()[::4, ::4]).save(path / "camera.png")
    if name == "demo.png":
        return Image.fromarray(data.camera()).save(name)
    if name == "tuned.onnx":
        return path.write_bytes((Path(sp.__file__).parent / "models/default.onnx").read_bytes())
    if name == "clip.avi":
        write_video("clip.mp4", [np.roll(load_scene((32, 32)), t, 1) for t in range(4)], (4, 32, 32), (0, 1), 25)
        return Path("clip.mp4").rename(name)
    if name == "masks.npy":
        return np.save(name, sp.bernoulli(16, count=205).masks())
    if name == "irf.txt":
        return np.savetxt(name, np.exp(-((np.arange(20) - 7.5) ** 2) / 3))
    if name == "disc.txt":
        return np.savetxt(name, sp.cyclic((31, 33)).masks(0, 1).ravel())
    if name == "spot.npy":
        return np.save(name, np.outer([1, 6, 1], [1, 6, 1]))
    if name == "curve.csv":
        return write_table(name, [np.arange(0, 256, 51), np.linspace(0, 1, 6) ** 1.05], "level,light")
    if name == "pairs.csv":
        return write_table(name, [np.random.default_rng(0).permutation(256)], "hadamard_row")
    if name == "shown.h5":
        return sp.acquire(sp.hadamard(32, 0.2, coding="pairs"), "sim", "none", name, pattern_rate=1e5)
    create_input_file(source)
    patterns = open_patterns(source)[0]
    image = np.ones(patterns.shape) if "empty" in name else load_scene(patterns.shape)
    values = sp.simulate(image, source, 0.05, lag=1 if "late" in name else None)
    path.parent.mkdir(exist_ok=True)
    match name:
        case "run.h5":
            sp.Run(values, patterns).save(name)
        case "scope.csv":
            write_table(name, [values.repeat(10), np.tile([1] * 5 + [0] * 5, len(values))], "volts,sync")
        case "sound.wav":
            wavfile.write(name, 48000, np.pad(values.repeat(12) / values.max(), 200).astype(np.float32))
        case "rgb.csv" | "spectra.csv":
            write_table(name, np.outer([1, 0.8, 0.5], values), "R,G,B")
        case "steps.csv":
            write_table(name, 900 + np.outer(np.cos(1 + 2 * np.pi * np.arange(3) / 3), values))
        case "histograms.npy":
            np.save(name, np.outer(np.exp(-((np.arange(20) - 8.3) ** 2) / 4), values))
        case _ if path.suffix == ".npy":
            np.save(name, values)
        case _:
            write_table(name, [values])
    return None


def run_command(line, run_cli):
    words = shlex.split(line, comments=True)
    words = words[words.index("singlepixel") + 1 :]
    if PARSE_ONLY.search(line) or re.search(r"ONE-PIX|spectraldata|run\.txt", line):
        command = get_root_command().commands[words[0]]
        command.make_context(words[0], words[1:])
        return
    if "fourier.npz" in words:
        Path("run.csv").unlink(missing_ok=True)
    words = [word.replace("*", "first") for word in words] + ["--size", "16"] * (words[0] in ("evaluate", "plan"))
    words += ["--device", "64x64"] * (words[0] == "export")  # these two only save time
    source = words[words.index("-p") + 1] if "-p" in words else "p.npz"
    for previous, word in pairwise(words):
        if previous in ("-o", "--save-run") and Path(word).suffix == ".h5":
            Path(word).unlink(missing_ok=True)
        elif not re.search("^-o$|plot|save|report|error|depth|intensity|lifetime", previous):
            for name in re.findall(r"[\w/]+\.[a-z][a-z\d]+|\w+/$", word):
                create_input_file(name, source)
    run_cli(shlex.join(words))


class ExampleNamespace(dict):
    """The variables of a page; one that no example has defined is generated on first use."""

    def __missing__(self, name):
        if name == "patterns":
            return self.setdefault(name, sp.hadamard(32, 0.2, coding="pairs"))
        patterns = self["patterns"]
        image, shown_masks = load_scene(patterns.shape), self.setdefault("shown_masks", [])
        readings = sp.simulate(image, patterns.sets[0], 0.05)
        return {
            "scene": lambda: image,
            "images": lambda: image[None],
            "frames": lambda: np.stack([load_scene(self.get("schedule", patterns).shape)] * 3),
            "masks": lambda: sp.bernoulli(32, count=205).masks(),
            "readings": lambda: readings,
            "values": lambda: readings,
            "empty_beam": lambda: patterns.sums,
            "noisy_readings": lambda: np.stack([readings] * 3),
            "spectra": lambda: np.outer([1, 0.8, 0.5, 0.3], readings),
            "samples": lambda: readings.repeat(10),
            "monitor": lambda: np.ones(10 * len(readings)),
            "sync": lambda: np.tile([1] * 5 + [0] * 5, len(readings)),
            "run": lambda: sp.Run(readings, patterns),
            "show": lambda: shown_masks.append,
            "read": lambda: lambda: np.sum(shown_masks[-1] * image),
        }[name]()


def run_page(text, run_cli):
    """Run the shell and Python blocks of a Markdown page, and return their count."""
    variables, blocks = ExampleNamespace(), re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    for language, block in blocks:
        if language == "sh":
            for line in block.splitlines():
                if re.search(r"(^|\| +)singlepixel ", line.strip()):
                    run_command(line, run_cli)
            continue
        block = re.sub(r".*\"screen.*\n", "", re.sub(r"(?m)^   (?= *\S)", "", block) if block[0] == " " else block)
        code = compile(block, "the manual", "exec")
        if not PARSE_ONLY.search(block):
            for *names, source in re.findall(r'load_run\("(.+?)", "(.+?)"', block):
                create_input_file(names[0], source)
            for name in re.findall(r'np\.load\w*\("(.+?)"', block):
                create_input_file(name)
            if "lag=1, invert=True" in block:
                variables["readings"] = -np.roll(variables["readings"], 1)
            exec(code, {"np": np, "sp": sp}, variables)
    return len(blocks)
