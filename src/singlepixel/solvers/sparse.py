"""Compressive sensing with sparsity in the discrete cosine transform (DCT), in wavelets or in pixels."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial

from singlepixel.arrays import Array
from singlepixel.errors import InputError
from singlepixel.inference.hyperparameters import SceneEstimate
from singlepixel.patterns.dct import apply_dct
from singlepixel.solvers.debiasing import debias_images
from singlepixel.solvers.primal_dual import PrimalDual
from singlepixel.solvers.wavelets import analyze_wavelets, synthesize_wavelets

_TRANSFORMS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "dct": (apply_dct, partial(apply_dct, inverse=True)),
    "wavelet": (analyze_wavelets, synthesize_wavelets),
    "pixel": (lambda images: 1 * images, lambda duals: duals),  # a copy, because the iteration overwrites it
}
"""Each basis's operator K and its adjoint."""


@dataclass
class Sparse(PrimalDual):
    """l1 regularization (basis pursuit denoising), for scenes of a few spatial frequencies, edges or bright pixels.

    For orthonormal combinations q_i of the masks, with measured values z_i, it solves::

        minimize  |K x|_1 + f(x),      f(x) = sum_i (q_i' x - z_i)^2 / (2 w_i)

    where K is the transform to `basis`, and w_i is set by `weight`. Starting from the Wiener image, it runs the
    over-relaxed primal-dual hybrid gradient iteration::

        x~ = prox_{tau f}(x - tau K' u)
        u~ = clip(u + sigma K (2 x~ - x), -1, 1)
        (x, u) += rho * ((x~, u~) - (x, u))

    with ``tau = 0.15``, ``sigma = 1 / tau`` and ``rho = 1.8``, in units of the Wiener image's contrast.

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
    basis : {"dct", "wavelet", "pixel"}
        The DCT without its constant term; three levels of undecimated Haar wavelets; or the pixels themselves.
    debias : bool
        In the pixel basis, refit the significant pixels by least squares and set the others to 0, if they are few.

    Raises
    ------
    InputError
        If a parameter is out of range, or `support` is 0 everywhere.

    References
    ----------
    S. S. Chen, D. L. Donoho and M. A. Saunders, "Atomic decomposition by basis pursuit", SIAM Journal on Scientific
    Computing 20, 1998.

    A. Chambolle and T. Pock, "A first-order primal-dual algorithm for convex problems with applications to imaging",
    Journal of Mathematical Imaging and Vision 40, 2011.

    M. A. T. Figueiredo, R. D. Nowak and S. J. Wright, "Gradient projection for sparse reconstruction", IEEE Journal of
    Selected Topics in Signal Processing 1, 2007.

    Examples
    --------
    >>> patterns = sp.bernoulli(16, 0.5)
    >>> sp.reconstruct(patterns.forward(np.tri(16)), patterns, sp.Sparse(iterations=300)).shape
    (16, 16)
    """

    name = "sparse"
    _: KW_ONLY
    basis: str = "dct"
    debias: bool = True
    tau, regularization_strength, squared_operator_norm = 0.15, 1.5, 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.basis not in _TRANSFORMS:
            raise InputError(f"`basis=` must be one of {', '.join(_TRANSFORMS)}, got {self.basis!r}")

    @property
    def penalizes_mean(self) -> bool:
        """True for the pixel basis."""
        return self.basis == "pixel"

    def transform(self, images: Array) -> Array:
        """Return the coefficients of (batch, H, W) `images` in `basis`."""
        return _TRANSFORMS[self.basis][0](images)

    def transform_adjoint(self, duals: Array) -> Array:
        """Return the (batch, H, W) images that `duals` synthesize."""
        return _TRANSFORMS[self.basis][1](duals)

    def project(self, duals: Array) -> Array:
        """Return `duals` clipped to [-1, 1]. The constant term of the DCT is set to 0 in place."""
        if self.basis == "dct":
            duals[:, 0, 0] = 0
        return duals.clip(-1, 1)

    def __call__(self, readings: Array, estimate: SceneEstimate) -> Array:
        images = super().__call__(readings, estimate)
        if self.basis != "pixel" or not self.debias:
            return images
        return debias_images(self._orthonormal_modes, readings, images, self.constrain_images)
