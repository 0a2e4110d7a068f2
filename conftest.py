"""The docstrings' examples take these two imports for granted, as the manual's do."""

import numpy as np
import pytest

import singlepixel as sp


@pytest.fixture(autouse=True)
def _examples(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(np=np, sp=sp)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
