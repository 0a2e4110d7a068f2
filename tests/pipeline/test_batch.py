"""Batch reconstruction of files."""

import csv
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.inference import modes
from tests.fakes.windows import lock_file

FILES = ["a.csv", "b.csv", "c.csv"]


def test_reconstruct_files_shares_setup_and_continues_after_failure(run_cli, load_test_image, monkeypatch):
    patterns, calls = sp.bernoulli(16, 0.8), []
    patterns.save("p.npz")
    for name in ("a.npy", "c.npy"):
        np.save(name, sp.simulate(load_test_image((16, 16)), patterns, 0.01))
    Path("b.txt").write_text("1\n2\n")
    initialize = modes.TiledModes.__init__
    monkeypatch.setattr(
        modes.TiledModes, "__init__", lambda *arguments: initialize(*arguments) or calls.append(len(arguments[1]))
    )
    assert "1 of 3 files failed: b.txt" in run_cli(
        "reconstruct a.npy b.txt c.npy -p p.npz -o out --format npy", fails=True
    )
    assert compute_psnr(np.stack([np.load("out/a.npy"), np.load("out/c.npy")]), load_test_image((16, 16))).min() > 28
    assert calls.count(len(patterns)) == 1
    assert len(calls) == 2  # the other is for the held-out readings of the expected PSNR
    assert "overwritten" in run_cli("reconstruct a.npy c.npy -p p.npz -o . --format npy", fails=True)


def read_summary(directory="out"):
    with Path(directory, "summary.csv").open(encoding="utf-8-sig", newline="") as stream:
        return {row["file"]: row for row in csv.DictReader(stream)}


@pytest.fixture
def patterns(tmp_path, monkeypatch, load_test_image):
    """The patterns of p.npz, and of the readings a.csv, b.csv and c.csv in the working directory."""
    monkeypatch.chdir(tmp_path)
    patterns = sp.hadamard(16, 0.5, coding="pairs")
    patterns.save("p.npz")
    for seed, name in enumerate(FILES):
        readings = sp.simulate(load_test_image((16, 16)), patterns, 0.1, seed=seed)
        np.savetxt(name, np.c_[np.arange(len(readings)), readings], delimiter=",", header="index,volts", comments="")
    return patterns


def test_reconstruct_command_writes_summary_and_names_each_file(run_cli, patterns):
    readings = sp.read("a.csv", patterns)
    np.savetxt("=spike.txt", readings + 50 * (np.arange(len(readings)) == 100))
    np.savetxt("0012", np.roll(readings, 1))
    assert "1 of 3 files failed" in run_cli("reconstruct a.csv =spike.txt 0012 -p p.npz -o out", fails=True)
    rows = read_summary()
    assert {name: row["status"] for name, row in rows.items()} == {
        "a.csv": "ok",
        "./=spike.txt": "ok",
        "./0012": "failed",
    }
    assert "lag" in rows["./0012"]["findings"]
    assert_allclose(float(rows["a.csv"]["noise"]), 0.1, rtol=0.2)
    assert_allclose(
        float(rows["a.csv"]["expected_psnr"]), sp.Run(readings, patterns).reconstruct().expected_psnr, atol=0.1
    )
    kind = rows["./=spike.txt"]["findings"].split()[0]
    assert f"=spike.txt: {kind}: " in run_cli("reconstruct =spike.txt -p p.npz -o out")


def test_reconstruct_command_skips_existing_and_restores_rows(run_cli, patterns):
    run_cli("reconstruct a.csv b.csv -p p.npz -o .")
    row = read_summary(".")["a.csv"]
    Path("a.png").write_bytes(b"unchanged")
    assert "2 skipped, 1 ok" in run_cli("reconstruct a.csv b.csv c.csv summary.csv -p p.npz -o . --skip-existing")
    assert Path("a.png").read_bytes() == b"unchanged"
    assert read_summary(".")["a.csv"] == row | {"status": "skipped"}


def test_reconstruct_files_streams_long_video(patterns):
    np.save("video.npy", np.tile(sp.read("a.csv", patterns), (70, 1)))
    ((_, output, result),) = sp.reconstruct_files(
        ["video.npy"], patterns, "out", format="npy", method="wiener", check=False
    )
    assert np.load(output).shape == (70, 16, 16)
    assert not result.is_solved
    assert float(read_summary()["video.npy"]["expected_psnr"]) > 15


def test_reconstruct_files_keeps_foreign_summary(patterns):
    Path("summary.csv").write_text("1\n2\n")
    with pytest.raises(sp.InputError, match=r"summary\.csv exists and may contain measured data"):
        sp.reconstruct_files(FILES, patterns, ".")
    assert Path("summary.csv").read_text() == "1\n2\n"


