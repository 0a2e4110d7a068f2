"""The display drivers, one per file."""
