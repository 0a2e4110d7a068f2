"""Real-time reconstruction of readings as they arrive, with a browser interface."""
