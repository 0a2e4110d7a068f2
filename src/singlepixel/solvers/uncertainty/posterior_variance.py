"""The error of the Wiener filter: the diagonal of the posterior covariance ``C - C A' (A C A' + s^2 I)^-1 A C``."""

from functools import lru_cache, partial

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, flatten_batch, get_namespace, to_float32
from singlepixel.inference.hyperparameters import SceneEstimate
from singlepixel.inference.modes import Modes
from singlepixel.inference.prior import compute_prior_spectrum
from singlepixel.patterns.dct import apply_dct, get_dct_matrix

_MAX_MATRIX_SIZE = 2**23
_SAMPLED_PIXEL_COUNT, _MAX_SAMPLES = 2**20, 64
_SAMPLES_PER_PIXEL = 600
"""Monte Carlo samples times the neighbors that are averaged. It gives each pixel a relative error of about 5%."""
_MAX_ITERATIONS, _TOLERANCE = 150, 1e-3
_NULL_SPACE_PIXEL_COUNT, _NULL_SPACE_ITERATIONS = 2**15, 30
_NEGLIGIBLE_RATIO = 1e-4


def _compute_spectrum(modes: Modes) -> Array:
    """Return the prior spectrum. A mean that no mask measures is 0 by convention, and has no variance."""
    spectrum = compute_prior_spectrum(modes.patterns.shape)
    spectrum[0, 0] *= modes.is_mean_observable
    return spectrum


@lru_cache(maxsize=1)
def _factorize_covariance(modes: Modes) -> tuple[Constant, Constant, Constant]:
    """Return the (H, W) prior variance, the eigenvalues of ``A C A'``, and the pixel variance that each explains."""
    spectrum = _compute_spectrum(modes)
    masks = modes.apply_adjoint(np.diag(modes.noise_variance.value**-0.5))
    whitened = flatten_batch(apply_dct(masks) * spectrum**0.5)
    eigenvalues, eigenvectors = np.linalg.eigh(whitened @ whitened.T)
    eigenvalues = eigenvalues.clip(np.finfo(float).eps * eigenvalues[-1], None)
    images = flatten_batch(apply_dct((eigenvectors.T @ whitened).reshape(masks.shape) * spectrum**0.5, inverse=True))
    prior_variance = get_dct_matrix(spectrum.shape[0]).T ** 2 @ spectrum @ get_dct_matrix(spectrum.shape[1]) ** 2
    return Constant(prior_variance), Constant(eigenvalues), Constant(images**2 / eigenvalues[:, None])


def _sample_variance(modes: Modes, ratio: Array) -> Array:
    """Return a matrix-free (1, H, W) Monte Carlo estimate: the filter's squared error on samples of the prior."""
    rng, (height, width) = np.random.default_rng(0), modes.patterns.shape
    sample_count = min(_MAX_SAMPLES, -(-_SAMPLED_PIXEL_COUNT // (height * width)))
    xp, ratio = get_namespace(ratio), to_float32(ratio)
    to_device = partial(xp.asarray, dtype=xp.float32, device=ratio.device)
    spectra = rng.standard_normal((sample_count, height, width)) * _compute_spectrum(modes) ** 0.5
    scenes = apply_dct(to_device(spectra), inverse=True)
    noise = to_device(rng.standard_normal((sample_count, modes.rank)) * modes.noise_variance.value**0.5) * ratio**0.5
    z, ratios = modes.analyze_images(scenes) + noise, ratio * to_device(np.ones((sample_count, 1)))
    errors = modes.apply_wiener_filter(z, ratios, _MAX_ITERATIONS, _TOLERANCE) - scenes
    if not modes.is_mean_observable:
        errors = errors - errors.mean(axis=(1, 2), keepdims=True)
    kernel_variance = _SAMPLES_PER_PIXEL / sample_count / (4 * np.pi)  # a Gaussian of variance v averages 4 pi v pixels
    vertical, horizontal = np.arange(height)[:, None] / height, np.arange(width) / width
    frequencies = np.pi * np.hypot(vertical, horizontal)
    smoothing = to_device(np.exp(-kernel_variance * frequencies**2 / 2))
    return apply_dct(apply_dct((errors**2).mean(axis=0, keepdims=True)) * smoothing, inverse=True)


def sample_null_space(modes: Modes, spectrum_floor: float = 0.0) -> NDArray:
    """Return the Wiener filter's (count, H, W) errors for noiseless readings of scenes that are drawn from the prior.

    `spectrum_floor` is subtracted from the scenes' power spectrum. The random signs are the same in every call.
    """
    shape, count = modes.patterns.shape, min(_MAX_SAMPLES, -(-_NULL_SPACE_PIXEL_COUNT // modes.patterns.pixels))
    amplitudes = (_compute_spectrum(modes) - spectrum_floor).clip(0) ** 0.5
    scenes = apply_dct(to_float32(np.random.default_rng(0).choice([-1, 1], (count, *shape)) * amplitudes), inverse=True)
    ratio = np.full((count, 1), _NEGLIGIBLE_RATIO * modes.median_snr, np.float32)
    return modes.apply_wiener_filter(modes.analyze_images(scenes), ratio, _NULL_SPACE_ITERATIONS, _TOLERANCE) - scenes


def compute_posterior_std(modes: Modes, estimate: SceneEstimate) -> Array:
    """Return the (batch, H, W) posterior standard deviation, in the scene's units. Large problems are sampled."""
    estimate = estimate.with_natural_image_prior  # under this prior, everything that could be noise counts as noise
    ratio = estimate.noise_to_signal_ratio
    if modes.rank * modes.patterns.pixels <= _MAX_MATRIX_SIZE and estimate.relative_variances is None:
        prior, eigenvalues, explained = (factor.cast_like(ratio) for factor in _factorize_covariance(modes))
        variance = prior - ((eigenvalues / (eigenvalues + ratio)) @ explained).reshape(-1, *prior.shape)
    else:
        ratios = ratio * estimate.compute_noise_profile(modes)
        variance = get_namespace(ratio).concat([_sample_variance(modes, row[None]) for row in ratios])
    is_uncertain = (ratio > 0) | (not modes.is_complete)  # otherwise the variance is only rounding error
    return (variance.clip(0, None) * (is_uncertain * estimate.prior_scale)[..., None]) ** 0.5
