"""Student-t regression: the joint maximum a posteriori fit of a set of disturbance terms.

With r(theta) the residuals after the terms' inverses, Gauss-Newton and iteratively reweighted least squares (IRLS)
minimize ``-log p(r) + theta' Lambda theta / 2``. The ARD precisions in Lambda follow MacKay's evidence update
(MacKay, "Bayesian interpolation", Neural Computation 4, 1992). *Standardized* parameters are divided by `prior_std`.
"""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.image_prior import ImageStatistics
from singlepixel.diagnostics.likelihood import LIGHT_TAIL_DOF, ResidualLikelihood
from singlepixel.diagnostics.terms import OffsetTerm, SceneMeanTerm, Term, apply_inverses, compute_value_and_jacobian

MAX_ITERATIONS, TRIAL_ITERATIONS = 10, 3
"""For a full fit, which usually converges in 4, and for one that only decides whether a term merits a full fit."""
_IRLS_STEP_COUNT = 3
"""IRLS steps in each Gauss-Newton iteration. They need no transform, so they are cheap."""
_COST_TOLERANCE = 0.3
"""In nats. A smaller change alters no decision, and moves no parameter by its standard error."""
_OFFSET_SIGMAS, _EXACT_OFFSET_SIGMAS = 5.0, 3.5
"""In standard errors. A bright first pixel biases the offset by a few, unless the masks are unstructured."""
CHUNK_SIZE = 2**22
"""The number of values transformed together, which limits memory to about a hundred megabytes."""


