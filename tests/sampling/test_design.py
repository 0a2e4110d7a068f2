"""The incremental factorizations and the selection of masks, against dense linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp
from singlepixel.inference.modes import get_modes
from singlepixel.inference.prior import apply_prior_covariance
from singlepixel.sampling.design import MaskDesigner, select_greedily
from singlepixel.sampling.incremental_modes import GramFactorization, IncrementalModes
from singlepixel.sampling.scene_prior import ScenePrior

SHAPE, IDENTITY = (6, 8), np.eye(48, dtype=np.float32)


def compute_posterior(covariance, rows, ratio):
    cross = rows @ covariance
    return covariance - cross.T @ np.linalg.solve(cross @ rows.T + ratio * np.eye(len(rows)), cross)


@pytest.fixture
def masks():
    return sp.bernoulli(SHAPE, count=20).masks()


@pytest.fixture
def prior():
    return ScenePrior(*np.random.default_rng(0).random((2, *SHAPE)), 20)


def test_add_masks_in_batches_gives_exact_posterior(masks, prior):
    designer = MaskDesigner(48, False)
    for batch in np.split(masks, [7, 12]):
        designer.add_masks(batch, prior, 0.3)
    expected = compute_posterior(prior.apply_covariance(IDENTITY), masks.reshape(20, -1), 0.3)
    assert_allclose(designer._apply_covariance(IDENTITY), expected, atol=2e-3 * expected.max())


@pytest.mark.parametrize("ratio", [1e-6, 3.0])
def test_select_greedily_matches_exhaustive_search(masks, prior, ratio):
    covariance, rows, expected = prior.apply_covariance(IDENTITY).astype(float), masks.reshape(20, -1), []
    for _ in range(8):
        errors = [compute_posterior(covariance, rows[[*expected, index]], ratio).trace() for index in range(20)]
        expected.append(np.argmin(errors))
    cross = rows @ covariance
    assert select_greedily(cross @ rows.T, cross @ cross.T, ratio, 8) == expected


def test_incremental_modes_match_dense_wiener_filter(masks):
    masks, factorization = masks[[*range(20), 3]], GramFactorization(SHAPE)
    for batch in np.split(masks, [7, 20]):
        factorization.add_masks(batch)
    modes, rows, readings = IncrementalModes(factorization), masks.reshape(21, -1), np.arange(21.0)[None]
    cross = apply_prior_covariance(masks.astype(float)).reshape(21, -1)
    expected = readings @ np.linalg.solve(cross @ rows.T + 0.5 * np.eye(21), cross)
    image = modes.apply_wiener_filter(modes.decode_readings(readings), np.full((1, 1), 0.5), 0)
    assert modes.rank == 20
    assert_allclose(image.reshape(1, -1), expected, atol=1e-8)
    reference = get_modes(sp.custom(masks))
    assert_allclose(modes.leverage.value, reference.leverage.value, atol=0.02)
    assert_allclose(modes.band_fractions.value.sum(axis=0), reference.band_fractions.value.sum(axis=0), atol=0.02)


@pytest.mark.parametrize(("row_step", "column_step"), [(1, 0), (0, 1), (1, 1), (1, -1)])
def test_scene_prior_correlates_pixels_along_stripes(row_step, column_step):
    rows, columns = np.mgrid[:16, :16]
    stripes, impulse = np.cos(rows * column_step - columns * row_step), np.zeros((16, 16), np.float32)
    impulse[8, 8] = 1
    covariance = ScenePrior(stripes, np.ones((16, 16)), 40).apply_covariance(impulse.reshape(1, -1)).reshape(16, 16)
    along, across = covariance[8 + row_step, 8 + column_step], covariance[8 + column_step, 8 - row_step]
    assert along > across + 0.1 * covariance[8, 8]
