"""Fake devices. Each replaces the lowest layer of the maker's library, and has no code in common with the drivers."""
