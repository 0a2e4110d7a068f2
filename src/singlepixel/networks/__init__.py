"""The network architectures, in torch. Importing any of them requires the `train` extra."""
