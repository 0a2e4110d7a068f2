"""Reconstruction methods, one per module, with subpackages for video, spectral data and uncertainty."""
