"""The Wiener filter for scrambled patterns, by vector approximate message passing (VAMP).

Scrambled patterns spread any error evenly over all frequencies. Alternating between the readings and the prior, and
passing on only extrinsic information, then converges in a few iterations where conjugate gradients need a hundred.

Rangan, Schniter and Fletcher, "Vector approximate message passing", IEEE Trans. Inf. Theory 65, 2019.
"""

from singlepixel.arrays import Array, compute_dot, compute_rms, flatten_batch, get_namespace
from singlepixel.inference.modes.base import Modes
from singlepixel.inference.prior import get_spectrum_like
from singlepixel.patterns.dct import apply_dct

_EPSILON = 1e-6
_DAMPING = 0.8


def run_vamp(modes: Modes, coefficients: Array, variance: Array | None, iteration_count: int) -> tuple[Array, Array]:
    """Return the (batch, H, W) posterior mean, and the (batch, 1) variance of a reading's noise.

    The (batch, rank) `coefficients` must be of order 1 and belong to zero-mean scenes. The noise `variance` is
    estimated if it is None.
    """
    xp, rate, noise_gain = get_namespace(coefficients), modes.sampling_rate, modes.median_noise_gain
    spectrum = get_spectrum_like(coefficients, modes.patterns.shape)[None]
    residual, message, denoiser_input = coefficients, 0.0, 0.0
    prior_scale = compute_rms(residual, floor=_EPSILON)[..., None] ** 2
    message_variance = 0.9 * prior_scale  # below 1, because an initial noise of exactly 0 can be a fixed point
    for iteration in range(iteration_count + 1):
        residual_power = compute_rms(residual, floor=_EPSILON)[..., None] ** 2
        noise = (residual_power - message_variance).clip(0) if variance is None else variance[..., None] * noise_gain
        noise = xp.minimum(noise, residual_power)
        correction = modes.synthesize_images(residual)
        if iteration == iteration_count:
            break
        damping = _DAMPING if iteration else 1
        denoiser_input = denoiser_input + (apply_dct(message + correction / rate) - denoiser_input) * damping
        denoiser_input[:, 0, 0] = 0  # the all-on pattern is not scrambled, and would be amplified in every iteration
        input_variance = residual_power * (1 / rate - 1 + _EPSILON) + noise
        weights = spectrum * (input_variance / (prior_scale * spectrum + input_variance)) ** 2
        signal_power = compute_dot(weights, denoiser_input**2 - input_variance)
        prior_scale = xp.maximum(signal_power / (compute_dot(weights, spectrum) + _EPSILON**4), prior_scale / 4)
        shrinkage = input_variance / (prior_scale * spectrum + input_variance)
        mean_shrinkage = xp.mean(flatten_batch(shrinkage), axis=1)[:, None, None]
        message = apply_dct(denoiser_input * (1 - shrinkage / mean_shrinkage), inverse=True)
        message_variance = input_variance * (1 / mean_shrinkage - 1)
        residual = coefficients - modes.analyze_images(message)
    return message + correction * (1 - noise / residual_power), noise[:, 0] / noise_gain
