"""Adaptive pattern design."""
