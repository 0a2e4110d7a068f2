"""Image quality: metrics, simulated trials, the search for patterns, holdout validation and resolution."""
