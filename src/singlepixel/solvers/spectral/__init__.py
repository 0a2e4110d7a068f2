"""Multichannel reconstruction: shared spectral subspaces, emission lines and time-of-flight depth."""
