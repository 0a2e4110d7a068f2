"""Uncertainty quantification: per-pixel error maps and the Gaussian posterior variance."""
