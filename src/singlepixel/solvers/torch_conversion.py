"""`to_torch`: a reconstruction method as a differentiable torch module."""

from typing import TYPE_CHECKING

from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError, require_extra
from singlepixel.patterns import Patterns
from singlepixel.patterns.learnable import LearnablePatterns
from singlepixel.solvers.auto import AutoSolver
from singlepixel.solvers.reconstructor import FloatOrAuto, Reconstructor
from singlepixel.solvers.registry import MethodLike, create_solver

if TYPE_CHECKING:
    from torch import nn


def to_torch(
    patterns: Patterns,
    method: MethodLike = "best",
    noise: FloatOrAuto = "auto",
    offset: FloatOrAuto = "auto",
    *,
    model: PathLike | None = None,
) -> "nn.Module":
    """Return a reconstruction method as a torch module, with gradients to the readings and to its weights.

    The module runs the code of `Reconstructor`, so their outputs agree to rounding error. It has its own copy of the
    weights, and starts in evaluation mode. ``module(readings, physics)`` ignores `physics`, as a model for fixed
    patterns in deepinv's trainer may.

    Parameters
    ----------
    patterns : Patterns
        The measurement patterns, which are constant.
    method, noise, offset, model
        As for `Reconstructor`.

    Returns
    -------
    torch.nn.Module
        It maps (..., len) readings to (..., H, W) images, on the readings' device.

    Raises
    ------
    InputError
        If torch is not installed, the masks require gradients, `method` is "auto", or as for `Reconstructor`.

    Examples
    --------
    >>> import torch
    >>> readings = torch.rand(2, 64, requires_grad=True)
    >>> sp.to_torch(sp.hadamard(16, 0.25), "wiener")(readings).sum().backward()
    >>> readings.grad.shape
    torch.Size([2, 64])
    """
    if isinstance(patterns, LearnablePatterns):
        raise InputError(
            "a solver has no gradient to the masks; use patterns.forward and patterns.adjoint to learn them, "
            "or pass custom(masks.detach())"
        )
    if isinstance(create_solver(method), AutoSolver):
        raise InputError("the method auto makes a discrete choice, which has no gradient; pass the method it selects")
    with require_extra("to_torch"):
        from singlepixel.solvers.differentiable import ReconstructionModule

        return ReconstructionModule(Reconstructor(patterns, method, noise, offset, model=model))
