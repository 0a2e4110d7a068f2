"""The detector drivers, one per file."""
