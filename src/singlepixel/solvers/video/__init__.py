"""Video reconstruction: frame by frame, or with a motion-compensated Kalman update from the previous frame."""
