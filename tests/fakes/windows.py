"""File sharing as on Windows, where an open file cannot be replaced."""

from pathlib import Path


def lock_file(name, monkeypatch):
    """Make every rename onto the file `name` fail. Return a function that ends this."""
    locked_paths, replace = {Path(name).resolve()}, Path.replace

    def replace_unless_locked(path, target):
        if Path(target).resolve() in locked_paths:
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    return locked_paths.clear
