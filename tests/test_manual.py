import inspect
import re
from pathlib import Path

import pytest

import singlepixel as sp
from tests.docs_runner import run_page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The examples of real-data.md need other labs' files, and have their own tests.
PAGES_WITH_EXAMPLES = [
    page for page in PAGES if re.search("```(sh|python)", page.read_text("utf-8")) and page.stem != "real-data"
]
PUBLIC_CALLABLES = [name for name in sp.__all__ if callable(getattr(sp, name))]


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.stem)
def test_manual_examples_run(page, run_cli):
    assert run_page(page.read_text("utf-8"), run_cli) > 0


def test_reference_lists_every_public_name():
    listed_names = re.findall(r"(?m)^   (\w+)$", (ROOT / "docs/api.md").read_text("utf-8"))
    assert sorted(listed_names) == sorted(PUBLIC_CALLABLES)


def test_public_docstrings_have_examples():
    assert [name for name in PUBLIC_CALLABLES if ">>>" not in inspect.getdoc(getattr(sp, name))] == []
