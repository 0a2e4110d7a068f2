"""Gaussian priors of a path's parameters, and their selection by the evidence.

Parameter (axis, j) multiplies function j of `build_time_basis` on one axis of the pose. Function 0 is uniform motion,
and the others curve the path. Near a path, the log likelihood is quadratic, so each prior's evidence has a closed form.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from singlepixel.arrays import NDArray

_UNIFORM_STD = 2.0
"""In pixels, like the other parameters."""
_CURVE_STDS, _CURVE_BANDWIDTHS = (0.04, 0.1, 0.25, 0.6), (3, 5, 8, 14)
_FREEDOM_PENALTY = 4.0
"""The nats of evidence that each of translation, curvature and rotation must gain."""
_MAX_ROTATION_ORDER = 4
_CROSS_TRACK_FRACTION = 0.1
"""For a path along one line, such as breathing: the standard deviation across it, relative to that along it."""


@dataclass(frozen=True)
class PathPrior:
    """Which kinds of motion a path has."""

    has_translation: bool = True
    has_rotation: bool = False
    curve_std: float = 0.0
    bandwidth: float = 1.0
    """The index of the function of time above which the parameters' standard deviations fall steeply."""
    heading: float | None = None
    """The angle of the line along which the translation curves, or None if it has no preferred direction."""

    @lru_cache(maxsize=64)  # noqa: B019  (the instances are small values)
    def compute_factor(self, order: int) -> NDArray:
        """Return the (3 * order, 3 * order) square root of the parameters' covariance."""
        stds = self.curve_std / (1 + (np.arange(1, order + 1) / self.bandwidth) ** 6)
        stds[0], sine, cosine = 0, np.sin(self.heading or 0), np.cos(self.heading or 0)
        across = 1.0 if self.heading is None else _CROSS_TRACK_FRACTION
        axes = np.array([[cosine, -sine * across, 0], [sine, cosine * across, 0], [0, 0, 1]])
        uniform = np.tile(_UNIFORM_STD * (np.arange(order) == 0), 3)
        is_moving = np.repeat([self.has_translation, self.has_translation, self.has_rotation], order)
        return np.kron(axes, np.diag(stds)) * is_moving[:, None] + np.diag(uniform * is_moving)


def select_parameters(order: int, tested_order: int, has_rotation: bool = True) -> NDArray:
    """Return the (3, order) mask of the parameters for the first `tested_order` functions, with fewer for rotation."""
    rotation_order = min(tested_order, _MAX_ROTATION_ORDER) * has_rotation
    return np.arange(order) < np.array([[tested_order], [tested_order], [rotation_order]])


class PathPosterior(NamedTuple):
    """The posterior of a path under one prior."""

    parameters: NDArray
    statistic: float
    """Twice the gain in the log of the likelihood times the prior, over a still scene."""
    evidence: float
    """The gain in log marginal likelihood over a still scene, less the penalties."""
    degrees_of_freedom: float
    variance: float
    """The sum of the parameters' variances, which is the path's mean squared error in square pixels."""


@dataclass(frozen=True)
class QuadraticLikelihood:
    """The log likelihood near the (3, order) `parameters`. Those where `is_tested` is False are fixed at 0."""

    parameters: NDArray
    is_tested: NDArray
    score: NDArray
    information: NDArray
    max_bias: float
    """The largest statistic that a still scene gives through its differences from the prior."""

    def compute_posterior(self, prior: PathPrior) -> PathPosterior:
        """Return the posterior under `prior`."""
        factor = prior.compute_factor(self.parameters.shape[1])[self.is_tested.ravel()]
        factor = factor[:, factor.any(axis=0)]
        rhs = (self.score + self.information @ self.parameters[self.is_tested]) @ factor
        covariance = np.linalg.inv(factor.T @ self.information @ factor + np.eye(len(rhs)))
        parameters, statistic = np.zeros_like(self.parameters), float(rhs @ covariance @ rhs)
        parameters[self.is_tested] = factor @ covariance @ rhs
        penalty = max(_FREEDOM_PENALTY, self.max_bias / 2) * (
            prior.has_translation + prior.has_rotation + bool(prior.curve_std)
        )
        evidence = (statistic + float(np.linalg.slogdet(covariance)[1])) / 2 - penalty
        variance = float(np.vdot(factor @ covariance, factor))
        return PathPosterior(parameters, statistic, evidence, len(rhs) - float(np.trace(covariance)), variance)

    def _list_priors(self) -> Iterator[PathPrior]:
        """Yield the priors of the tested parameters."""
        headings: list[float | None] = [None]
        if (curves := self.parameters[:2, 1:]).any():
            down, right = np.linalg.eigh(curves @ curves.T)[1][:, -1]
            headings.append(float(np.arctan2(right, down)))
        for has_rotation in (False, True)[: 1 + bool(self.is_tested[2, 0])]:
            yield PathPrior(True, has_rotation)
            if self.is_tested[0, 1:].any():
                for std, bandwidth, heading in product(_CURVE_STDS, _CURVE_BANDWIDTHS, headings):
                    yield PathPrior(True, has_rotation, std, bandwidth, heading)
        if self.is_tested[2, 0]:
            yield PathPrior(has_translation=False, has_rotation=True)

    def select_prior(self) -> PathPrior:
        """Return the prior with the most evidence."""
        return max(self._list_priors(), key=lambda prior: self.compute_posterior(prior).evidence)
