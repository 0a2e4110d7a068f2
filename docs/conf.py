"""Sphinx configuration. The source directory is the repository, so Markdown links work on the site and off it."""

from dataclasses import fields

from docutils.parsers.rst import Directive

import singlepixel
from singlepixel.cli.flags import format_flag
from singlepixel.pipeline.options import FILE_OPTION_GROUPS, RUN_OPTION_GROUPS

project = "singlepixel"
release = singlepixel.__version__
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = ["docs/_templates"]
templates_path = ["_templates"]
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx_gallery.gen_gallery"]

html_theme = "furo"
html_show_copyright = False
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "docs/gallery",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
}


class KeywordTable(Directive):
    """List the options of a run or of its files, from the definitions that the command uses."""

    required_arguments = 1

    def run(self):
        lines = [".. list-table::", "   :header-rows: 1", "", "   * - Keyword", "     - Flag", "     - Meaning"]
        for group in {"run": RUN_OPTION_GROUPS, "file": FILE_OPTION_GROUPS}[self.arguments[0]]:
            for option in fields(group):
                lines += [f"   * - `{option.name}`", f"     - `{format_flag(option.name)}`"]
                lines += [f"     - {option.metadata['help']}"]
        self.state_machine.insert_input(lines, "keyword-table")
        return []


def setup(app):
    app.add_directive("keyword-table", KeywordTable)
