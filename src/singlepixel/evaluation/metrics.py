"""Full-reference image quality metrics for images in [0, 1]. Reconstructions are clipped to that range first."""

import numpy as np

from singlepixel.arrays import NDArray

EXACT_PSNR = 100.0
"""From this PSNR in dB, an image differs from its reference only by floating-point and solver tolerances."""
_SSIM_WINDOW_SIZE = 11


def compute_psnr(images: NDArray, references: NDArray) -> NDArray:
    """Return the peak signal-to-noise ratio in dB of each (..., H, W) image, with a peak of 1; 200 if it is exact."""
    clipped = np.clip(images, 0, 1)
    squared_errors = (clipped - references) ** 2
    mse = np.mean(squared_errors, axis=(-2, -1), dtype=float)
    floored_mse = np.maximum(mse, 1e-20)
    return -10 * np.log10(floored_mse)


def compute_ssim(images: NDArray, references: NDArray) -> NDArray:
    """Return the structural similarity (Wang et al., 2004) of each (N, H, W) image; NaN if a side is below 11."""
    from skimage.metrics import structural_similarity

    if min(references.shape[-2:]) < _SSIM_WINDOW_SIZE:
        return np.full(len(references), np.nan)
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "data_range": 1}
    pairs = zip(np.clip(images, 0, 1).astype(float), references.astype(float), strict=True)
    return np.array([structural_similarity(*pair, **options) for pair in pairs])
