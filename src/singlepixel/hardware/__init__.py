"""Drivers for displays and detectors, and the acquisition loops that run them."""
