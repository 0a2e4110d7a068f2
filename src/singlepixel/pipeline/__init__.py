"""The reconstruction pipeline: raw detector values, calibration, fault correction, solver, image."""
