"""Reconstruction by the Wiener filter: the posterior mean under the Gaussian image prior."""

from singlepixel.arrays import Array, to_float32
from singlepixel.inference.hyperparameters import SceneEstimate
from singlepixel.inference.modes import Modes
from singlepixel.solvers.base import NoiseAwareSolver

_MAX_ITERATIONS = 150
_TOLERANCE = 5e-3
"""A smaller tolerance gains less than 0.01 dB on photos, and twice this tolerance loses 0.05 dB on gratings."""
_NEGLIGIBLE_RATIO = 1e-6


def compute_normalized_wiener_image(modes: Modes, estimate: SceneEstimate, max_iterations: int) -> Array:
    """Return the float32 posterior mean without the scene's mean, in units of the prior's standard deviation."""
    z = to_float32(estimate.centered_coefficients / estimate.prior_scale**0.5)
    ratio = to_float32(estimate.noise_to_signal_ratio) * estimate.compute_noise_profile(modes)
    images = modes.apply_wiener_filter(z, ratio, max_iterations, _TOLERANCE)
    # The iterations leave a residual, which one projection removes where the readings are noiseless.
    is_noiseless = ratio < _NEGLIGIBLE_RATIO * modes.median_snr
    return images + modes.synthesize_images(is_noiseless * (z - modes.analyze_images(images)))


class Wiener(NoiseAwareSolver):
    """``x = mean + C A' (A C A' + s^2 I)^-1 (y - A mean)``, for the prior covariance C and the noise level s."""

    name = "wiener"

    def __call__(self, readings: Array, estimate: SceneEstimate) -> Array:
        images = compute_normalized_wiener_image(self.modes, estimate, _MAX_ITERATIONS)
        return estimate.mean[..., None] + estimate.prior_scale[..., None] ** 0.5 * images
