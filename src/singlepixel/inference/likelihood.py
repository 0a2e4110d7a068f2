"""The marginal likelihood of the coefficients, maximized over the scene's mean, the prior's scale and an offset.

With the noise-to-signal `ratio` = noise^2 / prior_scale, the coefficients are::

    z_i ~ N(mean * u_i + offset * o_i, prior_scale * (signal_variance_i + ratio * noise_variance_i))

where u and o are the coefficients of a uniform scene and of a unit offset. At a fixed ratio, the mean and the offset
follow from generalized least squares (GLS) and the scale is the mean squared residual, so only the ratio is searched.
"""

from typing import NamedTuple

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, get_namespace, take_indices
from singlepixel.inference.modes import Modes
from singlepixel.inference.modes.base import TINY

_GRID_SIZE = 64
_GRID_MARGIN = 100.0
"""The grid extends past the modes' signal-to-noise ratios by this factor, beyond which the image does not change."""
_MAX_SAMPLED_MODES = 4096
_COST_MARGIN = 0.08
"""The smallest ratio is chosen whose cost is within ``_COST_MARGIN * sqrt(mode count)`` of the minimum, because texture
resembles noise, and smoothing it away does more harm than leaving noise in."""
_FIRST_ROW = Constant(np.eye(3, 1))


class GlsFit(NamedTuple):
    """A generalized least-squares fit of the mean and the offset. Each field is (batch, ratio count)."""

    mean_without_offset: Array
    """The scene's mean if the offset is 0."""
    mean_per_offset: Array
    """The decrease of the mean for each unit of offset."""
    offset: Array
    offset_precision: Array
    """The offset's inverse variance at unit prior scale; 0 if an offset is indistinguishable from brightness."""
    residual_sum: Array
    """The weighted sum of squared residuals."""


def _solve_gls(data_sums: Array, design_sums: Array) -> GlsFit:
    """Solve the normal equations, given weighted sums of products of z, u and o (see the module docstring).

    Both arguments are (batch, 3, ratio count). `data_sums` holds zz, zu and zo; `design_sums` holds uu, uo and oo.
    """
    (zz, zu, zo), (uu, uo, oo) = data_sums.swapaxes(0, 1), design_sums.swapaxes(0, 1)
    mean, mean_per_offset = zu / (uu + TINY), uo / (uu + TINY)
    precision = oo - mean_per_offset * uo
    precision = precision * (precision > 1e-9 * oo)
    offset = (zo - mean_per_offset * zu) * (precision > 0) / (precision + TINY)
    # The lower limit is the rounding error of the subtraction.
    residual_sum = get_namespace(zz).maximum(zz - mean * zu - offset**2 * precision, 1e-15 * zz + TINY)
    return GlsFit(mean, mean_per_offset, offset, precision, residual_sum)


def _compute_products(z: Array, design: Constant) -> Array:
    """Return the (batch, 3, modes) products zz, zu and zo, where the rows of `design` are 0, u and o."""
    return (z[:, None] * _FIRST_ROW.cast_like(z) + design.cast_like(z)) * z[:, None]


def _remove_roundoff(values: NDArray, variances: NDArray) -> NDArray:
    """Return `values` with 0 wherever they are negligible against the root of the largest of `variances`."""
    return values * (np.abs(values) > 1e-9 * float(np.sqrt(variances.max())))


class MarginalLikelihood:
    """The marginal likelihood of a sample of `modes`, tabulated on a grid of noise-to-signal ratios."""

    def __init__(self, modes: Modes, fit_offset: bool) -> None:
        self._modes, self._parameter_count = modes, 1 + fit_offset
        signal, noise, snr = modes.signal_variance.value, modes.noise_variance.value, modes.snr.value
        u = _remove_roundoff(modes.uniform_response.value, signal) * modes.is_mean_observable
        o = _remove_roundoff(modes.offset_response.value, noise) * fit_offset
        self._u, self._o = Constant(u), Constant(o)
        columns, products = [0 * u, u, o], [u**2, u * o, o**2]
        design, design_products = np.stack(columns), np.stack(products)
        self._design, self._design_products = Constant(design), Constant(design_products)

        # A sample of the modes determines one ratio well enough, if it includes the modes that carry the mean.
        indices = np.random.default_rng(0).permutation(modes.rank)[:_MAX_SAMPLED_MODES]
        ranking = np.argsort(-(u**2) / signal)
        indices = np.union1d(indices, ranking[:16]).astype(np.int64)
        self._indices, self._count, self.is_subsampled = Constant(indices), len(indices), len(indices) < modes.rank
        ratios = np.geomspace(np.quantile(snr, 0.1) / _GRID_MARGIN, snr.max() * _GRID_MARGIN, _GRID_SIZE)
        variances = signal[indices, None] + ratios * noise[indices, None]
        self._ratios, self._weights = Constant(ratios), Constant(1 / variances)
        self._sampled_design = Constant(design[:, indices])
        self._design_sums = Constant(design_products[None, :, indices] @ self._weights.value)
        self._log_determinants = Constant(np.log(variances).sum(axis=0))

    def fit_grid(self, z: Array) -> GlsFit:
        """Fit the sampled modes of the (batch, rank) coefficients `z` at every ratio of the grid."""
        sums = _compute_products(take_indices(z, self._indices), self._sampled_design) @ self._weights.cast_like(z)
        return _solve_gls(sums, self._design_sums.cast_like(sums))

    def estimate_ml_ratio(self, grid: GlsFit, variance: Array | None = None) -> Array:
        """Return the (batch, 1) maximum-likelihood ratio, given the (batch, 1) noise `variance` if it is known."""
        xp, ratios = get_namespace(grid.offset), self._ratios.cast_like(grid.offset)
        scale = grid.residual_sum / self._count if variance is None else (variance + TINY) / ratios
        cost = self._count * xp.log(scale) + grid.residual_sum / scale + self._log_determinants.cast_like(ratios)
        margin = _COST_MARGIN * (self._count**0.5) * (variance is None)
        is_plausible = cost <= xp.min(cost, axis=1, keepdims=True) + margin
        return xp.min(xp.where(is_plausible, ratios, ratios[-1]), axis=1, keepdims=True)

    def select_fit(self, grid: GlsFit, ratio: Array) -> tuple[GlsFit, Array]:
        """Return the fit at each image's `ratio`, which must be a grid point, and the (batch, 1) prior scale."""
        one_hot = get_namespace(ratio).astype(self._ratios.cast_like(ratio) == ratio, ratio.dtype)[..., None]
        fit = GlsFit(*((field[:, None] @ one_hot)[:, 0] for field in grid))
        return fit, fit.residual_sum / max(1, self._count - self._parameter_count)

    def fit_all(self, z: Array, ratio: Array) -> tuple[GlsFit, Array]:
        """Return the fit of all modes of `z` at any (batch, 1) `ratio`, and the (batch, 1) prior scale."""
        variances = self._modes.signal_variance.cast_like(ratio) + ratio * self._modes.noise_variance.cast_like(ratio)
        weights = 1 / variances[..., None]
        fit = _solve_gls(_compute_products(z, self._design) @ weights, self._design_products.cast_like(ratio) @ weights)
        return fit, fit.residual_sum / max(1, self._modes.rank - self._parameter_count)

    def subtract_mean(self, z: Array, fit: GlsFit, offset: Array) -> tuple[Array, Array]:
        """Return `z` without `offset` and the mean that `fit` gives for that offset, and the (batch, 1) mean."""
        mean = fit.mean_without_offset - offset * fit.mean_per_offset
        return z - mean * self._u.cast_like(mean) - offset * self._o.cast_like(mean), mean
