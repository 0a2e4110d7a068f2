"""The Wiener filter for block patterns, including the prior's correlations between tiles.

Tiled modes treat each tile independently, which leaves discontinuities at the tile borders. With the prior covariance
C, the modes B, their coefficients z and the noise-to-signal ratio r, the Wiener image x solves::

    minimize  x' C^-1 x + r w' w    subject to  B x + r w = z

Projected conjugate gradients start from the per-tile solution and stay on the constraint, with the per-tile covariance
as the preconditioner. The discontinuities dominate the objective, so they are removed first.

Gould, Hribar and Nocedal, "On the solution of equality constrained quadratic programming problems arising in
optimization", SIAM J. Sci. Comput. 23, 2001.
"""

from singlepixel.arrays import Array, compute_dot
from singlepixel.inference.conjugate_gradients import LinearOperator
from singlepixel.inference.modes.base import Modes
from singlepixel.inference.prior import apply_prior_precision

_ITERATION_COUNT = 5
"""Twice as many iterations gain less than 0.1 dB."""
_EPSILON = 1e-12


def solve_projected_cg(modes: Modes, apply_tile_covariance: LinearOperator, z: Array, ratio: Array) -> Array:
    """Return the (batch, H, W) Wiener images for the (batch, rank) coefficients `z` of tiled `modes`."""
    signal = modes.signal_variance.cast_like(z)
    w = z / (signal + ratio)
    x = modes.synthesize_images(signal * w)
    # The gradient r and the search direction p each have a part for x and a part for w; g is the projected gradient.
    r_x, r_w = apply_prior_precision(x) - modes.apply_adjoint(w), 0 * w
    p_x, p_w, rho = 0 * x, 0 * w, 1.0
    for _ in range(_ITERATION_COUNT):
        g = apply_tile_covariance(r_x)
        multipliers = (modes.analyze_images(g) + ratio * r_w) / (signal + ratio)
        g = g - modes.synthesize_images(signal * multipliers)
        r_x, r_w = r_x - modes.apply_adjoint(multipliers), r_w - multipliers
        previous_rho, rho = rho, (compute_dot(r_x, g) + compute_dot(r_w, ratio * r_w)[..., None]).clip(0)
        beta = rho / (previous_rho + _EPSILON)
        p_x, p_w = beta * p_x - g, beta[:, 0] * p_w - r_w
        q = apply_prior_precision(p_x)
        alpha = rho / (compute_dot(p_x, q) + compute_dot(p_w, ratio * p_w)[..., None] + _EPSILON)
        x, r_x, r_w = x + alpha * p_x, r_x + alpha * q, r_w + alpha[:, 0] * p_w
    return x
