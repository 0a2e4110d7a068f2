"""Fit the order of `sp.learned` to the default network, by simultaneous perturbation stochastic approximation.

    python benchmarks/learn_order.py TRAINING_PHOTOS [--steps 300]

The selection of patterns is discrete and has no gradient, so each step compares opposite perturbations of the weights
on the same photos. It starts from the shipped weights, and prints new ones for patterns/learned.py.
"""

import argparse

import numpy as np
from quality import compute_mean_psnr

from singlepixel.io.datasets import load_images
from singlepixel.io.images import resize_image
from singlepixel.patterns.learned import ORDER_WEIGHTS, LearnedPatterns, compute_wave_order

SHAPE, RATE_RANGE = (64, 64), (0.04, 0.35)
PERTURBATION_COUNT, BATCH_SIZE = 8, 6
PERTURBATION_SIZE, LEARNING_RATE = 0.12, 0.1


def estimate_gradient(weights, photos, rng):
    """Return a central-difference estimate of the gradient of the PSNR, along one random direction."""
    direction, rate = rng.choice([-1, 1], len(weights)), np.exp(rng.uniform(*np.log(RATE_RANGE)))
    images = np.stack([resize_image(photos[index], SHAPE) for index in rng.integers(len(photos), size=BATCH_SIZE)])
    orders = (compute_wave_order(SHAPE, weights + sign * PERTURBATION_SIZE * direction) for sign in (1, -1))
    psnr_plus, psnr_minus = (
        compute_mean_psnr(images, LearnedPatterns(SHAPE, order[: round(rate * len(order))], "binary"), cap=40)
        for order in orders
    )
    return direction * (psnr_plus - psnr_minus) / (2 * PERTURBATION_SIZE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()
    photos, rng, weights = load_images(options.photos), np.random.default_rng(0), ORDER_WEIGHTS.copy()
    for step in range(1, options.steps + 1):
        learning_rate = LEARNING_RATE * (1 - step / (options.steps + 1))
        gradients = [estimate_gradient(weights, photos, rng) for _ in range(PERTURBATION_COUNT)]
        weights += learning_rate * np.mean(gradients, axis=0)
        if step % 25 == 0 or step == options.steps:
            print(step, weights.round(2).tolist(), flush=True)
