"""Synthetic scenes, motion, and a model of the detector."""
