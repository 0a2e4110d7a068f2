"""Training of the networks. Importing `singlepixel.training.train` requires the `train` extra."""
