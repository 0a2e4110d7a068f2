"""What is known about the instrument: calibration, the display sequence, DMD geometry, optics and channels."""
