"""Robust scale statistics, and the quantization noise of readings. Each function works on the rows of a batch."""

from singlepixel.arrays import Array, compute_rms, get_namespace, is_tensor

_TRIM_QUANTILE, _TRIMMED_NORMAL_RMS = 0.95, 0.955
_MIN_STEP_COUNT, _MIN_NONMODAL_COUNT = 5, 16


def compute_abs_quantile(values: Array, quantile: float) -> Array:
    """Return the (batch, 1) `quantile` of the magnitudes of (batch, n) `values`, without interpolation."""
    return get_namespace(values).sort(abs(values), axis=1, stable=False)[:, int(quantile * values.shape[1]), None]


def compute_trimmed_std(values: Array) -> Array:
    """Return the (batch, 1) winsorized standard deviation about 0. A median would be 0 for coarsely quantized data."""
    winsorized = get_namespace(values).minimum(abs(values), compute_abs_quantile(values, _TRIM_QUANTILE))
    return compute_rms(winsorized) / _TRIMMED_NORMAL_RMS


def compute_cell_means(images: Array, side: int) -> Array:
    """Return the (batch, cell count) means of the complete `side` x `side` cells of (batch, H, W) `images`."""
    row_count, column_count = images.shape[1] // side, images.shape[2] // side
    rows = images[:, : row_count * side, : column_count * side].reshape(len(images), row_count, side, -1).sum(axis=2)
    return rows.reshape(len(images), -1, side).sum(axis=2) / side**2


def estimate_quantization_noise(readings: Array) -> Array:
    """Return the (batch, 1) standard deviation ``step / sqrt(12)``, for the smallest step between `readings`."""
    xp = get_namespace(readings)
    ordered = xp.sort(readings, axis=1, stable=False)
    gaps = xp.concat([ordered[:, 1:] - ordered[:, :-1], 0 * ordered[:, :1]], axis=1)
    span, count = ordered[:, -1:] - ordered[:, :1], readings.shape[1]
    is_step = gaps > 1e-12 * span
    step = xp.min(xp.where(is_step, gaps, span), axis=1, keepdims=True)
    distances = abs(ordered - ordered[:, count // 2, None])
    nonzero_count = (distances > 1e-12 * span).sum(axis=1, keepdims=True)
    is_mostly_one_level = 2 * nonzero_count < count
    if is_tensor(readings) or is_mostly_one_level.any():  # for a tensor, the test would synchronize with the GPU
        # Averages of a few samples fall between the levels of a coarse ADC, but most readings that differ from the
        # modal level are still one step from it.
        distances = xp.sort(distances, axis=1, stable=False)
        quartile, median = (xp.take_along_axis(distances, count - 1 - nonzero_count * n // 4, axis=1) for n in (3, 2))
        step = xp.where((median - quartile <= 1e-9 * span) & is_mostly_one_level, median, step)
    # A simple scene gives a few distinct values without any quantization. So do counts with a mean below 1, but many
    # of these differ from the median, and their highest level is rare.
    step_count, maximum_count = (mask.sum(axis=1, keepdims=True) for mask in (is_step, ordered == ordered[:, -1:]))
    is_low_count = (step_count >= 2) & (nonzero_count >= _MIN_NONMODAL_COUNT) & (4 * maximum_count < nonzero_count)
    return step * ((step_count >= _MIN_STEP_COUNT) | is_low_count) / 12**0.5