def test_reconstruct_files_accepts_deprecated_signature_and_is_then_lazy(patterns):
    sp.Run(sp.read("a.csv"), patterns).save("run.h5")
    with pytest.deprecated_call(match="paths, patterns, output_directory"):
        iterator = sp.reconstruct_files(FILES, "lazy", "p.npz", method="pinv")
        others = [
            sp.reconstruct_files(["run.h5"], "out", method="pinv"),
            sp.reconstruct_files(["a.csv"], "out", patterns=patterns, method="pinv"),
            sp.reconstruct_files(paths=["b.csv"], folder="out", patterns="p.npz", method="pinv"),
        ]
    assert [output.name for other in others for _, output, _ in other if output.exists()] == [
        "run.png",
        "a.png",
        "b.png",
    ]
    assert not Path("lazy").exists()
    assert next(iterator)[1].exists()
    iterator.close()
    assert [row["status"] for row in read_summary("lazy").values()] == ["ok", "pending", "pending"]
    assert sp.reconstruct_files(FILES[:1], "p.npz", "eager", method="pinv")[0][1] == Path("eager/a.png")


@pytest.mark.parametrize("jobs", [0, 1.5, 1000])
def test_reconstruct_files_rejects_invalid_jobs(patterns, jobs):
    with pytest.raises(sp.InputError, match="jobs="):
        sp.reconstruct_files(FILES, patterns, "out", jobs=jobs)


def test_reconstruct_files_names_file_in_warnings_and_survives_any_exception(patterns):
    class FailingSolver(sp.Solver):
        def __call__(self, readings):
            warnings.warn("overflow", RuntimeWarning, stacklevel=1)
            raise MemoryError("no room")

    with pytest.warns(RuntimeWarning, match=r"^[ab]\.csv: overflow"):
        items = sp.reconstruct_files(FILES[:2], patterns, "out", method=FailingSolver(), check=False)
    assert [str(error) for *_, error in items] == ["MemoryError: no room"] * 2


def assert_equals_serial_results(items, patterns):
    assert [str(path) for path, *_ in items] == [*FILES, "missing.csv"]
    assert isinstance(items[-1][2], sp.InputError)
    for path, output, result in items[:-1]:
        assert_allclose(np.load(output), sp.load_run(path, patterns).reconstruct("wiener").image, atol=1e-5)
        assert_allclose(result.image, np.load(output))
    assert [row["status"] for row in read_summary().values()] == ["ok", "ok", "ok", "failed"]


def test_reconstruct_files_in_worker_processes_forwards_log(patterns, caplog):
    with caplog.at_level("INFO", "singlepixel.io"):
        items = sp.reconstruct_files([*FILES, "missing.csv"], patterns, "out", jobs=2, format="npy", method="wiener")
    assert sum("of b.csv" in message for message in caplog.messages) == 1
    assert_equals_serial_results(items, patterns)


def test_reconstruct_files_on_dask_cluster(patterns):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as client:
        items = sp.reconstruct_files(
            [*FILES, "missing.csv"], patterns, "out", executor=client.get_executor(), format="npy", method="wiener"
        )
    assert_equals_serial_results(items, patterns)


def test_reconstruct_files_does_not_skip_for_output_of_other_file(patterns):
    sp.reconstruct_files(["a.csv"], patterns, "out", method="pinv")
    Path("tuesday").mkdir()
    other = Path("b.csv").rename("tuesday/a.csv")
    ((_, _, error),) = sp.reconstruct_files([other], patterns, "out", skip_existing=True)
    assert "was made from a.csv" in str(error)
    assert sp.reconstruct_files([Path("a.csv").absolute()], patterns, "out", skip_existing=True)[0][2] is None


def test_reconstruct_files_takes_directory_of_masks_as_patterns(run_cli):
    Path("masks").mkdir()
    for index, mask in enumerate((patterns := sp.bernoulli(4, 2)).masks()):
        Image.fromarray(mask > 0).save(f"masks/{index}.png")
    np.savetxt("a.txt", patterns.forward(np.tri(4)))
    sp.reconstruct_files(["a.txt"], "masks", "out", format="npy", method="pinv", noise=0)
    assert_allclose(np.load("out/a.npy"), np.tri(4), atol=1e-4)
    with pytest.raises(sp.InputError, match=r"output directory must be a path.*a\.txt"):
        sp.reconstruct_files(["a.txt"], patterns, "a.txt")


def test_reconstruct_command_writes_new_summary_if_old_one_is_open(run_cli, patterns, monkeypatch):
    run_cli("reconstruct a.csv -p p.npz -o . -m pinv --no-check")
    lock_file("summary.csv", monkeypatch)
    with pytest.warns(UserWarning, match=r"open in another program\. The summary is in summary-\d\.csv"):
        assert "Wrote summary-2.csv: 2 ok" in run_cli("reconstruct b.csv c.csv -p p.npz -o . -m pinv --no-check")
        assert "1 skipped" in run_cli("reconstruct b.csv summary-2.csv -p p.npz -o . --skip-existing")
    assert list(read_summary(".")) == ["a.csv"]
    assert Path("summary-2.csv").read_text("utf-8").count(",ok,") == 2
