import gc
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers
from PIL import Image
from skimage import data

from singlepixel.cli import main

# torch and its exporter create millions of long-lived objects, which frequent collections would scan repeatedly.
gc.set_threshold(100_000)

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
# Hypothesis also samples constants from the loaded modules, which would make its examples depend on other tests.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def load_test_image():
    """A function that returns the scikit-image photograph `name` as a greyscale image in [0, 1], resized to `shape`."""

    def load_image(shape=(32, 32), name="camera"):
        image = Image.fromarray(getattr(data, name)()).convert("L")
        return np.asarray(image.resize(shape[::-1], Image.BICUBIC)) / 255

    return load_image


@pytest.fixture(scope="session")
def reference_data_directory():
    """The reference data next to the checkout. Tests that use it are skipped if it is absent."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("no reference data")
    return directory


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """A function that runs a command line such as "demo -o x.png" in a temporary directory and returns its output.

    With ``fails=True``, it asserts that the command fails and returns the error message.
    """
    monkeypatch.chdir(tmp_path)

    def run_command(line, fails=False):
        monkeypatch.setattr(sys, "argv", ["singlepixel", *shlex.split(line)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        captured = capsys.readouterr()
        assert bool(exit_info.value.code) == fails, exit_info.value.code
        return str(exit_info.value.code) if fails else captured.out + captured.err

    return run_command