class DisturbanceFit:
    """The `terms` of one normalized time `series` at their current parameters, and the posterior about those.

    `cost` is the negative log evidence plus the terms' penalties. For each block of the likelihood, there are its
    `residuals`, their `distributions` and their `jacobians`, which like `covariance` are in standardized parameters.
    """

    def __init__(self, likelihood: ResidualLikelihood, series: NDArray, terms: list[Term]) -> None:
        self.likelihood, self.series, self.terms = likelihood, series, sorted(terms, key=lambda term: term.stage)
        self.index_map = likelihood.index_map
        self.prior_std = np.concat([term.prior_std for term in self.terms])
        self.held_out_losses: dict[bool, NDArray] = {}
        """The cached results of cross-validation."""
        self.alternative: DisturbanceFit | None = None
        """A fit with further terms that the readings can neither confirm nor rule out."""
        self._linearize_residuals()
        self._evaluate_cost()

    def _linearize_residuals(self) -> None:
        likelihood, rows = self.likelihood, compute_value_and_jacobian(self.series, self.terms)
        rows[1:] *= self.prior_std[:, None]
        count = min(1 + len(rows) * likelihood.modes.patterns.pixels // CHUNK_SIZE, len(rows))
        chunks = map(likelihood.compute_residuals, np.array_split(rows, count if likelihood.is_linear else 1))
        blocks = [np.concat(block_chunks) for block_chunks in zip(*chunks, strict=True)]
        self.residuals, self.jacobians = [block[0] for block in blocks], [block[1:] for block in blocks]

    def _evaluate_cost(self) -> None:
        self.distributions, nll = self.likelihood.fit_distributions([residuals[None] for residuals in self.residuals])
        self.cost = nll.item() + self._solve_normal_equations(self.residuals)
        self.cost += sum(term.penalty + term.extra_cost for term in self.terms)

    def _solve_normal_equations(self, predicted_residuals: list[NDArray]) -> float:
        """Set `covariance` and the next IRLS step, and return the cost of the prior and the Occam factor.

        The weights are those of `predicted_residuals`, which lack the second-order error that the step will remove.
        """
        precisions = np.concat([np.where(term.has_ard_prior, term.ard_precision, 1.0) for term in self.terms])
        standardized = np.concat([term.parameters - term.prior_mean for term in self.terms]) / self.prior_std
        hessian, gradient = np.diag(precisions), precisions * standardized
        for index, (block, residuals) in enumerate(zip(self.likelihood.blocks, self.residuals, strict=True)):
            squares = predicted_residuals[index][None] ** 2 + self.likelihood.variance_floor
            sqrt_weights = np.sqrt(block.weight * self.distributions[index].compute_weights(squares)[0])
            weighted = self.jacobians[index] * sqrt_weights
            hessian, gradient = hessian + weighted @ weighted.T, gradient + weighted @ (sqrt_weights * residuals)
        norms = np.sqrt(np.diag(hessian))
        # Jacobi scaling and a ridge, because terms can be collinear to machine precision.
        scaled = hessian / np.outer(norms, norms) + 1e-13 * np.eye(len(norms))
        self.covariance = np.linalg.inv(scaled) / np.outer(norms, norms)
        self._step = -self.covariance @ gradient
        self.effective_size = float(np.clip(1 - np.diag(self.covariance) * precisions, 0, 1).sum())
        """The number of parameters that the data determine."""
        occam_cost = np.linalg.slogdet(scaled)[1] + np.sum(np.log(norms**2 / precisions))
        return float(occam_cost + precisions @ standardized**2) / 2

    def run_iteration(self) -> Self:
        """Return the fit after one Gauss-Newton iteration, which also updates the ARD precisions."""
        fit, can_adapt = copy(self), self.likelihood.is_linear
        for index in range(_IRLS_STEP_COUNT):
            predicted_residuals = fit.residuals
            # Relinearize before the last step: a second-order error in the offset would dominate the sums of pairs.
            if index == _IRLS_STEP_COUNT - 1 and not (can_adapt and all(term.is_linear for term in fit.terms)):
                fit._linearize_residuals()
            if index:
                fit._solve_normal_equations(predicted_residuals)
            step, variances = fit._step, np.diag(fit.covariance)
            fit.terms = [term.apply_step(step[i], variances[i], can_adapt) for term, i in fit.get_slices().items()]
            fit.residuals = [r + step @ jacobian for r, jacobian in zip(fit.residuals, fit.jacobians, strict=True)]
        fit._evaluate_cost()
        return fit

    def get_slices(self) -> dict[Term, slice]:
        """Return the position of each term's parameters in the joint parameter vector."""
        stops = np.cumsum([term.size for term in self.terms])
        return {term: slice(stop - term.size, stop) for term, stop in zip(self.terms, stops, strict=True)}

    def get_terms[T: Term](self, term_type: type[T]) -> list[T]:
        return [term for term in self.terms if isinstance(term, term_type)]

    @property
    def selected_terms(self) -> list[Term]:
        """The terms that selection added, as opposed to the forced ones."""
        return [term for term in self.terms if not term.is_forced]

    @property
    def mean_term(self) -> SceneMeanTerm:
        return self.get_terms(SceneMeanTerm)[0]

    @property
    def offset_term(self) -> OffsetTerm:
        return self.get_terms(OffsetTerm)[0]

    @property
    def imputed_indices(self) -> NDArray:
        """The indices of the samples that are estimated from the others."""
        return np.unique(np.concat([term.sample_indices for term in self.terms]))

    @property
    def undecided_indices(self) -> NDArray:
        """The indices of the samples that only the `alternative` imputes."""
        return np.setdiff1d((self.alternative or self).imputed_indices, self.imputed_indices)

    @property
    def significant_offset(self) -> float:
        """The fitted offset, or 0 if the scene could explain it."""
        offset, standard_error = self.offset_term.parameters[0], self.get_standard_errors(self.offset_term)[0]
        threshold = _EXACT_OFFSET_SIGMAS if self.likelihood.modes.is_exact else _OFFSET_SIGMAS
        return float(offset) * self.gain * bool(abs(offset) > threshold * standard_error)

    @property
    def has_gaussian_redundancy(self) -> bool:
        """Whether every redundancy block is nearly Gaussian; True if there is none."""
        return all(distribution.dof.item() > LIGHT_TAIL_DOF for distribution in self.distributions[1:])

    @property
    def is_physical(self) -> bool:
        return all(term.is_physical for term in self.terms)

    @property
    def gain(self) -> float:
        return float(np.prod([term.gain for term in self.terms]))

    @cached_property
    def corrected_series(self) -> NDArray:
        """The time series with the offset and every disturbance removed, before multiplication by `gain`."""
        return apply_inverses(self.series, [term for term in self.terms if not isinstance(term, SceneMeanTerm)])

    @cached_property
    def image(self) -> ImageStatistics:
        mode_block = self.likelihood.mode_block
        return ImageStatistics(mode_block, self.residuals[0], self.distributions[0], self.mean_term.value)

    @property
    def has_correlated_signal(self) -> bool:
        """Whether the scene's own signal is mostly slow, as under cyclic masks, and so resembles a disturbance."""
        signal = self.mean_term.apply_inverse(self.corrected_series)
        return bool(np.diff(signal).var() < signal.var())

    def get_standard_errors(self, term: Term) -> NDArray:
        variances = np.diag(self.covariance)[self.get_slices()[term]]
        return np.sqrt(np.abs(variances)) * term.prior_std

    def refit_terms(self, terms: list[Term], max_iterations: int = MAX_ITERATIONS) -> "DisturbanceFit":
        return fit_terms(self.likelihood, self.series, terms, max_iterations)

    def refit_without(self, terms: list[Term]) -> "DisturbanceFit":
        """Refit the other terms. The offset's prior is widened, since `terms` may have held the offset at 0."""
        kept = [term.copy_with_wide_prior() if term.is_forced else term for term in self.terms if term not in terms]
        return self.refit_terms(kept)

    def estimate_removal_cost(self, terms: list[Term], redundancy_only: bool = False) -> float:
        """Return the increase in NLL if `terms` were zeroed, with the other terms and the distributions fixed."""
        increase, floor, slices = 0.0, self.likelihood.variance_floor, self.get_slices()
        for index in range(redundancy_only, len(self.residuals)):
            residuals, jacobian = self.residuals[index][None], self.jacobians[index]
            change = sum((t.parameters / t.prior_std * t.is_amplitude) @ jacobian[slices[t]] for t in terms)
            nll = self.distributions[index].compute_nll(np.concat([residuals, residuals - change]) ** 2 + floor)
            increase += self.likelihood.blocks[index].weight * float(nll[1] - nll[0])
        return increase


def fit_terms(
    likelihood: ResidualLikelihood, series: NDArray, terms: list[Term], max_iterations: int = MAX_ITERATIONS
) -> DisturbanceFit:
    """Fit `terms` to a normalized time `series`, starting from their current parameters.

    Return the iterate with the lowest cost, preferring physical ones. ``max_iterations=0`` only evaluates the cost.
    """
    best = fit = DisturbanceFit(likelihood, series, terms)
    for _ in range(max_iterations):
        previous_cost, fit = fit.cost, fit.run_iteration()
        best = min(fit, best, key=lambda fit: (not fit.is_physical, np.nan_to_num(fit.cost, nan=np.inf)))
        if not abs(previous_cost - fit.cost) > _COST_TOLERANCE:
            break
    return best
