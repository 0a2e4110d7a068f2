import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp

VERSION_1_CASES = {
    "hadamard": (
        {"shape": (2, 2), "indices": [(0, 1)], "coding": "pairs", "permutation": (1, 0, 2, 3)},
        [(0, 1, 1, 0), (1, 0, 0, 1)],
    ),
    "learned": ({"shape": (1, 4), "indices": [(0, 2), (0, 3)], "coding": "binary"}, [(1, 0, 0, 1), (1, 0, 1, 0)]),
    "bernoulli": ({"masks": np.int8([[(1, 0), (1, 1)]])}, [(1, 0, 1, 1)]),
    "custom": ({"masks": [[(0.5, -2), (0, 1)]]}, [(0.5, -2, 0, 1)]),
    "block": ({"shape": (2, 2), "masks": [[(1, 0), (0, 1)]], "stride": 2}, [(1, 0, 0, 1)]),
    "fourier": (
        {"shape": (2, 2), "frequencies": [(1, 0)], "steps": 4},
        [(1, 1, 0, 0), (0.5,) * 4, (0, 0, 1, 1), (0.5,) * 4],
    ),
    "haar": ({"shape": (2, 2), "indices": [(1, 0)], "levels": 1, "coding": "signed"}, [(1, 1, -1, -1)]),
    "rotating": (
        {"shape": (2, 2), "indices": [(0, 1), (1, 0)], "coding": "binary", "period": 2},
        [(1, 0, 1, 0), (1, 1, 0, 0)],
    ),
}
"""For each family, the fields of a file in format version 1 and the flattened masks that they define."""


@pytest.mark.parametrize("family", VERSION_1_CASES)
def test_load_patterns_reads_format_version_1(family, tmp_path):
    fields, expected_masks = VERSION_1_CASES[family]
    np.savez(tmp_path / "p.npz", singlepixel_patterns=1, family=family, **fields)
    assert_allclose(sp.load_patterns(tmp_path / "p.npz").cycle.masks().reshape(-1, 4), expected_masks, atol=1e-8)


def test_load_patterns_rejects_truncated_and_newer_files(tmp_path):
    path = tmp_path / "p.npz"
    sp.hadamard(8).save(path)
    fields = dict(np.load(path))
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(sp.InputError, match="truncated"):
        sp.load_patterns(path)
    np.savez(path, **fields | {"singlepixel_patterns": 99})
    with pytest.raises(sp.InputError, match="newer"):
        sp.load_patterns(path)


@pytest.mark.parametrize("seed", [3, 2**70])
def test_load_patterns_restores_order_and_seed(seed, tmp_path):
    for order in ("random", "scrambled"):
        sp.hadamard(8, 0.5, order=order, seed=seed).save(tmp_path / "p.npz")
        patterns = sp.load_patterns(tmp_path / "p.npz")
        assert (patterns.identify_order(), patterns.generator_seed) == (order, seed)
    sp.Schedule([sp.bernoulli(8, 0.5, seed=seed), sp.cyclic(8, 0.5, seed=1)]).save(tmp_path / "p.npz")
    assert [patterns.generator_seed for patterns in sp.load_patterns(tmp_path / "p.npz")] == [seed, 1]
    assert sp.bernoulli(8, 0.5, seed=seed).chosen(np.arange(32) % 2 == 0).generator_seed is None
