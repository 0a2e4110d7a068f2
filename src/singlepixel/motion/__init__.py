"""Estimation and compensation of the scene's motion while the patterns of one frame are shown.

The unknown is a *canvas*, which is larger than the field of view. A *path* gives the scene's pose at each reading.
The steps, and their modules:

1. `forward_model` measures a canvas along a path, with the interpolators in `warps`.
2. `posterior` solves for the canvas under a Gaussian `canvas_prior`, at the ratio that `noise_ratio` fits.
3. `score` differentiates the marginal likelihood by the path. At a still path, that is the `score_test` for motion.
4. `path_fit` maximizes the marginal likelihood, under the `path_prior` with the most evidence.
5. `detection` accepts a path if `cross_validation` prefers it to a still scene.
6. `compensation` reconstructs the canvas with the default network, and returns the readings of the still scene.

`sliding_mask` and `speed_error` are the model and the estimator for a spinning disc. `video` uses adjacent frames.
"""
