"""The real screen and serial drivers: a virtual X screen, and a board that measures its frame buffer."""

import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import singlepixel as sp

pytestmark = pytest.mark.skipif(not shutil.which("Xvfb"), reason="needs Xvfb")


@pytest.fixture
def launch_program():
    """`launch_program(command)` starts a program, returns its first line, and terminates it after the test."""
    with ExitStack() as programs:

        def start_process(*command):
            program = programs.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            programs.callback(program.terminate)
            return program.stdout.readline().decode().strip()

        yield start_process


@pytest.fixture
def x_screen(launch_program, tmp_path, monkeypatch):
    pytest.importorskip("pygame")
    display_index = launch_program(
        "Xvfb", "-displayfd", "1", "-screen", "0", "160x120x24", "-fbdir", tmp_path, "-nolisten", "tcp"
    )
    monkeypatch.setenv("DISPLAY", f":{display_index}")
    monkeypatch.setenv("SDL_VIDEODRIVER", "x11")
    return tmp_path / "Xvfb_screen0"


def test_acquire_screen_and_delayed_board_without_timing_options(x_screen, launch_program, load_test_image, run_cli):
    np.save("scene.npy", scene := load_test_image((6, 6)))
    port = launch_program(sys.executable, Path(__file__).parents[1] / "fakes" / "board.py", x_screen, "scene.npy")
    run_cli("patterns fourier --size 6 --rate 1 --steps 3 -o p.npz")
    run_cli(f"acquire -p p.npz --display screen --detector serial:{port} -o run.h5")
    run_cli("reconstruct run.h5 -o image.npy")
    run = sp.load_run("run.h5")
    assert run.notes["delay"] > 0.07 and run.keywords["dark"] == pytest.approx(40, abs=0.5)
    assert run.keywords["gamma"] == pytest.approx(2.2, abs=0.05)
    assert np.corrcoef(np.load("image.npy").ravel(), scene.ravel())[0, 1] > 0.98


def test_acquire_screen_escape_key_and_unknown_screen(x_screen):
    import pygame

    def press_escape(done, total):
        if done == 10:
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_ESCAPE))

    with pytest.raises(KeyboardInterrupt) as raised:
        sp.acquire(sp.hadamard(8), "screen:0", "sim", progress=press_escape)
    assert len(raised.value.run.values) == 10 and not pygame.display.get_init()
    with pytest.raises(sp.InputError, match=r"only screen:0 \(160x120\)"):
        sp.acquire(sp.hadamard(8), "screen:1", "sim")


def test_acquire_screen_then_train_in_one_process(x_screen, monkeypatch):
    monkeypatch.delenv("SDL_FRAMEBUFFER_ACCELERATION", raising=False)
    program = (
        "import singlepixel as sp; sp.acquire(sp.hadamard(2), 'screen:0', 'sim');"
        "import torch; torch.optim.Adam(torch.nn.Linear(2, 2).parameters())"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
