"""Search for the 4x4 masks with the least posterior variance under the Gaussian prior, by greedy bit flips.

Prints them in the format of patterns/block.py, with their gain in dB over the Walsh patterns of lowest sequency.
"""

import numpy as np

import singlepixel as sp
from singlepixel.inference.prior import compute_prior_spectrum

SIDE, NOISE, START_COUNT = 32, 0.2, 14


def group_aliases(spectra):
    """Reshape (..., SIDE, SIDE) `spectra` to (groups, ..., 16): the frequencies that alias at a stride of 4."""
    blocks = spectra.reshape(*spectra.shape[:-2], 4, SIDE // 4, 4, SIDE // 4).swapaxes(-3, -2)
    return np.moveaxis(blocks.reshape(*spectra.shape[:-2], 16, -1), -1, 0)


DCT_INDICES = np.minimum(2 * np.abs(np.fft.fftfreq(SIDE, 1 / SIDE)), SIDE - 1).astype(int)
PRIOR_POWER = group_aliases(compute_prior_spectrum((SIDE, SIDE))[np.ix_(DCT_INDICES, DCT_INDICES)])
PIXEL_RESPONSES = group_aliases(np.fft.fft2(np.eye(16).reshape(16, 4, 4), (SIDE, SIDE)))


def compute_posterior_variance(masks):
    """Return the trace of the posterior covariance for (K, 16) `masks`."""
    responses = masks @ PIXEL_RESPONSES
    cross_covariance = responses * PRIOR_POWER[:, None]
    covariance = cross_covariance @ responses.conj().mT + 16 * (NOISE / 4) ** 2 * np.eye(len(masks))
    explained = np.einsum("fij,fji", np.linalg.inv(covariance), cross_covariance @ cross_covariance.conj().mT).real
    return PRIOR_POWER.sum() - explained


def optimize_masks(masks, rng):
    """Flip single entries of `masks` in place until no flip lowers the posterior variance, and return them."""
    min_variance, has_improved = compute_posterior_variance(masks), True
    while has_improved:
        has_improved = False
        for index in rng.permutation(masks.size):
            masks.flat[index] = 1 - masks.flat[index]
            if (variance := compute_posterior_variance(masks)) < min_variance - 1e-9:
                min_variance, has_improved = variance, True
            else:
                masks.flat[index] = 1 - masks.flat[index]
    return masks


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for count in range(1, 9):
        walsh = sp.hadamard(4, count=count, order="xy").masks().reshape(count, 16).astype(float)
        initial_masks = [walsh.copy(), *(rng.random((START_COUNT - 1, count, 16)) < 0.4).astype(float)]
        best_masks = min((optimize_masks(masks, rng) for masks in initial_masks), key=compute_posterior_variance)
        digits = np.packbits(best_masks.astype(np.uint8)).tobytes().hex(" ", 2)
        gain_db = 10 * np.log10(compute_posterior_variance(walsh) / compute_posterior_variance(best_masks))
        print(f'{count}: "{digits}"  {gain_db:+.2f} dB')
