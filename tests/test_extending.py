"""A pattern family and a solver that are defined outside the package."""

import csv
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.patterns.families import FAMILIES
from singlepixel.patterns.serialization import PATTERN_CLASSES
from singlepixel.solvers.registry import SOLVERS


class WedgePatterns(sp.Patterns):
    """Half-planes of +1 and -1, at random angles and offsets."""

    family = "wedges"

    def __init__(self, shape, count, seed=0):
        super().__init__(shape, count)
        angle, shift = np.random.default_rng(seed).uniform((0, -0.4), (np.pi, 0.4), (count, 2)).T[..., None]
        y, x = (np.indices(self.shape).reshape(2, -1).T / self.shape - 0.5).T
        self._matrix = np.sign(np.cos(angle) * y + np.sin(angle) * x - shift)

    def measure(self, images):
        return images.reshape(len(images), -1) @ self._matrix.T

    def backproject(self, readings):
        return (readings @ self._matrix).reshape(-1, *self.shape)

    def fields(self):
        return {"shape": self.shape, "count": len(self)}


@dataclass
class RidgeSolver(sp.Solver):
    weight: float = 1e-3

    def prepare(self, patterns):
        super().prepare(patterns)
        matrix = patterns.masks().reshape(len(patterns), -1).astype(float)
        self._inverse = np.linalg.solve(matrix @ matrix.T + self.weight * np.eye(len(matrix)), matrix)

    def __call__(self, readings):
        return (readings @ self._inverse).reshape(-1, *self.patterns.shape)


def test_patterns_subclass_saves_exports_and_reconstructs(run_cli, load_test_image):
    WedgePatterns(16, 200).save("p.npz")
    assert isinstance(sp.load_patterns("p.npz"), WedgePatterns)
    np.save("scene.npy", load_test_image((16, 16)))
    run_cli("export p.npz --device 16x16 -o dmd")
    run_cli("simulate scene.npy -p dmd -o y.csv")
    run_cli("reconstruct y.csv -p dmd -o x.npy")
    assert len(sp.read("y.csv")) == 400
    assert compute_psnr(np.load("x.npy"), load_test_image((16, 16))) > 27


def test_patterns_subclass_loads_as_masks_if_class_is_missing_or_differs(tmp_path, monkeypatch):
    (seeded := WedgePatterns(8, 20, seed=5)).save(tmp_path / "seeded.npz")
    assert_array_equal(sp.load_patterns(tmp_path / "seeded.npz").masks(), seeded.masks())
    sp.Run(np.ones(20), WedgePatterns(8, 20)).save(tmp_path / "run.h5")
    monkeypatch.delitem(PATTERN_CLASSES, WedgePatterns.serialized_name)
    assert_array_equal(sp.load_run(tmp_path / "run.h5").patterns.masks(), WedgePatterns(8, 20).masks())


def test_cli_uses_registered_family_and_solver(run_cli, load_test_image, monkeypatch):
    monkeypatch.setitem(FAMILIES, "wedges", lambda shape, rate=1: WedgePatterns(shape, round(rate * 256)))
    monkeypatch.setitem(SOLVERS, "ridge", RidgeSolver())
    np.save("scenes.npy", [load_test_image((16, 16)), load_test_image((16, 16), "astronaut")])
    run_cli("patterns wedges --size 16 --rate 0.8 -o p.npz")
    run_cli("simulate scenes.npy -p p.npz -o y.npy")
    run_cli("reconstruct y.npy -p p.npz -m ridge -o x.npy")
    run_cli("evaluate scenes.npy --size 16 --patterns wedges --rates 0.8 --methods ridge -o report")
    with open("report.csv", encoding="utf-8-sig") as file:  # noqa: PTH123
        (row,) = csv.DictReader(file)
    assert float(row["psnr"]) == pytest.approx(compute_psnr(np.load("x.npy"), np.load("scenes.npy")).mean(), abs=0.1)
    assert float(row["psnr"]) > 20


def test_reconstruct_applies_solver_parameters(load_test_image):
    patterns = sp.hadamard(32, 0.5)
    readings = patterns.forward(load_test_image())

    def compute_variation(method):
        return np.abs(np.diff(sp.reconstruct(readings, patterns, method, noise=0))).sum()

    assert compute_variation(sp.TV(weight=0.2)) < 0.8 * compute_variation(sp.TV(weight=0.01)) < compute_variation("tv")
    assert compute_variation("tv") == compute_variation(sp.TV())
    assert compute_variation(sp.TV(iterations=2)) > compute_variation(sp.TV(iterations=300))
    assert compute_variation(RidgeSolver(1e3)) < compute_variation(RidgeSolver())
    with pytest.raises(sp.InputError, match="iterations"):
        sp.TV(iterations=0)
