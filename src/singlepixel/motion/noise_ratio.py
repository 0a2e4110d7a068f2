"""Maximum marginal likelihood estimation of the noise-to-signal ratio, by comparison with simulated readings."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.inference.modes.randomized_probing import SIGNS
from singlepixel.motion.posterior import GaussianModel, PosteriorMean

_INITIAL_RATIO = 0.1
"""In units of `typical_power`."""
_CG_ITERATIONS, _MAX_ITERATIONS = 20, 12
_EXACT_PROBE_COUNT, _SIMULATED_READING_COUNT = 23, 4000


def solve_with_probes(
    model: GaussianModel,
    readings: NDArray,
    ratio: float,
    previous: PosteriorMean | None = None,
    iteration_count: int = _CG_ITERATIONS,
) -> PosteriorMean:
    """Solve for the (len,) `readings`, followed by simulated ones. The same random numbers keep the score smooth."""
    rng, shape = np.random.default_rng(1), model.operator.canvas_shape
    # A long run has precision to spare.
    probe_count = (
        _EXACT_PROBE_COUNT if model.is_exact else int(np.clip(_SIMULATED_READING_COUNT // len(readings), 1, 3))
    )
    noise = model.projection(rng.choice(SIGNS, (probe_count, len(readings))))
    simulated = model.predict_readings(rng.choice(SIGNS, (probe_count, *shape))) + ratio**0.5 * noise
    initial = previous.whitened if previous and previous.whitened.shape == (1 + probe_count, *shape) else None
    batch = np.concat([model.projection(readings[None]), simulated])
    return model.solve_posterior(batch, ratio, iteration_count, initial)


def update_ratio(model: GaussianModel, solution: PosteriorMean) -> float:
    """Return a ratio closer to the most likely one, at which the readings leave the residual that the probes do."""
    energies = np.sum(solution.weights.astype(float) ** 2, axis=1)
    energy_ratio = energies[0] / (model.estimate_scale(solution) * energies[1:].mean() + 1e-300)
    factor = np.clip(energy_ratio**3, 1 / 4, 4)
    return max(solution.ratio * float(factor), model.operator.min_ratio * model.typical_power)


def is_ratio_converged(ratio: float, solution: PosteriorMean) -> bool:
    """Return whether `ratio` is about the one that `solution` used."""
    return bool(abs(np.log(ratio / solution.ratio)) < 0.3)


def fit_noise_ratio(model: GaussianModel, readings: NDArray, initial_ratio: float | None = None) -> PosteriorMean:
    """Return the solution for the (len,) `readings` at the most likely ratio."""
    solution = solve_with_probes(model, readings, initial_ratio or _INITIAL_RATIO * model.typical_power)
    for _ in range(_MAX_ITERATIONS):
        if is_ratio_converged(ratio := update_ratio(model, solution), solution):
            break
        solution = solve_with_probes(model, readings, ratio, solution)
    return solution
