"""The package order, and the absence of import cycles. Imports count wherever they are, also inside functions."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import singlepixel

PACKAGE_DIRECTORY = Path(singlepixel.__file__).parent
LAYERS = [
    *("__main__", "__init__"),
    *("cli", "live", "training", "reporting", "evaluation", "hardware", "pipeline", "io", "timing", "simulation"),
    *("diagnostics", "motion", "preprocessing", "sampling", "solvers", "inference", "networks", "patterns"),
    *("overwrite_protection", "atomic_write", "validation", "arrays", "errors", "version"),
]
"""A subpackage or top-level module may import only from itself and from later entries."""


def get_module_name(path):
    return ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(".__init__")


MODULE_PATHS = {get_module_name(path): path for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))}


def get_layer(module):
    return [*module.split("."), "__init__"][1]


def find_imports(source, package):
    """Return the modules of singlepixel that `source`, a module in `package`, imports anywhere."""
    modules = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{parent}.{alias.name}" for alias in node.names)
            modules.update(name if name in MODULE_PATHS else parent for name in names)
    return modules & MODULE_PATHS.keys()


@pytest.fixture(scope="module")
def import_graph():
    return {
        module: find_imports(path.read_text("utf-8"), get_module_name(path.with_name("__init__.py")))
        for module, path in MODULE_PATHS.items()
    }


@pytest.mark.parametrize(
    "source",
    [
        "import singlepixel.patterns.base",
        "from singlepixel.patterns import base",
        "from .base import Patterns",
        "def load():\n    from singlepixel.patterns.base import Patterns",
        "if TYPE_CHECKING:\n    from singlepixel.patterns.base import Patterns",
    ],
)
def test_find_imports_detects_each_form(source):
    assert find_imports(source, "singlepixel.patterns") == {"singlepixel.patterns.base"}


def test_layers_include_every_module():
    assert set(map(get_layer, MODULE_PATHS)) <= set(LAYERS)


def test_imports_follow_layer_order(import_graph):
    violations = [
        f"{module} imports {dependency}"
        for module, dependencies in import_graph.items()
        for dependency in sorted(dependencies)
        if LAYERS.index(get_layer(dependency)) < LAYERS.index(get_layer(module))
    ]
    assert not violations, "\n".join(violations)


def test_imports_have_no_cycle(import_graph):
    TopologicalSorter(import_graph).prepare()  # raises CycleError with the modules of a cycle


def test_subpackages_do_not_shadow_public_names():
    assert not set(map(get_layer, MODULE_PATHS)) & set(singlepixel.__all__)
