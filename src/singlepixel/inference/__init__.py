"""Gaussian inference from readings: the image prior, measurement modes, hyperparameters, noise and Krylov solvers."""
