"""Reconstruction with total variation regularization."""

from dataclasses import dataclass

from singlepixel.arrays import Array, get_namespace
from singlepixel.inference.image_gradient import apply_gradient_adjoint, compute_image_gradient
from singlepixel.solvers.primal_dual import PrimalDual


@dataclass
class TV(PrimalDual):
    """Isotropic total variation (TV) regularization, for piecewise constant scenes.

    For orthonormal combinations q_i of the masks, with measured values z_i, it solves::

        minimize  sum_p |(K x)_p|_2 + f(x),      f(x) = sum_i (q_i' x - z_i)^2 / (2 w_i)

    where ``(K x)_p`` is the forward-difference gradient at pixel p, and w_i is set by `weight`. Starting from the
    Wiener image, it runs the over-relaxed primal-dual hybrid gradient iteration::

        x~ = prox_{tau f}(x - tau K' u)
        u~ = project(u + sigma K (2 x~ - x))          onto the unit disk, at each pixel
        (x, u) += rho * ((x~, u~) - (x, u))

    with ``tau = 0.1``, ``sigma = 1 / (8 tau)`` and ``rho = 1.8``, in units of the Wiener image's contrast.

    Parameters
    ----------
    weight : float, optional
        The regularization weight, as a fraction of the image's maximum: 0.01 is weak and 0.2 is strong. By default it
        is proportional to the noise variance, and noiseless readings are matched exactly.
    iterations : int
        The maximum number of iterations.
    tolerance : float
        Stop once the residual, the RMS step of an iteration relative to the image's contrast, is at most this.
    nonnegative : bool
        Constrain every pixel to be at least 0.
    support : (H, W) array, optional
        Constrain the image to be 0 where this is 0, in the patterns' orientation.

    Raises
    ------
    InputError
        If a parameter is out of range, or `support` is 0 everywhere.

    References
    ----------
    L. I. Rudin, S. Osher and E. Fatemi, "Nonlinear total variation based noise removal algorithms", Physica D 60, 1992.

    A. Chambolle and T. Pock, "A first-order primal-dual algorithm for convex problems with applications to imaging",
    Journal of Mathematical Imaging and Vision 40, 2011.

    L. Condat, "A primal-dual splitting method for convex optimization involving Lipschitzian, proximable and linear
    composite terms", Journal of Optimization Theory and Applications 158, 2013.

    Examples
    --------
    >>> patterns = sp.hadamard(16, 0.5)
    >>> sp.reconstruct(patterns.forward(np.tri(16)), patterns, sp.TV(weight=0.01, iterations=300)).shape
    (16, 16)
    """

    name = "tv"
    iterations: int = 64
    tau, regularization_strength, squared_operator_norm = 0.1, 1.0, 8.0

    def transform(self, images: Array) -> Array:
        """Return the vertical and horizontal forward differences of (batch, H, W) `images`, as (2, batch, H * W)."""
        return compute_image_gradient(images).reshape(len(images), 2, -1).swapaxes(0, 1)

    def transform_adjoint(self, duals: Array) -> Array:
        """Return the (batch, H, W) negative divergence of (2, batch, H * W) `duals`."""
        return apply_gradient_adjoint(duals.swapaxes(0, 1).reshape(-1, 2, *self.modes.patterns.shape))

    def project(self, duals: Array) -> Array:
        """Project each pixel's vector in the (2, batch, H * W) `duals` onto the unit disk."""
        return duals / get_namespace(duals).sqrt((duals[0] * duals[0] + duals[1] * duals[1]).clip(1, None))
