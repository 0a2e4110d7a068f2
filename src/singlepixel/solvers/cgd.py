"""Least-squares reconstruction by conjugate gradients."""

from dataclasses import dataclass

from singlepixel.arrays import Array, compute_rms
from singlepixel.inference.conjugate_gradients import solve_least_squares
from singlepixel.solvers.base import Solver
from singlepixel.validation import validate_finite, validate_integer


@dataclass
class CGD(Solver):
    """Conjugate gradients on the normal equations: matrix-free least squares without regularization.

    For the measurement matrix A and the readings y, it solves::

        minimize  |A x - y|^2

    It starts from ``x = 0`` and ``r = p = A' y``, and converges to the minimum-norm solution by repeating::

        alpha = r' r / (p' A' A p)
        x <- x + alpha p
        r_new = r - alpha A' A p
        beta = r_new' r_new / (r' r)
        p <- r_new + beta p,   r <- r_new

    Parameters
    ----------
    iterations : int
        The maximum number of iterations. Early stopping smooths the image.
    tolerance : float
        Stop once the residual, the norm of r relative to its initial value, is at most this.

    Raises
    ------
    InputError
        If `iterations` is not a positive integer, or `tolerance` is negative or not finite.

    References
    ----------
    M. R. Hestenes and E. Stiefel, "Methods of conjugate gradients for solving linear systems", Journal of Research of
    the National Bureau of Standards 49, 1952.

    Examples
    --------
    >>> sp.Reconstructor(sp.hadamard(8, 0.5), sp.CGD(iterations=10))(np.ones(32)).shape
    (8, 8)
    """

    name = "cgd"
    iterations: int = 1000
    tolerance: float = 1e-11

    def __post_init__(self) -> None:
        validate_integer(self.iterations, "`iterations=`")
        validate_finite(self.tolerance, "`tolerance=`", 0, inclusive=True)

    def __call__(self, readings: Array) -> Array:
        patterns = self.patterns
        images = solve_least_squares(patterns, readings, self.iterations, self.tolerance)
        r, initial_r = patterns.backproject(readings - patterns.measure(images)), patterns.backproject(readings)
        self.batch_info = {"residual": (compute_rms(r) / compute_rms(initial_r, floor=1e-100))[:, 0, 0]}
        return images
