import pytest


@pytest.fixture
def write_text(tmp_path):
    """A function that writes text to a temporary file and returns its path."""

    def write_file(text, name="a.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return write_file
