"""Joint estimation of the steady windows of a slot and of the detector's time constant.

Every window is fitted with ``x[t] = y + a exp(-t / tau)`` for every tau on a grid, all from the scatter matrix of the
slots' samples. A window that contains an edge, in however few slots, has a large residual.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from singlepixel.arrays import NDArray
from singlepixel.timing.chunked_signal import ChunkedSignal, choose_decimation_factor
from singlepixel.timing.trace import Readout

MIN_BLOCKS_PER_SLOT = 20
"""After decimation. Each end of a window then wastes at most a twentieth of the slot."""
_MAX_SLOTS = 4096
"""Enough to estimate a variance to 2%."""
_MAX_SUBSTEPS = 4
"""Windows move in steps down to a quarter of a sample, since a short flash may span only two or three samples."""
_MAX_TAU = 3.0
"""In periods. A slower decay is linear within a slot, and cannot be separated from the level."""
_MAX_FAST_TAU = 0.2
"""In periods: a detector that settles within the slot."""
_MIN_TAU = 0.12
"""In blocks. A faster decay has fallen to 1 in 4,000 by the next block."""
_GRID_SIZE = 16
"""Time constants per pass. Three passes, each between the neighbors of the previous optimum, reach 0.5%."""
_MIN_RELATIVE_VARIANCE = 1e-12
"""The fraction of a slot's variance that is lost to rounding in the sums of squares."""


def _compute_residual_sums(scatter: NDArray, decays: NDArray) -> tuple[NDArray, NDArray]:
    """Fit a constant and a decay to windows of every start and length, by least squares.

    `scatter` is (phases, starts, n, n), the products of the n samples from each start, and `decays` is (n, taus).
    Return the residual sums of squares, (phases, starts, lengths, taus), and the variance of the constant in unit
    noise, (lengths, taus).
    """
    length = np.arange(1, len(decays) + 1)[:, None]
    diagonal = np.einsum("qsii->qsi", scatter)[..., None]
    lower = np.tril(scatter) - diagonal * np.eye(len(decays)) / 2
    lower_ones, lower_decays = lower.sum(axis=-1, keepdims=True), lower @ decays
    # Summed over slots, and over the leading block of each size: (1'x)^2, (1'x)(e'x) and (e'x)^2.
    terms = (2 * lower_ones, lower_ones * decays + lower_decays, 2 * decays * lower_decays)
    constant_term, cross_term, decay_term = (np.cumsum(term, axis=2) for term in terms)
    mean = decays.cumsum(axis=0) / length
    centered_squares = (decays**2).cumsum(axis=0) - length * mean**2
    centered_squares[centered_squares <= 0] = np.inf  # no decay, or a single sample
    explained = (decay_term - 2 * mean * cross_term + mean**2 * constant_term) / centered_squares
    return diagonal.cumsum(axis=2) - (constant_term / length + explained), 1 / length + mean**2 / centered_squares


