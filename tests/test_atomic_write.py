"""A failed write leaves existing files unchanged."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import singlepixel as sp
from singlepixel.atomic_write import begin_write_transaction, raise_exit_on_signals, validate_output_paths, write_bytes
from singlepixel.io.readings_output import READINGS_SUFFIXES

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs links, signals or limits of POSIX")


def read_directory_tree(directory="."):
    return {str(path): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@requires_posix
@pytest.mark.parametrize("output", ["y.npy", "./y.npy", "new/../y.npy", "soft.npy", "hard.npy", "masks/0.png"])
def test_validate_output_paths_rejects_input_aliases(output, run_cli):
    for name in ("y.npy", "masks/0.png"):
        write_bytes(name, b"mine")
    Path("soft.npy").symlink_to("y.npy")
    Path("hard.npy").hardlink_to("y.npy")
    with pytest.raises(sp.InputError, match="is an input"):
        validate_output_paths([None, output], ["best", None, "y.npy", "masks"])
    validate_output_paths(["x.npy", "masks/new.npy"], ["y.npy", "masks"])
    with pytest.raises(sp.InputError, match="same name"):
        validate_output_paths(["x.npy", "new/../X.npy"])


@pytest.mark.parametrize("locked", ["a", "b", "c"])
def test_begin_write_transaction_rolls_back(locked, run_cli, monkeypatch):
    def write_all():
        with begin_write_transaction():
            for name in "abc":
                write_bytes(name, b"new")

    def replace_unless_locked(path, target):
        if target.name == locked and path.read_bytes() == b"new":
            raise PermissionError(13, "it is open in another program")
        os.replace(path, target)  # noqa: PTH105

    write_bytes("a", b"old")
    write_bytes("c", b"old")
    with monkeypatch.context() as windows:
        windows.setattr(Path, "replace", replace_unless_locked)
        with pytest.raises(sp.InputError, match="open in another program"):
            write_all()
    assert read_directory_tree() == {"a": b"old", "c": b"old"}
    write_all()
    assert read_directory_tree() == dict.fromkeys("abc", b"new")


@requires_posix
def test_raise_exit_on_signals_removes_temporary_files(run_cli):
    with pytest.raises(SystemExit, match="143"), raise_exit_on_signals(), begin_write_transaction():
        write_bytes("a", b"new")
        signal.raise_signal(signal.SIGTERM)
    assert not read_directory_tree()


def test_evaluate_overwrites_only_reports(run_cli, load_test_image):
    np.save("images.npy", load_test_image((16, 16))[None])
    Path("y.csv").write_text("1\n2\n")
    command = "evaluate images.npy --size 16 --methods pinv --rates 0.5 -o"
    assert "y.csv is not an earlier report" in run_cli(f"{command} y", fails=True)
    assert Path("y.csv").read_text() == "1\n2\n"
    for _ in range(2):
        assert "Wrote" in run_cli(f"{command} z")


def test_export_into_working_directory(run_cli):
    before = Path().stat()
    sp.export(sp.hadamard(4, count=2), ".", "8x8")
    assert os.path.samestat(before, Path.cwd().stat())
    assert len(list(Path().glob("frame_*"))) == 2
    assert not list(Path().glob(".*"))


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's list of mapped files")
def test_load_checkpoint_releases_file_mapping(tmp_path):
    torch = pytest.importorskip("torch")
    from singlepixel.training.checkpoint import TrainingState, load_checkpoint, save_checkpoint

    task, path = torch.nn.Linear(2, 2), tmp_path / "checkpoint.safetensors"
    task.optimizers = [torch.optim.Adam(task.parameters())]
    task(torch.ones(2)).sum().backward()
    task.optimizers[0].step()
    save_checkpoint(path, task, TrainingState(step=1), {"weight": task.weight.detach().clone()}, {})
    state, best = load_checkpoint(path, task, {})
    assert str(path) not in Path("/proc/self/maps").read_text()
    assert state.step == 1
    assert torch.equal(best["weight"], task.weight)


@pytest.fixture
def input_files(run_cli, load_test_image):
    patterns, scene = sp.hadamard(16, 0.5), load_test_image((16, 16))
    patterns.save("p.npz")
    np.save("scene.npy", scene)
    np.save("y.npy", patterns.forward(scene))
    np.save("frames.npy", patterns.forward(np.stack([scene, scene.T, scene])))


_PINV_OPTIONS = "-p p.npz -m pinv --no-check"
WRITING_COMMANDS = [
    *(f"simulate scene.npy -p p.npz -o out{suffix}" for suffix in READINGS_SUFFIXES),
    *(
        f"reconstruct y.npy {_PINV_OPTIONS} -o out{suffix} --save-readings out.txt"
        for suffix in (".npy", ".tiff", ".png")
    ),
    *(f"reconstruct frames.npy {_PINV_OPTIONS} --video -o out{suffix}" for suffix in (".npy", ".tiff", ".mp4", ".gif")),
    f"reconstruct y.npy {_PINV_OPTIONS} -o out.png --save-run out.h5",
    *(
        f"reconstruct frames.npy {_PINV_OPTIONS} --channels -o out{suffix}"
        for suffix in (".hdr", ".mat", ".h5", ".tiff")
    ),
    "diagnose y.npy -p p.npz --plot out.png",
    "patterns bernoulli --size 16 -o out.npz",
    "evaluate scene.npy --size 16 --methods pinv --rates 0.5 -o out.html",
    *(f"export few.npz --device 128x96 --format {kind} -o out" for kind in ("bmp", "png", "packed", "alp")),
]


@requires_posix
@pytest.mark.parametrize("command", WRITING_COMMANDS)
def test_command_on_full_disk_preserves_files(command, run_cli, input_files):
    import resource

    sp.hadamard(8, count=2).save("few.npz")
    inputs = read_directory_tree()
    run_cli(command)
    max_size = max(len(content) for name, content in read_directory_tree().items() if name not in inputs)
    shutil.rmtree("out", ignore_errors=True)
    before, original_limits = read_directory_tree(), resource.getrlimit(resource.RLIMIT_FSIZE)
    # Times in a report, and so its length, vary a little.
    for limit in (0, 100, max_size // 2, max_size - (2000 if "evaluate" in command else 5)):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, original_limits[1]))
        try:
            message = run_cli(command, fails=True)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
        assert "cannot write" in message
        assert read_directory_tree() == before
        assert not list(Path().glob(".*"))


def test_command_failure_preserves_files(run_cli, input_files):
    Path("kept.txt").write_text("mine")
    before = read_directory_tree()
    assert "is an input" in run_cli(f"reconstruct y.npy {_PINV_OPTIONS} -o new/../y.npy", fails=True)
    assert "at most 100" in run_cli(
        f"reconstruct frames.npy {_PINV_OPTIONS} -o x.gif --fps 200 --save-readings kept.txt --overwrite", fails=True
    )
    assert "too few" in run_cli("reconstruct y.npy -p p.npz --trace --period 2000 -o x.png", fails=True)
    for name in ("x" * 250, "x" * 300):  # the first fits, but its .json does not
        assert "too long" in run_cli(f"reconstruct y.npy {_PINV_OPTIONS} -o {name}.png", fails=True)
    assert run_cli(f"reconstruct y.npy -p {'x' * 300}.npz -o x.png", fails=True).startswith("Error")
    assert read_directory_tree() == before
