import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

import singlepixel as sp
from singlepixel.motion.forward_model import (
    KeyPoseOperator,
    ShiftedMaskOperator,
    create_scene_operator,
    select_key_poses,
)
from singlepixel.motion.moving_object import create_object_operator
from singlepixel.motion.sliding_mask import SlidingMaskOperator
from singlepixel.motion.warps import create_warp, differentiate_by_pose
from singlepixel.patterns.dct import apply_dct

HADAMARD, CYCLIC = sp.hadamard((8, 16), 0.4), sp.cyclic((5, 7))


def create_poses(patterns, end):
    return np.linspace(-1, 1, len(patterns))[:, None] * end


@pytest.mark.parametrize(
    "operator",
    [
        create_scene_operator(HADAMARD, create_poses(HADAMARD, [2, -1, 0])),
        create_scene_operator(HADAMARD, create_poses(HADAMARD, [1, 0.5, 1])),
        KeyPoseOperator(HADAMARD, create_poses(HADAMARD, [2, -1, 0]), (16, 24), "linear"),
        create_object_operator(HADAMARD, np.tri(8, 16)).replace_poses(create_poses(HADAMARD, [2, -1, 0])),
        SlidingMaskOperator(CYCLIC, 1.0, create_poses(CYCLIC, [0, 2, 0])),
    ],
    ids=["translation", "rotation", "key poses", "object", "sliding"],
)
def test_apply_adjoint_matches_measure_canvas(operator, rng):
    x, y = rng.normal(size=(2, *operator.canvas_shape)), rng.normal(size=(2, len(operator.patterns)))
    assert_allclose(np.vdot(operator.measure_canvas(x), y), np.vdot(x, operator.apply_adjoint(y)), rtol=1e-5)


@pytest.mark.parametrize("operator_type", [KeyPoseOperator, ShiftedMaskOperator])
@pytest.mark.parametrize(("interpolation", "order"), [("linear", 1), ("spline", 3)])
def test_measure_canvas_matches_scipy(operator_type, interpolation, order, rng):
    canvas, poses = ndimage.gaussian_filter(rng.normal(size=(16, 24)), 1), create_poses(HADAMARD, [2, -1, 0])
    views = [ndimage.shift(canvas, pose[:2], order=order, mode="reflect")[4:-4, 4:-4] for pose in poses]
    expected = np.sum(HADAMARD.masks() * views, axis=(1, 2))
    readings = operator_type(HADAMARD, poses, canvas.shape, interpolation).measure_canvas(apply_dct(canvas[None]))
    assert_allclose(readings[0], expected, atol=0.02 * expected.std())


@pytest.mark.parametrize("axis", range(3))
def test_differentiate_by_pose_matches_finite_differences(axis, rng):
    canvas, other = apply_dct(ndimage.gaussian_filter(rng.normal(size=(2, 1, 24, 32)), (0, 0, 2, 2)))
    before, after = create_warp((8, 16), (24, 32), np.outer([-0.05, 0.05], np.eye(3)[axis])).render_views(canvas)[0]
    slope = differentiate_by_pose(canvas, axis, (8, 16))
    assert_allclose(apply_dct(slope, inverse=True)[0, 8:16, 8:24], (after - before) / 0.1, atol=1e-3)
    assert_allclose(np.vdot(slope, other), np.vdot(canvas, differentiate_by_pose(other, axis, (8, 16), transpose=True)))


def test_select_key_poses_count_follows_path_length():
    poses = np.linspace(0, 1, 6000)[:, None] * [0, 4, 0]
    key_poses, weights = select_key_poses(poses)
    assert len(key_poses) <= 10
    assert_allclose(weights.T @ np.cos(1.5 * key_poses[:, 1]), np.cos(1.5 * poses[:, 1]), atol=0.02)


@pytest.mark.parametrize("degrees", [0, 12])
def test_simulate_motion_matches_scipy(degrees, rng):
    scene, path = ndimage.gaussian_filter(rng.normal(size=(24, 32)), 1.5), create_poses(HADAMARD, [2, -1, degrees])
    views = []
    for *shift, angle in path * [1, 1, np.pi / 180]:
        matrix = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        views.append(
            ndimage.affine_transform(scene, matrix, [11.5, 15.5] - matrix @ np.add([3.5, 7.5], shift), (8, 16))
        )
    expected = np.sum(HADAMARD.masks() * views, axis=(1, 2))
    assert_allclose(sp.simulate(scene, HADAMARD, motion=path), expected, atol=0.01 * expected.std())


def test_simulate_sweep_integrates_sliding_mask(rng):
    scene, positions = rng.random((5, 7)), 1.02 * np.arange(35)[:, None] + np.linspace(-0.495, 0.495, 100)
    expected = np.interp(positions, np.arange(35), CYCLIC.forward(scene), period=35).mean(axis=1)
    assert_allclose(sp.simulate(scene, CYCLIC, speed_error=0.02, sweep=1), expected, atol=1e-3)
