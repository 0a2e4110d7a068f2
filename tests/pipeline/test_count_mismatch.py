import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp

PAIRS, BINARY = sp.hadamard(16, 0.5, coding="pairs"), sp.hadamard(16)


@pytest.mark.parametrize(
    ("patterns", "transform", "expected"),
    [
        (PAIRS, lambda y: y[:128], "; `partial=True` uses"),
        (PAIRS, lambda y: y[::2], "one file for each, with `pairing='halves'`"),
        (PAIRS, lambda y: y[::2] - y[1::2], 'coding "signed"'),
        (sp.fourier(16, 0.5), lambda y: y[::4], "complex coefficient"),
        (sp.bernoulli(16), lambda y: y.reshape(8, 32), r"\(8, 32\) matrix"),
        (BINARY, lambda y: y.reshape(16, 16), "`table=True`"),
        (BINARY, lambda y: np.r_[np.zeros(37), y], "the first 37 are dark: add `lag=37`$"),
        (PAIRS, lambda y: np.r_[np.zeros(37), y[:150]], "the first 37 are dark: `partial=True, lag=37` uses"),
        (sp.bernoulli(16, 2), lambda y: y[200:], "not just a run that stopped early"),
    ],
)
def test_reconstruct_count_error_names_layout(patterns, transform, expected, load_test_image):
    with pytest.raises(sp.InputError, match=expected) as error:
        sp.reconstruct(transform(sp.simulate(load_test_image((16, 16)), patterns, 0.02)), patterns, "pinv")
    assert ("`partial=" in str(error.value)) == ("`partial=" in expected)


@pytest.mark.parametrize("optics", [{"gamma": 2.2}, {"blur": 0.6}, {"gamma": 2.2, "blur": 0.6}])
def test_reconstruct_steps_with_optics(optics, load_test_image):
    patterns = sp.fourier(16, 0.3)
    readings = sp.simulate(load_test_image((16, 16)), patterns, 0.01, **optics)
    reordered = readings.reshape(-1, 4)[:, [0, 2, 3, 1]].ravel()
    result = sp.Run(reordered + 20, patterns, steps=(0, 180, 270, 90), **optics).reconstruct("wiener")
    assert [finding.kind for finding in result.report.findings] == ["offset"]
    assert_allclose(result.image, sp.reconstruct(readings + 20, patterns, "wiener", **optics), atol=1e-4)
