"""The registry of reconstruction methods by name."""

import copy
import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.solvers.ap import AP
from singlepixel.solvers.auto import AutoSolver
from singlepixel.solvers.base import NoiseAwareSolver, Solver
from singlepixel.solvers.cgd import CGD
from singlepixel.solvers.dgi import DGI
from singlepixel.solvers.direct import DirectNetworkSolver
from singlepixel.solvers.model import load_model
from singlepixel.solvers.pinv import PseudoInverse
from singlepixel.solvers.pretrained import DIRECT_NETWORKS
from singlepixel.solvers.sparse import Sparse
from singlepixel.solvers.tv import TV
from singlepixel.solvers.unrolled import UnrolledSolver
from singlepixel.solvers.wiener import Wiener

MethodLike = PathLike | Solver | NoiseAwareSolver

SOLVERS: dict[str, Solver | NoiseAwareSolver] = {
    "best": UnrolledSolver(),
    "fast": UnrolledSolver(fast=True),
    "auto": AutoSolver(),
    "wiener": Wiener(),
    "tv": TV(),
    "sparse": Sparse(),
    "pinv": PseudoInverse(),
    "cgd": CGD(),
    "ap": AP(),
    "dgi": DGI(),
    "bcs-unet": DirectNetworkSolver("bcs-unet"),
    "spi-gan": DirectNetworkSolver("spi-gan"),
}
METHODS = tuple(SOLVERS)


def _resolve_method(method: object) -> Solver | NoiseAwareSolver:
    """Return the solver for a method name or a model path. The result may be shared, and must be copied for use."""
    if not isinstance(method, str | os.PathLike):
        raise InputError(f"the method must be a name, a solver or a model file, got {method!r}")
    if (name := os.fspath(method)) in SOLVERS:
        return SOLVERS[name]
    if name in DIRECT_NETWORKS:
        return DirectNetworkSolver(name)
    if not (Path(name).suffix or Path(name).exists()):
        raise InputError(f"unknown method {name!r}; choose from {', '.join(SOLVERS)}, or name a model file")
    network = load_model(name).card.network
    return UnrolledSolver(model=name) if network == "default" else DirectNetworkSolver(network, name)


def create_solver(method: MethodLike, **parameters: Any) -> Solver | NoiseAwareSolver:
    """Return a new solver for `method`, with its fields overridden by those `parameters` that are not None."""
    solver = method if isinstance(method, Solver | NoiseAwareSolver) else _resolve_method(method)
    overrides = {name: value for name, value in parameters.items() if value is not None}
    if unsupported := overrides.keys() - {field.name for field in fields(solver)}:
        raise InputError(f"the method {method} takes no `{min(unsupported)}=`")
    return replace(solver, **overrides) if overrides else copy.copy(solver)
