"""Batched preconditioned conjugate gradients (CG), for NumPy arrays and torch tensors."""

from collections.abc import Callable

from singlepixel.arrays import Array, compute_dot, get_namespace, is_tensor
from singlepixel.patterns import Patterns

LinearOperator = Callable[[Array], Array]


def solve_cg(
    operator: LinearOperator,
    rhs: Array,
    max_iterations: int,
    tolerance: float = 0.0,
    preconditioner: LinearOperator | Array | float = 1.0,
    x0: Array | None = None,
) -> Array:
    """Solve ``A x = b`` by preconditioned conjugate gradients, independently for each item of a batch.

    The symbols follow Barrett et al., Templates for the Solution of Linear Systems, SIAM, 1994: r is the residual,
    z the preconditioned residual, p the search direction, ``q = A p`` and ``rho = r' z``.

    Parameters
    ----------
    operator : callable
        The product with A, which must be symmetric and positive semidefinite.
    rhs : (batch, ...) array
        The right-hand side b.
    max_iterations : int
        Tensors always run this many iterations, with converged items frozen, because a convergence test would
        synchronize with the GPU.
    tolerance : float
        An item has converged once its residual is this fraction of `rhs`, both in the preconditioner's norm.
    preconditioner : callable, array or float
        The product with an approximate inverse of A, or the diagonal of one.
    x0 : array, optional
        The initial iterate; 0 by default.
    """
    xp = get_namespace(rhs)
    tiny = xp.finfo(rhs.dtype).tiny
    x, r = (xp.zeros_like(rhs), rhs) if x0 is None else (x0, rhs - operator(x0))
    precondition = preconditioner if callable(preconditioner) else lambda residual: preconditioner * residual
    p = precondition(r)
    rho = compute_dot(r, p)
    rhs_energy = rho if x0 is None else compute_dot(rhs, precondition(rhs))
    threshold = rhs_energy * max(tolerance, 8 * float(xp.finfo(rhs.dtype).eps)) ** 2
    for _ in range(max_iterations):
        is_active = rho > threshold
        if not is_tensor(is_active) and not is_active.any():
            break
        q = operator(p)
        alpha = is_active * rho / compute_dot(p, q).clip(tiny, None)
        x, r = x + alpha * p, r - alpha * q
        z = precondition(r)
        previous_rho, rho = rho, compute_dot(r, z)
        beta = is_active * rho / (previous_rho + tiny)
        p = z + beta * p
    return x


def solve_least_squares(
    patterns: Patterns, readings: Array, max_iterations: int, tolerance: float, x0: Array | None = None
) -> Array:
    """Return the (batch, H, W) minimizer of ``|A x - readings|`` nearest to `x0`, by CG on the normal equations."""
    rhs = patterns.backproject(readings)
    return solve_cg(lambda x: patterns.backproject(patterns.measure(x)), rhs, max_iterations, tolerance, x0=x0)