class WindowFit:
    """The fits of all windows whose centers lie between one of `ticks` and the next.

    Ticks fall between samples, so they are grouped by sub-sample phase, and a window covers different samples in each
    group. With `is_robust`, a slot's weight falls as its variance rises, so that background slots cannot dominate.
    """

    def __init__(self, signal: ChunkedSignal, ticks: NDArray, period: float, is_robust: bool = False) -> None:
        self._period, self._decimation = period, choose_decimation_factor(period, MIN_BLOCKS_PER_SLOT)
        cycle = period / self._decimation
        size = int(np.ceil(cycle))
        substeps, margin = min(_MAX_SUBSTEPS, -(-2 * MIN_BLOCKS_PER_SLOT // size)), size // 2 + 1
        if len(ticks) > _MAX_SLOTS:  # at random, since a stride could alias with the pairs or the sample clock
            ticks = np.sort(np.random.default_rng(0).choice(ticks, _MAX_SLOTS, replace=False))
        positions = np.floor(ticks / self._decimation * substeps + 0.5).astype(np.int64)
        indices, groups = np.divmod(positions, substeps)
        blocks = signal.to_block_means(self._decimation)
        slots = np.concat(list(blocks.iter_windows(indices - margin, margin + 2 * size + 1)))
        slots = slots - slots.mean(axis=1, keepdims=True)
        variances = slots.var(axis=1) + 1e-300
        weights = 1 / (1 + variances / np.median(variances)) if is_robust else np.ones(len(slots))
        weights = (groups == np.arange(substeps)[:, None]) * weights / weights.sum()
        scatter = np.stack([(slots.T * group_weights) @ slots for group_weights in weights])
        self._scatter = np.einsum("qssij->qsij", sliding_window_view(scatter, (size, size), axis=(1, 2)))
        self._phases, self._mean_slot = (np.arange(slots.shape[1]) - margin) / cycle, weights.sum(axis=0) @ slots
        self._group_weights, self._slot_variance = weights.sum(axis=1), float(weights.sum(axis=0) @ variances)

        grid = np.mgrid[: substeps * (margin + size), substeps : int(substeps * cycle) + 1].reshape(2, -1)
        windows = ((np.cumsum(grid, axis=0) + 0.5) / substeps - margin - 0.5) / cycle
        is_inside = (windows.mean(axis=0) >= 0) & (windows.mean(axis=0) < 1)
        self._windows, (start, length) = windows[:, is_inside], grid[:, is_inside]
        self._starts, stops = ((np.arange(substeps)[:, None] + end) // substeps for end in (start, start + length))
        self._lengths = stops - self._starts
        # Flicker within a slot also looks like a slow decay, so a fast one is always among the candidates.
        slow_tau = self._estimate_time_constant(_MAX_TAU * cycle)
        is_fast = slow_tau <= _MAX_FAST_TAU * cycle
        fast_tau = slow_tau if is_fast else self._estimate_time_constant(_MAX_FAST_TAU * cycle)
        self._taus = np.unique([0, fast_tau, slow_tau])
        tie_breaker = np.abs(self._windows.mean(axis=0) - 0.5)[:, None]
        self._level_variances = self._fit_windows(self._taus)[2] * (1 + 1e-6 * tie_breaker)

    def _fit_windows(self, taus: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Return the degrees of freedom per slot, the noise variance and the level's variance, each (windows, taus)."""
        times, weights = np.arange(self._scatter.shape[-1])[:, None], self._group_weights
        exponents = -times / (taus + 1e-300)
        decays = np.exp(exponents) * (taus > 0)
        residuals, noise_gains = _compute_residual_sums(self._scatter, decays)
        group_dof = self._lengths[..., None] - 1 - (taus > 0)
        dof = np.einsum("q,qwc->wc", weights, group_dof.clip(0))
        residuals = residuals[np.arange(len(weights))[:, None], self._starts, self._lengths - 1].sum(axis=0)
        noise = np.maximum(residuals / (dof + 1e-300), _MIN_RELATIVE_VARIANCE * self._slot_variance)
        # A window with too few samples to test the fit, or in some slots to make it, gets the whole slot's variance.
        is_testable = (dof > 1 / (2 * _MAX_SUBSTEPS)) & (group_dof[weights > 0].min(axis=0) >= 0)
        noise = np.where(is_testable, noise, self._slot_variance)
        return dof, noise, noise * np.einsum("q,qwc->wc", weights, noise_gains[self._lengths - 1])

    def _estimate_time_constant(self, max_tau: float) -> float:
        """Return the maximum-likelihood time constant up to `max_tau`, in blocks, by a refining grid search.

        The likelihood ratio is that of a window's samples against noise with the variance of the whole slot.
        """
        min_tau = _MIN_TAU
        for _ in range(3):
            taus = np.append(0, np.geomspace(min_tau, max_tau, _GRID_SIZE))
            dof, noise, _ = self._fit_windows(taus)
            log_ratios = (dof * np.log(self._slot_variance / noise)).max(axis=0)
            best = 1 + int(np.argmax(log_ratios[1:]))
            min_tau, max_tau = taus[max(1, best - 1)], taus[min(_GRID_SIZE, best + 1)]
        return float(taus[np.argmax(log_ratios)])

    def _rank_readouts(self, is_allowed: NDArray) -> list[Readout]:
        """Return the minimum-variance allowed window for each candidate time constant, the lowest variance first."""
        readouts, decimation = [], self._decimation
        for tau, variances in zip(self._taus.tolist(), self._level_variances[is_allowed].T, strict=True):
            first, last = self._windows[:, is_allowed][:, np.argmin(variances)].tolist()
            readouts.append(Readout(self._period, (first, last), decimation, tau * decimation, variances.min()))
        # The residual of a plain mean misses most of the bias from a decay, so its variance counts double.
        return sorted(readouts, key=lambda readout: readout.variance * (1 if readout.time_constant else 2))

    def find_steady_windows(self) -> list[Readout]:
        """Return the minimum-variance readout, and the best disjoint one at another level, if any: light and blank."""
        first, last = self._windows
        best = self._rank_readouts(first < last)[0]
        is_other = (first - best.window[1]) % 1 + (last - first) <= 1 - (best.window[1] - best.window[0])
        pole = np.exp(-self._decimation / (best.time_constant + 1e-300))
        phases, deconvolved = self._phases[1:], self._mean_slot[1:] - pole * self._mean_slot[:-1]
        steps = np.abs(np.interp((first + last) / 2, phases, deconvolved) - np.interp(best.center, phases, deconvolved))
        is_other &= steps >= steps.max(where=is_other, initial=0) / 2
        return [best, self._rank_readouts(is_other)[0]] if is_other.any() else [best]

    def refine_window(self, initial: Readout) -> list[Readout]:
        """Return a candidate readout for each time constant, centered inside the window of `initial`."""
        offsets = np.abs(self._windows.mean(axis=0) - initial.center)
        return self._rank_readouts(offsets <= max(initial.window[1] - initial.center, offsets.min()))
